/* whyoom._allocator: hands a message's figures, or an unpickled snapshot, to src/explain and
 * returns its report as JSON. Every function here needs the GIL. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "explain/clues.h"
#include "explain/message_report.h"
#include "explain/snapshot_report.h"

static PyObject *take_report(wo_buffer *out, bool complete) {
    PyObject *text = NULL;
    if (!complete)
        PyErr_NoMemory();
    else if (!PyErr_Occurred())
        text = PyUnicode_DecodeUTF8(wo_buffer_text(out), (Py_ssize_t)out->len, "replace");
    wo_buffer_free(out);
    return text;
}

/* Objects are borrowed from the snapshot, which no Python code can change meanwhile. The getters
 * note the first fault and return something harmless, so that callers check once per item. */
typedef struct {
    PyObject *source;
    wo_snapshot snapshot;
    wo_map frames, stacks; /* by object, as a pickle shares them; a stack's site is plus one */
    wo_ids stack;
    size_t items;
    wo_buffer fault, out;
    PyObject *library_marks;
} snapshot_job;

static void fail(snapshot_job *job, const char *key, const char *problem) {
    if (!job->fault.len) wo_buffer_print(&job->fault, "'%s' %s", key, problem);
}

static PyObject *field(PyObject *dict, const char *key) {
    PyObject *value = dict && PyDict_Check(dict) ? PyDict_GetItemString(dict, key) : NULL;
    return value == Py_None ? NULL : value;
}

/* -1 unless it is a whole number in range. */
static int64_t as_number(PyObject *value) {
    int overflow;
    long long number =
        value && PyLong_Check(value) ? PyLong_AsLongLongAndOverflow(value, &overflow) : -1;
    return number >= 0 && number < (1LL << 62) ? number : -1;
}

static uint64_t number_or(PyObject *dict, const char *key, uint64_t otherwise) {
    int64_t number = as_number(field(dict, key));
    return number < 0 ? otherwise : (uint64_t)number;
}

static uint64_t number(snapshot_job *job, PyObject *dict, const char *key) {
    int64_t value = as_number(field(dict, key));
    if (value < 0) fail(job, key, "is missing or is not a usable number");
    return (uint64_t)WO_MAX(value, 0);
}

static const char *text(PyObject *dict, const char *key) {
    PyObject *value = field(dict, key);
    const char *utf8 = value && PyUnicode_Check(value) ? PyUnicode_AsUTF8(value) : "";
    if (!utf8) PyErr_Clear(); /* a file name that is not valid Unicode */
    return utf8 ? utf8 : "?";
}

static bool is_sequence(PyObject *value) {
    return value && (PyList_Check(value) || PyTuple_Check(value));
}

/* The item at `place`, or NULL past the end or after a fault. */
static PyObject *item(const snapshot_job *job, PyObject *list, Py_ssize_t place) {
    bool there = !job->fault.len && is_sequence(list) && place < PySequence_Fast_GET_SIZE(list);
    return there ? PySequence_Fast_GET_ITEM(list, place) : NULL;
}

/* Counts a list against the limit before it is walked: a small pickle can repeat a long list. */
static PyObject *counted(snapshot_job *job, PyObject *list, const char *key) {
    if (!is_sequence(list))
        fail(job, key, "is missing or is not a list");
    else
        job->items += (size_t)PySequence_Fast_GET_SIZE(list);
    if (job->items > WO_SNAPSHOT_MOST_ITEMS && !job->fault.len)
        wo_buffer_print(&job->fault, "it has more than the limit of %d blocks and events",
                        WO_SNAPSHOT_MOST_ITEMS);
    return list;
}

static bool is_installed(const snapshot_job *job, const char *file) {
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(job->library_marks); i++) {
        const char *mark = PyUnicode_AsUTF8(PyList_GET_ITEM(job->library_marks, i));
        if (mark && strstr(file, mark)) return true;
    }
    return false;
}

static uint32_t read_site(snapshot_job *job, PyObject *owner) {
    PyObject *frames = field(owner, "frames"), *frame;
    if (!frames) return 0;
    uint64_t *site = wo_map_slot(&job->stacks, (uintptr_t)frames);
    if (*site) return (uint32_t)*site - 1;
    job->stack.len = 0;
    for (Py_ssize_t i = 0; (frame = item(job, frames, i)); i++) {
        uint64_t *known = wo_map_slot(&job->frames, (uintptr_t)frame);
        if (!*known)
            *known = wo_sites_add_frame(&job->snapshot.sites, text(frame, "filename"),
                                        text(frame, "name"), (int64_t)number_or(frame, "line", 0),
                                        is_installed(job, text(frame, "filename")));
        WO_PUSH(job->stack, (uint32_t)*known);
    }
    *site = wo_sites_add_stack(&job->snapshot.sites, job->stack.at, job->stack.len) + 1;
    return (uint32_t)*site - 1;
}

static void read_block(snapshot_job *job, PyObject *source) {
    PyObject *history = item(job, field(source, "history"), 0); /* the layout of PyTorch 2.0 */
    const char *state = text(source, "state");
    wo_snapshot_block block = {.size = number(job, source, "size")};
    block.requested =
        number_or(source, "requested_size", number_or(history, "real_size", block.size));
    if (!strcmp(state, "active_allocated"))
        block.holder = WO_HELD_BY_TENSOR;
    else if (!strcmp(state, "active_pending_free") || !strcmp(state, "active_awaiting_free"))
        block.holder = WO_HELD_BY_STREAM;
    else if (strcmp(state, "inactive") != 0)
        fail(job, "state", "is missing or is not a block's state");
    block.site = read_site(job, history ? history : source);
    WO_PUSH(job->snapshot.blocks, block);
}

static void read_segment(snapshot_job *job, PyObject *source) {
    PyObject *pool = field(source, "segment_pool_id"), *block;
    uint64_t device = number_or(source, "device", 0);
    if (device >= WO_SNAPSHOT_MOST_DEVICES) fail(job, "device", "is out of range");
    wo_snapshot_segment segment = {
        .lane.stream = number_or(source, "stream", 0),
        .first_block = job->snapshot.blocks.len,
        .device = (uint32_t)device,
        .small = !strcmp(text(source, "segment_type"), "small"),
        .expandable = field(source, "is_expandable") == Py_True,
    };
    segment.size = number(job, source, "total_size");
    segment.address = number(job, source, "address");
    for (Py_ssize_t i = 0; i < 2; i++) {
        int64_t half = as_number(item(job, pool, i));
        segment.lane.pool = segment.lane.pool << 32 | (uint32_t)WO_MAX(half, 0);
    }
    PyObject *blocks = counted(job, field(source, "blocks"), "blocks");
    for (Py_ssize_t i = 0; (block = item(job, blocks, i)); i++) read_block(job, block);
    segment.block_count = job->snapshot.blocks.len - segment.first_block;
    WO_PUSH(job->snapshot.segments, segment);
}

static void read_event(snapshot_job *job, PyObject *source, wo_snapshot_trace *trace) {
    static const char *const actions[] = {
        [WO_TRACE_ALLOC] = "alloc",
        [WO_TRACE_FREE] = "free_completed",
        [WO_TRACE_SEGMENT_ALLOC] = "segment_alloc",
        [WO_TRACE_SEGMENT_FREE] = "segment_free",
        [WO_TRACE_MAP] = "segment_map",
        [WO_TRACE_UNMAP] = "segment_unmap",
        [WO_TRACE_OOM] = "oom",
    };
    const char *action = text(source, "action");
    if (!*action) fail(job, "action", "is missing or is not text");
    wo_trace_event event = {.action = WO_TRACE_OOM};
    while (event.action && strcmp(action, actions[event.action]) != 0) event.action--;
    if (!event.action) return;
    event.size = number(job, source, "size");
    event.stream = number_or(source, "stream", 0);
    if (event.action == WO_TRACE_OOM)
        event.device_free = number_or(source, "device_free", 0);
    else
        event.address = number(job, source, "addr");
    event.site = read_site(job, source);
    WO_PUSH(*trace, event);
}

static void read_settings(PyObject *source, wo_cache_settings *settings) {
    settings->max_split_size = number_or(source, "max_split_size", 0);
    settings->expandable = field(source, "expandable_segments") == Py_True;
    for (int band = 0; band < WO_DIVISION_BANDS; band++) {
        char key[16];
        snprintf(key, sizeof key, "%d", 1 << band);
        settings->divisions[band] =
            (uint32_t)number_or(field(source, "roundup_power2_divisions"), key, 0);
    }
}

static void report_snapshot(void *argument) {
    snapshot_job *job = argument;
    PyObject *segments = is_sequence(job->source) ? job->source : field(job->source, "segments");
    PyObject *traces = field(job->source, "device_traces"), *trace, *entry;
    counted(job, segments, "segments");
    for (Py_ssize_t i = 0; (entry = item(job, segments, i)); i++) read_segment(job, entry);
    if (item(job, traces, WO_SNAPSHOT_MOST_DEVICES)) fail(job, "device_traces", "is too long");
    for (Py_ssize_t device = 0; (trace = item(job, traces, device)); device++)
        counted(job, trace, "device_traces");
    for (Py_ssize_t device = 0; (trace = item(job, traces, device)); device++)
        for (Py_ssize_t i = 0; (entry = item(job, trace, i)); i++)
            read_event(job, entry, &job->snapshot.traces[device]);
    read_settings(field(job->source, "allocator_settings"), &job->snapshot.settings);
    const char *fault = job->fault.len ? job->fault.at : wo_snapshot_seal(&job->snapshot);
    if (fault)
        PyErr_SetString(PyExc_ValueError, fault);
    else
        wo_snapshot_report(&job->snapshot, &job->out);
}

static PyObject *explain_snapshot(PyObject *Py_UNUSED(module), PyObject *arguments) {
    snapshot_job job = {0};
    if (!PyArg_ParseTuple(arguments, "OO!", &job.source, &PyList_Type, &job.library_marks))
        return NULL;
    bool complete = wo_guarded(report_snapshot, &job);
    wo_snapshot_free(&job.snapshot);
    wo_map_free(&job.frames);
    wo_map_free(&job.stacks);
    WO_FREE(job.stack);
    wo_buffer_free(&job.fault);
    return take_report(&job.out, complete);
}

typedef struct {
    PyObject *source;
    wo_buffer out;
} message_job;

static int64_t figure(PyObject *dict, const char *key) {
    return WO_MIN(as_number(field(dict, key)), WO_OOM_LARGEST);
}

static void report_message(void *argument) {
    message_job *job = argument;
    PyObject *source = job->source;
    const char *backend = text(source, "backend"), *form = text(source, "form");
    wo_oom_figures figures = {
        .place = !strcmp(form, "driver")   ? WO_OOM_IN_DRIVER
                 : !strcmp(backend, "cpu") ? WO_OOM_ON_HOST
                 : !strcmp(backend, "mps") ? WO_OOM_ON_MPS
                                           : WO_OOM_ON_GPU,
        .requested = figure(source, "requested"),
        .capacity = figure(source, "capacity"),
        .free = figure(source, "free"),
        .allocated = figure(source, "allocated"),
        .reserved = figure(source, "reserved"),
        .allowed = figure(source, "allowed"),
        .private_pools = figure(source, "private_pools"),
        .process = figure(source, "process"),
        .overhead = figure(source, "overhead"),
        .absurd = field(source, "absurd") == Py_True,
    };
    bool cached = figures.place == WO_OOM_ON_GPU && !strcmp(form, "allocator");
    wo_message_report(&figures, cached, &job->out);
}

static PyObject *explain_message(PyObject *Py_UNUSED(module), PyObject *source) {
    message_job job = {.source = source};
    return take_report(&job.out, wo_guarded(report_message, &job));
}

typedef struct {
    const char *text, *clues;
    Py_ssize_t size;
    bool found;
} clue_job;

static void find_clue(void *argument) {
    clue_job *job = argument;
    job->found = wo_has_clue(job->text, (size_t)job->size, job->clues);
}

static PyObject *has_clue(PyObject *Py_UNUSED(module), PyObject *arguments) {
    clue_job job = {0};
    if (!PyArg_ParseTuple(arguments, "y#s", &job.text, &job.size, &job.clues)) return NULL;
    return wo_guarded(find_clue, &job) ? PyBool_FromLong(job.found) : PyErr_NoMemory();
}

static PyMethodDef methods[] = {
    {"has_clue", has_clue, METH_VARARGS, "Whether a part of a log is worth reading."},
    {"explain_message", explain_message, METH_O, "The verdict on a message's figures."},
    {"explain_snapshot", explain_snapshot, METH_VARARGS, "The report on an unpickled snapshot."},
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "whyoom._allocator",
    .m_doc = "Out-of-memory messages and snapshots of the CUDA caching allocator.",
    .m_methods = methods,
};

PyMODINIT_FUNC PyInit__allocator(void) { return PyModuleDef_Init(&definition); }
