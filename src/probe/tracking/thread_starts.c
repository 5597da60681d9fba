#include "probe/tracking/thread_starts.h"

#include "base/map.h"
#include "probe/compat/cpython/stdlib_objects.h"
#include "probe/tracking/events.h"
#include "probe/tracking/sites.h"

typedef struct {
    unsigned long ident;
    uint32_t site;
} thread_start;

static thread_start *slot_of(unsigned long ident) {
    static thread_start starts[4096];
    return &starts[wo_hash_pair(ident, 0) % WO_COUNT(starts)];
}

void wo_on_thread_started(unsigned long ident) {
    *slot_of(ident) = (thread_start){ident, wo_on_thread_start()};
}

uint32_t wo_thread_start_site(unsigned long ident) {
    uint32_t site = slot_of(ident)->ident == ident ? slot_of(ident)->site : 0;
    while (site && wo_is_threading_file(wo_code_at(wo_site_at(site)->code)->file))
        site = wo_site_at(site)->parent;
    return wo_site_at(site)->dispatches ? 0 : site;
}
