/* What the program itself may add to an inventory: one tensor to trace, or what a notebook knows
 * about its own machinery. */
#ifndef WO_PROBE_HEAP_QUESTION_H
#define WO_PROBE_HEAP_QUESTION_H

#include "probe/heap/graph.h"

/* Each may be NULL. */
typedef struct {
    PyObject *subject;   /* the tensor whose holders are wanted */
    PyObject *roots;     /* a dict of further variables; a frame stands for each of its locals */
    PyObject *machinery; /* a dict of named objects which lead everywhere, as modules do */
    PyObject *hidden;    /* a dict of globals that the user did not make */
} wo_question;

/* Ranks the variables as an inventory wants them, and adds the question's. It may be NULL. */
void wo_heap_add_question(wo_heap *heap, const wo_question *question);

#endif
