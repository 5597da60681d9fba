/* Whether `.grad` may be read. PyTorch gives up the GIL half way
 * through dropping a gradient, and backward() replaces one without it. To read it then, from
 * another thread, would free it twice. */
#ifndef WO_GRADIENTS_H
#define WO_GRADIENTS_H

#include <Python.h>
#include <stdbool.h>

/* For the program's own process. Needs the GIL, and holds only until that is next given up. */
bool wo_gradients_are_still(void);
/* For the census's child, where other threads stand still and one gradient at most of each is half
 * gone. */
bool wo_gradient_is_going(PyObject *tensor);

#endif
