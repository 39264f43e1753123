// Checks the rules in ops.def and ir.h.
#ifndef TILEC_IR_VERIFY_H
#define TILEC_IR_VERIFY_H

#include "ir/ir.h"

// Each stage adds rules to the one before, or replaces its operations.
typedef enum { IR_TILES, IR_LAID_OUT, IR_STAGED, IR_THREADS } IrStage;

// What is wrong, or NULL.
const char *ir_verify(const Kernel *kernel, IrStage stage);

#endif
