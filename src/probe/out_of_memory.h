/* Records an out-of-memory error that a hook has seen, with all that may explain it. */
#ifndef WO_PROBE_OUT_OF_MEMORY_H
#define WO_PROBE_OUT_OF_MEMORY_H

/* At a safe point, while the program's frames are still whole. */
void wo_record_out_of_memory(void);

#endif
