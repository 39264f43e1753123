// The module, and the way from libtilec's errors to exceptions.
#include "python/native/native.h"

Hooks hooks;

static void raise_error(tilec_error_kind kind, PyObject *message, PyObject *cause) {
    PyObject *error = message ? PyObject_CallFunction(hooks.error_for, "iO", kind, message) : NULL;
    Py_XDECREF(message);
    if (!error) return;
    if (cause) PyException_SetCause(error, Py_NewRef(cause));
    PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_DECREF(error);
}

bool succeeded(tilec_error *error) {
    if (!error) return !PyErr_Occurred();
    PyErr_Clear();
    const char *text = tilec_error_message(error);
    raise_error(tilec_error_get_kind(error),
                PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace"), NULL);
    tilec_error_free(error);
    return false;
}

bool refuse(const char *format, ...) {
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) return false;
    PyObject *type, *cause, *traceback;
    PyErr_Fetch(&type, &cause, &traceback);
    PyErr_NormalizeException(&type, &cause, &traceback);
    va_list arguments;
    va_start(arguments, format);
    raise_error(TILEC_ERROR_ARGUMENT, PyUnicode_FromFormatV(format, arguments), cause);
    va_end(arguments);
    Py_XDECREF(type);
    Py_XDECREF(cause);
    Py_XDECREF(traceback);
    return false;
}

const char **option_array(PyObject *list) {
    Py_ssize_t count = PyList_Size(list);
    if (count < 0) return NULL;
    const char **options = PyMem_Calloc((size_t)count + 1, sizeof *options);
    if (!options) PyErr_NoMemory();
    for (Py_ssize_t i = 0; options && i < count; i++) {
        if (PyArg_Parse(PyList_GetItem(list, i), "y", &options[i])) continue;
        PyMem_Free(options);
        options = NULL;
    }
    return options;
}

static PyObject *version(PyObject *module, PyObject *nothing) {
    (void)module, (void)nothing;
    return PyUnicode_FromString(tilec_version());
}

static bool import_hook(PyObject **hook, const char *module_name, const char *name) {
    PyObject *module = PyImport_ImportModule(module_name);
    *hook = module ? PyObject_GetAttrString(module, name) : NULL;
    Py_XDECREF(module);
    return *hook;
}

static PyMethodDef functions[] = {
    {"version", version, METH_NOARGS, NULL},
    {"open_simulator", open_simulator, METH_O, NULL},
    {"target_of", target_of, METH_VARARGS, NULL},
    {"only_prepare", only_prepare, METH_O, NULL},
    {"swap_simulator", swap_simulator, METH_O, NULL},
    {"raise_pending_error", raise_pending_error, METH_NOARGS, NULL},
    {"link_gate", link_gate, METH_VARARGS, NULL},
    {"decline_alike", decline_alike, METH_O, NULL},
    {"take_repeats", take_repeats, METH_O, NULL},
    {"forget_declines", forget_declines, METH_NOARGS, NULL},
    {"attention", (PyCFunction)(void (*)(void))attention, METH_FASTCALL, NULL},
    {"gemm", (PyCFunction)(void (*)(void))gemm, METH_FASTCALL, NULL},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tilec._native", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void) {
    if (!import_hook(&hooks.error_for, "tilec._errors", "error_for") ||
        !import_hook(&hooks.compiling, "tilec._stalls", "on_compiling") ||
        !import_hook(&hooks.report, "tilec._errors", "report") ||
        !import_hook(&hooks.export_tensor, "tilec._tensors", "export") ||
        !import_hook(&hooks.check_type, "tilec._tensors", "check_type") ||
        !import_hook(&hooks.zeros, "tilec._tensors", "zeros") || !tensors_initialise())
        return NULL;
    PyObject *module = PyModule_Create(&definition);
    PyObject *kernel_type = module ? PyType_FromSpec(&kernel_spec) : NULL;
    if (!kernel_type || PyModule_AddObjectRef(module, "Kernel", kernel_type) < 0) Py_CLEAR(module);
    Py_XDECREF(kernel_type);
    return module;
}
