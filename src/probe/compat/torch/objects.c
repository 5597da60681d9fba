#include "probe/compat/torch/objects.h"

#include "probe/compat/cpython/names.h"

wo_torch_exports wo_torch_native;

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

/* Sparse and opaque tensors have none, nor those inside vmap(), and would throw if asked for it. */
static bool has_storage(PyObject *tensor) {
    static PyObject *function;
    if (!function) function = Py_XNewRef(wo_module_item("torch._C", "_has_storage"));
    if (!function || !PyCFunction_Check(function)) return true;
    PyObject *answer = PyObject_CallOneArg(function, tensor);
    if (!answer) PyErr_Clear();
    bool has = answer == Py_True;
    Py_XDECREF(answer);
    return has;
}

uintptr_t wo_tensor_id(PyObject *tensor) {
    uintptr_t id = wo_ask_number(wo_tensor()->_cdata, tensor);
    return id == (uintptr_t)wo_torch_native.empty_tensor ? 0 : id;
}

uint64_t wo_tensor_version(PyObject *tensor) {
    uintptr_t id = wo_tensor_id(tensor);
    if (!id || (wo_torch_native.version_counter && !*wo_torch_native.version_counter(&id)))
        return 0;
    return wo_ask_number(wo_tensor()->_version, tensor);
}

uintptr_t wo_tensor_address(PyObject *tensor) {
    const wo_tensor_questions *ask = wo_tensor();
    if (!has_storage(tensor)) return 0;
    /* data_ptr() makes a lazy copy real. */
    uintptr_t data =
        wo_ask_number(ask->const_data_ptr ? ask->const_data_ptr : ask->data_ptr, tensor);
    uint64_t skipped = data ? wo_ask_number(ask->storage_offset, tensor) : 0;
    return skipped ? data - skipped * wo_ask_number(ask->element_size, tensor) : data;
}

PyObject *wo_view_base(PyObject *tensor) { return wo_ask(wo_tensor()->_base, tensor); }

PyObject *wo_local_shard(PyObject *tensor) {
    PyObject *slot = wo_type_item(Py_TYPE(tensor), "_local_tensor");
    return slot && Py_IS_TYPE(slot, &PyMemberDescr_Type) ? wo_ask(slot, tensor) : NULL;
}

wo_sparse_parts wo_sparse_parts_of(PyObject *tensor) {
    const wo_tensor_questions *ask = wo_tensor();
    if (wo_ask_number(ask->is_sparse, tensor))
        return (wo_sparse_parts){{ask->_values, ask->_indices}};
    return (wo_sparse_parts){{ask->values, ask->crow_indices, ask->col_indices}};
}

PyObject *wo_torch_version(void) { return wo_module_item("torch.version", "__version__"); }

bool wo_is_loader_worker(void) {
    PyObject *worker = wo_module_item("torch.utils.data._utils.worker", "_worker_info");
    return worker && worker != Py_None;
}

/* Returns the guard's __exit__, or NULL if it was not entered. */
static PyObject *enter(const char *name) {
    PyObject *type = wo_module_item("torch._C", name);
    PyObject *guard = type ? PyObject_CallNoArgs(type) : NULL;
    PyObject *leave = guard ? PyObject_GetAttrString(guard, "__exit__") : NULL;
    PyObject *entered = leave ? PyObject_CallMethod(guard, "__enter__", NULL) : NULL;
    if (!entered) Py_CLEAR(leave);
    Py_XDECREF(entered);
    Py_XDECREF(guard);
    PyErr_Clear();
    return leave;
}

/* Both are made beforehand, so that leaving needs no memory. */
static _Thread_local PyObject *leave_guard;
static PyObject *no_exception;

bool wo_torch_functions_off(void) {
    if (leave_guard) return true;
    if (!no_exception) no_exception = PyTuple_Pack(3, Py_None, Py_None, Py_None);
    if (no_exception) leave_guard = enter("DisableTorchFunction");
    PyErr_Clear();
    return leave_guard;
}

void wo_torch_functions_restore(void) {
    if (!leave_guard) return;
    Py_XDECREF(PyObject_Call(leave_guard, no_exception, NULL));
    PyErr_Clear();
    Py_CLEAR(leave_guard);
}

void wo_torch_overrides_off(void) {
    enter("DisableTorchFunction");
    enter("_DisableTorchDispatch");
}
