#include "base/json.h"

#include <inttypes.h>
#include <string.h>

static void begin(wo_buffer *out, const char *key) {
    if (out->len && !strchr("{[", out->at[out->len - 1])) wo_buffer_add(out, ",", 1);
    if (key) wo_buffer_print(out, "\"%s\":", key);
}

void wo_json_open(wo_buffer *out, const char *key, char bracket) {
    begin(out, key);
    wo_buffer_add(out, &bracket, 1);
}

void wo_json_close(wo_buffer *out, char bracket) { wo_buffer_add(out, &bracket, 1); }

void wo_json_int(wo_buffer *out, const char *key, int64_t value) {
    begin(out, key);
    wo_buffer_print(out, "%" PRId64, value);
}

void wo_json_bool(wo_buffer *out, const char *key, bool value) {
    begin(out, key);
    wo_buffer_print(out, "%s", value ? "true" : "false");
}

void wo_json_null(wo_buffer *out, const char *key) {
    begin(out, key);
    wo_buffer_print(out, "null");
}

void wo_json_maybe(wo_buffer *out, const char *key, bool known, int64_t value) {
    if (known)
        wo_json_int(out, key, value);
    else
        wo_json_null(out, key);
}

void wo_json_text(wo_buffer *out, const char *key, const char *text) {
    if (!text) {
        wo_json_null(out, key);
        return;
    }
    wo_json_open(out, key, '"');
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c < ' ' || *c == '"' || *c == '\\')
            wo_buffer_print(out, "\\u%04x", *c);
        else
            wo_buffer_add(out, c, 1);
    }
    wo_json_close(out, '"');
}
