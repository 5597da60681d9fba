/* PyTorch's types, and what can be asked of a tensor. It calls only getters written in C, taken
 * from the base type, so that no subclass's override runs. Everything needs the GIL, and leaves
 * no error set. */
#ifndef WO_PROBE_COMPAT_TORCH_OBJECTS_H
#define WO_PROBE_COMPAT_TORCH_OBJECTS_H

#include <Python.h>
#include <stdbool.h>

/* Each is NULL until the program has imported the module that defines it. */
typedef struct {
    PyTypeObject *tensor, *parameter, *storage, *module, *optimizer, *array;
} wo_torch_types;

const wo_torch_types *wo_torch(void);

/* What PyTorch's libraries export, each NULL if they do not. A tensor's C++ object is given by its
 * address, which is all that an at::Tensor holds. */
typedef struct {
    const void *empty_tensor; /* the one object that all undefined tensors share */
    const uintptr_t *(*gradient)(uintptr_t tensor);
    const uintptr_t *(*version_counter)(const uintptr_t *tensor);
    void (*clear_autocast_cache)(void);
    size_t (*count_collectives)(void);
} wo_torch_exports;

extern wo_torch_exports wo_torch_native;

static inline bool wo_is(PyObject *object, PyTypeObject *type) {
    return type && object && PyObject_TypeCheck(object, type);
}

/* Reads a property, or calls a method that takes no argument, through its descriptor. Returns a
 * new reference, or NULL for None, an error or a NULL descriptor. */
PyObject *wo_ask(PyObject *descriptor, PyObject *object);
/* The same for an integer or a bool: 0 if there is none. */
uint64_t wo_ask_number(PyObject *descriptor, PyObject *object);

// clang-format off
#define WO_TENSOR_QUESTIONS(ASK)                                                              \
    ASK(grad) ASK(grad_fn) ASK(is_leaf) ASK(_base) ASK(_version) ASK(data_ptr) ASK(numel)     \
    ASK(element_size) ASK(storage_offset) ASK(untyped_storage) ASK(get_device) ASK(is_sparse) \
    ASK(_values) ASK(_indices) ASK(is_sparse_csr) ASK(values) ASK(crow_indices) ASK(col_indices) \
    ASK(is_cpu) ASK(is_cuda) ASK(is_meta) ASK(device) ASK(_cdata) ASK(const_data_ptr)     \
    ASK(shape) ASK(dtype) ASK(is_nested) ASK(requires_grad)
// clang-format on

typedef struct {
#define WO_DECLARE(name) PyObject *name;
    WO_TENSOR_QUESTIONS(WO_DECLARE)
#undef WO_DECLARE
} wo_tensor_questions;

/* The descriptors of a tensor. Ask them only while torch functions are off. */
const wo_tensor_questions *wo_tensor(void);
/* Whether its class has a __torch_dispatch__: a fake tensor, or a wrapper around others. */
bool wo_overrides_dispatch(PyObject *tensor);
/* Where the tensor's storage starts; 0 if it has no memory of its own. */
uintptr_t wo_tensor_address(PyObject *tensor);
/* The address of its C++ object, or 0 if it is undefined. */
uintptr_t wo_tensor_id(PyObject *tensor);
/* 0 if it counts none, as one made in inference mode does not. */
uint64_t wo_tensor_version(PyObject *tensor);

/* These two return new references, or NULL: the tensor that a view is of, and this rank's part of a
 * sharded tensor. */
PyObject *wo_view_base(PyObject *tensor);
PyObject *wo_local_shard(PyObject *tensor);

/* The descriptors of the dense tensors that a sparse one is made of, then NULL. */
typedef struct {
    PyObject *at[4];
} wo_sparse_parts;
wo_sparse_parts wo_sparse_parts_of(PyObject *tensor);

/* The name of the dict that has a tensor's hooks. */
#define WO_TENSOR_HOOKS_ATTRIBUTE "_backward_hooks"

/* A borrowed str, or NULL. */
PyObject *wo_torch_version(void);
/* Whether this process is a DataLoader's worker. */
bool wo_is_loader_worker(void);

/* Turns __torch_function__ and its modes off on this thread, if they are not yet. False if there
 * was no memory for that. */
bool wo_torch_functions_off(void);
/* Does nothing if they are on, and cannot fail. */
void wo_torch_functions_restore(void);
/* Turns dispatch modes off as well, for good. */
void wo_torch_overrides_off(void);

#endif
