#include "simulator/devices.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "simulator/settings.h"
#include "simulator/usage.h"

typedef struct {
    int count, gpus[WO_SIM_MAX_GPUS];
} visible;

/* The program may set CUDA_VISIBLE_DEVICES until it first uses a GPU. */
static visible settled;
static atomic_bool is_settled, used[WO_SIM_MAX_GPUS];
static _Thread_local int current;

void wo_sim_uuid(int gpu, unsigned char uuid[static 16]) {
    memset(uuid, 0, 16);
    uuid[0] = (unsigned char)(gpu + 1);
}

void wo_sim_uuid_text(int gpu, char *text, size_t size) {
    snprintf(text, size, "GPU-%02x000000-0000-0000-0000-000000000000", gpu + 1);
}

/* One entry of the list: a number, or the start of a UUID. -1 if it names no GPU. */
static int named_gpu(const char *entry, size_t length) {
    char *end, uuid[48];
    long number = strtol(entry, &end, 10);
    if (end != entry) return number >= 0 && number < wo_sim()->count ? (int)number : -1;
    for (int gpu = 0; length > strlen("GPU-") && gpu < wo_sim()->count; gpu++) {
        wo_sim_uuid_text(gpu, uuid, sizeof uuid);
        if (strncmp(uuid, entry, length) == 0) return gpu;
    }
    return -1;
}

static visible read_visible(void) {
    if (is_settled) return settled;
    visible found = {0};
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    while (found.count < wo_sim()->count && found.count < WO_SIM_MAX_GPUS) {
        const char *end = list ? strchrnul(list, ',') : NULL;
        int gpu = list ? named_gpu(list, (size_t)(end - list)) : found.count;
        if (gpu < 0) break;
        found.gpus[found.count++] = gpu;
        if (list) list = *end ? end + 1 : end;
    }
    return found;
}

int wo_sim_device_count(void) { return read_visible().count; }

int wo_sim_gpu_of(int device) {
    visible devices = read_visible();
    bool exists = device >= 0 && device < WO_SIM_MAX_GPUS && device < devices.count;
    return exists ? devices.gpus[device] : -1;
}

int wo_sim_device(void) { return current; }

int wo_sim_set_device(int device) {
    int status = wo_sim_use(device);
    if (!status) current = device;
    return status;
}

bool wo_sim_is_used(int device) { return device >= 0 && device < WO_SIM_MAX_GPUS && used[device]; }

int wo_sim_use(int device) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (wo_sim_is_used(device)) return WO_SIM_OK;
    if (wo_sim_is_forked()) return WO_SIM_NOT_INITIALIZED;
    int gpu = wo_sim_gpu_of(device);
    if (gpu < 0) return wo_sim_device_count() ? WO_SIM_INVALID_DEVICE : WO_SIM_NO_DEVICE;
    pthread_mutex_lock(&lock);
    if (!is_settled) settled = read_visible();
    is_settled = true;
    if (!used[device]) used[device] = wo_sim_charge(gpu, wo_sim()->context);
    pthread_mutex_unlock(&lock);
    return used[device] ? WO_SIM_OK : WO_SIM_OUT_OF_MEMORY;
}
