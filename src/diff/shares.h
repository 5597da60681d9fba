/* One run's peak, split by line and by module. Texts are borrowed, and never NULL. */
#ifndef WO_DIFF_SHARES_H
#define WO_DIFF_SHARES_H

#include <stdbool.h>

#include "base/vec.h"

/* No share is larger, so that sums and differences cannot overflow. */
#define WO_LARGEST_SHARE ((int64_t)1 << 50)

typedef struct wo_line_share {
    const char *file, *function, *part;
    const char *source; /* empty if it is unknown */
    const char *code;   /* the source without spacing and comments */
    int64_t line, bytes;
    struct wo_line_share *match; /* the same line in the other run */
} wo_line_share;

typedef struct {
    const char *name;
    int64_t bytes;
} wo_module_share;

typedef struct {
    WO_VEC(wo_line_share) lines;
    WO_VEC(wo_module_share) modules;
    bool lines_cut, modules_cut; /* only the largest are listed, so a missing one is unknown */
} wo_shares;

#endif
