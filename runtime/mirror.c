#include "runtime/mirror.h"

tilec_error *mirror_create(tilec_device *device, Tensor *tensor, bool written, Mirror *mirror) {
    *mirror = (Mirror){.written = written};
    if (device->place.device_type == kDLCPU || !tensor_extent(tensor, &mirror->host) ||
        !mirror->host.bytes)
        return NULL;
    TRY(tilec_memory_allocate(device, mirror->host.bytes, &mirror->memory));
    tensor->data = (char *)mirror->memory + (tensor->data - mirror->host.start);
    return tilec_copy_to_device(device, NULL, mirror->memory, mirror->host.start,
                                mirror->host.bytes);
}

tilec_error *mirrors_finish(tilec_device *device, const Mirror *mirrors, int count,
                            tilec_error *error) {
    if (!error) error = tilec_stream_wait(device, NULL);
    for (const Mirror *mirror = mirrors; mirror < mirrors + count; mirror++) {
        if (!error && mirror->memory && mirror->written)
            error = tilec_copy_to_host(device, NULL, mirror->host.start, mirror->memory,
                                       mirror->host.bytes);
        tilec_memory_free(device, mirror->memory);
    }
    return error;
}
