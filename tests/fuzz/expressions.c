// Random expressions, built from the wanted shape downward. A form that cannot give the shape
// returns no text.
#include "tests/fuzz/generator.h"

typedef Term Form(Generator *g, Type type, int depth);

Term term(const char *text, Type shape, Elem elem) {
    return (Term){text, type_with_elem(shape, elem)};
}

const char *as(Generator *g, Term x, Elem elem) {
    return x.type.elem == elem ? x.text : FORMAT("%s(%s)", elem_name(elem), x.text);
}

Elem widened(Elem elem) {
    if (elem_is_float(elem)) return ELEM_F32;
    return elem == ELEM_U32 || elem == ELEM_I64 ? elem : ELEM_I32;
}

const char *expression(Generator *g, Type type, int depth) {
    return as(g, loose_expression(g, type, depth), type.elem);
}

static Type matrix(Elem elem, int rows, int columns) {
    return (Type){.elem = elem, .rank = 2, .shape = {rows, columns}};
}

// ---- Leaves

// Prefers what nothing has used yet.
static Named *find_named(Generator *g, Type type, bool same_shape) {
    Named *found = NULL;
    for (int i = 0; i < g->names.count; i++) {
        Named *named = &g->names.items[i];
        Type own = named->term.type;
        if (same_shape ? !type_same_shape(own, type) : own.rank < max_int(type.rank, 1)) continue;
        if (!found || !named->is_used || (found->is_used && chance(g, 50))) found = named;
    }
    return found;
}

static Term whole_name(Generator *g, Type type, int depth) {
    (void)depth;
    Named *named = find_named(g, type, true);
    if (!named) return (Term){0};
    named->is_used = true;
    return named->term;
}

static Term part_of_name(Generator *g, Type type, int depth) {
    (void)depth;
    const Named *named = find_named(g, type, false);
    if (!named) return (Term){0};
    Term whole = named->term;
    return term(place_in(g, whole.text, whole.type, type, false), type, whole.type.elem);
}

static Term load(Generator *g, Type type, int depth) {
    (void)depth;
    return type.rank > 4 ? (Term){0} : (Term){load_text(g, type), type};
}

static Term read_back(Generator *g, Type type, int depth) {
    (void)depth;
    if (!g->outputs.count) return (Term){0};
    Array array = g->outputs.items[below(g, g->outputs.count)];
    if (array.type.rank < type.rank) return (Term){0};
    return term(place_in(g, array.name, array.type, type, false), type, array.type.elem);
}

static Term counting(Generator *g, Type type, int depth) {
    (void)depth;
    if (type.rank == 0)
        return chance(g, 30) ? term("scale", type, ELEM_F32)
                             : term(FORMAT("(%s)", position(g)), type, ELEM_I32);
    // Neighbours share a call of Philox where the counters run on from a multiple of four.
    bool is_random = chance(g, 25);
    int running = is_random && chance(g, 70) ? below(g, type.rank) : -1;
    const char *text = FORMAT("(%s) * %d", position(g), running < 0 ? 1 : PICK(int, 1, 4));
    for (int axis = 0; axis < type.rank; axis++) {
        const char *spread = "";
        for (int later = axis + 1; later < type.rank; later++) spread = FORMAT("%s, none", spread);
        int pitch = axis == running ? 1 : (1 + below(g, 5)) * (running < 0 ? 1 : 4);
        text = FORMAT("%s + iota(%d)[:%s] * %d", text, type.shape[axis], spread, pitch);
    }
    if (is_random) return term(FORMAT("floor(random(n, %s) * 8)", text), type, ELEM_F32);
    return term(FORMAT("((%s) %% %d)", text, PICK(int, 3, 4, 7)), type, ELEM_I32);
}

// ---- Element by element

Term broadcastable(Generator *g, Type type, int depth) {
    if (type.rank == 0 || chance(g, 50)) return loose_expression(g, type, depth);
    if (chance(g, 30)) return loose_expression(g, type_scalar(type.elem), depth);
    int axis = below(g, type.rank);
    Term x = loose_expression(g, type_without_axis(type, axis), depth);
    if (axis == 0) return x;
    const char *colons = "";
    for (int i = 0; i < axis; i++) colons = FORMAT("%s:, ", colons);
    type.shape[axis] = 1;
    return term(FORMAT("%s[%snone]", x.text, colons), type, x.type.elem);
}

static Term arithmetic(Generator *g, Type type, int depth) {
    Term a = loose_expression(g, type, depth);
    Elem elem = a.type.elem == ELEM_BOOL ? ELEM_I32 : a.type.elem;
    const char *left = as(g, a, elem);
    const char *right = chance(g, 20)
                            ? FORMAT("%s(%d)", elem_name(elem), 1 + below(g, 4))
                            : as(g, broadcastable(g, type_with_elem(type, elem), depth), elem);
    if (chance(g, 20))
        return term(FORMAT("%s(%s, %s)", PICK(const char *, "min", "max"), left, right), type,
                    elem);
    if (chance(g, 8)) {
        use_function(g, "blend");
        return term(FORMAT("blend(%s, %s)", left, right), type, widened(elem));
    }
    const char *op = elem_is_float(elem) || chance(g, 50)
                         ? PICK(const char *, "+", "+", "-", "*")
                         : PICK(const char *, "/", "%", "&", "|", "^", "<<", ">>");
    // Each general division is some forty instructions, and far more in 64 bits.
    if (op[0] == '/' || op[0] == '%') {
        int each = ceil_div((int)type_elements(type), g->threads);
        if (each > (elem == ELEM_I64 ? 1 : 4)) right = FORMAT("%d", 2 + below(g, 6));
    }
    return term(FORMAT("(%s %s %s)", left, op, right), type,
                elem_is_float(elem) ? elem : widened(elem));
}

static Term rounding_function(Generator *g, Type type, const char *x) {
    const char *text = FORMAT("f32(%s)", x);
    if (chance(g, 25))
        text = FORMAT("(%s / %s)", text, PICK(const char *, "3.0", "(abs(scale) + 0.7)"));
    else if (chance(g, 10))
        text = FORMAT("pow(%s, %s)", text, PICK(const char *, "3", "-0.5", "n", "scale"));
    else if (chance(g, 40))
        text = FORMAT("%s(abs(%s) + 0.5)",
                      PICK(const char *, "log", "log2", "log1p", "sqrt", "rsqrt"), text);
    else
        text = FORMAT("%s(min(%s, 9.0))",
                      PICK(const char *, "exp", "exp", "exp2", "tanh", "expm1", "sigmoid", "erf",
                           "sin", "cos"),
                      text);
    g->budget -= 4 * ceil_div((int)type_elements(type), g->threads);
    return term(text, type, ELEM_F32);
}

static Term unary(Generator *g, Type type, int depth) {
    Term x = loose_expression(g, type_with_elem(type, any_elem(g)), depth);
    Elem elem = x.type.elem;
    if (g->inexact && chance(g, 70)) return rounding_function(g, type, x.text);
    if (chance(g, 35)) return (Term){as(g, x, type.elem), type};
    if (elem == ELEM_BOOL) return term(FORMAT("(!%s)", x.text), type, elem);
    if (!elem_is_float(elem) && chance(g, 20))
        return term(FORMAT("popcount(%s)", x.text), type, ELEM_I32);
    if (!elem_is_float(elem))
        return term(FORMAT("(%s(%s))", PICK(const char *, "-", "~", "abs"), x.text), type,
                    widened(elem));
    if (chance(g, 40))
        return term(FORMAT("(%s(%s))", PICK(const char *, "-", "abs"), x.text), type, elem);
    if (chance(g, 50))
        return term(FORMAT("%s(%s * 0.5)", PICK(const char *, "floor", "ceil", "round"), x.text),
                    type, elem);
    Elem to = PICK(Elem, ELEM_F16, ELEM_BF16, ELEM_I32, ELEM_I8, ELEM_U8);
    return term(FORMAT("truncate(f32(%s) * 100.25, %s)", x.text, elem_name(to)), type, to);
}

static const char *comparison(Generator *g, Type type, int depth) {
    const char *op = PICK(const char *, "<", "<=", ">", ">=", "==", "!=");
    type.elem = number_elem(g);
    const char *left = loose_expression(g, type, depth).text;
    return FORMAT("%s %s %s", left, op,
                  chance(g, 50) ? FORMAT("%d", below(g, 3)) : broadcastable(g, type, 0).text);
}

const char *condition(Generator *g) {
    if (chance(g, 20)) return comparison(g, type_scalar(ELEM_I32), 1);
    const char *text =
        FORMAT("%s %s %d", position(g), PICK(const char *, "<", ">", "!=", "=="), below(g, 3));
    return chance(g, 20) ? FORMAT("%s %s g %% 2 == 0", text, PICK(const char *, "&&", "||")) : text;
}

static Term selection(Generator *g, Type type, int depth) {
    if (type.elem == ELEM_BOOL) return (Term){FORMAT("(%s)", comparison(g, type, depth)), type};
    const char *yes = expression(g, type, depth);
    const char *no = as(g, broadcastable(g, type, depth), type.elem);
    if (chance(g, 75))
        return (Term){FORMAT("where(%s, %s, %s)",
                             chance(g, 25) ? condition(g) : comparison(g, type, 0), yes, no),
                      type};
    use_function(g, "either");
    use_function(g, "climb");
    if (chance(g, 60)) return (Term){FORMAT("either(%s, %s, %s)", condition(g), yes, no), type};
    return (Term){FORMAT("climb(%s, %s)", yes, position(g)), type};
}

// Bit fields of bytes or words, as quantised weights are unpacked.
static Term unpacking(Generator *g, Type type, int depth) {
    if (type.rank == 0) return (Term){0};
    Elem elem = PICK(Elem, ELEM_U8, ELEM_U8, ELEM_I8, ELEM_I32, ELEM_U32);
    Type packed = type_with_elem(type, elem);
    const char *bits =
        FORMAT("%s(%s)", type_string(g->arena, packed), broadcastable(g, packed, depth).text);
    const char *shift = FORMAT("%d", below(g, 8));
    if (chance(g, 60))
        shift = FORMAT("%s * iota(%d) %% %d", PICK(const char *, "1", "2", "4"),
                       type.shape[type.rank - 1], PICK(int, 8, 32));
    const char *text = FORMAT("(i32(%s >> %s(%s)) & %d)", bits, elem_name(widened(elem)), shift,
                              PICK(int, 3, 15, 15, 63, 255));
    if (chance(g, 30))
        text = FORMAT("(%s | (%s & 3) << %d)", text, load_text(g, type_with_elem(type, ELEM_U8)),
                      below(g, 8));
    return term(FORMAT("f16(%s - %d)", text, PICK(int, 0, 8, 32)), type, ELEM_F16);
}

// ---- Shapes

static Term transposition(Generator *g, Type type, int depth) {
    if (type.rank != 2) return permutation(g, type, depth);
    Term x = loose_expression(g, matrix(type.elem, type.shape[1], type.shape[0]), depth);
    return term(FORMAT("%s.T", x.text), type, x.type.elem);
}

static Term reshaping(Generator *g, Type type, int depth) {
    if (type.rank == 0) return (Term){0};
    Type from = {.elem = type.elem};
    int rest = (int)type_elements(type);
    for (int tries = PICK(int, 0, 3, 6); tries > 0 && from.rank < 2; tries--) {
        int size = chance(g, 50) ? any_size(g) : 2 + below(g, 4);
        if (rest % size == 0) rest /= from.shape[from.rank++] = size;
    }
    from.shape[from.rank++] = rest;
    Term x = loose_expression(g, from, depth);
    const char *sizes = "";
    for (int axis = 0; axis < type.rank; axis++) sizes = FORMAT("%s, %d", sizes, type.shape[axis]);
    return term(FORMAT("reshape(%s%s)", x.text, sizes), type, x.type.elem);
}

// The sign of a computed zero is not specified, so floats come straight from memory.
static Term recasting(Generator *g, Type type, int depth) {
    Elem to = PICK(Elem, ELEM_I8, ELEM_U8, ELEM_I16, ELEM_U16, ELEM_I32, ELEM_U32, ELEM_I64);
    Type from = type_with_elem(type, number_elem(g));
    if (type.rank == 0) return (Term){0};
    int bytes = type.shape[type.rank - 1] * elem_bytes(to);
    from.shape[type.rank - 1] = bytes / elem_bytes(from.elem);
    if (bytes % elem_bytes(from.elem) || !is_affordable(g, from)) return (Term){0};
    if (chance(g, 40)) return term(recast_load(g, type_with_elem(type, to), from.elem), type, to);
    const char *x = elem_is_float(from.elem) ? load_text(g, from) : expression(g, from, depth);
    return term(FORMAT("bitcast(%s, %s)", x, elem_name(to)), type, to);
}

// ---- Along an axis

static Term reduction(Generator *g, Type type, int depth) {
    if (type.rank > 2) return (Term){0};
    Type from = {.elem = number_elem(g), .rank = type.rank + 1};
    int axis = below(g, from.rank);
    for (int i = 0; i < from.rank; i++)
        from.shape[i] = i == axis ? any_size(g) : type.shape[i - (i > axis)];
    const Named *named = find_named(g, from, false);
    if (named && named->term.type.rank == from.rank &&
        type_same_shape(type_without_axis(named->term.type, axis), type))
        from = named->term.type;
    bool is_total = type.rank == 0 && chance(g, 50);
    if (is_total) from = named ? named->term.type : any_shape(g, from.elem, 2);
    if (!is_affordable(g, from)) return (Term){0};
    Term x = loose_expression(g, from, depth);
    const char *along = is_total ? "" : FORMAT(", axis = %d", axis);
    if (chance(g, 8)) return folded(g, "reduce", x, along, type);
    int kind = below(g, 10);
    const char *name = kind < 5 ? "sum" : kind < 7 ? "max" : kind < 8 ? "min" : "argmax";
    Elem elem = kind < 5 ? widened(x.type.elem) : kind < 8 ? x.type.elem : ELEM_I32;
    g->budget -= 6;
    return term(FORMAT("%s(%s%s)", name, x.text, along), type, elem);
}

static Term sum_of_products(Generator *g, Type type, int depth) {
    if (type.rank > 2) return (Term){0};
    Type from = type;
    from.shape[from.rank++] = PICK(int, 4, 8, 32, 40, 256);
    Elem wide = PICK(Elem, ELEM_F32, ELEM_I32);
    from.elem = wide == ELEM_F32 ? ELEM_F16 : PICK(Elem, ELEM_I8, ELEM_U8);
    if (!is_affordable(g, from)) return (Term){0};
    const char *first = expression(g, from, depth);
    Elem other = PICK(Elem, from.elem, ELEM_I8, ELEM_U8);
    const char *second = as(g, broadcastable(g, type_with_elem(from, other), depth), other);
    g->budget -= 6;
    return term(FORMAT("sum(%s(%s) * %s(%s), axis = %d)", elem_name(wide), first, elem_name(wide),
                       second, type.rank),
                type, wide);
}

static Term product(Generator *g, Type type, int depth) {
    if (type.rank != 2 || chance(g, 8)) return batched_product(g, type, depth);
    Elem elem = chance(g, 50) ? g->favourite
                              : PICK(Elem, ELEM_F16, ELEM_F16, ELEM_BF16, ELEM_I8, ELEM_U8,
                                     ELEM_E4M3, ELEM_E5M2, ELEM_F32);
    bool is_byte = elem == ELEM_I8 || elem == ELEM_U8,
         is_half = elem == ELEM_F16 || elem == ELEM_BF16;
    bool is_fp8 = elem == ELEM_E4M3 || elem == ELEM_E5M2;
    int k = any_size(g), each = ceil_div((int)type_elements(type), g->threads);
    if (!is_byte && !is_half && !is_fp8 && k * each > 64) k = max_int(1, 64 / each);
    Type left = matrix(elem, type.shape[0], k), right = matrix(elem, k, type.shape[1]);
    if (!is_affordable(g, left) || !is_affordable(g, right)) return (Term){0};
    if (is_byte && chance(g, 30)) right.elem = PICK(Elem, ELEM_I8, ELEM_U8);
    if (is_fp8 && chance(g, 30)) right.elem = PICK(Elem, ELEM_E4M3, ELEM_E5M2);
    const char *a = expression(g, left, depth);
    const char *b = chance(g, 30) ? as(g, transposition(g, right, depth), right.elem)
                                  : expression(g, right, depth);
    Elem result = elem_is_float(elem) ? ELEM_F32 : elem == ELEM_I64 ? elem : ELEM_I32;
    g->budget -= 10 + each;
    if (is_byte && chance(g, 30))
        return term(FORMAT("dot(%s, %s, packed = true)", a, b), type, result);
    if (is_half && chance(g, 12))
        return term(FORMAT("dot(%s, %s, accumulate = %s)", a, b, elem_name(elem)), type, elem);
    if (chance(g, 10))
        return term(FORMAT("dot(%s, %s, %s)", a, b, broadcastable(g, type, 0).text), type, result);
    return term(FORMAT("(%s @ %s)", a, b), type, result);
}

Term loose_expression(Generator *g, Type type, int depth) {
    static const struct {
        Form *form;
        int weight;
    } leaves[] = {{whole_name, 60}, {load, 25}, {part_of_name, 8}, {counting, 5}, {read_back, 4}},
      branches[] = {{arithmetic, 18},    {product, 22}, {reduction, 13}, {concatenation, 4},
                    {sorting, 2},        {unary, 8},    {selection, 7},  {reshaping, 5},
                    {transposition, 6},  {scan, 4},     {recasting, 3},  {unpacking, 4},
                    {sum_of_products, 4}};
    g->budget -= ceil_div((int)type_elements(type), g->threads);
    bool is_leaf = depth <= 0 || g->budget <= 0 || chance(g, 12);
    for (;;) {
        int at = 0, draw = below(g, 100);
        const __typeof__(leaves[0]) *forms = is_leaf ? leaves : branches;
        int count = is_leaf ? COUNT(leaves) : COUNT(branches);
        while (at < count - 1 && (draw -= forms[at].weight) >= 0) at++;
        Term made = forms[at].form(g, type, depth - 1);
        if (made.text) return made;
    }
}
