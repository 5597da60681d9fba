/* Growable arrays. A zeroed one is empty. Pushing may move the items. */
#ifndef WO_BASE_VEC_H
#define WO_BASE_VEC_H

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

#define WO_VEC(type) \
    struct {         \
        type *at;    \
        size_t len;  \
        size_t cap;  \
    }

typedef WO_VEC(uint32_t) wo_ids;

/* Returns the items, with room for at least one more than `len`. */
static inline void *wo_vec_room(void *items, size_t len, size_t *cap, size_t size) {
    if (len < *cap) return items;
    size_t wanted = len ? 2 * len : 16;
    items = wo_resize(items, wanted, size);
    *cap = wanted;
    return items;
}

/* The value must not read the same array: it may have moved by then. */
#define WO_PUSH(vec, ...)                                                                  \
    ((vec).at = (__typeof__((vec).at))wo_vec_room((void *)(vec).at, (vec).len, &(vec).cap, \
                                                  sizeof(__typeof__(*(vec).at))),          \
     (vec).at[(vec).len] = (__VA_ARGS__), (void)(vec).len++)
#define WO_LAST(vec) ((vec).at[(vec).len - 1])
#define WO_POP(vec) ((vec).at[--(vec).len])
#define WO_EACH(item, vec)                                                                  \
    for (__typeof__ (&*(vec).at)(item) = (vec).at; (item) && (item) < (vec).at + (vec).len; \
         (item)++)
#define WO_SORT(vec, compare)                                                               \
    ((vec).len ? qsort((void *)(vec).at, (vec).len, sizeof(__typeof__(*(vec).at)), compare) \
               : (void)0)
#define WO_FREE(vec) (free((void *)(vec).at), (vec).at = NULL, (void)((vec).len = (vec).cap = 0))

/* The result of a qsort comparison that puts the smaller of two numbers first. */
#define WO_ORDER(a, b) (((a) > (b)) - ((a) < (b)))

#endif
