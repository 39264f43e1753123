// The interpreter's element-by-element operations.
#include "reference/interp_state.h"

#include <float.h>
#include <math.h>

// The spacing of f32 values, relative to their size.
static const double ULP = 0x1p-23;

static Cell integer_cell(int64_t value, double slack) {
    return (Cell){.value.i = value, .slack = slack};
}

static Cell real_cell(double value, double slack) {
    return (Cell){.value.f = value, .slack = slack};
}

static double real_result(Opcode code, double x, double y) {
    switch (code) {
    case OP_ADD: return x + y;
    case OP_SUB: return x - y;
    case OP_MUL: return x * y;
    case OP_DIV: return x / y;
    case OP_MIN: return isnan(x) || y < x ? y : x;
    case OP_MAX: return isnan(x) || y > x ? y : x;
    case OP_NEG: return -x;
    case OP_ABS: return fabs(x);
    case OP_EQ: return x == y;
    case OP_NE: return x != y;
    case OP_LT: return x < y;
    case OP_LE: return x <= y;
    case OP_FLOOR: return floor(x);
    case OP_ROUND: return rint(x);
    case OP_POW: return pow(x, y);
    case OP_EXPM1: return expm1(x);
    case OP_LOG1P: return log1p(x);
    case OP_SIGMOID: return 1 / (1 + exp(-x));
    case OP_EXP: return exp(x);
    case OP_EXP2: return exp2(x);
    case OP_LOG: return log(x);
    case OP_LOG2: return log2(x);
    case OP_SQRT: return sqrt(x);
    case OP_RSQRT: return 1 / sqrt(x);
    case OP_TANH: return tanh(x);
    case OP_ERF: return erf(x);
    case OP_SIN: return sin(x);
    default: return cos(x);
    }
}

// One end of the range in which a correct compilation has it.
static double end_of(Cell x, bool upper) {
    if (x.slack == 0) return x.value.f;
    double middle = isinf(x.value.f) ? copysign(BEYOND_F32, x.value.f) : x.value.f;
    double end = upper ? middle + x.slack : middle - x.slack;
    return fabs(end) >= OVERFLOWS_F32 ? end * INFINITY : end;
}

// How far the operands' slack can move the result. Most operations are extreme at the corners.
static double carried_slack(Opcode code, Cell x, Cell y, double result) {
    if (x.slack == 0 && y.slack == 0) return 0;
    if (isinf(x.slack) || isinf(y.slack)) return INFINITY;
    if (code == OP_ABS) return x.slack;
    if (code == OP_SIN || code == OP_COS) return may_overflow(x) ? INFINITY : x.slack;
    if (code == OP_EQ || code == OP_NE)
        return real_distance(x.value.f, y.value.f) <= x.slack + y.slack;
    if (code == OP_DIV && y.slack > 0 && fabs(y.value.f) <= y.slack) return INFINITY;
    if (code == OP_POW &&
        ((x.slack > 0 && fabs(x.value.f) <= x.slack) || (x.value.f < 0 && y.slack > 0)))
        return INFINITY;
    double slack = 0;
    for (int corner = 0; corner < 4; corner++) {
        if ((corner & 1 && x.slack == 0) || (corner & 2 && y.slack == 0)) continue;
        double moved = real_result(code, end_of(x, corner & 1), end_of(y, corner & 2));
        double distance = real_distance(moved, result);
        if (distance > slack) slack = distance;
    }
    return slack;
}

// The functions' errors are those that OpenCL allows; --fast-math adds the hardware's own, which
// are absolute near a function's zeros and grow with a scaled argument. `size` is the result's.
static double own_error(Opcode code, double x, double size, bool is_exact, bool fast_math) {
    double fast = fast_math;
    switch (code) {
    case OP_ADD:
    case OP_SUB:
    case OP_MUL: return is_exact ? 0 : (1 + fast) * ULP * size;
    case OP_DIV:
    case OP_SQRT: return is_exact && !fast_math ? 0 : (1 + 2 * fast) * ULP * size;
    case OP_RSQRT: return 2 * ULP * size;
    case OP_EXP:
    case OP_EXP2: return isinf(x) ? 0 : (3 + 2 * fast * fabs(x)) * ULP * size;
    case OP_LOG:
    case OP_LOG2: return 3 * ULP * size + fast * 4 * ULP;
    case OP_SIGMOID: return isinf(x) ? 0 : (5 + 2 * fast * fmax(-x, 0)) * ULP * size;
    case OP_EXPM1: return (5 + 2 * fast * fmax(x, 0)) * ULP * size;
    case OP_LOG1P: return 5 * ULP * size + fast * 4 * ULP;
    case OP_POW: return 5 * ULP * size;
    case OP_TANH: return 5 * ULP * size + fast * 8 * ULP;
    case OP_ERF: return 16 * ULP * size + fast * 8 * ULP;
    case OP_SIN:
    case OP_COS: return 4 * ULP * size + fast * (8 + 2 * fabs(x)) * ULP;
    default: return 0;
    }
}

static Cell may_flush(Cell x, bool fast_math) {
    if (fast_math && fabs(x.value.f) < FLT_MIN) x.slack += fabs(x.value.f);
    return x;
}

// A term that is far below the other's last place leaves it as it is, as a mask's addend does.
static bool absorbs(Cell large, Cell small) {
    return large.slack == 0 && (fabs(small.value.f) + small.slack) * 0x1p26 < fabs(large.value.f);
}

// Many such terms may be summed first, and then count.
static Cell absorbing(Opcode code, int place, Cell large, Cell small, double rounded) {
    Cell sum = real_cell(rounded, 2 * (fabs(small.value.f) + small.slack));
    sum.identity = identity_of(large.identity, code + OP_COUNT * (uint64_t)place);
    return sum;
}

static Cell rounded_result(Opcode code, Cell x, Cell y, double result, bool fast_math) {
    double rounded = (float)result, slack = carried_slack(code, x, y, result);
    if (opcode_has(code, TRAIT_COMPARISON)) return integer_cell(result != 0, slack > 0);
    if (!isfinite(result)) return real_cell(rounded, slack);
    double size = fabs(result) + slack;
    double error = own_error(code, x.value.f, size, slack == 0 && rounded == result, fast_math);
    if (error > 0) error += fast_math ? FLT_MIN : 4 * FLT_TRUE_MIN;
    if (isfinite(rounded)) return may_flush(real_cell(rounded, slack + error), fast_math);
    // Fused or reordered, a sum or a product need not overflow.
    bool may_fuse = code == OP_ADD || code == OP_SUB || code == OP_MUL;
    if (!may_fuse && slack == 0 && fabs(result) - error > BEYOND_F32) return real_cell(rounded, 0);
    return real_cell(rounded, slack + own_error(code, x.value.f, BEYOND_F32, false, fast_math));
}

static Cell real_operation(Opcode code, Cell x, Cell y, uint32_t identity, bool fast_math) {
    x = may_flush(x, fast_math);
    y = may_flush(y, fast_math);
    double result = real_result(code, x.value.f, y.value.f);
    bool sums = (code == OP_ADD || code == OP_SUB) && isfinite(result);
    if (sums && absorbs(x, y)) return absorbing(code, 0, x, y, (float)result);
    if (sums && absorbs(y, x)) return absorbing(code, 1, y, x, (float)result);
    bool cancels = code == OP_SUB ? !may_overflow(x) : opcode_has(code, TRAIT_COMPARISON);
    bool are_same = are_identical(x, y);
    if (cancels && are_same) x.slack = y.slack = 0;
    Cell cell = rounded_result(code, x, y, result, fast_math);
    cell.identity = identity;
    if ((code == OP_MIN || code == OP_MAX) &&
        (are_same || real_distance(x.value.f, y.value.f) > x.slack + y.slack))
        cell.identity = result == x.value.f ? x.identity : y.identity;
    return cell;
}

static int64_t floor_quotient(int64_t x, int64_t y) {
    if (y == 0) return 0;
    if (x == INT64_MIN && y == -1) return x;
    int64_t quotient = x / y;
    return quotient * y != x && (x ^ y) < 0 ? quotient - 1 : quotient;
}

static uint64_t ones_in(uint64_t bits) {
    uint64_t count = 0;
    for (; bits; bits >>= 1) count += bits & 1;
    return count;
}

static uint64_t whole_result(Opcode code, Elem elem, int64_t x, int64_t y) {
    uint64_t ux = (uint64_t)x, uy = (uint64_t)y, count = uy % (elem == ELEM_I64 ? 64 : 32);
    switch (code) {
    case OP_ADD: return ux + uy;
    case OP_SUB: return ux - uy;
    case OP_MUL: return ux * uy;
    case OP_DIV: return (uint64_t)floor_quotient(x, y);
    case OP_MOD: return y == 0 ? 0 : ux - uy * (uint64_t)floor_quotient(x, y);
    case OP_MIN: return y < x ? uy : ux;
    case OP_MAX: return y > x ? uy : ux;
    case OP_NEG: return ~ux + 1;
    case OP_ABS: return x < 0 ? ~ux + 1 : ux;
    case OP_AND: return ux & uy;
    case OP_OR: return ux | uy;
    case OP_XOR: return ux ^ uy;
    case OP_NOT: return elem == ELEM_BOOL ? ux ^ 1 : ~ux;
    case OP_SHL: return ux << count;
    case OP_SHR: return x < 0 ? ~(~ux >> count) : ux >> count;
    case OP_POPCOUNT: return ones_in(elem == ELEM_I64 ? ux : (uint32_t)ux);
    case OP_EQ: return x == y;
    case OP_NE: return x != y;
    case OP_LT: return x < y;
    default: return x <= y;
    }
}

static double whole_slack(const Op *op, Cell x, Cell y) {
    if (x.slack == 0 && y.slack == 0) return 0;
    if (op->code == OP_AND || op->code == OP_OR) {
        int64_t decisive = op->code == OP_OR;
        bool can_decide = op->code == OP_AND || op->type.elem == ELEM_BOOL;
        if (can_decide &&
            ((!x.slack && x.value.i == decisive) || (!y.slack && y.value.i == decisive)))
            return 0;
    }
    if (op->type.elem == ELEM_BOOL) return 1;
    bool is_gentle = op->code == OP_ADD || op->code == OP_SUB || op->code == OP_MIN ||
                     op->code == OP_MAX || op->code == OP_NEG || op->code == OP_ABS;
    return is_gentle && op->type.elem != ELEM_U32 ? x.slack + y.slack : INFINITY;
}

static int64_t saturated(Elem elem, double whole) {
    int bits = 8 * elem_bytes(elem);
    int64_t high = (int64_t)(UINT64_MAX >> (64 - bits + elem_is_signed(elem)));
    int64_t low = elem_is_signed(elem) ? ~high : 0;
    if (isnan(whole)) return 0;
    return whole <= (double)low ? low : whole >= (double)high ? high : (int64_t)whole;
}

static double chopped(Elem elem, double x) {
    if (!isfinite(x) || x == 0) return x;
    bool is_half = elem == ELEM_F16;
    double step = ldexp(1, (int)fmax(logb(x), is_half ? -14 : -126) - (is_half ? 10 : 7));
    return copysign(fmin(trunc(fabs(x) / step) * step, is_half ? 65504 : INFINITY), x);
}

static Scalar from_real(Opcode code, Elem to, double x) {
    if (to == ELEM_BOOL) return (Scalar){.i = x != 0};
    if (elem_is_integer(to))
        return (Scalar){.i = saturated(to, code == OP_TRUNCATE ? trunc(x) : rint(x))};
    return (Scalar){.f = code == OP_TRUNCATE ? chopped(to, x) : interp_round(to, x)};
}

// A conversion is exact to the bit, so only the operand's slack can move it.
static Cell converted(Opcode code, Elem to, Elem from, Cell x, bool fast_math) {
    if (!elem_is_float(from) && !elem_is_float(to)) {
        int64_t value = to == ELEM_BOOL ? x.value.i != 0 : interp_wrap(to, (uint64_t)x.value.i);
        bool widens = elem_bytes(to) > elem_bytes(from) && elem_is_signed(to);
        return integer_cell(value, x.slack == 0 || widens ? x.slack : INFINITY);
    }
    if (elem_is_float(from)) x = may_flush(x, fast_math);
    if (elem_is_float(from) && to == ELEM_F32) return x;
    double real = elem_is_float(from) ? x.value.f : (float)x.value.i;
    Cell result = {.value = from_real(code, to, real), .slack = x.slack};
    if (x.slack == 0 || isinf(x.slack)) return result;
    if (to == ELEM_BOOL) return integer_cell(result.value.i, fabs(real) <= x.slack);
    if (!elem_is_float(from)) x.slack += ULP * (fabs(real) + x.slack);
    x.value.f = real;
    result.slack = fmax(interp_distance(to, result.value, from_real(code, to, end_of(x, false))),
                        interp_distance(to, result.value, from_real(code, to, end_of(x, true))));
    return result;
}

// A float keeps its identity in f32, and back in the type that it came from.
static bool keeps_identity(Elem to, Elem from, Cell x) {
    return elem_is_float(from) && (to == ELEM_F32 || to == (x.identity & IDENTITY_TYPE_BITS));
}

static Cell selected(Elem elem, Cell condition, Cell yes, Cell no, uint32_t identity) {
    Cell taken = condition.value.i ? yes : no, other = condition.value.i ? no : yes;
    if (condition.slack == 0 || are_identical(yes, no)) return taken;
    taken.slack = fmax(taken.slack, interp_distance(elem, taken.value, other.value) + other.slack);
    taken.identity = identity_of(identity, no.identity);
    return taken;
}

// A NaN's bits are not specified.
static Cell recast(Elem to, Elem from, Cell x) {
    bool is_sure = x.slack == 0 && !(elem_is_float(from) && isnan(x.value.f));
    return (Cell){.value = scalar_from_bits(to, scalar_to_bits(from, x.value)),
                  .slack = is_sure ? 0 : INFINITY};
}

// Philox4x32-10, from Salmon and others, "Parallel random numbers: as easy as 1, 2, 3".
static double philox(uint64_t seed, uint64_t counter) {
    uint32_t key[2] = {(uint32_t)seed, (uint32_t)(seed >> 32)};
    uint32_t words[4] = {(uint32_t)(counter >> 2), (uint32_t)(counter >> 34), 0, 0};
    for (int round = 0; round < 10; round++, key[0] += 0x9E3779B9, key[1] += 0xBB67AE85) {
        uint64_t first = 0xD2511F53ULL * words[0], second = 0xCD9E8D57ULL * words[2];
        words[0] = (uint32_t)(second >> 32) ^ words[1] ^ key[0];
        words[1] = (uint32_t)second;
        words[2] = (uint32_t)(first >> 32) ^ words[3] ^ key[1];
        words[3] = (uint32_t)first;
    }
    return (words[counter & 3] >> 8) * 0x1p-24;
}

static Cell apply(const Op *op, Cell x, Cell y, Cell z, bool fast_math) {
    Elem to = op->type.elem, from = op->args[0]->type.elem;
    uint32_t identity = identity_of((uint64_t)x.identity << 16 | to << 8 | op->code, y.identity);
    Cell cell;
    switch (op->code) {
    case OP_SELECT: return selected(to, x, y, z, identity);
    case OP_CONVERT:
    case OP_TRUNCATE:
        cell = converted(op->code, to, from, x, fast_math);
        identity = keeps_identity(to, from, x) ? x.identity : identity | to;
        break;
    case OP_BITCAST: cell = recast(to, from, x); break;
    case OP_RANDOM:
        cell = real_cell(philox((uint64_t)x.value.i, (uint64_t)y.value.i), x.slack + y.slack > 0);
        break;
    default:
        if (from == ELEM_F32) {
            cell = real_operation(op->code, x, y, identity, fast_math);
            identity = cell.identity;
        } else {
            cell = integer_cell(interp_wrap(to, whole_result(op->code, from, x.value.i, y.value.i)),
                                whole_slack(op, x, y));
        }
    }
    cell.identity = identity;
    // Of two bytes that make one number, the later has the exponent.
    cell.origin = x.origin > y.origin ? x.origin : y.origin;
    return cell;
}

Cell interp_extreme(Opcode code, Elem elem, Cell x, Cell y, bool fast_math) {
    if (elem_is_float(elem))
        return real_operation(code, x, y, identity_of(x.identity, y.identity), fast_math);
    return integer_cell((int64_t)whole_result(code, elem, x.value.i, y.value.i), x.slack + y.slack);
}

// What is added to a product may become the start of its sum, and then rounds with every term.
static void widen_for_product(Interp *in, const Op *add, const Op *product, const Op *other) {
    if (product->code == OP_CONVERT) product = product->args[0];
    const Tally *tallies = in->tallies[product->id];
    Cell *results = interp_cells(in, add), *starts = interp_cells(in, other);
    const Cell *products = interp_cells(in, product);
    for (int64_t i = 0, count = type_elements(add->type); tallies && i < count; i++) {
        Tally tally = tallies[i];
        tally_add(&tally, starts[i]);
        double slack =
            tally_slack(&tally, product->type.elem, results[i].value.f, in->launch->fast_math);
        results[i].slack = fmax(results[i].slack, slack);
        results[i].identity = identity_of(results[i].identity, products[i].identity);
    }
}

// Fast math may scale both sides of the difference in exp(x - m) before it subtracts, where m is
// small. Their roundings then no longer cancel.
static void widen_for_scaling(Interp *in, const Op *exponential) {
    const double largest_scaled = 128, most_error = 0x1p-15;
    const Cell *subtracted = interp_cells(in, exponential->args[0]->args[1]);
    Cell *results = interp_cells(in, exponential);
    for (int64_t i = 0, count = type_elements(exponential->type); i < count; i++) {
        double size = fabs(subtracted[i].value.f), result = results[i].value.f;
        if ((size - subtracted[i].slack) * M_LOG2E <= largest_scaled && isfinite(result))
            results[i].slack += fmin(3 * ULP * size, most_error) * (result + results[i].slack);
    }
}

void interp_elementwise(Interp *in, const Op *op) {
    const Cell *operands[3] = {0}, unused = {0};
    for (int i = 0; i < op->arg_count; i++) operands[i] = interp_cells(in, op->args[i]);
    Cell *results = interp_cells(in, op);
    for (int64_t i = 0, count = type_elements(op->type); operands[0] && i < count; i++)
        results[i] = apply(op, operands[0][i], operands[1] ? operands[1][i] : unused,
                           operands[2] ? operands[2][i] : unused, in->launch->fast_math);
    for (int i = 0; op->code == OP_ADD && op->type.elem == ELEM_F32 && i < 2; i++)
        widen_for_product(in, op, op->args[i], op->args[1 - i]);
    if (op->code == OP_EXP && in->launch->fast_math && op->args[0]->code == OP_SUB)
        widen_for_scaling(in, op);
    if (op->code == OP_BITCAST || op->code == OP_EXP || op->code == OP_EXP2)
        interp_note_decoded(in, op);
}
