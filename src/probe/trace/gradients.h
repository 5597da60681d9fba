/* Whether `.grad` may be read in the program's own process. PyTorch gives up the GIL half way
 * through dropping a gradient, and backward() replaces one without it. To read it then, from
 * another thread, would free it twice. */
#ifndef WO_GRADIENTS_H
#define WO_GRADIENTS_H

#include <stdbool.h>

/* Needs the GIL, and holds only until that is next given up. */
bool wo_gradients_are_still(void);

#endif
