// Computes on narrow elements where they lie, several to a register: arithmetic on pairs of f16,
// and conversions from small integers and to and from fp8. No value changes.
#include "ir/family.h"
#include "ir/rewrite.h"
#include "passes/pass.h"
#include "passes/threads/packed_bytes.h"
#include "passes/threads/registers.h"

#include <math.h>

enum {
    // As the high byte of an f16 it makes 1024, whose last place is worth 1. So with any low byte
    // the value is 1024 more than that byte.
    BIAS_BYTES = 0x64646464,
    BIAS = 1024,
    F16_MAGNITUDES = 0x7FFF7FFF,
};

static bool is_packable(const Op *op, int elements) {
    return op->code == OP_CONVERT && op->type.rank && register_count(op) % elements == 0;
}

static Op *build_pairwise(Builder *b, Opcode code, Op *x, Op *y) {
    return op_set_combiner(build(b, OP_PAIRWISE, x->type, x, y, NULL), code);
}

// ---- Arithmetic

static Op *constant_pairs(Builder *b, double value, int count) {
    uint32_t bits = (uint32_t)scalar_to_bits(ELEM_F16, (Scalar){.f = value});
    return build_fill(b, build_word(b, bits << 16 | bits), count);
}

static Op *pairs_of(Builder *b, Op *x) {
    if (constant_of(x)) return constant_pairs(b, constant_of(x)->f, register_count(x) / 2);
    return build_words(b, build_narrowed(b, x, ELEM_F16));
}

// f32 has more than twice the digits of f16, so rounding to it first changes no sum or product.
static Op *visit_arithmetic(Builder *b, Op *op, void *context) {
    const Narrower *n = context;
    if (!is_packable(op, 2) || op->type.elem != ELEM_F16) return NULL;
    Op *wide = op->args[0], *pairs;
    if (wide->type.elem != ELEM_F32) return NULL;
    if (narrows_to(n, wide, ELEM_F16)) return build_narrowed(b, wide, ELEM_F16);
    Opcode code = wide->code;
    const Scalar *addend = code == OP_FMA ? constant_of(wide->args[2]) : NULL;
    if (addend && addend->f == 0 && signbit(addend->f)) code = OP_MUL;
    bool unary = code == OP_NEG || code == OP_ABS;
    if (!unary && !is_pairwise(code)) return NULL;
    if (!narrows_to(n, wide->args[0], ELEM_F16) || !narrows_to(n, wide->args[!unary], ELEM_F16))
        return NULL;
    Op *first = pairs_of(b, wide->args[0]);
    if (code == OP_NEG)
        pairs = build_binary(b, OP_XOR, first, build_word(b, ~(uint32_t)F16_MAGNITUDES));
    else if (code == OP_ABS)
        pairs = build_binary(b, OP_AND, first, build_word(b, F16_MAGNITUDES));
    else
        pairs = build_pairwise(b, code, first, pairs_of(b, wide->args[1]));
    return build_unpacked(b, pairs, ELEM_F16);
}

// ---- Conversions

// Two words for each of `bytes`, whose halves have one of those as their low or their high byte,
// and a byte of `filler` as the other.
static Op *widened(Builder *b, Op *bytes, uint32_t filler, bool high) {
    int count = 2 * register_count(bytes);
    int *words = new_table(b, count), *selectors = new_table(b, count);
    for (int r = 0; r < count; r++) {
        words[r] = r / 2;
        selectors[r] = high ? (r % 2 ? 0x3424 : 0x1404) : (r % 2 ? 0x4342 : 0x4140);
    }
    return build_permute(b, build_pick(b, bytes, words, count), build_word(b, filler), selectors);
}

static bool is_byte(const Narrower *n, Op *x) {
    return narrows_to(n, x, ELEM_U8) || narrows_to(n, x, ELEM_I8);
}

static int bias_of(const Narrower *n, Op *x) {
    return narrows_to(n, x, ELEM_U8) ? BIAS : BIAS - INT8_MIN;
}

// Pairs of f16 that are bias_of(x) more than x.
static Op *biased(Builder *b, const Narrower *n, Op *x) {
    Op *bytes = build_low_bytes(b, n, x);
    if (bias_of(n, x) != BIAS) bytes = build_binary(b, OP_XOR, bytes, build_word(b, 0x80808080));
    return widened(b, bytes, BIAS_BYTES, false);
}

// Taking off the bias takes off a zero point too. NULL if they are not made of bytes.
static Op *integers_to_pairs(Builder *b, const Narrower *n, Op *x) {
    int64_t offset = 0;
    bool adds = x->code == OP_ADD || x->code == OP_SUB;
    if (adds && is_byte(n, x->args[0]) && is_within(n, x, -BIAS, BIAS)) {
        Op *first = x->args[0], *second = x->args[1];
        if (constant_of(second) && is_within(n, second, -BIAS / 2, BIAS / 2)) {
            offset = x->code == OP_ADD ? constant_of(second)->i : -constant_of(second)->i;
            x = first;
        } else if (x->code == OP_SUB && is_byte(n, second) &&
                   bias_of(n, first) == bias_of(n, second)) {
            first = biased(b, n, first);
            return build_pairwise(b, OP_SUB, first, biased(b, n, second));
        }
    }
    if (!is_byte(n, x)) return NULL;
    Op *pairs = biased(b, n, x);
    Op *bias = constant_pairs(b, (double)(bias_of(n, x) - offset), register_count(pairs));
    return build_pairwise(b, OP_SUB, pairs, bias);
}

// Is it shifted out of words that hold several such fields? `shifted` says that its user does that.
static bool is_bit_field(const Op *x, bool shifted) {
    if (!x->type.rank || !x->arg_count) return false;
    bool repeats = x->code == OP_PICK && register_count(x) > register_count(x->args[0]);
    if (x->code == OP_REPACK || repeats) return shifted;
    bool passes = x->code == OP_PICK || x->code == OP_CONVERT || x->code == OP_BITCAST ||
                  x->code == OP_AND || x->code == OP_OR || x->code == OP_SHR ||
                  (!shifted && (x->code == OP_ADD || x->code == OP_SUB));
    return passes && is_bit_field(x->args[0], shifted || x->code == OP_SHR);
}

static Op *build_fp8(Builder *b, Opcode code, Elem format, Op *x, Type type) {
    return op_set_e5m2(build(b, code, type, x, NULL, NULL), format == ELEM_E5M2);
}

static Op *from_fp8(Builder *b, const Narrower *n, Op *x, Elem elem) {
    Elem format = x->type.elem;
    int count = register_count(x);
    Op *bytes = build_low_bytes(b, n, x);
    if (elem != ELEM_F16 && b->kernel->target->family->converts_fp8) {
        x = build_fp8(b, OP_UNPACK_FP8, format, bytes, registers_type(ELEM_F32, count));
    } else {
        // An e5m2 is the high byte of an f16.
        x = format == ELEM_E5M2
                ? widened(b, bytes, 0, true)
                : build_fp8(b, OP_UNPACK_FP8, format, bytes, registers_type(ELEM_U32, count / 2));
        x = build_unpacked(b, x, ELEM_F16);
    }
    if (elem != ELEM_BF16) return build_convert(b, x, elem);
    // There is nothing to round.
    x = build_bitcast(b, build_convert(b, x, ELEM_F32), ELEM_U32);
    x = build_convert(b, build_binary(b, OP_SHR, x, build_word(b, 16)), ELEM_U16);
    return build_bitcast(b, x, ELEM_BF16);
}

static Op *visit_conversion(Builder *b, const Op *op, const Narrower *n) {
    Op *x = op->args[0], *words = NULL;
    Elem from = x->type.elem, to = op->type.elem;
    if (elem_is_fp8(from) && !elem_is_fp8(to)) return from_fp8(b, n, x, to);
    if (elem_is_fp8(to) && b->kernel->target->family->converts_fp8)
        words = build_fp8(b, OP_PACK_FP8, to, build_convert(b, x, ELEM_F32), words_type(op->type));
    if (words) return build_unpacked(b, words, to);
    // Fields reach f32 sooner through f16, which a multiply-add can often take as it is.
    if (elem_is_integer(from) && (to == ELEM_F16 || (to == ELEM_F32 && is_bit_field(x, false))))
        words = integers_to_pairs(b, n, x);
    return words ? build_convert(b, build_unpacked(b, words, ELEM_F16), to) : NULL;
}

// Whether any byte of a run is set shows in its words. NULL for any other reduction.
static Op *any_byte(Builder *b, const Narrower *n, const Op *op) {
    const Op *order = op->args[0], *flags = order->code == OP_PICK ? order->args[0] : order;
    int count = register_count(order);
    if (count / register_count(op) % 4 || flags->code != OP_CONVERT ||
        flags->args[0]->code != OP_CONVERT || flags->args[0]->type.elem != ELEM_BOOL)
        return NULL;
    Op *bytes = flags->args[0]->args[0];
    if (bytes->type.elem != ELEM_U8) return NULL;
    if (order != flags) bytes = build_pick(b, bytes, op_table(order), count);
    Op *words = build_low_bytes(b, n, bytes);
    Op *most = build(b, OP_COMBINE, type_with_elem(op->type, ELEM_U32), words, NULL, NULL);
    return build_convert(b, build_convert(b, op_set_combiner(most, OP_MAX), ELEM_BOOL),
                         op->type.elem);
}

static Op *visit(Builder *b, Op *op, void *context) {
    if (is_packable(op, 4)) return visit_conversion(b, op, context);
    if (op->code == OP_COMBINE)
        return op_combiner(op) == OP_MAX ? any_byte(b, context, op)
                                         : build_joined_bytes(b, context, op);
    // Built again, these cancel against what now comes in words.
    if (op->code == OP_PICK && op->type.rank)
        return build_pick(b, op->args[0], op_table(op), register_count(op));
    if (op->code != OP_REPACK || op->type.elem != ELEM_U32) return NULL;
    Op *x = op->args[0];
    if (elem_bytes(x->type.elem) == 1) return build_low_bytes(b, context, x);
    return build_words(b, x);
}

bool pack_arithmetic(Kernel *kernel, Diagnostics *diags) {
    Order order = order_of(kernel);
    Narrower narrower = narrower_of(kernel, &order);
    rewrite(kernel, visit_arithmetic, &narrower);
    order = order_of(kernel);
    narrower = narrower_of(kernel, &order);
    rewrite(kernel, visit, &narrower);
    return simplify(kernel, diags);
}
