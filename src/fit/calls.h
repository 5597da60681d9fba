/* What kind of call each site of a recording is, as far as a GPU's memory goes. */
#ifndef WO_FIT_CALLS_H
#define WO_FIT_CALLS_H

#include "recording/recording.h"

enum {
    WO_CALL_DROPOUT = 1,
    WO_CALL_ATTENTION = 2,
    WO_CALL_LSTM = 4,
    WO_CALL_CONVOLUTION = 8,
    WO_CALL_SINGLE_TENSOR = 16, /* an optimizer's loop over parameters, one at a time */
    WO_CALL_COLLATE = 32,
    /* These hold for all that the call leads to: */
    WO_CALL_LOADER = 64,        /* a DataLoader is fetching */
    WO_CALL_NAMES_DEVICE = 128, /* a line of the user's says where its tensor goes */
    WO_CALL_MODULE = 256,       /* torch.nn's own code, which makes buffers */
    WO_CALL_IMPORT = 512,
};

typedef struct {
    wo_map kinds, lines; /* by site; a line is a number that the sites on one line share */
} wo_calls;

wo_calls wo_read_calls(const wo_recording *recording);
void wo_calls_free(wo_calls *calls);

static inline unsigned wo_call_kind(const wo_calls *calls, int64_t site) {
    return site > 0 ? (unsigned)wo_map_get(&calls->kinds, (uint64_t)site) : 0;
}

#endif
