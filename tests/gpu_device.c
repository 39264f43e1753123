#include "tests/gpu_device.h"

#include "ir/tensor_maps.h"
#include "runtime/launch/packet.h"
#include "support/basics.h"
#include "tests/harness.h"
#include "tests/pool.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096, WIDEST_ACCESS = 16 };
// Of a region this large, only the pages that the test has touched are copied.
enum { VAST_BYTES = 1 << 28 };

// Buffers that overlap share one.
typedef struct {
    char *start, *end;
    bool written;
    void *memory;
    char *on_gpu; // where `start` is
} Region;

typedef struct {
    Region items[PACKET_BUFFERS];
    int count;
} Regions;

static const DeviceOps *gpu;
static DeviceOps lending;

static int compare_starts(const void *a, const void *b) {
    uintptr_t first = (uintptr_t)((const Region *)a)->start;
    uintptr_t second = (uintptr_t)((const Region *)b)->start;
    return (first > second) - (first < second);
}

static size_t bytes_of(const Region *region) {
    return (size_t)(region->end - region->start);
}

static void find_regions(const Packet *packet, Regions *regions) {
    Region sorted[PACKET_BUFFERS];
    size_t count = 0;
    for (int i = 0; i < packet->launch.buffer_count; i++) {
        const SimBuffer *buffer = &packet->buffers[i];
        if (!buffer->bytes) continue;
        sorted[count++] = (Region){.start = buffer->data,
                                   .end = (char *)buffer->data + buffer->bytes,
                                   .written = buffer->writable};
        const Tensor *tensor = packet->tensors[i];
        if (buffer->writable && buffer->bytes >= VAST_BYTES) // touches its pages
            for (int64_t at = 0; at < tensor_elements(tensor); at++)
                tensor_set(tensor, at, tensor_get(tensor, at));
    }
    qsort(sorted, count, sizeof *sorted, compare_starts);
    Region *last = NULL;
    regions->count = 0;
    for (const Region *next = sorted; next < sorted + count; next++) {
        if (!last || next->start >= last->end) *(last = &regions->items[regions->count++]) = *next;
        if (next->end > last->end) last->end = next->end;
        last->written |= next->written;
    }
}

static tilec_error *move_part(tilec_device *device, const Region *region, char *start, char *end,
                              bool to_gpu) {
    if (start < region->start) start = region->start;
    if (end > region->end) end = region->end;
    char *on_gpu = region->on_gpu + (start - region->start);
    return gpu->copy(device, NULL, to_gpu ? on_gpu : start, to_gpu ? start : on_gpu,
                     (size_t)(end - start), to_gpu);
}

static tilec_error *move(tilec_device *device, const Region *region, bool to_gpu) {
    if (bytes_of(region) < VAST_BYTES)
        return move_part(device, region, region->start, region->end, to_gpu);
    char *first = region->start - (uintptr_t)region->start % PAGE;
    size_t pages = ((size_t)(region->end - first) + PAGE - 1) / PAGE;
    unsigned char *touched = test_allocate(pages);
    if (mincore(first, pages * PAGE, touched) != 0) return error_from_file("look into", "memory");
    for (size_t page = 0, end; page < pages; page = end + 1) {
        for (end = page; end < pages && touched[end] & 1;) end++;
        if (end > page)
            TRY(move_part(device, region, first + page * PAGE, first + end * PAGE, to_gpu));
    }
    return NULL;
}

static tilec_error *lend(tilec_device *device, Region *region) {
    size_t skew = (uintptr_t)region->start % WIDEST_ACCESS;
    tilec_error *error = gpu->allocate(device, skew + bytes_of(region), &region->memory);
    if (error && bytes_of(region) >= VAST_BYTES && strstr(tilec_error_message(error), "memory"))
        pool_skip("the GPU has too little memory");
    if (error) return error;
    region->on_gpu = (char *)region->memory + skew;
    return move(device, region, true);
}

static char *address_on_gpu(const Regions *regions, const char *pointer) {
    for (const Region *region = regions->items; region < regions->items + regions->count; region++)
        if (pointer >= region->start && pointer < region->end)
            return region->on_gpu + (pointer - region->start);
    return NULL;
}

static void point_at_gpu(Packet *packet, const Regions *regions) {
    for (size_t i = 0; i < packet->kernargs.field_count; i++) {
        if (packet->kernargs.fields[i].kind != FIELD_BUFFER) continue;
        uint32_t *field = &packet->kernargs.words[packet->kernargs.fields[i].word];
        char *pointer;
        memcpy((void *)&pointer, field, sizeof pointer);
        pointer = address_on_gpu(regions, pointer);
        memcpy(field, (void *)&pointer, sizeof pointer);
    }
}

// A tensor has no address on the GPU until the launch, so until then its map only points to it.
static tilec_error *put_off_mapping(tilec_device *device, const MappedTensor *tensor, void *map) {
    (void)device;
    void *kept = memcpy(test_allocate(sizeof *tensor), tensor, sizeof *tensor);
    memcpy(map, (void *)&kept, sizeof kept);
    return NULL;
}

static tilec_error *map_on_gpu(tilec_device *device, Packet *packet, const Regions *regions) {
    if (packet->map_count) packet_list_fields(packet);
    for (int i = 1; i <= packet->map_count; i++) {
        void *field = packet->fields[packet->kernargs.field_count - (size_t)i];
        MappedTensor *tensor;
        memcpy((void *)&tensor, field, sizeof(void *));
        tensor->data = address_on_gpu(regions, tensor->data);
        _Alignas(TENSOR_MAP_ALIGNMENT) char map[TENSOR_MAP_BYTES];
        TRY(gpu->map_tensor(device, tensor, map));
        memcpy(field, map, sizeof map);
    }
    return NULL;
}

static tilec_error *run(tilec_device *device, DeviceCode code, Packet *packet, Regions *regions) {
    for (int i = 0; i < regions->count; i++) TRY(lend(device, &regions->items[i]));
    point_at_gpu(packet, regions);
    TRY(map_on_gpu(device, packet, regions));
    packet->launch.arguments = packet->kernargs.words;
    TRY(gpu->launch(device, code, &packet->launch, NULL));
    TRY(gpu->stream_wait(device, NULL));
    for (int i = 0; i < regions->count; i++)
        if (regions->items[i].written) TRY(move(device, &regions->items[i], false));
    return NULL;
}

static tilec_error *launch(tilec_device *device, DeviceCode code, const DeviceLaunch *request,
                           tilec_stream stream) {
    (void)stream;
    _Static_assert(offsetof(Packet, launch) == 0, "every launch is part of a packet");
    Packet packet = *(const Packet *)request;
    Regions regions;
    find_regions(&packet, &regions);
    bool is_vast = false;
    for (int i = 0; i < regions.count; i++) is_vast |= bytes_of(&regions.items[i]) >= VAST_BYTES;
    int lock = is_vast ? pool_lock("vast") : -1;
    tilec_error *error = run(device, code, &packet, &regions);
    for (int i = 0; i < regions.count; i++)
        if (regions.items[i].memory) gpu->release(device, regions.items[i].memory);
    if (is_vast) close(lock);
    return error;
}

tilec_error *gpu_device_open(tilec_device **device) {
    const char *target = getenv("TEST_TARGET");
    const char *options[] = {target && *target ? test_format("--target=%s", target) : NULL, NULL};
    TRY(tilec_device_open(test_gpu(), options, device));
    if (!gpu) {
        tilec_device simulator = {0};
        device_open_simulator(&simulator);
        gpu = (*device)->ops;
        lending = *gpu;
        lending.allocate = simulator.ops->allocate;
        lending.release = simulator.ops->release;
        lending.copy = simulator.ops->copy;
        lending.map_tensor = put_off_mapping;
        lending.launch = launch;
    }
    (*device)->ops = &lending;
    return NULL;
}

DLDeviceType gpu_device_host_memory(void) {
    return strncmp(test_gpu(), "cuda", strlen("cuda")) == 0 ? kDLCUDAHost : kDLROCMHost;
}
