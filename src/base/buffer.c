#include "base/buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"

/* Returns where `size` more bytes and a NUL fit. */
static char *room(wo_buffer *buffer, size_t size) {
    if (!buffer->at || buffer->cap - buffer->len <= size) {
        size_t wanted = 2 * buffer->len + size + 64;
        buffer->at = wo_resize(buffer->at, wanted, 1);
        buffer->cap = wanted;
    }
    return buffer->at + buffer->len;
}

void wo_buffer_add(wo_buffer *buffer, const void *bytes, size_t size) {
    char *end = room(buffer, size);
    if (size) memcpy(end, bytes, size);
    end[size] = '\0';
    buffer->len += size;
}

void wo_buffer_print(wo_buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (size < 0) return;
    char *end = room(buffer, (size_t)size);
    va_start(arguments, format);
    buffer->len += (size_t)vsnprintf(end, (size_t)size + 1, format, arguments);
    va_end(arguments);
}

bool wo_buffer_load(wo_buffer *buffer, const char *path, size_t limit) {
    enum { CHUNK = 16384 };
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return false;
    int error = 0;
    for (size_t total = 0; !error;) {
        ssize_t got = read(descriptor, room(buffer, CHUNK), CHUNK);
        if (got == 0) break;
        if (got < 0) {
            error = errno == EINTR ? 0 : errno;
            continue;
        }
        buffer->len += (size_t)got;
        total += (size_t)got;
        if (total > limit) error = EFBIG;
    }
    wo_buffer_add(buffer, "", 0);
    close(descriptor);
    errno = error;
    return !error;
}

bool wo_buffer_write(const wo_buffer *buffer, int descriptor) {
    for (size_t done = 0; done < buffer->len;) {
        ssize_t wrote = write(descriptor, buffer->at + done, buffer->len - done);
        if (wrote < 0 && errno != EINTR) return false;
        done += (size_t)WO_MAX(wrote, 0);
    }
    return true;
}

void wo_buffer_free(wo_buffer *buffer) {
    free(buffer->at);
    *buffer = (wo_buffer){0};
}
