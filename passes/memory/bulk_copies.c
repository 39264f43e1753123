// Makes bulk copies of the asynchronous ones that fill a matrix with a plain box of their tensor.
// Their batches are counted apart from the others', so a pipeline may wait for both kinds.
#include "passes/memory/bulk_copies.h"

#include "ir/groups.h"
#include "ir/rewrite.h"
#include "ir/tensor_maps.h"
#include "passes/layouts/blocked.h"
#include "passes/memory/lds.h"
#include "passes/pass.h"
#include "support/basics.h"

enum { MOST_ARGUMENT_BYTES = 4096 }; // of a launch

// The chip checks against the tensor's own edges, and no others.
static bool has_plain_bounds(const Kernel *kernel, const Op *load, int axis) {
    Op *low = AXIS_ARG(load, axis, AXIS_LOW), *high = AXIS_ARG(load, axis, AXIS_HIGH);
    const Op *size = kernel->arguments.items[op_memory(load)->argument].shape[axis];
    return (!low || is_integer_constant(low, 0)) && (!high || op_is_same_expression(high, size));
}

static bool fills_whole_buffer(const Op *store) {
    const Memory *buffer = op_memory(store);
    bool whole = !store->args[ACCESS_GUARD] && type_same_shape(access_type(store), buffer->type);
    for (int axis = 0; axis < 2; axis++)
        whole &= op_indexing(store)->tile_axis[axis] == axis &&
                 is_integer_constant(AXIS_ARG(store, axis, AXIS_START), 0) &&
                 !AXIS_ARG(store, axis, AXIS_LOW) && !AXIS_ARG(store, axis, AXIS_HIGH) &&
                 !AXIS_ARG(store, axis, AXIS_GATHER);
    return whole;
}

int bulk_row_axis(const Kernel *kernel, const Op *store) {
    const Memory *buffer = op_memory(store);
    const Op *load = store->args[ACCESS_VALUE];
    if (!op_async(store) || elem_bytes(buffer->type.elem) > 2 || !matrix_row_bytes(buffer) ||
        !fills_whole_buffer(store) ||
        copy_length(kernel, store) * elem_bytes(buffer->type.elem) != VECTOR_BYTES ||
        buffer->versions > MOST_BULK_VERSIONS || op_indexing(load)->rank > MAX_MAPPED_RANK)
        return NO_AXIS;
    int rows = NO_AXIS, across = 1 - buffer->layout->inner;
    for (int axis = 0; axis < op_indexing(load)->rank; axis++) {
        int along = op_indexing(load)->tile_axis[axis];
        if (AXIS_ARG(load, axis, AXIS_GATHER) ||
            (along != NO_AXIS && !has_plain_bounds(kernel, load, axis)))
            return NO_AXIS;
        if (along == across) rows = axis;
    }
    return buffer->type.shape[across] <= MAX_MAPPED_ROWS ? rows : NO_AXIS;
}

// By pipeline.
typedef struct {
    bool plain, bulk;
} Kinds;

static Op *visit(Builder *b, Op *op, void *context) {
    if (op->code != OP_COMMIT_COPIES && op->code != OP_WAIT_COPIES) return NULL;
    const Kinds *kinds = (const Kinds *)context + op_pipeline(op);
    if (kinds->plain && kinds->bulk) build_copy(b, op);
    op_set_bulk(op, kinds->bulk);
    return NULL;
}

static bool has_room(const Kernel *kernel) {
    int bytes = (MAX_TENSOR_MAPS + 1) * TENSOR_MAP_BYTES + 4 * kernel->sizes.count;
    for (int i = 0; i < kernel->arguments.count; i++)
        bytes += 8 + 8 * kernel->arguments.items[i].rank;
    return bytes <= MOST_ARGUMENT_BYTES &&
           kernel->lds_bytes + BATCH_RING_BYTES <= kernel->target->lds_bytes;
}

bool choose_bulk_copies(Kernel *kernel, Diagnostics *diags) {
    (void)diags;
    if (!kernel->target->family->copies_in_bulk || kernel->plain_arguments ||
        kernel->prints.count || !has_room(kernel))
        return true;
    Order order = order_of(kernel);
    int pipelines = 0;
    FOR_EACH_OP (op, &order.ops) {
        pipelines = max_int(pipelines, op_async(op) ? op_memory(op)->pipeline : op_pipeline(op));
    }
    Kinds *kinds = NEW_ARRAY(kernel->arena, Kinds, pipelines + 1);
    TensorMaps maps = {0};
    FOR_EACH_OP (op, &order.ops) {
        if (!op_async(op)) continue;
        int axis = bulk_row_axis(kernel, op), tensor = op_memory(op->args[ACCESS_VALUE])->argument;
        op_set_bulk(op,
                    axis != NO_AXIS &&
                        tensor_map_place(&maps, tensor_map_into(op_memory(op), tensor, axis)) >= 0);
        Kinds *own = &kinds[op_memory(op)->pipeline];
        *(op_bulk(op) ? &own->bulk : &own->plain) = true;
    }
    if (!maps.count) return true;
    kernel->lds_bytes += BATCH_RING_BYTES;
    rewrite(kernel, visit, kinds);
    return true;
}
