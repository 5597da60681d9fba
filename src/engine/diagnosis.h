/* Runs the rules over every process of a job, and merges what is the same. */
#ifndef WO_ENGINE_DIAGNOSIS_H
#define WO_ENGINE_DIAGNOSIS_H

#include "engine/finding.h"

/* Findings, the most serious first, and then notes. They point into the processes. */
wo_findings wo_diagnose(const wo_recorded *processes, size_t count);
void wo_findings_free(wo_findings *findings);

#endif
