#include "probe/heap/totals.h"

void wo_record_totals(wo_recording *recording, const wo_heap *heap) {
    int64_t bytes[WO_DEVICES] = {0};
    WO_EACH (node, heap->nodes) {
        if (node->kind != WO_NODE_STORAGE || node->flags & WO_NODE_ON_HOST) continue;
        const wo_block *block = &heap->blocks.at[node->detail];
        /* The ledger stamps each of its own blocks with a birth. */
        if (!block->birth) bytes[block->device] += node->bytes;
    }
    recording->totals.len = 0;
    for (int device = 0; device < WO_DEVICES; device++) {
        bytes[device] += WO_LOAD(wo_probe.ledger.devices[device].live);
        if (bytes[device]) WO_PUSH(recording->totals, (wo_total_row){device, bytes[device]});
    }
}
