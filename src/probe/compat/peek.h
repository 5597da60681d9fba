/* Reads memory that may have been freed or unmapped, with no risk of a fault. */
#ifndef WO_PROBE_COMPAT_PEEK_H
#define WO_PROBE_COMPAT_PEEK_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>
#include <unistd.h>

/* False if it is not all there, or with an errno other than EFAULT if the kernel will not say. */
static inline bool wo_peek(uintptr_t address, void *out, size_t size) {
    struct iovec to = {out, size}, from = {(void *)address, size};
    return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == (ssize_t)size;
}

#endif
