#include "ir/tensor_maps.h"

#include "ir/analysis/order.h"
#include "ir/groups.h"

#include <string.h>

TensorMap tensor_map_into(const Memory *buffer, int argument, int axis) {
    return (TensorMap){argument, axis, buffer->type.shape[1 - buffer->layout->inner],
                       matrix_row_bytes(buffer)};
}

int tensor_map_place(TensorMaps *maps, TensorMap map) {
    for (int i = 0; i < maps->count; i++)
        if (memcmp(&maps->items[i], &map, sizeof map) == 0) return i;
    if (maps->count == MAX_TENSOR_MAPS) return -1;
    maps->items[maps->count] = map;
    return maps->count++;
}

TensorMaps tensor_maps_of(const Kernel *kernel) {
    TensorMaps maps = {0};
    if (!kernel->target->family->copies_in_bulk) return maps;
    Order order = order_of(kernel);
    FOR_EACH_OP (op, &order.ops) {
        if (op->code == OP_BULK_COPY)
            tensor_map_place(&maps, tensor_map_into(op_memory(op), op_argument(op), op_axis(op)));
    }
    return maps;
}
