// From Python's values to the options of a call of the library.
#include "python/native/native.h"

static bool number_fields(OptionTable *table) {
    bool stored = (table->numbers = PyDict_New());
    for (int i = 0; stored && table->fields[i].name; i++) {
        PyObject *number = PyLong_FromLong(i);
        stored = number && PyDict_SetItemString(table->numbers, table->fields[i].name, number) == 0;
        Py_XDECREF(number);
    }
    if (!stored) Py_CLEAR(table->numbers);
    return stored;
}

static bool set_field(void *options, Borrowed *borrowed, const Field *field, PyObject *value) {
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
    case TEXT: return (*(const char **)place = PyUnicode_AsUTF8AndSize(value, NULL));
    case I32: break;
    }
    long long whole = PyLong_AsLongLong(value);
    *(int32_t *)place = (int32_t)whole;
    return (!PyErr_Occurred() && whole == (int32_t)whole) ||
           refuse("'%s' must be a whole number of at most 32 bits, not %R", field->name, value);
}

bool set_options(OptionTable *table, void *options, Borrowed *borrowed, PyObject *names,
                 PyObject *values) {
    if (!table->numbers && !number_fields(table)) return false;
    Py_ssize_t count = PyTuple_Size(names);
    if (count < 0 || count > PyDict_Size(table->numbers) || count != PyTuple_Size(values))
        return refuse("%s takes a tuple of names, and a tuple with a value for each", table->call);
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *name = PyTuple_GetItem(names, i), *value = PyTuple_GetItem(values, i);
        if (value == Py_None) continue;
        PyObject *number = PyDict_GetItem(table->numbers, name);
        if (!number) return refuse("%s has no option %R", table->call, name);
        if (!set_field(options, borrowed, &table->fields[PyLong_AsLong(number)], value))
            return false;
    }
    return true;
}

// The tensors' library reuses the workspace only behind the work that is queued on this stream.
bool borrow_workspace(Borrowed *borrowed, PyObject *allocate, size_t bytes, void **workspace) {
    if (!bytes) return true;
    PyObject *made =
        PyObject_CallFunction(allocate, "OK", borrowed->first, (unsigned long long)bytes);
    if (!made) return false;
    borrowed->owned[borrowed->owned_count++] = made;
    const DLTensor *memory = borrow_tensor(borrowed, "workspace", made, true);
    if (memory) *workspace = (char *)memory->data + memory->byte_offset;
    return memory;
}
