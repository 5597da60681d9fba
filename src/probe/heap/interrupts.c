#include "probe/heap/interrupts.h"

#include <signal.h>
#include <stdatomic.h>

#include "base/alloc.h"

static struct {
    int number;
    struct sigaction action; /* the program's */
    bool is_relayed;
} signals[] = {{.number = SIGINT}, {.number = SIGTERM}, {.number = SIGHUP}, {.number = SIGQUIT}};

static atomic_bool interrupted;

static void relay(int number, siginfo_t *info, void *context) {
    size_t i = 0;
    while (signals[i].number != number) i++;
    interrupted = true;
    if (signals[i].action.sa_flags & SA_SIGINFO)
        signals[i].action.sa_sigaction(number, info, context);
    else
        signals[i].action.sa_handler(number);
}

void wo_interrupts_listen(void) {
    interrupted = false;
    for (size_t i = 0; i < WO_COUNT(signals); i++) {
        struct sigaction action;
        if (signals[i].is_relayed || sigaction(signals[i].number, NULL, &action) != 0 ||
            action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN)
            continue;
        signals[i].action = action;
        action.sa_sigaction = relay;
        action.sa_flags |= SA_SIGINFO;
        signals[i].is_relayed = sigaction(signals[i].number, &action, NULL) == 0;
    }
}

bool wo_was_interrupted(void) { return interrupted; }

/* A handler that native code has set meanwhile stays. It may call the relay, which therefore never
 * goes in front of it. */
void wo_interrupts_stop(void) {
    for (size_t i = 0; i < WO_COUNT(signals); i++) {
        struct sigaction action;
        if (signals[i].is_relayed && sigaction(signals[i].number, NULL, &action) == 0 &&
            action.sa_sigaction == relay)
            signals[i].is_relayed = sigaction(signals[i].number, &signals[i].action, NULL) != 0;
    }
}
