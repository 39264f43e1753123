// A launch's arguments as the code object takes them.
#ifndef TILEC_RUNTIME_PACKET_H
#define TILEC_RUNTIME_PACKET_H

#include "codegen/launcher/launcher.h"
#include "runtime/devices/device.h"
#include "runtime/tensor.h"

enum { PACKET_BUFFERS = 128 };

typedef struct {
    DeviceLaunch launch;
    Kernargs kernargs;
    SimBuffer buffers[PACKET_BUFFERS];
    const Tensor *tensors[PACKET_BUFFERS]; // what each buffer holds
    void *fields[KERNARG_BYTES / 4];
    int map_count; // the last fields are maps of tensors
    bool overflowed;
} Packet;

void packet_start(Packet *packet);
void packet_add(Packet *packet, FieldKind kind, uint64_t bits);
// There must be room.
void packet_add_map(Packet *packet, const void *map);
// Has the driver place the arguments. Only it knows where it wants a map.
void packet_list_fields(Packet *packet);
// Adds a tensor's address, and lists its memory.
void packet_add_buffer(Packet *packet, const char *name, const Tensor *tensor, Extent extent,
                       bool writable);
// Starts a packet with all the arguments of a call that the launcher has accepted.
void packet_from_call(Packet *packet, const LaunchCall *call);

// Refuses a grid that HIP would not take. An empty one does nothing.
tilec_error *packet_launch(tilec_device *device, DeviceCode code, const Packet *packet,
                           tilec_stream stream);

#endif
