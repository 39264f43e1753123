// The interpreter's sorts. Elements whose slacks overlap may come in either order.
#include "reference/interp_state.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    Cell cell;
    int place;
    int64_t whole; // an integer's value; for a float, what orders those that compare equal
    double real;   // NaN counts as infinite
    // How far the earlier elements that have slack may reach up, and the later ones down.
    double earlier, later;
} Entry;

static int by_value(const void *a, const void *b) {
    const Entry *x = a, *y = b;
    if (x->real != y->real) return x->real < y->real ? -1 : 1;
    return x->whole != y->whole ? (x->whole < y->whole ? -1 : 1) : x->place - y->place;
}

static Entry entry_of(const Op *op, Line line, int place) {
    Cell cell = line.first[place * line.stride];
    if (!elem_is_float(line.elem))
        return (Entry){cell, place, cell.value.i, (double)cell.value.i, 0, 0};
    if (isnan(cell.value.f)) return (Entry){cell, place, 2, INFINITY, 0, 0};
    return (Entry){cell, place, op->code == OP_SORT && !signbit(cell.value.f), cell.value.f, 0, 0};
}

// `side` is 1 or -1.
static double reach(const Entry *entry, double side) {
    if (isinf(entry->cell.slack)) return side * INFINITY;
    return fmin(fmax(entry->real, -BEYOND_F32), BEYOND_F32) + side * entry->cell.slack;
}

void interp_sort_line(Interp *in, const Op *op, Line line, Cell *out, uint32_t identity) {
    Entry *entries = interp_scratch(in, (size_t)line.count * sizeof(Entry));
    int last = line.count - 1;
    for (int i = 0; i <= last; i++) entries[i] = entry_of(op, line, i);
    qsort(entries, (size_t)line.count, sizeof *entries, by_value);
    double up = -INFINITY, down = INFINITY;
    for (int i = 0; i <= last; i++) {
        entries[i].earlier = up;
        entries[last - i].later = down;
        if (entries[i].cell.slack > 0) up = fmax(up, reach(&entries[i], 1));
        if (entries[last - i].cell.slack > 0) down = fmin(down, reach(&entries[last - i], -1));
    }
    for (int i = 0; i <= last; i++, out += line.stride) {
        const Entry *own = &entries[i];
        double low = reach(own, -1), high = reach(own, 1);
        bool moves = own->earlier >= low || own->later <= high;
        if (own->cell.slack > 0)
            moves |=
                (i > 0 && reach(own - 1, 1) >= low) || (i < last && reach(own + 1, -1) <= high);
        *out = op->code == OP_SORT ? own->cell : (Cell){.value.i = own->place};
        if (moves || op->code == OP_ARGSORT) out->identity = identity_of(identity, (uint64_t)i);
        if (!moves) continue;
        double overlap = fmax(fmax(own->earlier - high, low - own->later), 0);
        out->slack = op->code == OP_ARGSORT ? line.count
                     : isinf(out->slack)    ? INFINITY
                                            : out->slack + overlap;
    }
}
