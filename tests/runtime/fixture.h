// Running AXPY_SOURCE through the public interface alone, on any device.
#ifndef TILEC_TESTS_RUNTIME_FIXTURE_H
#define TILEC_TESTS_RUNTIME_FIXTURE_H

#include "support/basics.h"
#include "tests/axpy.h"
#include "tests/kernels.h"

#include <stdlib.h>
#include <string.h>

#define OPTIONS(...) ((const char *[]){__VA_ARGS__, NULL})

tilec_device *open_device_named(const char *name, const char *const *options);
// Why it cannot be opened.
const char *device_refusal(const char *name, const char *const *options);
// Launches on `columns` columns, at most 64, and is an error unless y = 2 * x + bias. It asserts
// nothing, so any thread may call it.
tilec_error *run_axpy(tilec_device *device, tilec_kernel *kernel, tilec_stream stream, int columns,
                      int bias);
// Compiles, runs and frees.
tilec_error *cycle_axpy(tilec_device *device, int bias);
// The same on a simulator of its own.
tilec_error *fresh_axpy(int bias);

// For devices opened from now on. `gpus` lists their chips, with commas.
void use_hip_double(const char *gpus);
// `gpus` lists compute capabilities: "90,86".
void use_cuda_double(const char *gpus);
void use_comgr_double(void);
// Returns the folder.
const char *use_empty_cache(void);
// Runs `script`, in which $2 is the action, before each use of the real worker.
void use_worker_wrapper(const char *script);

#endif
