/* The phrases that PyTorch's out-of-memory messages are made of, from 0.3 on. */
#ifndef WO_ALLOCATOR_WORDINGS_H
#define WO_ALLOCATOR_WORDINGS_H

#include "allocator/message.h"
#include "allocator/phrase.h"

typedef enum {
    WO_WORDING_DETAIL,  /* might also be ordinary text, so it counts only within a message */
    WO_WORDING_TELLING, /* is enough to know a message whose start was cut off */
    WO_WORDING_OPENING,
    WO_WORDING_ABSURD,
    WO_WORDING_OLD_ADVICE,
} wo_wording_role;

typedef struct {
    const char *pattern; /* as phrase.h reads it; its first three characters are plain */
    wo_wording_role role;
    wo_oom_figure figures[WO_PHRASE_VALUES];
    wo_oom_backend backend;
    wo_oom_form form;
} wo_wording;

enum { WO_MOST_WORDINGS = 64 };

/* Where two match at the same place, the earlier is meant. */
extern const wo_wording wo_wordings[];
extern const size_t wo_wording_count;

#endif
