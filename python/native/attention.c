// attention(pass, names, values, allocate): fills in tilec_fmha_options and runs a pass.
// A value of None leaves its option at the default. `allocate(like, bytes)` makes the workspace;
// if it is None, the inputs are checked and nothing runs.
#include "python/native/native.h"

typedef enum { READ, WRITTEN, REAL, FLAG, I32 } FieldKind;

typedef struct {
    const char *name;
    size_t offset;
    FieldKind kind;
} Field;

#define FIELD(name, kind)                                                                          \
    { #name, offsetof(tilec_fmha_options, name), kind }

// The backward pass reads `o` and `lse`, but they are always tensors that the package has made.
static const Field fields[] = {
    FIELD(q, READ),
    FIELD(k, READ),
    FIELD(v, READ),
    FIELD(o, WRITTEN),
    FIELD(lse, WRITTEN),
    FIELD(layout, I32),
    FIELD(scale, REAL),
    FIELD(cu_seqlens_q, READ),
    FIELD(cu_seqlens_k, READ),
    FIELD(max_seqlen_q, I32),
    FIELD(max_seqlen_k, I32),
    FIELD(causal, FLAG),
    FIELD(top_left, FLAG),
    FIELD(window_left, I32),
    FIELD(window_right, I32),
    FIELD(bias, READ),
    FIELD(mask, READ),
    FIELD(alibi_slopes, READ),
    FIELD(sinks, READ),
    FIELD(softcap, REAL),
    FIELD(dropout_p, REAL),
    {"seed", offsetof(tilec_fmha_options, seed_tensor), READ},
    FIELD(dropout_mask, WRITTEN),
    FIELD(cache_seqlens, READ),
    FIELD(block_table, READ),
    FIELD(splits, I32),
    FIELD(dout, READ),
    FIELD(dlse, READ),
    FIELD(dq, WRITTEN),
    FIELD(dk, WRITTEN),
    FIELD(dv, WRITTEN),
    FIELD(dbias, WRITTEN),
    FIELD(dsinks, WRITTEN),
    FIELD(atomic, FLAG),
};
enum { FIELD_COUNT = sizeof fields / sizeof *fields };

static PyObject *field_numbers; // by name

bool attention_initialise(void) {
    bool stored = (field_numbers = PyDict_New());
    for (int i = 0; stored && i < FIELD_COUNT; i++) {
        PyObject *number = PyLong_FromLong(i);
        stored = number && PyDict_SetItemString(field_numbers, fields[i].name, number) == 0;
        Py_XDECREF(number);
    }
    return stored;
}

static bool set_field(tilec_fmha_options *options, Borrowed *borrowed, const Field *field,
                      PyObject *value) {
    void *place = (char *)options + field->offset;
    switch (field->kind) {
    case READ:
    case WRITTEN:
        return (*(const DLTensor **)place =
                    borrow_tensor(borrowed, field->name, value, field->kind == WRITTEN));
    case REAL:
        *(double *)place = PyFloat_AsDouble(value);
        return (!PyErr_Occurred() && !isnan(*(double *)place)) ||
               refuse("'%s' must be a number, not %R", field->name, value);
    case FLAG: *(bool *)place = PyObject_IsTrue(value); return !PyErr_Occurred();
    case I32: break;
    }
    long long whole = PyLong_AsLongLong(value);
    *(int32_t *)place = (int32_t)whole;
    return (!PyErr_Occurred() && whole == (int32_t)whole) ||
           refuse("'%s' must be a whole number of at most 32 bits, not %R", field->name, value);
}

static bool set_fields(tilec_fmha_options *options, Borrowed *borrowed, PyObject *names,
                       PyObject *values) {
    Py_ssize_t count = PyTuple_Size(names);
    if (count < 0 || count > FIELD_COUNT || count != PyTuple_Size(values))
        return refuse("attention takes a tuple of names, and a tuple with a value for each");
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *name = PyTuple_GetItem(names, i), *value = PyTuple_GetItem(values, i);
        if (value == Py_None) continue;
        PyObject *number = PyDict_GetItem(field_numbers, name);
        if (!number) return refuse("attention has no option %R", name);
        if (!set_field(options, borrowed, &fields[PyLong_AsLong(number)], value)) return false;
    }
    return (options->device = device_for(borrowed->place));
}

static bool queue_pass(const tilec_fmha_options *options, tilec_fmha_pass pass,
                       tilec_stream stream) {
    tilec_error *error;
    warnings_muted = true; // they advise on the kernels' source, which is not the caller's
    WITHOUT_GIL(error, pass == TILEC_FMHA_FORWARD    ? tilec_fmha_forward(options, stream)
                       : pass == TILEC_FMHA_BACKWARD ? tilec_fmha_backward(options, stream)
                                                     : tilec_fmha_decode(options, stream));
    warnings_muted = false;
    return succeeded(error);
}

// The tensors' library reuses the workspace only behind the work that is queued on this stream.
static bool run_pass(tilec_fmha_options *options, Borrowed *borrowed, tilec_fmha_pass pass,
                     PyObject *allocate) {
    if (!succeeded(tilec_fmha_workspace(options, pass, &options->workspace_bytes))) return false;
    if (allocate == Py_None) return succeeded(tilec_fmha_pending_error(options->device));
    if (!options->workspace_bytes) return queue_pass(options, pass, borrowed->stream);
    PyObject *workspace = PyObject_CallFunction(allocate, "OK", borrowed->first,
                                                (unsigned long long)options->workspace_bytes);
    const DLTensor *memory =
        workspace ? borrow_tensor(borrowed, "workspace", workspace, true) : NULL;
    if (memory) options->workspace = (char *)memory->data + memory->byte_offset;
    bool queued = memory && queue_pass(options, pass, borrowed->stream);
    Py_XDECREF(workspace);
    return queued;
}

PyObject *attention(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    if (count != 4) return PyErr_Format(PyExc_TypeError, "attention takes 4 arguments");
    tilec_fmha_pass pass = (tilec_fmha_pass)PyLong_AsLong(arguments[0]);
    if (PyErr_Occurred()) return NULL;
    tilec_fmha_options options = tilec_fmha_defaults(NULL);
    options.split_forward = options.fast_dropout = true;
    Borrowed borrowed;
    borrowed_start(&borrowed);
    bool done = set_fields(&options, &borrowed, arguments[1], arguments[2]) &&
                run_pass(&options, &borrowed, pass, arguments[3]);
    borrowed_finish(&borrowed);
    return done ? Py_NewRef(Py_None) : NULL;
}
