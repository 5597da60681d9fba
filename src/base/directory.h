/* A number for each of very many objects, by address. Neighbours share a sheet, so this is smaller
 * than a hash map of them, keeps to the cache better, and is never rehashed. Addresses less than
 * WO_DIRECTORY_GRAIN bytes apart may share a number. A zeroed one is empty. */
#ifndef WO_BASE_DIRECTORY_H
#define WO_BASE_DIRECTORY_H

#include "base/map.h"
#include "base/vec.h"

enum { WO_DIRECTORY_GRAIN = 32, WO_SHEET_SLOTS = 128 };

typedef struct {
    uint32_t slots[WO_SHEET_SLOTS];
} wo_sheet;

typedef struct {
    wo_map places; /* of the sheets, counted from 1 */
    WO_VEC(wo_sheet) sheets;
} wo_directory;

/* The address's number, or 0 if it has none. */
uint32_t wo_directory_get(const wo_directory *directory, const void *address);
/* Starts to fetch what that will soon need. */
void wo_directory_prefetch(const wo_directory *directory, const void *address);
/* Where that number is kept. Valid until the next call. */
uint32_t *wo_directory_slot(wo_directory *directory, const void *address);
void wo_directory_free(wo_directory *directory);

#endif
