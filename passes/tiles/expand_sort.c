#include "passes/tiles/expand_sort.h"

#include "support/basics.h"

// What moves through the network.
typedef struct {
    Op *keys;
    Op *places; // decide between equal keys; NULL if the keys have room for them, or need none
} Entries;

static Op *with(Builder *b, Opcode code, Op *x, int64_t constant) {
    return build_binary(b, code, x, build_const(b, x->type.elem, (Scalar){.i = constant}));
}

static int64_t sign_bit(Elem elem) {
    return INT64_C(1) << (8 * elem_bytes(elem) - 1);
}

// u32 in the order of the elements, and no wider than they are. An i64 is its own key.
static Op *keys_of(Builder *b, Op *x, bool zeros_are_equal) {
    Elem elem = x->type.elem;
    if (elem == ELEM_I64) return x;
    if (elem == ELEM_BOOL) return build_convert(b, x, ELEM_U32);
    int64_t sign = sign_bit(elem), all = 2 * sign - 1;
    Op *bits = build_convert(b, build_bitcast(b, x, elem_of_bits(elem)), ELEM_U32);
    if (!elem_is_float(elem)) return elem_is_signed(elem) ? with(b, OP_XOR, bits, sign) : bits;
    Op *is_positive = with(b, OP_LT, bits, sign + zeros_are_equal);
    Op *upper = with(b, OP_OR, bits, sign), *lower = with(b, OP_XOR, bits, all);
    Op *keys = build_select(b, is_positive, upper, lower), *real = build_convert(b, x, ELEM_F32);
    Op *is_number = build_binary(b, OP_EQ, real, real);
    return build_select(b, is_number, keys, build_const(b, ELEM_U32, (Scalar){.i = all}));
}

static Op *elements_of(Builder *b, Op *keys, Elem elem) {
    if (elem == ELEM_I64 || elem == ELEM_BOOL) return build_convert(b, keys, elem);
    int64_t sign = sign_bit(elem);
    Op *bits = elem_is_float(elem) || elem_is_signed(elem) ? with(b, OP_XOR, keys, sign) : keys;
    if (elem_is_float(elem)) {
        Op *is_negative = with(b, OP_LT, keys, sign);
        bits = build_select(b, is_negative, with(b, OP_XOR, keys, 2 * sign - 1), bits);
    }
    return build_bitcast(b, build_convert(b, bits, elem_of_bits(elem)), elem);
}

// Past an odd size there is none, and an element meets itself.
static Op *partners(Builder *b, Op *x, int axis, int flipped) {
    Op *others = build_butterfly(b, x, axis, 0, flipped);
    int size = x->type.shape[axis];
    if (flipped < power_of_two_in(size, size)) return others;
    Op *exists = with(b, OP_LT, with(b, OP_XOR, build_iota(b, x->type, axis), flipped), size);
    return build_select(b, exists, others, x);
}

// Of positions p and p ^ flipped, the one without `top`, its highest bit, takes the lesser entry.
static Entries order_pairs(Builder *b, Entries own, int axis, int flipped, int top) {
    Op *is_upper = build_has_bit(b, own.keys->type, axis, top);
    Op *keys = partners(b, own.keys, axis, flipped);
    if (keys->type.elem == ELEM_U32) {
        Op *greater = build_binary(b, OP_MAX, own.keys, keys);
        Op *lesser = build_binary(b, OP_MIN, own.keys, keys);
        return (Entries){build_select(b, is_upper, greater, lesser), NULL};
    }
    Op *precedes = build_binary(b, OP_LT, keys, own.keys), *places = NULL;
    if (own.places) {
        places = partners(b, own.places, axis, flipped);
        Op *ties = build_binary(b, OP_EQ, keys, own.keys);
        Op *wins = build_binary(b, OP_AND, ties, build_binary(b, OP_LT, places, own.places));
        precedes = build_binary(b, OP_OR, precedes, wins);
    }
    Op *swaps = build_binary(b, OP_XOR, precedes, is_upper);
    if (places) places = build_select(b, swaps, places, own.places);
    return (Entries){build_select(b, swaps, keys, own.keys), places};
}

// Each merge starts by mirroring its halves, so every pair is ordered the same way. An odd size
// then needs no padding, since the largest keys would never leave the end.
static Entries sorted(Builder *b, Entries entries, int axis) {
    for (int half = 1; half < entries.keys->type.shape[axis]; half *= 2) {
        entries = order_pairs(b, entries, axis, 2 * half - 1, half);
        for (int gap = half / 2; gap; gap /= 2) entries = order_pairs(b, entries, axis, gap, gap);
    }
    return entries;
}

static Op *argsort(Builder *b, Op *x, int axis) {
    Op *keys = keys_of(b, x, true), *places = build_iota(b, x->type, axis);
    if (x->type.elem == ELEM_I64) return sorted(b, (Entries){keys, places}, axis).places;
    int room = 32 - 8 * elem_bytes(x->type.elem);
    if (!room || x->type.shape[axis] > 1 << room) {
        keys = build_convert(b, with(b, OP_XOR, keys, sign_bit(ELEM_U32)), ELEM_I32);
        keys = build_convert(b, keys, ELEM_I64);
        room = 32;
    }
    keys = with(b, OP_SHL, keys, room);
    keys = build_binary(b, OP_OR, keys, build_convert(b, places, keys->type.elem));
    keys = sorted(b, (Entries){keys, NULL}, axis).keys;
    return build_convert(b, with(b, OP_AND, keys, (INT64_C(1) << room) - 1), ELEM_I32);
}

Op *expand_sort(Builder *b, const Op *op) {
    if (op->code == OP_ARGSORT) return argsort(b, op->args[0], op_axis(op));
    Entries entries = {keys_of(b, op->args[0], false), NULL};
    return elements_of(b, sorted(b, entries, op_axis(op)).keys, op->type.elem);
}
