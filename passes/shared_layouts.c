// Chooses each buffer's innermost axis, and its padding or swizzle, by counting bank conflicts.
#include "passes/blocked.h"
#include "passes/costs.h"
#include "passes/lds.h"
#include "passes/rewrite.h"
#include "support/basics.h"

enum {
    BANKS = 32,
    OFFSET_BITS = 16,
    MAX_JUDGED = 6, // accesses to one buffer
};

// The tile axis that runs along the buffer's axis, or NO_AXIS.
static int tile_axis_along(const Op *op, int axis) {
    if (op->access->rank == 0 || AXIS_ARG(op, axis, AXIS_GATHER)) return NO_AXIS;
    return op->access->tile_axis[axis];
}

int shared_vector_length(const Op *access, const SharedLayout *layout) {
    Type tile = access_type(access);
    if (access->code == OP_ATOMIC_ADD) return 1;
    int length = vector_length(tile, tile_axis_along(access, layout->inner));
    int limit = shared_vector_bytes(layout, VECTOR_BYTES) / elem_bytes(tile.elem);
    return max_int(min_int(min_int(length, limit), access->access->align[layout->inner]), 1);
}

static int lane_offset(const Op *op, const SharedLayout *layout, int lane) {
    Position in_tile = layout_position(access_type(op).layout, LEVEL_LANE, lane), position = {{0}};
    for (int axis = 0; axis < op->access->rank; axis++)
        if (op->access->tile_axis[axis] != NO_AXIS)
            position.at[axis] = in_tile.at[op->access->tile_axis[axis]];
    return shared_offset(layout, &position);
}

// LDS serves as many lanes at a time as a line has room for. Lanes that want different words of one
// bank take turns.
static double access_cycles(const Op *op, const SharedLayout *layout) {
    Type tile = access_type(op);
    if (!tile.layout) return 1;
    int length = shared_vector_length(op, layout);
    int bytes = max_int(length * elem_bytes(tile.elem), 4), together = LINE_BYTES / bytes;
    int words[LANES], cycles = 0;
    for (int first = 0; first < LANES; first += together) {
        int turns[BANKS] = {0}, most = 1;
        for (int lane = first; lane < first + together; lane++) {
            words[lane] = lane_offset(op, layout, lane) / 4;
            int twin = first;
            while (words[twin] != words[lane]) twin++;
            if (twin == lane) most = max_int(most, ++turns[words[lane] % BANKS]);
        }
        cycles += most;
    }
    // Each instruction counts too, so that wide accesses win where the cycles are the same.
    return (cycles + 0.5) * type_registers(tile) / length;
}

static double total_cycles(const Block *accesses, const SharedLayout *layout) {
    double cycles = 0;
    for (int i = 0; i < accesses->count && i < MAX_JUDGED; i++)
        cycles += access_cycles(accesses->items[i], layout);
    return cycles;
}

typedef struct {
    const Block *accesses;
    SharedLayout best;
    double cycles;
} Choice;

static bool consider(Choice *choice, const SharedLayout *layout) {
    double cycles = total_cycles(choice->accesses, layout);
    bool better =
        cycles < choice->cycles || (cycles == choice->cycles && layout->bytes < choice->best.bytes);
    if (choice->best.bytes && !better) return false;
    choice->best = *layout;
    choice->cycles = cycles;
    return true;
}

// Lets each address bit above the line flip any of the bits that pick a vector within it.
static void consider_swizzles(Choice *choice, SharedLayout plain) {
    int bytes = plain.bytes;
    plain.bytes = round_up(bytes, LINE_BYTES);
    Choice local = {choice->accesses, plain, total_cycles(choice->accesses, &plain)};
    for (bool improved = true; improved;) {
        improved = false;
        for (int from = LINE_BITS; from < OFFSET_BITS && 1 << from < bytes; from++) {
            const SharedLayout start = local.best;
            for (int flips = VECTOR_BYTES; flips < LINE_BYTES; flips += VECTOR_BYTES) {
                SharedLayout trial = start;
                for (int to = 0; to < LINE_BITS; to++) trial.swizzle[from - to] ^= flips & 1 << to;
                improved |= consider(&local, &trial);
            }
        }
    }
    // Its addresses take more registers, so a tie is not enough.
    if (local.cycles < choice->cycles) consider(choice, &local.best);
}

// The bits of the row number in which lanes that are served together differ.
static int find_liftable(const Block *accesses, const SharedLayout *plain, Lift *lifts) {
    int count = 0;
    FOR_EACH_OP (op, accesses) {
        Type tile = access_type(op);
        int bytes = max_int(shared_vector_length(op, plain) * elem_bytes(tile.elem), 4);
        for (int bit = 0; tile.layout && bytes << bit < LINE_BYTES; bit++) {
            Digit digit = tile.layout->level[LEVEL_LANE].at[bit];
            for (int axis = 0; axis < op->access->rank && digit.axis != NO_AXIS; axis++) {
                bool skip = axis == plain->inner || op->access->tile_axis[axis] != digit.axis ||
                            !is_power_of_two(digit.stride) || count == MAX_LIFTS ||
                            op->access->memory->type.shape[axis] % (2 * digit.stride);
                for (int i = 0; i < count; i++)
                    skip |= lifts[i].axis == axis && lifts[i].stride == digit.stride;
                if (!skip) lifts[count++] = (Lift){axis, digit.stride, -1};
            }
        }
    }
    return count;
}

// Tries each skew for each bit in turn; with -1 the bit stays in its place.
static void consider_lifts(Choice *choice, Type type, const SharedLayout *plain) {
    static const int skews[] = {-1, VECTOR_BYTES, 2 * VECTOR_BYTES, 4 * VECTOR_BYTES};
    Lift lifts[MAX_LIFTS], lifted[MAX_LIFTS];
    int count = find_liftable(choice->accesses, plain, lifts);
    Choice local = {choice->accesses, *plain, total_cycles(choice->accesses, plain)};
    for (bool improved = true; improved;) {
        improved = false;
        for (int changed = 0; changed < count; changed++) {
            int best = lifts[changed].skew;
            for (int s = 0; s < COUNT(skews); s++) {
                lifts[changed].skew = skews[s];
                int used = 0;
                for (int i = 0; i < count; i++)
                    if (lifts[i].skew >= 0) lifted[used++] = lifts[i];
                SharedLayout trial =
                    shared_layout_rows(type, plain->inner, type.shape[plain->inner], lifted, used);
                if (!consider(&local, &trial)) continue;
                improved = true;
                best = lifts[changed].skew;
            }
            lifts[changed].skew = best;
        }
    }
    consider(choice, &local.best);
}

// Anything but plain rows takes arithmetic for each vector, unless the accesses stay in one place.
static bool stay_in_place(const Block *accesses) {
    FOR_EACH_OP (op, accesses) {
        for (int axis = 0; axis < op->access->rank; axis++)
            if (AXIS_ARG(op, axis, AXIS_GATHER) || !constant_of(AXIS_ARG(op, axis, AXIS_START)))
                return false;
    }
    return true;
}

static SharedLayout authors_layout(const Memory *buffer) {
    int inner = buffer->type.rank - 1, row = buffer->type.shape[inner];
    if (buffer->swizzle <= 0)
        return shared_layout_rows(buffer->type, inner, row + max_int(buffer->pad, 0), NULL, 0);
    int group = power_of_two_in(buffer->swizzle, row), groups = 1, shift = 0;
    for (; group * groups < row; groups *= 2) shift++;
    SharedLayout layout = shared_layout_rows(buffer->type, inner, group * groups, NULL, 0);
    if (shift > 0 && shift < SWIZZLE_SHIFTS)
        layout.swizzle[shift] = (groups - 1) * group * elem_bytes(buffer->type.elem);
    return layout;
}

static SharedLayout best_layout(const Memory *buffer, const Block *accesses, bool tight) {
    Type type = buffer->type;
    if (type.rank == 0) return (SharedLayout){.bytes = VECTOR_BYTES};
    if (buffer->pad >= 0 || buffer->swizzle >= 0) return authors_layout(buffer);

    int inner = innermost_axis(type);
    double least = 0;
    for (int axis = inner; axis >= 0; axis--) {
        double cost = 0;
        FOR_EACH_OP (op, accesses) cost += lds_cost(access_type(op), tile_axis_along(op, axis));
        if (axis == innermost_axis(type) || cost < least) {
            inner = axis;
            least = cost;
        }
    }
    Choice choice = {.accesses = accesses};
    int row = type.shape[inner], vector = VECTOR_BYTES / elem_bytes(type.elem);
    const SharedLayout plain = shared_layout_rows(type, inner, row, NULL, 0);
    consider(&choice, &plain);
    for (int pad = 0; !tight && pad <= vector && 2 * pad <= row; pad += vector) {
        SharedLayout padded = shared_layout_rows(type, inner, round_up(row, vector) + pad, NULL, 0);
        if (2 * row >= vector) consider(&choice, &padded);
    }
    if (!stay_in_place(accesses)) return choice.best;
    if (!tight) consider_lifts(&choice, type, &plain);
    if (is_power_of_two(row)) consider_swizzles(&choice, plain);
    return choice.best;
}

void choose_shared_layouts(Kernel *kernel, bool tight) {
    Order order = order_of(kernel);
    Block *accesses = NEW_ARRAY(kernel->arena, Block, kernel->memories.count);
    FOR_EACH_OP (op, &order.ops) {
        if (is_buffer_access(op)) PUSH(kernel->arena, accesses[op->access->memory->number], op);
    }
    for (int i = 0; i < kernel->memories.count; i++) {
        Memory *buffer = kernel->memories.items[i];
        if (!accesses[i].count) continue;
        SharedLayout layout = best_layout(buffer, &accesses[i], tight);
        buffer->layout = arena_copy(kernel->arena, &layout, sizeof layout);
    }
}
