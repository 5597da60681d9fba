#include "probe/compat/cpython/bytecode.h"

#include <opcode.h>

#include "probe/compat/cpython/instructions.h"

#if PY_MINOR_VERSION >= 12
/* An entry of the exception table is four numbers, of six bits a byte; the third is a handler. */
static int first_handler(PyCodeObject *code) {
    const uint8_t *table = (const uint8_t *)PyBytes_AS_STRING(code->co_exceptiontable);
    int first = INT_MAX, number = 0, field = 0;
    for (Py_ssize_t i = 0; i < PyBytes_GET_SIZE(code->co_exceptiontable); i++) {
        number = number << 6 | (table[i] & 63);
        if (table[i] & 64) continue;
        if (field++ % 4 == 2) first = WO_MIN(first, number);
        number = 0;
    }
    return first;
}
#else
static int first_handler(PyCodeObject *Py_UNUSED(code)) { return INT_MAX; }
#endif

static int outer_first(const void *left, const void *right) {
    const wo_range *a = left, *b = right;
    return a->start != b->start ? WO_ORDER(a->start, b->start) : WO_ORDER(b->end, a->end);
}

/* One loop has several jumps: each `continue`, and a `while` whose test is compiled twice. */
static void merge_jump(wo_ranges *loops, wo_range jump) {
    WO_EACH (loop, *loops) {
        if (jump.start == loop->start || (jump.start <= loop->end && jump.end > loop->end)) {
            loop->end = WO_MAX(loop->end, jump.end);
            return;
        }
    }
    WO_PUSH(*loops, jump);
}

int wo_bytecode_loops(PyCodeObject *code, wo_ranges *loops) {
    wo_instructions all = wo_decode(code);
    int handlers = first_handler(code);
    wo_ranges jumps = {0};
    WO_EACH (jump, all) {
        int target = wo_backward_target(jump);
        if (target >= 0 && jump->offset < handlers)
            WO_PUSH(jumps, (wo_range){target, jump->offset, INT_MAX, 0});
    }
    WO_SORT(jumps, outer_first);
    WO_EACH (jump, jumps) merge_jump(loops, *jump);
    WO_EACH (loop, *loops) {
        /* The header's line is that of the first instruction, or for a `while` of the last. */
        int first = wo_code_line(code, loop->start), last = wo_code_line(code, loop->end);
        loop->line = last > 0 && last < first ? last : first;
        loop->last_line = WO_MAX(first, last);
    }
    WO_FREE(jumps);
    WO_FREE(all);
    return handlers;
}

static bool leaves_a_loop(int opcode) {
#if PY_MINOR_VERSION >= 12
    if (opcode == END_FOR) return true;
#endif
#if PY_MINOR_VERSION >= 14
    if (opcode == POP_ITER) return true;
#endif
    return opcode == POP_TOP;
}

/* A comprehension adds its item, and then each of its loops jumps back, from the inside out. */
bool wo_bytecode_in_comprehension(PyCodeObject *code, int offset) {
    wo_instructions all = wo_decode(code);
    bool added = false, inside = false;
    WO_EACH (one, all) {
        int target = wo_backward_target(one);
        if (target >= 0)
            inside |= added && target <= offset && offset <= one->offset;
        else if (!leaves_a_loop(one->opcode))
            added = one->opcode == LIST_APPEND || one->opcode == SET_ADD || one->opcode == MAP_ADD;
    }
    WO_FREE(all);
    return inside;
}

static void add_local(wo_accesses *out, PyCodeObject *code, wo_access_kind kind, int index,
                      int at) {
    WO_PUSH(*out, (wo_access){kind, wo_code_local_name(code, index), at});
}

static void add_name(wo_accesses *out, PyCodeObject *code, wo_access_kind kind, int index, int at) {
    WO_PUSH(*out, (wo_access){kind, PyTuple_GET_ITEM(code->co_names, index), at});
}

static void add_accesses(wo_accesses *out, PyCodeObject *code, const wo_instruction *one) {
    int argument = one->argument, at = one->offset;
    int first_cell = PY_MINOR_VERSION == 10 ? code->co_nlocals : 0;
    switch (one->opcode) {
#if PY_MINOR_VERSION >= 12
    case LOAD_FAST_CHECK:
#endif
#if PY_MINOR_VERSION >= 14
    case LOAD_FAST_BORROW:
#endif
    case LOAD_FAST:
    case STORE_FAST:
        add_local(out, code, one->opcode == STORE_FAST ? WO_STORES : WO_LOADS, argument, at);
        break;
    case LOAD_DEREF:
    case STORE_DEREF:
        add_local(out, code, one->opcode == STORE_DEREF ? WO_STORES : WO_LOADS,
                  first_cell + argument, at);
        break;
#if PY_MINOR_VERSION >= 14
    case LOAD_FAST_BORROW_LOAD_FAST_BORROW:
#endif
#if PY_MINOR_VERSION >= 13
    case LOAD_FAST_LOAD_FAST:
        add_local(out, code, WO_LOADS, argument >> 4, at);
        add_local(out, code, WO_LOADS, argument & 15, at);
        break;
    case STORE_FAST_LOAD_FAST:
    case STORE_FAST_STORE_FAST:
        add_local(out, code, WO_STORES, argument >> 4, at);
        add_local(out, code, one->opcode == STORE_FAST_LOAD_FAST ? WO_LOADS : WO_STORES,
                  argument & 15, at);
        break;
#endif
    case LOAD_GLOBAL:
        add_name(out, code, WO_LOADS, argument >> (PY_MINOR_VERSION > 10), at);
        break;
    case LOAD_NAME:
        add_name(out, code, WO_LOADS, argument, at);
        break;
    case STORE_NAME:
    case STORE_GLOBAL:
        add_name(out, code, WO_STORES, argument, at);
        break;
#if PY_MINOR_VERSION < 12
    case LOAD_METHOD:
#endif
    case LOAD_ATTR:
        add_name(out, code, WO_LOADS_ATTRIBUTE, argument >> (PY_MINOR_VERSION >= 12), at);
        break;
    case STORE_ATTR:
        add_name(out, code, WO_STORES_ATTRIBUTE, argument, at);
        break;
    default:
        break;
    }
}

void wo_bytecode_accesses(PyCodeObject *code, wo_accesses *accesses) {
    wo_instructions all = wo_decode(code);
    WO_EACH (one, all) add_accesses(accesses, code, one);
    WO_FREE(all);
}
