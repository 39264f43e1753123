#include "ir/verify_op.h"

#include "ir/fragments.h"
#include "ir/verify_groups.h"
#include "support/basics.h"

static bool is_scalar(const Op *op, Elem elem) {
    return op && op->type.rank == 0 && op->type.elem == elem;
}

static bool same_tile(Type a, Type b) {
    return type_same_shape(a, b) && layout_equal(a.layout, b.layout);
}

static bool is_arithmetic(Elem elem) {
    return elem == ELEM_F32 || elem == ELEM_I32 || elem == ELEM_U32 || elem == ELEM_I64;
}

static bool elements_fit(const Op *op) {
    Opcode code = op->code;
    Elem result = op->type.elem, first = op->args[0]->type.elem;
    bool uniform = true;
    for (int i = 0; i < op->arg_count; i++) uniform &= op->args[i]->type.elem == first;
    if (code == OP_SELECT)
        return first == ELEM_BOOL && op->args[1]->type.elem == result &&
               op->args[2]->type.elem == result;
    if (code == OP_CONVERT) return true;
    if (code == OP_TRUNCATE)
        return first == ELEM_F32 &&
               (result == ELEM_F16 || result == ELEM_BF16 || elem_is_integer(result));
    if (code == OP_BITCAST)
        return elem_bytes(first) == elem_bytes(result) && first != ELEM_BOOL && result != ELEM_BOOL;
    if (code == OP_RANDOM) return uniform && first == ELEM_I64 && result == ELEM_F32;
    if (code == OP_PAIRWISE && !is_pairwise(op_combiner(op))) return false;
    if ((code == OP_PAIRWISE || code == OP_PERMUTE) && first != ELEM_U32) return false;
    if (!uniform || result != (op_has(op, TRAIT_COMPARISON) ? ELEM_BOOL : first)) return false;
    bool floats = op_has(op, TRAIT_ON_FLOATS), integers = op_has(op, TRAIT_ON_INTEGERS);
    if (!floats && !integers) return true;
    return first == ELEM_F32    ? floats
           : first == ELEM_BOOL ? op_has(op, TRAIT_ON_BOOLS)
                                : integers && is_arithmetic(first);
}

static const char *check_axes(const Op *op) {
    const Indexing *indexing = op_indexing(op);
    Type moved = access_type(op);
    for (int axis = 0; axis < indexing->rank; axis++) {
        REQUIRE(indexing->tile_axis[axis] < moved.rank, "no such tile axis");
        for (int other = 0; other < axis && indexing->tile_axis[axis] != NO_AXIS; other++)
            REQUIRE(indexing->tile_axis[other] != indexing->tile_axis[axis], "repeats a tile axis");
        REQUIRE(is_power_of_two(indexing->align[axis]), "an alignment is not a power of two");
        REQUIRE(AXIS_ARG(op, axis, AXIS_START), "an axis has no start");
        for (AxisOperand which = AXIS_START; which < AXIS_GATHER; which++)
            REQUIRE(!AXIS_ARG(op, axis, which) || is_scalar(AXIS_ARG(op, axis, which), ELEM_I32),
                    "a start or a bound is not a scalar i32");
        const Op *gather = AXIS_ARG(op, axis, AXIS_GATHER);
        REQUIRE(!gather || type_equal(gather->type, type_with_elem(moved, ELEM_I32)),
                "a gather does not match the tile");
    }
    return NULL;
}

static const char *check_access(const Kernel *kernel, IrStage stage, const Op *op) {
    const Indexing *indexing = op_indexing(op);
    const Memory *memory = op_memory(op);
    REQUIRE(indexing && op->arg_count == ACCESS_AXES + indexing->rank * AXIS_OPERANDS,
            "wrong number of operands");
    const Op *value = op->args[ACCESS_VALUE], *tile = op->args[ACCESS_TILE];
    const Op *guard = op->args[ACCESS_GUARD], *version = op->args[ACCESS_STAGE];
    bool compares = op_combiner(op) == OP_EQ;
    REQUIRE(op_declares(op, ATTRIBUTE_MEMORY) ? memory && !tile == !compares
                                              : tile && tile->type.rank,
            "nothing to index");
    REQUIRE(value || op->code == OP_LOAD || op->code == OP_EXTRACT, "nothing to write");
    Type whole = memory ? memory->type : tile->type, moved = access_type(op);
    if (memory && memory->argument >= 0)
        whole.rank = kernel->arguments.items[memory->argument].rank;
    if (is_tensor_access(op) && whole.elem == ELEM_BOOL && moved.elem == ELEM_U8)
        whole.elem = ELEM_U8;
    REQUIRE(whole.elem == moved.elem && whole.rank == indexing->rank, "indexes another type");
    REQUIRE(!value || type_equal(value->type, moved), "the value has another type");
    REQUIRE(op->code != OP_INSERT ||
                (op->type.elem == whole.elem && type_same_shape(op->type, whole)),
            "changes the tile's type");
    REQUIRE(!compares || type_equal(tile->type, moved), "expects another type");
    REQUIRE(op->code != OP_ATOMIC || (is_atomic_combiner(op_combiner(op)) &&
                                      (!op->type.elem || type_equal(op->type, moved))),
            "wrong combiner or type");
    REQUIRE(!op_is_atomic(op) || is_arithmetic(moved.elem) || moved.elem == ELEM_F16 ||
                moved.elem == ELEM_BF16,
            "cannot add this type");
    REQUIRE(!guard || is_scalar(guard, ELEM_BOOL), "the guard is not a scalar bool");
    REQUIRE(!op_ldmatrix(op), "ldmatrix is chosen by lowering");
    bool is_staged = memory && memory->argument < 0 && stage == IR_STAGED;
    REQUIRE(!version || (is_staged && is_scalar(version, ELEM_I32)), "has a wrong stage");
    REQUIRE(!op_lead(op) || (is_staged && op_lead(op) < memory->versions), "no such version");
    REQUIRE(!op_async(op) ||
                (is_staged && value && value->code == OP_LOAD && is_tensor_access(value)),
            "nothing to copy");
    return check_axes(op);
}

static const char *check_fragments(const Kernel *kernel, const Op *op) {
    const Layout *sum = op->type.layout, *wanted[3];
    product_layouts(kernel->arena, kernel, op, arrangement_of(op), kernel->threads / LANES, wanted);
    bool fits = layout_equal(op->args[0]->type.layout, wanted[0]) &&
                layout_equal(op->args[1]->type.layout, wanted[1]) && layout_equal(sum, wanted[2]);
    return fits ? NULL : "the layouts are not those of the instruction";
}

static const char *check_product(const Kernel *kernel, IrStage stage, const Op *op) {
    Type a = op->args[0]->type, b = op->args[1]->type, c = op->type;
    REQUIRE(a.rank == 2 && b.rank == 2 && c.rank == 2 && a.shape[1] == b.shape[0] &&
                c.shape[0] == a.shape[0] && c.shape[1] == b.shape[1],
            "shapes do not multiply");
    bool floats = elem_is_float(a.elem), mixed = a.elem != b.elem;
    Elem wide = floats ? ELEM_F32 : a.elem == ELEM_I64 ? ELEM_I64 : ELEM_I32;
    REQUIRE(a.elem != ELEM_BOOL && b.elem != ELEM_BOOL && floats == elem_is_float(b.elem) &&
                (!mixed || elem_bytes(a.elem) + elem_bytes(b.elem) == 2) &&
                (c.elem == wide || (floats && elem_bytes(c.elem) == 2 && c.elem == a.elem)),
            "wrong element types");
    REQUIRE(!op->args[2] || type_equal(op->args[2]->type, c), "the addend has another type");
    REQUIRE(op_lane_axis(op) < 2, "no such axis");
    if (stage == IR_SOURCE) return NULL;
    REQUIRE(op_instruction(op) || stage == IR_TILES, "no instruction was chosen");
    REQUIRE(op_instruction(op) == matrix_instruction(kernel->target, a.elem, b.elem, c.elem,
                                                     op_packed(op), a.shape[1]),
            "the instruction is not the one for these operands");
    return c.layout ? check_fragments(kernel, op) : NULL;
}

static const char *check_shape_change(Arena *arena, const Op *op) {
    Type from = op->args[0]->type, to = op->type;
    bool laid_out = from.layout && to.layout;
    REQUIRE(from.elem == to.elem, "changes the element type");
    if (op->code == OP_BROADCAST) {
        REQUIRE(from.rank == 0 || from.rank == to.rank, "changes the rank");
        for (int axis = 0; axis < from.rank; axis++)
            REQUIRE(from.shape[axis] == 1 || from.shape[axis] == to.shape[axis], "shapes differ");
        if (laid_out) to.layout = layout_collapse(arena, to.layout, type_unit_axes(from));
    } else if (op->code == OP_RESHAPE) {
        REQUIRE(type_elements(from) == type_elements(to), "changes the number of elements");
        if (laid_out && layout_equal(layout_reshape(arena, from.layout, from, to), to.layout))
            return NULL;
        if (laid_out) to.layout = layout_reshape(arena, to.layout, to, from);
    } else if (op->code == OP_TRANSPOSE) {
        REQUIRE(from.rank == to.rank && op_axis(op) + 1 < to.rank, "no such axes");
        for (int axis = 0; axis < to.rank; axis++)
            REQUIRE(from.shape[axis] == to.shape[transposed_axis(op, axis)], "shapes differ");
        if (laid_out) to.layout = layout_transpose(arena, to.layout, op_axis(op));
    }
    return !laid_out || layout_equal(from.layout, to.layout) ? NULL : "moves data between threads";
}

static const char *check_reduction(Arena *arena, const Op *op) {
    Type from = op->args[0]->type, to = from;
    Opcode combiner = op_declares(op, ATTRIBUTE_COMBINER) ? op_combiner(op) : OP_ADD;
    REQUIRE(combiner == OP_OR
                ? op->code == OP_COMBINE && from.elem == ELEM_BOOL
                : is_arithmetic(from.elem) &&
                      (combiner == OP_ADD || combiner == OP_MIN || combiner == OP_MAX),
            "wrong combiner or element type");
    REQUIRE(op_axis(op) < from.rank, "no such axis");
    if (op->code == OP_REDUCE || op->code == OP_ARGMAX) to = type_without_axis(from, op_axis(op));
    if (op->code == OP_ARGMAX) to.elem = ELEM_I32;
    if (op->code == OP_COMBINE && op->type.rank && from.shape[0] % op->type.shape[0] == 0)
        to.shape[0] = op->type.shape[0];
    if (op->code == OP_REDUCE_IN_LANE) {
        to.shape[op_axis(op)] = layout_spread(from.layout, LEVEL_WAVE, op_axis(op));
        to.layout = layout_reduce_in_wave(arena, from.layout, op_axis(op));
    }
    return type_equal(to, op->type) ? NULL : "has the wrong type";
}

static const char *check_dot_in_lane(Arena *arena, const Op *op) {
    Type x = op->args[0]->type, y = op->args[1]->type, to = x;
    REQUIRE(same_tile(x, y) && op_axis(op) < x.rank, "operands differ, or lack the axis");
    bool bytes =
        (x.elem == ELEM_I8 || x.elem == ELEM_U8) && (y.elem == ELEM_I8 || y.elem == ELEM_U8);
    REQUIRE(bytes || (x.elem == y.elem && (x.elem == ELEM_F16 || x.elem == ELEM_F32)),
            "wrong element types");
    REQUIRE(layout_extent(x.layout, op_axis(op)) == x.shape[op_axis(op)] &&
                layout_spread(x.layout, LEVEL_REGISTER, op_axis(op)) * elem_bytes(x.elem) % 4 == 0,
            "a lane's terms do not fill whole words");
    to.elem = bytes ? ELEM_I32 : ELEM_F32;
    to.shape[op_axis(op)] = layout_spread(x.layout, LEVEL_WAVE, op_axis(op));
    to.layout = layout_reduce_in_wave(arena, x.layout, op_axis(op));
    return type_equal(to, op->type) ? NULL : "has the wrong type";
}

// Those whose result has another number of registers than each operand.
static bool registers_fit(const Op *op) {
    Type from = op->args[0]->type, to = op->type;
    if (!from.rank || !to.rank || !type_equal(from, op->args[op->arg_count - 1]->type))
        return false;
    int64_t taken = from.shape[0], given = to.shape[0];
    switch (op->code) {
    case OP_PACK_FP8: return from.elem == ELEM_F32 && to.elem == ELEM_U32 && taken == 4 * given;
    case OP_RANDOM_FOUR: return from.elem == ELEM_I64 && to.elem == ELEM_F32 && given == 4 * taken;
    case OP_UNPACK_FP8:
        return from.elem == ELEM_U32 &&
               (to.elem == ELEM_F32 ? given == 4 * taken
                                    : to.elem == ELEM_U32 && given == 2 * taken && !op_e5m2(op));
    default:
        return (from.elem == ELEM_U32 || from.elem == to.elem) && from.elem != ELEM_I32 &&
               (to.elem == ELEM_F32 || to.elem == ELEM_I32) && taken % given == 0;
    }
}

static const char *check_repack(IrStage stage, Type from, Type to) {
    REQUIRE(type_elements(from) * elem_bytes(from.elem) == type_elements(to) * elem_bytes(to.elem),
            "changes the number of bytes");
    if (stage == IR_THREADS) return NULL;
    REQUIRE(from.elem != ELEM_BOOL && to.elem != ELEM_BOOL &&
                elem_bytes(from.elem) != elem_bytes(to.elem),
            "wrong element types");
    return NULL;
}

static const char *check_concat(const Op *op) {
    int64_t count = 0;
    for (int i = 0; i < op->arg_count; i++) {
        REQUIRE(op->args[i]->type.elem == op->type.elem, "changes the element type");
        count += type_elements(op->args[i]->type);
    }
    return op->type.rank && count == op->type.shape[0] ? NULL : "changes the number of elements";
}

static const char *check_stack(Arena *arena, const Op *op) {
    Type piece = op->type;
    int axis = op_axis(op);
    REQUIRE(axis < piece.rank && piece.shape[axis] == op->arg_count,
            "needs an operand for each position");
    piece.shape[axis] = 1;
    if (piece.layout) {
        REQUIRE(layout_spread(piece.layout, LEVEL_REGISTER, axis) ==
                    layout_extent(piece.layout, axis),
                "moves data between threads");
        piece.layout = layout_collapse(arena, piece.layout, 1U << axis);
    }
    for (int i = 0; i < op->arg_count; i++)
        REQUIRE(type_equal(op->args[i]->type, piece), "an operand has another type");
    return NULL;
}

static const char *check_part(Arena *arena, const Op *op) {
    Type whole = op->args[0]->type, part = op->code == OP_PART ? op->type : op->args[1]->type;
    int axis = op_axis(op);
    REQUIRE(op->code == OP_PART || type_equal(whole, op->type), "changes the tile's type");
    REQUIRE(axis < whole.rank && part.rank == whole.rank && part.elem == whole.elem &&
                type_same_shape(type_without_axis(whole, axis), type_without_axis(part, axis)) &&
                op_start(op) >= 0 && op_start(op) <= whole.shape[axis] - part.shape[axis],
            "no such slice");
    return layout_holds_part(arena, whole, part, axis, op_start(op)) ? NULL
                                                                     : "moves data between threads";
}

static const char *check_reordering(const Op *op) {
    Type type = op->args[0]->type;
    int bits = op_set_bits(op) | op_flipped_bits(op);
    REQUIRE(op_axis(op) < type.rank && bits >= 0 && bits / 2 < type.shape[op_axis(op)],
            "no such axis or bits");
    REQUIRE(!type.layout || layout_has_bits_in_wave(type.layout, op_axis(op), bits),
            "moves data between waves");
    if (op->code == OP_ARGSORT) type.elem = ELEM_I32;
    return type_equal(type, op->type) ? NULL : "has the wrong type";
}

static const char *check_transfer(const Op *op) {
    const Op *offsets = op->args[TRANSFER_OFFSETS];
    REQUIRE(op_memory(op), "nothing to address");
    REQUIRE(offsets->type.rank && elem_is_integer(offsets->type.elem), "has wrong offsets");
    for (int i = 0; i < op->arg_count; i++) {
        if (i == TRANSFER_VALUE || !op->args[i]) continue;
        bool is_shared = i == TRANSFER_BASE || i == TRANSFER_GUARD;
        REQUIRE(is_shared ? !op->args[i]->type.rank
                          : type_same_shape(op->args[i]->type, offsets->type),
                "an operand has the wrong shape");
    }
    bool takes_value = op->code == OP_WRITE || op->code == OP_WRITE_ADD || op->code == OP_UPDATE;
    REQUIRE(takes_value == (op->args[TRANSFER_VALUE] != NULL), "has a wrong value");
    Type moved = takes_value ? op->args[TRANSFER_VALUE]->type : op->type;
    REQUIRE(op->code != OP_UPDATE ||
                (is_atomic_combiner(op_combiner(op)) && type_equal(moved, op->type) &&
                 (op_combiner(op) == OP_EQ) == (op->args[UPDATE_EXPECTED] != NULL)),
            "wrong combiner or type");
    REQUIRE(op->code == OP_COPY ||
                type_elements(moved) == type_elements(offsets->type) * op_width(op),
            "needs an offset for each vector");
    return NULL;
}

static const char *check_memory(const Kernel *kernel, IrStage stage, const Op *op) {
    const Memory *memory = op_memory(op);
    if (is_buffer_access(op))
        return stage < IR_STAGED || memory->layout ? NULL : "the buffer has no layout";
    bool is_input = kernel->arguments.items[memory->argument].mode == ARGUMENT_IN;
    return is_input && op_has(op, TRAIT_WRITES) ? "writes to an input" : NULL;
}

static const char *check_type(const Kernel *kernel, IrStage stage, const Op *op) {
    bool counts = op->code == OP_FOR || op->code == OP_FIRST_STAGE || op->code == OP_NEXT_STAGE;
    if (counts) return is_scalar(op, ELEM_I32) ? NULL : "must give a scalar i32";
    bool fetches = op->code == OP_UPDATE || op->code == OP_GROUP_MMA ||
                   (op->code == OP_AWAIT && op->args[0]) ||
                   (op->code == OP_ATOMIC && op->type.elem);
    if (op_has(op, TRAIT_EFFECT) && !fetches)
        return op->type.elem == ELEM_NONE ? NULL : "gives no value";
    REQUIRE(op->type.elem != ELEM_NONE, "has no type");
    for (int axis = 0; axis < op->type.rank; axis++)
        REQUIRE(op->type.shape[axis] > 0, "has an empty axis");
    REQUIRE(stage != IR_THREADS || op->type.rank <= 1, "registers have one axis");
    if (op->type.rank && (stage == IR_LAID_OUT || stage == IR_STAGED))
        return layout_flaw(op->type, kernel->threads / LANES);
    return op->type.layout ? "has a layout" : NULL;
}

static const char *check_meaning(const Kernel *kernel, IrStage stage, const Op *op) {
    if (op_has(op, TRAIT_ELEMENTWISE)) {
        for (int i = 0; i < op->arg_count; i++)
            REQUIRE(same_tile(op->args[i]->type, op->type), "operands differ in shape or layout");
        return elements_fit(op) ? NULL : "wrong element types";
    }
    if (op_declares(op, ATTRIBUTE_INDEXING)) return check_access(kernel, stage, op);
    if (op->code == OP_MATRIX || op->code == OP_BULK_COPY || op->code == OP_GROUP_MMA ||
        op->code == OP_AWAIT)
        return group_op_flaw(kernel, op);
    if (op_declares(op, ATTRIBUTE_MEMORY)) return check_transfer(op);
    if (op_has(op, TRAIT_VIEW)) return check_shape_change(kernel->arena, op);
    Type first = op->code != OP_PRINT && op->arg_count ? op->args[0]->type : op->type;
    switch (op->code) {
    case OP_ARGUMENT: {
        const Argument *argument = &kernel->arguments.items[op_argument(op)];
        return !argument->is_tensor && is_scalar(op, argument->elem) ? NULL : "is no such scalar";
    }
    case OP_SIZE:
    case OP_LANE:
    case OP_WAVE:
    case OP_GRID_INDEX:
    case OP_WORKGROUP:
        REQUIRE(op_axis(op) < COUNT(kernel->grid), "no such axis");
        return is_scalar(op, ELEM_I32) ? NULL : "must give a scalar i32";
    case OP_STRIDE:
        REQUIRE(op_axis(op) < kernel->arguments.items[op_argument(op)].rank, "no such axis");
        return is_scalar(op, ELEM_I64) ? NULL : "must give a scalar i64";
    case OP_IOTA:
    case OP_TABLE:
        REQUIRE(op_axis(op) < op->type.rank, "no such axis");
        return op->type.elem == ELEM_I32 ? NULL : "must give i32";
    case OP_REPACK: return check_repack(stage, first, op->type);
    case OP_REDUCE:
    case OP_ARGMAX:
    case OP_CUMSUM:
    case OP_REDUCE_IN_LANE:
    case OP_ACROSS_LANES:
    case OP_COMBINE: return check_reduction(kernel->arena, op);
    case OP_DOT_IN_LANE: return check_dot_in_lane(kernel->arena, op);
    case OP_DOT:
    case OP_PACK_FP8:
    case OP_UNPACK_FP8:
    case OP_RANDOM_FOUR: return registers_fit(op) ? NULL : "wrong types or numbers of registers";
    case OP_PRODUCT: return check_product(kernel, stage, op);
    case OP_PRINT:
    case OP_LOG_RECORDS: return op_statement(op) < kernel->prints.count ? NULL : "no such message";
    case OP_MMA:
        REQUIRE(op_instruction(op), "no instruction was chosen");
        return type_equal(op->args[2]->type, op->type) ? NULL : "the addend has another type";
    case OP_PIN:
        return first.rank && type_equal(first, op->type) ? NULL : "must keep a tile's type";
    case OP_CARRIED:
    case OP_RESULT:
    case OP_OPAQUE: return type_equal(first, op->type) ? NULL : "differs in type from its operand";
    case OP_FOR:
    case OP_NEXT_STAGE:
        for (int i = 0; i < op->arg_count; i++)
            REQUIRE(is_scalar(op->args[i], ELEM_I32), "an operand is not a scalar i32");
        return NULL;
    case OP_IF: return is_scalar(op->args[0], ELEM_BOOL) ? NULL : "the condition is not a bool";
    case OP_ANY_IN_WAVE:
        return first.rank && first.elem == ELEM_BOOL && is_scalar(op, ELEM_BOOL)
                   ? NULL
                   : "takes a tile of bool, and gives a scalar";
    case OP_RELAYOUT:
        return first.rank && first.elem == op->type.elem && type_same_shape(first, op->type)
                   ? NULL
                   : "must change a tile's layout alone";
    case OP_PICK:
        REQUIRE(first.elem == op->type.elem, "changes the element type");
        for (int i = 0; i < type_elements(op->type); i++)
            REQUIRE(op_table(op)[i] >= 0 && op_table(op)[i] < type_elements(first),
                    "no such register");
        return NULL;
    case OP_CONCAT: return stage == IR_THREADS ? check_concat(op) : check_stack(kernel->arena, op);
    case OP_PART:
    case OP_WITH_PART: return check_part(kernel->arena, op);
    case OP_SORT:
    case OP_ARGSORT:
    case OP_BUTTERFLY: return check_reordering(op);
    default: return NULL;
    }
}

const char *op_flaw(const Kernel *kernel, IrStage stage, const Op *op) {
    const char *flaw = check_type(kernel, stage, op);
    if (!flaw && op_memory(op)) flaw = check_memory(kernel, stage, op);
    REQUIRE(op_lane_mask(op) < LANES && op_lane_bit(op) < LANE_BITS, "no such lane");
    return flaw ? flaw : check_meaning(kernel, stage, op);
}
