// Which combinations of a kernel's features to try.
// `levels` says how many values each feature has, and ends with 0. Value 0 is the plain one.
#ifndef TILEC_TESTS_LIBRARY_TRIALS_H
#define TILEC_TESTS_LIBRARY_TRIALS_H

#include "support/basics.h"
#include "tests/kernels.h"

enum { MOST_FEATURES = 12, MOST_LEVELS = 20 };

typedef struct {
    const char *target;
    int level[MOST_FEATURES];
} Trial;

// Whether `make test-library` or `make test-gpu` is running.
bool is_wide(void);

// The plain kernel and each value of each feature alone, on gfx1100 and gfx1201 in turn.
// If is_wide(), each on both, and then a seeded mix in which any two features' values meet.
int trial_count(const int *levels);
Trial trial_at(const int *levels, int index);
// The same if is_wide(). Otherwise only two: the plain kernel, and every feature's last value.
int brief_trial_count(const int *levels);
Trial brief_trial_at(const int *levels, int index);
// No features: gfx1100 for an even index, and gfx1201 for an odd one.
Trial plain_trial(int index);

// Compiles the library's NAME.tile for the trial's target.
Compiled *compile_example(const Trial *trial, const char *name, const char *options, ...)
    __attribute__((format(printf, 3, 4)));

// Why NAME.tile is refused with those options, or else at sizes such as "M=9 N=9".
const char *refusal_of(const char *name, const char *options, const char *sizes);

// A tensor argument that launch_present leaves out if the tensor is NULL.
#define OPTIONAL(name) ((name) ? TENSOR(name) : (tilec_argument){0})
void launch_present(Compiled *kernel, const tilec_argument *arguments, int count);

Tensor *random_tensor(unsigned seed, Elem elem, int rank, const int64_t *shape);
// Filled with NaN, or with -1 for integers, so that what a kernel leaves out shows.
Tensor *poisoned_tensor(Elem elem, int rank, const int64_t *shape);

#endif
