// From source text to tile IR. Every function reports to `diags` and returns NULL on an error.
#ifndef TILEC_FRONTEND_FRONTEND_H
#define TILEC_FRONTEND_FRONTEND_H

#include "ir/ir.h"

// A parsed file with all that it imports. It never changes, so threads may share it.
typedef struct Program Program;

// Each list ends with NULL, or is NULL.
typedef struct {
    const char *path;
    const char *bytes; // the file's raw content, or NULL to read `path`
    size_t length;
    const char *const *import_dirs;    // for an import that is not beside the file that names it
    const char *library_dir;           // the one of those that holds the kernel library, or NULL
    const char *const *function_files; // imported after the file itself
    const Source *bundle; // raw files up to a NULL path, which stand in for the file system
} ProgramInput;

const Program *frontend_load(Arena *arena, Diagnostics *diags, const ProgramInput *input);
const Program *frontend_parse(Arena *arena, Diagnostics *diags, const char *path, const char *bytes,
                              size_t length, const char *const *import_dirs);
// NULL if it has no such file.
const Source *bundle_find(const Source *bundle, const char *path);

// The file itself, then each import.
int program_source_count(const Program *program);
const Source *program_source(const Program *program, int index);

typedef struct {
    const char *name;
    VEC(const char *) choices; // of `NAME in {...}`, as -D values; empty if it has a default
} ParameterOutline;

// What a launcher needs to read parameters from tensors, before any IR exists.
typedef struct {
    const char *name;
    bool is_tensor, is_optional;
    ArgumentMode mode;
    int rank;
    int type_parameter;              // the parameter that stands alone as its type, or -1
    int size_parameter[MAX_RANK];    // likewise for each size
    const char *size_name[MAX_RANK]; // NULL where the size is more than a name
} ArgumentOutline;

typedef struct {
    const char *name;
    VEC(ParameterOutline) parameters;
    VEC(ArgumentOutline) arguments;
} KernelOutline;

// The kernels of the file itself, in order.
int program_kernel_count(const Program *program);
const KernelOutline *program_kernel(const Program *program, int index);
// With a NULL name, the only kernel.
const KernelOutline *program_find_kernel(const Program *program, Diagnostics *diags,
                                         const char *name);

// -D name=value. A later one overrides an earlier one.
typedef struct {
    const char *name, *value;
} Define;

// The same kernel, with the arguments that its function parameters have under these defines.
const KernelOutline *frontend_outline(Arena *arena, const Program *program,
                                      const KernelOutline *outline, const Define *defines,
                                      int define_count);

// Checks one kernel and builds its IR in `arena`. A set without a define takes its first choice.
Kernel *frontend_build(Arena *arena, Diagnostics *diags, const Program *program,
                       const KernelOutline *outline, const Define *defines, int define_count);

#endif
