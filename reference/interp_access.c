// The interpreter's loads, stores, atomics, extracts and inserts.
#include "reference/interp_state.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// Where one element of the tile that moves goes.
typedef struct {
    int64_t index;  // in C order; -1 if it is out of range
    int64_t offset; // in a tensor's data, in elements
    int element;
    bool is_unsure;
} Spot;

Store store_of_tile(Type type, Cell *cells) {
    Store store = {.elem = type.elem, .rank = type.rank, .count = type_elements(type)};
    for (int axis = 0; axis < type.rank; axis++) store.shape[axis] = type.shape[axis];
    store.cells = cells;
    return store;
}

static Cell read_spot(Interp *in, const Store *store, const Spot *spot) {
    if (spot->index >= 0 && store->cells) return store->cells[spot->index];
    Cell cell = {0};
    if (spot->index >= 0 && store->data) {
        uint64_t bits = 0;
        int bytes = elem_bytes(store->elem);
        memcpy(&bits, store->data + spot->offset * bytes, (size_t)bytes);
        cell.value = scalar_from_bits(store->elem, bits);
        cell.slack = store->slack ? store->slack[spot->index] : 0;
        cell.origin = store->first_origin ? store->first_origin + (uint32_t)spot->index : 0;
    }
    cell.identity = cell.slack > 0
                        ? interp_unique_identity(in)
                        : identity_of(store->number << 8 | OP_LOAD, (uint64_t)cell.value.i);
    cell.identity |= store->elem;
    return cell;
}

static void write_spot(Store *store, const Spot *spot, Cell cell) {
    if (store->cells) store->cells[spot->index] = cell;
    if (!store->data) return;
    uint64_t bits = scalar_to_bits(store->elem, cell.value);
    int bytes = elem_bytes(store->elem);
    memcpy(store->data + spot->offset * bytes, &bits, (size_t)bytes);
    if (store->written) store->written[spot->index] = true;
    float slack = (float)cell.slack;
    store->slack[spot->index] = slack < cell.slack ? nextafterf(slack, INFINITY) : slack;
}

// The passes leave out a bound that always holds.
static Cell bound_or(Interp *in, const Op *bound, int64_t otherwise) {
    return bound ? *interp_cells(in, bound) : (Cell){.value.i = otherwise};
}

static Spot *find_spots(Interp *in, const Op *op, const Store *store) {
    Type moved = access_type(op);
    int count = (int)type_elements(moved);
    Spot *spots = interp_scratch(in, (size_t)count * sizeof(Spot));
    for (int i = 0; i < count; i++) spots[i] = (Spot){.element = i};
    for (int axis = 0; axis < store->rank; axis++) {
        Cell start = *interp_cells(in, AXIS_ARG(op, axis, AXIS_START));
        Cell low = bound_or(in, AXIS_ARG(op, axis, AXIS_LOW), 0);
        Cell high = bound_or(in, AXIS_ARG(op, axis, AXIS_HIGH), store->shape[axis]);
        const Op *gather_op = AXIS_ARG(op, axis, AXIS_GATHER);
        const Cell *gather = gather_op ? interp_cells(in, gather_op) : NULL;
        int along = op_indexing(op)->tile_axis[axis], run = 1;
        for (int inner = along + 1; along >= 0 && inner < moved.rank; inner++)
            run *= moved.shape[inner];
        int extent = along < 0 ? 1 : moved.shape[along], own = 0, left_in_run = run;
        for (Spot *spot = spots; spot < spots + count; spot++, left_in_run--) {
            if (!left_in_run) left_in_run = run, own = own + 1 == extent ? 0 : own + 1;
            Cell gathered = gather ? gather[spot->element] : (Cell){0};
            int64_t position = (int32_t)(uint32_t)(start.value.i + own + gathered.value.i);
            spot->is_unsure |= start.slack + low.slack + high.slack + gathered.slack > 0;
            if (spot->index < 0 || position < low.value.i || position >= high.value.i) {
                spot->index = -1;
                continue;
            }
            spot->index = spot->index * store->shape[axis] + position;
            spot->offset += position * store->strides[axis];
        }
    }
    return spots;
}

static void read_all(Interp *in, const Op *op, const Store *store) {
    const Spot *spots = find_spots(in, op, store);
    Cell *results = interp_cells(in, op);
    for (int64_t i = 0, count = type_elements(op->type); i < count; i++) {
        results[i] = read_spot(in, store, &spots[i]);
        if (spots[i].is_unsure) results[i].slack = INFINITY;
    }
}

// Other workgroups may add in any order, and the interpreter's own order rounds too.
static void add_to_spot(Interp *in, Store *store, const Spot *spot, Cell term) {
    Cell cell = read_spot(in, store, spot);
    cell.identity = interp_unique_identity(in);
    if (!elem_is_float(store->elem)) {
        cell.value.i = interp_wrap(store->elem, (uint64_t)cell.value.i + (uint64_t)term.value.i);
        cell.slack += term.slack;
    } else {
        if (!store->tallies) store->tallies = NEW_ARRAY(in->arena, Tally, store->count);
        Tally *tally = &store->tallies[spot->index];
        if (!tally->terms) tally_add(tally, cell);
        tally_add(tally, term);
        cell.value.f = interp_round(store->elem, cell.value.f + term.value.f);
        bool flushes =
            in->launch->fast_math || (in->launch->atomics_flush && store->elem == ELEM_F32);
        double slack = tally_slack(tally, store->elem, cell.value.f, flushes);
        cell.slack = slack > 0 && slack < INFINITY ? 2 * slack - tally->carried : slack;
    }
    write_spot(store, spot, cell);
}

// A NaN's bits are not specified.
static Cell swapped_if_equal(Elem elem, Cell old, Cell expected, Cell value) {
    bool is_equal = scalar_to_bits(elem, old.value) == scalar_to_bits(elem, expected.value);
    Cell kept = is_equal ? value : old;
    if (old.slack + expected.slack > 0 ||
        (elem_is_float(elem) && isnan(old.value.f) && isnan(expected.value.f)))
        kept.slack = INFINITY;
    return kept;
}

static void update_spot(Interp *in, const Op *op, Store *store, const Spot *spot, Cell old) {
    Opcode how = op_combiner(op);
    Cell value = interp_cells(in, op->args[ACCESS_VALUE])[spot->element];
    if (how == OP_ADD) {
        add_to_spot(in, store, spot, value);
        return;
    }
    if (how == OP_EQ)
        value = swapped_if_equal(store->elem, old,
                                 interp_cells(in, op->args[ACCESS_TILE])[spot->element], value);
    else if (how != OP_STORE)
        value = interp_extreme(how, store->elem, old, value, in->launch->fast_math);
    write_spot(store, spot, value);
    if (store->tallies) store->tallies[spot->index] = (Tally){0};
}

static void update_all(Interp *in, const Op *op, Store *store) {
    const Spot *spots = find_spots(in, op, store);
    for (int64_t i = 0, count = type_elements(access_type(op)); i < count; i++) {
        const Spot *spot = &spots[in->is_reversed ? count - 1 - i : i];
        Cell old = read_spot(in, store, spot);
        if (spot->is_unsure) interp_note_unsure(in, op);
        if (spot->index >= 0) update_spot(in, op, store, spot, old);
        if (op->type.elem) interp_cells(in, op)[spot->element] = old;
    }
}

static int by_index(const void *a, const void *b) {
    const Spot *x = a, *y = b;
    return x->index != y->index ? (x->index > y->index) - (x->index < y->index)
                                : x->element - y->element;
}

static bool scatters(const Op *op) {
    for (int axis = 0; axis < op_indexing(op)->rank; axis++)
        if (AXIS_ARG(op, axis, AXIS_GATHER)) return true;
    return false;
}

// Of the elements that a scatter sends to one position any may win, which the slack covers.
static void write_all(Interp *in, const Op *op, Store *store) {
    Spot *spots = find_spots(in, op, store);
    const Cell *values = interp_cells(in, op->args[ACCESS_VALUE]);
    int64_t count = type_elements(access_type(op));
    if (scatters(op)) qsort(spots, (size_t)count, sizeof *spots, by_index);
    Cell kept = {0};
    for (int64_t i = 0; i < count; i++) {
        const Spot *spot = &spots[i];
        Cell value = values[spot->element];
        if (spot->is_unsure) interp_note_unsure(in, op);
        if (spot->index < 0) continue;
        if (op->code == OP_ATOMIC_ADD) {
            add_to_spot(in, store, spot, value);
            continue;
        }
        if (i > 0 && spots[i - 1].index == spot->index) {
            kept.slack = fmax(kept.slack,
                              interp_distance(store->elem, kept.value, value.value) + value.slack);
            kept.identity = interp_unique_identity(in);
        } else {
            kept = value;
        }
        write_spot(store, spot, kept);
        if (store->tallies) store->tallies[spot->index] = (Tally){0};
    }
}

void interp_access(Interp *in, const Op *op) {
    Store tile, *store = &tile;
    if (op_memory(op)) {
        store = &in->stores[op_memory(op)->number];
    } else {
        const Op *indexed = op->args[ACCESS_TILE];
        tile = store_of_tile(indexed->type, interp_cells(in, indexed));
        if (op->code == OP_INSERT)
            tile.cells =
                memcpy(interp_cells(in, op), tile.cells, (size_t)tile.count * sizeof(Cell));
    }
    if (op->code == OP_LOAD || op->code == OP_EXTRACT)
        read_all(in, op, store);
    else if (op->code == OP_ATOMIC)
        update_all(in, op, store);
    else
        write_all(in, op, store);
}
