/* Reads a watchpoint as it is now, without running any of the program's code. */
#ifndef WO_PROBE_BLAME_READINGS_H
#define WO_PROBE_BLAME_READINGS_H

#include "probe/heap/request.h"

typedef struct {
    bool absent;    /* its frame is not on this stack, or its object is gone */
    bool holds;     /* it has a value that could keep memory: not a number, None or nothing */
    uint64_t value; /* a length, or a hash of identities and tensor versions */
} wo_reading;

/* `name` is the watchpoint's, as a str. It may leave torch functions off. */
wo_reading wo_read_watchpoint(const wo_stack *stack, const wo_watchpoint *watchpoint,
                              PyObject *name);
bool wo_reading_grew(const wo_watchpoint *watchpoint, wo_reading before, wo_reading now);

#endif
