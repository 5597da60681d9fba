/* Preloaded, this makes files under $BAD_FOLDER misbehave. They can never be mapped as shared.
 * Once the file `full` exists in the working directory, writing to them fails for lack of space,
 * and once `deadly` does, the writer is killed halfway through. */
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_bad(int descriptor) {
    char link[64], path[4096] = "";
    const char *folder = getenv("BAD_FOLDER");
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return folder && readlink(link, path, sizeof path - 1) > 0 &&
           strncmp(path, folder, strlen(folder)) == 0;
}

ssize_t write(int descriptor, const void *bytes, size_t size) {
    if (is_bad(descriptor) && access("full", F_OK) == 0) {
        errno = ENOSPC;
        return -1;
    }
    if (is_bad(descriptor) && getenv("WHYOOM_FOLDER") && access("deadly", F_OK) == 0) {
        syscall(SYS_write, descriptor, bytes, size / 2);
        raise(SIGKILL);
    }
    return syscall(SYS_write, descriptor, bytes, size);
}

void *mmap(void *address, size_t size, int protection, int flags, int descriptor, off_t offset) {
    if (flags & MAP_SHARED && is_bad(descriptor)) {
        errno = ENODEV;
        return MAP_FAILED;
    }
    return (void *)syscall(SYS_mmap, address, size, protection, flags, descriptor, offset);
}

void *mmap64(void *, size_t, int, int, int, off_t) __attribute__((alias("mmap")));
