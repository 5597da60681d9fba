#include "engine/json/postmortem.h"

#include "analysis/shape.h"
#include "engine/json/common.h"

static void write_shape(wo_buffer *out, const char *key, const wo_shape *shape) {
    if (!shape->type) {
        wo_json_null(out, key);
        return;
    }
    wo_json_open(out, key, '{');
    wo_json_open(out, "sizes", '[');
    for (int64_t i = 0; i < WO_MIN(shape->rank, WO_MOST_DIMENSIONS); i++)
        wo_json_int(out, NULL, shape->sizes[i]);
    wo_json_close(out, ']');
    wo_json_text(out, "dtype", wo_shape_dtype(shape));
    wo_json_close(out, '}');
}

static void write_tensors(wo_buffer *out, const wo_recorded *process, const wo_tensor_row *rows,
                          size_t count, int64_t device) {
    wo_json_open(out, "tensors", '[');
    for (size_t i = 0; i < count; i++) {
        const wo_tensor_row *row = &rows[i];
        if (row->device != device) continue;
        wo_json_open(out, NULL, '{');
        wo_json_int(out, "bytes", row->bytes);
        wo_json_int(out, "count", row->count);
        write_shape(out, "shape", &row->shape);
        wo_json_text(out, "part", wo_part_name(row->part));
        wo_json_text(out, "module", wo_text_of(process, row->module));
        wo_json_text(out, "variable", wo_text_of(process, row->variable));
        wo_json_bool(out, "in_backward", row->in_backward);
        const wo_site_row *site = wo_outside_kernel(process, wo_find_site(process, row->site));
        const wo_site_row *users = wo_user_site(process, site);
        wo_write_place(out, "made_at", process, wo_site_place(process, users));
        wo_write_place(out, "through", process,
                       wo_site_place(process, site == users ? NULL : site));
        wo_json_close(out, '}');
    }
    wo_json_close(out, ']');
}

/* Without a device, none is notable: an error's is part of its finding. */
static void write_waste(wo_buffer *out, const wo_recorded *process, const wo_wastes *wastes,
                        const wo_device_row *device) {
    static const char *const KINDS[WO_WASTES] = {"unused-variable", "unused-graph",
                                                 "unread-gradients", "reduced-temporary",
                                                 "optimizer-temporaries"};
    wo_json_open(out, "waste", '[');
    WO_EACH (waste, *wastes) {
        wo_json_open(out, NULL, '{');
        wo_json_text(out, "kind", KINDS[waste->kind]);
        wo_json_int(out, "bytes", waste->bytes);
        wo_json_int(out, "to_come", waste->to_come);
        wo_json_text(out, "name", wo_text_of(process, waste->name));
        wo_write_place(out, "at", process,
                       (wo_place){wo_text_of(process, waste->file),
                                  wo_text_of(process, waste->function), waste->line});
        wo_json_bool(out, "noted", device && wo_is_notable_waste(waste, device));
        wo_json_close(out, '}');
    }
    wo_json_close(out, ']');
}

void wo_write_peak_contents(wo_buffer *out, const wo_recorded *process, const wo_device_row *device,
                            const wo_wastes *wastes) {
    const wo_recording *recording = &process->recording;
    write_tensors(out, process, recording->peak_tensors.at, recording->peak_tensors.len,
                  device->device);
    write_waste(out, process, wastes, recording->ooms.len ? NULL : device);
}

static void write_step(wo_buffer *out, const wo_recorded *process) {
    static const char *const PHASES[WO_PHASES] = {"other", "forward", "backward", "optimizer"};
    const wo_failure_row *failure = process->recording.failures.at;
    if (!failure) {
        wo_json_null(out, "step");
        return;
    }
    wo_json_open(out, "step", '{');
    wo_json_text(out, "phase", PHASES[(uint64_t)failure->phase < WO_PHASES ? failure->phase : 0]);
    wo_json_text(out, "module", wo_text_of(process, failure->module));
    wo_json_bool(out, "trains", failure->trains);
    wo_json_int(out, "backward_passes", failure->backwards);
    write_shape(out, "request", &failure->request);
    wo_json_text(out, "model", wo_text_of(process, failure->model));
    write_shape(out, "input", &failure->input);
    write_shape(out, "earlier_input", &failure->earlier_input);
    bool matters =
        wo_at_least(failure->new_state, WO_REMEDY_SHARE, process->recording.ooms.at[0].allocated);
    wo_json_int(out, "new_optimizer_state", matters ? failure->new_state : 0);
    wo_json_close(out, '}');
}

/* The most that tensors could have had, or 0 if that is not known. */
static int64_t room_for_tensors(const wo_recorded *process, const wo_oom_row *error) {
    if (error->allowed) return error->allowed;
    if (error->capped) return process->row.limit;
    if (!error->device) return error->allocated + error->free;
    return error->capacity ? error->reserved + error->free : 0;
}

void wo_write_postmortem(wo_buffer *out, const wo_recorded *process) {
    const wo_recording *recording = &process->recording;
    const wo_oom_row *error = &recording->ooms.at[0];
    int64_t room = error->outside ? 0 : room_for_tensors(process, error);
    int64_t shortfall = error->allocated + error->requested - room;
    wo_json_maybe(out, "shortfall", room && shortfall > 0, shortfall);
    write_step(out, process);
    write_tensors(out, process, recording->error_tensors.at, recording->error_tensors.len,
                  error->device);
    wo_wastes wastes = wo_waste_at_error(process);
    write_waste(out, process, &wastes, NULL);
    WO_FREE(wastes);
}
