/* Sizes in bytes. */
#ifndef WO_BASE_UNITS_H
#define WO_BASE_UNITS_H

#include <stdint.h>

#define WO_KIB ((int64_t)1 << 10)
#define WO_MIB ((int64_t)1 << 20)
#define WO_GIB ((int64_t)1 << 30)

#endif
