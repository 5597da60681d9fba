/* For a heap snapshot's child: signals the program, and then keeps busy for ever. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

void interrupt_and_spin(void) {
    kill(getppid(), atoi(getenv("SIGNAL")));
    for (;;) usleep(100);
}
