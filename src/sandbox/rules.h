/* Which system calls stop for the supervisor, and which are refused. */
#ifndef WO_RULES_H
#define WO_RULES_H

#include "sandbox/tracee.h"

/* Binds this process and all that it starts, for good. False, with errno set, if refused. */
bool wo_install_filter(void);

void wo_apply_rule(wo_call *call);

#endif
