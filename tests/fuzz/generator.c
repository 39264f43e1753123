// A program's head, and the choices that its statements draw on.
#include "tests/fuzz/generator.h"

#include <ctype.h>
#include <string.h>

enum { MOST_INPUTS = 8, MOST_A_THREAD = 32, MOST_A_THREAD_IN_LARGE_TILES = 160 };

int below(Generator *g, int limit) {
    return (int)random_below(&g->random, limit);
}

bool chance(Generator *g, int percent) {
    return below(g, 100) < percent;
}

Elem any_elem(Generator *g) {
    if (chance(g, 40)) return g->favourite;
    if (chance(g, 50)) return PICK(Elem, ELEM_F32, ELEM_F32, ELEM_I32, ELEM_F16);
    return (Elem)(ELEM_F16 + below(g, ELEM_COUNT - ELEM_F16));
}

Elem number_elem(Generator *g) {
    Elem elem = any_elem(g);
    return elem == ELEM_BOOL ? ELEM_I32 : elem;
}

int any_size(Generator *g) {
    return chance(g, 90) ? g->sizes[below(g, PALETTE)] : 1 + below(g, 8);
}

bool is_affordable(const Generator *g, Type type) {
    return type_elements(type) <= (int64_t)g->threads * g->most_a_thread;
}

Type any_shape(Generator *g, Elem elem, int rank) {
    Type type = {.elem = elem, .rank = rank};
    for (int axis = 0; axis < rank; axis++) type.shape[axis] = any_size(g);
    while (!is_affordable(g, type)) type.shape[below(g, rank)] = PICK(int, 2, 3, 8, 16);
    return type;
}

const char *type_text(Generator *g, Type type) {
    return type_string(g->arena, type);
}

// Each size is the tile's own, a little more, or one of the run-time sizes.
static Array declare_array(Generator *g, const char *mode, char letter, Type type, int known) {
    Array array = {FORMAT("%c%d", letter, g->sample->arguments.count), type};
    Text text = {.arena = g->arena};
    text_printf(&text, "%s%s: %s[%s", mode, array.name, elem_name(type.elem),
                letter == 'y' ? "G" : "");
    for (int axis = 0; axis < type.rank; axis++) {
        int *size = &array.type.shape[axis];
        *size = !chance(g, known) ? 0 : chance(g, 75) ? *size : round_up(*size + 1, 8);
        const char *run_time = type.rank > 2 && axis == 0 ? "B" : PICK(const char *, "M", "N");
        text_printf(&text, "%s%s", axis || letter == 'y' ? ", " : "",
                    *size ? FORMAT("%d", *size) : run_time);
    }
    text_printf(&text, "]");
    PUSH(g->arena, g->sample->arguments, ((Part){array.name, text_string(&text)}));
    return array;
}

static const Array *find_array(Generator *g, const Arrays *arrays, Type type) {
    const Array *found = NULL;
    for (const Array *array = arrays->items; array && array < arrays->items + arrays->count;
         array++)
        if (array->type.elem == type.elem && array->type.rank >= type.rank &&
            (!found || chance(g, 50)))
            found = array;
    return found;
}

Array input_for(Generator *g, Type type) {
    const Array *found = find_array(g, &g->inputs, type);
    if (found && (g->inputs.count >= MOST_INPUTS || chance(g, 50))) return *found;
    if (type.rank == 0 || (type.rank < 3 && chance(g, 20))) {
        memmove(type.shape + 1, type.shape, (size_t)type.rank++ * sizeof(int));
        type.shape[0] = 4;
    }
    Array array = declare_array(g, "", 'x', type, 35);
    PUSH(g->arena, g->inputs, array);
    return array;
}

Array output_for(Generator *g, Type type, bool may_reuse) {
    const Array *found = may_reuse ? find_array(g, &g->outputs, type) : NULL;
    if (found && chance(g, 70)) return *found;
    Array array = declare_array(g, "inout ", 'y', type, 65);
    array.name = FORMAT("%s[g]", array.name);
    PUSH(g->arena, g->outputs, array);
    return array;
}

Array total_for(Generator *g, Type type) {
    if (type.rank == 0) type = (Type){.elem = type.elem, .rank = 1, .shape = {3}};
    return declare_array(g, "inout ", 'z', type, 60);
}

const char *verdicts_for(Generator *g, const char *sizes) {
    const char *name = FORMAT("holds%d", g->sample->arguments.count);
    PUSH(g->arena, g->sample->arguments,
         ((Part){name, FORMAT("inout %s: bool[G, %s]", name, sizes)}));
    return name;
}

static const Part functions[] = {
    {"blend", "fn blend(a, b, weight = 2) { return a * weight - b; }"},
    {"latest", "fn latest(a, b) { return where(b != 0, b, a); }"},
    {"split", "fn split(x) { let top = max(x, axis = -1); return top, x - reshape(top, -1, 1); }"},
    {"either", "fn either(c, a, b) { if c { return a; } return b; }"},
    {"climb", "fn climb(x, limit) {\n"
              "    var now = x;\n"
              "    for i in 0 .. 3 { if i >= limit { return now; } now += 1; }\n"
              "    return x;\n"
              "}"},
    {"bump", "fn bump(place, by) { place += by; }"},
};

void use_function(Generator *g, const char *name) {
    for (int i = 0; i < g->sample->functions.count; i++)
        if (strcmp(g->sample->functions.items[i].name, name) == 0) return;
    for (int i = 0; i < COUNT(functions); i++)
        if (strcmp(functions[i].name, name) == 0)
            PUSH(g->arena, g->sample->functions, functions[i]);
}

static void choose_palette(Generator *g) {
    int style = below(g, 10);
    for (int i = 0; i < PALETTE; i++) {
        bool is_round = style < 3 || (style < 8 && chance(g, 50));
        g->sizes[i] = is_round ? PICK(int, 4, 8, 16, 16, 16, 32, 32, 32, 48, 64, 64, 128)
                               : PICK(int, 1, 2, 3, 3, 5, 9, 9, 12, 17, 24, 33, 40, 72, 100, 127);
    }
}

// Aligned sizes and unit strides let the launcher take the fast variant.
static const char *choose_settings(Generator *g, uint64_t seed) {
    bool aligned = chance(g, 55);
    int sizes[2];
    for (int i = 0; i < 2; i++)
        sizes[i] = aligned ? PICK(int, 16, 32, 48, 64, 80, 144)
                           : PICK(int, 0, 1, 7, 15, 17, 31, 33, 50, 50, 65, 65, 99, 129, 129);
    bool is_hard = g->inexact && chance(g, 50);
    const char *values = is_hard ? "hard" : g->inexact && chance(g, 70) ? "wide" : "exact";
    return FORMAT("// seed=%llu M=%d N=%d B=%d G=%d variant=%s strides=%s values=%s%s",
                  (unsigned long long)seed, sizes[0], sizes[1], 2 + below(g, 8), 1 + below(g, 4),
                  aligned || chance(g, 30) ? "any" : "general", aligned ? "rows" : "any", values,
                  g->fast_math ? " fast-math" : "");
}

// More than a thread's vector registers hold, once a few such tiles are alive.
static void choose_large_tiles(Generator *g) {
    g->most_a_thread = MOST_A_THREAD_IN_LARGE_TILES;
    g->budget = 3 * MOST_A_THREAD_IN_LARGE_TILES;
    for (int i = 0; i < PALETTE; i++) g->sizes[i] = PICK(int, 64, 80, 100, 128);
}

static void choose_grid(Generator *g) {
    Sample *sample = g->sample;
    int rank = PICK(int, 1, 1, 1, 2, 3);
    sample->grid = rank == 1   ? "grid(g: G)"
                   : rank == 2 ? "grid(gx: 2, gy: cdiv(G, 2))"
                               : "grid(gx: cdiv(G, 4), gy: 2, gz: 2)";
    if (rank > 1) {
        Line number = {.text =
                           rank == 2 ? "let g = gy * 2 + gx;" : "let g = gx * 4 + gy * 2 + gz;"};
        PUSH(g->arena, sample->lines, number);
    }
    int threads = chance(g, 30) ? 0 : 32 * PICK(int, 1, 1, 2, 2, 3, 4, 4, 4, 5, 6, 7, 8, 8, 16, 32);
    g->threads = threads ? min_int(threads, 192) : 128;
    sample->clauses =
        FORMAT("%s%s", threads ? FORMAT(" threads(%d)", threads) : "",
               rank > 1 && chance(g, 50) ? FORMAT(" swizzle(%d)", 2 + below(g, 3)) : "");
}

Sample *sample_generate(Arena *arena, uint64_t seed) {
    Generator generator = {.arena = arena, .sample = NEW(arena, Sample), .random = seed};
    Generator *g = &generator;
    g->inexact = chance(g, 35);
    g->fast_math = chance(g, g->inexact ? 50 : 30);
    g->most_a_thread = MOST_A_THREAD;
    g->favourite = chance(g, 40) ? ELEM_F16 : (Elem)(ELEM_F16 + below(g, ELEM_BOOL - ELEM_F16));
    g->budget = PICK(int, 20, 30, 45, 60, 90, 160);
    g->sample->settings = choose_settings(g, seed);
    choose_palette(g);
    if (chance(g, 4)) choose_large_tiles(g);
    choose_grid(g);
    generate_body(g);
    return g->sample;
}

static bool mentions(const char *text, const char *name) {
    for (const char *at = text; (at = strstr(at, name)); at++)
        if ((at == text || !isalnum((unsigned char)at[-1])) &&
            !isalnum((unsigned char)at[strlen(name)]))
            return true;
    return false;
}

const char *sample_source(Arena *arena, const Sample *sample) {
    Text body = {.arena = arena}, text = {.arena = arena};
    for (const Line *line = sample->lines.items; line < sample->lines.items + sample->lines.count;
         line++)
        if (!line->is_dropped) text_printf(&body, "%*s%s\n", 4 + 4 * line->depth, "", line->text);
    text_printf(&text, "%s\n", sample->settings);
    for (int i = 0; i < sample->functions.count; i++)
        if (mentions(text_string(&body), sample->functions.items[i].name))
            text_printf(&text, "%s\n", sample->functions.items[i].text);
    text_printf(&text, "kernel fuzzed(\n    sizes: u8[G, B, M, N], n: i32, scale: f32");
    for (int i = 0; i < sample->arguments.count; i++)
        if (mentions(text_string(&body), sample->arguments.items[i].name))
            text_printf(&text, ",\n    %s", sample->arguments.items[i].text);
    text_printf(&text, ")\n    %s%s\n{\n%s}\n", sample->grid, sample->clauses, text_string(&body));
    return text_string(&text);
}
