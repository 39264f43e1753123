// Random statements. Whatever nothing has used is stored when its block ends, so that all is seen.
#include "tests/fuzz/generator.h"

enum { MOST_DEPTH = 3, MOST_ARGUMENTS = 28, MOST_SHARED_BYTES = 20000 };

static void statement(Generator *g);

void add_line(Generator *g, const char *text, const char *simpler) {
    PUSH(g->arena, g->sample->lines, ((Line){text, simpler, g->depth, false}));
}

static const char *new_name(Generator *g, char letter) {
    return FORMAT("%c%d", letter, g->name_count++);
}

// What the shrinker puts in the place of an expression.
static const char *plain_value(Generator *g, Type type) {
    if (type.rank == 0) return FORMAT("%s(n)", elem_name(type.elem));
    const char *sizes = "";
    for (int axis = 0; axis < type.rank; axis++) sizes = FORMAT("%s, %d", sizes, type.shape[axis]);
    return FORMAT("%s(reshape(iota(%d)%s) %% 5)", elem_name(type.elem), (int)type_elements(type),
                  sizes);
}

static void add_with_value(Generator *g, const char *before, const char *value, Type type,
                           const char *after) {
    add_line(g, FORMAT("%s%s%s", before, value, after),
             FORMAT("%s%s%s", before, plain_value(g, type), after));
}

// Often the shape of something that exists, or of its reduction or transpose, so that chains form.
static Type next_type(Generator *g) {
    Type type = any_shape(g, any_elem(g), PICK(int, 0, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2, 3));
    if (!g->names.count || chance(g, 35)) return type;
    Type known = type_with_elem(g->names.items[below(g, g->names.count)].term.type, type.elem);
    if (known.rank && chance(g, 25)) return type_without_axis(known, below(g, known.rank));
    if (known.rank == 2 && chance(g, 40)) known.shape[below(g, 2)] = any_size(g);
    return is_affordable(g, known) ? known : type;
}

static void remember(Generator *g, Named named) {
    PUSH(g->arena, g->names, named);
}

static void declare_value(Generator *g) {
    Type type = next_type(g);
    if (type.rank == 2 && chance(g, 5)) {
        const char *top = new_name(g, 't'), *rest = new_name(g, 't');
        type.elem = ELEM_F32;
        use_function(g, "split");
        add_with_value(g, FORMAT("let %s, %s = split(", top, rest), expression(g, type, 1), type,
                       ");");
        remember(g, (Named){.term = {top, type_without_axis(type, 1)}});
        remember(g, (Named){.term = {rest, type}});
        return;
    }
    Term value = loose_expression(g, type, 1 + below(g, 2));
    const char *name = new_name(g, 't');
    add_with_value(g, FORMAT("let %s = ", name), value.text, value.type, ";");
    remember(g, (Named){.term = {name, value.type}});
}

static void declare_variable(Generator *g, Type type, bool is_shared) {
    int bytes = (int)type_elements(type) * elem_bytes(type.elem);
    is_shared &= type.rank && g->shared_bytes + bytes <= MOST_SHARED_BYTES;
    const char *layout = "", *name = new_name(g, is_shared ? 's' : 'v');
    if (is_shared) g->shared_bytes += bytes;
    if (is_shared && type.rank == 2 && chance(g, 30))
        layout = chance(g, 60) ? FORMAT(" pad(%d)", PICK(int, 0, 1, 2, 4, 8))
                               : FORMAT(" swizzle(%d)", PICK(int, 0, 1, 2, 4, 8));
    const char *head =
        FORMAT("%s %s: %s%s = ", is_shared ? "shared" : "var", name, type_text(g, type), layout);
    add_with_value(g, head, chance(g, 30) ? "0" : broadcastable(g, type, 1).text, type, ";");
    remember(g, (Named){{name, type}, .is_mutable = true, .is_shared = is_shared});
}

// -1 if there is none.
static int any_variable(Generator *g) {
    int found = -1;
    for (int i = 0; i < g->names.count; i++)
        if (g->names.items[i].is_mutable && (found < 0 || chance(g, 50))) found = i;
    return found;
}

static Type part_of(Generator *g, Type whole) {
    Type part =
        whole.rank && chance(g, 25) ? type_without_axis(whole, below(g, whole.rank)) : whole;
    for (int axis = 0; axis < part.rank; axis++)
        if (chance(g, 50)) part.shape[axis] = min_int(part.shape[axis], any_size(g));
    return part;
}

static bool has_atomics(Elem elem) {
    return elem_bytes(elem) >= 4 || elem == ELEM_F16 || elem == ELEM_BF16;
}

static void write_to(Generator *g, const char *place, Type part, int depth) {
    const char *value =
        chance(g, 70) ? loose_expression(g, part, depth).text : broadcastable(g, part, depth).text;
    if (chance(g, 8)) {
        use_function(g, "bump");
        add_with_value(g, FORMAT("bump(%s, ", place), value, part, ");");
        return;
    }
    const char *op = PICK(const char *, "=", "=", "=", "+=", "+=", "+=", "-=", "*=");
    add_with_value(g, FORMAT("%s %s ", place, op), value, part, ";");
}

// An atomic whose old values are kept, at a place that repeats no position.
static void fetch(Generator *g, const char *place, Type type) {
    const char *name = new_name(g, 't');
    const char *kind = PICK(const char *, "add", "max", "min", "exchange", "cas");
    const char *expected = *kind == 'c' ? "1, " : "";
    add_with_value(g, FORMAT("let %s = atomic_%s(%s, %s", name, kind, place, expected),
                   broadcastable(g, type, 1).text, type, ");");
    remember(g, (Named){.term = {name, type}});
}

static void assign(Generator *g) {
    int at = any_variable(g);
    if (at < 0) {
        declare_variable(g, next_type(g), chance(g, 40));
        return;
    }
    Named target = g->names.items[at];
    Type whole = target.term.type, part = part_of(g, whole);
    if (whole.rank == 0 || chance(g, target.is_shared ? 35 : 65))
        write_to(g, target.term.text, whole, 1 + below(g, 2));
    else if (has_atomics(whole.elem) && chance(g, 15))
        fetch(g, place_in(g, target.term.text, whole, part, true), part);
    else if (has_atomics(whole.elem) && chance(g, 25))
        add_with_value(g,
                       FORMAT("atomic_add(%s, ", place_in(g, target.term.text, whole, part, false)),
                       broadcastable(g, part, 1).text, part, ");");
    else
        write_to(g, place_in(g, target.term.text, whole, part, true), part, 1);
    g->names.items[at].is_used = false;
}

// Each slice of a variable along one axis, from another of its slices.
static void sweep(Generator *g) {
    int at = any_variable(g);
    Named target = at < 0 ? (Named){0} : g->names.items[at];
    Type part = target.term.type;
    int axis = below(g, max_int(part.rank, 1)), count = PICK(int, 2, 2, 3, 4);
    if (!part.rank || part.shape[axis] % count) return;
    int size = part.shape[axis] /= count;
    const char *head = FORMAT("%s[", target.term.text), *start = new_name(g, 'j');
    for (int i = 0; i < axis; i++) head = FORMAT("%s:, ", head);
    const char *before =
        FORMAT("for %s in 0 .. %d step %d unroll { %s%s +: %d] = %s%d - %s +: %d] + (", start,
               size * count, size, head, start, size, head, size * (count - 1), start, size);
    add_with_value(g, before, loose_expression(g, part, below(g, 2)).text, part, "); }");
    g->budget -= 5 * count;
    g->names.items[at].is_used = false;
}

static void store(Generator *g) {
    Type type = next_type(g);
    if (has_atomics(type.elem) && chance(g, 35)) {
        Array total = total_for(g, type);
        add_with_value(g,
                       FORMAT("atomic_%s(%s, ",
                              PICK(const char *, "add", "add", "add", "max", "min"),
                              place_in(g, total.name, total.type, type, false)),
                       broadcastable(g, type, 1).text, type, ");");
        return;
    }
    Array output = output_for(g, type, true);
    if (has_atomics(type.elem) && chance(g, 30)) {
        fetch(g, place_in(g, output.name, output.type, type, true), type);
        return;
    }
    write_to(g, place_in(g, output.name, output.type, type, true), type, 1);
}

// In a loop it adds, so that every iteration is seen.
static void reveal(Generator *g, Term value) {
    Type type = value.type;
    if (g->loops && elem_bytes(type.elem) < 4)
        type.elem = elem_is_float(type.elem) ? ELEM_F32 : ELEM_I32;
    Array output = output_for(g, type, g->sample->arguments.count > MOST_ARGUMENTS);
    const char *place = "";
    for (int axis = 0; axis < output.type.rank; axis++) {
        int own = axis - (output.type.rank - type.rank);
        place = FORMAT("%s%s%s", place, axis ? ", " : "[",
                       own < 0 ? "0" : FORMAT("0 +: %d", type.shape[own]));
    }
    add_line(g,
             FORMAT("%s%s%s %s %s;", output.name, place, *place ? "]" : "", g->loops ? "+=" : "=",
                    value.text),
             NULL);
}

static void end_scope(Generator *g, int first_name) {
    for (int i = first_name; i < g->names.count; i++)
        if (!g->names.items[i].is_used || chance(g, 10)) reveal(g, g->names.items[i].term);
    g->names.count = first_name;
}

// `last`, if not NULL, ends the block.
static void block(Generator *g, int statements, const char *last) {
    int first_name = g->names.count;
    g->depth++;
    for (int i = 0; i < statements && (i == 0 || g->budget > 0); i++) statement(g);
    end_scope(g, first_name);
    if (last) add_line(g, last, NULL);
    g->depth--;
    add_line(g, "}", NULL);
}

static void branch(Generator *g) {
    add_line(g, FORMAT("if %s {", condition(g)), "{");
    const char *leave = g->loops && chance(g, 45) ? PICK(const char *, "break;", "continue;")
                        : chance(g, 10)           ? "return;"
                                                  : NULL;
    block(g, leave ? below(g, 2) : 1 + below(g, 2), leave);
    if (leave || chance(g, 60)) return;
    add_line(g, chance(g, 30) ? FORMAT("else if %s {", condition(g)) : "else {", NULL);
    block(g, 1 + below(g, 2), NULL);
}

const char *any_pipeline(Generator *g, int percent) {
    return chance(g, percent) ? FORMAT(" pipeline(%d)", PICK(int, 1, 2, 2, 2, 3, 3, 4, 8)) : "";
}

static const char *any_direction(Generator *g) {
    return chance(g, 15) ? " reverse" : "";
}

static void enter_loop(Generator *g, const char *counter) {
    PUSH(g->arena, g->counters, counter);
    g->loops++;
}

static void leave_loop(Generator *g) {
    g->counters.count--;
    g->loops--;
}

static void loop(Generator *g) {
    if (any_variable(g) < 0 || chance(g, 30)) declare_variable(g, next_type(g), chance(g, 25));
    const char *counter = new_name(g, 'j');
    if (chance(g, 22)) {
        add_line(g, FORMAT("var %s = -1;", counter), NULL);
        add_line(g, FORMAT("while %s < min(%s, 3) { %s += 1;", counter, position(g), counter),
                 NULL);
    } else if (chance(g, 12)) {
        add_line(g,
                 FORMAT("for %s in %d .. 2 unroll%s {", counter, PICK(int, 0, 0, 1),
                        chance(g, 30) ? " reverse" : ""),
                 NULL);
        g->budget -= 20;
    } else {
        const char *begin = chance(g, 70) ? "0" : FORMAT("(%s) %% 3 - 1", position(g));
        const char *end = chance(g, 45) ? FORMAT("%d", below(g, 6))
                                        : FORMAT("min(%s + %d, 6)", position(g), below(g, 4));
        const char *step =
            chance(g, 75) ? "" : PICK(const char *, " step 2", " step 3", " step n + 1");
        const char *head =
            FORMAT("for %s in %s .. %s%s%s", counter, begin, end, step, any_direction(g));
        add_line(g, FORMAT("%s%s {", head, any_pipeline(g, 55)), FORMAT("%s {", head));
    }
    enter_loop(g, counter);
    block(g, 1 + below(g, 3), NULL);
    leave_loop(g);
}

// One operand of a product in a loop over K. `k_axis` is where the operand has K.
static const char *streamed(Generator *g, Elem elem, int outer, int depth, int k_axis,
                            const char *counter) {
    bool is_transposed = chance(g, 35);
    k_axis ^= is_transposed;
    Type type = {.elem = chance(g, 88) ? elem : number_elem(g), .rank = 2};
    type.shape[k_axis] = 5 * depth;
    type.shape[!k_axis] = outer;
    Array array = input_for(g, type);
    const char *along = FORMAT(
        "%s +: %d", chance(g, 85) ? counter : FORMAT("(%s) * %d", position(g), depth), depth);
    const char *across = chance(g, 88) ? FORMAT("%s +: %d", chance(g, 60) ? "0" : "g * 8", outer)
                                       : FORMAT("%d - iota(%d)", outer, outer);
    const char *batch = "";
    for (int axis = 2; axis < array.type.rank; axis++) batch = FORMAT("%s%d, ", batch, below(g, 2));
    const char *text = FORMAT("%s[%s%s, %s]%s", array.name, batch, k_axis ? across : along,
                              k_axis ? along : across, is_transposed ? ".T" : "");
    if (chance(g, 12)) return FORMAT("%s(%s + %s)", elem_name(elem), text, position(g));
    return type.elem == elem ? text : FORMAT("%s(%s)", elem_name(elem), text);
}

// The loop of a GEMM, with other statements inside it.
static void product_loop(Generator *g) {
    Elem elem = PICK(Elem, ELEM_F16, ELEM_F16, ELEM_F16, ELEM_BF16, ELEM_I8, ELEM_U8, ELEM_E4M3);
    Type type = any_shape(g, elem_is_float(elem) ? ELEM_F32 : ELEM_I32, 2);
    int depth = PICK(int, 16, 16, 16, 32, 32, 8, 9, 24);
    declare_variable(g, type, false);
    int at = g->names.count - 1;
    const char *sum = g->names.items[at].term.text, *counter = new_name(g, 'k');
    // Times the depth, a very negative position would wrap to millions of iterations.
    const char *end = chance(g, 50) ? PICK(const char *, "M", "N")
                                    : FORMAT("max(min(%s + 2, 5), -3) * %d", position(g), depth);
    const char *head = FORMAT("for %s in 0 .. %s step %d%s", counter, end, depth, any_direction(g));
    add_line(g, FORMAT("%s%s {", head, any_pipeline(g, 85)), FORMAT("%s {", head));
    enter_loop(g, FORMAT("%s / %d", counter, depth));
    g->depth++;
    int first_name = g->names.count;
    if (chance(g, 20)) statement(g);
    const char *a = streamed(g, elem, type.shape[0], depth, 1, counter);
    add_line(g,
             FORMAT("%s += %s @ %s;", sum, a, streamed(g, elem, type.shape[1], depth, 0, counter)),
             NULL);
    g->budget -= 20 + 3 * ceil_div((int)type_elements(type), g->threads);
    if (chance(g, 35)) statement(g);
    end_scope(g, first_name);
    g->depth--;
    add_line(g, "}", NULL);
    leave_loop(g);
    g->names.items[at].is_used = false;
}

static const char *new_variable(Generator *g, Type type) {
    declare_variable(g, type, false);
    return g->names.items[g->names.count - 1].term.text;
}

// The statistics of an online softmax: a record for each row, what changes with it, and a sum.
static void record_loop(Generator *g) {
    Type tile = any_shape(g, chance(g, 80) ? ELEM_F32 : ELEM_I32, 2);
    int axis = below(g, 2), first_variable = g->names.count;
    Type row = type_without_axis(tile, axis);
    const char *best = new_variable(g, row), *total = new_name(g, 'v');
    const char *kept = new_variable(g, tile), *counter = new_name(g, 'j');
    const char *x = new_name(g, 't'), *peak = new_name(g, 't'), *record = new_name(g, 't');
    const char *head = FORMAT("for %s in 0 .. %d", counter, 2 + below(g, 4));
    const char *spread = axis ? "[:, none]" : "[none, :]";
    add_line(g, FORMAT("var %s: %s = %d;", total, type_text(g, row), chance(g, 20)), NULL);
    remember(g, (Named){{total, row}, .is_mutable = true});
    add_line(g, FORMAT("%s%s {", head, any_pipeline(g, 55)), FORMAT("%s {", head));
    enter_loop(g, counter);
    g->depth++;
    int first_name = g->names.count;
    bool largest = chance(g, 70);
    add_with_value(g, FORMAT("let %s = (", x), expression(g, tile, 1), tile,
                   FORMAT(") + %s %% %d;", counter, 2 + below(g, 3)));
    add_line(g, FORMAT("let %s = %s(%s, axis = %d);", peak, largest ? "max" : "min", x, axis),
             NULL);
    add_line(g,
             FORMAT("let %s = %s %s%s %s + %d;", record, peak, largest ? ">" : "<",
                    chance(g, 30) ? "=" : "", best, below(g, 2)),
             NULL);
    const char *updates[] = {FORMAT("%s = where(%s, %s, %s);", best, record, peak, best),
                             FORMAT("%s += sum(%s, axis = %d);", total, x, axis),
                             chance(g, 50)
                                 ? FORMAT("%s *= where(%s, -1, 1)%s;", kept, record, spread)
                                 : FORMAT("%s = where(%s%s, %s - %s%s, %s);", kept, record, spread,
                                          x, best, spread, kept)};
    for (int i = 0, first = below(g, COUNT(updates)); i < COUNT(updates); i++) {
        add_line(g, updates[(first + i) % COUNT(updates)], NULL);
        if (chance(g, 15)) statement(g);
    }
    g->budget -= 20 + 5 * ceil_div((int)type_elements(tile), g->threads);
    end_scope(g, first_name);
    g->depth--;
    add_line(g, "}", NULL);
    leave_loop(g);
    for (int i = first_variable; i < first_name; i++) g->names.items[i].is_used = false;
}

// More scalars than there are scalar registers, all alive across a loop with a branch in it.
static void crowded_loop(Generator *g) {
    int count = 100 + below(g, 40);
    const char *name = new_name(g, 'c'), *counter = new_name(g, 'j');
    Text declared = {.arena = g->arena}, updated = declared, total = declared;
    for (int i = 0; i < count; i++) {
        text_printf(&declared, "var %s_%d = (n + %d) * (g + %d); ", name, i, i, below(g, 9));
        text_printf(&updated, "%s_%d += %s_%d ^ %s; ", name, i, name, below(g, count), counter);
        text_printf(&total, "%s%s_%d", i ? " ^ " : "", name, i);
    }
    add_line(g, text_string(&declared), NULL);
    add_line(g, FORMAT("for %s in 0 .. n + 2 {", counter), NULL);
    enter_loop(g, counter);
    g->depth++;
    add_line(g, text_string(&updated), NULL);
    branch(g);
    g->depth--;
    add_line(g, "}", NULL);
    leave_loop(g);
    reveal(g, (Term){text_string(&total), type_scalar(ELEM_I32)});
    g->budget -= 30;
}

static void statement(Generator *g) {
    bool may_nest = g->depth < MOST_DEPTH && g->budget > 0;
    int draw = below(g, may_nest ? 100 : 72);
    if (g->depth && any_variable(g) >= 0 && chance(g, 30)) draw = 45;
    if (draw < 32)
        declare_value(g);
    else if (draw < 43)
        declare_variable(g, next_type(g), chance(g, 55));
    else if (draw < 58)
        assign(g);
    else if (draw < 61)
        sweep(g);
    else if (draw < 71)
        store(g);
    else if (draw < 72)
        add_line(g,
                 FORMAT("print(\"seen\", %s);",
                        loose_expression(g, any_shape(g, any_elem(g), below(g, 2)), 0).text),
                 NULL);
    else if (draw < 81)
        branch(g);
    else if (draw < 90 || g->loops > 1)
        loop(g);
    else if (draw < 93)
        record_loop(g);
    else if (draw == 93 && !g->depth)
        crowded_loop(g);
    else
        product_loop(g);
    g->budget -= 3;
}

void generate_body(Generator *g) {
    if (chance(g, 50)) scalar_rules(g);
    if (g->inexact && chance(g, 65)) softmax_loops(g);
    while (g->budget > 0 && g->sample->arguments.count < MOST_ARGUMENTS) statement(g);
    end_scope(g, 0);
}
