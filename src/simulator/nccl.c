/* NCCL. A collective completes alone, as if every rank held what this one holds.
 *
 * The exception is short integer data that is broadcast or sent. That is how programs pass Python
 * objects and shapes, and the receiver has nothing of its own to go by, so it really travels. */
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/map.h"
#include "base/vec.h"
#include "simulator/contents.h"
#include "simulator/devices.h"
#include "simulator/mail.h"
#include "simulator/memory.h"
#include "simulator/notes.h"
#include "simulator/settings.h"

enum { CUDA_ERROR = 1, SYSTEM_ERROR = 2, INVALID_ARGUMENT = 4, INVALID_USAGE = 5 };
enum { LAST_INTEGER_TYPE = 5, NO_COLOR = -1 };

typedef struct {
    uint64_t words[16];
} unique_id;

typedef struct {
    uint64_t id, splits;
    int size, rank, device;
    bool alone; /* no other process stands for the other ranks */
    struct {
        uint64_t sent, received;
    } peers[];
} communicator;

typedef struct {
    wo_sim_letter letter;
    void *to;
    size_t size;
} receipt;

/* Within a group every rank may receive before it sends, so receiving waits for the group's end. */
static _Thread_local int group_depth;
static _Thread_local WO_VEC(receipt) awaited;

static atomic_bool has_reduced;

static size_t size_of(size_t count, unsigned type) {
    static const unsigned char sizes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};
    return count * (type < WO_COUNT(sizes) ? sizes[type] : 1);
}

static int create(communicator **made, uint64_t id, int size, int rank) {
    if (rank < 0 || rank >= size) return INVALID_ARGUMENT;
    communicator *comm = calloc(1, sizeof *comm + (size_t)size * sizeof *comm->peers);
    if (!comm) return SYSTEM_ERROR;
    if (size > 1) wo_sim_guessed("NCCL's own buffers (not counted)");
    *comm = (communicator){.id = id,
                           .size = size,
                           .rank = rank,
                           .device = wo_sim_device(),
                           .alone = wo_sim()->one_rank};
    *made = comm;
    return WO_SIM_OK;
}

static wo_sim_letter next_to(communicator *comm, int peer) {
    return (wo_sim_letter){comm->id, comm->peers[peer].sent++, comm->rank, peer};
}

static wo_sim_letter next_from(communicator *comm, int peer) {
    return (wo_sim_letter){comm->id, comm->peers[peer].received++, peer, comm->rank};
}

static bool travels(const communicator *comm, size_t count, unsigned type) {
    return !comm->alone && type <= LAST_INTEGER_TYPE && size_of(count, type) <= WO_SIM_COPY_LIMIT;
}

static void receive(receipt what) {
    void *bytes = malloc(what.size + 1);
    if (bytes && wo_sim_collect(what.letter, bytes, what.size))
        wo_sim_copy(what.to, bytes, what.size);
    else
        wo_sim_unmodelled("ncclRecv or ncclBroadcast from a rank that sent nothing");
    free(bytes);
}

WO_API int ncclGetUniqueId(unique_id *id) {
    return getrandom(id, sizeof *id, 0) == sizeof *id ? WO_SIM_OK : SYSTEM_ERROR;
}

WO_API int ncclCommInitRank(communicator **made, int size, unique_id id, int rank) {
    return create(made, id.words[0], size, rank);
}
WO_SIM_ALIAS(ncclCommInitRankConfig, ncclCommInitRank);

WO_API int ncclCommInitRankScalable(communicator **made, int size, int rank, int id_count WO_UNUSED,
                                    const unique_id *ids) {
    return create(made, ids->words[0], size, rank);
}

WO_API int ncclCommInitAll(communicator **made, int size, const int *devices) {
    for (int rank = 0; rank < size; rank++) {
        int status = create(&made[rank], 0, size, rank);
        if (status) return status;
        made[rank]->alone = true;
        made[rank]->device = devices ? devices[rank] : rank;
    }
    return WO_SIM_OK;
}

/* The new group is the ranks that give the same color, in the order of their keys. */
WO_API int ncclCommSplit(communicator *comm, int color, int key, communicator **made) {
    struct {
        int color, key;
    } own = {color, key}, other;
    *made = NULL;
    uint64_t id = wo_hash_pair(wo_hash_pair(comm->id, ++comm->splits), (uint64_t)color);
    if (comm->alone && color != NO_COLOR && comm->size > 1) {
        wo_sim_unmodelled("ncclCommSplit without the other ranks");
        return INVALID_USAGE;
    }
    for (int peer = 0; !comm->alone && peer < comm->size; peer++)
        if (peer != comm->rank) wo_sim_post(next_to(comm, peer), &own, sizeof own);
    int size = 1, rank = 0;
    for (int peer = 0; !comm->alone && peer < comm->size; peer++) {
        if (peer == comm->rank) continue;
        if (!wo_sim_collect(next_from(comm, peer), &other, sizeof other)) return SYSTEM_ERROR;
        if (other.color != color) continue;
        size++;
        rank += other.key < key || (other.key == key && peer < comm->rank);
    }
    return color == NO_COLOR ? WO_SIM_OK : create(made, id, size, rank);
}

WO_API int ncclCommDestroy(communicator *comm) {
    free(comm);
    return WO_SIM_OK;
}
WO_SIM_ALIAS(ncclCommAbort, ncclCommDestroy);

WO_API int ncclCommCount(const communicator *comm, int *size) {
    *size = comm->size;
    return WO_SIM_OK;
}

WO_API int ncclCommUserRank(const communicator *comm, int *rank) {
    *rank = comm->rank;
    return WO_SIM_OK;
}

WO_API int ncclCommCuDevice(const communicator *comm, int *device) {
    *device = comm->device;
    return WO_SIM_OK;
}

WO_API int ncclCommGetAsyncError(const communicator *comm WO_UNUSED, int *error) {
    *error = WO_SIM_OK;
    return WO_SIM_OK;
}

WO_API const char *ncclGetLastError(void) { return ""; }

WO_API int ncclCommRegister(const communicator *comm WO_UNUSED, void *buffer, size_t size WO_UNUSED,
                            void **handle) {
    *handle = buffer;
    return WO_SIM_OK;
}

WO_API int ncclMemAlloc(void **address, size_t size) {
    return wo_sim_allocate(address, size, wo_sim_device(), WO_SIM_PLAIN) ? CUDA_ERROR : WO_SIM_OK;
}

WO_API int ncclMemFree(void *address) { return wo_sim_release(address) ? CUDA_ERROR : WO_SIM_OK; }

WO_API int ncclRedOpCreatePreMulSum(int *operation) {
    enum { FIRST_CUSTOM_OPERATION = 5 };
    *operation = FIRST_CUSTOM_OPERATION;
    return WO_SIM_OK;
}

WO_API int ncclGroupStart(void) {
    group_depth++;
    return WO_SIM_OK;
}

WO_API int ncclGroupEnd(void) {
    if (!group_depth) return INVALID_USAGE;
    if (--group_depth) return WO_SIM_OK;
    WO_EACH (each, awaited) receive(*each);
    WO_FREE(awaited);
    return WO_SIM_OK;
}

WO_API int ncclSend(const void *from, size_t count, unsigned type, int peer, communicator *comm) {
    if (peer < 0 || peer >= comm->size) return INVALID_ARGUMENT;
    if (travels(comm, count, type))
        wo_sim_post(next_to(comm, peer), whyoom_sim_contents(from), size_of(count, type));
    return WO_SIM_OK;
}

WO_API int ncclRecv(void *to, size_t count, unsigned type, int peer, communicator *comm) {
    if (peer < 0 || peer >= comm->size) return INVALID_ARGUMENT;
    if (!travels(comm, count, type)) {
        if (!comm->alone) wo_sim_doubt(to, size_of(count, type));
        return WO_SIM_OK;
    }
    receipt what = {next_from(comm, peer), to, size_of(count, type)};
    if (group_depth)
        WO_PUSH(awaited, what);
    else
        receive(what);
    return WO_SIM_OK;
}

/* PyTorch holds a collective's tensors until its watchdog, which wakes every 100 ms, sees it done.
 * Whole iterations pass here in that time. DDP replaces its buckets in the second one, after it has
 * broadcast their order as int32, and would then keep both sets where a real GPU has one. */
static void wait_for_watchdog(unsigned type) {
    enum { INT32 = 2, MOST_WAITS = 8, WAIT_MICROSECONDS = 250000 };
    static atomic_int waits;
    if (type == INT32 && atomic_exchange(&has_reduced, false) && waits++ < MOST_WAITS)
        usleep(WAIT_MICROSECONDS);
}

WO_API int ncclBroadcast(const void *from, void *to, size_t count, unsigned type, int root,
                         communicator *comm) {
    wait_for_watchdog(type);
    if (root != comm->rank) return ncclRecv(to, count, type, root, comm);
    for (int peer = 0; peer < comm->size; peer++)
        if (peer != root) ncclSend(from, count, type, peer, comm);
    wo_sim_copy(to, from, size_of(count, type));
    return WO_SIM_OK;
}

WO_API int ncclBcast(void *buffer, size_t count, unsigned type, int root, communicator *comm) {
    return ncclBroadcast(buffer, buffer, count, type, root, comm);
}

/* The result is this rank's own part, whatever the operation. */
WO_API int ncclAllReduce(const void *from, void *to, size_t count, unsigned type, int operation) {
    enum { MAXIMUM = 2, MINIMUM = 3 };
    has_reduced = true;
    if (to) wo_sim_copy(to, from, size_of(count, type));
    if (operation != MAXIMUM && operation != MINIMUM) wo_sim_doubt(to, size_of(count, type));
    return WO_SIM_OK;
}
WO_SIM_ALIAS(ncclReduce, ncclAllReduce);

WO_API int ncclReduceScatter(const char *from, void *to, size_t count, unsigned type, int operation,
                             const communicator *comm) {
    const char *own = from + (size_t)comm->rank * size_of(count, type);
    return ncclAllReduce(own, to, count, type, operation);
}

WO_API int ncclAllGather(const void *from, void *to, size_t count, unsigned type,
                         const communicator *comm) {
    size_t size = size_of(count, type);
    wo_sim_copy_rows(to, size, from, 0, size, (size_t)comm->size);
    return WO_SIM_OK;
}

WO_API int ncclGather(const void *from, void *to, size_t count, unsigned type, int root,
                      const communicator *comm) {
    return root == comm->rank ? ncclAllGather(from, to, count, type, comm) : WO_SIM_OK;
}

WO_API int ncclAlltoAll(const char *from, void *to, size_t count, unsigned type,
                        const communicator *comm) {
    return ncclAllGather(from + (size_t)comm->rank * size_of(count, type), to, count, type, comm);
}
WO_SIM_ALIAS(ncclAllToAll, ncclAlltoAll);
