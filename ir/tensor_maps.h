// Bulk copies, in which one thread has the chip fill a whole band of a matrix in LDS. The chip
// needs a map of the tensor for that, which the launch makes and passes as an argument.
#ifndef TILEC_IR_TENSOR_MAPS_H
#define TILEC_IR_TENSOR_MAPS_H

#include "ir/ir.h"

enum {
    MAX_TENSOR_MAPS = 8,
    MAX_MAPPED_RANK = 5,
    MAX_MAPPED_ROWS = 256,
    TENSOR_MAP_BYTES = 128,
    TENSOR_MAP_ALIGNMENT = 64,
    MOST_BULK_VERSIONS = 6,
    // A pipeline may start while some wave has yet to wait for all the batches of another.
    BATCHES_IN_FLIGHT = 16,
    BATCH_RING_BYTES = 16 * BATCHES_IN_FLIGHT, // two barriers each, at the end of the kernel's LDS
};

// Of a bulk_copy. All but the first are i32.
enum {
    BULK_GUARD,    // NULL, or a bool: if it is false, the band stays as it is
    BULK_OFFSET,   // of the band, in bytes
    BULK_POSITIONS // in the tensor, one for each axis
};

// A copy moves `rows` along `axis`, each of `row_bytes` along the tensor's last.
typedef struct {
    int argument, axis, rows, row_bytes;
} TensorMap;

typedef struct {
    int count;
    TensorMap items[MAX_TENSOR_MAPS];
} TensorMaps;

TensorMap tensor_map_into(const Memory *buffer, int argument, int axis);
// Its place in the list, to which it is added if need be; -1 if that is full.
int tensor_map_place(TensorMaps *maps, TensorMap map);
// Those of a kernel's bulk_copy operations, in the order of its arguments.
TensorMaps tensor_maps_of(const Kernel *kernel);

#endif
