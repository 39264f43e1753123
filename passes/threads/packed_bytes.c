#include "passes/threads/packed_bytes.h"

#include "ir/fold.h"
#include "ir/rewrite.h"
#include "passes/threads/registers.h"
#include "support/basics.h"

enum {
    QUAD = 4,    // bytes of a word
    DEEPEST = 8, // of the operations that are followed back
    EACH_BYTE = 0x01010101,
};

// For `count` elements in order, which register of some value each is.
typedef struct {
    Builder *b;
    const Narrower *narrower;
    const int *registers;
    int count, depth;
    int bits; // how many of each byte's low bits matter
} Wanted;

Op *build_word(Builder *b, uint32_t value) {
    return build_const(b, ELEM_U32, (Scalar){.i = value});
}

Op *build_permute(Builder *b, Op *low, Op *high, const int *selectors) {
    Op *table = build_convert(b, build_table(b, selectors, register_count(low)), ELEM_U32);
    return build(b, OP_PERMUTE, low->type, low, build_broadcast(b, high, low->type), table);
}

static bool are_equal(const Op *op, int first, int second, int depth) {
    if (first == second || !op->type.rank || op->code == OP_BROADCAST) return true;
    if (op->code == OP_TABLE) return op_table(op)[first] == op_table(op)[second];
    if (op->code == OP_PICK)
        return are_equal(op->args[0], op_table(op)[first], op_table(op)[second], depth);
    bool equal = depth < DEEPEST && op_has(op, TRAIT_ELEMENTWISE);
    for (int i = 0; equal && i < op->arg_count; i++)
        equal = are_equal(op->args[i], first, second, depth + 1);
    return equal;
}

// False unless the register holds a constant.
static bool evaluate(const Op *op, int reg, int depth, Scalar *value) {
    if (op->code == OP_CONST || op->code == OP_TABLE) {
        *value = op->code == OP_CONST ? op_constant(op) : (Scalar){.i = op_table(op)[reg]};
        return true;
    }
    if (op->code == OP_PICK) return evaluate(op->args[0], op_table(op)[reg], depth, value);
    if (op->code == OP_BROADCAST) return evaluate(op->args[0], 0, depth, value);
    if (depth == DEEPEST || !op_has(op, TRAIT_ELEMENTWISE)) return false;
    Scalar operands[3] = {{0}};
    for (int i = 0; i < op->arg_count; i++)
        if (!evaluate(op->args[i], reg, depth + 1, &operands[i])) return false;
    return fold_scalar(op->code, op->type.elem, op->args[0]->type.elem, operands, value);
}

// Fills bytes `first` to `end` of each word with one permute, or none where they are in place. NULL
// if they come from more than two words.
static Op *permuted(const Wanted *w, Op *words, const int *sources, int first, int end) {
    int count = w->count / QUAD;
    int *low = new_table(w->b, count), *high = new_table(w->b, count);
    int *selectors = new_table(w->b, count);
    bool in_place = true;
    for (int q = 0; q < count; q++) {
        low[q] = high[q] = sources[QUAD * q + first] / QUAD;
        for (int i = first; i < end; i++) {
            int source = sources[QUAD * q + i], word = source / QUAD;
            if (high[q] == low[q]) high[q] = word;
            if (word != low[q] && word != high[q]) return NULL;
            selectors[q] |= (source % QUAD + (word == low[q] ? 0 : QUAD)) << 4 * i;
            in_place &= source == QUAD * low[q] + i;
        }
    }
    Op *lows = build_pick(w->b, words, low, count);
    if (in_place) return lows;
    return build_permute(w->b, lows, build_pick(w->b, words, high, count), selectors);
}

// `sources` numbers each element's byte among all those of `words`.
static Op *gathered(const Wanted *w, Op *words, const int *sources) {
    Op *whole = permuted(w, words, sources, 0, QUAD);
    if (whole) return whole;
    int *selectors = new_table(w->b, w->count / QUAD);
    for (int q = 0; q < w->count / QUAD; q++) selectors[q] = 0x7610;
    Op *low = permuted(w, words, sources, 0, 2), *high = permuted(w, words, sources, 2, QUAD);
    return build_permute(w->b, low, high, selectors);
}

// The first element of its four for which `x` is the same.
static int first_equal(const Wanted *w, const Op *x, int element) {
    int first = element - element % QUAD;
    while (!are_equal(x, w->registers[first], w->registers[element], 0)) first++;
    return first;
}

static Op *each_element(const Wanted *w, Op *x) {
    return build_pick(w->b, x, w->registers, w->count);
}

static Op *one_by_one(const Wanted *w, Op *x) {
    int *sources = new_table(w->b, w->count);
    for (int i = 0; i < w->count; i++) sources[i] = QUAD * first_equal(w, x, i);
    x = build_bitcast(w->b, each_element(w, x), elem_of_bits(x->type.elem));
    return gathered(w, build_convert(w->b, x, ELEM_U32), sources);
}

static Op *from_words(const Wanted *w, const Op *unpacked) {
    int *sources = new_table(w->b, w->count), used = elem_bytes(unpacked->args[0]->type.elem);
    for (int i = 0; i < w->count; i++) {
        int byte = w->registers[i] * elem_bytes(unpacked->type.elem);
        sources[i] = byte / used * QUAD + byte % used;
    }
    return gathered(w, build_convert(w->b, unpacked->args[0], ELEM_U32), sources);
}

static Op *low_bytes(Wanted w, Op *x);

// A shift of bytes is one of their word, and a mask for what crosses over from the next byte.
static Op *shifted_bytes(const Wanted *w, const Op *shift) {
    Builder *b = w->b;
    int *quads = new_table(b, w->count), *sources = new_table(b, w->count);
    for (int i = 0; i < w->count; i++) {
        quads[i] = i / QUAD;
        sources[i] = QUAD * first_equal(w, shift->args[1], i) + i % QUAD;
    }
    Wanted whole = *w;
    whole.bits = 8;
    Op *words = build_pick(b, low_bytes(whole, shift->args[0]), quads, w->count);
    Op *amounts = build_convert(b, each_element(w, shift->args[1]), ELEM_U32);
    words = build_binary(b, OP_SHR, words, amounts);
    if (!is_within(w->narrower, shift->args[1], 0, 8 - w->bits)) {
        Op *mask = build_binary(b, OP_SHR, build_word(b, UINT8_MAX), amounts);
        mask = build_binary(b, OP_MUL, mask, build_word(b, EACH_BYTE));
        words = build_binary(b, OP_AND, words, mask);
    }
    return gathered(w, words, sources);
}

// Shifts of one word by constants that differ by whole bytes are bytes of one shift.
static Op *shifted_words(const Wanted *w, const Op *shift) {
    Builder *b = w->b;
    int *bits = new_table(b, w->count), *sources = new_table(b, w->count);
    for (int i = 0; i < w->count; i++) {
        Scalar amount;
        if (!evaluate(shift->args[1], w->registers[i], 0, &amount)) return NULL;
        bits[i] = (int)(amount.i & 7);
        int first = i - i % QUAD;
        while (bits[first] != bits[i] ||
               !are_equal(shift->args[0], w->registers[first], w->registers[i], 0))
            first++;
        sources[i] = QUAD * first + (int)(amount.i & 31) / 8;
    }
    Op *amounts = build_convert(b, build_table(b, bits, w->count), shift->type.elem);
    Op *words = build_binary(b, OP_SHR, each_element(w, shift->args[0]), amounts);
    return gathered(w, build_convert(b, words, ELEM_U32), sources);
}

static Op *shifted_left(const Wanted *w, const Op *op) {
    const Scalar *constant = constant_of(op->args[1]);
    if (!constant || (op->code == OP_MUL && !is_power_of_two(constant->i))) return NULL;
    int64_t amount = op->code == OP_MUL ? __builtin_ctzll((uint64_t)constant->i) : constant->i;
    if (amount < 0 || amount >= 8) return NULL;
    Op *kept = build_word(w->b, (UINT8_MAX >> amount) * (uint32_t)EACH_BYTE);
    kept = build_binary(w->b, OP_AND, low_bytes(*w, op->args[0]), kept);
    return build_binary(w->b, OP_SHL, kept, build_word(w->b, (uint32_t)amount));
}

// NULL if the operation cannot be done on words.
static Op *on_words(Wanted w, const Op *x) {
    switch (x->code) {
    case OP_REPACK:
        return register_count(x) > register_count(x->args[0]) ? from_words(&w, x) : NULL;
    case OP_BITCAST: return low_bytes(w, x->args[0]);
    case OP_CONVERT:
        return elem_is_integer(x->type.elem) && elem_is_integer(x->args[0]->type.elem)
                   ? low_bytes(w, x->args[0])
                   : NULL;
    default: break;
    }
    if (w.depth++ == DEEPEST || (x->type.elem != ELEM_I32 && x->type.elem != ELEM_U32)) return NULL;
    switch (x->code) {
    case OP_AND:
    case OP_OR:
    case OP_XOR: {
        Op *second = low_bytes(w, x->args[1]);
        const Scalar *mask = x->code == OP_AND ? constant_of(x->args[1]) : NULL;
        while (mask && w.bits && !(mask->i >> (w.bits - 1) & 1)) w.bits--;
        return build_binary(w.b, x->code, low_bytes(w, x->args[0]), second);
    }
    case OP_SHR:
        return is_within(w.narrower, x->args[0], 0, UINT8_MAX) ? shifted_bytes(&w, x)
                                                               : shifted_words(&w, x);
    case OP_SHL:
    case OP_MUL: return shifted_left(&w, x);
    default: return NULL;
    }
}

static Op *low_bytes(Wanted w, Op *x) {
    if (constant_of(x) && elem_is_integer(x->type.elem)) {
        uint32_t byte = (uint8_t)constant_of(x)->i;
        return build_fill(w.b, build_word(w.b, byte * EACH_BYTE), w.count / QUAD);
    }
    if (x->code == OP_PICK) {
        int *registers = new_table(w.b, w.count);
        for (int i = 0; i < w.count; i++) registers[i] = op_table(x)[w.registers[i]];
        w.registers = registers;
        return low_bytes(w, x->args[0]);
    }
    Op *words = on_words(w, x);
    return words ? words : one_by_one(&w, x);
}

Op *build_low_bytes(Builder *b, const Narrower *n, Op *x) {
    int count = register_count(x), *registers = new_table(b, count);
    for (int r = 0; r < count; r++) registers[r] = r;
    return low_bytes((Wanted){b, n, registers, count, 0, 8}, x);
}

Op *build_joined_bytes(Builder *b, const Narrower *n, const Op *sum) {
    const Op *terms = sum->args[0], *shift = terms->code == OP_PICK ? terms->args[0] : terms;
    int count = register_count(terms), *registers = new_table(b, count);
    if (op_combiner(sum) != OP_ADD || elem_bytes(sum->type.elem) != QUAD ||
        count != QUAD * register_count(sum) || shift->code != OP_SHL ||
        !narrows_to(n, shift->args[0], ELEM_U8))
        return NULL;
    for (int i = 0; i < count; i++) {
        Scalar amount;
        registers[i] = terms == shift ? i : op_table(terms)[i];
        if (!evaluate(shift->args[1], registers[i], 0, &amount) || amount.i != 8L * (i % QUAD))
            return NULL;
    }
    Op *words = low_bytes((Wanted){b, n, registers, count, 0, 8}, shift->args[0]);
    return build_convert(b, words, sum->type.elem);
}
