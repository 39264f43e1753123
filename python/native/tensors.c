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

static PyObject *table_attribute;

bool tensors_initialise(void) {
    return (table_attribute = PyUnicode_InternFromString("__dlpack_c_exchange_api__"));
}

void borrowed_start(Borrowed *borrowed) {
    borrowed->count = borrowed->capsule_count = 0;
    borrowed->first = NULL;
    borrowed->place = (DLDevice){kDLCPU, 0};
    borrowed->stream = NULL;
}

void borrowed_finish(Borrowed *borrowed) {
    // A capsule's destructor may run Python, which must not find an exception pending.
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    for (int i = 0; i < borrowed->capsule_count; i++) Py_DECREF(borrowed->capsules[i]);
    PyErr_Restore(type, value, traceback);
}

static bool is_gpu(DLDevice place) {
    return place.device_type == kDLROCM || place.device_type == kDLCUDA;
}

static const ExchangeTable *exchange_table(PyObject *object) {
    PyObject *capsule = PyObject_GetAttr((PyObject *)Py_TYPE(object), table_attribute);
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
    borrowed->capsules[borrowed->capsule_count++] = exported;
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

// PyTorch describes a lazily negated view, the imaginary part of a conjugate, without its sign.
// Such a view never has a stride of 1, which spares most tensors the question.
static bool hides_negation(PyObject *object, const DLTensor *tensor) {
    if (tensor->ndim && (!tensor->strides || tensor->strides[tensor->ndim - 1] == 1)) return false;
    PyObject *answer = PyObject_CallMethod(object, "is_neg", NULL);
    bool negated = answer == Py_True;
    Py_XDECREF(answer);
    PyErr_Clear();
    return negated;
}

static bool describe(Borrowed *borrowed, const char *name, PyObject *object, Described *described) {
    const ExchangeTable *table = exchange_table(object);
    if (table ? describe_by_table(table, object, described)
              : describe_by_capsule(borrowed, object, described))
        return !hides_negation(object, &described->tensor) ||
               refuse("argument '%s' is a negated view: call resolve_neg() on it", name);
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
