/* Enters the tensors that were made before the probe started. Needs the GIL and wo_guarded(). */
#ifndef WO_ADOPTION_H
#define WO_ADOPTION_H

/* Those that only autograd has are left out, since only a census may look there. */
void wo_adopt_tensors(void);

#endif
