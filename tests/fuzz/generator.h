// What the parts of the program generator share.
//
// Programs are free of races by construction: a workgroup writes only its own slab y[g] of an
// output, tensors that all workgroups add to are never read, and scatters repeat no position.
#ifndef TILEC_TESTS_FUZZ_GENERATOR_H
#define TILEC_TESTS_FUZZ_GENERATOR_H

#include "ir/type.h"
#include "support/basics.h"
#include "tests/fuzz/fuzz.h"

enum { PALETTE = 4 };

// An expression and its type.
typedef struct {
    const char *text;
    Type type;
} Term;

typedef struct {
    Term term;
    bool is_mutable, is_shared;
    bool is_used; // since it last changed
} Named;

// A tensor, or a workgroup's slab of one. A size of 0 is one that is known only at run time.
typedef struct {
    const char *name;
    Type type;
} Array;

typedef VEC(Array) Arrays;

typedef struct {
    Arena *arena;
    Sample *sample;
    uint64_t random;

    int sizes[PALETTE]; // few, so that shapes meet again
    int threads;        // as far as the cost is concerned
    int budget;         // elements a thread may yet compute, which is what compile time follows
    int most_a_thread;  // elements of one tile
    int shared_bytes;
    bool fast_math;
    bool inexact; // it may use functions that round
    Elem favourite;

    Arrays inputs, outputs;
    VEC(Named) names;
    VEC(const char *) counters;
    int depth, loops, name_count;
} Generator;

#define FORMAT(...) arena_printf(g->arena, __VA_ARGS__)
#define PICK(type, ...) ((type[]){__VA_ARGS__}[below(g, COUNT(((type[]){__VA_ARGS__})))])

// ---- generator.c
int below(Generator *g, int limit);
bool chance(Generator *g, int percent);
Elem any_elem(Generator *g);
Elem number_elem(Generator *g);
int any_size(Generator *g);
bool is_affordable(const Generator *g, Type type);
Type any_shape(Generator *g, Elem elem, int rank);
const char *type_text(Generator *g, Type type);
// An input or an output that suits a tile of this type.
Array input_for(Generator *g, Type type);
Array output_for(Generator *g, Type type, bool may_reuse);
// A tensor that all workgroups add to.
Array total_for(Generator *g, Type type);
// A bool tensor of the shape [G, sizes] that starts true. The trial fails unless it stays so.
const char *verdicts_for(Generator *g, const char *sizes);
void use_function(Generator *g, const char *name);

// ---- places.c
// A small i32 scalar.
const char *position(Generator *g);
// Indices into `whole` that give a tile of the shape of `part`, whose rank is no higher.
// With `distinct`, no two elements meet.
const char *indices(Generator *g, Type whole, Type part, bool distinct);
// `array[...]`, perhaps through a view.
const char *place_in(Generator *g, const char *array, Type whole, Type part, bool distinct);
const char *load_text(Generator *g, Type type);
// Through a bitcast of an input that has the type `stored`.
const char *recast_load(Generator *g, Type type, Elem stored);

// ---- expressions.c
Term term(const char *text, Type shape, Elem elem);
// Converted, if it has another type.
const char *as(Generator *g, Term x, Elem elem);
// The type that it computes in.
Elem widened(Elem elem);
// With exactly this type.
const char *expression(Generator *g, Type type, int depth);
// With this shape, and an element type near it.
Term loose_expression(Generator *g, Type type, int depth);
const char *condition(Generator *g);
// A tile of a shape that broadcasts to `type`.
Term broadcastable(Generator *g, Type type, int depth);

// ---- axes.c; each has no text if it cannot give the shape.
Term permutation(Generator *g, Type type, int depth);
Term concatenation(Generator *g, Type type, int depth);
Term batched_product(Generator *g, Type type, int depth);
Term scan(Generator *g, Type type, int depth);
Term sorting(Generator *g, Type type, int depth);
// `name` is reduce or scan, and `along` the rest of its arguments.
Term folded(Generator *g, const char *name, Term x, const char *along, Type shape);

// ---- statements.c
void add_line(Generator *g, const char *text, const char *simpler);
const char *any_pipeline(Generator *g, int percent);
void generate_body(Generator *g);

// ---- softmax.c
void softmax_loops(Generator *g);

// ---- scalars.c
void scalar_rules(Generator *g);

#endif
