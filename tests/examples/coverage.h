// What the tests of the example kernels share.
#ifndef TILEC_TESTS_EXAMPLES_COVERAGE_H
#define TILEC_TESTS_EXAMPLES_COVERAGE_H

#include "support/basics.h"
#include "tests/kernels.h"

#include <math.h>

// To nearest even, as if the exponent had no limit. It owes nothing to the library's conversions.
static inline double round_to(Elem elem, double value) {
    int exponent, digits = elem == ELEM_F16 ? 11 : elem == ELEM_BF16 ? 8 : 24;
    double fraction = frexp(value, &exponent);
    return ldexp(nearbyint(ldexp(fraction, digits)), exponent - digits);
}

#endif
