// Random indices, of every form.
#include "tests/fuzz/generator.h"

static const char *loaded_position(Generator *g) {
    Type scalar =
        type_scalar(PICK(Elem, ELEM_I32, ELEM_I32, ELEM_I32, ELEM_U8, ELEM_I64, ELEM_U32));
    Array array = input_for(g, scalar);
    const char *at = g->counters.count && chance(g, 70)
                         ? FORMAT("%s %% 4", g->counters.items[below(g, g->counters.count)])
                         : "g";
    for (int axis = 1; axis < array.type.rank; axis++) at = FORMAT("%s, %d", at, below(g, 2));
    return FORMAT("i32(%s[%s])", array.name, at);
}

const char *position(Generator *g) {
    if (g->counters.count && chance(g, 45)) return g->counters.items[below(g, g->counters.count)];
    for (int i = 0; i < g->names.count; i++) {
        Named *named = &g->names.items[i];
        if (named->term.type.rank || named->term.type.elem != ELEM_I32 || !chance(g, 30)) continue;
        named->is_used = true;
        return FORMAT("%s %% 5", named->term.text);
    }
    return chance(g, 30) ? loaded_position(g) : PICK(const char *, "g", "g", "n", "M % 3", "g - 1");
}

// Mostly in range, so that there is something to compare.
static const char *start(Generator *g, int whole, int part) {
    int room = whole ? max_int(whole - part, 0) : 16;
    if (chance(g, room ? 35 : 75)) return "0";
    switch (below(g, whole ? 6 : 7)) {
    case 0: return FORMAT("%d", below(g, room + 1) / 8 * 8);
    case 1: return FORMAT("%d", below(g, room + 4) - 2);
    case 2: return FORMAT("(%s) * %d", position(g), room >= part ? part : 1);
    case 3: return FORMAT("(%s) * %d", position(g), room >= 8 ? 8 : 2);
    case 6: return FORMAT("%s - %d", PICK(const char *, "M", "N"), part - below(g, 2));
    default: return position(g);
    }
}

static const char *single(Generator *g, int whole) {
    if (chance(g, 50)) return FORMAT("%d", below(g, whole ? whole : 3));
    return whole && chance(g, 70) ? FORMAT("(%s) %% %d", position(g), whole) : position(g);
}

// 131 is a prime above every size, so multiplying by it permutes.
static const char *gather(Generator *g, int count, bool distinct) {
    Type type = {.elem = ELEM_I32, .rank = 1, .shape = {count}};
    switch (below(g, distinct ? 4 : 7)) {
    case 0: return FORMAT("%d - iota(%d)", count - 1, count);
    case 1:
        return FORMAT("(iota(%d) * %d + %s) %% %d", count, count % 131 ? 131 : 1, position(g),
                      count);
    case 2: return FORMAT("iota(%d) * 2 - (%s)", count, position(g));
    case 3: return FORMAT("iota(%d) ^ %d", count, 1 + below(g, 7));
    case 4: return FORMAT("iota(%d) / %d", count, 2 + below(g, 3));
    default:
        type.elem = PICK(Elem, ELEM_I32, ELEM_I32, ELEM_I64, ELEM_U8, ELEM_U32, ELEM_I16);
        return chance(g, 50) ? load_text(g, type)
                             : FORMAT("%s + iota(%d)", load_text(g, type), count);
    }
}

// Two gathers that broadcast to the tile's two axes.
static const char *crossed_gathers(Generator *g, Type part, bool distinct) {
    const char *rows = gather(g, part.shape[0], distinct);
    const char *columns = gather(g, part.shape[1], distinct);
    if (!distinct && chance(g, 40))
        columns = FORMAT("%s + (%s)", load_text(g, type_with_elem(part, ELEM_I32)), columns);
    return FORMAT("(%s)[:, none], %s", rows, columns);
}

const char *indices(Generator *g, Type whole, Type part, bool distinct) {
    if (whole.rank == 2 && part.rank == 2 && chance(g, 7))
        return crossed_gathers(g, part, distinct);
    int gathered = part.rank && chance(g, 16) ? below(g, part.rank) : -1;
    const char *text = "";
    for (int axis = 0, next = 0; axis < whole.rank; axis++) {
        int size = whole.shape[axis], spare = whole.rank - axis - (part.rank - next);
        const char *index;
        if (next == part.rank || (spare > 0 && chance(g, 75)))
            index = single(g, size);
        else if (next++ == gathered)
            index = gather(g, part.shape[next - 1], distinct);
        else if (size == part.shape[next - 1] && chance(g, 70))
            index = ":";
        else if (chance(g, 6))
            index =
                FORMAT("%s +: %d step %s", start(g, size, part.shape[next - 1]),
                       part.shape[next - 1], PICK(const char *, "2", "2", "3", "-1", "abs(n) + 1"));
        else
            index = FORMAT("%s +: %d", start(g, size, part.shape[next - 1]), part.shape[next - 1]);
        text = FORMAT("%s%s%s", text, axis ? ", " : "", index);
    }
    return text;
}

const char *place_in(Generator *g, const char *array, Type whole, Type part, bool distinct) {
    if (whole.rank == 0) return array;
    if (chance(g, 14)) {
        const char *ranges = "";
        int axis = below(g, whole.rank), size = whole.shape[axis] ? whole.shape[axis] : 40;
        for (int i = 0; i < axis; i++) ranges = FORMAT("%s:, ", ranges);
        array = FORMAT("%s[%s%s .. %d - (%s)]", array, ranges, start(g, size, size - 3), size + 1,
                       position(g));
        whole.shape[axis] = 0;
    } else if (whole.rank == 2 && chance(g, 6)) {
        array = FORMAT("%s.T", array);
        whole = (Type){.elem = whole.elem, .rank = 2, .shape = {whole.shape[1], whole.shape[0]}};
    }
    return FORMAT("%s[%s]", array, indices(g, whole, part, distinct));
}

const char *load_text(Generator *g, Type type) {
    Array array = input_for(g, type);
    g->budget -= 2 * ceil_div((int)type_elements(type), g->threads);
    return place_in(g, array.name, array.type, type, false);
}

const char *recast_load(Generator *g, Type type, Elem stored) {
    Array array = input_for(g, type_with_elem(type, stored));
    g->budget -= 4 * ceil_div((int)type_elements(type), g->threads);
    const char *ranges = "";
    for (int axis = 1; axis < array.type.rank; axis++) ranges = FORMAT("%s:, ", ranges);
    array.type.shape[array.type.rank - 1] = 0;
    const char *view = FORMAT("bitcast(%s[%s%s ..], %s)", array.name, ranges,
                              PICK(const char *, "g", "n", "n * 8"), elem_name(type.elem));
    return place_in(g, view, array.type, type, false);
}
