#include "fit/calls.h"

enum { INHERITED = WO_CALL_LOADER | WO_CALL_NAMES_DEVICE | WO_CALL_MODULE | WO_CALL_IMPORT };

static bool has(const char *text, const char *part) { return text && strstr(text, part); }

static bool is(const char *text, const char *other) { return text && strcmp(text, other) == 0; }

static unsigned kind_of(const wo_recording *recording, const wo_site_row *site,
                        const char *source) {
    const char *file = wo_string(recording, site->file);
    const char *function = wo_string(recording, site->function);
    unsigned kind = site->flags & WO_SITE_IMPORT ? WO_CALL_IMPORT : 0;
    if (has(source, "scaled_dot_product_attention(")) kind |= WO_CALL_ATTENTION;
    if (site->flags & WO_SITE_USER) {
        bool moves = has(source, "device") || has(source, ".cuda(") || has(source, ".to(");
        return kind | (moves ? WO_CALL_NAMES_DEVICE : 0);
    }
    if (has(file, "/torch/nn/functional.py") && is(function, "dropout")) kind |= WO_CALL_DROPOUT;
    if (has(file, "/torch/nn/modules/")) kind |= WO_CALL_MODULE;
    if (has(file, "/torch/nn/modules/rnn.py") && has(source, "_VF.lstm(")) kind |= WO_CALL_LSTM;
    if (has(file, "/torch/nn/modules/conv.py") && has(function, "forward"))
        kind |= WO_CALL_CONVOLUTION;
    if (has(file, "/torch/optim/") && has(function, "_single_tensor_"))
        kind |= WO_CALL_SINGLE_TENSOR;
    if (has(file, "/torch/utils/data/")) kind |= WO_CALL_LOADER;
    if (has(file, "/torch/utils/data/_utils/collate.py")) kind |= WO_CALL_COLLATE;
    return kind;
}

wo_calls wo_read_calls(const wo_recording *recording) {
    wo_calls calls = {0};
    wo_map sources = {0};
    WO_EACH (line, recording->lines)
        *wo_map_slot(&sources, wo_hash_pair((uint64_t)line->file, (uint64_t)line->line)) =
            (uint64_t)line->source;
    /* A site comes after its parent. */
    WO_EACH (site, recording->sites) {
        if (site->id <= 0) continue;
        uint64_t line = wo_hash_pair((uint64_t)site->file, (uint64_t)site->line);
        unsigned above = wo_call_kind(&calls, site->parent) & INHERITED;
        /* Only the user's innermost line speaks of this tensor: `main(device)` does not. */
        if (site->flags & WO_SITE_USER) above &= WO_CALL_LOADER;
        const char *source = wo_string(recording, (wo_text)wo_map_get(&sources, line));
        *wo_map_slot(&calls.kinds, (uint64_t)site->id) = above | kind_of(recording, site, source);
        *wo_map_slot(&calls.lines, (uint64_t)site->id) = line;
    }
    wo_map_free(&sources);
    return calls;
}

void wo_calls_free(wo_calls *calls) {
    wo_map_free(&calls->kinds);
    wo_map_free(&calls->lines);
}
