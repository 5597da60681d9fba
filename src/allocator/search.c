#include "allocator/search.h"

#include <string.h>

#include "base/alloc.h"

enum {
    LONGEST_GAP = 600, /* bytes between two phrases of one message */
    RESTATED = 120,    /* an opening this soon after one with no figures is the same error */
};

void wo_oom_begin(wo_oom_search *search) {
    memset(search, 0, sizeof *search);
    search->line = 1;
    for (size_t place = 0; place < WO_OOM_SIFTED; place++) {
        for (size_t i = 0; i < wo_wording_count; i++) {
            uint8_t c = (uint8_t)wo_wordings[i].pattern[place];
            search->sieve[place][c] |= (uint64_t)1 << i;
            if (c >= 'a' && c <= 'z') search->sieve[place][c - 'a' + 'A'] |= (uint64_t)1 << i;
        }
    }
    for (int c = 0; c < 256; c++) {
        search->interrupts[c] = wo_phrase_interrupts((uint8_t)c);
        search->second[c] = search->interrupts[c] || c == ' ' ? UINT64_MAX : search->sieve[1][c];
    }
}

static int size_count(const wo_oom_message *message) {
    int count = message->absurd;
    for (int i = WO_OOM_REQUESTED; i <= WO_OOM_RESERVED; i++) count += message->figures[i] >= 0;
    return count;
}

static int rank(const wo_oom_message *message) {
    if (message->form == WO_OOM_WARNING) return 1;
    int sizes = size_count(message);
    /* With no figures the usual error was cut short, or only mentioned. */
    if (!sizes) return message->form == WO_OOM_ALLOCATOR ? 0 : 2;
    bool whole = message->absurd || message->backend == WO_OOM_CPU ||
                 message->backend == WO_OOM_MPS || message->form == WO_OOM_ASYNC ||
                 message->figures[WO_OOM_RESERVED] >= 0;
    return whole ? 4 : 3;
}

static void derive(wo_oom_draft *draft) {
    int64_t *figures = draft->message.figures;
    if (figures[WO_OOM_ALLOCATED] >= 0 && figures[WO_OOM_UNALLOCATED] >= 0)
        figures[WO_OOM_RESERVED] = figures[WO_OOM_ALLOCATED] + figures[WO_OOM_UNALLOCATED];
    int64_t reserved = figures[WO_OOM_RESERVED], least = WO_OOM_UNKNOWN;
    int64_t unlisted = figures[WO_OOM_CAPACITY] - figures[WO_OOM_FREE];
    for (size_t i = 0; i < draft->process_count; i++) {
        int64_t size = draft->processes[i];
        if (size >= reserved && (least < 0 || size < least)) least = size;
        unlisted = WO_MAX(unlisted - size, 0);
    }
    /* This process must be among those listed if what they leave over is too little for it. */
    if (reserved >= 0 && unlisted < reserved) figures[WO_OOM_A_PROCESS] = least;
}

static void end_draft(wo_oom_search *search) {
    wo_oom_draft *draft = &search->draft;
    if (draft->certain) {
        derive(draft);
        if (!search->found.count++ || rank(&draft->message) >= rank(&search->found.message))
            search->found.message = draft->message;
    }
    draft->begun = draft->certain = false;
}

static void begin_draft(wo_oom_search *search) {
    search->draft = (wo_oom_draft){.begun = true, .message.line = search->line};
    for (int i = 0; i < WO_OOM_FIGURES; i++) search->draft.message.figures[i] = WO_OOM_UNKNOWN;
}

/* Whether a phrase at `offset` belongs to the draft. */
static bool continues(const wo_oom_draft *draft, const wo_wording *wording, uint64_t offset) {
    if (!draft->begun || offset - draft->end > LONGEST_GAP) return false;
    if (wording->role == WO_WORDING_OPENING)
        return draft->certain && offset - draft->end <= RESTATED &&
               wording->form == draft->message.form && !size_count(&draft->message);
    /* These two have no figures of the usual kind, so any that follow are another's. */
    if (wording->role == WO_WORDING_TELLING && draft->message.form >= WO_OOM_DRIVER) return false;
    for (int i = 0; i < WO_PHRASE_VALUES; i++)
        if (draft->message.figures[wording->figures[i]] >= 0) return false;
    return true;
}

static void add_value(wo_oom_draft *draft, wo_oom_figure figure, int64_t value) {
    if (value == WO_PHRASE_HUGE) {
        /* Any other figure of this size is PyTorch's way to print "unknown" or "no limit". */
        draft->message.absurd |= figure == WO_OOM_REQUESTED;
    } else if (figure == WO_OOM_A_PROCESS) {
        if (draft->process_count < WO_OOM_MOST_PROCESSES)
            draft->processes[draft->process_count++] = value;
    } else if (figure != WO_OOM_NO_FIGURE) {
        draft->message.figures[figure] = value;
    }
}

static void add_phrase(wo_oom_search *search, const wo_wording *wording, uint64_t offset,
                       const wo_phrase_match *match) {
    wo_oom_draft *draft = &search->draft;
    if (!continues(draft, wording, offset)) {
        end_draft(search);
        begin_draft(search);
    }
    if (wording->role == WO_WORDING_OPENING) {
        draft->message.backend = wording->backend;
        draft->message.form = wording->form;
        draft->message.line = search->line;
    }
    draft->certain |= wording->role != WO_WORDING_DETAIL && wording->role != WO_WORDING_OLD_ADVICE;
    draft->message.absurd |= wording->role == WO_WORDING_ABSURD;
    draft->message.old_advice |= wording->role == WO_WORDING_OLD_ADVICE;
    draft->end = offset + match->length;
    for (int i = 0; i < WO_PHRASE_VALUES; i++)
        add_value(draft, wording->figures[i], match->values[i]);
}

/* Takes the phrase that starts at `at`, if any, and returns how far to move on. */
static size_t read_at(wo_oom_search *search, size_t at, uint64_t candidates) {
    const uint8_t *text = search->window + at;
    for (size_t place = 1; place < WO_OOM_SIFTED && candidates; place++) {
        uint8_t c = text[place];
        if (search->interrupts[c == ' ' ? text[place + 1] : c]) break;
        candidates &= search->sieve[place][c];
    }
    for (; candidates; candidates &= candidates - 1) {
        const wo_wording *wording = &wo_wordings[__builtin_ctzll(candidates)];
        wo_phrase_match match;
        if (!wo_phrase_at(wording->pattern, text, search->len - at, &match)) continue;
        add_phrase(search, wording, search->offset + at, &match);
        for (size_t i = 0; i < match.length; i++) search->line += text[i] == '\n';
        return match.length;
    }
    return 1;
}

/* Reads the phrases that start before the window's last `margin` bytes, and drops that part. */
static void scan(wo_oom_search *search, size_t margin) {
    const uint8_t *text = search->window;
    size_t at = 0, end = search->len - WO_MIN(margin, search->len);
    while (at < end) {
        uint64_t candidates = search->sieve[0][text[at]] & search->second[text[at + 1]];
        if (candidates)
            at += read_at(search, at, candidates);
        else
            search->line += text[at++] == '\n';
    }
    search->len -= at;
    search->offset += at;
    memmove(search->window, text + at, search->len);
}

void wo_oom_feed(wo_oom_search *search, const void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        size_t part = WO_MIN(size - done, WO_OOM_WINDOW - search->len);
        memcpy(search->window + search->len, (const uint8_t *)bytes + done, part);
        search->len += part;
        done += part;
        if (search->len == WO_OOM_WINDOW) scan(search, WO_PHRASE_REACH);
    }
}

wo_oom_found wo_oom_finish(wo_oom_search *search) {
    scan(search, WO_OOM_SIFTED);
    end_draft(search);
    return search->found;
}

wo_oom_found wo_oom_find(const void *bytes, size_t size) {
    wo_oom_search search;
    wo_oom_begin(&search);
    wo_oom_feed(&search, bytes, size);
    return wo_oom_finish(&search);
}
