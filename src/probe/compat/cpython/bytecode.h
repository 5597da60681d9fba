/* What a code object's instructions say: its loops, and the names that it reads and writes.
 * Needs the GIL. Offsets are in code units, and names are borrowed from the code object. */
#ifndef WO_PROBE_COMPAT_CPYTHON_BYTECODE_H
#define WO_PROBE_COMPAT_CPYTHON_BYTECODE_H

#include "probe/compat/cpython/frames.h"

/* FOR_ITER, with its prefix and its cache. */
enum { WO_LOOP_HEADER_UNITS = 2 };

typedef struct {
    int start, end; /* both inside the loop */
    int line, last_line;
} wo_range;

typedef WO_VEC(wo_range) wo_ranges;

/* Appends the loops, each before those nested in it. Returns the offset from which the code holds
 * only exception handlers: since 3.12 they are moved there, and jump back without looping. */
int wo_bytecode_loops(PyCodeObject *code, wo_ranges *loops);

/* Whether the instruction at `offset` lies in a loop of a list, set or dict comprehension. */
bool wo_bytecode_in_comprehension(PyCodeObject *code, int offset);

typedef enum { WO_LOADS, WO_STORES, WO_LOADS_ATTRIBUTE, WO_STORES_ATTRIBUTE } wo_access_kind;

typedef struct {
    wo_access_kind kind;
    PyObject *name;
    int offset;
} wo_access;

typedef WO_VEC(wo_access) wo_accesses;

void wo_bytecode_accesses(PyCodeObject *code, wo_accesses *accesses);

#endif
