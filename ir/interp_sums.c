// The interpreter's reductions, scans and products. Floats accumulate in double.
#include "ir/interp_state.h"

#include <math.h>

// The elements along one axis.
typedef struct {
    const Cell *first;
    int64_t stride;
    int count;
    Elem elem;
} Line;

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
            *out = (Cell){{.i = interp_wrap(line.elem, whole)}, slack};
            continue;
        }
        real += term.value.f;
        tally_add(&tally, term);
        if (stride || i == line.count - 1)
            *out = (Cell){{.f = (float)real}, tally_slack(&tally, ELEM_F32, real, fast_math)};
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

static Cell extreme_of_line(Line line, const Op *op) {
    int best = find_extreme(line, op->code == OP_ARGMAX || op->combine == OP_MAX);
    Cell winner = line.first[best * line.stride], result = winner, position = {{.i = best}, 0};
    for (int i = 0; i < line.count; i++) {
        Cell rival = line.first[i * line.stride];
        if (i == best || rival.slack + winner.slack == 0) continue;
        double gap = interp_distance(line.elem, rival.value, winner.value);
        if (gap <= rival.slack + winner.slack) position.slack = line.count;
        result.slack = fmax(result.slack, isinf(rival.slack) ? INFINITY : rival.slack - gap);
    }
    return op->code == OP_ARGMAX ? position : result;
}

void interp_along_axis(Interp *in, const Op *op) {
    Type type = op->args[0]->type;
    Line line = {.stride = 1, .count = type.shape[op->axis], .elem = type.elem};
    for (int axis = op->axis + 1; axis < type.rank; axis++) line.stride *= type.shape[axis];
    const Cell *operand = interp_cells(in, op->args[0]);
    Cell *results = interp_cells(in, op);
    for (int64_t i = 0; i < type_elements(type) / line.count; i++) {
        int64_t start = i / line.stride * line.stride * line.count + i % line.stride;
        line.first = operand + start;
        if (op->code == OP_CUMSUM)
            sum_line(line, results + start, line.stride, in->launch->fast_math);
        else if (op->code == OP_REDUCE && op->combine == OP_ADD)
            sum_line(line, results + i, 0, in->launch->fast_math);
        else
            results[i] = extreme_of_line(line, op);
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
            total += op->packed ? (uint64_t)(nibble(left, x, 0) * nibble(right, y, 0) +
                                             nibble(left, x, 1) * nibble(right, y, 1))
                                : (uint64_t)x * (uint64_t)y;
            if (a->slack + b->slack == 0) continue;
            slack += op->packed || isinf(a->slack + b->slack)
                         ? INFINITY
                         : a->slack * (fabs((double)y) + b->slack) + b->slack * fabs((double)x);
        }
        f.out[at] = (Cell){{.i = interp_wrap(op->type.elem, total)}, slack};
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

// Adds x times a row of b to a row's sums.
static void add_scaled_row(Cell x, const Cell *b, int64_t columns, double *totals, Tally *tallies) {
    for (int64_t j = 0; j < columns; j++) {
        double term = x.value.f * b[j].value.f;
        totals[j] += term;
        tallies[j].magnitude += fabs(term);
        if (b[j].slack > 0) tallies[j].carried += b[j].slack * (fabs(x.value.f) + x.slack);
        if (x.slack > 0) tallies[j].carried += x.slack * fabs(b[j].value.f);
    }
}

static void multiply_floats(Interp *in, const Op *op, Factors f) {
    Tally **kept = &in->tallies[op->id];
    if (!*kept) *kept = NEW_ARRAY(in->arena, Tally, f.rows * f.columns);
    double *totals = interp_scratch(in, 2 * (size_t)f.columns * sizeof(double));
    double *grains = totals + f.columns;
    for (int64_t j = 0; j < f.columns; j++) grains[j] = finest_grain(f.b + j, f.columns, f.depth);
    for (int64_t i = 0; i < f.rows; i++) {
        const Cell *a = f.a + i * f.depth;
        Tally *tallies = *kept + i * f.columns;
        double grain = finest_grain(a, 1, f.depth);
        for (int64_t j = 0; j < f.columns; j++) {
            totals[j] = 0;
            tallies[j] = (Tally){.grain = grain * grains[j], .terms = f.depth};
        }
        for (int64_t k = 0; k < f.depth; k++)
            add_scaled_row(a[k], f.b + k * f.columns, f.columns, totals, tallies);
        for (int64_t j = 0, at = i * f.columns; j < f.columns; j++, at++) {
            if (f.c) {
                totals[j] += f.c[at].value.f;
                tally_add(&tallies[j], f.c[at]);
            }
            f.out[at].value.f = interp_round(op->type.elem, totals[j]);
            f.out[at].slack =
                tally_slack(&tallies[j], op->type.elem, totals[j], in->launch->fast_math);
        }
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
}
