// Finding the worker and the libraries of ROCm and CUDA, without starting them.
#ifndef TILEC_RUNTIME_LOCATE_H
#define TILEC_RUNTIME_LOCATE_H

#include <limits.h>
#include <stdbool.h>

// Each leaves "" if it finds nothing. A path from a variable is taken whether or not it exists.
bool locate_worker(char path[PATH_MAX]);
bool locate_comgr(char path[PATH_MAX]);
bool locate_hip(char path[PATH_MAX]);
bool locate_nvrtc(char path[PATH_MAX]);
bool locate_cuda(char path[PATH_MAX]);
// Where a user without ROCm may put its libraries, whether or not it exists. "" without a home.
void locate_users_rocm(char path[PATH_MAX]);

// The variable's value, or NULL if it is unset or empty.
const char *variable_value(const char *name);
// Changes with any change to the library's sources.
const char *build_identity(void);

#endif
