#include "allocator/phrase.h"

#include <string.h>

#include "base/vec.h"

enum {
    LONGEST_PREFIX = 160, /* of a line, such as a time, a host and a rank */
    MOST_CHOICES = 96,
    MOST_TRIES = 400,
    ESCAPE = 0x1b,
};

#define TOO_LARGE ((uint64_t)1 << 60)

/* One way of reading the text so far. There are several, as it is not known how much of each new
 * line is a prefix. */
typedef struct {
    const char *pattern;
    const char *unit; /* the rest of a unit's name, which comes before the rest of the pattern */
    size_t at;
    uint64_t digits;
    int count, decimals; /* of the digits; `decimals` is -1 before the point */
    bool spaced;         /* the digits so far were followed by a space */
    int captured;
    wo_phrase_match match;
} reading;

typedef struct {
    reading at[MOST_CHOICES];
    size_t len;
} choices;

static bool is_digit(uint8_t c) { return c >= '0' && c <= '9'; }
static bool is_letter(uint8_t c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; }
static bool is_decoration(uint8_t c) { return c >= 0x80 || (c && strchr("\t\r*`\"'\\", c)); }

bool wo_phrase_interrupts(uint8_t byte) {
    return is_decoration(byte) || !byte || byte == '\n' || byte == ESCAPE || byte == '&';
}

static size_t length_of(const char *word, const uint8_t *text, size_t size) {
    size_t length = strlen(word);
    return size >= length && !memcmp(text, word, length) ? length : 0;
}

/* These three give the length of what `text` starts with, or 0. */
static size_t line_break(const uint8_t *text, size_t size) {
    if (*text == '\n' || *text == '\r') return 1;
    if (*text == '<') return length_of("<br>", text, size);
    return *text == '\\' && size > 1 && (text[1] == 'n' || text[1] == 'r') ? 2 : 0;
}

static size_t invisible(const uint8_t *text, size_t size) {
    if (*text != ESCAPE) return !*text;
    size_t length = 1;
    while (length < size && !is_letter(text[length])) length++;
    return WO_MIN(length + 1, size);
}

static size_t blank(const uint8_t *text, size_t size) {
    return *text == '&' ? length_of("&nbsp;", text, size) : *text == ' ' || is_decoration(*text);
}

static void capture(reading *r, int shift) {
    uint64_t scale = r->decimals == 2 ? 100 : r->decimals == 1 ? 10 : 1;
    unsigned __int128 value = (((unsigned __int128)r->digits << shift) + scale / 2) / scale;
    bool huge = r->digits >= TOO_LARGE || value >= TOO_LARGE;
    r->match.values[r->captured++] = huge ? WO_PHRASE_HUGE : (int64_t)value;
    r->match.length = r->at;
    r->digits = 0;
    r->count = 0;
    r->decimals = -1;
    r->pattern++;
}

static bool take_digit(reading *r, uint8_t c) {
    if ((r->count && r->spaced) || r->decimals == 2) return false;
    r->digits = WO_MIN(r->digits * 10 + (c - '0'), TOO_LARGE);
    r->count++;
    r->decimals += r->decimals >= 0;
    return true;
}

/* PyTorch's units are binary, also where it wrote MB and GB. */
static bool take_unit(reading *r, uint8_t c) {
    static const char units[] = "bkmgt";
    const char *unit = strchr(units, c);
    if (!unit || !r->decimals || (c == 'b' && r->decimals > 0)) return false;
    capture(r, 10 * (int)(unit - units));
    r->unit = c == 'b' ? "ytes" : "i?b";
    return true;
}

static bool take_literal(const char **pattern, uint8_t c) {
    const char *p = *pattern;
    if (p[1] == '?' && (uint8_t)*p != c) p += 2;
    if ((uint8_t)*p != c) return false;
    p += p[1] == '?' ? 2 : 1;
    *pattern = p;
    return true;
}

/* Advances by one visible character, in lower case. False if it does not belong. */
static bool take(reading *r, uint8_t c) {
    if (*r->unit) return take_literal(&r->unit, c);
    while (*r->pattern == ' ') r->pattern++;
    if (*r->pattern != '$' && *r->pattern != '#') return take_literal(&r->pattern, c);
    if (is_digit(c)) return take_digit(r, c);
    if (!r->count) return false;
    if (*r->pattern == '#') {
        capture(r, 0);
        while (*r->pattern == ' ') r->pattern++;
        return take_literal(&r->pattern, c);
    }
    if (c != '.' && c != ',') return take_unit(r, c);
    return !r->spaced && ++r->decimals == 0;
}

/* Adds a reading for each place where the line's prefix may end, the shortest to be tried first. A
 * prefix ends at a space or punctuation, though not after an ordinary word, and never holds a size.
 */
static void offer_line(choices *open, reading r, const uint8_t *text, size_t size) {
    size_t ends[LONGEST_PREFIX + 1], count = 0;
    ends[count++] = r.at;
    bool after_word = false;
    size_t limit = WO_MIN(size, r.at + LONGEST_PREFIX);
    for (size_t i = r.at; i + 1 < limit && !line_break(text + i, size - i); i++) {
        uint8_t c = text[i];
        if (c == 'i' && text[i + 1] == 'B') break;
        bool inside = !c || is_letter(c) || is_digit(c) || c == '.' || c == ',';
        if (c && c != ' ') after_word = c >= 'a' && c <= 'z';
        if (!inside && !after_word && !blank(text + i + 1, size - i - 1)) ends[count++] = i + 1;
    }
    r.spaced = false;
    for (count = WO_MIN(count, MOST_CHOICES - open->len); count--;) {
        r.at = ends[count];
        open->at[open->len++] = r;
    }
}

/* Follows a reading to the pattern's end (true), to a mismatch, or to the end of the line. */
static bool follow(reading *r, choices *open, const uint8_t *text, size_t size) {
    while (*r->pattern || *r->unit) {
        if (r->at == size) return false;
        const uint8_t *here = text + r->at;
        size_t left = size - r->at, length = line_break(here, left);
        if (length) {
            r->at += length;
            offer_line(open, *r, text, size);
            return false;
        }
        length = invisible(here, left);
        if (!length) {
            length = blank(here, left);
            if (!length && !take(r, is_letter(*here) ? *here | 0x20 : *here)) return false;
            r->spaced = length;
        }
        r->at += WO_MAX(length, 1);
    }
    return true;
}

bool wo_phrase_at(const char *pattern, const uint8_t *text, size_t size, wo_phrase_match *match) {
    choices open;
    open.at[0] = (reading){.pattern = pattern, .unit = "", .decimals = -1};
    open.len = 1;
    for (int tries = 0; open.len && tries < MOST_TRIES; tries++) {
        reading r = WO_POP(open);
        if (!follow(&r, &open, text, WO_MIN(size, WO_PHRASE_REACH))) continue;
        *match = r.match;
        if (!r.captured) match->length = r.at;
        return true;
    }
    return false;
}
