// A GGUF file: named values, and then tensors in the formats that the kernels read as they are.
#ifndef LLAMA_GGUF_H
#define LLAMA_GGUF_H

#include "../decoding/decoder.h"

typedef struct Gguf Gguf;

Gguf *gguf_open(const char *path);
// Fails if a tensor was never read, since a model that ignored it would be wrong.
void gguf_close(Gguf *file);

// `otherwise` is for a file that lacks the key; with NaN that is an error.
double gguf_number(const Gguf *file, const char *key, double otherwise);
bool gguf_text_is(const Gguf *file, const char *key, const char *text);

// 0 if there is no such tensor.
int64_t gguf_rows(const Gguf *file, const char *name);
// Each fails unless the tensor has that shape. A vector is F32, and stays in the file's memory.
const float *gguf_vector(Gguf *file, const char *name, int64_t size);
Linear gguf_matrix(Gguf *file, tilec_device *device, const char *name, int64_t rows,
                   int64_t columns);
int gguf_block_bytes(tilec_format format);

#endif
