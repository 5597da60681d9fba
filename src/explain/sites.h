/* The places that allocate, each chosen from a stack in a snapshot: the innermost frame of the
 * user's own Python code (failing that, of any Python code) and the one that called it. */
#ifndef WO_EXPLAIN_SITES_H
#define WO_EXPLAIN_SITES_H

#include "base/map.h"
#include "base/vec.h"

typedef enum {
    WO_CODE_NATIVE,
    WO_CODE_AUTOGRAD, /* native, in the engine that runs backward() */
    WO_CODE_LIBRARY,
    WO_CODE_USER,
} wo_code_kind;

typedef struct {
    char *file, *function;
    int64_t line;
    wo_code_kind kind;
} wo_site_frame;

typedef struct {
    uint32_t frame, caller; /* 0 for none */
    bool backward;          /* it has no Python frame, as it ran on an autograd thread */
} wo_alloc_site;

/* Frames and sites are numbered from 1; site 0 is "no stack". A zeroed one is empty. */
typedef struct {
    WO_VEC(wo_site_frame) frames;
    WO_VEC(wo_alloc_site) sites;
    wo_map frame_numbers, site_numbers;
} wo_sites;

/* Copies the texts. */
uint32_t wo_sites_add_frame(wo_sites *sites, const char *file, const char *function, int64_t line,
                            bool installed);
/* `frames` is innermost first. */
uint32_t wo_sites_add_stack(wo_sites *sites, const uint32_t *frames, size_t count);
void wo_sites_free(wo_sites *sites);

#endif
