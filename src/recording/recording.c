#include "recording/recording.h"

static const char MAGIC[] = {'W', 'H', 'Y', 'O', 'O', 'M', '\r', '\n'};
static const char DAMAGED[] = "it is damaged or cut short";

wo_text wo_intern(wo_recording *recording, const char *string) {
    if (!string) return 0;
    size_t size = strlen(string) + 1;
    uint64_t *text = wo_map_slot(&recording->texts, wo_hash_bytes(0, string, size));
    if (!*text) {
        wo_buffer_add(&recording->strings, string, size);
        *text = recording->strings.len - size + 1;
    }
    return (wo_text)*text;
}

const char *wo_string(const wo_recording *recording, wo_text text) {
    bool inside = text > 0 && (size_t)text <= recording->strings.len;
    return inside ? recording->strings.at + text - 1 : NULL;
}

void wo_recording_free(wo_recording *recording) {
#define RELEASE(row, name) WO_FREE(recording->name);
    WO_TABLES(RELEASE)
    wo_buffer_free(&recording->strings);
    wo_map_free(&recording->texts);
}

static void put(wo_buffer *out, int64_t number) {
    uint64_t rest = ((uint64_t)number << 1) ^ (number < 0 ? UINT64_MAX : 0);
    uint8_t bytes[10];
    size_t size = 0;
    for (; rest > 127; rest >>= 7) bytes[size++] = (uint8_t)(rest | 128);
    bytes[size++] = (uint8_t)rest;
    wo_buffer_add(out, bytes, size);
}

static void put_table(wo_buffer *out, const void *cells, size_t rows, size_t columns) {
    put(out, (int64_t)rows);
    put(out, (int64_t)columns);
    for (size_t i = 0; i < rows * columns; i++) put(out, ((const int64_t *)cells)[i]);
}

void wo_recording_encode(const wo_recording *recording, wo_buffer *out) {
    size_t start = out->len;
    wo_buffer_add(out, MAGIC, sizeof MAGIC);
    put(out, WO_FORMAT);
    put(out, (int64_t)recording->strings.len);
    wo_buffer_add(out, recording->strings.at, recording->strings.len);
#define PUT(row, name) \
    put_table(out, recording->name.at, recording->name.len, sizeof(row) / sizeof(int64_t));
    WO_TABLES(PUT)
    uint64_t checksum = wo_hash_bytes(0, out->at + start, out->len - start);
    wo_buffer_add(out, &checksum, sizeof checksum);
}

typedef struct {
    const uint8_t *at, *end;
    bool failed;
} reader;

static int64_t take(reader *in) {
    uint64_t zigzag = 0;
    for (int shift = 0; shift < 63 && in->at < in->end; shift += 7) {
        uint8_t byte = *in->at++;
        zigzag |= (uint64_t)(byte & 127) << shift;
        if (byte < 128) return (int64_t)(zigzag >> 1) ^ -(int64_t)(zigzag & 1);
    }
    in->failed = true;
    return 0;
}

/* A count of things that take at least `each` bytes, so a false one cannot exhaust memory. */
static size_t take_count(reader *in, size_t each) {
    int64_t count = take(in);
    in->failed |= count < 0 || (size_t)count > (size_t)(in->end - in->at) / each;
    return in->failed ? 0 : (size_t)count;
}

static void *take_table(reader *in, size_t *rows, size_t known_columns) {
    *rows = 0;
    if (in->failed || in->at == in->end) return NULL;
    size_t count = take_count(in, 1);
    int64_t columns = take(in);
    /* No table has ever had under a quarter of today's columns. */
    in->failed |= 4 * (uint64_t)columns < known_columns || columns > 4096 || columns < 1 ||
                  count * (size_t)columns > (size_t)(in->end - in->at);
    if (in->failed || !count) return NULL;
    int64_t *cells = WO_NEW(int64_t, count *known_columns);
    for (size_t row = 0; row < count; row++)
        for (size_t column = 0; column < (size_t)columns; column++) {
            int64_t cell = take(in);
            if (column < known_columns) cells[row * known_columns + column] = cell;
        }
    *rows = count;
    return cells;
}

static void take_strings(reader *in, wo_recording *recording) {
    size_t size = take_count(in, 1);
    wo_buffer_add(&recording->strings, in->at, size);
    in->at += size;
    for (size_t offset = 0; offset < size;) {
        const char *string = recording->strings.at + offset;
        size_t length = strlen(string) + 1;
        *wo_map_slot(&recording->texts, wo_hash_bytes(0, string, length)) = offset + 1;
        offset += length;
    }
}

const char *wo_recording_decode(wo_recording *recording, const void *bytes, size_t size) {
    uint64_t checksum;
    if (size < sizeof MAGIC || memcmp(bytes, MAGIC, sizeof MAGIC) != 0)
        return "it is not a whyoom recording";
    if (size <= sizeof MAGIC + sizeof checksum) return DAMAGED;
    const uint8_t *start = bytes;
    reader in = {start + sizeof MAGIC, start + size - sizeof checksum, false};
    if (take(&in) > WO_FORMAT) return "a newer whyoom wrote it";
    memcpy(&checksum, in.end, sizeof checksum);
    if (checksum != wo_hash_bytes(0, bytes, size - sizeof checksum)) return DAMAGED;
    take_strings(&in, recording);
#define TAKE(row, name)                                                                        \
    recording->name.at = take_table(&in, &recording->name.len, sizeof(row) / sizeof(int64_t)); \
    recording->name.cap = recording->name.len;
    WO_TABLES(TAKE)
    return in.failed ? DAMAGED : NULL;
}
