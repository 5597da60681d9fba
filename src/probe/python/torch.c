#include "probe/python/torch.h"

#include "probe/python/names.h"

static wo_torch_types types;
static wo_tensor_questions questions;

static void find_type(PyTypeObject **type, const char *module, const char *name) {
    if (*type) return;
    PyObject *found = wo_module_item(module, name);
    if (found && PyType_Check(found)) *type = (PyTypeObject *)Py_NewRef(found);
}

const wo_torch_types *wo_torch(void) {
    find_type(&types.tensor, "torch._C", "TensorBase");
    find_type(&types.tensor, "torch._C", "_TensorBase"); /* its name before 2.2 */
    find_type(&types.storage, "torch._C", "StorageBase");
    find_type(&types.parameter, "torch.nn.parameter", "Parameter");
    find_type(&types.module, "torch.nn.modules.module", "Module");
    find_type(&types.optimizer, "torch.optim.optimizer", "Optimizer");
    find_type(&types.array, "numpy", "ndarray");
    return &types;
}

const wo_tensor_questions *wo_tensor(void) {
    if (!questions.grad) {
        PyTypeObject *tensor = wo_torch()->tensor;
#define FIND(name) questions.name = wo_type_item(tensor, #name);
        WO_TENSOR_QUESTIONS(FIND)
    }
    return &questions;
}

PyObject *wo_ask(PyObject *descriptor, PyObject *object) {
    if (!descriptor) return NULL;
    PyTypeObject *kind = Py_TYPE(descriptor);
    PyObject *answer = kind->tp_descr_set
                           ? kind->tp_descr_get(descriptor, object, (PyObject *)Py_TYPE(object))
                           : PyObject_CallOneArg(descriptor, object);
    if (!answer) PyErr_Clear();
    if (answer == Py_None) Py_CLEAR(answer);
    return answer;
}

uint64_t wo_ask_number(PyObject *descriptor, PyObject *object) {
    PyObject *answer = wo_ask(descriptor, object);
    uint64_t number = answer && PyLong_Check(answer) ? PyLong_AsUnsignedLongLongMask(answer) : 0;
    Py_XDECREF(answer);
    return number;
}

bool wo_overrides_dispatch(PyObject *tensor) {
    PyTypeObject *type = Py_TYPE(tensor);
    if (type == types.parameter || type->tp_base == types.tensor) return false;
    PyObject *dispatch = wo_type_item(type, "__torch_dispatch__");
    return dispatch && !PyCFunction_Check(dispatch);
}

uintptr_t wo_tensor_address(PyObject *tensor) {
    const wo_tensor_questions *ask = wo_tensor();
    uintptr_t data = wo_ask_number(ask->data_ptr, tensor);
    uint64_t skipped = data ? wo_ask_number(ask->storage_offset, tensor) : 0;
    return skipped ? data - skipped * wo_ask_number(ask->element_size, tensor) : data;
}

/* The slot is pybind11's wrapper, which starts with a pointer to a SavedVariable, and that starts
 * with its tensor. Only finished releases come here, so the layout cannot change. */
bool wo_old_slot_is_plain(PyObject *slot, const void *empty_tensor) {
    const void *const *variable = *(const void *const *const *)(slot + 1);
    return empty_tensor && variable && *variable != empty_tensor;
}

/* `_raw_saved_x` goes with `_saved_x`, or in a Function written in Python with `saved_x`. */
PyObject *wo_old_unpack(PyObject *raw_getter, PyObject *node) {
    const char *name = ((PyGetSetDescrObject *)raw_getter)->d_getset->name + strlen("_raw");
    PyObject *members = wo_type_dict(PyDescr_TYPE(raw_getter)),
             *getter = wo_dict_item(members, name);
    return wo_ask(getter ? getter : wo_dict_item(members, name + 1), node);
}

static PyObject *enter(const char *guard) {
    PyObject *type = wo_module_item("torch._C", guard);
    PyObject *token = type ? PyObject_CallNoArgs(type) : NULL;
    if (token) Py_XDECREF(PyObject_CallMethod(token, "__enter__", NULL));
    PyErr_Clear();
    return token;
}

PyObject *wo_torch_functions_off(void) { return enter("DisableTorchFunction"); }

void wo_torch_functions_restore(PyObject *token) {
    if (!token) return;
    Py_XDECREF(PyObject_CallMethod(token, "__exit__", "OOO", Py_None, Py_None, Py_None));
    PyErr_Clear();
    Py_DECREF(token);
}

void wo_torch_overrides_off(void) {
    enter("DisableTorchFunction");
    enter("_DisableTorchDispatch");
}
