#include "passes/layouts/blocked.h"

#include "support/basics.h"

enum { USUAL_VECTOR = 8, TRANSPOSING_LANES = 8, TRANSPOSING_BITS = 3 };

// The share of padding that is accepted for the sake of the preferred axis.
static const double TOLERATED_WASTE = 1.15;

typedef struct {
    Layout layout;
    Type type;
    int order[MAX_RANK]; // the axes, innermost first
    int covered[MAX_RANK];
    int spare; // elements for each thread that no vector has taken yet
} Distributor;

int innermost_axis(Type type) {
    for (int axis = type.rank - 1; axis >= 0; axis--)
        if (type.shape[axis] > 1) return axis;
    return type.rank - 1;
}

static Distributor distributor(Type type, int waves, int first, int second) {
    Distributor d = {.type = type, .order = {first}};
    int count = 1;
    if (second != first) d.order[count++] = second;
    for (int axis = type.rank - 1; axis >= 0; axis--) {
        d.covered[axis] = 1;
        if (axis != first && axis != second) d.order[count++] = axis;
    }
    d.spare = ceil_div((int)type_elements(type), LANES * waves);
    return d;
}

static void distribute(Distributor *d, Level level, int size, int axis) {
    layout_push(&d->layout, level, size, axis, axis == NO_AXIS ? 0 : d->covered[axis]);
    if (axis != NO_AXIS) d->covered[axis] *= size;
}

static int left_on(const Distributor *d, int axis) {
    return ceil_div(d->type.shape[axis], d->covered[axis]);
}

// Lengthens each thread's vector on `axis` by up to `limit` times, while all threads have work.
static int distribute_vector(Distributor *d, int axis, int limit) {
    int size = power_of_two_in(left_on(d, axis), limit);
    size = max_int(size, 1);
    while (size > 1 && size > d->spare) size /= 2;
    d->spare /= size;
    distribute(d, LEVEL_REGISTER, size, axis);
    return size;
}

// Puts `size` lanes or waves on the first axis, from `from` in direction `step`, that they fit.
static void distribute_threads(Distributor *d, Level level, int size, int from, int step) {
    int best = NO_AXIS, rank = d->type.rank;
    double least = 0;
    for (int i = 0; i < rank; i++) {
        int axis = d->order[(from + i * step + rank) % rank], left = left_on(d, axis);
        if (left == 1) continue;
        double waste = (double)round_up(left, size) * d->covered[axis] / d->type.shape[axis];
        if (best == NO_AXIS || waste < least) {
            best = axis;
            least = waste;
        }
        if (waste <= TOLERATED_WASTE) break;
    }
    distribute(d, level, size, best);
}

static void distribute_waves(Distributor *d, int waves, int from, int step) {
    for (int factor = 2; waves > 1; factor++)
        for (; waves % factor == 0; waves /= factor)
            distribute_threads(d, LEVEL_WAVE, factor, from, step);
}

// Waves prefer the outer axes, which leaves a reduction along a row within one wave.
static const Layout *distribute_rest(Arena *arena, Distributor *d, int waves) {
    distribute_waves(d, waves, d->type.rank - 1, -1);
    for (int i = 0; i < d->type.rank; i++)
        distribute(d, LEVEL_REGISTER, left_on(d, d->order[i]), d->order[i]);
    return layout_keep(arena, &d->layout);
}

static const Layout *coalesced(Arena *arena, Type type, int waves, int inner, int vector) {
    Distributor d = distributor(type, waves, inner, inner);
    for (int i = 0; i < type.rank && (i == 0 || left_on(&d, d.order[i - 1]) == 1); i++)
        vector /= distribute_vector(&d, d.order[i], vector);
    for (int bit = 0; bit < LANE_BITS; bit++) distribute_threads(&d, LEVEL_LANE, 2, 0, 1);
    return distribute_rest(arena, &d, waves);
}

const Layout *blocked_layout(Arena *arena, Type type, int waves, int inner) {
    return coalesced(arena, type, waves, inner, USUAL_VECTOR);
}

const Layout *striped_layout(Arena *arena, Type type, int waves, int axis) {
    Distributor d = distributor(type, waves, axis, axis);
    d.spare = ceil_div(type.shape[axis], LANES * waves);
    distribute_vector(&d, axis, USUAL_VECTOR);
    for (int bit = 0; bit < LANE_BITS; bit++) distribute_threads(&d, LEVEL_LANE, 2, 0, 1);
    distribute_waves(&d, waves, 0, 1);
    return distribute_rest(arena, &d, 1);
}

const Layout *blocked_layout_with_whole(Arena *arena, Type type, int waves, int axis) {
    int inner = innermost_axis(type);
    Distributor d = distributor(type, waves, inner, inner);
    d.spare /= type.shape[axis];
    distribute(&d, LEVEL_REGISTER, type.shape[axis], axis);
    if (inner != axis) distribute_vector(&d, inner, USUAL_VECTOR);
    for (int bit = 0; bit < LANE_BITS; bit++) distribute_threads(&d, LEVEL_LANE, 2, 0, 1);
    return distribute_rest(arena, &d, waves);
}

const Layout *patched_layout(Arena *arena, Type type, int waves) {
    Distributor d = distributor(type, waves, 1, 0);
    for (int step = 0; step < 2; step++)
        for (int axis = 1; axis >= 0; axis--) distribute_vector(&d, axis, 2);
    for (int bit = 0; bit < LANE_BITS; bit++)
        distribute_threads(&d, LEVEL_LANE, 2, bit >= TRANSPOSING_BITS, 1);
    for (; waves % 2 == 0; waves /= 2)
        distribute_threads(&d, LEVEL_WAVE, 2, 2 * left_on(&d, 0) > left_on(&d, 1), 1);
    return distribute_rest(arena, &d, waves);
}

const Layout *staging_layout(Arena *arena, Type type, int waves, int read_axis, int write_axis) {
    int vector = VECTOR_BYTES / elem_bytes(type.elem);
    if (read_axis == write_axis) return coalesced(arena, type, waves, read_axis, vector);
    Distributor d = distributor(type, waves, read_axis, write_axis);
    Distributor sizes = d;
    int written = distribute_vector(&sizes, write_axis, max_int(vector / 4, 1));
    distribute(&d, LEVEL_REGISTER, distribute_vector(&sizes, read_axis, vector), read_axis);
    distribute(&d, LEVEL_REGISTER,
               written * distribute_vector(&sizes, write_axis, vector / written), write_axis);
    // Eight rows of LDS, a vector apart in its banks, are all that one cycle can write to.
    for (int lanes = 1; lanes < LANES; lanes *= 2)
        distribute_threads(&d, LEVEL_LANE, 2, lanes < TRANSPOSING_LANES ? 0 : 1, 1);
    return distribute_rest(arena, &d, waves);
}
