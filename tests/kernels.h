// Compiling and launching kernels in the simulator, with the sanitizer on, or on test_gpu().
// All that these functions make lasts until the test ends.
#ifndef TILEC_TESTS_KERNELS_H
#define TILEC_TESTS_KERNELS_H

#include "runtime/kernel.h"
#include "tests/harness.h"

// ---- Tensors. Values are doubles in C order, whatever the type and the strides.

// SHAPE(3, 4) is a rank and a list, as two arguments.
#define SHAPE(...)                                                                                 \
    (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), (int64_t[]) {                       \
        __VA_ARGS__                                                                                \
    }

// Zeroed. Pages that are never touched cost nothing, so strides may be huge.
Tensor *tensor_new(Elem elem, int rank, const int64_t *shape);
Tensor *tensor_strided(Elem elem, int rank, const int64_t *shape, const int64_t *strides);
// Each returns `tensor`.
Tensor *tensor_fill(Tensor *tensor, const double *values);
Tensor *tensor_fill_with(Tensor *tensor, double value);
// Floats are normal, with deviation 1; integers are that times 4, rounded and wrapped.
Tensor *tensor_fill_random(Tensor *tensor, unsigned seed);
double *tensor_values(const Tensor *tensor);
double *doubles_new(int64_t count);
// Fails the test unless |got - expected| <= tolerance everywhere. Equal infinities and NaNs pass.
void assert_close(const Tensor *got, const double *expected, double tolerance);

// ---- Kernels

typedef struct {
    tilec_device *device;
    tilec_kernel *kernel; // NULL if it was refused
    const char *error;    // why, or NULL
    const char *warnings, *printed, *dumped;
    SimStats stats; // of the last launch
} Compiled;

// The simulator as `target`, or test_gpu() whatever the target. Either takes host memory.
tilec_device *open_test_device(const char *target);
// `source` is a program, or a path that ends in .tile. `options` are separated by spaces, such as
// "-DBM=64 --fast-math"; --stats and --no-sanitize go to the device. The passes run at the launch.
Compiled *try_compile(const char *target, const char *source, const char *options);
// Fails the test if the program is refused.
Compiled *compile(const char *target, const char *source, const char *options);

tilec_argument tensor_argument(const char *name, const Tensor *tensor);
#define TENSOR(name) tensor_argument(#name, name)
#define ARGUMENTS(...)                                                                             \
    (tilec_argument[]){__VA_ARGS__},                                                               \
        (int)(sizeof((tilec_argument[]){__VA_ARGS__}) / sizeof(tilec_argument))

// The error's message, or NULL: try_launch(kernel, ARGUMENTS(TENSOR(a), TENSOR(b))).
const char *try_launch(Compiled *compiled, const tilec_argument *arguments, int count);
// Fails the test on any error.
void launch(Compiled *compiled, const tilec_argument *arguments, int count);
// As `tilec check` does, with made-up sizes where `sizes`, such as "M=9 N=9", leaves them open.
const char *try_check(Compiled *compiled, const char *sizes);
// Fails the test on any error. `size` may be NULL.
const char *emit(Compiled *compiled, const char *format, size_t *size);

// Frees the error and gives its message, or NULL for no error.
const char *message_of(tilec_error *error);
#define assert_ok(call) test_assert_ok(call, __FILE__, __LINE__)
void test_assert_ok(tilec_error *error, const char *file, int line);

// False, after saying that the test is skipped, where NVRTC is not installed.
bool has_nvrtc(void);
// Has Debian's clang-22 compile in comgr's place, for devices that this test opens from now on.
// False, after saying that the test is skipped, where it is not installed.
bool use_clang_22(void);

#endif
