/* Writes JSON into a buffer. `key` is NULL inside an array and at the top. */
#ifndef WO_BASE_JSON_H
#define WO_BASE_JSON_H

#include <stdint.h>

#include "base/buffer.h"

/* `bracket` is '{' or '[' to open, and '}' or ']' to close. */
void wo_json_open(wo_buffer *out, const char *key, char bracket);
void wo_json_close(wo_buffer *out, char bracket);
void wo_json_int(wo_buffer *out, const char *key, int64_t value);
void wo_json_bool(wo_buffer *out, const char *key, bool value);
void wo_json_null(wo_buffer *out, const char *key);
/* The value if it is known, else null. */
void wo_json_maybe(wo_buffer *out, const char *key, bool known, int64_t value);
/* NULL gives null. Bytes above 127 pass through, so the reader must tolerate bad UTF-8. */
void wo_json_text(wo_buffer *out, const char *key, const char *text);

#endif
