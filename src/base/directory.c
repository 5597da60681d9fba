#include "base/directory.h"

static uint64_t sheet_key(const void *address) {
    return (uintptr_t)address / WO_DIRECTORY_GRAIN / WO_SHEET_SLOTS + 1;
}

static uint32_t *slot_in(const wo_directory *directory, uint64_t place, const void *address) {
    wo_sheet *sheet = &directory->sheets.at[place - 1];
    return &sheet->slots[(uintptr_t)address / WO_DIRECTORY_GRAIN % WO_SHEET_SLOTS];
}

uint32_t wo_directory_get(const wo_directory *directory, const void *address) {
    uint64_t place = wo_map_get(&directory->places, sheet_key(address));
    return place ? *slot_in(directory, place, address) : 0;
}

void wo_directory_prefetch(const wo_directory *directory, const void *address) {
    uint64_t place = wo_map_get(&directory->places, sheet_key(address));
    if (place) __builtin_prefetch(slot_in(directory, place, address));
}

uint32_t *wo_directory_slot(wo_directory *directory, const void *address) {
    uint64_t *place = wo_map_slot(&directory->places, sheet_key(address));
    if (!*place) {
        WO_PUSH(directory->sheets, (wo_sheet){0});
        *place = directory->sheets.len;
    }
    return slot_in(directory, *place, address);
}

void wo_directory_free(wo_directory *directory) {
    wo_map_free(&directory->places);
    WO_FREE(directory->sheets);
}
