// What the parts of codegen share.
#ifndef TILEC_CODEGEN_EMITTER_H
#define TILEC_CODEGEN_EMITTER_H

#include "codegen/codegen.h"
#include "ir/analysis/order.h"
#include "ir/tensor_maps.h"

typedef struct Name Name;

typedef struct {
    Arena *arena;
    Name **slots, *newest;
    unsigned slot_mask;
} Names;

// ---- names.c
Names names_new(Arena *arena, int expected);
// A C++ identifier that is like `wanted`, and is not reserved or already claimed.
const char *names_claim(Names *names, const char *wanted);
// Frees those that were claimed after `kept`, at the end of their scope.
void names_release(Names *names, const Name *kept);

// What a value is used for, such as k's "_offset". If `partial`, it only goes into that.
typedef struct {
    const char *owner, *suffix;
    bool partial;
} Role;

typedef struct {
    const char *name; // of its variable, which a later merge may share; or of its table
    bool inlined;     // written out where it is used
    int last_read;    // the position of the last statement that needs its variable
    Role role;
    const char *stem; // what name_for gave
} Spelling;

// What differs between the compilers of the platforms.
typedef struct {
    const char *command;    // that compiles the output, up to the chip's name
    const char *primitives; // its part of the prelude
    size_t primitives_size;
    const char *symbol_prefix; // where a function cannot be given a label
    const char *attributes;    // of a kernel; a format that is given its threads twice
    const char *lds;           // a format that is given its bytes
    bool wraps;                // signed integers do
} Dialect;

typedef struct {
    const Dialect *dialect;
    Text *out;
    Arena *arena;
    const Kernel *kernel;
    const CodegenOptions *options;
    Order order;
    Names names;
    Spelling *spellings; // by id
    const char **arguments, **sizes, **buffers, *(*strides)[MAX_RANK];
    TensorMaps maps;
    const char *map_names[MAX_TENSOR_MAPS], *batches; // the latter of bulk copies
    int indent;
    Span span, marked;     // of what is being written, and of the last source mark
    bool *needs_extras;    // extras.hip
    Text *group_functions; // that follow groups.hip
} Emitter;

// ---- inlining.c
void choose_inlined(Emitter *e);

// ---- naming.c
// For each use, the last first.
void note_role(Emitter *e, const Op *user, int operand);
// Says what the value holds. It is not yet claimed.
const char *name_for(Emitter *e, const Op *op);
const char *name_variable(Emitter *e, const Op *op);

// ---- expression.c
// `index` is the register, as an expression. A scalar ignores it.
const char *value_at(Emitter *e, const Op *op, const char *index);
// The same, from the operation's operands even if it has a variable.
const char *definition_at(Emitter *e, const Op *op, const char *index);
// NULL if it is not a sum of multiples of the index's digits.
const char *table_formula(Arena *arena, const Op *op, const char *index);
// The type in which a scalar argument is passed.
Elem passed_as(Elem elem);

// ---- statement.c
void emit_line(Emitter *e, const char *format, ...) __attribute__((format(printf, 2, 3)));
// With no first value if `value` is NULL.
void emit_variable(Emitter *e, const Op *op, const char *name, const char *value);
// An address at which the value's registers lie in order; it may have to copy them there first.
const char *array_of(Emitter *e, const Op *op);
void emit_block(Emitter *e, const Block *block);
// A branch's `otherwise` that only yields, or NULL. Its values are assigned before the branch.
const Op *presets_of(const Op *branch);

// ---- groups.c
void emit_matrices(Emitter *e, const Op *op);
void emit_group_product(Emitter *e, const Op *op);
void emit_bulk_copy(Emitter *e, const Op *op);
void emit_bulk_wait(Emitter *e, const Op *op);
void emit_await(Emitter *e, const Op *op);

#endif
