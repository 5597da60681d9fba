/* The few instructions that are put into the other process. They start a thread there, which waits
 * for the GIL as any other does, and runs one Python statement. */
#ifndef WO_INJECTOR_PAYLOAD_H
#define WO_INJECTOR_PAYLOAD_H

#include "base/buffer.h"
#include "injector/symbols.h"

typedef struct {
    wo_buffer bytes;
    /* Offsets into them. They start with a function that takes either way, and ends at `end`. */
    uint64_t end;
    uint64_t start_now;   /* for a thread that holds none of the C library's locks */
    uint64_t start_later; /* for any instruction: a pending call, made between two bytecodes */
} wo_payload;

/* Returns NULL, or the name of a function that the process lacks. */
const char *wo_payload_build(wo_payload *payload, const wo_libraries *libraries,
                             const char *statement);

#endif
