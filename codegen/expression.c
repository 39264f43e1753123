// Spells values as C++ expressions.
#include "codegen/emitter.h"
#include "support/format.h"

#include <math.h>
#include <string.h>

typedef struct {
    const char *infix;
    const char *wrapping; // for signed integers, where the compiler cannot be told that they wrap
    const char *call, *fast_call;
    bool extra; // in extras.hip
} Form;

// A function of functions.def with no row here is tl::NAME, in extras.hip.
static const Form forms[OP_COUNT] = {
    [OP_ADD] = {.infix = "+", .wrapping = "tl::add"},
    [OP_SUB] = {.infix = "-", .wrapping = "tl::sub"},
    [OP_MUL] = {.infix = "*", .wrapping = "tl::mul"},
    [OP_AND] = {.infix = "&"},
    [OP_OR] = {.infix = "|"},
    [OP_XOR] = {.infix = "^"},
    [OP_SHL] = {.infix = "<<", .wrapping = "tl::shl"},
    [OP_SHR] = {.infix = ">>"},
    [OP_EQ] = {.infix = "=="},
    [OP_NE] = {.infix = "!="},
    [OP_LT] = {.infix = "<"},
    [OP_LE] = {.infix = "<="},
    [OP_DIV] = {.call = "tl::div"},
    [OP_MOD] = {.call = "tl::mod"},
    [OP_MIN] = {.call = "tl::min"},
    [OP_MAX] = {.call = "tl::max"},
    [OP_ABS] = {.call = "tl::abs"},
    [OP_FMA] = {.call = "tl::fma"},
    [OP_SELECT] = {.call = "tl::where"},
    [OP_PERMUTE] = {.call = "tl::permute"},
    [OP_UNIFORM] = {.call = "tl::uniform"},
    [OP_ANY_LANE] = {.call = "tl::any_lane"},
    [OP_FLOOR] = {.call = "tl::floor"},
    [OP_ROUND] = {.call = "tl::rint"},
    [OP_POPCOUNT] = {.call = "tl::popcount"},
    [OP_POW] = {.call = "tl::pow", .extra = true},
    [OP_SIGMOID] = {.call = "tl::sigmoid", .fast_call = "tl::rough_sigmoid", .extra = true},
    [OP_EXP] = {.call = "tl::exp", .fast_call = "tl::rough_exp"},
    [OP_EXP2] = {.call = "tl::exp2", .fast_call = "tl::rough_exp2"},
    [OP_LOG] = {.call = "tl::log"},
    [OP_LOG2] = {.call = "tl::log2", .fast_call = "tl::rough_log2"},
    [OP_SQRT] = {.call = "tl::sqrt", .fast_call = "tl::rough_sqrt"},
    [OP_RSQRT] = {.call = "tl::rsqrt", .fast_call = "tl::rough_rsqrt", .extra = true},
    [OP_RANDOM] = {.call = "tl::random", .extra = true},
};

// In parentheses, unless it is one term or has only the operators in `tighter`.
static const char *grouped(Arena *arena, const char *text, const char *tighter) {
    int depth = 0;
    for (const char *c = text; *c; c++) {
        depth += (*c == '(' || *c == '[') - (*c == ')' || *c == ']');
        if (depth == 0 && *c == ' ' && strchr(tighter, c[1]))
            c += 2;
        else if (depth == 0 && (*c == ' ' || (c == text && *c == '-')))
            return arena_printf(arena, "(%s)", text);
    }
    return text;
}

static const char *float_literal(Arena *arena, float value) {
    if (isnan(value)) return "tl::nan";
    if (isinf(value)) return value < 0 ? "-tl::inf" : "tl::inf";
    if (value == truncf(value) && fabsf(value) < 1e9F)
        return arena_printf(arena, "%.1ff", (double)value);
    const char *brief = arena_printf(arena, "%.6gf", (double)value);
    return parse_f32(brief, NULL) == value ? brief : arena_printf(arena, "%.9gf", (double)value);
}

static const char *constant(Arena *arena, const Op *op) {
    Elem elem = op->type.elem;
    long long value = op_constant(op).i;
    if (elem == ELEM_F32) return float_literal(arena, (float)op_constant(op).f);
    if (elem == ELEM_F16)
        return arena_printf(arena, "f16(%s)", float_literal(arena, (float)op_constant(op).f));
    if (elem == ELEM_BOOL) return value ? "true" : "false";
    if (elem == ELEM_I32 && value != INT32_MIN) return arena_printf(arena, "%lld", value);
    if (elem_is_float(elem) || value == INT32_MIN || value == INT64_MIN)
        return arena_printf(arena, "%s(0x%llX)", elem_name(elem),
                            (unsigned long long)scalar_to_bits(elem, op_constant(op)));
    return arena_printf(arena, "%s(%lld)", elem_name(elem), value);
}

static const char *call(const Emitter *e, const char *function, const char *operand) {
    return arena_printf(e->arena, "%s(%s)", function, operand);
}

static const char *saturated(const Emitter *e, Elem to, const char *rounding, const char *x) {
    return arena_printf(e->arena, "tl::saturate<%s>(%s(%s))", elem_name(to), rounding, x);
}

static const char *converted(Emitter *e, const char *x, Elem from, Elem to) {
    if (from == to) return x;
    if (!elem_is_float(from) && !elem_is_float(to)) return call(e, elem_name(to), x);
    if (from != ELEM_F32 && to != ELEM_F32)
        return converted(e, converted(e, x, from, ELEM_F32), ELEM_F32, to);
    Elem other = from == ELEM_F32 ? to : from;
    *e->needs_extras |= elem_is_fp8(other);
    if (elem_is_float(other) && from != ELEM_F16)
        return arena_printf(e->arena, "tl::%s_%s(%s)", from == ELEM_F32 ? "to" : "from",
                            elem_name(other), x);
    return elem_is_integer(to) ? saturated(e, to, "tl::rint", x) : call(e, elem_name(to), x);
}

Elem passed_as(Elem elem) {
    if (elem_is_float(elem)) return ELEM_F32;
    return elem == ELEM_I64 || elem == ELEM_U32 ? elem : ELEM_I32;
}

const char *table_formula(Arena *arena, const Op *op, const char *index) {
    const int *table = op_table(op);
    int count = (int)type_elements(op->type);
    Text text = {.arena = arena};
    for (int place = 1, size; place < count; place *= size) {
        int stride = table[place] - table[0];
        // The longest run of copies of the first `place` entries, each `stride` above the last.
        int end = place;
        while (end < count && table[end] == table[end - place] + stride) end++;
        size = end / place;
        if (size < 2) return NULL;
        int period = place * size;
        for (int i = period; i < count; i++)
            if (table[i] - table[i - i % period] != table[i % period] - table[0]) return NULL;
        if (stride == 0) continue;
        bool alone = place == 1 && period >= count && stride == 1 && table[0] == 0;
        text_printf(&text, "%s%s", text.length ? " + " : "",
                    alone ? index : grouped(arena, index, "*/%"));
        if (place > 1) text_printf(&text, " / %d", place);
        if (period < count) text_printf(&text, " %% %d", size);
        if (stride != 1) text_printf(&text, " * %d", stride);
    }
    if (table[0] || !text.length) text_printf(&text, "%s%d", text.length ? " + " : "", table[0]);
    return text_string(&text);
}

static const char *table_entry(const Emitter *e, const Op *op, const char *index) {
    const char *name = e->spellings[op->id].name;
    return name ? arena_printf(e->arena, "%s[%s]", name, index)
                : table_formula(e->arena, op, index);
}

// "x[index / parts], index % parts"
static const char *part_of(Emitter *e, const Op *op, const char *index) {
    int parts = (int)(type_elements(op->type) / type_elements(op->args[0]->type));
    index = grouped(e->arena, index, "");
    const char *word = value_at(e, op->args[0], arena_printf(e->arena, "%s / %d", index, parts));
    return arena_printf(e->arena, "%s, %s %% %d", word, index, parts);
}

// "x[2 * index], x[2 * index + 1]"
static const char *parts_of(Emitter *e, const Op *op, const char *index) {
    int parts = (int)(type_elements(op->args[0]->type) / type_elements(op->type));
    index = grouped(e->arena, index, "");
    Text text = {.arena = e->arena};
    for (int i = 0; i < parts; i++) {
        const char *element = i ? arena_printf(e->arena, "%d * %s + %d", parts, index, i)
                                : arena_printf(e->arena, "%d * %s", parts, index);
        text_printf(&text, "%s%s", i ? ", " : "", value_at(e, op->args[0], element));
    }
    return text_string(&text);
}

static const char *repacked(Emitter *e, const Op *op, const char *index) {
    if (elem_bytes(op->args[0]->type.elem) < elem_bytes(op->type.elem))
        return call(e, "tl::pack", parts_of(e, op, index));
    return arena_printf(e->arena, "tl::part<%s>(%s)", elem_name(op->type.elem),
                        part_of(e, op, index));
}

static const char *fp8_converted(Emitter *e, const Op *op, const char *index) {
    const char *format = elem_name(op_e5m2(op) ? ELEM_E5M2 : ELEM_E4M3);
    *e->needs_extras = true;
    if (op->code == OP_PACK_FP8)
        return arena_printf(e->arena, "tl::pack_%s(%s)", format, parts_of(e, op, index));
    return arena_printf(e->arena, "tl::unpack_%s%s(%s)", format,
                        op->type.elem == ELEM_U32 ? "_pair" : "", part_of(e, op, index));
}

static bool may_overflow(const Emitter *e, const Op *op) {
    return !e->dialect->wraps && (op->type.elem == ELEM_I32 || op->type.elem == ELEM_I64);
}

static const char *binary(Emitter *e, const Op *op, const char *x, const char *y) {
    if (op_approximate(op)) return arena_printf(e->arena, "tl::rough_div(%s, %s)", x, y);
    bool sum = op->code == OP_ADD || op->code == OP_SUB, compares = op_has(op, TRAIT_COMPARISON);
    x = grouped(e->arena, x, sum || compares ? "+-*/%" : op->code == OP_MUL ? "*" : "");
    y = grouped(e->arena, y, compares ? "+-*/%" : sum ? "*/%" : "");
    if (op->code == OP_DIV) return arena_printf(e->arena, "%s / %s", x, y);
    int width = 8 * elem_bytes(op->type.elem);
    const Op *count = op->args[1]->code == OP_BROADCAST ? op->args[1]->args[0] : op->args[1];
    if ((op->code == OP_SHL || op->code == OP_SHR) &&
        (count->code != OP_CONST || op_constant(count).i < 0 || op_constant(count).i >= width))
        y = arena_printf(e->arena, "(%s & %d)", y, width - 1);
    if (forms[op->code].wrapping && may_overflow(e, op))
        return arena_printf(e->arena, "%s(%s, %s)", forms[op->code].wrapping, x, y);
    const char *text = arena_printf(e->arena, "%s %s %s", x, forms[op->code].infix, y);
    // C++ would promote these to int, which a template then takes for another type.
    bool logical = op->type.elem == ELEM_BOOL && op->args[0]->type.elem == ELEM_BOOL;
    return logical ? call(e, "bool", text) : text;
}

static const char *elementwise(Emitter *e, const Op *op, const char *index) {
    const char *x[3] = {"", "", ""};
    for (int i = 0; i < op->arg_count; i++) x[i] = value_at(e, op->args[i], index);
    Elem elem = op->type.elem;
    const Form *form = &forms[op->code];
    bool fast = e->kernel->fast_math;
    if (form->infix || (op->code == OP_DIV && elem == ELEM_F32)) return binary(e, op, x[0], x[1]);
    switch (op->code) {
    case OP_NEG:
        if (may_overflow(e, op)) return call(e, "tl::neg", x[0]);
        return arena_printf(e->arena, "-%s", grouped(e->arena, x[0], ""));
    case OP_NOT:
        return arena_printf(e->arena, "%s%s", elem == ELEM_BOOL ? "!" : "~",
                            grouped(e->arena, x[0], ""));
    case OP_CONVERT:
        if (op_fused(op)) return call(e, "f16", x[0]);
        if (op_quiet(op)) return call(e, "tl::round_bf16", x[0]);
        return converted(e, x[0], op->args[0]->type.elem, elem);
    case OP_BITCAST: return arena_printf(e->arena, "tl::bits<%s>(%s)", elem_name(elem), x[0]);
    case OP_PAIRWISE:
        return arena_printf(e->arena, "tl::%s_pairs(%s, %s)", opcode_name(op_combiner(op)), x[0],
                            x[1]);
    case OP_SHUFFLE: return arena_printf(e->arena, "tl::shuffle<%d>(%s)", op_lane_mask(op), x[0]);
    case OP_FROM_LANE:
        return arena_printf(e->arena, "tl::from_lane<%d, %d>(%s)",
                            op_lane_mask(op) | 1 << op_lane_bit(op),
                            op_lane_mask(op) | op_upper(op) << op_lane_bit(op), x[0]);
    case OP_TRUNCATE:
        if (elem_is_integer(elem)) return saturated(e, elem, "tl::trunc", x[0]);
        *e->needs_extras = true;
        return arena_printf(e->arena, "tl::truncate_%s(%s)", elem_name(elem), x[0]);
    default: break;
    }
    *e->needs_extras |= form->extra || !form->call;
    if (!form->call) return arena_printf(e->arena, "tl::%s(%s)", opcode_name(op->code), x[0]);
    return arena_printf(e->arena, "%s(%s%s%s%s%s)",
                        fast && form->fast_call ? form->fast_call : form->call, x[0],
                        *x[1] ? ", " : "", x[1], *x[2] ? ", " : "", x[2]);
}

const char *definition_at(Emitter *e, const Op *op, const char *index) {
    switch (op->code) {
    case OP_CONST: return constant(e->arena, op);
    case OP_SIZE: return e->sizes[op_size(op)];
    case OP_STRIDE: return e->strides[op_argument(op)][op_axis(op)];
    case OP_ARGUMENT:
        return converted(e, e->arguments[op_argument(op)], passed_as(op->type.elem), op->type.elem);
    case OP_LANE: return "tl::thread() % 32";
    case OP_WAVE: return "tl::wave()";
    case OP_WORKGROUP: return arena_printf(e->arena, "tl::workgroup_%c()", 'x' + op_axis(op));
    case OP_OPAQUE: return call(e, "tl::opaque", value_at(e, op->args[0], index));
    case OP_TABLE: return table_entry(e, op, index);
    case OP_PICK: return value_at(e, op->args[0], table_entry(e, op, index));
    case OP_BROADCAST: return value_at(e, op->args[0], index);
    case OP_REPACK: return repacked(e, op, index);
    case OP_PACK_FP8:
    case OP_UNPACK_FP8: return fp8_converted(e, op, index);
    default: return elementwise(e, op, index);
    }
}

const char *value_at(Emitter *e, const Op *op, const char *index) {
    const Spelling *spelling = &e->spellings[op->id];
    if (spelling->inlined) return definition_at(e, op, index);
    return op->type.rank ? arena_printf(e->arena, "%s[%s]", spelling->name, index) : spelling->name;
}
