// Reading and writing places: loads and stores, gets and sets, extracts and inserts.
#include "frontend/view.h"

#include <math.h>

// How a place's tile moves.
typedef struct {
    Type seen;  // its shape to the author
    Type moved; // without new axes, and in the source's order unless some are gathered
    const ViewAxis *axes[MAX_RANK]; // of `moved`
    // From `moved` to the author's order of the same axes, and back; see build_permuted.
    int to_seen[MAX_RANK], to_moved[MAX_RANK];
} Movement;

bool view_can_move(Checker *c, const View *view) {
    if (view_is_tile(view)) return tile_fits(c, view_type(view));
    fail(c, "this is a view, %s, not a tile", view_describe(c, view));
    const char *slice = NULL;
    for (int axis = view->rank - 1; axis >= 0; axis--)
        if (view->axes[axis].is_range && view->axes[axis].as_slice)
            slice = view->axes[axis].as_slice;
    if (slice)
        help(c, "'..' makes a view; for a tile, write %s", slice);
    else
        help(c,
             "loop over it and take tiles of a fixed size, as in: for i in 0 .. N step 64 { "
             "%s[i +: 64] }",
             view->name ? view->name : "x");
    return false;
}

static Movement plan_movement(const View *view) {
    Movement m = {.seen = view_type(view), .moved.elem = view->elem};
    const ViewAxis *own[MAX_RANK];
    bool gathers = false;
    for (const ViewAxis *axis = view->axes; axis < view->axes + view->rank; axis++) {
        if (axis->source != SOURCE_NEW) own[m.moved.rank++] = axis;
        gathers |= axis->source == SOURCE_GATHERED;
    }
    for (int i = 0; i < m.moved.rank; i++) {
        int place = 0;
        for (int j = 0; j < m.moved.rank; j++)
            place += gathers ? j < i : own[j]->source < own[i]->source;
        m.to_seen[i] = place;
        m.to_moved[place] = i;
        m.axes[place] = own[i];
        m.moved.shape[place] = (int)own[i]->size.constant.i;
    }
    return m;
}

static bool equals(Value value, int number) {
    return is_constant(value) && value.constant.i == number;
}

// The place is all of a variable or a tile, element for element.
static bool is_everything(const View *view, const Movement *m) {
    Type whole = view->variable ? view->variable->type : view->tile->type;
    if (!type_same_shape(whole, m->moved)) return false;
    for (int axis = 0; axis < m->moved.rank; axis++) {
        const SourceAxis *source = &view->sources[axis];
        if (m->axes[axis]->source != axis || !equals(source->start, 0) || !equals(source->low, 0) ||
            !equals(source->high, whole.shape[axis]))
            return false;
    }
    return true;
}

static int gathered_size(const SourceAxis *source, const ViewAxis *axis) {
    int place = axis->tag - source->first_tag;
    bool is_own =
        axis->source == SOURCE_GATHERED && place >= 0 && place < source->gather->type.rank;
    return is_own ? source->gather->type.shape[place] : 1;
}

Op *gather_in_view(Checker *c, const View *view, const SourceAxis *source) {
    Type shape = view_type(view);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.shape[axis] = gathered_size(source, &view->axes[axis]);
    return build_reshape(&c->b, source->gather, shape);
}

static Op *spread_gather(Checker *c, const SourceAxis *source, const Movement *m) {
    Type shape = m->moved;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.shape[axis] = gathered_size(source, m->axes[axis]);
    return build_broadcast(&c->b, build_reshape(&c->b, source->gather, shape), m->moved);
}

static Op *bound_op(Checker *c, Value bound) {
    return value_op(c, to_index(c, bound, "an index"));
}

static Op *emit_access(Checker *c, Opcode code, const View *view, const Movement *m, Op *tile,
                       Op *value) {
    Op *operands[MAX_RANK][AXIS_OPERANDS] = {{0}};
    for (int axis = 0; axis < view->source_rank; axis++) {
        const SourceAxis *source = &view->sources[axis];
        operands[axis][AXIS_START] = bound_op(c, source->start);
        operands[axis][AXIS_LOW] = bound_op(c, source->low);
        operands[axis][AXIS_HIGH] = bound_op(c, source->high);
        if (source->gather) operands[axis][AXIS_GATHER] = spread_gather(c, source, m);
    }
    Type type = !value ? m->moved : tile ? tile->type : type_scalar(ELEM_NONE);
    Op *op = build_access(&c->b, code, type, view->memory, view->source_rank);
    op->args[ACCESS_VALUE] = value;
    op->args[ACCESS_TILE] = tile;
    for (int axis = 0; axis < view->source_rank; axis++)
        for (int which = 0; which < AXIS_OPERANDS; which++)
            AXIS_ARG(op, axis, which) = operands[axis][which];
    for (int axis = 0; axis < m->moved.rank; axis++)
        if (m->axes[axis]->source >= 0) op_indexing(op)->tile_axis[m->axes[axis]->source] = axis;
    return op;
}

static Value as_seen(Checker *c, const Movement *m, Op *moved) {
    return op_value(build_reshape(&c->b, build_permuted(&c->b, moved, m->to_seen), m->seen));
}

// A gather moves single elements, and takes a tile through LDS. With a short step it is better to
// read the neighbours too, in vectors or from registers. No one may be writing to those.
static bool reads_neighbours(const View *view, int source) {
    int step = view->sources[source].step;
    if (step < 2 || step > FEW_LINES || view->rank == MAX_RANK ||
        type_elements(view_type(view)) * step > MAX_TILE_ELEMENTS)
        return false;
    if (!view->memory) return is_constant(view->sources[source].start);
    return !view->is_writable && source == view->source_rank - 1;
}

static Value read_with_neighbours(Checker *c, const View *view, int source) {
    View *dense = view_copy(c, view);
    SourceAxis *own = &dense->sources[source];
    Type seen = view_type(view);
    int axis = 0, step = own->step, offset = 0;
    while (view->axes[axis].source != SOURCE_GATHERED || view->axes[axis].tag != own->first_tag)
        axis++;
    if (is_constant(own->start)) offset = (int)(own->start.constant.i % step + step) % step;
    own->start = combine_indices(c, OPERATOR_SUB, own->start, integer_literal(offset));
    own->gather = NULL;
    own->step = 0;
    dense->axes[axis] =
        (ViewAxis){.source = source, .size = integer_literal((int64_t)seen.shape[axis] * step)};
    Value all = view_read(c, dense);
    if (is_error(all)) return all;
    Op *groups =
        build_reshape(&c->b, all.op, type_split_axis(all.op->type, axis, seen.shape[axis]));
    return op_value(build_reshape(&c->b, tile_part(c, groups, axis + 1, offset, 1), seen));
}

Value view_read(Checker *c, const View *view) {
    if (!view_can_move(c, view)) return ERROR_VALUE;
    if (view->recast) return recast_read(c, view);
    for (int source = 0; source < view->source_rank; source++)
        if (reads_neighbours(view, source)) return read_with_neighbours(c, view, source);
    Movement m = plan_movement(view);
    Op *x = view->variable ? build_get(&c->b, view->variable) : view->tile;
    if (!x || !is_everything(view, &m))
        x = emit_access(c, x ? OP_EXTRACT : OP_LOAD, view, &m, x, NULL);
    return as_seen(c, &m, x);
}

// `value` in the type and shape that moves; NULL after an error.
static Op *prepare(Checker *c, const Movement *m, Value value) {
    if (is_error(value)) return NULL;
    bool fills = value_type(value).rank == 0;
    value = coerce(c, value, fills ? m->moved : m->seen);
    if (is_error(value)) return NULL;
    if (fills) return value_op(c, value);
    Type turned = m->moved;
    for (int axis = 0; axis < turned.rank; axis++)
        turned.shape[axis] = m->moved.shape[m->to_seen[axis]];
    return build_permuted(&c->b, build_reshape(&c->b, value.op, turned), m->to_moved);
}

void warn_of_lost_fraction(Checker *c, const View *view, Operator op, Value value) {
    if (is_error(value) || !elem_is_integer(view->elem) || !elem_is_float(value_type(value).elem))
        return;
    if (is_constant(value) && value.constant.f == floor(value.constant.f) && op != OPERATOR_DIV)
        return;
    const char *name = view->name ? view->name : "x", *type = elem_name(view->elem);
    warn(c, "'%s' is %s, so this loses the fraction", name, type);
    if (view->has_inferred_type)
        help(c, "give it a float's value, as in: var %s = 0.0; or convert with %s(...)", name,
             type);
    else
        help(c, "declare '%s' as f32, or convert with %s(...)", name, type);
}

void view_write(Checker *c, const View *view, Operator op, Value value) {
    if (!view_can_move(c, view)) return;
    Movement m = plan_movement(view);
    bool is_arithmetic =
        op == OPERATOR_ADD || op == OPERATOR_SUB || op == OPERATOR_MUL || op == OPERATOR_DIV;
    if (is_arithmetic || (op == OPERATOR_NONE && view->has_inferred_type))
        warn_of_lost_fraction(c, view, op, value);
    if (op != OPERATOR_NONE) value = apply_binary(c, op, view_read(c, view), value);
    if (view->recast) {
        value = coerce(c, value, m.seen);
        if (!is_error(value)) recast_write(c, view, value_op(c, value));
        return;
    }
    Op *x = prepare(c, &m, value);
    if (!x) return;
    if (view->memory) {
        emit_access(c, OP_STORE, view, &m, NULL, x);
        return;
    }
    if (!is_everything(view, &m))
        x = emit_access(c, OP_INSERT, view, &m, build_get(&c->b, view->variable), x);
    build_set(&c->b, view->variable, x);
}

Value view_update(Checker *c, const View *view, Opcode combiner, Value expected, Value value,
                  bool fetches) {
    Movement m = plan_movement(view);
    // The old values go through a buffer, which needs an axis.
    Type moved = fetches && !m.moved.rank ? type_flattened(m.moved) : m.moved;
    Op *x = prepare(c, &m, value), *compared = expected.kind ? prepare(c, &m, expected) : NULL;
    if (!x || (expected.kind && !compared)) return ERROR_VALUE;
    x = build_reshape(&c->b, x, moved);
    if (compared) compared = build_reshape(&c->b, compared, moved);
    Opcode code = combiner == OP_ADD && !fetches ? OP_ATOMIC_ADD : OP_ATOMIC;
    Op *op = emit_access(c, code, view, &m, compared, x);
    if (code == OP_ATOMIC) op_set_combiner(op, combiner);
    op->type = fetches ? moved : type_scalar(ELEM_NONE);
    return fetches ? as_seen(c, &m, build_reshape(&c->b, op, m.moved)) : no_results(c);
}

const View *check_target(Checker *c, const Expr *expr) {
    Value target = check_place(c, expr);
    const View *view = target.kind == VALUE_PLACE ? target.view : NULL;
    if (view && view->is_writable) return view;
    if (is_error(target)) return NULL;
    const Symbol *root = expr_root(expr);
    if (view && view->memory) {
        fail_at(c, expr->span, "cannot write to '%s': it is an input", view->name);
        help(c, "mark the argument 'out' or 'inout'");
    } else if (target.kind == VALUE_NONE && target.text) {
        fail_at(c, expr->span, "cannot write to %s", describe(c, target));
    } else if (root) {
        fail_at(c, expr->span, "cannot assign to '%s': it is a value, which never changes",
                root->text);
        help(c, "declare a 'var' for what changes, or write to a tensor or a view of one");
    } else {
        fail_at(c, expr->span, "cannot assign to this: it is not a variable or a tensor");
    }
    return NULL;
}
