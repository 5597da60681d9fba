#include "simulator/mail.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "simulator/settings.h"

enum { PATIENCE_SECONDS = 120, PAUSE_MICROSECONDS = 1000 };

static void path_of(wo_sim_letter letter, const char *suffix, char path[static PATH_MAX]) {
    snprintf(path, PATH_MAX, "%s/mail-%" PRIx64 "-%d-%d-%" PRIu64 "%s", wo_sim()->folder,
             letter.group, letter.from, letter.to, letter.number, suffix);
}

void wo_sim_post(wo_sim_letter letter, const void *bytes, size_t size) {
    char draft[PATH_MAX], path[PATH_MAX];
    path_of(letter, ".draft", draft);
    path_of(letter, "", path);
    int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0) return;
    bool written = write(fd, bytes, size) == (ssize_t)size;
    close(fd);
    if (!written || rename(draft, path) != 0) unlink(draft);
}

bool wo_sim_collect(wo_sim_letter letter, void *bytes, size_t size) {
    char path[PATH_MAX];
    path_of(letter, "", path);
    int fd;
    for (time_t start = time(NULL); (fd = open(path, O_RDONLY | O_CLOEXEC)) < 0;) {
        if (time(NULL) - start > PATIENCE_SECONDS) return false;
        usleep(PAUSE_MICROSECONDS);
    }
    bool whole = read(fd, bytes, size) == (ssize_t)size;
    close(fd);
    unlink(path);
    return whole;
}
