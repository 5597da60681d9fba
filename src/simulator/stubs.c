/* Where the generated library sends the calls that this one does not define. */
#include <string.h>

#include "simulator/api.h"
#include "simulator/errors.h"
#include "simulator/notes.h"

WO_API long whyoom_sim_succeed(void) { return WO_SIM_OK; }

/* `status` is the way in which the call's library says "not supported". */
WO_API long whyoom_sim_refuse(const char *call, int status) {
    wo_sim_unmodelled(call);
    return strncmp(call, "cuda", strlen("cuda")) ? status : wo_sim_result(status);
}
