#include "probe/heap/question.h"

#include "probe/compat/cpython/names.h"
#include "probe/compat/torch/objects.h"
#include "probe/heap/roots.h"

static const char *copy_text(PyObject *string) {
    char *text = WO_NEW(char, WO_NAME_SIZE);
    return wo_utf8(string, text, WO_NAME_SIZE);
}

static bool is_hidden(const wo_variable *variable, PyObject *hidden) {
    return hidden && variable->globals &&
           PyDict_GetItem(hidden, variable->key) ==
               PyDict_GetItem(variable->globals, variable->key);
}

static void rank_variables(wo_heap *heap, const wo_question *question) {
    WO_EACH (variable, heap->variables) {

        if (is_hidden(variable, question->hidden)) variable->rank = WO_RANK_UNNAMED;
    }
}

static void add_locals(wo_heap *heap, wo_frame *frame, const char *scope, bool users) {
    PyCodeObject *code = wo_frame_code(frame);
    if (wo_code_at(wo_code_id(code))->user != users) return;
    for (int i = 0; i < wo_code_local_count(code); i++)
        wo_heap_add_variable(heap,
                             (wo_variable){.rank = WO_RANK_NOTEBOOK,
                                           .in_library = !users,
                                           .name = copy_text(wo_code_local_name(code, i)),
                                           .scope = scope},
                             wo_frame_local(frame, i));
}

static void add_roots(wo_heap *heap, PyObject *roots, bool users) {
    PyObject *name, *value;
    for (Py_ssize_t at = 0; roots && PyDict_Next(roots, &at, &name, &value);) {
        wo_frame *frame = PyFrame_Check(value) ? wo_frame_inside(value) : NULL;
        if (frame) add_locals(heap, frame, copy_text(name), users);
        if (users && !PyFrame_Check(value))
            wo_heap_add_variable(
                heap, (wo_variable){.rank = WO_RANK_NOTEBOOK, .name = copy_text(name)}, value);
    }
}

static void add_machinery(wo_heap *heap, PyObject *machinery) {
    PyObject *name, *value;
    for (Py_ssize_t at = 0; machinery && PyDict_Next(machinery, &at, &name, &value);) {
        wo_heap_add_variable(
            heap,
            (wo_variable){.rank = WO_RANK_MODULE, .in_library = true, .name = copy_text(name)},
            value);
        uint32_t id = wo_heap_find(heap, value);
        if (id) heap->nodes.at[id].flags |= WO_NODE_MODULE;
    }
}

void wo_heap_add_question(wo_heap *heap, const wo_question *question) {
    static const wo_question none;
    if (!question) question = &none;
    heap->counts_unrecorded = true;
    rank_variables(heap, question);
    /* Of two names for one tensor the first wins, so the user's frames go before libraries'. */
    add_roots(heap, question->roots, true);
    add_roots(heap, question->roots, false);
    add_machinery(heap, question->machinery);
}
