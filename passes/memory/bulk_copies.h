// What lowering needs to know of a store that is copied in bulk.
#ifndef TILEC_PASSES_BULK_COPIES_H
#define TILEC_PASSES_BULK_COPIES_H

#include "ir/ir.h"

// The tensor's axis along which the rows of such a store lie; NO_AXIS if it cannot be one.
int bulk_row_axis(const Kernel *kernel, const Op *store);

#endif
