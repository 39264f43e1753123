#include "runtime/launch/tensor_maps.h"

static const int64_t LONGEST_STRIDE = INT64_C(1) << 40; // bytes

uint64_t unmappable_arguments(const LaunchCall *call, const TensorMaps *maps) {
    uint64_t arguments = 0;
    for (const TensorMap *map = maps->items; map < maps->items + maps->count; map++) {
        const Tensor *tensor = call->tensors[map->argument];
        bool fits = call->extents[map->argument].bytes > 0;
        for (int axis = 0; axis < tensor->rank; axis++)
            fits &= call->strides[map->argument][axis] < LONGEST_STRIDE / elem_bytes(tensor->elem);
        arguments |= (uint64_t)!fits << map->argument;
    }
    return arguments;
}

static MappedTensor mapped_tensor(const LaunchCall *call, const TensorMap *map) {
    const Tensor *tensor = call->tensors[map->argument];
    MappedTensor mapped = {.data = tensor->data,
                           .rank = (uint32_t)tensor->rank,
                           .element_bytes = (uint32_t)elem_bytes(tensor->elem)};
    for (int i = 0, axis = tensor->rank - 1; axis >= 0; i++, axis--) {
        mapped.sizes[i] = (uint64_t)tensor->shape[axis];
        mapped.strides[i] = (uint64_t)call->strides[map->argument][axis] * mapped.element_bytes;
        mapped.box[i] = axis == map->axis ? (uint32_t)map->rows : 1;
    }
    mapped.box[0] = (uint32_t)map->row_bytes / mapped.element_bytes;
    return mapped;
}

tilec_error *packet_add_maps(tilec_device *device, Packet *packet, const LaunchCall *call,
                             const TensorMaps *maps) {
    for (int i = 0; i < maps->count; i++) {
        _Alignas(TENSOR_MAP_ALIGNMENT) char map[TENSOR_MAP_BYTES];
        MappedTensor mapped = mapped_tensor(call, &maps->items[i]);
        TRY(device->ops->map_tensor(device, &mapped, map));
        packet_add_map(packet, map);
    }
    packet_list_fields(packet);
    return NULL;
}
