// What an atomic returns or exchanges may hang on the order in which it was reached. Such a kernel
// is run in two opposite orders, and a tensor is judged only if both leave the same in all of it.
#include "ir/analysis/order.h"
#include "reference/interp_state.h"

#include <math.h>
#include <string.h>

bool interp_order_may_matter(const Kernel *kernel) {
    Order order = order_of(kernel);
    FOR_EACH_OP (op, &order.ops) {
        if (op->code == OP_ATOMIC) return true;
    }
    return false;
}

// `index` is in C order.
static char *address_of(const Store *store, int64_t index) {
    int64_t offset = 0;
    for (int axis = store->rank - 1; axis >= 0; index /= store->shape[axis--])
        offset += index % store->shape[axis] * store->strides[axis];
    return store->data + offset * elem_bytes(store->elem);
}

static Scalar value_at(const Store *store, int64_t index) {
    uint64_t bits = 0;
    memcpy(&bits, address_of(store, index), (size_t)elem_bytes(store->elem));
    return scalar_from_bits(store->elem, bits);
}

void interp_copy_outputs(Interp *in) {
    for (Store *store = in->stores; store < in->stores + in->kernel->memories.count; store++) {
        if (!store->slack) continue;
        const Store given = *store;
        size_t bytes = (size_t)elem_bytes(store->elem);
        store->data = arena_alloc(in->arena, (size_t)store->count * bytes);
        store->slack = NEW_ARRAY(in->arena, float, store->count);
        store->written = NULL;
        int64_t stride = 1;
        for (int axis = store->rank - 1; axis >= 0; stride *= store->shape[axis--])
            store->strides[axis] = stride;
        for (int64_t i = 0; i < store->count; i++)
            memcpy(address_of(store, i), address_of(&given, i), bytes);
    }
}

void interp_allow_any_order(Interp *in, const Interp *reversed) {
    for (int number = 0; number < in->kernel->memories.count; number++) {
        const Store *own = &in->stores[number], *other = &reversed->stores[number];
        bool differs = false;
        for (int64_t i = 0; own->slack && i < own->count && !differs; i++)
            differs = !interp_agrees(own->elem, value_at(own, i), own->slack[i] + other->slack[i],
                                     value_at(other, i));
        for (int64_t i = 0; differs && i < own->count; i++) own->slack[i] = INFINITY;
    }
}
