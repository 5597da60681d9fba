/* What held a process's tensors when it was last asked. */
#ifndef WO_ENGINE_JSON_INVENTORY_H
#define WO_ENGINE_JSON_INVENTORY_H

#include "base/json.h"
#include "engine/process.h"

/* The key "inventory", which is null if the process was never asked. */
void wo_write_inventory(wo_buffer *out, const wo_recorded *process);

#endif
