#include "runtime/launch/packet.h"

#include "ir/tensor_maps.h"

#include <inttypes.h>
#include <string.h>

void packet_start(Packet *packet) {
    packet->launch =
        (DeviceLaunch){.arguments = packet->kernargs.words, .buffers = packet->buffers};
    packet->kernargs.bytes = packet->kernargs.field_count = 0;
    packet->overflowed = false;
    packet->map_count = 0;
}

void packet_add(Packet *packet, FieldKind kind, uint64_t bits) {
    packet->overflowed |= packet->kernargs.bytes + field_bytes(kind) > KERNARG_BYTES;
    if (packet->overflowed) return;
    kernargs_add(&packet->kernargs, kind, bits);
    packet->launch.argument_bytes = packet->kernargs.bytes;
}

void packet_add_map(Packet *packet, const void *map) {
    Kernargs *kernargs = &packet->kernargs;
    kernargs_add(kernargs, FIELD_I64, 0);
    kernargs->bytes -= field_bytes(FIELD_I64);
    memcpy((char *)kernargs->words + kernargs->bytes, map, TENSOR_MAP_BYTES);
    packet->launch.argument_bytes = kernargs->bytes += TENSOR_MAP_BYTES;
    packet->map_count++;
}

void packet_list_fields(Packet *packet) {
    Kernargs *kernargs = &packet->kernargs;
    for (size_t i = 0; i < kernargs->field_count; i++)
        packet->fields[i] = &kernargs->words[kernargs->fields[i].word];
    packet->launch.fields = packet->fields;
}

static void list_buffer(Packet *packet, const char *name, const Tensor *tensor, Extent extent,
                        bool writable) {
    packet->tensors[packet->launch.buffer_count] = tensor;
    packet->buffers[packet->launch.buffer_count++] =
        (SimBuffer){name, extent.start, extent.bytes, writable};
}

void packet_add_buffer(Packet *packet, const char *name, const Tensor *tensor, Extent extent,
                       bool writable) {
    packet->overflowed |= packet->launch.buffer_count == PACKET_BUFFERS;
    if (packet->overflowed) return;
    list_buffer(packet, name, tensor, extent, writable);
    packet_add(packet, FIELD_BUFFER, (uintptr_t)tensor->data);
}

void packet_from_call(Packet *packet, const LaunchCall *call) {
    const Signature *signature = call->signature;
    packet_start(packet);
    launch_pack(call, &packet->kernargs);
    packet->launch.argument_bytes = packet->kernargs.bytes;
    for (int axis = 0; axis < 3; axis++) {
        packet->launch.grid[axis] = call->grid[axis];
        packet->launch.block[axis] = axis ? 1 : signature->threads;
    }
    for (int i = 0; i < signature->argument_count; i++)
        if (call->tensors[i])
            list_buffer(packet, signature->arguments[i].name, call->tensors[i], call->extents[i],
                        signature->arguments[i].is_written);
}

// The simulator keeps to HIP's limits too, so that what runs in it also runs on a GPU.
tilec_error *packet_launch(tilec_device *device, DeviceCode code, const Packet *packet,
                           tilec_stream stream) {
    const DeviceLaunch *launch = &packet->launch;
    if (packet->overflowed)
        return error_new(TILEC_ERROR_ARGUMENT, "a launch takes at most %d buffers and %d bytes",
                         PACKET_BUFFERS, KERNARG_BYTES);
    if (!launch->grid[0] || !launch->grid[1] || !launch->grid[2]) return NULL;
    for (int axis = 0; axis < 3; axis++)
        if (launch->grid[axis] > most_workgroups(launch->block[0], axis))
            return error_new(TILEC_ERROR_ARGUMENT,
                             "the grid has %" PRIu32 " workgroups on axis %d, and the limit is "
                             "%" PRIu32,
                             launch->grid[axis], axis, most_workgroups(launch->block[0], axis));
    return device->ops->launch(device, code, launch, stream);
}
