/* The pieces of JSON that several parts of the report share. */
#ifndef WO_ENGINE_JSON_COMMON_H
#define WO_ENGINE_JSON_COMMON_H

#include "base/json.h"
#include "engine/process.h"

/* Rounds, and holds what a damaged recording could make of a figure within range. */
int64_t wo_whole(double figure);
/* The keys of a place, inside an object that the caller opens. */
void wo_write_place_keys(wo_buffer *out, const wo_recorded *process, wo_place place);
/* An object, or null for an unknown place. */
void wo_write_place(wo_buffer *out, const char *key, const wo_recorded *process, wo_place place);
void wo_write_loop(wo_buffer *out, const char *key, const wo_recorded *process,
                   const wo_loop_row *loop);
/* "cpu" or "cuda:n". */
void wo_write_device(wo_buffer *out, const char *key, int64_t device);

const char *wo_part_name(int64_t part);

#endif
