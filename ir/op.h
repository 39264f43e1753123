// One operation: its operands, the attributes that its row in ops.def declares, and its blocks.
#ifndef TILEC_IR_OP_H
#define TILEC_IR_OP_H

#include "ir/type.h"
#include "support/diag.h"

typedef enum {
#define OP(code, ...) OP_##code,
#include "ir/ops.def"
#undef OP
    OP_COUNT
} Opcode;

typedef enum {
    IR_SOURCE,   // as the front end built it
    IR_TILES,    // without what no instruction does, but for products until expand-products
    IR_LAID_OUT, // with a layout on every tile, and a relayout wherever two differ
    IR_STAGED,   // with buffers in LDS for what cannot stay in registers
    IR_THREADS,  // what one thread does with its registers
    IR_STAGES
} IrStage;

// A trait includes those that it implies.
typedef enum {
    TRAIT_PURE = 1 << 0, // its result depends on its operands alone, and it changes nothing
    TRAIT_LEAF = 1 << 1 | TRAIT_PURE,
    TRAIT_VIEW = 1 << 2 | TRAIT_PURE, // changes the shape, and leaves each element in its thread
    TRAIT_ELEMENTWISE = 1 << 3 | TRAIT_PURE,
    // What its operands may be. They have one type, which is the result's unless it compares.
    TRAIT_ON_FLOATS = 1 << 4 | TRAIT_ELEMENTWISE,   // f32
    TRAIT_ON_INTEGERS = 1 << 5 | TRAIT_ELEMENTWISE, // i32, u32 and i64
    TRAIT_ON_BOOLS = 1 << 6 | TRAIT_ELEMENTWISE,
    TRAIT_FUNCTION = 1 << 16 | TRAIT_ON_FLOATS, // a row of functions.def
    TRAIT_COMPARISON = 1 << 7,
    TRAIT_COMMUTATIVE = 1 << 8,
    TRAIT_READS = 1 << 9,
    TRAIT_EFFECT = 1 << 10, // it keeps its place among the others that have one
    TRAIT_WRITES = 1 << 11 | TRAIT_EFFECT,
    TRAIT_SYNCHRONISES = 1 << 12 | TRAIT_EFFECT,
    TRAIT_CONTROL = 1 << 13 | TRAIT_EFFECT,    // has blocks and results
    TRAIT_TERMINATOR = 1 << 14 | TRAIT_EFFECT, // ends its block
    TRAIT_MERGE = 1 << 15,                     // stands where control flow joins, as a phi does
} Trait;

typedef struct Op Op;
typedef VEC(Op *) Block;
typedef struct Memory Memory;
typedef struct MatrixInstruction MatrixInstruction;

// Which elements an indexing operation touches. For each element of the tile that moves, the
// position on axis a is start + (its own position on tile_axis[a], if that is not -1) + (its
// element of gather, if there is one), in wrapping i32. It moves if low <= position < high on
// every axis; if not, a read gives 0 and a write is dropped. The front end sets start, low and
// high on every axis, with 0 <= low and high <= the axis's size.
typedef struct {
    int rank; // of what is indexed
    int tile_axis[MAX_RANK];
    int align[MAX_RANK]; // a power of two that divides start, low and high
} Indexing;

// An indexing operation's operands: these, then AXIS_OPERANDS for each axis. Unused ones are NULL.
enum {
    ACCESS_VALUE, // what is written. On a read, passes may put here what replaces the 0
    ACCESS_TILE,  // what extract and insert index, or what a compare-and-swap expects
    ACCESS_GUARD, // scalar bool, from passes: nothing moves if it is false
    ACCESS_STAGE, // scalar i32: the current version of a buffer that has several
    ACCESS_AXES
};
// Scalar i32, but the gather: i32 with the whole shape of the tile that moves. Passes remove a low
// or a high that always holds.
typedef enum { AXIS_START, AXIS_LOW, AXIS_HIGH, AXIS_GATHER, AXIS_OPERANDS } AxisOperand;
#define AXIS_ARG(op, axis, which) ((op)->args[ACCESS_AXES + (axis)*AXIS_OPERANDS + (which)])

// The operands of read, write and write_add. Offsets are in bytes: i64 ones make pointers; i32 ones
// index LDS, or a tensor's 2 GiB from the base on, outside which nothing moves.
enum {
    TRANSFER_VALUE,
    TRANSFER_OFFSETS,
    TRANSFER_MASKS, // or NULL
    TRANSFER_BASE,  // i64 scalar or NULL, added to a tensor's offsets
    TRANSFER_GUARD, // bool scalar or NULL; only with a base
    TRANSFER_OPERANDS
};
// A copy has those of a read from its tensor, then these for its buffer.
enum { COPY_OFFSETS = TRANSFER_OPERANDS, COPY_MASKS, COPY_OPERANDS };
// An update has those of a write, then what a compare-and-swap expects, or NULL.
enum { UPDATE_EXPECTED = TRANSFER_OPERANDS, UPDATE_OPERANDS };
enum { LOG_BITS, LOG_ELEMENTS, LOG_MASKS, LOG_GRID, LOG_OPERANDS = LOG_GRID + 3 };

// Whether a read from LDS is an ldmatrix. See passes/memory/ldmatrix.h.
typedef enum { LDMATRIX_NONE, LDMATRIX_PLAIN, LDMATRIX_TRANSPOSED } Ldmatrix;

#define ATTRIBUTE_KINDS(KIND)                                                                      \
    KIND(FLAG, bool)                                                                               \
    KIND(INTEGER, int)                                                                             \
    KIND(SIZE, int)     /* a place in Kernel.sizes */                                              \
    KIND(ARGUMENT, int) /* a place in Kernel.arguments */                                          \
    KIND(SCALAR, Scalar)                                                                           \
    KIND(OPCODE, Opcode)                                                                           \
    KIND(INSTRUCTION, const MatrixInstruction *)                                                   \
    KIND(MEMORY, Memory *)                                                                         \
    KIND(INDEXING, Indexing *) /* the operation's own */                                           \
    KIND(TABLE, const int *)   /* an entry for each of the result's registers */

#define KIND(kind, type) typedef type Attribute##kind;
ATTRIBUTE_KINDS(KIND)
#undef KIND

#define KIND(kind, type) ATTRIBUTE_KIND_##kind,
typedef enum { ATTRIBUTE_KINDS(KIND) } AttributeKind;
#undef KIND

#define KIND(kind, type) type as_##kind;
typedef union {
    int64_t bits; // 0 unless the attribute was set to something else
    ATTRIBUTE_KINDS(KIND)
} AttributeValue;
#undef KIND

typedef enum {
#define ATTRIBUTE(code, ...) ATTRIBUTE_##code,
#include "ir/attributes.def"
#undef ATTRIBUTE
    ATTRIBUTE_COUNT
} Attribute;

enum { MAX_ATTRIBUTES = 5, ANY_OPERANDS = -1 };

struct Op {
    Opcode code;
    int id; // unique in the kernel and below Kernel.op_count
    Type type;
    Op **args;
    int arg_count;
    const char *name; // the author's, or NULL
    Span span;
    // From 1 on. Setting one that is not declared lands in the first, where the verifier finds it.
    AttributeValue attributes[1 + MAX_ATTRIBUTES];
    Block carried, body, otherwise, results; // of a loop or a branch
};

typedef struct {
    const char *name;
    int operands;
    unsigned stages, traits;
    uint8_t slots[ATTRIBUTE_COUNT + MAX_ATTRIBUTES]; // places in Op.attributes, or 0
} OpcodeInfo;

typedef struct {
    const char *name;
    AttributeKind kind;
} AttributeInfo;

extern const OpcodeInfo opcode_info[OP_COUNT];
extern const AttributeInfo attribute_info[ATTRIBUTE_COUNT];

static inline const char *opcode_name(Opcode code) {
    return opcode_info[code].name;
}

static inline bool opcode_has(Opcode code, Trait trait) {
    return (opcode_info[code].traits & trait) == trait;
}

static inline bool op_has(const Op *op, Trait trait) {
    return opcode_has(op->code, trait);
}

static inline bool op_declares(const Op *op, Attribute attribute) {
    return opcode_info[op->code].slots[attribute] != 0;
}

static inline AttributeValue *op_attribute(const Op *op, Attribute attribute) {
    return (AttributeValue *)&op->attributes[opcode_info[op->code].slots[attribute]];
}

// An attribute that the operation does not declare reads as 0.
#define ATTRIBUTE(code, name, kind)                                                                \
    static inline Attribute##kind op_##name(const Op *op) {                                        \
        return op_attribute(op, ATTRIBUTE_##code)->as_##kind;                                      \
    }                                                                                              \
    static inline Op *op_set_##name(Op *op, Attribute##kind value) {                               \
        op_attribute(op, ATTRIBUTE_##code)->as_##kind = value;                                     \
        return op;                                                                                 \
    }
#include "ir/attributes.def"
#undef ATTRIBUTE

// Gives it another code, and keeps the attributes that both declare.
void op_change_code(Op *op, Opcode code);
// The same code, type and attributes; the operands are not compared.
bool op_is_alike(const Op *a, const Op *b);

// Scalars that are worked out alike from the same leaves, in a few steps.
bool op_is_same_expression(const Op *a, const Op *b);

static inline bool op_is_loop(const Op *op) {
    return op->code == OP_FOR || op->code == OP_LOOP;
}

// Can it be the combiner of `pairwise`?
static inline bool is_pairwise(Opcode code) {
    return code == OP_ADD || code == OP_SUB || code == OP_MUL || code == OP_MIN || code == OP_MAX;
}

// Of an atomic, `store` is an exchange, and `eq` a compare-and-swap of bits.
static inline bool is_atomic_combiner(Opcode code) {
    return code == OP_ADD || code == OP_MIN || code == OP_MAX || code == OP_STORE || code == OP_EQ;
}

static inline bool op_is_atomic(const Op *op) {
    return op->code == OP_ATOMIC_ADD || op->code == OP_ATOMIC;
}

// Where a transpose takes an axis to, and so where it takes it from.
static inline int transposed_axis(const Op *transpose, int axis) {
    int first = op_axis(transpose);
    return axis == first ? first + 1 : axis == first + 1 ? first : axis;
}

// The block's yield, break or return, or NULL.
Op *block_terminator(const Block *block);
// The type of the tile that an indexing operation moves.
Type access_type(const Op *op);

// Visits a block's own operations, not those nested in them.
#define FOR_EACH_OP(op, block)                                                                     \
    for (Op **op##_at = (block)->items, **op##_end = op##_at ? op##_at + (block)->count : NULL,    \
            *op;                                                                                   \
         op##_at != op##_end && (op = *op##_at); op##_at++)

#endif
