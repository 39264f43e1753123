// tilec._native: the part of the Python package that is on a launch's path. It uses only tilec.h
// and Python's stable ABI, so one build serves every Python from 3.10 on.
//
// A function that returns false or NULL has set a Python exception.
#ifndef TILEC_PYTHON_NATIVE_H
#define TILEC_PYTHON_NATIVE_H

#define Py_LIMITED_API 0x030A0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "runtime/tilec.h"

// A kernel's arguments and its run-time sizes, together.
enum { MOST_ARGUMENTS = 128, MOST_DECLARED = MOST_ARGUMENTS / 2 };

// ---- module.c

// What the package's Python side provides.
typedef struct {
    PyObject *error_for, *report, *export_tensor, *check_type, *zeros, *compiling;
} Hooks;
extern Hooks hooks;

// Frees `error`, which may be NULL. Also fails for an exception that a report has raised.
bool succeeded(tilec_error *error);
// Raises the package's ArgumentError, with any pending exception as its cause.
bool refuse(const char *format, ...);
// A NULL-terminated array of the texts of a list of bytes. Release it with PyMem_Free.
const char **option_array(PyObject *list);

// Compiling and simulating take seconds, and a GPU's full queue blocks.
#define WITHOUT_GIL(error, call)                                                                   \
    do {                                                                                           \
        PyThreadState *thread = PyEval_SaveThread();                                               \
        (error) = (call);                                                                          \
        PyEval_RestoreThread(thread);                                                              \
    } while (0)

// ---- devices.c. No device is ever closed: kernels and captured graphs may outlive any owner.

// While it is set, the compiler's warnings are dropped.
extern _Thread_local bool warnings_muted;

tilec_device *device_for(DLDevice place);
PyObject *open_simulator(PyObject *module, PyObject *options);
PyObject *swap_simulator(PyObject *module, PyObject *handle);
PyObject *target_of(PyObject *module, PyObject *place);
PyObject *only_prepare(PyObject *module, PyObject *on);
PyObject *raise_pending_error(PyObject *module, PyObject *nothing);

// ---- tensors.c

// The tensors of one launch, and where it runs.
typedef struct {
    DLTensor tensors[MOST_ARGUMENTS];
    PyObject *owned[MOST_ARGUMENTS]; // keep exported tensors and the workspace alive
    int count, owned_count;
    PyObject *first; // borrowed; new tensors are of its library and on its device
    DLDevice place;
    tilec_stream stream;
} Borrowed;

bool tensors_initialise(void);
void borrowed_start(Borrowed *borrowed);
// `object` must outlive `borrowed`.
const DLTensor *borrow_tensor(Borrowed *borrowed, const char *name, PyObject *object, bool written);
void borrowed_finish(Borrowed *borrowed);

// ---- options.c

typedef enum { READ, WRITTEN, REAL, FLAG, I32, TEXT } FieldKind;

typedef struct {
    const char *name;
    size_t offset;
    FieldKind kind;
} Field;

#define FIELD_OF(type, name, kind)                                                                 \
    { #name, offsetof(type, name), kind }

typedef struct {
    const char *call;
    const Field *fields; // up to one with no name
    PyObject *numbers;   // of the fields, by name; made at the first call
} OptionTable;

// `names` and `values` are tuples. A value of None leaves its option at the default.
bool set_options(OptionTable *table, void *options, Borrowed *borrowed, PyObject *names,
                 PyObject *values);
// `allocate(like, bytes)` makes it.
bool borrow_workspace(Borrowed *borrowed, PyObject *allocate, size_t bytes, void **workspace);

// ---- declines.c and gate.c

// Of the call that the gate has passed to Python on this thread, or 0.
extern _Thread_local uint64_t signature_in_python;

// If so, the call is counted.
bool declined_before(uint64_t signature);
PyObject *decline_alike(PyObject *module, PyObject *number);
PyObject *take_repeats(PyObject *module, PyObject *number);
PyObject *forget_declines(PyObject *module, PyObject *nothing);
// link_gate(PyTorch's functions, the keys of the kernel in Python, least work): its address.
PyObject *link_gate(PyObject *module, PyObject *arguments);

// ---- kernel.c, attention.c and gemm.c

extern PyType_Spec kernel_spec;
PyObject *attention(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
PyObject *gemm(PyObject *module, PyObject *const *arguments, Py_ssize_t count);

#endif
