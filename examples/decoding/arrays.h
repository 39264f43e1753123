// Arrays on the device, and launching kernels on them. Any error ends the program.
#ifndef DECODING_ARRAYS_H
#define DECODING_ARRAYS_H

#include <tilec.h>

_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
void check(tilec_error *error);

// Zeroed.
void *allocate(size_t bytes);

typedef enum { F16, F32, I32, U8 } Type;

// In C order. The sizes past its rank are 1.
typedef struct {
    tilec_device *device;
    Type type;
    int rank;
    int64_t shape[3];
    char *data;
} Array;

Array vector_new(tilec_device *device, Type type, int64_t size);
Array matrix_new(tilec_device *device, Type type, int64_t rows, int64_t columns);
void array_free(Array array);
size_t array_bytes(Array array);
void array_write(Array array, const void *from);
void array_read(Array array, void *to);
// A view of `count` rows, or of that many elements of a vector.
Array rows_of(Array array, int64_t first, int64_t count);
// A view of a matrix with a third axis of that size.
Array split_rows(Array matrix, int64_t size);
DLTensor describe(const Array *array);

// An array, or else a number. One that has neither is left out.
typedef struct {
    const char *name;
    Array array;
    double real;
} Argument;

// LAUNCH(kernel, {"x", .array = x}, {"epsilon", .real = 1e-5})
#define LAUNCH(kernel, ...) launch(kernel, (Argument[]){__VA_ARGS__, {0}})
void launch(tilec_kernel *kernel, const Argument *arguments);

#endif
