/* Notices new parameters, and those that die after taking part in a single backward(): a layer
 * that is built anew in every step. Needs the GIL. */
#ifndef WO_PROBE_BLAME_REBUILT_PARAMETERS_H
#define WO_PROBE_BLAME_REBUILT_PARAMETERS_H

/* Does nothing until torch.nn is imported, or while its hook is in. */
void wo_hook_parameters(void);
void wo_unhook_parameters(void);
/* After a backward(). Needs wo_guarded(). */
void wo_age_parameters(void);
void wo_parameters_clear(void);

#endif
