// attention(pass, names, values, allocate[, own]): fills in tilec_fmha_options and runs a pass.
// If `allocate` is None, the inputs are checked and nothing runs. `own` is a dict of the arguments
// of the score and mask functions.
#include "python/native/native.h"

#define FIELD(name, kind) FIELD_OF(tilec_fmha_options, name, kind)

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
    FIELD(functions, TEXT),
    FIELD(score_mod, TEXT),
    FIELD(mask_mod, TEXT),
    FIELD(block_queries, I32),
    FIELD(block_keys, I32),
    FIELD(kv_num_blocks, READ),
    FIELD(kv_indices, READ),
    FIELD(full_kv_num_blocks, READ),
    FIELD(full_kv_indices, READ),
    FIELD(q_num_blocks, READ),
    FIELD(q_indices, READ),
    FIELD(full_q_num_blocks, READ),
    FIELD(full_q_indices, READ),
    {0},
};

static OptionTable table = {"attention", fields, NULL};

static bool set_function_arguments(tilec_fmha_options *options, Borrowed *borrowed, PyObject *own,
                                   tilec_argument *arguments) {
    if (!PyDict_Check(own) || PyDict_Size(own) > MOST_DECLARED)
        return refuse("the functions can have at most %d tensors and scalars", MOST_DECLARED);
    options->function_arguments = arguments;
    PyObject *key, *value;
    for (Py_ssize_t at = 0; PyDict_Next(own, &at, &key, &value);) {
        const char *name = PyUnicode_AsUTF8AndSize(key, NULL);
        if (!name) return false;
        arguments[options->function_argument_count++] =
            PyLong_Check(value) ? tilec_integer_argument(name, PyLong_AsLongLong(value))
            : PyFloat_Check(value)
                ? tilec_real_argument(name, PyFloat_AsDouble(value))
                : tilec_tensor_argument(name, borrow_tensor(borrowed, name, value, false));
        if (PyErr_Occurred()) return false;
    }
    return true;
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

static bool run_pass(tilec_fmha_options *options, Borrowed *borrowed, tilec_fmha_pass pass,
                     PyObject *allocate) {
    if (!(options->device = device_for(borrowed->place)) ||
        !succeeded(tilec_fmha_workspace(options, pass, &options->workspace_bytes)))
        return false;
    if (allocate == Py_None) return succeeded(tilec_fmha_pending_error(options->device));
    return borrow_workspace(borrowed, allocate, options->workspace_bytes, &options->workspace) &&
           queue_pass(options, pass, borrowed->stream);
}

PyObject *attention(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    if (count != 4 && count != 5)
        return PyErr_Format(PyExc_TypeError, "attention takes 4 or 5 arguments");
    tilec_fmha_pass pass = (tilec_fmha_pass)PyLong_AsLong(arguments[0]);
    if (PyErr_Occurred()) return NULL;
    tilec_fmha_options options = tilec_fmha_defaults(NULL);
    options.split_forward = options.fast_dropout = true;
    tilec_argument own[MOST_DECLARED];
    Borrowed borrowed;
    borrowed_start(&borrowed);
    bool done = set_options(&table, &options, &borrowed, arguments[1], arguments[2]) &&
                (count == 4 || set_function_arguments(&options, &borrowed, arguments[4], own)) &&
                run_pass(&options, &borrowed, pass, arguments[3]);
    borrowed_finish(&borrowed);
    return done ? Py_NewRef(Py_None) : NULL;
}
