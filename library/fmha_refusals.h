// Refusing what attention does not do, by the option's name.
#ifndef TILEC_LIBRARY_FMHA_REFUSALS_H
#define TILEC_LIBRARY_FMHA_REFUSALS_H

#include "library/fmha_problem.h"

// "tilec_fmha_forward"
const char *fmha_call_name(const FmhaProblem *problem);

bool fmha_is_fp8(DLDataType type);
bool fmha_is_float_or_absent(const DLTensor *tensor);

// Before any tensor is read.
tilec_error *fmha_check_options(const FmhaProblem *problem);
// Once the sizes are known.
tilec_error *fmha_check_inputs(const FmhaProblem *problem);

#endif
