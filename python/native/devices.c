// Which of libtilec's devices runs the tensors of a DLPack device. The GIL guards all of this.
#include "python/native/native.h"

enum { MOST_GPUS = 256 };
static const char handle_name[] = "tilec simulator";

static struct {
    DLDevice place;
    tilec_device *device;
} gpus[MOST_GPUS];
static int gpu_count;
static tilec_device *simulator;
_Thread_local bool warnings_muted;

// An exception, as from a warning that is an error, stays pending until the call returns.
static void pass_on_report(void *context, tilec_report_kind kind, const char *text) {
    (void)context;
    if (kind == TILEC_REPORT_PROGRESS || (kind == TILEC_REPORT_WARNING && warnings_muted)) return;
    PyGILState_STATE state = PyGILState_Ensure();
    if (!PyErr_Occurred()) Py_XDECREF(PyObject_CallFunction(hooks.report, "iy", kind, text));
    PyGILState_Release(state);
}

// The end of a span must be told even if an exception is pending.
static void pass_on_compiling(void *context, bool finished) {
    (void)context;
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    Py_XDECREF(PyObject_CallFunction(hooks.compiling, "i", finished));
    if (type) PyErr_Restore(type, value, traceback);
    PyGILState_Release(state);
}

static tilec_device *open_device(const char *name, const char *const *options) {
    tilec_device *device;
    if (!succeeded(tilec_device_open(name, options, &device))) return NULL;
    tilec_device_listen(device, pass_on_report, NULL);
    tilec_device_watch_compiles(device, pass_on_compiling, NULL);
    return device;
}

tilec_device *device_for(DLDevice place) {
    if (place.device_type == kDLCPU) {
        if (!simulator) simulator = open_device("sim", NULL);
        return simulator;
    }
    for (int i = 0; i < gpu_count; i++)
        if (memcmp(&gpus[i].place, &place, sizeof place) == 0) return gpus[i].device;
    if (gpu_count == MOST_GPUS) {
        refuse("a process can use at most %d GPUs", MOST_GPUS);
        return NULL;
    }
    char name[32];
    snprintf(name, sizeof name, "%s:%d", place.device_type == kDLROCM ? "hip" : "cuda",
             place.device_id);
    tilec_device *device = open_device(name, NULL);
    if (!device) return NULL;
    gpus[gpu_count].place = place;
    return gpus[gpu_count++].device = device;
}

PyObject *open_simulator(PyObject *module, PyObject *options) {
    (void)module;
    const char **texts = option_array(options);
    tilec_device *device = texts ? open_device("sim", texts) : NULL;
    PyMem_Free(texts);
    return device ? PyCapsule_New(device, handle_name, NULL) : NULL;
}

PyObject *swap_simulator(PyObject *module, PyObject *handle) {
    (void)module;
    tilec_device *next = PyCapsule_GetPointer(handle, handle_name);
    tilec_device *previous = next ? device_for((DLDevice){kDLCPU, 0}) : NULL;
    if (!previous) return NULL;
    simulator = next;
    return PyCapsule_New(previous, handle_name, NULL);
}

PyObject *target_of(PyObject *module, PyObject *place) {
    (void)module;
    int type, index;
    if (!PyArg_ParseTuple(place, "ii", &type, &index)) return NULL;
    tilec_device *device = device_for((DLDevice){(DLDeviceType)type, index});
    return device ? PyUnicode_FromString(tilec_device_target(device)) : NULL;
}

PyObject *only_prepare(PyObject *module, PyObject *on) {
    (void)module;
    tilec_thread_only_prepare(on == Py_True);
    return Py_NewRef(Py_None);
}

PyObject *raise_pending_error(PyObject *module, PyObject *nothing) {
    (void)module, (void)nothing;
    for (int i = 0; i < gpu_count; i++)
        if (!succeeded(tilec_fmha_pending_error(gpus[i].device))) return NULL;
    return Py_NewRef(Py_None);
}
