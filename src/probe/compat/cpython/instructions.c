#include "probe/compat/cpython/instructions.h"

#include <opcode.h>

wo_instructions wo_decode(PyCodeObject *code) {
    wo_instructions all = {0};
#if PY_MINOR_VERSION == 10
    PyObject *bytes = Py_NewRef(code->co_code);
#else
    PyObject *bytes = PyCode_GetCode(code);
#endif
    if (!bytes) {
        PyErr_Clear();
        return all;
    }
    const uint8_t *units = (const uint8_t *)PyBytes_AS_STRING(bytes);
    int count = (int)(PyBytes_GET_SIZE(bytes) / 2);
    unsigned argument = 0;
    for (int offset = 0; offset < count; offset++, units += 2) {
        argument = argument << 8 | units[1];
        if (units[0] == EXTENDED_ARG) continue;
        if (units[0])
            WO_PUSH(all, (wo_instruction){units[0], (int)argument, offset, offset + 1});
        else if (all.len)
            WO_LAST(all).next = offset + 1;
        argument = 0;
    }
    Py_DECREF(bytes);
    return all;
}

int wo_backward_target(const wo_instruction *jump) {
    switch (jump->opcode) {
#if PY_MINOR_VERSION == 10
    case JUMP_ABSOLUTE:
    case POP_JUMP_IF_FALSE:
    case POP_JUMP_IF_TRUE:
        return jump->argument <= jump->offset ? jump->argument : -1;
#else
#if PY_MINOR_VERSION == 11
    case POP_JUMP_BACKWARD_IF_FALSE:
    case POP_JUMP_BACKWARD_IF_TRUE:
    case POP_JUMP_BACKWARD_IF_NONE:
    case POP_JUMP_BACKWARD_IF_NOT_NONE:
#endif
    case JUMP_BACKWARD:
        return jump->next - jump->argument;
#endif
    default:
        return -1;
    }
}
