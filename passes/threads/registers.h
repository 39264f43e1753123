// Building blocks for what one thread does with its registers.
#ifndef TILEC_PASSES_REGISTERS_H
#define TILEC_PASSES_REGISTERS_H

#include "ir/build.h"
#include "ir/layout.h"

Type registers_type(Elem elem, int count);
int register_count(const Op *registers);
int *new_table(const Builder *b, int count);

Op *build_table(Builder *b, const int *table, int count);
// Picks of picks, and picks that keep words whole, are simplified as they are built.
Op *build_pick(Builder *b, Op *x, const int *table, int count);
Op *build_slice(Builder *b, Op *x, int first, int count);
// Registers `first`, `first + step` and so on.
Op *build_every(Builder *b, Op *x, int first, int step);
Op *build_first(Builder *b, Op *x);
Op *build_concat(Builder *b, Op *const *parts, int count);
// A scalar in each of `count` registers.
Op *build_fill(Builder *b, Op *scalar, int count);
Op *build_zero(Builder *b, Elem elem);
Op *by_constant(Builder *b, Opcode code, Op *x, int value);
// For the generated code. Returns `x`, which keeps any name that it has.
Op *named(const char *name, Op *x);

// Narrow elements are packed into words wherever they only move. Returns `x` if it does not fill
// whole words.
Op *build_words(Builder *b, Op *x);
Op *build_unpacked(Builder *b, Op *x, Elem elem);
// The type that build_words gives.
Type words_type(Type type);
// In which vectors of that length move: words where they fill them, and u16 for two bytes.
Type vectors_type(Type type, int length);
// As build_words, for either type.
Op *build_packed(Builder *b, Op *x, Type packed);

#endif
