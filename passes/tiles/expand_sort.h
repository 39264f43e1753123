// Sorting, as a bitonic network on integer keys.
#ifndef TILEC_PASSES_EXPAND_SORT_H
#define TILEC_PASSES_EXPAND_SORT_H

#include "ir/build.h"

// A sort or an argsort.
Op *expand_sort(Builder *b, const Op *op);

#endif
