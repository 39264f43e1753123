// Chooses each buffer's innermost axis, and its padding or swizzle, by counting bank conflicts.
#include "ir/groups.h"
#include "ir/rewrite.h"
#include "passes/costs.h"
#include "passes/layouts/blocked.h"
#include "passes/memory/ldmatrix.h"
#include "passes/memory/lds.h"
#include "support/basics.h"

enum {
    BANKS = 32,
    OFFSET_BITS = 16,
    LEAST_COPIED_BYTES = 4,
    MAX_JUDGED = 6, // accesses to one buffer
};

// Cycles, so that wide accesses win where the rest is the same.
static const double EACH_INSTRUCTION = 0.5;

// The tile axis that runs along the buffer's axis, or NO_AXIS.
static int tile_axis_along(const Op *op, int axis) {
    if (op_indexing(op)->rank == 0 || AXIS_ARG(op, axis, AXIS_GATHER)) return NO_AXIS;
    return op_indexing(op)->tile_axis[axis];
}

int shared_vector_length(const Op *access, const SharedLayout *layout) {
    Type tile = access_type(access);
    if (op_is_atomic(access)) return 1;
    int length = vector_length(tile, tile_axis_along(access, layout->inner));
    int limit = shared_vector_bytes(layout, VECTOR_BYTES) / elem_bytes(tile.elem);
    return max_int(min_int(min_int(length, limit), op_indexing(access)->align[layout->inner]), 1);
}

static bool can_be_copied(const Kernel *kernel, const Op *value) {
    return kernel->target->family->copies_to_lds && value->code == OP_LOAD &&
           is_tensor_access(value) && value->type.rank && !value->args[ACCESS_VALUE];
}

int copy_length(const Kernel *kernel, const Op *store) {
    const Op *load = store->args[ACCESS_VALUE];
    if (!can_be_copied(kernel, load)) return 0;
    const SharedLayout *layout = op_memory(store)->layout;
    int length = min_int(tensor_vector_length(kernel, load), shared_vector_length(store, layout));
    // Registers transpose whole vectors, where a copy would move single elements.
    if (contiguous_axis(load) != tile_axis_along(store, layout->inner))
        length = tensor_vector_length(kernel, load) == 1;
    return length * elem_bytes(load->type.elem) >= LEAST_COPIED_BYTES ? length : 0;
}

int shared_lane_offset(const Op *op, const SharedLayout *layout, int lane) {
    Position in_tile = layout_position(access_type(op).layout, LEVEL_LANE, lane), position = {{0}};
    for (int axis = 0; axis < op_indexing(op)->rank; axis++)
        if (op_indexing(op)->tile_axis[axis] != NO_AXIS)
            position.at[axis] = in_tile.at[op_indexing(op)->tile_axis[axis]];
    return shared_offset(layout, &position);
}

typedef struct {
    double cycles;
    bool conflicts;
} Cost;

// LDS serves as many lanes at a time as a line has room for. Lanes that want different words of one
// bank are served one after another.
static void add_cost(Cost *cost, const Op *op, const SharedLayout *layout) {
    Type tile = access_type(op);
    if (!tile.layout) return;
    int length = shared_vector_length(op, layout);
    int bytes = max_int(length * elem_bytes(tile.elem), 4), together = LINE_BYTES / bytes;
    int words[LANES], cycles = 0;
    for (int first = 0; first < LANES; first += together) {
        int phases[BANKS] = {0}, most = 1;
        for (int lane = first; lane < first + together; lane++) {
            words[lane] = shared_lane_offset(op, layout, lane) / 4;
            int twin = first;
            while (words[twin] != words[lane]) twin++;
            if (twin == lane) most = max_int(most, ++phases[words[lane] % BANKS]);
        }
        cycles += most;
        cost->conflicts |= most > 1;
    }
    cost->cycles += (cycles + EACH_INSTRUCTION) * type_registers(tile) / length;
}

typedef struct {
    const Block *accesses;
    SharedLayout best;
    Cost cost;
} Choice;

static bool consider(Choice *choice, const SharedLayout *layout) {
    Cost cost = {0};
    for (int i = 0; i < choice->accesses->count && i < MAX_JUDGED; i++) {
        add_cost(&cost, choice->accesses->items[i], layout);
        if (choice->best.bytes && cost.cycles > choice->cost.cycles) return false;
    }
    bool better = cost.cycles < choice->cost.cycles ||
                  (cost.cycles == choice->cost.cycles && layout->bytes < choice->best.bytes);
    if (choice->best.bytes && !better) return false;
    choice->best = *layout;
    choice->cost = cost;
    return true;
}

static Choice choice_from(const Block *accesses, const SharedLayout *first) {
    Choice choice = {.accesses = accesses};
    consider(&choice, first);
    return choice;
}

// Lets each address bit above the line flip any of the bits that pick a vector within it.
static void consider_swizzles(Choice *choice, SharedLayout plain, int unit) {
    int bytes = plain.bytes;
    plain.bytes = round_up(bytes, LINE_BYTES);
    Choice local = choice_from(choice->accesses, &plain);
    for (bool improved = true; improved;) {
        improved = false;
        for (int from = LINE_BITS; from < OFFSET_BITS && 1 << from < bytes; from++) {
            const SharedLayout start = local.best;
            for (int flips = unit; flips < LINE_BYTES; flips += unit) {
                SharedLayout trial = start;
                for (int to = 0; to < LINE_BITS; to++) trial.swizzle[from - to] ^= flips & 1 << to;
                improved |= consider(&local, &trial);
            }
        }
    }
    // Its addresses take more registers, so a tie is not enough.
    if (local.cost.cycles < choice->cost.cycles) consider(choice, &local.best);
}

// The bits of the row number in which lanes that are served together differ.
static int find_skewable(const Block *accesses, const SharedLayout *plain, SkewedBit *bits) {
    int count = 0;
    FOR_EACH_OP (op, accesses) {
        Type tile = access_type(op);
        int bytes = max_int(shared_vector_length(op, plain) * elem_bytes(tile.elem), 4);
        for (int bit = 0; tile.layout && bytes << bit < LINE_BYTES; bit++) {
            Digit digit = tile.layout->level[LEVEL_LANE].at[bit];
            for (int axis = 0; axis < op_indexing(op)->rank && digit.axis != NO_AXIS; axis++) {
                bool skip = axis == plain->inner ||
                            op_indexing(op)->tile_axis[axis] != digit.axis ||
                            !is_power_of_two(digit.stride) || count == MAX_SKEWED_BITS ||
                            op_memory(op)->type.shape[axis] % (2 * digit.stride);
                for (int i = 0; i < count; i++)
                    skip |= bits[i].axis == axis && bits[i].stride == digit.stride;
                if (!skip) bits[count++] = (SkewedBit){axis, digit.stride, -1};
            }
        }
    }
    return count;
}

static SharedLayout with_skews(Type type, int inner, const SkewedBit *bits, int count) {
    SkewedBit skewed[MAX_SKEWED_BITS];
    int used = 0;
    for (int i = 0; i < count; i++)
        if (bits[i].skew >= 0) skewed[used++] = bits[i];
    return shared_layout_rows(type, inner, type.shape[inner], skewed, used);
}

// With a skew of -1, the bit stays in its place.
static bool improve_skew(Choice *choice, Type type, SkewedBit *bits, int count, SkewedBit *changed,
                         int unit) {
    int before = changed->skew, best = before;
    for (int skew = -1; skew < LINE_BYTES; skew = skew < 0 ? unit : 2 * skew) {
        changed->skew = skew;
        SharedLayout trial = with_skews(type, choice->best.inner, bits, count);
        if (consider(choice, &trial)) best = skew;
    }
    changed->skew = best;
    return best != before;
}

// Improves one bit at a time. That can get stuck, so it starts from each bit if need be.
static void consider_skews(Choice *choice, Type type, const SharedLayout *plain, int unit) {
    SkewedBit bits[MAX_SKEWED_BITS];
    int count = find_skewable(choice->accesses, plain, bits);
    for (int start = 0; start < count; start++) {
        Choice local = choice_from(choice->accesses, plain);
        for (int i = 0; i < count; i++) bits[i].skew = -1;
        for (int i = start, unchanged = 0; unchanged < count; i++)
            unchanged =
                improve_skew(&local, type, bits, count, &bits[i % count], unit) ? 1 : unchanged + 1;
        consider(choice, &local.best);
        if (!local.cost.conflicts) return;
    }
}

// Anything but plain rows takes arithmetic for each vector, unless the accesses stay in one place.
static bool stay_in_place(const Block *accesses) {
    FOR_EACH_OP (op, accesses) {
        for (int axis = 0; axis < op_indexing(op)->rank; axis++)
            if (AXIS_ARG(op, axis, AXIS_GATHER) || !constant_of(AXIS_ARG(op, axis, AXIS_START)))
                return false;
    }
    return true;
}

static bool is_copied_to(const Kernel *kernel, const Block *accesses) {
    FOR_EACH_OP (op, accesses) {
        if (op->code == OP_STORE && can_be_copied(kernel, op->args[ACCESS_VALUE])) return true;
    }
    return false;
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

// Moves rows against each other by multiples of `unit` bytes.
static void consider_shifts(Choice *choice, Type type, const SharedLayout *plain, int unit,
                            bool tight) {
    int row = type.shape[plain->inner], vector = unit / elem_bytes(type.elem);
    for (int pad = 0; !tight && pad <= vector && 2 * pad <= row; pad += vector) {
        SharedLayout padded =
            shared_layout_rows(type, plain->inner, round_up(row, vector) + pad, NULL, 0);
        if (2 * row >= vector) consider(choice, &padded);
    }
    if (!stay_in_place(choice->accesses)) return;
    if (!tight) consider_skews(choice, type, plain, unit);
    if (choice->cost.conflicts && is_power_of_two(row)) consider_swizzles(choice, *plain, unit);
}

// The rows that suit every group that can read the buffer; 0 if there is none.
static int rows_for_groups(const Kernel *kernel, const Order *order, const Block *accesses,
                           int inner) {
    int shortest = 0;
    FOR_EACH_OP (op, accesses) {
        const Op *user = op->code == OP_LOAD ? place_of(order, op)->user : NULL;
        if (!user || !is_group_product(kernel, user) || user->args[2] == op) continue;
        int row_bytes = longest_matrix_row(op, user, inner);
        if (row_bytes && (!shortest || row_bytes < shortest)) shortest = row_bytes;
    }
    return shortest;
}

static SharedLayout best_layout(const Kernel *kernel, const Order *order, const Memory *buffer,
                                Block *accesses, bool tight) {
    Type type = buffer->type;
    if (type.rank == 0) return (SharedLayout){.bytes = VECTOR_BYTES};
    if (buffer->pad >= 0 || buffer->swizzle >= 0) return authors_layout(buffer);

    int inner = innermost_axis(type);
    double least = 0;
    for (int axis = inner; axis >= 0; axis--) {
        double cost = 0;
        FOR_EACH_OP (op, accesses) {
            Type tile = access_type(as_ldmatrix(kernel, op, axis));
            int along = tile_axis_along(op, axis);
            cost += lds_cost(kernel->target->family, tile, along) +
                    EACH_INSTRUCTION * type_registers(tile) / vector_length(tile, along);
        }
        if (axis == innermost_axis(type) || cost < least) {
            inner = axis;
            least = cost;
        }
    }
    int row_bytes = rows_for_groups(kernel, order, accesses, inner);
    if (row_bytes) return matrix_layout(type, inner, row_bytes);
    for (int i = 0; i < accesses->count; i++)
        accesses->items[i] = as_ldmatrix(kernel, accesses->items[i], inner);
    int row = type.shape[inner];
    const SharedLayout plain = shared_layout_rows(type, inner, row, NULL, 0);
    Choice choice = choice_from(accesses, &plain);
    // A copy is far slower where a line of the tensor does not land within one line of LDS.
    if (is_copied_to(kernel, accesses) && stay_in_place(accesses) && is_power_of_two(row)) {
        if (choice.cost.conflicts) consider_swizzles(&choice, plain, VECTOR_BYTES);
        if (!choice.cost.conflicts) return choice.best;
    }
    consider_shifts(&choice, type, &plain, VECTOR_BYTES, tight);
    // Sixteen rows of 8 bytes, as in a fragment of bytes, fill a line only if some start in the
    // middle of a vector. An ldmatrix cannot read those.
    bool whole_vectors = false;
    FOR_EACH_OP (op, accesses) whole_vectors |= op_ldmatrix(op) != LDMATRIX_NONE;
    if (choice.cost.conflicts && !whole_vectors)
        consider_shifts(&choice, type, &plain, VECTOR_BYTES / 2, tight);
    return choice.best;
}

void choose_shared_layouts(Kernel *kernel, bool tight) {
    Order order = order_of(kernel);
    Block *accesses = NEW_ARRAY(kernel->arena, Block, kernel->memories.count);
    FOR_EACH_OP (op, &order.ops) {
        if (is_buffer_access(op)) PUSH(kernel->arena, accesses[op_memory(op)->number], op);
    }
    for (int i = 0; i < kernel->memories.count; i++) {
        Memory *buffer = kernel->memories.items[i];
        if (!accesses[i].count) continue;
        SharedLayout layout = best_layout(kernel, &order, buffer, &accesses[i], tight);
        buffer->layout = arena_copy(kernel->arena, &layout, sizeof layout);
    }
}
