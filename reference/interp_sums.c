// The interpreter's reductions, scans and products. Floats accumulate in double.
#include "reference/interp_state.h"

#include <math.h>

static uint32_t line_identity(const Cell *first, int64_t stride, int64_t count) {
    uint32_t identity = 0;
    for (int64_t i = 0; i < count; i++)
        identity = identity_of(identity, first[i * stride].identity);
    return identity;
}

// Writes each partial sum `stride` further; with a stride of 0, only the total remains.
static void sum_line(Line line, Cell *out, int64_t stride, bool fast_math) {
    Tally tally = {0};
    double real = 0, slack = 0;
    uint64_t whole = 0;
    for (int i = 0; i < line.count; i++, out += stride) {
        Cell term = line.first[i * line.stride];
        if (line.elem != ELEM_F32) {
            whole += (uint64_t)term.value.i;
            slack += term.slack;
            *out = (Cell){.value.i = interp_wrap(line.elem, whole), .slack = slack};
            continue;
        }
        real += term.value.f;
        tally_add(&tally, term);
        if (stride || i == line.count - 1)
            *out = (Cell){.value.f = (float)real,
                          .slack = tally_slack(&tally, ELEM_F32, real, fast_math)};
    }
}

// The first position of the extreme. A NaN loses to a number.
static int find_extreme(Line line, bool largest) {
    int best = 0;
    for (int i = 1; i < line.count; i++) {
        Scalar x = line.first[i * line.stride].value, y = line.first[best * line.stride].value;
        if (line.elem == ELEM_F32 ? (largest ? x.f > y.f : x.f < y.f) || (isnan(y.f) && !isnan(x.f))
                                  : (largest ? x.i > y.i : x.i < y.i))
            best = i;
    }
    return best;
}

static Cell extreme_of_line(Line line, const Op *op, uint32_t identity) {
    int best = find_extreme(line, op->code == OP_ARGMAX || op_combiner(op) == OP_MAX);
    Cell winner = line.first[best * line.stride], result = winner,
         position = {.value.i = best, .identity = identity};
    for (int i = 0; i < line.count; i++) {
        Cell rival = line.first[i * line.stride];
        if (i == best || rival.slack + winner.slack == 0 || are_identical(rival, winner)) continue;
        double gap = interp_distance(line.elem, rival.value, winner.value);
        if (gap <= rival.slack + winner.slack)
            position.slack = line.count, result.identity = identity;
        result.slack = fmax(result.slack, isinf(rival.slack) ? INFINITY : rival.slack - gap);
    }
    return op->code == OP_ARGMAX ? position : result;
}

static void butterfly(const Op *op, Line line, Cell *out) {
    for (int i = 0; i < line.count; i++) {
        int source = (i | op_set_bits(op)) ^ op_flipped_bits(op);
        out[i * line.stride] =
            source < line.count ? line.first[source * line.stride] : (Cell){.slack = INFINITY};
    }
}

void interp_along_axis(Interp *in, const Op *op) {
    Type type = op->args[0]->type;
    Line line = {.stride = 1, .count = type.shape[op_axis(op)], .elem = type.elem};
    for (int axis = op_axis(op) + 1; axis < type.rank; axis++) line.stride *= type.shape[axis];
    const Cell *operand = interp_cells(in, op->args[0]);
    Cell *results = interp_cells(in, op);
    for (int64_t i = 0; i < type_elements(type) / line.count; i++) {
        int64_t start = i / line.stride * line.stride * line.count + i % line.stride;
        line.first = operand + start;
        // Another line may be summed in another order.
        uint32_t identity = identity_of(line_identity(line.first, line.stride, line.count),
                                        (uint64_t)i << 16 | op->code << 8 | op_combiner(op));
        if (op->code == OP_BUTTERFLY) {
            butterfly(op, line, results + start);
        } else if (op->code == OP_SORT || op->code == OP_ARGSORT) {
            interp_sort_line(in, op, line, results + start, identity);
        } else if (op->code == OP_CUMSUM) {
            sum_line(line, results + start, line.stride, in->launch->fast_math);
            for (int at = 0; at < line.count; at++)
                results[start + at * line.stride].identity = identity_of(identity, (uint64_t)at);
        } else if (op->code == OP_REDUCE && op_combiner(op) == OP_ADD) {
            sum_line(line, results + i, 0, in->launch->fast_math);
            results[i].identity = identity;
        } else {
            results[i] = extreme_of_line(line, op, identity);
        }
    }
}

typedef struct {
    const Cell *a, *b, *c; // c may be NULL
    Cell *out;
    int64_t rows, columns, depth;
} Factors;

static int64_t nibble(Elem elem, int64_t byte, int which) {
    int64_t bits = (int64_t)((uint64_t)byte >> 4 * which & 15);
    return elem == ELEM_I8 && bits >= 8 ? bits - 16 : bits;
}

static void multiply_integers(const Op *op, Factors f) {
    Elem left = op->args[0]->type.elem, right = op->args[1]->type.elem;
    for (int64_t at = 0; at < f.rows * f.columns; at++) {
        uint64_t total = f.c ? (uint64_t)f.c[at].value.i : 0;
        double slack = f.c ? f.c[at].slack : 0;
        const Cell *a = f.a + at / f.columns * f.depth, *b = f.b + at % f.columns;
        for (int64_t k = 0; k < f.depth; k++, a++, b += f.columns) {
            int64_t x = a->value.i, y = b->value.i;
            total += op_packed(op) ? (uint64_t)(nibble(left, x, 0) * nibble(right, y, 0) +
                                                nibble(left, x, 1) * nibble(right, y, 1))
                                   : (uint64_t)x * (uint64_t)y;
            if (a->slack + b->slack == 0) continue;
            slack += op_packed(op) || isinf(a->slack + b->slack)
                         ? INFINITY
                         : a->slack * (fabs((double)y) + b->slack) + b->slack * fabs((double)x);
        }
        f.out[at] = (Cell){.value.i = interp_wrap(op->type.elem, total), .slack = slack};
    }
}

static double finest_grain(const Cell *first, int64_t stride, int64_t count) {
    double grain = INFINITY;
    for (int64_t i = 0; i < count; i++) {
        double own = interp_grain(first[i * stride].value.f);
        if (own < grain) grain = own;
    }
    return grain;
}

// Columns are summed side by side, so that the compiler can use vectors.
enum { STRIP = 8 };

// One row of a strip of b.
typedef struct {
    double value[STRIP], magnitude[STRIP], slack[STRIP];
} StripRow;

typedef struct {
    double total[STRIP], magnitude[STRIP], carried[STRIP];
} StripSums;

static double factor_slack(Cell x) {
    return may_overflow(x) ? INFINITY : x.slack;
}

// A unit that aligns its terms by their factors' exponents rounds as if a denormal were that large.
static double least_factor(const Interp *in, const Op *factor) {
    if (!in->launch->truncates_sums) return 0;
    switch (factor->type.elem) {
    case ELEM_E4M3: return 0x1p-6;
    case ELEM_E5M2:
    case ELEM_F16: return 0x1p-14;
    case ELEM_BF16: return 0x1p-126;
    default: return 0;
    }
}

static double factor_magnitude(double x, double least) {
    return x != 0 && fabs(x) < least ? least : fabs(x);
}

// Returns whether any of it has slack.
static bool gather_strip(Factors f, int64_t first, double least, StripRow *rows) {
    bool has_slack = false;
    for (int64_t k = 0; k < f.depth; k++) {
        for (int j = 0; j < STRIP; j++) {
            Cell x = first + j < f.columns ? f.b[k * f.columns + first + j] : (Cell){0};
            rows[k].value[j] = x.value.f;
            rows[k].magnitude[j] = factor_magnitude(x.value.f, least);
            rows[k].slack[j] = factor_slack(x);
            has_slack |= x.slack > 0;
        }
    }
    return has_slack;
}

static StripSums multiply_strip(const Cell *a, double least, const StripRow *rows, int64_t depth,
                                bool has_slack) {
    StripSums sums = {0};
    for (const StripRow *row = rows; row < rows + depth; row++, a++) {
        double x = a->value.f, size = factor_magnitude(x, least), slack = factor_slack(*a);
        for (int j = 0; j < STRIP; j++) {
            sums.total[j] += x * row->value[j];
            sums.magnitude[j] += size * row->magnitude[j];
        }
        if (slack > 0)
            for (int j = 0; j < STRIP; j++) sums.carried[j] += slack * fabs(row->value[j]);
        for (int j = 0; has_slack && j < STRIP; j++)
            if (row->slack[j] > 0) sums.carried[j] += row->slack[j] * (fabs(x) + slack);
    }
    return sums;
}

static void leave_out_specials(Tally *tally, const Cell *a, const StripRow *rows, int column) {
    tally->has_special = true;
    tally->magnitude = 0;
    for (int64_t k = 0; k < tally->terms; k++) {
        double term = fabs(a[k].value.f) * rows[k].magnitude[column];
        if (isfinite(term)) tally->magnitude += term;
    }
}

static void multiply_floats(Interp *in, const Op *op, Factors f) {
    Tally **kept = &in->tallies[op->id];
    if (!*kept) *kept = NEW_ARRAY(in->arena, Tally, f.rows * f.columns);
    StripRow *strip =
        interp_scratch(in, (size_t)f.depth * sizeof(StripRow) + (size_t)f.rows * sizeof(double));
    double *row_grains = (double *)(strip + f.depth), grains[STRIP];
    for (int64_t i = 0; i < f.rows; i++)
        row_grains[i] = finest_grain(f.a + i * f.depth, 1, f.depth);
    double least_a = least_factor(in, op->args[0]), least_b = least_factor(in, op->args[1]);
    for (int64_t first = 0; first < f.columns; first += STRIP) {
        bool has_slack = gather_strip(f, first, least_b, strip);
        int width = f.columns - first < STRIP ? (int)(f.columns - first) : STRIP;
        for (int j = 0; j < width; j++)
            grains[j] = finest_grain(f.b + first + j, f.columns, f.depth);
        for (int64_t i = 0; i < f.rows; i++) {
            const Cell *a = f.a + i * f.depth;
            StripSums sums = multiply_strip(a, least_a, strip, f.depth, has_slack);
            for (int j = 0; j < width; j++) {
                int64_t at = i * f.columns + first + j;
                Tally *tally = &(*kept)[at];
                *tally = (Tally){sums.magnitude[j], row_grains[i] * grains[j], sums.carried[j],
                                 f.depth, false};
                if (!isfinite(tally->magnitude)) leave_out_specials(tally, a, strip, j);
                double total = sums.total[j] + (f.c ? f.c[at].value.f : 0);
                if (f.c) tally_add(tally, f.c[at]);
                f.out[at] = (Cell){
                    .value.f = interp_round(op->type.elem, total),
                    .slack = tally_slack(tally, op->type.elem, total, in->launch->fast_math)};
            }
        }
    }
}

static void identify_products(Interp *in, const Op *op, Factors f) {
    uint32_t *columns = interp_scratch(in, (size_t)f.columns * sizeof *columns);
    for (int64_t j = 0; j < f.columns; j++)
        columns[j] = identity_of(line_identity(f.b + j, f.columns, f.depth), (uint64_t)j);
    for (int64_t i = 0, at = 0; i < f.rows; i++) {
        uint64_t row = identity_of(line_identity(f.a + i * f.depth, 1, f.depth),
                                   (uint64_t)i << 8 | op->type.elem);
        for (int64_t j = 0; j < f.columns; j++, at++)
            f.out[at].identity = identity_of(row << 32 | columns[j], f.c ? f.c[at].identity : 0);
    }
}

void interp_product(Interp *in, const Op *op) {
    Factors f = {.a = interp_cells(in, op->args[0]),
                 .b = interp_cells(in, op->args[1]),
                 .c = op->args[2] ? interp_cells(in, op->args[2]) : NULL,
                 .out = interp_cells(in, op),
                 .rows = op->type.shape[0],
                 .columns = op->type.shape[1],
                 .depth = op->args[0]->type.shape[1]};
    if (elem_is_float(op->type.elem))
        multiply_floats(in, op, f);
    else
        multiply_integers(op, f);
    identify_products(in, op, f);
}
