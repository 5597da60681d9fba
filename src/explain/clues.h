/* A quick look for any of many words, which tells the parts of a long log that are worth reading.
 */
#ifndef WO_EXPLAIN_CLUES_H
#define WO_EXPLAIN_CLUES_H

#include <stdbool.h>
#include <stddef.h>

/* Whether the text has a clue, once it is in lower case and all but its ASCII letters and digits
 * are dropped. `clues` is words of at least four such characters, each followed by a space. It
 * needs wo_guarded(). */
bool wo_has_clue(const char *text, size_t size, const char *clues);

#endif
