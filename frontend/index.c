// `x[...]`: narrowing a place, picking from a list, or giving a type its shape.
#include "frontend/view.h"

#include <limits.h>
#include <string.h>

typedef enum { POSITION, GATHER, SLICE, STRIDED, WHOLE, RANGE, NEW_AXIS, OMITTED } IndexKind;

typedef struct {
    IndexKind kind;
    Span span;
    Value first, second; // VALUE_UNSET for a range's missing end
    Value step;
    const char *as_slice;
} Index;

static bool is_zero(Value value) {
    return is_constant(value) && value.constant.i == 0;
}

Value combine_indices(Checker *c, Operator op, Value a, Value b) {
    if ((op == OPERATOR_ADD || op == OPERATOR_SUB) && is_zero(b)) return a;
    if (op == OPERATOR_ADD && is_zero(a)) return b;
    if ((op == OPERATOR_MIN || op == OPERATOR_MAX) && a.kind == VALUE_OP && b.kind == VALUE_OP &&
        a.op == b.op)
        return a;
    return to_index(c, apply_binary(c, op, a, b), "an index");
}

static Value check_end(Checker *c, const Expr *end, const char *what) {
    if (!end) return (Value){0};
    Value value = check_number(c, end);
    c->b.span = end->span;
    return to_scalar_index(c, value, what);
}

// `0 .. 512` and `k .. k + 64` have sizes that are known at compile time. NULL for any other range.
static const char *spell_as_slice(Checker *c, const Expr *range, const Index *index) {
    const Expr *end = range->right;
    if (!end) return NULL;
    const char *start = range->left ? span_excerpt(c->scratch, range->left->span) : "0",
               *size = NULL;
    if (end->kind == EXPR_BINARY && end->op == OPERATOR_ADD &&
        strcmp(start, span_excerpt(c->scratch, end->left->span)) == 0)
        size = span_excerpt(c->scratch, end->right->span);
    else if (is_constant(index->second) && (!range->left || is_zero(index->first)))
        size = span_excerpt(c->scratch, end->span);
    else if (is_constant(index->second) && is_constant(index->first) &&
             index->second.constant.i > index->first.constant.i)
        size = arena_printf(c->scratch, "%lld",
                            (long long)(index->second.constant.i - index->first.constant.i));
    return size ? arena_printf(c->scratch, "%s +: %s", start, size) : NULL;
}

static bool check_one_index(Checker *c, const Expr *expr, Index *index) {
    *index = (Index){.span = expr->span, .kind = WHOLE};
    if (expr->kind == EXPR_SLICE) {
        int size = 0;
        index->kind = SLICE;
        index->first = check_end(c, expr->left, "the start of a slice");
        if (!check_integer(c, expr->right, "the size after '+:'", 1, INT_MAX, &size)) return false;
        index->second = integer_literal(size);
        index->step = check_end(c, expr->right->next, "a step");
        if (index->step.kind && !(is_constant(index->step) && index->step.constant.i == 1))
            index->kind = STRIDED;
        if (index->kind == STRIDED &&
            !tile_fits(c, (Type){.elem = ELEM_I32, .rank = 1, .shape = {size}}))
            return false;
    } else if (expr->kind == EXPR_RANGE) {
        index->kind = RANGE;
        index->first = check_end(c, expr->left, "the start of a view");
        index->second = check_end(c, expr->right, "the end of a view");
        index->as_slice = spell_as_slice(c, expr, index);
    } else if (expr->kind != EXPR_WHOLE) {
        Value value = check_value(c, expr);
        index->kind = NEW_AXIS;
        if (value.kind == VALUE_NONE && !value.text) return true;
        c->b.span = expr->span;
        index->first = to_index(c, value, "an index");
        index->kind = value_type(index->first).rank ? GATHER : POSITION;
    }
    return !is_error(index->first) && !is_error(index->second) && !is_error(index->step);
}

void clip_to_slice(Checker *c, const ViewAxis *axis, SourceAxis *source) {
    Value end = combine_indices(c, OPERATOR_ADD, source->start, axis->size);
    source->low = combine_indices(c, OPERATOR_MAX, source->low, source->start);
    source->high = combine_indices(c, OPERATOR_MIN, source->high, end);
}

// Before a slice is indexed again, what lies outside it must be put out of range.
static void clip(Checker *c, const ViewAxis *axis, const Index *index, SourceAxis *source) {
    if (!axis->is_unclipped) return;
    if ((index->kind == POSITION || index->kind == SLICE) && is_constant(index->first)) {
        int64_t first = index->first.constant.i;
        int64_t count = index->kind == SLICE ? index->second.constant.i : 1;
        if (first >= 0 && first + count <= axis->size.constant.i) return;
    }
    clip_to_slice(c, axis, source);
}

// Ends past the parent's size are cut first, so that adding the parent's start cannot wrap.
static ViewAxis narrow_to_range(Checker *c, ViewAxis axis, const Index *index, SourceAxis *source) {
    Value zero = integer_literal(0);
    Value first = index->first.kind ? index->first : zero;
    Value end =
        index->second.kind ? combine_indices(c, OPERATOR_MIN, index->second, axis.size) : axis.size;
    bool starts_at_zero = is_zero(source->start);
    if (!starts_at_zero && !is_zero(first))
        first = combine_indices(c, OPERATOR_MIN, first, axis.size);
    Value high = combine_indices(c, OPERATOR_ADD, source->start, end);
    bool is_whole = starts_at_zero && !axis.is_unclipped && axis.size.kind == VALUE_OP &&
                    source->high.kind == VALUE_OP && axis.size.op == source->high.op;
    source->high = is_whole ? high : combine_indices(c, OPERATOR_MIN, source->high, high);
    source->start = combine_indices(c, OPERATOR_ADD, source->start, first);
    source->low = combine_indices(c, OPERATOR_MAX, source->low, source->start);
    Value size =
        combine_indices(c, OPERATOR_SUB, combine_indices(c, OPERATOR_MAX, end, first), first);
    return (ViewAxis){
        .source = axis.source, .size = size, .is_range = true, .as_slice = index->as_slice};
}

static bool add_axis(Checker *c, View *view, ViewAxis axis) {
    if (view->rank == MAX_RANK) {
        fail(c, "the result would have more than the limit of %d axes", MAX_RANK);
        return false;
    }
    view->axes[view->rank++] = axis;
    return true;
}

static bool add_gathered_axes(Checker *c, View *view, Type gathered) {
    for (int axis = 0; axis < gathered.rank; axis++) {
        ViewAxis added = {.source = SOURCE_GATHERED,
                          .tag = view->tag_count++,
                          .size = integer_literal(gathered.shape[axis])};
        if (!add_axis(c, view, added)) return false;
    }
    return true;
}

// It is a gather that broadcasts with no other.
static bool add_strided_axis(Checker *c, View *view, const Index *index, SourceAxis *source) {
    Type line = {.elem = ELEM_I32, .rank = 1, .shape = {(int)index->second.constant.i}};
    Op *positions = build_iota(&c->b, line, 0);
    source->start = combine_indices(c, OPERATOR_ADD, source->start, index->first);
    source->gather = build_binary(&c->b, OP_MUL, positions, value_op(c, index->step));
    source->step = is_constant(index->step) ? (int)index->step.constant.i : 0;
    source->first_tag = view->tag_count;
    return add_gathered_axes(c, view, line);
}

// `indices` has one entry for each of the parent's axes, apart from the new ones.
static Value narrow(Checker *c, const View *parent, const Index *indices, int count) {
    Type gathered = {0};
    for (const Index *index = indices; index < indices + count; index++)
        if (index->kind == GATHER && !common_shape(c, gathered, index->first.op->type, &gathered))
            return ERROR_VALUE;

    View *view = view_copy(c, parent);
    view->rank = 0;
    view->is_indexed = true;
    const ViewAxis *next = parent->axes;
    int tags_end = 0; // of the gathered axes, once they are added
    for (const Index *index = indices; index < indices + count; index++) {
        ViewAxis axis = {.source = SOURCE_NEW, .size = integer_literal(1)};
        if (index->kind != NEW_AXIS) axis = *next++;
        if (index->kind == WHOLE && is_constant(axis.size)) axis.is_range = false;
        if (index->kind == NEW_AXIS || index->kind == WHOLE || index->kind == OMITTED) {
            if (!add_axis(c, view, axis)) return ERROR_VALUE;
            continue;
        }
        SourceAxis *source = &view->sources[axis.source];
        clip(c, &axis, index, source);
        bool added = true;
        if (index->kind == GATHER) {
            if (!tags_end) {
                added = add_gathered_axes(c, view, gathered);
                tags_end = view->tag_count;
            }
            source->gather = index->first.op;
            source->first_tag = tags_end - source->gather->type.rank;
        } else if (index->kind == STRIDED) {
            added = add_strided_axis(c, view, index, source);
        } else if (index->kind == RANGE) {
            added = add_axis(c, view, narrow_to_range(c, axis, index, source));
        } else {
            source->start = combine_indices(c, OPERATOR_ADD, source->start, index->first);
            ViewAxis slice = {.source = axis.source, .size = index->second, .is_unclipped = true};
            if (index->kind == SLICE) added = add_axis(c, view, slice);
        }
        if (!added) return ERROR_VALUE;
    }
    return place_value(view);
}

// A new or a gathered axis runs along no source axis, so only what was read can be narrowed there.
static const Index *needs_reading(const View *view, const Index *indices, int count) {
    const ViewAxis *axis = view->axes;
    for (const Index *index = indices; index < indices + count; index++) {
        if (index->kind == NEW_AXIS) continue;
        if (axis++->source < 0 && index->kind != WHOLE && index->kind != OMITTED) return index;
    }
    return NULL;
}

static Value index_place(Checker *c, Value base, const Expr *expr) {
    int count = 0, used = 0;
    if (expr_count(expr->right) > 2 * MAX_RANK) return fail(c, "too many indices");
    Index *indices = NEW_ARRAY(c->scratch, Index, expr_count(expr->right) + MAX_RANK);
    bool checked = !is_error(base);
    for (const Expr *index = expr->right; index; index = index->next) {
        checked &= check_one_index(c, index, &indices[count]);
        used += indices[count++].kind != NEW_AXIS;
    }
    c->b.span = expr->span;
    if (!checked) return ERROR_VALUE;
    const View *view = base.view;
    if (used > view->rank)
        return fail(c, "%d %s for '%s', which is %s and has %d %s", used,
                    used == 1 ? "index" : "indices", span_excerpt(c->scratch, expr->left->span),
                    view_describe(c, view), view->rank, view->rank == 1 ? "axis" : "axes");
    for (; used < view->rank; used++) indices[count++].kind = OMITTED;

    const Index *blocked = needs_reading(view, indices, count);
    if (blocked && !view_is_tile(view))
        return fail_at(c, blocked->span, "a view's gathered, strided or new axis takes only ':'");
    if (blocked) {
        Value tile = view_read(c, view);
        if (is_error(tile)) return tile;
        view = place_of_tile(c, tile.op).view;
    }
    return narrow(c, view, indices, count);
}

static Value shape_type(Checker *c, Type type, const Expr *sizes) {
    if (type.rank) return fail(c, "%s already has a shape", type_string(c->scratch, type));
    if (expr_count(sizes) > MAX_RANK) return fail(c, "over the limit of %d axes", MAX_RANK);
    bool checked = true;
    for (const Expr *size = sizes; size; size = size->next)
        checked &= check_integer(c, size, "a tile's size", 1, INT_MAX, &type.shape[type.rank++]);
    return checked && tile_fits(c, type) ? type_value(c, type) : ERROR_VALUE;
}

// A table that is looked up at run time becomes a chain of selects, which needs no memory.
static Value look_up(Checker *c, const List *list, Value position) {
    Value result = integer_literal(0);
    for (int i = 0; i < list->count && !is_error(result); i++) {
        Value item = to_number(c, list->items[i]);
        if (i == 0) result = convert(c, result, value_type(item).elem);
        Value is_here = apply_binary(c, OPERATOR_EQ, position, integer_literal(i));
        result = apply_select(c, is_here, item, result);
    }
    return result;
}

static Value index_list(Checker *c, const List *list, const Expr *index) {
    Value position = to_index(c, check_number(c, index), "an index");
    if (!is_constant(position)) return is_error(position) ? position : look_up(c, list, position);
    int64_t at = position.constant.i;
    if (at >= 0 && at < list->count) return list->items[at];
    return fail_at(c, index->span, "there is no item %lld in a list of %d", (long long)at,
                   list->count);
}

Value check_index(Checker *c, const Expr *expr) {
    Value base = check_place(c, expr->left);
    const Expr *first = expr->right;
    if (base.kind == VALUE_TYPE) return shape_type(c, *base.type, first);
    if (base.kind == VALUE_NONE && base.text) return base;
    if (base.kind == VALUE_LIST && !first->next && first->kind < EXPR_WHOLE)
        return index_list(c, base.list, first);
    if (base.kind != VALUE_PLACE) {
        base = to_number(c, base);
        if (!is_error(base)) base = place_of_tile(c, value_op(c, base));
    }
    return index_place(c, base, expr);
}
