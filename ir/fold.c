#include "ir/fold.h"

#include "support/numbers.h"

// ---- Conversions

static uint32_t encode_float(Elem elem, float value) {
    switch (elem) {
    case ELEM_F16: return f16_from_f32(value);
    case ELEM_BF16: return bf16_from_f32(value);
    case ELEM_E4M3: return e4m3_from_f32(value);
    case ELEM_E5M2: return e5m2_from_f32(value);
    default: return f32_to_bits(value);
    }
}

static float decode_float(Elem elem, uint32_t bits) {
    switch (elem) {
    case ELEM_F16: return f16_to_f32((uint16_t)bits);
    case ELEM_BF16: return bf16_to_f32((uint16_t)bits);
    case ELEM_E4M3: return e4m3_to_f32((uint8_t)bits);
    case ELEM_E5M2: return e5m2_to_f32((uint8_t)bits);
    default: return f32_from_bits(bits);
    }
}

// Wraps an integer, and rounds a float through f32.
static Scalar as_type(Elem elem, Scalar value) {
    switch (elem) {
    case ELEM_I8: value.i = (int64_t)(int8_t)value.i; break;
    case ELEM_U8: value.i = (uint8_t)value.i; break;
    case ELEM_I16: value.i = (int16_t)value.i; break;
    case ELEM_U16: value.i = (uint16_t)value.i; break;
    case ELEM_I32: value.i = (int32_t)value.i; break;
    case ELEM_U32: value.i = (uint32_t)value.i; break;
    case ELEM_I64: break;
    case ELEM_BOOL: value.i = value.i != 0; break;
    default: value.f = decode_float(elem, encode_float(elem, (float)value.f));
    }
    return value;
}

Scalar elem_round(Elem elem, double value) {
    float single = (float)value;
    // Rounding to odd first keeps the second rounding from meeting a tie that the first one made.
    if (elem != ELEM_F32 && __builtin_isfinite(value) && single != value &&
        !(f32_to_bits(single) & 1))
        single =
            __builtin_nextafterf(single, value > single ? __builtin_inff() : -__builtin_inff());
    Scalar rounded;
    rounded.f = single;
    return as_type(elem, rounded);
}

// Toward zero, and NaN to 0.
static int64_t saturate(double value, Elem to) {
    if (__builtin_isnan(value)) return 0;
    int bits = 8 * elem_bytes(to) - elem_is_signed(to);
    int64_t largest = (int64_t)((UINT64_C(1) << bits) - 1);
    int64_t smallest = elem_is_signed(to) ? -largest - 1 : 0;
    if (value >= (double)largest) return largest;
    return value <= (double)smallest ? smallest : (int64_t)value;
}

static Scalar fold_convert(Elem to, Elem from, Scalar x) {
    if (elem_is_float(to) == elem_is_float(from)) return x;
    Scalar value;
    if (elem_is_float(to))
        value.f = (float)x.i;
    else
        value.i = to == ELEM_BOOL ? x.f != 0 : saturate(__builtin_nearbyint(x.f), to);
    return value;
}

static Scalar fold_truncate(Elem to, double x) {
    Scalar value;
    if (elem_is_float(to)) {
        uint32_t nearest = encode_float(to, (float)x);
        bool grew = __builtin_fabs(decode_float(to, nearest)) > __builtin_fabs(x);
        value.f = decode_float(to, nearest - grew);
    } else {
        value.i = saturate(x, to);
    }
    return value;
}

static Scalar fold_bitcast(Elem to, Elem from, Scalar x) {
    Scalar value;
    value.i = elem_is_float(from) ? encode_float(from, (float)x.f) : x.i;
    if (elem_is_float(to)) value.f = decode_float(to, (uint32_t)value.i);
    return value;
}

// ---- Arithmetic

static bool fold_float(Opcode code, const Scalar *args, Scalar *out) {
    double x = args[0].f;
    switch (code) {
    case OP_ADD: out->f = x + args[1].f; break;
    case OP_SUB: out->f = x - args[1].f; break;
    case OP_MUL: out->f = x * args[1].f; break;
    case OP_DIV: out->f = x / args[1].f; break;
    case OP_MIN: out->f = __builtin_fmin(x, args[1].f); break;
    case OP_MAX: out->f = __builtin_fmax(x, args[1].f); break;
    case OP_POW: out->f = __builtin_pow(x, args[1].f); break;
    case OP_NEG: out->f = -x; break;
    case OP_ABS: out->f = __builtin_fabs(x); break;
    case OP_EQ: out->i = x == args[1].f; break;
    case OP_NE: out->i = x != args[1].f; break;
    case OP_LT: out->i = x < args[1].f; break;
    case OP_LE: out->i = x <= args[1].f; break;
#define FUNCTION(code, name, host)                                                                 \
    case OP_##code:                                                                                \
        out->f = (host);                                                                           \
        break;
#include "ir/functions.def"
#undef FUNCTION
    default: return false;
    }
    return true;
}

static int64_t floor_divide(int64_t x, int64_t y) {
    if (y == 0) return 0;
    if (y == -1) return (int64_t)(0 - (uint64_t)x);
    return x / y - (x % y != 0 && (x < 0) != (y < 0));
}

static int64_t floor_modulo(int64_t x, int64_t y) {
    return y ? (int64_t)((uint64_t)x - (uint64_t)floor_divide(x, y) * (uint64_t)y) : 0;
}

static bool fold_integer(Opcode code, Elem elem, const Scalar *args, int64_t *out) {
    int64_t x = args[0].i, shift_mask = elem == ELEM_I64 ? 63 : 31;
    uint64_t wrapping = (uint64_t)x;
    switch (code) {
    case OP_ADD: *out = (int64_t)(wrapping + (uint64_t)args[1].i); break;
    case OP_SUB: *out = (int64_t)(wrapping - (uint64_t)args[1].i); break;
    case OP_MUL: *out = (int64_t)(wrapping * (uint64_t)args[1].i); break;
    case OP_DIV: *out = floor_divide(x, args[1].i); break;
    case OP_MOD: *out = floor_modulo(x, args[1].i); break;
    case OP_MIN: *out = x < args[1].i ? x : args[1].i; break;
    case OP_MAX: *out = x > args[1].i ? x : args[1].i; break;
    case OP_NEG: *out = (int64_t)(0 - wrapping); break;
    case OP_ABS: *out = (int64_t)(x < 0 ? 0 - wrapping : wrapping); break;
    case OP_AND: *out = x & args[1].i; break;
    case OP_OR: *out = x | args[1].i; break;
    case OP_XOR: *out = x ^ args[1].i; break;
    case OP_NOT: *out = elem == ELEM_BOOL ? !x : ~x; break;
    case OP_SHL: *out = (int64_t)(wrapping << (args[1].i & shift_mask)); break;
    case OP_SHR: *out = x >> (args[1].i & shift_mask); break;
    case OP_POPCOUNT: *out = __builtin_popcountll(wrapping << (63 - shift_mask)); break;
    case OP_EQ: *out = x == args[1].i; break;
    case OP_NE: *out = x != args[1].i; break;
    case OP_LT: *out = x < args[1].i; break;
    case OP_LE: *out = x <= args[1].i; break;
    default: return false;
    }
    return true;
}

bool fold_scalar(Opcode code, Elem result, Elem operand, const Scalar *args, Scalar *out) {
    Scalar value;
    if (code == OP_SELECT)
        value = args[0].i ? args[1] : args[2];
    else if (code == OP_CONVERT)
        value = fold_convert(result, operand, args[0]);
    else if (code == OP_TRUNCATE)
        value = fold_truncate(result, args[0].f);
    else if (code == OP_BITCAST)
        value = fold_bitcast(result, operand, args[0]);
    else if (elem_is_float(operand) ? !fold_float(code, args, &value)
                                    : !fold_integer(code, operand, args, &value.i))
        return false;
    *out = as_type(result, value);
    return true;
}
