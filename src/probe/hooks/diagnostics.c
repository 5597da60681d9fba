#include "probe/tracking/state.h"

#include "probe/hooks/diagnostics.h"

/* Of torch::unwind::Mode, the one that neither logs a message nor starts addr2line. */
enum { SYMBOLIZE_WITH_DLADDR = 2 };

/* A std::vector, which is returned through memory and may be moved bytewise. */
typedef struct {
    void *begin, *end, *capacity;
} addresses;

static wo_function real_warn, real_unwind, real_mode;

static void hook_warn(const void *warning) {
    if (!wo_here.busy) ((__typeof__(&hook_warn))real_warn)(warning);
}

static addresses hook_unwind(void) {
    return wo_here.busy ? (addresses){0} : ((__typeof__(&hook_unwind))real_unwind)();
}

static int hook_mode(void) {
    return wo_here.busy ? SYMBOLIZE_WITH_DLADDR : ((__typeof__(&hook_mode))real_mode)();
}

wo_hook_set wo_diagnostic_hooks(void) {
    static const wo_hook hooks[] = {
        {"_ZN3c104warnERKNS_7WarningE", (wo_function)hook_warn, &real_warn, NULL, NULL},
        {"_ZN5torch6unwind6unwindEv", (wo_function)hook_unwind, &real_unwind, NULL, NULL},
        {"_ZN5torch18get_symbolize_modeEv", (wo_function)hook_mode, &real_mode, NULL, NULL},
    };
    return (wo_hook_set){hooks, WO_COUNT(hooks)};
}
