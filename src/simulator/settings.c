#include "simulator/settings.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"

static wo_sim_settings settings;

static const char *text(const char *variable) {
    const char *value = getenv(variable);
    return value ? value : "";
}

static size_t number(const char *variable) { return strtoull(text(variable), NULL, 10); }

static void read_settings(void) {
    snprintf(settings.folder, sizeof settings.folder, "%s", text("WHYOOM_SIM_FOLDER"));
    snprintf(settings.name, sizeof settings.name, "%s", text("WHYOOM_SIM_NAME"));
    settings.count = (int)WO_MIN(number("WHYOOM_SIM_COUNT"), (size_t)WO_SIM_MAX_GPUS);
    settings.capability = (int)number("WHYOOM_SIM_CAPABILITY");
    settings.cuda_version = (int)number("WHYOOM_SIM_CUDA_VERSION");
    settings.sm_count = (int)number("WHYOOM_SIM_SM_COUNT");
    settings.threads_per_sm = (int)number("WHYOOM_SIM_THREADS_PER_SM");
    settings.blocks_per_sm = (int)number("WHYOOM_SIM_BLOCKS_PER_SM");
    settings.shared_per_block = (int)number("WHYOOM_SIM_SHARED_PER_BLOCK");
    settings.shared_per_sm = (int)number("WHYOOM_SIM_SHARED_PER_SM");
    settings.l2_cache = (int)number("WHYOOM_SIM_L2_CACHE");
    settings.memory = number("WHYOOM_SIM_MEMORY");
    settings.context = number("WHYOOM_SIM_CONTEXT");
    settings.one_rank = number("WHYOOM_SIM_ONE_RANK");
}

const wo_sim_settings *wo_sim(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_settings);
    return &settings;
}
