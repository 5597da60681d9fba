#include "probe/tracking/state.h"

#include "probe/compat/torch/abi.h"
#include "probe/hooks/diagnostics.h"

static wo_function real_warn, real_unwind, real_mode;

static void hook_warn(const void *warning) {
    if (!wo_here.busy) ((__typeof__(&hook_warn))real_warn)(warning);
}

static wo_cpp_vector hook_unwind(void) {
    return wo_here.busy ? (wo_cpp_vector){0} : ((__typeof__(&hook_unwind))real_unwind)();
}

static int hook_mode(void) {
    return wo_here.busy ? WO_SYMBOLIZE_WITH_DLADDR : ((__typeof__(&hook_mode))real_mode)();
}

wo_hook_set wo_diagnostic_hooks(void) {
    static const wo_hook hooks[] = {
        {WO_SYMBOL_WARN, (wo_function)hook_warn, &real_warn, NULL, NULL},
        {WO_SYMBOL_UNWIND, (wo_function)hook_unwind, &real_unwind, NULL, NULL},
        {WO_SYMBOL_SYMBOLIZE_MODE, (wo_function)hook_mode, &real_mode, NULL, NULL},
    };
    return (wo_hook_set){hooks, WO_COUNT(hooks)};
}
