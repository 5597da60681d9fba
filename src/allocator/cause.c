#include "allocator/cause.h"

#include "allocator/rules.h"
#include "base/alloc.h"

/* docs/explain.md states these. */
#define USUAL_OVERHEAD ((int64_t)WO_GIB)     /* a context, with its kernels and libraries */
#define PRINT_ERROR ((int64_t)(16 * WO_MIB)) /* of three figures, each rounded to 0.01 GiB */
#define BAD_HOST_SIZE ((int64_t)(1024 * WO_GIB))
enum {
    BAD_SIZE_TIMES = 10, /* the device's capacity */
    NOTABLE_SHARE = 10,  /* a tenth of the device */
    LARGE_SHARE = 4,
};

static bool overcommitted(const int64_t *figures) {
    int64_t held = WO_MAX(figures[WO_OOM_RESERVED], figures[WO_OOM_ALLOCATED]);
    if (figures[WO_OOM_THIS_PROCESS] >= 0 && held > figures[WO_OOM_THIS_PROCESS] + PRINT_ERROR)
        return true;
    return figures[WO_OOM_CAPACITY] >= 0 &&
           held + WO_MAX(figures[WO_OOM_FREE], 0) > figures[WO_OOM_CAPACITY] + PRINT_ERROR;
}

static void divide(const wo_oom_message *message, int64_t *parts) {
    const int64_t *figures = message->figures;
    int64_t allocated = figures[WO_OOM_ALLOCATED], reserved = figures[WO_OOM_RESERVED];
    for (int i = 0; i < WO_OOM_PARTS; i++) parts[i] = WO_OOM_UNKNOWN;
    parts[WO_OOM_PART_FREE] = figures[WO_OOM_FREE];
    if (allocated >= 0) {
        parts[WO_OOM_PART_PRIVATE_POOLS] = WO_MIN(figures[WO_OOM_PRIVATE_POOLS], allocated);
        parts[WO_OOM_PART_TENSORS] = allocated - WO_MAX(parts[WO_OOM_PART_PRIVATE_POOLS], 0);
        if (reserved >= allocated) parts[WO_OOM_PART_FRAGMENTS] = reserved - allocated;
    }
    parts[WO_OOM_PART_OVERHEAD] = figures[WO_OOM_METAL];
    if (figures[WO_OOM_CAPACITY] < 0 || figures[WO_OOM_FREE] < 0) return;

    int64_t in_use = figures[WO_OOM_CAPACITY] - figures[WO_OOM_FREE];
    /* In a container, this process is listed by a number like any other. */
    int64_t own = figures[WO_OOM_THIS_PROCESS];
    if (own < 0) own = figures[WO_OOM_A_PROCESS];
    if (own >= 0 && own < in_use && in_use - own <= PRINT_ERROR)
        own = in_use; /* too little to be a process */
    if (own >= 0) parts[WO_OOM_PART_OTHERS] = WO_MAX(in_use - own, 0);
    if (overcommitted(figures)) return;
    if (own >= 0 && reserved >= 0) {
        parts[WO_OOM_PART_OVERHEAD] = WO_MAX(WO_MIN(own, in_use) - reserved, 0);
        parts[WO_OOM_PART_OTHERS] = WO_MAX(in_use - reserved - parts[WO_OOM_PART_OVERHEAD], 0);
    } else {
        int64_t explained = WO_MAX(WO_MAX(reserved, allocated), 0);
        parts[WO_OOM_PART_REST] =
            WO_MAX(in_use - explained - WO_MAX(parts[WO_OOM_PART_OTHERS], 0), 0);
    }
}

static void add(wo_oom_verdict *verdict, wo_oom_cause cause) {
    verdict->causes[verdict->cause_count++] = cause;
}

/* Causes that leave no room for another. */
static wo_oom_cause plain_cause(const wo_oom_message *message) {
    const int64_t *figures = message->figures;
    int64_t requested = figures[WO_OOM_REQUESTED], capacity = figures[WO_OOM_CAPACITY];
    int64_t allowed = figures[WO_OOM_ALLOWED];
    int64_t held = WO_MAX(figures[WO_OOM_RESERVED], figures[WO_OOM_ALLOCATED]);
    if (message->absurd || requested >= BAD_HOST_SIZE) return WO_OOM_BAD_SIZE;
    if (message->form == WO_OOM_DRIVER) return WO_OOM_OUTSIDE;
    if (message->backend == WO_OOM_CPU) return WO_OOM_HOST;
    if (capacity <= 0) return WO_OOM_UNTOLD;
    if (requested / BAD_SIZE_TIMES > capacity) return WO_OOM_BAD_SIZE;
    if (requested > capacity) return WO_OOM_OVER_CAPACITY;
    if (allowed >= 0 && allowed < capacity && requested <= figures[WO_OOM_FREE] &&
        held + requested > allowed - PRINT_ERROR)
        return WO_OOM_FRACTION;
    return WO_OOM_CAUSES;
}

/* Adds, largest first, what is not tensors, is a notable share, and would have made room. */
static void add_holders(wo_oom_verdict *verdict, const wo_oom_message *message) {
    const int64_t *figures = message->figures, *parts = verdict->parts;
    int64_t capacity = figures[WO_OOM_CAPACITY], free_bytes = figures[WO_OOM_FREE];
    if (message->backend == WO_OOM_MPS)
        free_bytes = capacity - parts[WO_OOM_PART_TENSORS] - parts[WO_OOM_PART_OVERHEAD];
    int64_t missing = figures[WO_OOM_REQUESTED] - WO_MAX(free_bytes, 0);
    /* Without the reserved figure, the rest may be PyTorch's own cache. */
    int64_t rest = figures[WO_OOM_RESERVED] >= 0 ? parts[WO_OOM_PART_REST] : WO_OOM_UNKNOWN;
    int64_t overhead = parts[WO_OOM_PART_OVERHEAD];
    int64_t sizes[WO_OOM_CAUSES] = {
        [WO_OOM_OTHER_PROCESSES] = WO_MAX(parts[WO_OOM_PART_OTHERS], rest - USUAL_OVERHEAD),
        [WO_OOM_OTHER_LIBRARY] = overhead > capacity / LARGE_SHARE ? overhead - USUAL_OVERHEAD : 0,
        [WO_OOM_FRAGMENTATION] = parts[WO_OOM_PART_FRAGMENTS],
    };
    for (;;) {
        wo_oom_cause largest = WO_OOM_OTHER_PROCESSES;
        for (wo_oom_cause cause = largest; cause <= WO_OOM_FRAGMENTATION; cause++)
            if (sizes[cause] > sizes[largest]) largest = cause;
        if (sizes[largest] <= capacity / NOTABLE_SHARE || sizes[largest] < missing) return;
        add(verdict, largest);
        sizes[largest] = 0;
    }
}

static void weigh(wo_oom_verdict *verdict, const wo_oom_message *message) {
    const int64_t *figures = message->figures;
    int64_t requested = figures[WO_OOM_REQUESTED], capacity = figures[WO_OOM_CAPACITY];
    int64_t spare = requested >= 0 ? figures[WO_OOM_FREE] - requested : 0;
    if (spare > capacity / NOTABLE_SHARE) {
        add(verdict, WO_OOM_REFUSED);
        return;
    }
    if (overcommitted(figures)) add(verdict, WO_OOM_OVERCOMMITTED);
    add_holders(verdict, message);
    if (requested >= capacity / LARGE_SHARE) add(verdict, WO_OOM_LARGE_REQUEST);
    if (verdict->cause_count) return;
    /* Tensors are to blame if they are most of what is in use. */
    int64_t in_use = capacity - WO_MAX(figures[WO_OOM_FREE], 0);
    add(verdict, figures[WO_OOM_ALLOCATED] > in_use / 2 ? WO_OOM_FULL : WO_OOM_UNTOLD);
}

static wo_oom_request request_kind(const wo_oom_message *message) {
    int64_t requested = message->figures[WO_OOM_REQUESTED];
    bool segments = message->backend != WO_OOM_CPU && message->backend != WO_OOM_MPS;
    if (!segments || message->form != WO_OOM_ALLOCATOR) return WO_OOM_AS_PRINTED;
    if (requested == (int64_t)WO_SMALL_SEGMENT) return WO_OOM_SMALL_SEGMENT;
    return requested == (int64_t)WO_LARGE_SEGMENT ? WO_OOM_LARGE_SEGMENT : WO_OOM_AS_PRINTED;
}

wo_oom_verdict wo_oom_judge(const wo_oom_message *message) {
    wo_oom_verdict verdict = {.request = request_kind(message)};
    divide(message, verdict.parts);
    wo_oom_cause plain = plain_cause(message);
    if (plain == WO_OOM_CAUSES)
        weigh(&verdict, message);
    else
        add(&verdict, plain);
    return verdict;
}
