// gemm(names, values, allocate): fills in tilec_gemm_options and queues the product.
#include "python/native/native.h"

#define FIELD(name, kind) FIELD_OF(tilec_gemm_options, name, kind)

static const Field fields[] = {
    FIELD(a, READ),
    FIELD(b, READ),
    FIELD(c, WRITTEN),
    FIELD(bias, READ),
    FIELD(format, I32),
    FIELD(scales, READ),
    FIELD(zeros, READ),
    FIELD(g_idx, READ),
    FIELD(group, I32),
    FIELD(method, I32),
    {0},
};

static OptionTable table = {"gemm", fields, NULL};

static bool run_product(tilec_gemm_options *options, Borrowed *borrowed, PyObject *allocate) {
    if (!(options->device = device_for(borrowed->place)) ||
        !succeeded(tilec_gemm_workspace(options, &options->workspace_bytes)) ||
        !borrow_workspace(borrowed, allocate, options->workspace_bytes, &options->workspace))
        return false;
    tilec_error *error;
    warnings_muted = true; // they advise on the kernels' source, which is not the caller's
    WITHOUT_GIL(error, tilec_gemm(options, borrowed->stream));
    warnings_muted = false;
    return succeeded(error);
}

PyObject *gemm(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    if (count != 3) return PyErr_Format(PyExc_TypeError, "gemm takes 3 arguments");
    tilec_gemm_options options = tilec_gemm_defaults(NULL);
    Borrowed borrowed;
    borrowed_start(&borrowed);
    bool done = set_options(&table, &options, &borrowed, arguments[0], arguments[1]) &&
                run_product(&options, &borrowed, arguments[2]);
    borrowed_finish(&borrowed);
    return done ? Py_NewRef(Py_None) : NULL;
}
