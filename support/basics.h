// Small integer helpers.
#ifndef TILEC_SUPPORT_BASICS_H
#define TILEC_SUPPORT_BASICS_H

#include <stdbool.h>
#include <stdint.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

static inline int min_int(int a, int b) {
    return a < b ? a : b;
}

static inline int max_int(int a, int b) {
    return a > b ? a : b;
}

static inline int ceil_div(int a, int b) {
    return (a + b - 1) / b;
}

static inline int round_up(int a, int multiple) {
    return ceil_div(a, multiple) * multiple;
}

static inline bool is_power_of_two(int64_t a) {
    return a > 0 && (a & (a - 1)) == 0;
}

// The largest power of two that divides `a`, up to `limit`. Everything divides 0.
static inline int power_of_two_in(int64_t a, int limit) {
    int power = 1;
    while (power < limit && (a & power) == 0) power *= 2;
    return power;
}

#endif
