/* Makes a file again and again, each time with a stack that has never been so deep. */
#include <alloca.h>
#include <fcntl.h>
#include <unistd.h>

enum { STEP = 64, DEPTH = 256 << 10 };

int main(void) {
    for (int used = 0; used < DEPTH; used += STEP) {
        *(volatile char *)alloca(STEP) = 0;
        int file = open("made", O_WRONLY | O_CREAT, 0644);
        if (file < 0) return 1;
        close(file);
    }
    return 0;
}
