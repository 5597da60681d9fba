#include "probe/compat/torch/gradients.h"

#include "probe/compat/cpython/names.h"
#include "probe/compat/peek.h"
#include "probe/compat/torch/objects.h"

/* A counted C++ object starts with its class's table and one or two words of counts. A tensor's
 * first member is its storage, a storage's is its data, and a version counter's is the version. */
enum { COUNT_WORD = 1, LEAST_HEADER_WORDS = 2, MOST_HEADER_WORDS = 3, DATA_WORDS = 4 };
enum { MOST_REFERENCES = 1 << 24 };

typedef struct {
    uintptr_t at[MOST_HEADER_WORDS + DATA_WORDS + 1];
} words;

/* Both are 0 until a live tensor has borne them out. */
static size_t header_words;
static uintptr_t storage_class;

static bool is_counted(uintptr_t count_word) {
    return (uint32_t)count_word > 0 && (uint32_t)count_word < MOST_REFERENCES;
}

static bool read_object(uintptr_t address, words *out) {
    return address && wo_peek(address, out, sizeof *out) && is_counted(out->at[COUNT_WORD]);
}

static bool knows_layout(PyObject *tensor) {
    if (header_words) return true;
    uintptr_t address = wo_overrides_dispatch(tensor) ? 0 : wo_tensor_address(tensor);
    words object, storage;
    if (!address || !read_object(wo_tensor_id(tensor), &object)) return false;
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

uintptr_t wo_gradient_id(PyObject *tensor) {
    uintptr_t id = wo_torch_native.gradient ? wo_tensor_id(tensor) : 0;
    uintptr_t gradient = id ? __atomic_load_n(wo_torch_native.gradient(id), __ATOMIC_RELAXED) : 0;
    return gradient == (uintptr_t)wo_torch_native.empty_tensor ? 0 : gradient;
}

bool wo_gradient_storage_of(PyObject *tensor, wo_gradient_storage *storage) {
    *storage = (wo_gradient_storage){0};
    uintptr_t id = wo_gradient_id(tensor);
    if (!id) return wo_torch_native.gradient;
    if (!knows_layout(tensor)) return false;
    words gradient, found;
    if (read_object(id, &gradient) && read_object(gradient.at[header_words], &found) &&
        found.at[0] == storage_class)
        *storage =
            (wo_gradient_storage){found.at[header_words], found.at[header_words + DATA_WORDS]};
    return true;
}

/* The counter lies at the same place in the gradient as in its tensor. */
uint32_t wo_gradient_version(PyObject *tensor) {
    uintptr_t gradient = wo_gradient_id(tensor), id = wo_tensor_id(tensor), counter;
    if (!gradient || !wo_torch_native.version_counter || !knows_layout(tensor)) return 0;
    uintptr_t offset = (uintptr_t)wo_torch_native.version_counter(&id) - id;
    uint32_t version;
    bool read = wo_peek(gradient + offset, &counter, sizeof counter) &&
                wo_peek(counter + header_words * sizeof counter, &version, sizeof version);
    return read ? version : 0;
}

PyObject *wo_gradient_in_child(PyObject *tensor) {
    const uintptr_t *gradient = (const uintptr_t *)wo_gradient_id(tensor);
    if (!gradient || !is_counted(gradient[COUNT_WORD])) return NULL;
    return wo_ask_number(wo_tensor()->is_leaf, tensor) ? wo_ask(wo_tensor()->grad, tensor) : NULL;
}
