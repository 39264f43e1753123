// Lowers loads and stores to vectors, each with an offset and a mask.
#include "passes/costs.h"
#include "passes/layouts/blocked.h"
#include "passes/memory/ldmatrix.h"
#include "passes/memory/lds.h"
#include "passes/threads/lower.h"
#include "support/basics.h"

// Past the 2 GiB that an i32 offset into a tensor may reach, so the hardware drops the access.
static const int OUT_OF_REACH = INT32_MIN;

typedef struct {
    Lowerer *l;
    const Op *op;
    Type tile;
    const Layout *layout;
    int length;   // of each vector
    Subset heads; // each vector's first register
    int *order;   // each vector's registers, one after the other
    Op *masks, *guard;
} Transfer;

static Op *operand(const Transfer *t, int axis, AxisOperand which) {
    return mapped(&t->l->lowered, AXIS_ARG(t->op, axis, which));
}

static Argument *tensor_of(const Transfer *t) {
    return &t->l->b.kernel->arguments.items[op_memory(t->op)->argument];
}

// Is the vector at this register outside the bounds in every thread?
static bool never_moves(const Transfer *t, int head) {
    const Indexing *indexing = op_indexing(t->op);
    Position own = layout_position(t->layout, LEVEL_REGISTER, head);
    Position lane = layout_position(t->layout, LEVEL_LANE, LANES - 1);
    Position wave = layout_position(t->layout, LEVEL_WAVE, layout_size(t->layout, LEVEL_WAVE) - 1);
    for (int axis = 0; axis < indexing->rank; axis++) {
        int along = indexing->tile_axis[axis];
        const Scalar *start = constant_of(operand(t, axis, AXIS_START));
        if (along == NO_AXIS || !start || operand(t, axis, AXIS_GATHER)) continue;
        const Scalar *low = constant_of(operand(t, axis, AXIS_LOW));
        const Scalar *high = constant_of(operand(t, axis, AXIS_HIGH));
        int64_t least = start->i + own.at[along], most = least + lane.at[along] + wave.at[along];
        if (own.at[along] >= t->tile.shape[along] || (low && most < low->i) ||
            (high && least >= high->i))
            return true;
    }
    return false;
}

static void find_vectors(Transfer *t, int first, int count) {
    const Indexing *indexing = op_indexing(t->op);
    const SharedLayout *shared = op_memory(t->op)->layout;
    const Kernel *kernel = t->l->b.kernel;
    t->length = op_async(t->op) ? copy_length(kernel, t->op)
                : shared        ? shared_vector_length(t->op, shared)
                                : tensor_vector_length(kernel, t->op);
    int along =
        t->length > 1 ? indexing->tile_axis[shared ? shared->inner : indexing->rank - 1] : 0;
    t->heads = (Subset){new_table(&t->l->b, count), 0};
    t->order = new_table(&t->l->b, type_registers(t->tile));
    bool *taken = NEW_ARRAY(t->l->b.kernel->arena, bool, type_registers(t->tile));
    for (int r = first; r < first + count; r++) {
        Position position = layout_position(t->layout, LEVEL_REGISTER, r);
        position.at[along] -= position.at[along] % t->length;
        int head = layout_register_at(t->layout, &position);
        if (taken[head] || never_moves(t, head)) continue;
        taken[head] = true;
        for (int e = 0; e < t->length; e++, position.at[along]++)
            t->order[t->heads.count * t->length + e] = layout_register_at(t->layout, &position);
        t->heads.registers[t->heads.count++] = head;
    }
}

// What each vector adds to the start on an axis; NULL for nothing.
static Op *steps_on(const Transfer *t, int axis) {
    Builder *b = &t->l->b;
    int along = op_indexing(t->op)->tile_axis[axis];
    Op *steps = along == NO_AXIS ? NULL : positions_on(t->l, t->layout, t->heads, along);
    Op *gather = operand(t, axis, AXIS_GATHER);
    if (gather && gather->type.rank)
        gather = build_pick(b, gather, t->heads.registers, t->heads.count);
    return steps && gather ? build_binary(b, OP_ADD, steps, gather) : steps ? steps : gather;
}

static Op *position_on(const Transfer *t, int axis) {
    Op *start = operand(t, axis, AXIS_START), *steps = steps_on(t, axis);
    return steps ? build_binary(&t->l->b, OP_ADD, start, steps) : start;
}

static Op *in_bounds(const Transfer *t, int axis) {
    Builder *b = &t->l->b;
    Op *low = operand(t, axis, AXIS_LOW), *high = operand(t, axis, AXIS_HIGH);
    if (!low && !high) return NULL;
    Op *position = position_on(t, axis);
    if (is_integer_constant(low, 0) && high &&
        (high->code == OP_SIZE || (high->code == OP_CONST && op_constant(high).i >= 0))) {
        position = build_convert(b, position, ELEM_U32);
        return build_binary(b, OP_LT, position, build_convert(b, high, ELEM_U32));
    }
    Op *above = low ? build_binary(b, OP_LE, low, position) : NULL;
    return build_both(b, above, high ? build_binary(b, OP_LT, position, high) : NULL);
}

static void find_masks(Transfer *t) {
    Builder *b = &t->l->b;
    t->guard = mapped(&t->l->lowered, t->op->args[ACCESS_GUARD]);
    t->masks = within_shape(t->l, t->tile, t->heads, ~0U);
    for (int axis = 0; axis < op_indexing(t->op)->rank; axis++) {
        Op *inside = in_bounds(t, axis);
        Op **all = inside && inside->type.rank ? &t->masks : &t->guard;
        *all = build_both(b, *all, inside);
    }
    if (t->op->code == OP_LOAD) return;
    // Lanes that store the same value to the same place in LDS do no harm.
    bool lanes =
        op_is_atomic(t->op) || op_is_atomic(t->op->args[ACCESS_VALUE]) || is_tensor_access(t->op);
    t->masks = build_both(b, t->masks, first_replica(t->l, t->layout, lanes));
}

static Op *for_each_vector(const Transfer *t, Op *x) {
    return x && !x->type.rank ? build_fill(&t->l->b, x, t->heads.count) : x;
}

static Op *build_shared_offset(Builder *b, const SharedLayout *layout, Op *const *position) {
    Op *plain = build_i32(b, 0);
    for (const SharedDigit *digit = layout->digits; digit < layout->digits + layout->count;
         digit++) {
        Op *value = by_constant(b, OP_DIV, position[digit->axis], digit->stride);
        if (digit->size) value = by_constant(b, OP_MOD, value, digit->size);
        plain = build_binary(b, OP_ADD, plain, by_constant(b, OP_MUL, value, digit->pitch));
    }
    Op *offset = plain;
    for (int shift = 1; shift < SWIZZLE_SHIFTS; shift++) {
        if (!layout->swizzle[shift]) continue;
        Op *bits =
            by_constant(b, OP_AND, by_constant(b, OP_SHR, plain, shift), layout->swizzle[shift]);
        offset = build_binary(b, OP_XOR, offset, bits);
    }
    return offset;
}

// The offset of a thread's register in an access that starts at 0.
static int offset_at(const Transfer *t, int thread, int reg) {
    const Indexing *indexing = op_indexing(t->op);
    Position parts[LEVELS] = {layout_position(t->layout, LEVEL_REGISTER, reg),
                              layout_position(t->layout, LEVEL_LANE, thread % LANES),
                              layout_position(t->layout, LEVEL_WAVE, thread / LANES)};
    Position position = {{0}};
    for (int axis = 0; axis < indexing->rank; axis++)
        for (Level level = 0; level < LEVELS && indexing->tile_axis[axis] != NO_AXIS; level++)
            position.at[axis] += parts[level].at[indexing->tile_axis[axis]];
    return shared_offset(op_memory(t->op)->layout, &position);
}

// Is each vector's offset the thread's, XORed with one constant and added to another? The digits of
// a thread and a register may carry into each other only if some stride is no power of two.
static bool offsets_split(const Transfer *t, int flipped) {
    const SharedLayout *shared = op_memory(t->op)->layout;
    bool rows = !flipped, binary = true;
    for (int d = 0; d < shared->count; d++) {
        rows &= !shared->digits[d].size;
        binary &= !flipped || is_power_of_two(shared->digits[d].pitch);
    }
    for (int axis = 0; axis < op_indexing(t->op)->rank; axis++)
        if (operand(t, axis, AXIS_GATHER) ||
            (!rows && !is_integer_constant(operand(t, axis, AXIS_START), 0)))
            return false;
    for (Level level = 0; level < LEVELS; level++)
        for (int d = 0; d < t->layout->level[level].count; d++) {
            Digit digit = t->layout->level[level].at[d];
            binary &= digit.axis == NO_AXIS || is_power_of_two(digit.stride);
        }
    for (int i = 0; i < t->heads.count && !rows && !binary; i++) {
        int own = offset_at(t, 0, t->heads.registers[i]);
        for (int thread = 0; thread < t->l->b.kernel->threads; thread++)
            if (offset_at(t, thread, t->heads.registers[i]) !=
                (offset_at(t, thread, 0) ^ (own & flipped)) + (own & ~flipped))
                return false;
    }
    return true;
}

// Where it can, as a few addresses for the thread plus a constant for each vector, which the
// instruction has room for.
static Op *shared_offsets(const Transfer *t, const SharedLayout *layout, Op *base) {
    Builder *b = &t->l->b;
    const Indexing *indexing = op_indexing(t->op);
    int flipped = shared_swizzled_bits(layout), count = t->heads.count;
    Op *position[MAX_RANK];
    if (!offsets_split(t, flipped)) {
        for (int axis = 0; axis < indexing->rank; axis++) position[axis] = position_on(t, axis);
        return build_binary(b, OP_ADD, build_shared_offset(b, layout, position), base);
    }
    for (int axis = 0; axis < indexing->rank; axis++) {
        Position weights = {{0}};
        if (indexing->tile_axis[axis] != NO_AXIS) weights.at[indexing->tile_axis[axis]] = 1;
        position[axis] = build_binary(b, OP_ADD, thread_offset(t->l, t->layout, &weights),
                                      operand(t, axis, AXIS_START));
    }
    int *flips = new_table(b, count), *added = new_table(b, count);
    for (int i = 0; i < count; i++) {
        int own = offset_at(t, 0, t->heads.registers[i]);
        flips[i] = own & flipped;
        added[i] = own & ~flipped;
    }
    Op *offsets = build_shared_offset(b, layout, position);
    // A version starts on a line, above the flipped bits. Adding it first leaves one address to
    // keep.
    bool base_first = flipped < LINE_BYTES && layout->bytes % LINE_BYTES == 0;
    if (base_first) offsets = build_binary(b, OP_ADD, offsets, base);
    offsets = build_binary(b, OP_XOR, offsets, build_table(b, flips, count));
    if (!base_first) offsets = build_binary(b, OP_ADD, offsets, base);
    return build_binary(b, OP_ADD, offsets, build_table(b, added, count));
}

Op *version_offset(Lowerer *l, const Op *access) {
    Builder *b = &l->b;
    const Memory *buffer = op_memory(access);
    Op *version = mapped(&l->lowered, access->args[ACCESS_STAGE]);
    if (!version) return build_i32(b, 0);
    if (op_lead(access)) {
        Op *versions = build_i32(b, buffer->versions);
        version = by_constant(b, OP_ADD, version, op_lead(access));
        Op *wrapped = build_binary(b, OP_SUB, version, versions);
        version = build_select(b, build_binary(b, OP_LT, version, versions), version, wrapped);
    }
    return by_constant(b, OP_MUL, version, buffer->layout->bytes);
}

static void address_buffer(const Transfer *t, Op **args) {
    Builder *b = &t->l->b;
    const SharedLayout *layout = op_memory(t->op)->layout;
    Op *base = version_offset(t->l, t->op);
    // Knowing the alignment, LLVM would widen the last reads of a row into its unwritten padding.
    Type whole = op_memory(t->op)->type;
    if (t->op->code == OP_LOAD && t->heads.count > 1 &&
        whole.shape[layout->inner] * elem_bytes(whole.elem) % VECTOR_BYTES)
        base = build(b, OP_OPAQUE, base->type, base, NULL, NULL);
    Op *offsets = shared_offsets(t, layout, base);
    Op *masks = for_each_vector(t, build_both(b, t->masks, t->guard));
    // A masked read fetches the buffer's first vector instead of branching, and drops it.
    if (masks && t->op->code == OP_LOAD) offsets = build_select(b, masks, offsets, base);
    args[TRANSFER_OFFSETS] = for_each_vector(t, offsets);
    args[TRANSFER_MASKS] = op_ldmatrix(t->op) ? NULL : masks;
}

// With `bytes` for each element.
static Op *add_scaled_strides(const Transfer *t, Op *sum, Op *steps, int axis, int bytes) {
    Builder *b = &t->l->b;
    Op *stride = build_const(b, ELEM_I64, (Scalar){.i = bytes});
    if (!b->kernel->fast_variant || axis < op_indexing(t->op)->rank - 1) {
        Op *elements = build_op(b, OP_STRIDE, type_scalar(ELEM_I64), 0);
        op_set_argument(elements, op_memory(t->op)->argument);
        op_set_axis(elements, axis);
        stride = build_binary(b, OP_MUL, elements, stride);
    }
    stride = build_convert(b, stride, sum->type.elem);
    if (bytes > 1 && !constant_of(stride))
        named(arena_printf(b->kernel->arena, "%s_stride%d_bytes", op_memory(t->op)->name, axis),
              stride);
    steps = build_convert(b, steps, sum->type.elem);
    return build_binary(b, OP_ADD, sum, build_binary(b, OP_MUL, steps, stride));
}

static Op *add_strides(const Transfer *t, Op *sum, Op *steps, int axis) {
    return add_scaled_strides(t, sum, steps, axis, elem_bytes(t->tile.elem));
}

// Summed in elements, since LLVM doubles a 64-bit factor with a vector instruction on gfx11.
static Op *corner_of(const Transfer *t) {
    Builder *b = &t->l->b;
    Op *corner = build_zero(b, ELEM_I64);
    for (int axis = 0; axis < op_indexing(t->op)->rank; axis++)
        corner = add_scaled_strides(t, corner, operand(t, axis, AXIS_START), axis, 1);
    return build_binary(b, OP_MUL, corner,
                        build_const(b, ELEM_I64, (Scalar){.i = elem_bytes(t->tile.elem)}));
}

// The tile's corner is a scalar, and the offsets within the tile do not change as it moves. Where
// windows are plain pointers, the corner is the thread's own, and no offset needs a register.
static void address_from_corner(const Transfer *t, Op **args) {
    Builder *b = &t->l->b;
    FastFacts *facts = &tensor_of(t)->fast;
    bool windowed = b->kernel->target->family->drops_out_of_reach;
    Op *base = corner_of(t), *own = build_zero(b, ELEM_I64);
    Op *offsets = windowed ? build_i32(b, 0) : own;
    for (int axis = 0; axis < op_indexing(t->op)->rank; axis++) {
        int along = op_indexing(t->op)->tile_axis[axis];
        if (along == NO_AXIS) continue;
        facts->reach[axis] = max_int(facts->reach[axis], t->tile.shape[along]);
        if (windowed) {
            offsets = add_strides(t, offsets, steps_on(t, axis), axis);
            continue;
        }
        Position weights = {{0}};
        weights.at[along] = 1;
        own = add_strides(t, own, thread_offset(t->l, t->layout, &weights), axis);
        const int *steps = register_offsets(t->l, t->layout, t->heads, &weights);
        offsets = add_strides(t, offsets, build_table(b, steps, t->heads.count), axis);
    }
    if (!windowed) {
        base = build_binary(b, OP_ADD, base, own);
        args[TRANSFER_MASKS] = for_each_vector(t, t->masks);
    } else if (t->masks) {
        offsets = build_select(b, t->masks, offsets, build_i32(b, OUT_OF_REACH));
    }
    args[TRANSFER_OFFSETS] = for_each_vector(t, offsets);
    args[TRANSFER_BASE] = base;
    args[TRANSFER_GUARD] = t->guard;
}

// The starts are summed apart from the steps, which a loop seldom changes. A position that wraps
// upwards is masked, but one that wraps downwards may be in bounds, and has to be worked out whole.
static Op *gathered_offsets(const Transfer *t) {
    Builder *b = &t->l->b;
    Op *starts = build_zero(b, ELEM_I64), *steps = starts;
    for (int axis = 0; axis < op_indexing(t->op)->rank; axis++) {
        if (AXIS_ARG(t->op, axis, AXIS_GATHER) &&
            t->l->ranges[AXIS_ARG(t->op, axis, AXIS_START)->id].low < 0) {
            steps = add_strides(t, steps, position_on(t, axis), axis);
            continue;
        }
        starts = add_strides(t, starts, operand(t, axis, AXIS_START), axis);
        Op *own = steps_on(t, axis);
        if (own) steps = add_strides(t, steps, own, axis);
    }
    return build_binary(b, OP_ADD, steps, starts);
}

static Op *whole_offsets(const Transfer *t) {
    Op *offsets = build_zero(&t->l->b, ELEM_I64);
    for (int axis = 0; axis < op_indexing(t->op)->rank; axis++)
        offsets = add_strides(t, offsets, position_on(t, axis), axis);
    return offsets;
}

static void address_tensor(const Transfer *t, Op **args) {
    Builder *b = &t->l->b;
    FastFacts *facts = &tensor_of(t)->fast;
    // Not t->length: what one tensor needs must not depend on whether another is aligned.
    if (needs_alignment(b->kernel, t->op))
        facts->align = max_int(facts->align, tensor_vector_length(b->kernel, t->op));
    if (uses_window(b->kernel, t->op) && (!op_is_atomic(t->op) || t->length > 1)) {
        address_from_corner(t, args);
        return;
    }
    // Single elements are too many to keep an offset for each.
    Op *offsets = t->length > 1 ? gathered_offsets(t) : whole_offsets(t);
    args[TRANSFER_OFFSETS] = for_each_vector(t, offsets);
    args[TRANSFER_MASKS] = for_each_vector(t, build_both(b, t->masks, t->guard));
}

static Transfer plan_transfer(Lowerer *l, const Op *op, int first, int count) {
    Transfer t = {.l = l, .op = op, .tile = access_type(op)};
    t.layout = layout_or_everywhere(l, t.tile);
    find_vectors(&t, first, count);
    if (t.heads.count) find_masks(&t);
    return t;
}

static Type vector_type(const Transfer *t) {
    return vectors_type(
        registers_type(t->tile.elem == ELEM_BOOL ? ELEM_U8 : t->tile.elem, t->length), t->length);
}

static Op *build_transfer(const Transfer *t, Opcode code, Type type, Op *value) {
    Op *args[TRANSFER_OPERANDS] = {[TRANSFER_VALUE] = value};
    (is_buffer_access(t->op) ? address_buffer : address_tensor)(t, args);
    Op *op = build_op(&t->l->b, code, type, opcode_info[code].operands);
    for (int i = 0; i < TRANSFER_OPERANDS; i++) op->args[i] = args[i];
    if (code == OP_READ) op_set_ldmatrix(op, op_ldmatrix(t->op));
    return op_set_width(op_set_memory(op, op_memory(t->op)), vector_type(t).shape[0]);
}

// What the vectors read, with `otherwise` where they did not move.
static Op *read_vectors(const Transfer *t, Op *otherwise) {
    Builder *b = &t->l->b;
    int count = t->heads.count * t->length;
    Type type = vector_type(t);
    type.shape[0] *= t->heads.count;
    Op *values = build_transfer(t, OP_READ, type, NULL);
    values->name = t->op->name;
    values = t->tile.elem == ELEM_BOOL ? build_convert(b, values, ELEM_BOOL)
                                       : build_unpacked(b, values, t->tile.elem);
    Op *masks = for_each_vector(t, build_both(b, t->masks, t->guard));
    if (!otherwise || !masks) return values;
    int *vectors = new_table(b, count);
    for (int i = 0; i < count; i++) vectors[i] = i / t->length;
    masks = build_pick(b, masks, vectors, count);
    return build_select(b, masks, values, build_pick(b, otherwise, t->order, count));
}

static Op *load_registers(Lowerer *l, const Op *op, int first, int count) {
    Builder *b = &l->b;
    Transfer t = plan_transfer(l, op, first, count);
    int total = type_registers(t.tile), moved = t.heads.count * t.length;
    Op *otherwise = mapped(&l->lowered, op->args[ACCESS_VALUE]);
    if (otherwise && !otherwise->type.rank) otherwise = build_fill(b, otherwise, 1);

    // Each register is one of those read, or else comes from after them.
    int *sources = new_table(b, total), part_count = 0;
    for (int r = 0; r < total; r++) sources[r] = moved + (otherwise ? r : 0);
    for (int i = 0; i < moved; i++) sources[t.order[i]] = i;
    bool all_moved = true;
    for (int r = first; r < first + count; r++) all_moved &= sources[r] < moved;

    Op *parts[2];
    if (moved) parts[part_count++] = read_vectors(&t, otherwise);
    if (!all_moved)
        parts[part_count++] = otherwise ? otherwise : build_fill(b, build_zero(b, t.tile.elem), 1);
    Op *values = build_pick(b, build_concat(b, parts, part_count), sources + first, count);
    if (t.tile.rank) return values;
    return build_unary(b, OP_UNIFORM, build_first(b, values));
}

Op *lower_load(Lowerer *l, const Op *op, int first, int count) {
    const SharedLayout *shared = op_memory(op)->layout;
    const Op *read = shared ? as_ldmatrix(l->b.kernel, (Op *)op, shared->inner) : op;
    if (!op_ldmatrix(read) || shared_vector_bytes(shared, VECTOR_BYTES) < VECTOR_BYTES)
        return load_registers(l, op, first, count);
    return without_padding(l, load_registers(l, read, first, count), op->type,
                           register_range(l, first, count), ~0U, build_zero(&l->b, op->type.elem));
}

static void build_copy_to_lds(const Transfer *to) {
    Transfer from = *to;
    from.op = to->op->args[ACCESS_VALUE];
    find_masks(&from);
    Op *source[TRANSFER_OPERANDS] = {0}, *target[TRANSFER_OPERANDS] = {0};
    address_tensor(&from, source);
    address_buffer(to, target);
    Op *copy = build_op(&to->l->b, OP_COPY, type_scalar(ELEM_NONE), COPY_OPERANDS);
    for (int i = 0; i < TRANSFER_OPERANDS; i++) copy->args[i] = source[i];
    copy->args[COPY_OFFSETS] = target[TRANSFER_OFFSETS];
    copy->args[COPY_MASKS] = target[TRANSFER_MASKS];
    op_set_argument(op_set_memory(copy, op_memory(to->op)), op_memory(from.op)->argument);
    op_set_bytes(copy, to->length * elem_bytes(to->tile.elem));
}

// In the order of the vectors.
static Op *moving_registers(const Transfer *t, int operand) {
    Op *values = mapped(&t->l->lowered, t->op->args[operand]);
    if (!values->type.rank) values = build_fill(&t->l->b, values, 1);
    return build_pick(&t->l->b, values, t->order, t->heads.count * t->length);
}

Op *lower_atomic(Lowerer *l, const Op *op) {
    Builder *b = &l->b;
    int total = type_registers(access_type(op));
    Transfer t = plan_transfer(l, op, 0, total);
    Op *zero = build_zero(b, t.tile.elem);
    if (!t.heads.count) return build_fill(b, zero, total);
    Op *values = moving_registers(&t, ACCESS_VALUE);
    Op *expected = op->args[ACCESS_TILE] ? moving_registers(&t, ACCESS_TILE) : NULL;
    Op *parts[2] = {
        op_set_combiner(build_transfer(&t, OP_UPDATE, values->type, values), op_combiner(op))};
    parts[0]->args[UPDATE_EXPECTED] = expected;
    parts[1] = build_fill(b, zero, 1);
    int *sources = new_table(b, total);
    for (int r = 0; r < total; r++) sources[r] = t.heads.count;
    for (int i = 0; i < t.heads.count; i++) sources[t.order[i]] = i;
    return build_pick(b, build_concat(b, parts, t.heads.count < total ? 2 : 1), sources, total);
}

void lower_write(Lowerer *l, const Op *op, int first, int count) {
    Builder *b = &l->b;
    Transfer t = plan_transfer(l, op, first, count);
    if (t.heads.count && op_async(op)) build_copy_to_lds(&t);
    if (!t.heads.count || op_async(op)) return;
    Op *values = moving_registers(&t, ACCESS_VALUE);
    if (t.tile.elem == ELEM_BOOL) values = build_convert(b, values, ELEM_U8);
    values = build_packed(b, values, vectors_type(values->type, t.length));
    build_transfer(&t, op->code == OP_STORE ? OP_WRITE : OP_WRITE_ADD, type_scalar(ELEM_NONE),
                   values);
}
