/* The engine's one entry: from a job's recordings to its report, as JSON. docs/json.md describes
 * the keys. Needs wo_guarded(). */
#ifndef WO_ENGINE_REPORT_H
#define WO_ENGINE_REPORT_H

#include "base/buffer.h"
#include "engine/process.h"

/* What the launcher saw of the job's end. */
typedef struct {
    bool ended, running; /* neither, if the launcher itself was killed */
    int status;          /* as subprocess gives it: minus the signal, if one ended the job */
    bool oom_killed;     /* the kernel's count of out-of-memory kills went up meanwhile */
} wo_ending;

void wo_write_report(wo_buffer *out, const wo_recorded *processes, size_t count, wo_ending ending);

#endif
