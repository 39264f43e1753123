// From Python objects to DLTensors, without copying.
#include "python/native/native.h"

// The layouts of DLPack 1, whose header is newer than those of common distributions.
enum { DLPACK_MAJOR = 1, READ_ONLY = 1 };

typedef struct {
    uint32_t major, minor;
    void *manager, *deleter;
    uint64_t flags;
    DLTensor tensor;
} VersionedTensor;

// With this table, which PyTorch has, describing a tensor runs no Python and allocates nothing.
typedef struct {
    uint32_t major, minor;
    void *older, *allocate, *export_managed, *import_managed;
    int (*describe)(void *object, DLTensor *tensor);
    int (*current_stream)(DLDeviceType type, int32_t index, void **stream);
} ExchangeTable;

static struct { PyObject *table, *is_neg, *untyped_storage, *data_ptr, *nbytes; } names;

bool tensors_initialise(void) {
    return (names.table = PyUnicode_InternFromString("__dlpack_c_exchange_api__")) &&
           (names.is_neg = PyUnicode_InternFromString("is_neg")) &&
           (names.untyped_storage = PyUnicode_InternFromString("untyped_storage")) &&
           (names.data_ptr = PyUnicode_InternFromString("data_ptr")) &&
           (names.nbytes = PyUnicode_InternFromString("nbytes"));
}

void borrowed_start(Borrowed *borrowed) {
    borrowed->count = borrowed->owned_count = 0;
    borrowed->first = NULL;
    borrowed->place = (DLDevice){kDLCPU, 0};
    borrowed->stream = NULL;
}

void borrowed_finish(Borrowed *borrowed) {
    // A capsule's destructor may run Python, which must not find an exception pending.
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    for (int i = 0; i < borrowed->owned_count; i++) Py_DECREF(borrowed->owned[i]);
    PyErr_Restore(type, value, traceback);
}

static bool is_gpu(DLDevice place) {
    return place.device_type == kDLROCM || place.device_type == kDLCUDA;
}

static const ExchangeTable *exchange_table(PyObject *object) {
    PyObject *capsule = PyObject_GetAttr((PyObject *)Py_TYPE(object), names.table);
    const ExchangeTable *table =
        capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule);
    if (!table) PyErr_Clear();
    return table && table->major == DLPACK_MAJOR && table->describe ? table : NULL;
}

typedef struct {
    DLTensor tensor;
    tilec_stream stream;
    bool read_only;
} Described;

static bool describe_by_table(const ExchangeTable *table, PyObject *object, Described *described) {
    if (table->describe(object, &described->tensor) != 0) return false;
    DLDevice place = described->tensor.device;
    return !is_gpu(place) ||
           table->current_stream(place.device_type, place.device_id, &described->stream) == 0;
}

// The capsule is never marked as used, so its producer's destructor releases the tensor.
static bool describe_by_capsule(Borrowed *borrowed, PyObject *object, Described *described) {
    PyObject *exported = PyObject_CallFunctionObjArgs(hooks.export_tensor, object, NULL);
    if (!exported) return false;
    borrowed->owned[borrowed->owned_count++] = exported;
    PyObject *capsule, *stream;
    if (!PyArg_ParseTuple(exported, "OO", &capsule, &stream)) return false;
    described->stream = PyLong_AsVoidPtr(stream);
    if (PyCapsule_IsValid(capsule, "dltensor")) {
        described->tensor = *(const DLTensor *)PyCapsule_GetPointer(capsule, "dltensor");
    } else {
        const VersionedTensor *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
        if (!versioned || versioned->major != DLPACK_MAJOR) return false;
        described->tensor = versioned->tensor;
        described->read_only = versioned->flags & READ_ONLY;
    }
    return !PyErr_Occurred();
}

// 0 if the call fails.
static uintptr_t call_for_number(PyObject *object, PyObject *method) {
    PyObject *result = PyErr_Occurred() ? NULL : PyObject_CallMethodObjArgs(object, method, NULL);
    uintptr_t number = result ? (uintptr_t)PyLong_AsVoidPtr(result) : 0;
    Py_XDECREF(result);
    return number;
}

// PyTorch describes a lazily negated view without its sign, and a view of storage that has been
// freed or shrunk as if it were still there.
static bool check_storage(const char *name, PyObject *object, const DLTensor *tensor) {
    uint64_t last = 0, elements = 1;
    for (int axis = 0; axis < tensor->ndim; axis++) {
        elements *= (uint64_t)tensor->shape[axis];
        if (tensor->strides) last += (uint64_t)((tensor->shape[axis] - 1) * tensor->strides[axis]);
    }
    if (!elements) return true;
    if (call_for_number(object, names.is_neg))
        return refuse("argument '%s' is a negated view: call resolve_neg() on it", name);
    PyObject *storage =
        PyErr_Occurred() ? NULL : PyObject_CallMethodObjArgs(object, names.untyped_storage, NULL);
    uintptr_t start = call_for_number(storage, names.data_ptr);
    uintptr_t bytes = call_for_number(storage, names.nbytes);
    Py_XDECREF(storage);
    uintptr_t end = (uintptr_t)tensor->data + tensor->byte_offset +
                    (tensor->strides ? last + 1 : elements) * tensor->dtype.bits / 8;
    return (!PyErr_Occurred() && start && end - start <= bytes) ||
           refuse("argument '%s' has no memory for its elements: its storage was freed or shrunk, "
                  "or never existed",
                  name);
}

// A call's tensors mostly have one type, so the last that passed is remembered.
static bool check_type(const char *name, PyObject *type, bool *is_torch) {
    static PyObject *passed;
    static bool passed_is_torch;
    if (type == passed) {
        *is_torch = passed_is_torch;
        return true;
    }
    PyObject *answer = PyObject_CallFunction(hooks.check_type, "sO", name, type);
    if (!answer) return false;
    PyObject *earlier = passed;
    passed = Py_NewRef(type);
    *is_torch = passed_is_torch = answer == Py_True;
    Py_DECREF(answer);
    Py_XDECREF(earlier);
    return true;
}

static bool describe(Borrowed *borrowed, const char *name, PyObject *object, Described *described) {
    bool is_torch;
    if (!check_type(name, (PyObject *)Py_TYPE(object), &is_torch)) return false;
    const ExchangeTable *table = exchange_table(object);
    if (table ? describe_by_table(table, object, described)
              : describe_by_capsule(borrowed, object, described))
        return !is_torch || check_storage(name, object, &described->tensor);
    return refuse("argument '%s' must be a tensor that DLPack can describe, and this %S is not",
                  name, Py_TYPE(object));
}

// The first tensor on a GPU settles the device and the stream. libtilec refuses other devices.
static bool place_tensor(Borrowed *borrowed, const char *name, PyObject *object,
                         Described *described) {
    DLDevice *place = &described->tensor.device;
    if (place->device_type == kDLCUDAHost || place->device_type == kDLROCMHost)
        *place = (DLDevice){kDLCPU, 0};
    if (!borrowed->first) borrowed->first = object;
    if (place->device_type == kDLCPU) return true;
    if (!is_gpu(*place))
        return refuse("argument '%s' is on DLPack device type %d, which tilec cannot use", name,
                      (int)place->device_type);
    if (!is_gpu(borrowed->place)) {
        borrowed->first = object;
        borrowed->place = *place;
        borrowed->stream = described->stream;
    }
    if (described->stream == borrowed->stream || place->device_id != borrowed->place.device_id)
        return true;
    return refuse("the library of argument '%s' has another current stream than that of the "
                  "tensors before it",
                  name);
}

const DLTensor *borrow_tensor(Borrowed *borrowed, const char *name, PyObject *object,
                              bool written) {
    Described described = {0};
    if (!describe(borrowed, name, object, &described) ||
        !place_tensor(borrowed, name, object, &described))
        return NULL;
    if (written && described.read_only) {
        refuse("argument '%s' is written, but the tensor is read-only", name);
        return NULL;
    }
    borrowed->tensors[borrowed->count] = described.tensor;
    return &borrowed->tensors[borrowed->count++];
}
