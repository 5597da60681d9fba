#include "explain/clues.h"

#include "base/vec.h"

enum { HEAD = 4, BUCKET_BITS = 12 };

typedef struct {
    const char *text;
    size_t length;
    uint32_t next; /* in its bucket: an index plus one, or 0 */
} clue;

static uint32_t bucket_of(const char *text) {
    uint32_t head;
    memcpy(&head, text, HEAD);
    return head * 0x9e3779b1U >> (32 - BUCKET_BITS);
}

static size_t keep_letters(const char *text, size_t size, char *letters) {
    size_t count = 0;
    for (const char *end = text + size; text < end; text++) {
        unsigned byte = (uint8_t)*text, lower = byte | 0x20;
        letters[count] = (char)lower;
        count += (lower - 'a' < 26) | (byte - '0' < 10);
    }
    return count;
}

bool wo_has_clue(const char *text, size_t size, const char *clues) {
    WO_VEC(clue) all = {0};
    uint32_t buckets[1 << BUCKET_BITS] = {0};
    for (const char *end; (end = strchr(clues, ' ')); clues = end + 1) {
        if (end - clues < HEAD) continue;
        uint32_t *bucket = &buckets[bucket_of(clues)];
        WO_PUSH(all, (clue){clues, (size_t)(end - clues), *bucket});
        *bucket = (uint32_t)all.len;
    }
    char *letters = WO_NEW(char, size + 1);
    size_t count = keep_letters(text, size, letters);
    bool found = false;
    for (size_t at = 0; all.len && at + HEAD <= count && !found; at++)
        for (uint32_t id = buckets[bucket_of(letters + at)]; id && !found;) {
            const clue *one = &all.at[id - 1];
            found = one->length <= count - at && memcmp(letters + at, one->text, one->length) == 0;
            id = one->next;
        }
    free(letters);
    WO_FREE(all);
    return found;
}
