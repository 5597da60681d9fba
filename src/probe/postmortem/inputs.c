#include "probe/postmortem/inputs.h"

#include "analysis/shape.h"
#include "analysis/thresholds.h"
#include "probe/compat/torch/models.h"
#include "probe/compat/torch/objects.h"
#include "probe/compat/torch/shapes.h"
#include "probe/postmortem/variables.h"

enum { MOST_MODELS = 64, MOST_ARGUMENTS = 256 };

static wo_input records[MOST_MODELS];

void wo_inputs_clear(void) { memset(records, 0, sizeof records); }

const wo_call *wo_model_call(const wo_stack *stack) {
    for (const wo_call *call = stack->calls; call < stack->calls + stack->depth; call++) {
        if (wo_code_of(call)->role == WO_CODE_LOADER) break;
        if (wo_code_of(call)->role == WO_CODE_MODULE_CALL) return call;
    }
    return NULL;
}

/* Looks into tuples, lists and dicts, breadth first. */
static wo_shape largest_argument(const wo_call *call) {
    PyObject *queue[MOST_ARGUMENTS] = {wo_frame_value(call->frame, 1),
                                       wo_frame_value(call->frame, 2)};
    wo_shape largest = {0};
    for (size_t next = 0, end = 2; next < end; next++) {
        PyObject *object = queue[next];
        if (!object) continue;
        wo_shape shape = wo_shape_of(object);
        if (wo_shape_elements(&shape) > wo_shape_elements(&largest)) largest = shape;
        bool is_sequence = PyTuple_Check(object) || PyList_Check(object);
        for (Py_ssize_t i = 0; is_sequence && i < Py_SIZE(object) && end < MOST_ARGUMENTS; i++)
            queue[end++] = PySequence_Fast_GET_ITEM(object, i);
        for (Py_ssize_t at = 0; PyDict_Check(object) && end < MOST_ARGUMENTS &&
                                PyDict_Next(object, &at, NULL, &queue[end]);)
            end++;
    }
    return largest;
}

/* The model's own, or else the oldest, emptied. */
static wo_input *record_of(uint32_t module) {
    wo_input *oldest = records;
    for (wo_input *record = records; record < records + MOST_MODELS; record++) {
        if (record->module == module) return record;
        if (record->tick < oldest->tick) oldest = record;
    }
    *oldest = (wo_input){.module = module, .first_forward = WO_LOAD(wo_probe.forwards)};
    return oldest;
}

wo_input wo_measure_input(void) {
    wo_stack stack;
    wo_stack_read(&stack, PyThreadState_Get());
    const wo_call *call = wo_model_call(&stack);
    if (!call || wo_is_tracing() || !wo_torch_functions_off()) return (wo_input){0};
    wo_input now = {.module = wo_module_number(wo_frame_value(call->frame, 0)),
                    .shape = largest_argument(call),
                    .tick = WO_LOAD(wo_probe.ledger.tick)};
    wo_torch_functions_restore();
    wo_input *record = record_of(now.module);
    if (wo_shape_elements(&now.shape) <= wo_shape_elements(&record->shape)) return now;
    now.first_forward = record->first_forward;
    if (WO_LOAD(wo_probe.forwards) - now.first_forward >= WO_USUAL_INPUT_CALLS &&
        wo_shape_elements(&now.shape) >= WO_LARGER_INPUT_RATIO * wo_shape_elements(&record->shape))
        now.earlier = record->shape;
    return *record = now;
}

wo_input wo_record_input_since(long tick) {
    wo_input first = {0};
    for (const wo_input *record = records; record < records + MOST_MODELS; record++) {
        if (!record->shape.type || record->tick < tick) continue;
        int order = WO_ORDER(!record->earlier.type, !first.earlier.type);
        if (!first.module || (order ? order < 0 : record->tick < first.tick)) first = *record;
    }
    return first;
}
