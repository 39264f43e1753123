// The base of tilec.Kernel: one program, with a copy for each device on which it has run.
#include "python/native/native.h"

enum { MOST_AXES = 8 };

typedef struct Copy {
    struct Copy *next;
    tilec_device *device;
    tilec_kernel *kernel;
} Copy;

typedef struct {
    PyObject base;
    tilec_kernel *original;
    Copy *copies;
    PyObject *places; // from each argument's name to its number
    int count;
    const char *names[MOST_DECLARED];
    tilec_role roles[MOST_DECLARED];
} Kernel;

static bool read_outline(Kernel *self) {
    if (!(self->places = PyDict_New())) return false;
    for (; self->count < MOST_DECLARED; self->count++) {
        const char *name =
            tilec_kernel_argument(self->original, self->count, &self->roles[self->count]);
        if (!name) break;
        self->names[self->count] = name;
        PyObject *number = PyLong_FromLong(self->count);
        bool stored = number && PyDict_SetItemString(self->places, name, number) == 0;
        Py_XDECREF(number);
        if (!stored) return false;
    }
    return true;
}

static PyObject *kernel_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"program", "is_path", "options", NULL};
    const char *program;
    int is_path;
    PyObject *list;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "ypO", names, &program, &is_path, &list))
        return NULL;
    tilec_device *device = device_for((DLDevice){kDLCPU, 0});
    const char **options = device ? option_array(list) : NULL;
    Kernel *self = options ? (Kernel *)PyType_GenericAlloc(type, 0) : NULL;
    if (self) {
        tilec_error *error;
        WITHOUT_GIL(error, is_path
                               ? tilec_compile_file(device, program, options, &self->original)
                               : tilec_compile_string(device, program, options, &self->original));
        if (!succeeded(error) || !read_outline(self)) Py_CLEAR(self);
    }
    PyMem_Free(options);
    return (PyObject *)self;
}

static void kernel_free(PyObject *object) {
    Kernel *self = (Kernel *)object;
    for (Copy *copy = self->copies, *next; copy; copy = next) {
        next = copy->next;
        tilec_kernel_free(copy->kernel);
        PyMem_Free(copy);
    }
    tilec_kernel_free(self->original);
    Py_XDECREF(self->places);
    PyTypeObject *type = Py_TYPE(object);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
    Py_DECREF(type);
}

static tilec_kernel *kernel_on(Kernel *self, DLDevice place) {
    tilec_device *device = device_for(place);
    if (!device) return NULL;
    for (const Copy *copy = self->copies; copy; copy = copy->next)
        if (copy->device == device) return copy->kernel;
    Copy *copy = PyMem_Malloc(sizeof *copy);
    if (!copy) PyErr_NoMemory();
    if (!copy || !succeeded(tilec_kernel_copy(self->original, device, &copy->kernel))) {
        PyMem_Free(copy);
        return NULL;
    }
    copy->device = device;
    copy->next = self->copies;
    self->copies = copy;
    return copy->kernel;
}

// ---- Launching

typedef struct {
    Kernel *self;
    PyObject *values[MOST_DECLARED]; // owned; NULL where nothing is given
    tilec_argument arguments[MOST_ARGUMENTS];
    int count;
    Borrowed borrowed;
} Call;

// NumPy's booleans are no integers to Python, but their items are.
static bool read_boolean(PyObject *value, int64_t *integer) {
    PyObject *item = PyObject_CallMethod(value, "item", NULL);
    bool is_boolean = item && PyBool_Check(item);
    *integer = item == Py_True;
    Py_XDECREF(item);
    PyErr_Clear();
    return is_boolean;
}

static bool add_scalar(Call *call, const char *name, PyObject *value) {
    tilec_argument *argument = &call->arguments[call->count++];
    if (!PyFloat_CheckExact(value)) {
        *argument = tilec_integer_argument(name, PyLong_AsLongLong(value));
        if (!PyErr_Occurred()) return true;
        PyErr_Clear();
        if (read_boolean(value, &argument->integer)) return true;
    }
    *argument = tilec_real_argument(name, PyFloat_AsDouble(value));
    return !PyErr_Occurred() || refuse("'%s' must be a number, not %S", name, Py_TYPE(value));
}

static bool add_declared(Call *call, int index, PyObject *value) {
    const char *name = call->self->names[index];
    tilec_role role = call->self->roles[index];
    if (value == Py_None) return true;
    if (call->values[index]) return refuse("argument '%s' is given twice", name);
    call->values[index] = Py_NewRef(value);
    if (role == TILEC_ROLE_SCALAR) return add_scalar(call, name, value);
    const DLTensor *tensor = borrow_tensor(&call->borrowed, name, value, role != TILEC_ROLE_IN);
    call->arguments[call->count++] = tilec_tensor_argument(name, tensor);
    return tensor;
}

// libtilec knows the sizes, and says what the kernel takes if the name is none of them.
static bool add_size(Call *call, PyObject *key, PyObject *value) {
    const char *name = PyUnicode_AsUTF8AndSize(key, NULL);
    if (!name) return false;
    long long size = PyLong_AsLongLong(value);
    call->arguments[call->count++] =
        PyErr_Occurred() ? tilec_real_argument(name, 0) : tilec_integer_argument(name, size);
    PyErr_Clear();
    return true;
}

static bool add_given(Call *call, PyObject *positional, PyObject *keywords) {
    const Kernel *self = call->self;
    Py_ssize_t count = PyTuple_Size(positional);
    if (count > self->count)
        return refuse("'%s' takes %d arguments, not %zd", tilec_kernel_name(self->original),
                      self->count, count);
    for (int i = 0; i < count; i++)
        if (!add_declared(call, i, PyTuple_GetItem(positional, i))) return false;
    PyObject *key, *value;
    int sizes = 0;
    for (Py_ssize_t at = 0; keywords && PyDict_Next(keywords, &at, &key, &value);) {
        PyObject *place = PyDict_GetItem(self->places, key);
        if (!place && ++sizes > MOST_ARGUMENTS - MOST_DECLARED)
            return refuse("argument '%U' is one too many", key);
        if (!(place ? add_declared(call, (int)PyLong_AsLong(place), value)
                    : add_size(call, key, value)))
            return false;
    }
    return true;
}

static PyObject *shape_of(const tilec_output *output) {
    PyObject *shape = PyTuple_New(output->rank);
    for (int axis = 0; shape && axis < output->rank; axis++) {
        PyObject *size = PyLong_FromLongLong(output->shape[axis]);
        if (!size || PyTuple_SetItem(shape, axis, size) < 0) Py_CLEAR(shape);
    }
    return shape;
}

static bool add_output(Call *call, const tilec_output *output) {
    PyObject *shape = shape_of(output);
    PyObject *like = call->borrowed.first ? call->borrowed.first : Py_None;
    PyObject *tensor =
        shape ? PyObject_CallFunction(hooks.zeros, "ONs", like, shape, output->type) : NULL;
    if (!tensor) return false;
    long index = PyLong_AsLong(PyDict_GetItemString(call->self->places, output->name));
    bool added = add_declared(call, (int)index, tensor);
    Py_DECREF(tensor);
    return added;
}

static bool add_missing_outputs(Call *call, tilec_kernel *kernel) {
    bool any = false;
    for (int i = 0; i < call->self->count; i++)
        any |= call->self->roles[i] == TILEC_ROLE_OUT && !call->values[i];
    if (!any) return true;
    tilec_output outputs[MOST_DECLARED];
    int count;
    tilec_error *error;
    WITHOUT_GIL(error,
                tilec_missing_outputs(kernel, call->arguments, call->count, outputs, &count));
    if (!succeeded(error)) return false;
    for (int i = 0; i < count; i++)
        if (!add_output(call, &outputs[i])) return false;
    return true;
}

// None, the one `out` tensor, or a tuple of them.
static PyObject *outputs_of(const Call *call) {
    PyObject *outputs[MOST_DECLARED];
    int count = 0;
    for (int i = 0; i < call->self->count; i++)
        if (call->self->roles[i] == TILEC_ROLE_OUT && call->values[i])
            outputs[count++] = call->values[i];
    if (count < 2) return Py_NewRef(count ? outputs[0] : Py_None);
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) PyTuple_SetItem(tuple, i, Py_NewRef(outputs[i]));
    return tuple;
}

static PyObject *launch(Call *call, PyObject *positional, PyObject *keywords) {
    if (!add_given(call, positional, keywords)) return NULL;
    tilec_kernel *kernel = kernel_on(call->self, call->borrowed.place);
    if (!kernel || !add_missing_outputs(call, kernel)) return NULL;
    tilec_error *error;
    WITHOUT_GIL(error, tilec_launch(kernel, call->borrowed.stream, call->arguments, call->count));
    return succeeded(error) ? outputs_of(call) : NULL;
}

static PyObject *kernel_call(PyObject *object, PyObject *positional, PyObject *keywords) {
    Call call;
    call.self = (Kernel *)object;
    call.count = 0;
    memset(call.values, 0, sizeof call.values);
    borrowed_start(&call.borrowed);
    PyObject *result = launch(&call, positional, keywords);
    borrowed_finish(&call.borrowed);
    for (int i = 0; i < call.self->count; i++) Py_XDECREF(call.values[i]);
    return result;
}

// ---- Outputs, for tensors that have no memory

// A tensor is a tuple of its element type and its sizes.
static bool add_described(Call *call, const char *name, PyObject *value, int64_t *shape) {
    if (!PyTuple_Check(value)) return add_scalar(call, name, value);
    int rank = (int)PyTuple_Size(value) - 1;
    if (rank < 0 || rank > MOST_AXES) return refuse("argument '%s' has %d axes", name, rank);
    const char *type = PyUnicode_AsUTF8AndSize(PyTuple_GetItem(value, 0), NULL);
    for (int axis = 0; type && axis < rank; axis++)
        shape[axis] = PyLong_AsLongLong(PyTuple_GetItem(value, axis + 1));
    if (PyErr_Occurred()) return false;
    DLTensor *tensor = &call->borrowed.tensors[call->count];
    *tensor = tilec_tensor(device_for((DLDevice){kDLCPU, 0}), NULL, type, rank, shape);
    call->arguments[call->count++] = tilec_tensor_argument(name, tensor);
    return true;
}

// From a dict of arguments to one of the `out` tensors that they lack, as (type, shape).
static PyObject *kernel_missing_outputs(PyObject *object, PyObject *given) {
    if (!PyDict_Check(given) || PyDict_Size(given) > MOST_ARGUMENTS)
        return PyErr_Format(PyExc_TypeError, "expected a dict of at most %d", MOST_ARGUMENTS);
    Call call;
    call.count = 0;
    int64_t shapes[MOST_ARGUMENTS][MOST_AXES];
    PyObject *key, *value;
    for (Py_ssize_t at = 0; PyDict_Next(given, &at, &key, &value);) {
        const char *name = PyUnicode_AsUTF8AndSize(key, NULL);
        if (!name || !add_described(&call, name, value, shapes[call.count])) return NULL;
    }
    tilec_kernel *kernel = kernel_on((Kernel *)object, (DLDevice){kDLCPU, 0});
    if (!kernel) return NULL;
    tilec_output outputs[MOST_DECLARED];
    int count;
    tilec_error *error;
    WITHOUT_GIL(error, tilec_missing_outputs(kernel, call.arguments, call.count, outputs, &count));
    PyObject *missing = succeeded(error) ? PyDict_New() : NULL;
    for (int i = 0; missing && i < count; i++) {
        PyObject *output = Py_BuildValue("sN", outputs[i].type, shape_of(&outputs[i]));
        if (!output || PyDict_SetItemString(missing, outputs[i].name, output) < 0)
            Py_CLEAR(missing);
        Py_XDECREF(output);
    }
    return missing;
}

// ---- The rest of the type

static PyObject *kernel_emit(PyObject *object, PyObject *arguments) {
    const char *format;
    if (!PyArg_ParseTuple(arguments, "s", &format)) return NULL;
    tilec_kernel *kernel = kernel_on((Kernel *)object, (DLDevice){kDLCPU, 0});
    if (!kernel) return NULL;
    char *bytes = NULL;
    size_t size;
    tilec_error *error;
    WITHOUT_GIL(error, tilec_emit(kernel, format, &bytes, &size));
    PyObject *result = succeeded(error) ? PyBytes_FromStringAndSize(bytes, (Py_ssize_t)size) : NULL;
    free(bytes);
    return result;
}

static PyObject *kernel_name(PyObject *object, void *context) {
    (void)context;
    return PyUnicode_FromString(tilec_kernel_name(((Kernel *)object)->original));
}

static PyObject *kernel_arguments(PyObject *object, void *context) {
    (void)context;
    return PySequence_Tuple(((Kernel *)object)->places);
}

// (role, the names of its axes)
static PyObject *kernel_declaration(PyObject *object, PyObject *name) {
    const Kernel *self = (Kernel *)object;
    PyObject *place = PyObject_GetItem(self->places, name);
    if (!place) return NULL;
    int index = (int)PyLong_AsLong(place), rank = 0;
    Py_DECREF(place);
    while (tilec_kernel_axis_name(self->original, index, rank)) rank++;
    PyObject *axes = PyTuple_New(rank);
    for (int axis = 0; axes && axis < rank; axis++) {
        PyObject *size = PyUnicode_FromString(tilec_kernel_axis_name(self->original, index, axis));
        if (!size || PyTuple_SetItem(axes, axis, size) < 0) Py_CLEAR(axes);
    }
    return Py_BuildValue("iN", (int)self->roles[index], axes);
}

static PyMethodDef methods[] = {
    {"_emit", kernel_emit, METH_VARARGS, NULL},
    {"_missing_outputs", kernel_missing_outputs, METH_O, NULL},
    {"_declaration", kernel_declaration, METH_O, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {"name", kernel_name, NULL, "The kernel's name in its source.", NULL},
    {"arguments", kernel_arguments, NULL, "The names of its arguments, in order.", NULL},
    {0},
};

static PyType_Slot slots[] = {{Py_tp_new, kernel_new},    {Py_tp_dealloc, kernel_free},
                              {Py_tp_call, kernel_call},  {Py_tp_methods, methods},
                              {Py_tp_getset, properties}, {0}};

PyType_Spec kernel_spec = {"tilec._native.Kernel", sizeof(Kernel), 0,
                           Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
