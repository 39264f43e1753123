// Working out scalar operations on the host: for constants, and for Kernel.launch.
#ifndef TILEC_IR_FOLD_H
#define TILEC_IR_FOLD_H

#include "ir/ir.h"

// `operand` is the first operand's type. False for what is not element by element, and for random.
bool fold_scalar(Opcode code, Elem result, Elem operand, const Scalar *args, Scalar *out);

#endif
