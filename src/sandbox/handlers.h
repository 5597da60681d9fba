/* What each kind of system call does in the overlay. */
#ifndef WO_HANDLERS_H
#define WO_HANDLERS_H

#include "sandbox/tracee.h"

enum { WO_HEADER_BYTES = 1024 };

typedef struct wo_rule wo_rule;

/* May change or answer the call. Returns 0, or the -errno with which it is to fail. */
typedef int wo_handler(wo_call *call, const wo_rule *rule);

/* Arguments are counted from 1, and 0 means that the call has no such argument. */
struct wo_rule {
    long number;
    wo_handler *handle;
    uint8_t folder, path, flags, new_folder, new_path, buffer;
    /* The flags that always hold: O_* for an open, and AT_* for the others. */
    int implied;
};

wo_handler wo_on_look, wo_on_stat, wo_on_open, wo_on_truncate, wo_on_make, wo_on_make_directory,
    wo_on_remove, wo_on_rename, wo_on_link, wo_on_relabel, wo_on_set_times, wo_on_read_link,
    wo_on_get_directory, wo_on_list, wo_on_execute, wo_on_address, wo_on_map, wo_on_write_header;

#endif
