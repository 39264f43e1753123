#include "runtime/packet.h"

#include <inttypes.h>

// The simulator keeps to HIP's limits too, so that what runs in it also runs on a GPU.
enum { MOST_WORKGROUPS_ON_Y_AND_Z = 65535 };

tilec_error *packet_launch(tilec_device *device, DeviceCode code, const Packet *packet,
                           tilec_stream stream) {
    const DeviceLaunch *launch = &packet->launch;
    if (packet->overflowed)
        return error_new(TILEC_ERROR_ARGUMENT, "a launch takes at most %d buffers and %d bytes",
                         PACKET_BUFFERS, PACKET_BYTES);
    if (!launch->grid[0] || !launch->grid[1] || !launch->grid[2]) return NULL;
    for (int axis = 0; axis < 3; axis++) {
        uint32_t most = axis ? MOST_WORKGROUPS_ON_Y_AND_Z : UINT32_MAX / launch->block[0];
        if (launch->grid[axis] > most)
            return error_new(TILEC_ERROR_ARGUMENT,
                             "the grid has %" PRIu32 " workgroups on axis %d, and the limit is "
                             "%" PRIu32 "%s",
                             launch->grid[axis], axis, most,
                             axis ? "\nhelp: the first axis can be far longer" : "");
    }
    return device->ops->launch(device, code, launch, stream);
}
