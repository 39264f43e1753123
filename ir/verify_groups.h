// The verifier's rules for the asynchronous products of groups.
#ifndef TILEC_IR_VERIFY_GROUPS_H
#define TILEC_IR_VERIFY_GROUPS_H

#include "ir/verify.h"

// Of a matrix, a group_mma, an await or a bulk_copy by itself; or NULL.
const char *group_op_flaw(const Kernel *kernel, const Op *op);
// A product whose sums are used, or whose operands are overwritten, while it may still run.
Flaw find_missing_await(const Kernel *kernel);

#endif
