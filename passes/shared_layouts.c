// Chooses each buffer's innermost axis, and its padding or swizzle, by counting bank conflicts.
#include "passes/blocked.h"
#include "passes/costs.h"
#include "passes/lds.h"
#include "passes/rewrite.h"
#include "support/basics.h"

enum {
    BANKS = 32,
    LINE_BITS = 7, // a line has every bank once
    LINE_BYTES = 1 << LINE_BITS,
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
    return shared_swizzle(layout, shared_plain_offset(layout, &position));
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
    if (choice->best.bytes && cycles >= choice->cycles) return false;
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
    consider(choice, &local.best);
}

// A swizzle needs an XOR for each vector unless its address splits into bits of the thread and
// bits of the register.
static bool can_swizzle(const Memory *buffer, const Block *accesses, int inner) {
    FOR_EACH_OP (op, accesses) {
        for (int axis = 0; axis < op->access->rank; axis++)
            if (AXIS_ARG(op, axis, AXIS_GATHER) || !constant_of(AXIS_ARG(op, axis, AXIS_START)))
                return false;
    }
    return is_power_of_two(buffer->type.shape[inner]);
}

static SharedLayout authors_layout(const Memory *buffer) {
    int inner = buffer->type.rank - 1, row = buffer->type.shape[inner];
    if (buffer->swizzle <= 0)
        return shared_layout_rows(buffer->type, inner, row + max_int(buffer->pad, 0));
    int group = power_of_two_in(buffer->swizzle, row), groups = 1, shift = 0;
    for (; group * groups < row; groups *= 2) shift++;
    SharedLayout layout = shared_layout_rows(buffer->type, inner, group * groups);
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
    SharedLayout layout = shared_layout_rows(type, inner, row);
    consider(&choice, &layout);
    if (can_swizzle(buffer, accesses, inner)) consider_swizzles(&choice, layout);
    for (int pad = 0; !tight && pad <= vector && 2 * pad <= row; pad += vector) {
        layout = shared_layout_rows(type, inner, round_up(row, vector) + pad);
        if (2 * row >= vector) consider(&choice, &layout);
    }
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
