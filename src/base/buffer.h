/* A growable run of bytes, always followed by a NUL once written to. A zeroed one is empty. */
#ifndef WO_BASE_BUFFER_H
#define WO_BASE_BUFFER_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    char *at;
    size_t len, cap;
} wo_buffer;

void wo_buffer_add(wo_buffer *buffer, const void *bytes, size_t size);
void wo_buffer_print(wo_buffer *buffer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Appends a file. False, with errno set, if it cannot be read or is longer than `limit`. */
bool wo_buffer_load(wo_buffer *buffer, const char *path, size_t limit);
/* Writes all of it to a descriptor. False, with errno set, on failure. */
bool wo_buffer_write(const wo_buffer *buffer, int descriptor);
void wo_buffer_free(wo_buffer *buffer);

static inline const char *wo_buffer_text(const wo_buffer *buffer) {
    return buffer->len ? buffer->at : "";
}

#endif
