/* The C++ objects behind a tensor, read as copies so that none is touched. Everything needs the
 * GIL, and torch functions off. */
#ifndef WO_PROBE_COMPAT_TORCH_LAYOUT_H
#define WO_PROBE_COMPAT_TORCH_LAYOUT_H

#include <Python.h>
#include <stdbool.h>

/* A counted C++ object starts with its class's table and one or two words of counts. Returns how
 * many words that is; 0 until a tensor with memory of its own has borne the layout out. */
size_t wo_header_words(PyObject *tensor);
/* Whether the object whose word of counts this is has not been destroyed. */
bool wo_is_counted(uintptr_t count_word);

typedef struct {
    uintptr_t address; /* 0 if the tensor has no memory of its own, or is gone */
    uint64_t size;
    long tensors; /* how many have this storage */
} wo_storage_facts;

/* Of the tensor whose C++ object that is, once wo_header_words() is known. */
wo_storage_facts wo_storage_of(uintptr_t id);
/* How many references to the tensor there are, from Python and from C++; 0 if unknown. */
long wo_tensor_references(PyObject *tensor);

#endif
