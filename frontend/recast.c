// bitcast, of a tile or of a view.
//
// A tile of a bitcast view moves as elements of the type that is stored, so any strides and any
// alignment will do. The passes merge neighbouring bytes into words where they can.
#include "frontend/builtins.h"

// Of the operations that are followed back to find a start's alignment.
enum { DEEPEST = 8 };

// An integer literal is a pattern of bits of the width asked for.
static Value literal_bits(Checker *c, Value literal, Elem to) {
    int bits = 8 * elem_bytes(to);
    int64_t pattern = literal.constant.i;
    if (bits < 64 && (pattern < -(1LL << (bits - 1)) || pattern >= 1LL << bits))
        return fail(c, "%lld does not fit the %d bits of %s", (long long)pattern, bits,
                    elem_name(to));
    return (Value){VALUE_CONSTANT, to, false, .constant = scalar_from_bits(to, (uint64_t)pattern)};
}

static Value refuse_size(Checker *c, Value x, Elem to, int64_t bytes) {
    return fail(c, "cannot bitcast %s to %s: %lld bytes on the last axis are no multiple of %d",
                describe(c, x), elem_name(to), (long long)bytes, elem_bytes(to));
}

static Value recast_tile(Checker *c, Value x, Elem to) {
    Type type = value_type(x);
    if (is_error(x) || type.elem == to) return convert(c, x, to);
    if (elem_bytes(type.elem) == elem_bytes(to)) return elementwise(c, OP_BITCAST, to, 1, &x);
    if (type.rank == 0) type = type_flattened(type);
    Type result = type_with_elem(type, to);
    int bytes = type.shape[type.rank - 1] * elem_bytes(type.elem);
    if (bytes % elem_bytes(to)) return refuse_size(c, x, to, bytes);
    result.shape[type.rank - 1] = bytes / elem_bytes(to);
    if (!tile_fits(c, result)) return ERROR_VALUE;
    Op *tile = build_reshape(&c->b, value_op(c, x), type);
    return op_value(build(&c->b, OP_REPACK, result, tile, NULL, NULL));
}

// ---- Views

static Value with(Checker *c, Operator op, Value x, int number) {
    bool scales = op == OPERATOR_MUL || op == OPERATOR_DIV;
    return scales && number == 1 ? x : combine_indices(c, op, x, integer_literal(number));
}

// A count of `from`'s elements as one of `to`'s, rounded down.
static Value rescaled(Checker *c, Value count, Elem from, Elem to) {
    int have = elem_bytes(from), want = elem_bytes(to);
    return have >= want ? with(c, OPERATOR_MUL, count, have / want)
                        : with(c, OPERATOR_DIV, count, want / have);
}

static Value recast_view(Checker *c, const View *view, Elem to) {
    ViewAxis last = view->axes[view->rank - 1];
    if (last.source < 0)
        return fail(c, "cannot bitcast the view %s: its last axis is gathered, strided or new",
                    view_describe(c, view));
    int have = elem_bytes(view->elem), want = elem_bytes(to);
    if (is_constant(last.size) && last.size.constant.i * have % want)
        return refuse_size(c, place_value(view), to, last.size.constant.i * have);
    View *stored = view_copy(c, view), *result = view_copy(c, view);
    if (last.is_unclipped) clip_to_slice(c, &last, &stored->sources[last.source]);
    Value size = last.size, zero = integer_literal(0);
    // A last element that is cut short counts.
    if (want > have)
        size =
            with(c, OPERATOR_ADD, rescaled(c, with(c, OPERATOR_SUB, size, 1), view->elem, to), 1);
    if (want < have)
        size = rescaled(c, with(c, OPERATOR_MIN, size, INT32_MAX / (have / want)), view->elem, to);
    if (is_error(size)) return size;
    // Both keep the new size, which tells later whether a bound has moved.
    stored->axes[view->rank - 1].size = size;
    result->axes[view->rank - 1] =
        (ViewAxis){.source = last.source, .size = size, .is_range = last.is_range};
    result->sources[last.source] = (SourceAxis){.start = zero, .low = zero, .high = size};
    result->elem = to;
    result->recast = stored;
    result->is_indexed = true;
    return place_value(result);
}

Value builtin_bitcast(Checker *c, Opcode code, const Expr *const *arguments) {
    (void)code;
    Value x = check_place(c, arguments[0]);
    const View *view = x.kind == VALUE_PLACE ? x.view : NULL;
    bool is_tensor =
        view && view->rank && view->memory && view->memory->argument >= 0 && !view->is_indexed;
    if (view && view_is_tile(view) && !is_tensor) view = NULL;
    if (!view) x = to_number(c, x);
    Elem to, from = view ? view->elem : value_type(x).elem;
    if (!to_elem(c, check_value(c, arguments[1]), &to) || is_error(x)) return ERROR_VALUE;
    if (from == ELEM_BOOL || to == ELEM_BOOL) return fail(c, "a bool has no bits to cast");
    if (view) return recast_view(c, view, to);
    return x.is_literal && !elem_is_float(from) ? literal_bits(c, x, to) : recast_tile(c, x, to);
}

// ---- Their tiles

static int recast_source(const View *view) {
    return view->recast->axes[view->recast->rank - 1].source;
}

// The view's axis that runs along that source; its rank if there is none.
static int recast_axis(const View *view) {
    int axis = 0;
    while (axis < view->rank && view->axes[axis].source != recast_source(view)) axis++;
    return axis;
}

static bool has_first_low(const View *view) {
    Value low = view->sources[recast_source(view)].low;
    return is_constant(low) && low.constant.i == 0;
}

static bool has_first_high(const View *view) {
    Value high = view->sources[recast_source(view)].high;
    Value size = view->recast->axes[view->recast->rank - 1].size;
    return high.kind == size.kind &&
           (is_constant(high) ? high.constant.i == size.constant.i : high.op == size.op);
}

static bool op_is_multiple(const Op *op, int factor, int depth) {
    if (op->code == OP_CONST) return op_constant(op).i % factor == 0;
    if (depth == DEEPEST || op->type.elem != ELEM_I32) return false;
    bool adds =
        op->code == OP_ADD || op->code == OP_SUB || op->code == OP_MIN || op->code == OP_MAX;
    if (!adds && op->code != OP_MUL && op->code != OP_FOR) return false;
    bool first = op_is_multiple(op->args[0], factor, depth + 1);
    bool second = op_is_multiple(op->args[op->arg_count - 1], factor, depth + 1);
    return op->code == OP_MUL ? first || second : first && second;
}

static bool is_multiple(Value x, int factor) {
    return x.kind == VALUE_OP ? op_is_multiple(x.op, factor, 0) : x.constant.i % factor == 0;
}

// Is its tile made of whole stored elements?
static bool is_whole(const View *view) {
    int parts = elem_bytes(view->recast->elem) / elem_bytes(view->elem), axis = recast_axis(view);
    const SourceAxis *own = &view->sources[recast_source(view)];
    return parts <= 1 || (axis < view->rank && is_multiple(view->axes[axis].size, parts) &&
                          is_multiple(own->start, parts) && is_multiple(own->low, parts) &&
                          (has_first_high(view) || is_multiple(own->high, parts)));
}

// The same indices on the stored view, but none yet on the source that was rescaled.
static View *unwrapped(Checker *c, const View *view) {
    View *stored = view_copy(c, view);
    stored->elem = view->recast->elem;
    stored->recast = view->recast->recast;
    stored->sources[recast_source(view)] = view->recast->sources[recast_source(view)];
    return stored;
}

// Where the whole axis could be a tile, no index wraps into range, just as in that tile.
static Value stored_distance(Checker *c, const View *view, Value distance) {
    enum { FAR = 1 << 26 };
    Value size = view->recast->axes[view->recast->rank - 1].size;
    if (elem_bytes(view->elem) > elem_bytes(view->recast->elem) && is_constant(size) &&
        size.constant.i <= MAX_TILE_ELEMENTS)
        distance = with(c, OPERATOR_MAX, with(c, OPERATOR_MIN, distance, FAR), -FAR);
    return rescaled(c, distance, view->elem, view->recast->elem);
}

static Value stored_position(Checker *c, const View *view, Value position) {
    Value origin = view->recast->sources[recast_source(view)].start;
    return combine_indices(c, OPERATOR_ADD, origin, stored_distance(c, view, position));
}

// The stored elements of one that is_whole, with those that make up its own along the last axis.
// `order` takes its axes to that order; an index that leaves no axis there adds one. NULL after an
// error.
static const View *stored_tile(Checker *c, const View *view, int *order) {
    View *stored = unwrapped(c, view);
    const SourceAxis *own = &view->sources[recast_source(view)];
    SourceAxis *source = &stored->sources[recast_source(view)];
    source->start = stored_position(c, view, own->start);
    if (!has_first_low(view))
        source->low =
            combine_indices(c, OPERATOR_MAX, source->low, stored_position(c, view, own->low));
    if (!has_first_high(view))
        source->high =
            combine_indices(c, OPERATOR_MIN, source->high, stored_position(c, view, own->high));
    Value gather = own->gather ? stored_distance(c, view, op_value(own->gather)) : (Value){0};
    if (is_error(gather) || c->stopped) return NULL;
    source->gather = gather.op;
    source->first_tag = own->first_tag;

    int axis = recast_axis(view);
    for (int i = 0; i < view->rank; i++) {
        order[i] = i < axis ? i : i + 1 < view->rank ? i + 1 : axis;
        stored->axes[i] = view->axes[order[i]];
    }
    if (elem_bytes(view->elem) == elem_bytes(stored->elem)) return stored;
    if (axis == MAX_RANK) {
        fail(c, "with an axis for its bytes, this is over the limit of %d axes", MAX_RANK);
        return NULL;
    }
    if (axis == view->rank)
        stored->axes[stored->rank++] =
            (ViewAxis){.source = recast_source(view), .size = integer_literal(1)};
    Value *size = &stored->axes[stored->rank - 1].size;
    *size = rescaled(c, *size, view->elem, stored->elem);
    return stored;
}

// Each element gathers the stored one that holds it, and shifts its own bits down.
static Value read_parts(Checker *c, const View *view) {
    View *stored = unwrapped(c, view);
    SourceAxis own = view->sources[recast_source(view)],
               *source = &stored->sources[recast_source(view)];
    int axis = recast_axis(view), parts = elem_bytes(stored->elem) / elem_bytes(view->elem);
    if (axis < view->rank) {
        Type line = {.elem = ELEM_I32, .rank = 1, .shape = {view_type(view).shape[axis]}};
        own.gather = build_iota(&c->b, line, 0);
        own.first_tag = stored->axes[axis].tag = stored->tag_count++;
        stored->axes[axis].source = SOURCE_GATHERED;
    }
    Value at =
        own.gather ? combine_indices(c, OPERATOR_ADD, own.start, op_value(own.gather)) : own.start;
    Value above = apply_binary(c, OPERATOR_LE, own.low, at);
    Value inside =
        apply_binary(c, OPERATOR_BOTH, above, apply_binary(c, OPERATOR_LT, at, own.high));
    Value holder = apply_select(c, inside, with(c, OPERATOR_DIV, at, parts), integer_literal(-1));
    Value shift =
        with(c, OPERATOR_MUL, with(c, OPERATOR_MOD, at, parts), 8 * elem_bytes(view->elem));
    if (c->stopped) return ERROR_VALUE;
    if (own.gather) {
        source->gather = holder.op;
        source->first_tag = own.first_tag;
        own.gather = shift.op;
        shift = op_value(gather_in_view(c, stored, &own));
    } else {
        source->start = combine_indices(c, OPERATOR_ADD, source->start, holder);
    }
    Value bits = recast_tile(c, view_read(c, stored), elem_of_bits(stored->elem));
    bits = convert(c, apply_binary(c, OPERATOR_SHR, bits, shift), elem_of_bits(view->elem));
    return recast_tile(c, bits, view->elem);
}

Value recast_read(Checker *c, const View *view) {
    if (!is_whole(view)) return read_parts(c, view);
    int order[MAX_RANK], back[MAX_RANK] = {0};
    const View *stored = stored_tile(c, view, order);
    Value x = stored ? recast_tile(c, view_read(c, stored), view->elem) : ERROR_VALUE;
    if (is_error(x)) return x;
    if (stored->rank > view->rank) return op_value(build_reshape(&c->b, x.op, view_type(view)));
    for (int axis = 0; axis < view->rank; axis++) back[order[axis]] = axis;
    return op_value(build_permuted(&c->b, x.op, back));
}

void recast_write(Checker *c, const View *view, Op *value) {
    if (!is_whole(view)) {
        int parts = elem_bytes(view->recast->elem) / elem_bytes(view->elem);
        fail(c, "this may write only a part of one of the %s elements of '%s'",
             elem_name(view->recast->elem), view->name);
        help(c, "write a slice whose start and size are plainly multiples of %d", parts);
        return;
    }
    int order[MAX_RANK];
    const View *stored = stored_tile(c, view, order);
    if (!stored) return;
    value = build_permuted(&c->b, value, order);
    Type shape = value->type;
    if (stored->rank > view->rank) shape.shape[shape.rank++] = 1;
    view_write(c, stored, OPERATOR_NONE,
               recast_tile(c, op_value(build_reshape(&c->b, value, shape)), stored->elem));
}
