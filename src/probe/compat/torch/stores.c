#include "probe/compat/torch/objects.h"

#include "probe/compat/torch/stores.h"

#include "probe/compat/cpython/names.h"

void wo_empty_autocast_cache(void) {
    if (wo_torch_native.clear_autocast_cache) wo_torch_native.clear_autocast_cache();
}

void wo_empty_compilation_unit(void) {
    PyObject *unit = wo_module_item("torch.jit._state", "_python_cu");
    if (unit) Py_XDECREF(PyObject_CallMethod(unit, "drop_all_functions", NULL));
    PyErr_Clear();
}

size_t wo_unwaited_collectives(void) {
    return wo_torch_native.count_collectives ? wo_torch_native.count_collectives() : 0;
}

bool wo_is_torchscript_file(const char *file) { return strstr(file, "/torch/jit/"); }
