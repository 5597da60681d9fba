#include "probe/blame/operands.h"

#include "probe/compat/cpython/bytecode.h"
#include "probe/compat/cpython/names.h"
#include "probe/compat/torch/value_types.h"
#include "probe/output/recording_state.h"

enum { MOST_OPERANDS = 2048, MOST_OF_A_SITE = 48, MOST_ENTRIES = 12, MOST_LOOKS = 24 };

typedef struct {
    uint32_t site;
    int added;
    char name[WO_NAME_SIZE];
} statement;

static bool is_tensor(int64_t type) { return type == WO_TYPE_SCALAR || type == WO_TYPE_TENSOR; }

static void add(statement *self, const char *name, int type) {
    WO_EACH (row, wo_output.operands) {
        if (row->site != self->site || strcmp(wo_string(&wo_output, row->name), name) != 0)
            continue;
        if (row->type != type)
            row->type = is_tensor(row->type) && is_tensor(type) ? WO_TYPE_TENSOR : WO_TYPE_UNKNOWN;
        return;
    }
    if (self->added++ < MOST_OF_A_SITE && wo_output.operands.len < MOST_OPERANDS)
        WO_PUSH(wo_output.operands,
                (wo_operand_row){self->site, wo_intern(&wo_output, name), type});
}

/* A record of results, such as `outputs['loss']` or `hidden[0]`. Only its tensors are named. */
static void add_entries(statement *self, PyObject *record) {
    char key_text[WO_NAME_SIZE], name[3 * WO_NAME_SIZE];
    Py_ssize_t length = wo_length(record), at = 0;
    for (Py_ssize_t i = 0; length <= MOST_ENTRIES && i < length; i++) {
        PyObject *key = NULL, *value = NULL;
        if (PyTuple_Check(record)) {
            value = PyTuple_GET_ITEM(record, i);
            snprintf(name, sizeof name, "%s[%zd]", self->name, i);
        } else if (PyDict_Check(record) && PyDict_Next(record, &at, &key, &value)) {
            if (!PyUnicode_Check(key)) continue;
            snprintf(name, sizeof name, "%s['%s']", self->name,
                     wo_utf8(key, key_text, sizeof key_text));
        }
        int type = wo_value_type(value);
        if (is_tensor(type)) add(self, name, type);
    }
}

static PyObject *variable_named(const wo_call *call, PyObject *name) {
    for (int i = 0; i < wo_code_local_count(call->code); i++) {
        if (PyUnicode_Compare(wo_code_local_name(call->code, i), name) != 0) continue;
        PyObject *value = wo_frame_local(call->frame, i);
        /* A module's own locals are only the variables of its comprehensions. */
        if (value || call->code->co_flags & CO_OPTIMIZED)
            return value && PyCell_Check(value) ? PyCell_GET(value) : value;
    }
    return PyDict_GetItem(wo_frame_globals(call->frame), name);
}

/* A statement of several lines begins and ends with instructions of its first. */
static wo_range span_of_line(PyCodeObject *code, const wo_accesses *accesses, int offset) {
    wo_range span = {.start = offset, .end = offset, .line = wo_code_line(code, offset)};
    WO_EACH (access, *accesses) {
        if (wo_code_line(code, access->offset) != span.line) continue;
        span.start = WO_MIN(span.start, access->offset);
        span.end = WO_MAX(span.end, access->offset);
    }
    return span;
}

void wo_record_operands(uint32_t site, const wo_call *call) {
    static wo_map looks;
    if (!wo_output.operands.len) wo_map_free(&looks);
    if ((*wo_map_slot(&looks, site))++ >= MOST_LOOKS) return;
    statement self = {.site = site};
    wo_accesses accesses = {0};
    wo_bytecode_accesses(call->code, &accesses);
    wo_range span = span_of_line(call->code, &accesses, call->offset);
    PyObject *value = NULL;
    WO_EACH (access, accesses) {
        if (access->offset < span.start || access->offset > span.end) continue;
        size_t length = access->kind == WO_LOADS ? 0 : strlen(self.name);
        if (access->kind == WO_LOADS) {
            value = variable_named(call, access->name);
        } else if (access->kind == WO_LOADS_ATTRIBUTE && length < WO_NAME_SIZE / 2) {
            PyObject *attributes = wo_own_dict(value);
            value = attributes ? PyDict_GetItem(attributes, access->name) : NULL;
            self.name[length++] = '.';
        } else {
            value = NULL;
        }
        if (!value) continue;
        wo_utf8(access->name, self.name + length, sizeof self.name - length);
        add(&self, self.name, wo_value_type(value));
        add_entries(&self, value);
    }
    WO_FREE(accesses);
}
