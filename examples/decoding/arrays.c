#include "arrays.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_ARGUMENTS = 8 };

static const struct {
    const char *name;
    size_t bytes;
} types[] = {[F16] = {"f16", 2}, [F32] = {"f32", 4}, [I32] = {"i32", 4}, [U8] = {"u8", 1}};

void fail(const char *format, ...) {
    va_list values;
    va_start(values, format);
    fputs("error: ", stderr), vfprintf(stderr, format, values), fputc('\n', stderr);
    va_end(values);
    exit(1);
}

void check(tilec_error *error) {
    if (error) fputs(tilec_error_message(error), stderr), exit(1);
}

void *allocate(size_t bytes) {
    void *memory = calloc(1, bytes + 1);
    if (!memory) fail("out of memory");
    return memory;
}

size_t array_bytes(Array array) {
    return (size_t)(array.shape[0] * array.shape[1] * array.shape[2]) * types[array.type].bytes;
}

Array matrix_new(tilec_device *device, Type type, int64_t rows, int64_t columns) {
    Array array = {device, type, 2, {rows, columns, 1}, NULL};
    void *memory;
    check(tilec_memory_allocate(device, array_bytes(array), &memory));
    array.data = memory;
    return array;
}

Array vector_new(tilec_device *device, Type type, int64_t size) {
    Array array = matrix_new(device, type, size, 1);
    array.rank = 1;
    return array;
}

void array_free(Array array) {
    tilec_memory_free(array.device, array.data);
}

void array_write(Array array, const void *from) {
    check(tilec_copy_to_device(array.device, NULL, array.data, from, array_bytes(array)));
}

void array_read(Array array, void *to) {
    check(tilec_copy_to_host(array.device, NULL, to, array.data, array_bytes(array)));
}

Array rows_of(Array array, int64_t first, int64_t count) {
    array.shape[0] = first;
    array.data += array_bytes(array);
    array.shape[0] = count;
    return array;
}

Array split_rows(Array matrix, int64_t size) {
    matrix.rank = 3, matrix.shape[1] /= size, matrix.shape[2] = size;
    return matrix;
}

DLTensor describe(const Array *array) {
    return tilec_tensor(array->device, array->data, types[array->type].name, array->rank,
                        array->shape);
}

void launch(tilec_kernel *kernel, const Argument *arguments) {
    DLTensor tensors[MOST_ARGUMENTS];
    tilec_argument given[MOST_ARGUMENTS];
    int count = 0;
    for (const Argument *argument = arguments; argument->name; argument++) {
        if (count == MOST_ARGUMENTS) fail("a launch has over %d arguments", MOST_ARGUMENTS);
        if (argument->array.data) {
            tensors[count] = describe(&argument->array);
            given[count] = tilec_tensor_argument(argument->name, &tensors[count]);
            count++;
        } else if (argument->real != 0) {
            given[count++] = tilec_real_argument(argument->name, argument->real);
        }
    }
    check(tilec_launch(kernel, NULL, given, count));
}
