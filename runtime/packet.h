// A launch's arguments as the code object takes them.
#ifndef TILEC_RUNTIME_PACKET_H
#define TILEC_RUNTIME_PACKET_H

#include "runtime/device.h"
#include "runtime/tensor.h"

#include <stdalign.h>
#include <string.h>

enum { PACKET_BYTES = 4096, PACKET_FIELDS = PACKET_BYTES / 4, PACKET_BUFFERS = 128 };

typedef enum { FIELD_BUFFER, FIELD_I32, FIELD_I64, FIELD_F32 } FieldKind;

typedef struct {
    DeviceLaunch launch;
    alignas(16) char bytes[PACKET_BYTES];
    uint8_t kinds[PACKET_FIELDS];
    int field_count;
    SimBuffer buffers[PACKET_BUFFERS];
    const Tensor *tensors[PACKET_BUFFERS]; // what each buffer holds
    bool overflowed;
} Packet;

static inline void packet_start(Packet *packet) {
    packet->launch = (DeviceLaunch){.arguments = packet->bytes, .buffers = packet->buffers};
    packet->field_count = 0;
    packet->overflowed = false;
}

static inline size_t field_bytes(FieldKind kind) {
    return kind == FIELD_I32 || kind == FIELD_F32 ? 4 : 8;
}

// Where a field goes, after `used` bytes.
static inline size_t field_offset(FieldKind kind, size_t used) {
    return (used + field_bytes(kind) - 1) & -field_bytes(kind);
}

static inline void packet_add(Packet *packet, FieldKind kind, uint64_t bits) {
    size_t used = packet->launch.argument_bytes, offset = field_offset(kind, used);
    if (offset + field_bytes(kind) > PACKET_BYTES) {
        packet->overflowed = true;
        return;
    }
    memset(packet->bytes + used, 0, 4); // the padding, if there is any
    memcpy(packet->bytes + offset, &bits, field_bytes(kind));
    packet->launch.argument_bytes = offset + field_bytes(kind);
    packet->kinds[packet->field_count++] = (uint8_t)kind;
}

static inline void packet_add_buffer(Packet *packet, const char *name, const Tensor *tensor,
                                     Extent extent, bool writable) {
    if (packet->launch.buffer_count == PACKET_BUFFERS) {
        packet->overflowed = true;
        return;
    }
    packet->tensors[packet->launch.buffer_count] = tensor;
    packet->buffers[packet->launch.buffer_count++] =
        (SimBuffer){name, extent.start, extent.bytes, writable};
    packet_add(packet, FIELD_BUFFER, (uintptr_t)tensor->data);
}

// Refuses a grid that HIP would not take. An empty one does nothing.
tilec_error *packet_launch(tilec_device *device, DeviceCode code, const Packet *packet,
                           tilec_stream stream);

#endif
