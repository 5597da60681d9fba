#include "probe/postmortem/idle.h"

#include "analysis/thresholds.h"
#include "probe/compat/cpython/flow.h"
#include "probe/compat/torch/objects.h"
#include "probe/compat/torch/shapes.h"
#include "probe/postmortem/cues.h"
#include "probe/postmortem/deletion.h"
#include "probe/postmortem/variables.h"
#include "probe/tracking/holds.h"

static wo_idle marked[1 << WO_IDLE_BITS];

typedef struct {
    PyObject *name;
    uint32_t code;
    int line;
} unread_variable;

typedef struct {
    const wo_call *call;
    wo_flow flow;
    unread_variable variables[WO_MOST_DELETED];
    PyObject *values[WO_MOST_DELETED];
    size_t count;
    wo_freed_blocks freed;
} search;

static bool loads(const wo_accesses *accesses, PyObject *name) {
    WO_EACH (access, *accesses)
        if (access->kind == WO_LOADS && PyUnicode_Compare(access->name, name) == 0) return true;
    return false;
}

static bool reads_variables_by_name(const wo_accesses *accesses) {
    static const char *const WAYS[] = {"locals", "globals", "eval", "exec"};
    WO_EACH (access, *accesses)
        for (size_t i = 0; access->kind == WO_LOADS && i < WO_COUNT(WAYS); i++)
            if (PyUnicode_CompareWithASCIIString(access->name, WAYS[i]) == 0) return true;
    return false;
}

typedef WO_VEC(PyCodeObject *) code_list;

static void add_inner_codes(PyCodeObject *code, code_list *codes) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(code->co_consts); i++)
        if (PyCode_Check(PyTuple_GET_ITEM(code->co_consts, i)))
            WO_PUSH(*codes, (PyCodeObject *)PyTuple_GET_ITEM(code->co_consts, i));
}

/* What the functions and classes that a script defines may read of its globals. */
static void add_inner_loads(PyCodeObject *script, wo_accesses *out) {
    code_list codes = {0};
    wo_accesses accesses = {0};
    add_inner_codes(script, &codes);
    while (codes.len) {
        PyCodeObject *code = WO_POP(codes);
        add_inner_codes(code, &codes);
        accesses.len = 0;
        wo_bytecode_accesses(code, &accesses);
        WO_EACH (access, accesses)
            if (access->kind == WO_LOADS && PySequence_Contains(code->co_names, access->name))
                WO_PUSH(*out, *access);
    }
    WO_FREE(accesses);
    WO_FREE(codes);
}

/* The latest line that read the variable, perhaps in the iteration before; or that set it. */
static int last_use(const search *self, PyObject *name) {
    int before = -1, read_anywhere = -1;
    WO_EACH (access, self->flow.accesses) {
        if (access->kind > WO_STORES || PyUnicode_Compare(access->name, name) != 0) continue;
        if (access->kind == WO_LOADS) read_anywhere = access->offset;
        if (access->offset <= self->call->offset) before = access->offset;
    }
    bool is_earlier = before >= 0 && read_anywhere <= self->call->offset;
    int offset = is_earlier ? before : read_anywhere;
    return offset < 0 ? 0 : wo_code_line(self->call->code, offset);
}

static bool may_hold_tensors(PyObject *value) {
    return PyObject_IS_GC(value) && !PyCell_Check(value) && !PyType_Check(value) &&
           !PyModule_Check(value) && !PyFunction_Check(value) && !PyCFunction_Check(value);
}

typedef struct {
    search *self;
    wo_accesses elsewhere;
} frame_search;

static void add_if_unread(PyObject *name, PyObject *value, void *argument) {
    const frame_search *frame = argument;
    search *self = frame->self;
    if (self->count == WO_MOST_DELETED || !may_hold_tensors(value) ||
        loads(&frame->elsewhere, name) || wo_flow_reads_again(&self->flow, name))
        return;
    int line = last_use(self, name);
    if (!line) return;
    self->variables[self->count] = (unread_variable){name, wo_code_id(self->call->code), line};
    self->values[self->count++] = value;
}

/* Others may read the globals of a module that is imported, and later cells those of a notebook. */
static bool is_script(const wo_call *call) {
    PyObject *globals = wo_frame_globals(call->frame), *name = wo_dict_item(globals, "__name__");
    PyObject *file = wo_dict_item(globals, "__file__");
    return strcmp(wo_code_of(call)->function, "<module>") == 0 && name && PyUnicode_Check(name) &&
           PyUnicode_CompareWithASCIIString(name, "__main__") == 0 && file && PyUnicode_Check(file);
}

static void search_frame(search *self, const wo_call *call) {
    bool is_function = call->code->co_flags & CO_OPTIMIZED;
    if (!wo_code_of(call)->user || !(is_function || is_script(call))) return;
    frame_search frame = {self, {0}};
    self->call = call;
    self->flow = wo_flow_from(call);
    if (!is_function) add_inner_loads(call->code, &frame.elsewhere);
    if (!reads_variables_by_name(&self->flow.accesses) &&
        !reads_variables_by_name(&frame.elsewhere))
        wo_each_variable(call, add_if_unread, &frame);
    WO_FREE(frame.elsewhere);
    wo_flow_free(&self->flow);
}

static int by_variables(const void *left, const void *right) {
    const wo_freed_block *a = left, *b = right;
    int order = WO_ORDER(a->variables, b->variables);
    return order ? order : WO_ORDER((int)a->block.device, (int)b->block.device);
}

/* A CUDA graph reads tensors by their addresses, with no variable being read. */
static void search_stack(search *self) {
    wo_stack stack;
    wo_read_program_stack(&stack);
    if (WO_LOAD(wo_probe.cuda_graphs.count) || wo_is_tracing()) return;
    for (int level = stack.depth; level--;) search_frame(self, &stack.calls[level]);
    if (self->count && wo_torch_functions_off())
        wo_try_deleting(self->values, self->count, &self->freed);
    wo_torch_functions_restore();
    wo_release_holds();
    WO_SORT(self->freed, by_variables);
}

/* Sums the blocks that go with the one at `*next`, and moves past them. */
static wo_idle next_group(const search *self, size_t *next) {
    const wo_freed_block *first = &self->freed.at[*next];
    wo_idle idle = {.device = first->block.device};
    for (; *next < self->freed.len && by_variables(first, &self->freed.at[*next]) == 0; ++*next)
        idle.bytes += (long)self->freed.at[*next].block.size;
    for (size_t i = 0; i < self->count; i++) {
        const unread_variable *variable = &self->variables[i];
        if (!(first->variables >> i & 1)) continue;
        char name[WO_NAME_SIZE];
        size_t length = strlen(idle.names);
        wo_utf8(variable->name, name, sizeof name);
        if (length + strlen(name) + 2 < sizeof idle.names)
            snprintf(idle.names + length, sizeof idle.names - length, "%s%.200s",
                     length ? ", " : "", name);
        if (!idle.code) idle.code = variable->code;
        if (idle.code == variable->code) idle.line = WO_MAX(idle.line, variable->line);
    }
    return idle;
}

static bool is_fair_share(const wo_idle *idle) {
    return (double)idle->bytes >=
           WO_REMEDY_SHARE * (double)WO_LOAD(wo_probe.ledger.devices[idle->device].live);
}

void wo_find_idle(wo_idle_list *found) {
    search self = {0};
    search_stack(&self);
    for (size_t next = 0; next < self.freed.len;) {
        wo_idle idle = next_group(&self, &next);
        if (is_fair_share(&idle)) WO_PUSH(*found, idle);
    }
    WO_FREE(self.freed);
}

/* 0 if all marks are taken. */
static unsigned mark_for(const wo_idle *idle) {
    for (unsigned mark = 1; mark < WO_COUNT(marked); mark++) {
        wo_idle *known = &marked[mark];
        if (!known->code) *known = *idle;
        if (known->code == idle->code && known->line == idle->line &&
            known->device == idle->device && strcmp(known->names, idle->names) == 0)
            return mark;
    }
    return 0;
}

void wo_mark_idle(void) {
    search self = {0};
    search_stack(&self);
    for (size_t next = 0; next < self.freed.len;) {
        size_t first = next;
        wo_idle idle = next_group(&self, &next);
        unsigned mark = is_fair_share(&idle) && idle.bytes >= WO_MIB ? mark_for(&idle) : 0;
        for (; mark && first < next; first++) {
            const wo_block *block = &self.freed.at[first].block;
            if (block->idle) continue;
            wo_blocks_set_idle(&wo_probe.ledger.blocks, block->address, mark);
            /* At the peak so far it may still have been in use. */
            if ((long)block->birth <= WO_LOAD(wo_probe.ledger.devices[idle.device].peak_tick))
                marked[mark].since = wo_operation_tick();
        }
    }
    WO_FREE(self.freed);
}

const wo_idle *wo_idle_at(unsigned mark) { return &marked[mark]; }

void wo_idle_clear(void) { memset(marked, 0, sizeof marked); }
