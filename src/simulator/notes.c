#include "simulator/notes.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "simulator/settings.h"

/* Keeps a call in a loop from filling the file. The reader drops the repeats that remain. */
static bool is_new(const char *text) {
    static const char *_Atomic seen[256];
    for (size_t i = 0; i < WO_COUNT(seen); i++) {
        const char *there = NULL;
        if (atomic_compare_exchange_strong(&seen[i], &there, text)) return true;
        if (there == text) return false;
    }
    return true;
}

static void note(const char *file, const char *text) {
    if (!*wo_sim()->folder || !is_new(text)) return;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", wo_sim()->folder, file);
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    struct iovec line[] = {{(char *)text, strlen(text)}, {"\n", 1}};
    if (fd < 0 || writev(fd, line, WO_COUNT(line)) < 0)
        dprintf(STDERR_FILENO, "whyoom: %s by the simulated GPU: %s\n", file, text);
    if (fd >= 0) close(fd);
}

void wo_sim_unmodelled(const char *call) { note("unmodelled", call); }

void wo_sim_guessed(const char *memory) { note("guessed", memory); }
