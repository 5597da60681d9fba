/* What the hooks note for a post-mortem, and when they ask for a closer look. Like the hooks, this
 * may run on any thread and without the GIL. */
#ifndef WO_PROBE_POSTMORTEM_CUES_H
#define WO_PROBE_POSTMORTEM_CUES_H

#include "probe/tracking/state.h"

/* The block has just been entered into the ledger, or taken out of it outside a backward(). `first`
 * is set for the first block of an operation. */
void wo_cue_block(wo_thread *thread, const wo_block *block, bool first);
void wo_cue_release(const wo_thread *thread, const wo_block *block);
void wo_cues_clear(void);

/* The tick since which no variable can have lost its last use. An operation keeps its arguments
 * until it has ended, whereas a backward() lets go of tensors as it runs. */
long wo_operation_tick(void);
/* Whether autograd recorded an operation of the module that has this `module` of a block. */
bool wo_module_was_tracked(uint32_t module);

typedef WO_VEC(wo_block) wo_block_list;

/* An allocation's failure, before the error has unwound anything. */
typedef struct {
    wo_block request;
    int phase;
    wo_block_list blocks; /* all but the tiny ones on the request's device */
} wo_scene;

/* Keeps the scene, in place of the last. The blocks are filled in here. */
void wo_cue_failure(wo_scene scene);
/* The caller frees the blocks. */
wo_scene wo_take_scene(void);

#endif
