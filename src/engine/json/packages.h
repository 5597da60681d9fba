/* The versions of the packages that the job had. */
#ifndef WO_ENGINE_JSON_PACKAGES_H
#define WO_ENGINE_JSON_PACKAGES_H

#include "base/json.h"
#include "engine/process.h"

/* The key "packages", which is null if no process listed any. */
void wo_write_packages(wo_buffer *out, const wo_recorded *processes, size_t count);

#endif
