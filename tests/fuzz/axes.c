// Random expressions that move elements along axes: permutations, joins, batches, scans and sorts.
#include "tests/fuzz/generator.h"

static int each_thread(const Generator *g, Type type) {
    return ceil_div((int)type_elements(type), g->threads);
}

static const char *reshaped(Generator *g, const char *text, Type type) {
    const char *sizes = "";
    for (int axis = 0; axis < type.rank; axis++) sizes = FORMAT("%s, %d", sizes, type.shape[axis]);
    return FORMAT("reshape(%s%s)", text, sizes);
}

// Most tiles have fewer than three axes. This splits the first until there are three.
static Type with_three_axes(Generator *g, Type type) {
    while (type.rank < 3) {
        int count = PICK(int, 2, 2, 3, 4, 5, 16);
        while (type.shape[0] % count) count--;
        type = type_split_axis(type, 0, count);
    }
    return type;
}

Term permutation(Generator *g, Type type, int depth) {
    if (type.rank == 0) return (Term){0};
    Type to = with_three_axes(g, type), from = to;
    int order[MAX_RANK] = {0};
    for (int axis = 0; axis < to.rank; axis++) {
        int other = below(g, axis + 1);
        order[axis] = order[other];
        order[other] = axis;
    }
    const char *axes = "";
    for (int axis = 0; axis < to.rank; axis++) {
        from.shape[order[axis]] = to.shape[axis];
        axes = FORMAT("%s, %d", axes, order[axis]);
    }
    Term x = loose_expression(g, from, depth);
    return term(reshaped(g, FORMAT("permute(%s%s)", x.text, axes), type), type, x.type.elem);
}

Term concatenation(Generator *g, Type type, int depth) {
    if (type.rank == 0) return (Term){0};
    int axis = below(g, type.rank), left = type.shape[axis];
    const char *pieces = "";
    for (int count = PICK(int, 2, 2, 3, 4); count > 0 && left > 0; count--) {
        Type piece = type;
        piece.shape[axis] =
            count == 1 || chance(g, 75) ? ceil_div(left, count) : 1 + below(g, left);
        left -= piece.shape[axis];
        pieces = FORMAT("%s%s, ", pieces, expression(g, piece, depth));
    }
    return (Term){FORMAT("concat(%saxis = %d)", pieces, axis), type};
}

Term batched_product(Generator *g, Type type, int depth) {
    if (type.rank != 2 && type.rank != 3) return (Term){0};
    Type left = with_three_axes(g, type_with_elem(type, PICK(Elem, ELEM_F16, ELEM_BF16, ELEM_I8))),
         right = left;
    left.shape[2] = right.shape[1] = any_size(g);
    if (left.shape[0] > 5 || !is_affordable(g, left) || !is_affordable(g, right)) return (Term){0};
    g->budget -= 10 * left.shape[0] + each_thread(g, type);
    Type *shared = chance(g, 50) ? &left : &right;
    if (chance(g, 40)) *shared = type_without_axis(*shared, 0);
    const char *first = expression(g, left, depth);
    return term(reshaped(g, FORMAT("%s @ %s", first, expression(g, right, depth)), type), type,
                widened(left.elem));
}

Term folded(Generator *g, const char *name, Term x, const char *along, Type shape) {
    g->budget -= 8 * each_thread(g, x.type);
    use_function(g, "latest");
    const char *function = PICK(const char *, "latest", "latest", "max");
    return term(FORMAT("%s(%s, %s%s)", name, x.text, function, along), shape, x.type.elem);
}

Term scan(Generator *g, Type type, int depth) {
    if (type.rank == 0) return (Term){0};
    Term x = loose_expression(g, type, depth);
    const char *along = FORMAT(", axis = %d", below(g, type.rank));
    if (chance(g, 30)) return folded(g, "scan", x, along, type);
    g->budget -= 6 * each_thread(g, type);
    return term(FORMAT("%s(%s%s)", chance(g, 75) ? "cumsum" : "cumprod", x.text, along), type,
                widened(x.type.elem));
}

Term sorting(Generator *g, Type type, int depth) {
    if (type.rank == 0 || each_thread(g, type) > 8) return (Term){0};
    Term x = loose_expression(g, type, depth);
    g->budget -= 20 * each_thread(g, type);
    bool gives_places = chance(g, 50);
    return term(
        FORMAT("%ssort(%s, axis = %d)", gives_places ? "arg" : "", x.text, below(g, type.rank)),
        type, gives_places ? ELEM_I32 : x.type.elem);
}
