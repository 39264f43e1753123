#include "ir/analysis/ranges.h"

#include "ir/layout.h"
#include "support/basics.h"

static int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static int64_t most(int64_t a, int64_t b) {
    return a > b ? a : b;
}

// A result that may wrap can be anything, but keeps its low bits.
Range range(int64_t low, int64_t high, int divisor) {
    bool wraps = low < INT32_MIN || high > INT32_MAX;
    return (Range){wraps ? INT32_MIN : low, wraps ? INT32_MAX : high, min_int(divisor, MAX_ALIGN)};
}

static Range anything(int divisor) {
    return range(INT32_MIN, INT32_MAX, divisor);
}

static Range shifted_right(Range x, Range y) {
    if (y.low < 0 || y.high > 31) y = range(0, 31, 1);
    return range(x.low >> (x.low < 0 ? y.low : y.high), x.high >> (x.high < 0 ? y.high : y.low), 1);
}

Range binary_range(Opcode code, Range x, Range y) {
    int common = min_int(x.divisor, y.divisor);
    bool exact = y.low == y.high;
    switch (code) {
    case OP_ADD: return range(x.low + y.low, x.high + y.high, common);
    case OP_SUB: return range(x.low - y.high, x.high - y.low, common);
    case OP_MIN: return range(least(x.low, y.low), least(x.high, y.high), common);
    case OP_MAX: return range(most(x.low, y.low), most(x.high, y.high), common);
    case OP_SELECT: return range(least(x.low, y.low), most(x.high, y.high), common);
    case OP_MUL: {
        int64_t a = x.low * y.low, b = x.low * y.high, c = x.high * y.low, d = x.high * y.high;
        return range(least(least(a, b), least(c, d)), most(most(a, b), most(c, d)),
                     x.divisor * y.divisor);
    }
    case OP_DIV:
        if (!exact || y.low <= 0) return anything(1);
        return range(x.low >= 0 ? x.low / y.low : x.low, most(x.high, 0) / y.low,
                     max_int(x.divisor / (is_power_of_two(y.low) ? (int)y.low : MAX_ALIGN), 1));
    case OP_MOD: return y.low >= 0 ? range(0, most(y.high - 1, 0), common) : anything(common);
    case OP_AND:
        if (y.low < 0 && x.low < 0) return anything(y.divisor);
        return range(0, least(x.low < 0 ? y.high : x.high, y.low < 0 ? x.high : y.high), y.divisor);
    case OP_OR:
    case OP_XOR: {
        int64_t ones = 0;
        while (ones < most(x.high, y.high)) ones = 2 * ones + 1;
        return x.low < 0 || y.low < 0 ? anything(common) : range(0, ones, common);
    }
    case OP_SHL:
        if (!exact) return anything(x.divisor);
        return range(x.low * (INT64_C(1) << (y.low & 31)), x.high * (INT64_C(1) << (y.low & 31)),
                     x.divisor << least(y.low & 31, 4));
    case OP_SHR: return shifted_right(x, y);
    default: return anything(1);
    }
}

static Range of_type(Elem elem) {
    if (!elem_is_integer(elem) || elem_bytes(elem) >= 4) return anything(1);
    int64_t values = INT64_C(1) << 8 * elem_bytes(elem);
    int64_t low = elem_is_signed(elem) ? -values / 2 : 0;
    return range(low, low + values - 1, 1);
}

static Range of_table(const Op *op) {
    Range all = {INT32_MAX, INT32_MIN, 1};
    for (int r = 0; r < type_elements(op->type); r++)
        all = (Range){least(all.low, op_table(op)[r]), most(all.high, op_table(op)[r]), 1};
    return all;
}

static Range converted(Range x, Elem from, Elem to) {
    Range all = of_type(to);
    return elem_is_integer(from) && x.low >= all.low && x.high <= all.high ? x : all;
}

// Some operations give other bits for a u32 than for the negative i32 that it is read as.
static Range unsigned_range(Opcode code, Range x, Range y) {
    bool is_signless = code == OP_ADD || code == OP_SUB || code == OP_MUL || code == OP_AND ||
                       code == OP_OR || code == OP_XOR || code == OP_SHL;
    if (is_signless || (x.low >= 0 && y.low >= 0)) return binary_range(code, x, y);
    return code == OP_SHR ? shifted_right((Range){0, UINT32_MAX, 1}, y) : anything(1);
}

static Range range_of(const Op *op, const Range *known) {
#define OPERAND(i) known[op->args[i]->id]
    Elem elem = op->type.elem;
    if (!elem_is_integer(elem) || elem == ELEM_I64) return anything(1);
    switch (op->code) {
    case OP_CONST:
        return range(op_constant(op).i, op_constant(op).i,
                     power_of_two_in(op_constant(op).i, MAX_ALIGN));
    case OP_SIZE:
    case OP_GRID_INDEX: return range(0, INT32_MAX, 1);
    case OP_IOTA: return range(0, op->type.shape[op_axis(op)] - 1, 1);
    case OP_LANE: return range(0, LANES - 1, 1);
    case OP_WAVE: return range(0, MAX_WAVES - 1, 1);
    case OP_TABLE: return of_table(op);
    case OP_BROADCAST:
    case OP_RESHAPE:
    case OP_TRANSPOSE:
    case OP_RELAYOUT:
    case OP_PICK: return OPERAND(0);
    case OP_CONVERT: return converted(OPERAND(0), op->args[0]->type.elem, elem);
    case OP_NEG: return binary_range(OP_SUB, range(0, 0, MAX_ALIGN), OPERAND(0));
    case OP_SELECT: return binary_range(OP_SELECT, OPERAND(1), OPERAND(2));
    case OP_FOR: {
        Range begin = OPERAND(0), step = OPERAND(2);
        int64_t last = most(OPERAND(1).high - 1, begin.low);
        if (begin.low == begin.high && step.low == step.high && step.low > 0)
            last -= (last - begin.low) % step.low;
        return range(begin.low, last, min_int(begin.divisor, step.divisor));
    }
    case OP_PART:
    case OP_WITH_PART:
    case OP_CONCAT: {
        Range all = OPERAND(0);
        for (int i = 1; i < op->arg_count; i++) all = binary_range(OP_SELECT, all, OPERAND(i));
        return all;
    }
    default:
        if (!op_has(op, TRAIT_ELEMENTWISE) || op->arg_count != 2) return of_type(elem);
        return (elem == ELEM_U32 ? unsigned_range : binary_range)(op->code, OPERAND(0), OPERAND(1));
    }
#undef OPERAND
}

const Range *find_ranges(const Kernel *kernel, const Order *order) {
    Range *known = NEW_ARRAY(kernel->arena, Range, kernel->op_count);
    FOR_EACH_OP (op, &order->ops) known[op->id] = range_of(op, known);
    return known;
}
