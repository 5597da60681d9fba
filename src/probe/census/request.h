/* What the program's process asks of a census, and what it gets back. */
#ifndef WO_REQUEST_H
#define WO_REQUEST_H

#include "probe/census/paths.h"

#include "probe/census/question.h"
#include "probe/python/names.h"
#include "probe/trace/loops.h"
#include "recording/recording.h"

typedef WO_VEC(wo_tally) wo_tallies; /* in order of hash */

/* An earlier census of the same loop. */
typedef struct {
    long tick, host_bytes;
    bool failed; /* so there is nothing to compare with */
    wo_tallies tallies;
} wo_baseline;

typedef struct {
    wo_census_row row;
    const wo_loop *loop;         /* may be NULL */
    const wo_baseline *baseline; /* never NULL; its tick is 0 if there is none */
    wo_pages pages;
    const wo_question *question; /* may be NULL */
} wo_request;

typedef enum {
    WO_WATCH_LENGTH,
    WO_WATCH_SIZE, /* of a buffer, such as a BytesIO */
    WO_WATCH_CONTENTS,
    WO_WATCH_NAME,   /* an attribute, or a key of a dict */
    WO_WATCH_OFFSET, /* a pointer inside the object */
    WO_WATCH_LOCAL,  /* `object` is the code */
    WO_WATCH_GRADIENT,
    WO_WATCH_EXIT_CALLBACKS,
} wo_watch_kind;

/* Something whose change would show which line feeds a holder. The child has the same addresses
 * as its parent, which waits for it with the GIL held. */
typedef struct {
    size_t holder; /* a row of the recording */
    wo_watch_kind kind;
    PyObject *object;
    int index;
    char name[WO_NAME_SIZE];
} wo_target;

typedef WO_VEC(wo_target) wo_targets;

typedef struct {
    wo_recording recording; /* the process's own, with the census added */
    wo_tallies tallies;
    wo_targets targets;
} wo_answer;

#endif
