// The maps of tensors that a kernel's bulk copies take as arguments.
#ifndef TILEC_RUNTIME_TENSOR_MAPS_H
#define TILEC_RUNTIME_TENSOR_MAPS_H

#include "ir/tensor_maps.h"
#include "runtime/launch/packet.h"

// A bit for each argument that no map can describe.
uint64_t unmappable_arguments(const LaunchCall *call, const TensorMaps *maps);
tilec_error *packet_add_maps(tilec_device *device, Packet *packet, const LaunchCall *call,
                             const TensorMaps *maps);

#endif
