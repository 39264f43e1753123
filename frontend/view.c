#include "frontend/view.h"

// A view takes about as much memory as this many other steps.
enum { VIEW_STEPS = 24 };

View *view_copy(Checker *c, const View *view) {
    c->steps += VIEW_STEPS;
    return arena_copy(c->scratch, view, sizeof *view);
}

Value place_value(const View *view) {
    return (Value){.kind = VALUE_PLACE, .view = view};
}

static void add_whole_axis(View *view, Value size) {
    Value zero = integer_literal(0);
    view->sources[view->source_rank++] = (SourceAxis){.start = zero, .low = zero, .high = size};
    view->axes[view->rank] = (ViewAxis){.source = view->rank, .size = size};
    view->rank++;
}

static View *whole_view(Checker *c, const char *name, Type type, bool is_writable) {
    View *view = view_copy(c, &(View){.name = name, .elem = type.elem, .is_writable = is_writable});
    for (int axis = 0; axis < type.rank; axis++)
        add_whole_axis(view, integer_literal(type.shape[axis]));
    return view;
}

Value place_of_tensor(Checker *c, Memory *memory, const Value *sizes, bool is_writable) {
    View *view = whole_view(c, memory->name, type_scalar(memory->type.elem), is_writable);
    for (int axis = 0; axis < memory->type.rank; axis++) add_whole_axis(view, sizes[axis]);
    view->memory = memory;
    return place_value(view);
}

Value place_of_buffer(Checker *c, Memory *memory) {
    View *view = whole_view(c, memory->name, memory->type, true);
    view->memory = memory;
    return place_value(view);
}

Value place_of_variable(Checker *c, Op *variable) {
    View *view = whole_view(c, variable->name, variable->type, true);
    view->variable = variable;
    return place_value(view);
}

Value place_of_tile(Checker *c, Op *tile) {
    View *view = whole_view(c, tile->name, tile->type, false);
    view->tile = tile;
    return place_value(view);
}

bool view_is_tile(const View *view) {
    for (int axis = 0; axis < view->rank; axis++)
        if (view->axes[axis].is_range || !is_constant(view->axes[axis].size)) return false;
    return true;
}

bool view_has_gather(const View *view) {
    return view->tag_count > 0;
}

const char *view_describe(Checker *c, const View *view) {
    Text text = {.arena = c->scratch};
    text_printf(&text, "%s", elem_name(view->elem));
    for (int axis = 0; axis < view->rank; axis++) {
        Value size = view->axes[axis].size;
        text_printf(&text, "%s", axis ? ", " : "[");
        if (is_constant(size))
            text_printf(&text, "%lld", (long long)size.constant.i);
        else
            text_printf(&text, "%s", size.kind == VALUE_OP && size.op->name ? size.op->name : "?");
    }
    if (view->rank) text_printf(&text, "]");
    return text_string(&text);
}

Type view_type(const View *view) {
    Type type = {.elem = view->elem, .rank = view->rank};
    for (int axis = 0; axis < view->rank; axis++)
        type.shape[axis] = (int)view->axes[axis].size.constant.i;
    return type;
}

Value view_permuted(Checker *c, const View *view, const int *order) {
    if (view_has_gather(view)) {
        Value tile = view_read(c, view);
        if (is_error(tile)) return tile;
        view = place_of_tile(c, tile.op).view;
    }
    View *turned = view_copy(c, view);
    for (int axis = 0; axis < view->rank; axis++) turned->axes[axis] = view->axes[order[axis]];
    turned->is_indexed = true;
    return place_value(turned);
}

Op *tile_part(Checker *c, Op *tile, int axis, int start, int size) {
    View *part = whole_view(c, tile->name, tile->type, false);
    part->tile = tile;
    part->sources[axis].start = integer_literal(start);
    part->axes[axis].size = integer_literal(size);
    return view_read(c, part).op;
}
