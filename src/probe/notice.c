#include <Python.h>

#include "probe/notice.h"

#include <poll.h>
#include <signal.h>

void wo_notice_stopped(const char *reason) {
    /* In a program that began without stderr, its descriptor is now one of the program's files. */
    if (PySys_GetObject("__stderr__") == Py_None) return;
    struct pollfd stream = {STDERR_FILENO, POLLOUT, 0};
    if (poll(&stream, 1, 0) != 1 || stream.revents != POLLOUT) return;

    /* The reader may still go away, and the program may have given SIGPIPE its default back. */
    sigset_t broken_pipe, mask;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, &mask);
    int written =
        dprintf(STDERR_FILENO, "whyoom: recording stopped: %s. The program goes on.\n", reason);
    if (written < 0 && errno == EPIPE) sigtimedwait(&broken_pipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}
