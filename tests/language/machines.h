// Running one program three ways: in the reference interpreter, and on a chip of each family.
#ifndef TILEC_TESTS_LANGUAGE_MACHINES_H
#define TILEC_TESTS_LANGUAGE_MACHINES_H

#include "support/basics.h"
#include "tests/kernels.h"

#include <math.h>

// Machines are numbered: gfx11 and gfx12, or the GPU alone, and then the interpreter.
enum { MOST_CHIPS = 2 };
#define CHIPS test_family_count()
#define INTERPRETER CHIPS
#define MACHINES (CHIPS + 1)

const char *machine_name(int machine);
// The program has one kernel. Fails the test on any error.
void run_on(int machine, const char *source, const char *options, const tilec_argument *arguments,
            int count);

// Whole numbers from `low` to `high`, in no simple pattern.
Tensor *tensor_fill_whole(Tensor *tensor, int low, int high, unsigned seed);
// a[m, k] @ b[k, n]
double *plain_product(const double *a, const double *b, int m, int k, int n);
double *plain_transpose(const double *a, int rows, int columns);

#endif
