/* Python as Debian builds it: at a fixed address, and taking the addresses of malloc and free.
 * The first argument is the interpreter whose environment it uses. */
#include <Python.h>

void *(*volatile allocate)(size_t);
void (*volatile release)(void *);

int main(int count, char **arguments) {
    allocate = malloc;
    release = free;
    return Py_BytesMain(count - 1, arguments + 1);
}
