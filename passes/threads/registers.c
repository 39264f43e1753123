#include "passes/threads/registers.h"

Type registers_type(Elem elem, int count) {
    return (Type){.elem = elem, .rank = 1, .shape = {count}};
}

int register_count(const Op *registers) {
    return (int)type_elements(registers->type);
}

int *new_table(const Builder *b, int count) {
    return NEW_ARRAY(b->kernel->arena, int, count);
}

Op *build_fill(Builder *b, Op *scalar, int count) {
    return build_broadcast(b, scalar, registers_type(scalar->type.elem, count));
}

Op *build_zero(Builder *b, Elem elem) {
    return build_const(b, elem, (Scalar){0});
}

Op *build_table(Builder *b, const int *table, int count) {
    bool same = true;
    for (int i = 1; i < count; i++) same &= table[i] == table[0];
    if (same) return build_fill(b, build_i32(b, table[0]), count);
    Op *op = build_op(b, OP_TABLE, registers_type(ELEM_I32, count), 0);
    op_set_table(op, table);
    return op;
}

// The words to pick, if the table keeps each run of `pack` elements together; else NULL.
static int *word_table(const Builder *b, const int *table, int count, int pack) {
    if (count % pack) return NULL;
    int *words = new_table(b, count / pack);
    for (int i = 0; i < count; i++) {
        words[i / pack] = table[i - i % pack] / pack;
        if (table[i] != words[i / pack] * pack + i % pack) return NULL;
    }
    return words;
}

static bool is_unpacking(const Op *x) {
    return x->code == OP_REPACK && register_count(x) > register_count(x->args[0]);
}

Op *build_pick(Builder *b, Op *x, const int *table, int count) {
    bool identity = count == register_count(x);
    for (int i = 0; i < count; i++) identity &= table[i] == i;
    if (identity) return x;
    if (x->code == OP_PICK) {
        int *both = new_table(b, count);
        for (int i = 0; i < count; i++) both[i] = op_table(x)[table[i]];
        return build_pick(b, x->args[0], both, count);
    }
    int pack = is_unpacking(x) ? register_count(x) / register_count(x->args[0]) : 0;
    const int *words = pack ? word_table(b, table, count, pack) : NULL;
    if (words)
        return build_unpacked(b, build_pick(b, x->args[0], words, count / pack), x->type.elem);
    Op *op = build(b, OP_PICK, registers_type(x->type.elem, count), x, NULL, NULL);
    op_set_table(op, table);
    return op;
}

Op *build_slice(Builder *b, Op *x, int first, int count) {
    int *table = new_table(b, count);
    for (int i = 0; i < count; i++) table[i] = first + i;
    return build_pick(b, x, table, count);
}

Op *build_every(Builder *b, Op *x, int first, int step) {
    int count = register_count(x) / step, *table = new_table(b, count);
    for (int i = 0; i < count; i++) table[i] = first + i * step;
    return build_pick(b, x, table, count);
}

Op *build_first(Builder *b, Op *x) {
    Op *op = build(b, OP_PICK, type_scalar(x->type.elem), x, NULL, NULL);
    op_set_table(op, new_table(b, 1));
    return op;
}

Op *build_concat(Builder *b, Op *const *parts, int count) {
    if (count == 1) return parts[0];
    int total = 0;
    for (int i = 0; i < count; i++) total += register_count(parts[i]);
    Op *op = build_op(b, OP_CONCAT, registers_type(parts[0]->type.elem, total), count);
    for (int i = 0; i < count; i++) op->args[i] = parts[i];
    return op;
}

Type words_type(Type type) {
    int bytes = elem_bytes(type.elem);
    if (type.rank == 0 || bytes >= 4 || type.elem == ELEM_BOOL || type.shape[0] * bytes % 4)
        return type;
    return registers_type(ELEM_U32, type.shape[0] * bytes / 4);
}

Type vectors_type(Type type, int length) {
    if (length * elem_bytes(type.elem) >= 4) return words_type(type);
    return length == 2 ? registers_type(ELEM_U16, type.shape[0] / 2) : type;
}

Op *build_packed(Builder *b, Op *x, Type packed) {
    if (packed.elem == x->type.elem) return x;
    if (x->code == OP_REPACK && x->args[0]->type.elem == packed.elem) return x->args[0];
    return build(b, OP_REPACK, packed, x, NULL, NULL);
}

Op *build_words(Builder *b, Op *x) {
    return build_packed(b, x, words_type(x->type));
}

Op *build_unpacked(Builder *b, Op *x, Elem elem) {
    if (x->type.elem == elem) return x;
    Type type =
        registers_type(elem, register_count(x) * elem_bytes(x->type.elem) / elem_bytes(elem));
    return build(b, OP_REPACK, type, x, NULL, NULL);
}

Op *by_constant(Builder *b, Opcode code, Op *x, int value) {
    return build_binary(b, code, x, build_i32(b, value));
}

Op *named(const char *name, Op *x) {
    if (!x->name) x->name = name;
    return x;
}
