#include "allocator/rules.h"

#include "base/alloc.h"

#define LEAST_BLOCK ((uint64_t)512)
#define OWN_SEGMENT (10 * WO_MIB) /* from this size on, a block gets a segment to itself */

uint64_t wo_block_size(const wo_cache_settings *settings, uint64_t request) {
    if (request <= LEAST_BLOCK) return LEAST_BLOCK;
    int power = 63 - __builtin_clzll(request);
    int band = WO_MIN(WO_MAX(power - 20, 0), WO_DIVISION_BANDS - 1);
    uint64_t divisions = settings->divisions[band];
    if (divisions <= 1 || request <= LEAST_BLOCK * divisions)
        return wo_round_up(request, LEAST_BLOCK);
    return wo_round_up(request, (uint64_t)1 << (power - (63 - __builtin_clzll(divisions))));
}

uint64_t wo_segment_size(const wo_cache_settings *settings, uint64_t block) {
    if (block >= OWN_SEGMENT) return wo_round_up(block, 2 * WO_MIB);
    return wo_page_size(settings, block <= WO_SMALL_REQUEST);
}

bool wo_block_splits(const wo_cache_settings *settings, uint64_t block, uint64_t wanted) {
    if (wanted <= WO_SMALL_REQUEST || settings->expandable) return block - wanted >= LEAST_BLOCK;
    bool oversize = settings->max_split_size && wanted >= settings->max_split_size;
    return !oversize && block - wanted > WO_SMALL_REQUEST;
}

bool wo_block_may_serve(const wo_cache_settings *settings, uint64_t block, uint64_t wanted) {
    uint64_t limit = settings->max_split_size;
    if (!limit) return true;
    uint64_t slack =
        settings->max_rounding ? settings->max_rounding : wo_page_size(settings, false);
    return block < (wanted < limit ? limit : wanted + slack);
}
