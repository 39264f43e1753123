// A strided tensor, in the language's own types.
#ifndef TILEC_RUNTIME_TENSOR_H
#define TILEC_RUNTIME_TENSOR_H

#include "ir/type.h"
#include "runtime/tilec.h"

typedef struct {
    Elem elem;
    int rank;
    int64_t shape[MAX_RANK], strides[MAX_RANK]; // strides count elements
    char *data;                                 // element [0, 0, ...]
} Tensor;

// The bytes from a tensor's lowest element to the end of its highest; none if it is empty.
typedef struct {
    char *start;
    size_t bytes;
} Extent;

// ELEM_NONE if the language has no such type.
Elem elem_from_dlpack(DLDataType type);
DLDataType elem_to_dlpack(Elem elem);
// The result points into `tensor`.
DLTensor tensor_to_dlpack(const Tensor *tensor, DLDevice device);

// False if the strides reach past any address.
bool tensor_extent(const Tensor *tensor, Extent *extent);
int64_t tensor_elements(const Tensor *tensor);
bool tensor_is_c_order(const Tensor *tensor);
void tensor_set_c_order(Tensor *tensor);
// "f16[3, 4]"
const char *tensor_type_string(Arena *arena, const Tensor *tensor);

// ---- In host memory. `index` counts elements in C order.

// Gives the tensor C order and zeroed memory from the arena.
void tensor_allocate(Arena *arena, Tensor *tensor);
// With the same strides and the same alignment.
Tensor tensor_copy(Arena *arena, const Tensor *tensor);
char *tensor_address(const Tensor *tensor, int64_t index);
Scalar tensor_get(const Tensor *tensor, int64_t index);
// Rounds a float to the tensor's type.
void tensor_set(const Tensor *tensor, int64_t index, Scalar value);

// Whether an integer type or bool holds the value.
bool elem_holds(Elem elem, int64_t value);
// The nearest value of a float type.
Scalar elem_round(Elem elem, double value);
// The fewest digits that tell the value from its neighbours.
const char *scalar_string(Arena *arena, Elem elem, Scalar value);

#endif
