/* Enters the tensors that were made before the probe started. Needs the GIL and wo_guarded(). */
#ifndef WO_PROBE_EXISTING_TENSORS_H
#define WO_PROBE_EXISTING_TENSORS_H

/* Those that only autograd has are left out, since only a heap snapshot may look there. */
void wo_add_existing_tensors(void);

#endif
