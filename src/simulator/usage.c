/* A process holds a record lock on its row of the file. The kernel drops the lock at any exit or
 * exec and gives it to no child, so the row counts for exactly as long as a real context would. */
#include "simulator/usage.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "simulator/notes.h"
#include "simulator/settings.h"

/* The lock after the rows' makes one step of checking for room and taking it. */
enum { TURN = WO_SIM_MAX_PROCESSES };

typedef struct {
    atomic_int pid;
    atomic_size_t bytes[WO_SIM_MAX_GPUS];
} row;

static row unshared[WO_SIM_MAX_PROCESSES];
static row *rows = unshared, *_Atomic own;
static int file = -1;
static atomic_int owner;

static void map_file(void) {
    if (!*wo_sim()->folder) return;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/usage", wo_sim()->folder);
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    void *mapped = fd >= 0 && posix_fallocate(fd, 0, sizeof unshared) == 0
                       ? mmap(NULL, sizeof unshared, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                       : MAP_FAILED;
    if (mapped != MAP_FAILED) {
        rows = mapped;
        file = fd;
        return;
    }
    if (fd >= 0) close(fd);
    wo_sim_guessed("memory that other processes take on the same GPU (not counted)");
}

static void open_table(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, map_file);
}

static bool set_lock(int command, short type, int index) {
    struct flock lock = {.l_type = type, .l_start = index, .l_len = 1};
    while (file >= 0 && fcntl(file, command, &lock) != 0)
        if (errno != EINTR) return false;
    return true;
}

static bool is_alive(int index) {
    if (&rows[index] == own) return true;
    struct flock lock = {.l_type = F_WRLCK, .l_start = index, .l_len = 1};
    return rows[index].pid && fcntl(file, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static void claim_row(void) {
    owner = getpid();
    for (int i = 0; !own && i < WO_SIM_MAX_PROCESSES; i++) {
        if (!set_lock(F_SETLK, F_WRLCK, i)) continue;
        for (int gpu = 0; gpu < WO_SIM_MAX_GPUS; gpu++) rows[i].bytes[gpu] = 0;
        rows[i].pid = owner;
        own = &rows[i];
    }
}

bool wo_sim_is_forked(void) { return owner && owner != getpid(); }

size_t wo_sim_users(int gpu, wo_sim_user users[static WO_SIM_MAX_PROCESSES]) {
    open_table();
    size_t count = 0;
    for (int i = 0; i < WO_SIM_MAX_PROCESSES; i++)
        if (rows[i].bytes[gpu] && is_alive(i))
            users[count++] = (wo_sim_user){rows[i].pid, rows[i].bytes[gpu]};
    return count;
}

size_t wo_sim_free_bytes(int gpu) {
    wo_sim_user users[WO_SIM_MAX_PROCESSES];
    size_t used = 0, count = wo_sim_users(gpu, users);
    for (size_t i = 0; i < count; i++) used += users[i].bytes;
    return used < wo_sim()->memory ? wo_sim()->memory - used : 0;
}

bool wo_sim_charge(int gpu, size_t bytes) {
    static pthread_mutex_t threads_turn = PTHREAD_MUTEX_INITIALIZER;
    if (!bytes) return true;
    open_table();
    pthread_mutex_lock(&threads_turn);
    set_lock(F_SETLKW, F_WRLCK, TURN);
    if (!own) claim_row();
    bool fits = own && bytes <= wo_sim_free_bytes(gpu);
    if (fits) own->bytes[gpu] += bytes;
    set_lock(F_SETLK, F_UNLCK, TURN);
    pthread_mutex_unlock(&threads_turn);
    return fits;
}

void wo_sim_refund(int gpu, size_t bytes) {
    if (bytes) own->bytes[gpu] -= bytes;
}
