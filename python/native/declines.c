// The kinds of call that Python has left to PyTorch, and how often each came again.
// PyTorch's threads look here without the GIL. A collision only leaves one more call to PyTorch.
#include "python/native/native.h"

#include <stdatomic.h>

enum { ROUTE_BITS = 10, ROUTES = 1 << ROUTE_BITS, SLOT_BITS = 12, SLOTS = 1 << SLOT_BITS };

// Each holds a signature, with the number of its line in the report as its low bits.
static _Atomic uint64_t slots[SLOTS];
static _Atomic uint64_t repeats[ROUTES];

_Thread_local uint64_t signature_in_python;

static _Atomic uint64_t *slot_of(uint64_t signature) {
    return &slots[signature >> (64 - SLOT_BITS)];
}

bool declined_before(uint64_t signature) {
    uint64_t held = *slot_of(signature);
    if (!held || held >> ROUTE_BITS != signature >> ROUTE_BITS) return false;
    repeats[held % ROUTES]++;
    return true;
}

PyObject *decline_alike(PyObject *module, PyObject *number) {
    (void)module;
    size_t route = PyLong_AsSize_t(number);
    if (PyErr_Occurred()) return NULL;
    if (signature_in_python && route < ROUTES)
        *slot_of(signature_in_python) = signature_in_python >> ROUTE_BITS << ROUTE_BITS | route;
    return Py_NewRef(Py_None);
}

PyObject *take_repeats(PyObject *module, PyObject *number) {
    (void)module;
    size_t route = PyLong_AsSize_t(number);
    if (PyErr_Occurred()) return NULL;
    return PyLong_FromUnsignedLongLong(route < ROUTES ? atomic_exchange(&repeats[route], 0) : 0);
}

PyObject *forget_declines(PyObject *module, PyObject *nothing) {
    (void)module, (void)nothing;
    for (int i = 0; i < SLOTS; i++) atomic_store_explicit(&slots[i], 0, memory_order_relaxed);
    return Py_NewRef(Py_None);
}
