#include "probe/compat/torch/layout.h"

#include "probe/compat/peek.h"
#include "probe/compat/torch/objects.h"

/* A tensor's first member is its storage, and a storage's is its data. */
enum { COUNT_WORD = 1, LEAST_HEADER_WORDS = 2, MOST_HEADER_WORDS = 3, DATA_WORDS = 4 };
enum { MOST_REFERENCES = 1 << 24 };

typedef struct {
    uintptr_t at[MOST_HEADER_WORDS + DATA_WORDS + 1];
} words;

/* Both are 0 until a live tensor has borne them out. */
static size_t header_words;
static uintptr_t storage_class;

bool wo_is_counted(uintptr_t count_word) {
    return (uint32_t)count_word > 0 && (uint32_t)count_word < MOST_REFERENCES;
}

/* Since PyTorch 2.10 the top bit says that there is a Python object. That one has a reference to
 * the C++ object, and gets one back for as long as anything else has one too. */
static bool has_python_object(uintptr_t count_word) { return count_word >> 63; }

static bool read_object(uintptr_t address, words *out) {
    return address && wo_peek(address, out, sizeof *out) && wo_is_counted(out->at[COUNT_WORD]);
}

size_t wo_header_words(PyObject *tensor) {
    if (header_words) return header_words;
    uintptr_t address = wo_overrides_dispatch(tensor) ? 0 : wo_tensor_address(tensor);
    words object, storage;
    if (!address || !read_object(wo_tensor_id(tensor), &object)) return 0;
    uint64_t size = wo_ask_number(wo_tensor()->numel, tensor) *
                    wo_ask_number(wo_tensor()->element_size, tensor);
    for (size_t first = LEAST_HEADER_WORDS; first <= MOST_HEADER_WORDS; first++)
        if (read_object(object.at[first], &storage) && storage.at[first] == address &&
            storage.at[first + DATA_WORDS] >= size) {
            header_words = first;
            storage_class = storage.at[0];
        }
    return header_words;
}

wo_storage_facts wo_storage_of(uintptr_t id) {
    words tensor, storage;
    if (!read_object(id, &tensor) || !read_object(tensor.at[header_words], &storage) ||
        storage.at[0] != storage_class)
        return (wo_storage_facts){0};
    uintptr_t counts = storage.at[COUNT_WORD];
    return (wo_storage_facts){storage.at[header_words], storage.at[header_words + DATA_WORDS],
                              (long)(uint32_t)counts - has_python_object(counts)};
}

long wo_tensor_references(PyObject *tensor) {
    words object;
    if (!read_object(wo_tensor_id(tensor), &object)) return 0;
    long others = (long)(uint32_t)object.at[COUNT_WORD] - 1;
    return Py_REFCNT(tensor) + others - (others && has_python_object(object.at[COUNT_WORD]));
}
