/* Matches one phrase of an error message in pasted text, which may have been wrapped anywhere (even
 * inside a number), given a prefix on each line, quoted, coloured or saved as UTF-16.
 *
 * A pattern is lower case. A space in it matches nothing, as text may have spaces anywhere but
 * inside a number. `x?` is an optional letter, `$` a size with its unit, `#` a whole number. */
#ifndef WO_ALLOCATOR_PHRASE_H
#define WO_ALLOCATOR_PHRASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    WO_PHRASE_VALUES = 2,  /* the most that a pattern may capture */
    WO_PHRASE_REACH = 1024 /* a match never looks further than this */
};

#define WO_PHRASE_HUGE INT64_MAX /* stands for any value from 2^60 on */

typedef struct {
    int64_t values[WO_PHRASE_VALUES];
    size_t length; /* up to the end of the last value, as the next phrase may share the rest */
} wo_phrase_match;

/* Whether `text` starts with the phrase. */
bool wo_phrase_at(const char *pattern, const uint8_t *text, size_t size, wo_phrase_match *match);
/* Whether a byte may interrupt a word: a line break, or the start of some decoration. */
bool wo_phrase_interrupts(uint8_t byte);

#endif
