// A kernel for PyTorch's scaled_dot_product_attention that stands before the one in Python. It
// sends a call like one that was declined straight to PyTorch's own. tilec/_gate.py registers it.
//
// PyTorch's stable C interface cannot pass a call on, so that takes one function of C++. Its symbol
// fixes its parameters, whose layouts are below. Its exceptions unwind through this file.
#include "python/native/native.h"

typedef struct {
    void *impl;
} Tensor;

typedef struct {
    Tensor value;
    bool present;
} OptionalTensor;

typedef struct {
    double value;
    bool present;
} OptionalReal;

// C++ returns a Tensor through memory, which C does only for a larger struct.
typedef struct {
    Tensor value;
    void *unwritten[2];
} ReturnedTensor;

// The operator's arguments as StableIValues, a word each. The kernel owns all that they point to.
typedef struct {
    _Alignas(8) Tensor *q, *k, *v, **mask;
    double dropout_p;
    _Alignas(8) bool causal;
    double *scale;
    _Alignas(8) bool grouped;
} Arguments;

// In the order of _FUNCTIONS in _gate.py. The stable ones return 0 for success.
typedef struct {
    int32_t (*dim)(const Tensor *, int64_t *);
    int32_t (*sizes)(const Tensor *, int64_t **);
    int32_t (*dtype)(const Tensor *, int32_t *);
    int32_t (*device_type)(const Tensor *, int32_t *);
    int32_t (*device_index)(const Tensor *, int32_t *);
    int32_t (*new_tensor)(Tensor **);
    int32_t (*delete_tensor)(Tensor *);
    void (*delete_word)(void *);
    ReturnedTensor (*redispatch)(uint64_t keys, const Tensor *q, const Tensor *k, const Tensor *v,
                                 const OptionalTensor *mask, double dropout_p, bool causal,
                                 OptionalReal scale, bool grouped);
} TorchFunctions;

// With no dispatch key, an operator runs its composite kernel.
enum { PYTORCHS_KEYS = 0 };

static TorchFunctions torch;
static uint64_t pythons_keys;
static double least_work; // multiply-adds in Q K^T

static uint64_t mixed(uint64_t hash, int64_t value) {
    return (hash ^ hash >> 32 ^ (uint64_t)value) * UINT64_C(0x9E3779B97F4A7C15);
}

typedef struct {
    int64_t rank, *sizes;
    int32_t dtype;
} Description;

static bool describe(const Tensor *tensor, Description *out) {
    return !torch.dim(tensor, &out->rank) && !torch.sizes(tensor, &out->sizes) &&
           !torch.dtype(tensor, &out->dtype);
}

static bool is_small(const Description *q, const Description *k) {
    if (k->rank < 2) return false;
    double work = (double)k->sizes[k->rank - 2];
    for (int axis = 0; axis < q->rank; axis++) work *= (double)q->sizes[axis];
    return work < least_work;
}

// A hash of the device, the types, the sizes and the switches, or 0 if one is unknown. Small calls
// differ only by their queries' device and type, since generation has new sizes at each step.
static uint64_t signature_of(const Arguments *call) {
    Description tensors[4] = {0};
    int32_t type, index;
    if (torch.device_type(call->q, &type) || torch.device_index(call->q, &index) ||
        !describe(call->q, &tensors[0]) || !describe(call->k, &tensors[1]))
        return 0;
    uint64_t hash = mixed(mixed(mixed(1, type), index), tensors[0].dtype);
    if (is_small(&tensors[0], &tensors[1])) return hash;
    if (!describe(call->v, &tensors[2]) || (call->mask && !describe(*call->mask, &tensors[3])))
        return 0;
    for (const Description *each = tensors; each < tensors + 4; each++) {
        hash = mixed(mixed(hash, each->rank), each->dtype);
        for (int axis = 0; axis < each->rank; axis++) hash = mixed(hash, each->sizes[axis]);
    }
    return mixed(hash, (call->dropout_p > 0) + 2 * call->causal + 4 * call->grouped);
}

static void release(const Arguments *call) {
    signature_in_python = 0;
    torch.delete_tensor(call->q);
    torch.delete_tensor(call->k);
    torch.delete_tensor(call->v);
    if (call->mask) torch.delete_tensor(*call->mask);
    torch.delete_word((void *)call->mask);
    torch.delete_word(call->scale);
}

static void gate(void *stack, uint64_t argument_count, uint64_t result_count) {
    (void)argument_count, (void)result_count;
    __attribute__((cleanup(release))) Arguments call = *(Arguments *)stack;
    uint64_t signature = signature_of(&call);
    bool declined = declined_before(signature);
    signature_in_python = declined ? 0 : signature;
    OptionalTensor mask = {call.mask ? **call.mask : (Tensor){0}, call.mask != NULL};
    OptionalReal scale = {call.scale ? *call.scale : 0, call.scale != NULL};
    ReturnedTensor result =
        torch.redispatch(declined ? PYTORCHS_KEYS : pythons_keys, call.q, call.k, call.v, &mask,
                         call.dropout_p, call.causal, scale, call.grouped);
    Tensor **returned = stack;
    if (torch.new_tensor(returned)) Py_FatalError("tilec: no memory for a tensor's handle");
    **returned = result.value;
}

PyObject *link_gate(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *addresses;
    Py_ssize_t bytes;
    unsigned long long keys;
    if (!PyArg_ParseTuple(arguments, "y#Kd", &addresses, &bytes, &keys, &least_work)) return NULL;
    if (bytes != sizeof torch) return PyErr_Format(PyExc_ValueError, "other functions are needed");
    memcpy(&torch, addresses, sizeof torch);
    pythons_keys = keys;
    return PyLong_FromSize_t((uintptr_t)gate);
}
