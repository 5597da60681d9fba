#include "analysis/thresholds.h"
#include "engine/blame.h"
#include "engine/rules/rules.h"

/* A constructor or a factory is not at fault for being called. Its caller in the step is. */
static const wo_site_row *site_in_step(const wo_recorded *process, const wo_site_row *site) {
    const int64_t wanted = WO_SITE_USER | WO_SITE_COMPUTES;
    for (const wo_site_row *frame = site; frame; frame = wo_caller(process, frame))
        if ((frame->flags & wanted) == wanted) return frame;
    return wo_user_site(process, site);
}

void wo_find_rebuilt_parameters(const wo_recorded *process, wo_findings *findings) {
    WO_EACH (rebuilt, process->recording.rebuilt_parameters) {
        const wo_site_row *site = wo_find_site(process, rebuilt->site);
        if (!site || rebuilt->steps < WO_REBUILT_STEPS) continue;
        wo_finding finding = {.kind = WO_PARAMETERS_REBUILT,
                              .process = process,
                              .loop = wo_step_around(process, site),
                              .steps = rebuilt->steps};
        wo_blame_site(&finding, site_in_step(process, site), "made");
        WO_PUSH(*findings, finding);
    }
}
