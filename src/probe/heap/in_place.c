#include "probe/heap/in_place.h"

#include "probe/compat/torch/objects.h"

/* From a node to the one before it, to a tensor that it saved, and to that one's storage. */
enum { OPERAND_HOPS = 3 };

static bool is_member(const wo_ids *cycle, uint64_t id) {
    WO_EACH (member, *cycle)
        if (*member == id) return true;
    return false;
}

bool wo_saves_itself(const wo_heap *heap, const wo_ids *cycle) {
    bool changed = false;
    WO_EACH (member, *cycle) {
        const wo_node *node = &heap->nodes.at[*member];
        if (node->kind == WO_NODE_TENSOR) {
            uint64_t gradient = wo_map_get(&heap->gradients, *member);
            if (gradient && is_member(cycle, gradient)) return false;
            changed |= wo_tensor_version(node->object) > 0;
        } else if (node->kind != WO_NODE_AUTOGRAD || node->flags & WO_NODE_LEAF ||
                   wo_has_packed_slot(&wo_kind_of(Py_TYPE(node->object))->autograd, node->object)) {
            return false;
        }
    }
    return changed;
}

wo_block wo_newest_operand(const wo_heap *heap, const wo_ids *cycle) {
    wo_block newest = {0};
    wo_ids reached = {0};
    WO_EACH (member, *cycle) WO_PUSH(reached, *member);
    size_t next = 0;
    for (int hop = 0; hop < OPERAND_HOPS; hop++)
        for (size_t end = reached.len; next < end; next++)
            WO_TARGETS (target, &heap->graph, reached.at[next]) {
                const wo_node *node = &heap->nodes.at[*target];
                if (node->kind == WO_NODE_TENSOR || node->kind == WO_NODE_AUTOGRAD)
                    WO_PUSH(reached, *target);
                if (node->kind == WO_NODE_STORAGE &&
                    heap->blocks.at[node->detail].birth > newest.birth)
                    newest = heap->blocks.at[node->detail];
            }
    WO_FREE(reached);
    return newest;
}
