/* What depends on the version of the PyTorch that made a recording. */
#ifndef WO_FIT_VERSIONS_H
#define WO_FIT_VERSIONS_H

#include "recording/recording.h"

enum { WO_SMALL_WORKSPACE = 8519680, WO_LARGE_WORKSPACE = 32 << 20 };

/* The bytes of each cuBLAS workspace, on a GPU of that major compute capability. */
int64_t wo_default_workspace(const wo_recording *recording, int generation);
/* Between free blocks of one size. */
bool wo_prefers_oldest_segment(const wo_recording *recording);

#endif
