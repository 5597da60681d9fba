/* One process's recording in memory, and its one writer and reader. Not thread-safe.
 * The format is described in docs/recording.md. */
#ifndef WO_RECORDING_RECORDING_H
#define WO_RECORDING_RECORDING_H

#include "base/buffer.h"
#include "base/map.h"
#include "base/vec.h"
#include "recording/schema.h"

#define WO_FORMAT 1
#define WO_RECORDING_LIMIT ((size_t)256 << 20)

/* A zeroed one is empty. */
typedef struct {
#define WO_DECLARE(row, name) WO_VEC(row) name;
    WO_TABLES(WO_DECLARE)
#undef WO_DECLARE
    wo_buffer strings; /* NUL-terminated, one after another; a text is an offset plus one */
    wo_map texts;      /* by the hash of the string */
} wo_recording;

wo_text wo_intern(wo_recording *recording, const char *string);
/* NULL for 0 or a number out of range. Valid until the next wo_intern(). */
const char *wo_string(const wo_recording *recording, wo_text text);

void wo_recording_encode(const wo_recording *recording, wo_buffer *out);
/* Fills an empty recording, which is to be freed in either case. Returns NULL, or why the bytes
 * are no recording. Any number in it may be wrong, but none is beyond +-2^62. */
const char *wo_recording_decode(wo_recording *recording, const void *bytes, size_t size);
void wo_recording_free(wo_recording *recording);

#endif
