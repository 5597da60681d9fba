/* Device addresses, and the bytes behind them.
 *
 * Device addresses lie in one inaccessible mapping, the arena, so that the host faults on them as
 * on a real GPU. Their contents lie at a fixed distance in a second mapping, the twin, which takes
 * RAM only where something other than zeros was written. Nothing here takes a lock. */
#ifndef WO_SIM_CONTENTS_H
#define WO_SIM_CONTENTS_H

#include "simulator/api.h"

/* A longer copy or fill writes zeros. */
enum { WO_SIM_COPY_LIMIT = 1 << 20 };

typedef struct {
    uintptr_t start;
    size_t size; /* 0 if the system refused the address space */
} wo_sim_arena;

/* Maps the arena and its twin at the first call. */
wo_sim_arena wo_sim_open_arena(void);
bool wo_sim_is_device_address(const void *address);

/* These take host and device addresses alike. */
void wo_sim_copy(void *to, const void *from, size_t size);
void wo_sim_copy_rows(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width,
                      size_t height);
void wo_sim_fill(void *to, const void *item, size_t item_size, size_t count);

/* Where the host can read and write a device address. A host address is returned as it is. */
WO_API void *whyoom_sim_contents(const void *address);
/* Where the marks of known.h lie for a device address, and null for a host address. */
WO_API void *whyoom_sim_knowledge(const void *address);
/* For device memory that a real GPU would have changed, but whose contents serve as a guess. */
void wo_sim_doubt(void *address, size_t size);
/* Makes device memory blank, so that it reads as zeros. Host memory is left alone. */
WO_API void whyoom_sim_forget(void *address, size_t size);

#endif
