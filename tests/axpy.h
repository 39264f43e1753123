// A small kernel for tests of the runtime and the command.
#ifndef TILEC_TESTS_AXPY_H
#define TILEC_TESTS_AXPY_H

#define AXPY_SOURCE                                                                                \
    "kernel axpy<T = f32, BIAS = 1>(x: T[M, N], a: f32, out y: T[M, N])\n"                         \
    "    grid(n: cdiv(N, 256), m: M) threads(32)\n"                                                \
    "{\n"                                                                                          \
    "    y[m, n * 256 +: 256] = a * f32(x[m, n * 256 +: 256]) + BIAS;\n"                           \
    "}\n"

#endif
