/* The program that contains a trial run. python/whyoom/sandbox starts it in two ways:
 *
 *   whyoom-sandbox supervise COPY_LIMIT DISK_SCRATCH MEMORY_SCRATCH [SHARED_FOLDER...]
 *   whyoom-sandbox run SUPERVISOR [COMMAND...]
 *
 * The second becomes the command. With none, it only finds out whether it could. */
#include <errno.h>
#include <ftw.h>
#include <sys/resource.h>
#include <unistd.h>

#include "sandbox/copies.h"
#include "sandbox/rules.h"
#include "sandbox/supervisor.h"

enum { CANNOT_CONTAIN = 125, CANNOT_RUN = 126, NOT_FOUND = 127, OPEN_FOLDERS = 8 };

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *where) {
    (void)status, (void)kind, (void)where;
    remove(path);
    return 0;
}

static int supervise(char **words) {
    const char *disk = words[1], *memory = words[2];
    wo_limit_copies(strtoll(words[0], NULL, 10));
    wo_overlay_begin(disk, memory);
    wo_overlay_share("/proc");
    wo_overlay_share("/sys");
    for (char **folder = words + 3; *folder; folder++) wo_overlay_share(*folder);
    wo_supervise();
    nftw(memory, remove_one, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    nftw(disk, remove_one, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    return 0;
}

static int cannot_use(const char *what) {
    fprintf(stderr, "whyoom: cannot use %s: %s\n", what, strerror(errno));
    return CANNOT_CONTAIN;
}

static int run(pid_t supervisor, char **command) {
    if (!wo_join_supervisor(supervisor)) return cannot_use("ptrace");
    if (!wo_install_filter()) return cannot_use("seccomp");
    if (access("/", F_OK) != 0 || (mkdir("/", 0) && errno != EEXIST))
        return cannot_use("the process's memory");
    /* The kernel would write a core file past the overlay. */
    struct rlimit core;
    if (!getrlimit(RLIMIT_CORE, &core)) setrlimit(RLIMIT_CORE, &(struct rlimit){0, core.rlim_max});
    if (!*command) return 0;
    execvp(*command, command); /* NOLINT(clang-analyzer-optin.taint.GenericTaint): the user's own */
    int status = errno == ENOENT ? NOT_FOUND : CANNOT_RUN;
    fprintf(stderr, "whyoom: cannot run %s: %s\n", *command, strerror(errno));
    return status;
}

int main(int count, char **words) {
    if (count >= 5 && !strcmp(words[1], "supervise")) return supervise(words + 2);
    pid_t supervisor = count >= 3 ? (pid_t)strtol(words[2], NULL, 10) : 0;
    if (supervisor > 0 && !strcmp(words[1], "run")) return run(supervisor, words + 3);
    fputs("This program is a part of `whyoom fix` and `whyoom fit`.\n", stderr);
    return CANNOT_CONTAIN;
}
