// What the manual's fragments of C take as given.
#include <stdio.h>
#include <stdlib.h>
#include <tilec.h>

extern tilec_device *device;
extern tilec_kernel *kernel;
extern tilec_stream stream;
extern void *memory, *a_memory, *b_memory, *c_memory;
extern int64_t rows, columns;

#ifdef WITH_GENERATED_HEADER
extern int64_t m, n, k;
#else
extern DLTensor q, k, v, o, lse, dout, dq, dk, dv;
#endif
