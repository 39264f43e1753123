#include "ir/op.h"

#include "ir/layout.h"

#include <string.h>

// The short names of ops.def.
#define TRAIT(name) name = TRAIT_##name
enum {
    ANY = ANY_OPERANDS,
    NO_STAGE = 0,
    SOURCE = 1 << IR_SOURCE,
    TILES = 1 << IR_TILES,
    LAID_OUT = 1 << IR_LAID_OUT,
    STAGED = 1 << IR_STAGED,
    THREADS = 1 << IR_THREADS,
    ON_TILES = SOURCE | TILES | LAID_OUT | STAGED,
    ALWAYS = ON_TILES | THREADS,
    // clang-format off
    NO_TRAITS = 0, TRAIT(PURE), TRAIT(LEAF), TRAIT(VIEW), TRAIT(ELEMENTWISE), TRAIT(ON_FLOATS),
    TRAIT(ON_INTEGERS), TRAIT(ON_BOOLS), TRAIT(COMPARISON), TRAIT(COMMUTATIVE), TRAIT(READS),
    TRAIT(WRITES), TRAIT(SYNCHRONISES), TRAIT(CONTROL), TRAIT(TERMINATOR), TRAIT(MERGE),
    // clang-format on
    FLOAT_FUNCTION = TRAIT_FUNCTION,
    ON_NUMBERS = ON_FLOATS | ON_INTEGERS,
};

// A row's list is padded to MAX_ATTRIBUTES with these.
enum {
    ATTRIBUTE_ = ATTRIBUTE_COUNT,
    ATTRIBUTE_PAD_1,
    ATTRIBUTE_PAD_2,
    ATTRIBUTE_PAD_3,
    ATTRIBUTE_PAD_4
};
#define FIRST_SLOTS(a, b, c, d, e, ...)                                                            \
    {                                                                                              \
        [ATTRIBUTE_##a] = 1, [ATTRIBUTE_##b] = 2, [ATTRIBUTE_##c] = 3, [ATTRIBUTE_##d] = 4,        \
        [ATTRIBUTE_##e] = 5                                                                        \
    }
#define SLOTS(...) FIRST_SLOTS(__VA_ARGS__, PAD_1, PAD_2, PAD_3, PAD_4, )

const OpcodeInfo opcode_info[OP_COUNT] = {
#define OP(code, name, operands, stages, traits, attributes)                                       \
    {name, operands, stages, traits, SLOTS attributes},
#include "ir/ops.def"
#undef OP
};

const AttributeInfo attribute_info[ATTRIBUTE_COUNT] = {
#define ATTRIBUTE(code, name, kind) {#name, ATTRIBUTE_KIND_##kind},
#include "ir/attributes.def"
#undef ATTRIBUTE
};

void op_change_code(Op *op, Opcode code) {
    const Op old = *op;
    op->code = code;
    memset(op->attributes, 0, sizeof op->attributes);
    for (Attribute attribute = 0; attribute < ATTRIBUTE_COUNT; attribute++)
        if (op_declares(op, attribute))
            *op_attribute(op, attribute) = *op_attribute(&old, attribute);
}

bool op_is_alike(const Op *a, const Op *b) {
    if (a->code != b->code || !type_equal(a->type, b->type)) return false;
    size_t table_bytes = (size_t)type_elements(a->type) * sizeof(int);
    for (int slot = 1; slot <= MAX_ATTRIBUTES; slot++) {
        const AttributeValue *x = &a->attributes[slot], *y = &b->attributes[slot];
        size_t pointed = x == op_attribute(a, ATTRIBUTE_TABLE)      ? table_bytes
                         : x == op_attribute(a, ATTRIBUTE_INDEXING) ? sizeof(Indexing)
                                                                    : 0;
        if (pointed ? memcmp(x->as_TABLE, y->as_TABLE, pointed) != 0 : x->bits != y->bits)
            return false;
    }
    return true;
}

Op *block_terminator(const Block *block) {
    Op *last = block->count ? block->items[block->count - 1] : NULL;
    return last && op_has(last, TRAIT_TERMINATOR) ? last : NULL;
}

Type access_type(const Op *op) {
    return op->code == OP_LOAD || op->code == OP_EXTRACT ? op->type : op->args[ACCESS_VALUE]->type;
}

static bool same_expression(const Op *a, const Op *b, int depth) {
    if (!op_is_alike(a, b) || depth == 0) return false;
    for (int i = 0; i < a->arg_count; i++)
        if (!same_expression(a->args[i], b->args[i], depth - 1)) return false;
    return true;
}

bool op_is_same_expression(const Op *a, const Op *b) {
    enum { MAX_DEPTH = 6 };
    return same_expression(a, b, MAX_DEPTH);
}
