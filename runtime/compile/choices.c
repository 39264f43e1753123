#include "runtime/compile/choices.h"

#include "runtime/compile/translate.h"
#include "support/basics.h"

#include <string.h>

// How many combinations may be refused, by the front end and by the far slower passes, before the
// search for one that compiles stops.
enum { MAX_REFUSED_PROGRAMS = 1 << 16, MAX_REFUSED_LAYOUTS = 1024 };
enum { REFUSED_BEFORE_DESCENT = 1024, MAX_SWEEPS = 3, FEW_COMBINATIONS = 64 };

bool is_defined(const Defines *defines, const char *name) {
    for (int i = 0; i < defines->count; i++)
        if (strcmp(defines->items[i].name, name) == 0) return true;
    return false;
}

Defines defines_copy(Arena *arena, const Defines *defines) {
    Defines copy = {0};
    for (int i = 0; i < defines->count; i++) PUSH(arena, copy, defines->items[i]);
    return copy;
}

Sets open_sets(const tilec_kernel *kernel, const Defines *defines) {
    Sets sets = {0};
    for (int i = 0; i < kernel->outline->parameters.count && sets.count < MAX_SETS; i++) {
        const ParameterOutline *parameter = &kernel->outline->parameters.items[i];
        if (parameter->choices.count <= 1 || is_defined(defines, parameter->name)) continue;
        for (int s = 0; s < kernel->sources.count; s++)
            sets.shapes_tensor[sets.count] |= kernel->sources.items[s].parameter == i;
        sets.items[sets.count++] = parameter;
    }
    return sets;
}

Defines defines_with_choices(Arena *arena, const tilec_kernel *kernel, const Defines *defines,
                             const Choices *choices) {
    Defines all = defines_copy(arena, defines);
    Sets sets = open_sets(kernel, defines);
    for (int i = 0; i < sets.count; i++) {
        const ParameterOutline *set = sets.items[i];
        PUSH(arena, all, ((Define){set->name, set->choices.items[choices->at[i]]}));
    }
    return all;
}

bool next_choices(const Sets *sets, Choices *choices) {
    for (int i = sets->count - 1; i >= 0; i--) {
        if (++choices->at[i] < sets->items[i]->choices.count) return true;
        choices->at[i] = 0;
    }
    return false;
}

// ---- One combination

static CacheKey interface_of(const Kernel *ir) {
    CacheKey *keys = NEW_ARRAY(ir->arena, CacheKey, ir->op_count), interface = {0};
    FOR_EACH_OP (op, &ir->launch) {
        int64_t facts[] = {op->code, op->type.elem, op->attributes[1].bits};
        key_mix(&keys[op->id], facts, sizeof facts);
        for (int i = 0; i < op->arg_count; i++)
            key_mix(&keys[op->id], &keys[op->args[i]->id], sizeof *keys);
    }
    for (int i = 0; i < ir->arguments.count; i++) {
        const Argument *argument = &ir->arguments.items[i];
        key_mix_string(&interface, argument->name);
        key_mix(&interface, &argument->elem, sizeof argument->elem);
        for (int axis = 0; argument->is_tensor && axis < argument->rank; axis++)
            key_mix(&interface, &keys[argument->shape[axis]->id], sizeof *keys);
    }
    for (int i = 0; i < ir->sizes.count; i++) key_mix_string(&interface, ir->sizes.items[i]);
    for (int i = 0; i < ir->requirements.count; i++)
        key_mix(&interface, &keys[ir->requirements.items[i].condition->id], sizeof *keys);
    return interface;
}

bool same_interface(const Choice *a, const Choice *b) {
    return memcmp(&a->interface, &b->interface, sizeof a->interface) == 0;
}

typedef struct {
    const tilec_kernel *kernel;
    Arena *arena;
    const ChoiceQuery *query;
    const Defines *defines;
    Choice best;
    VEC(Choices) tried; // by the passes
    int refused;        // by the front end
} Search;

static TileCost cost_of(const Search *search, const PartialCompile *trial) {
    return search->query->sizes ? launch_cost(trial->ir, &trial->work) : tile_cost(trial->ir);
}

// With sizes, much of the cost is the same for any tile, so every gain counts. The caller judges
// whether their sum is worth it.
static bool is_best(const Search *search, const PartialCompile *trial) {
    if (!search->best.compiles) return true;
    TileCost cost = cost_of(search, trial), best = search->best.cost;
    if (search->query->sizes && cost.missing_words == best.missing_words)
        return cost.cycles < best.cycles;
    return tile_cost_is_less(trial->ir->target, cost, best);
}

// More waves for each workgroup, or WGP mode, would put them to work.
static bool leaves_simds_idle(const PartialCompile *trial) {
    const Target *target = trial->ir->target;
    int used = min_int(trial->ir->threads / LANES, processor_simds(target));
    int simds = target->compute_units * costs_of(target->family)->simds_per_unit;
    return used < 4 && 2 * used * trial->work.workgroups <= simds;
}

// The general variant has the same tiles and buffers, so it is not tried.
static tilec_error *keep_if_best(Search *search, Arena *arena, const Config *config,
                                 const Choices *choices) {
    const ChoiceQuery *query = search->query;
    PartialCompile trial;
    TRY(translate_to_layouts(search->kernel, arena, config, VARIANT_FAST, query->sizes, &trial));
    Config spread = *config;
    if (query->sizes && !config->restraint.few_workgroups && leaves_simds_idle(&trial)) {
        spread.restraint.few_workgroups = true;
        TRY(translate_to_layouts(search->kernel, arena, &spread, VARIANT_FAST, query->sizes,
                                 &trial));
    }
    // Its buffers can only add to the cost, so one that is behind already needs none.
    if (!is_best(search, &trial)) return NULL;
    TRY(translate_to_buffers(arena, &trial));
    Choice choice = {true,
                     *choices,
                     cost_of(search, &trial),
                     trial.ir->threads,
                     trial.ir->spare_registers,
                     trial.ir->target->cu_mode,
                     trial.ir->few_workgroups,
                     interface_of(trial.ir)};
    if (is_best(search, &trial) && (!query->from || same_interface(&choice, query->from)))
        search->best = choice;
    return NULL;
}

static tilec_error *unless_refusal(tilec_error *error) {
    if (!error || tilec_error_get_kind(error) != TILEC_ERROR_PROGRAM) return error;
    tilec_error_free(error);
    return NULL;
}

static tilec_error *consider(Search *search, Choices choices) {
    for (int i = 0; i < search->tried.count; i++)
        if (memcmp(&search->tried.items[i], &choices, sizeof choices) == 0) return NULL;
    PUSH(search->arena, search->tried, choices);
    Arena *scratch = arena_child(search->arena);
    Config config = {defines_with_choices(scratch, search->kernel, search->defines, &choices),
                     search->query->open.restraint};
    tilec_error *error = keep_if_best(search, scratch, &config, &choices);
    arena_free(scratch);
    return unless_refusal(error);
}

// ---- The search

// A tile may gain only if two of its sides shrink together.
static tilec_error *step_in_pairs(Search *search, const Sets *sets) {
    for (int i = 0, j = 1; j < sets->count; i++, j++) {
        Choices next = search->best.choices;
        if (!sets->shapes_tensor[i] && !sets->shapes_tensor[j] &&
            ++next.at[i] < sets->items[i]->choices.count &&
            ++next.at[j] < sets->items[j]->choices.count)
            TRY(consider(search, next));
    }
    return NULL;
}

// One set at a time, so the work grows with the sum of the sets' sizes and not with their product.
static tilec_error *improve(Search *search, const Sets *sets) {
    for (int sweep = 0; sweep < MAX_SWEEPS; sweep++)
        for (int i = 0; i < sets->count; i++)
            for (int at = 0; !sets->shapes_tensor[i] && at < sets->items[i]->choices.count; at++) {
                Choices neighbour = search->best.choices;
                neighbour.at[i] = at;
                TRY(consider(search, neighbour));
            }
    return NULL;
}

// Far too large a tile may not improve with any one step. Then the combinations are tried from the
// last backwards, until one fits.
static tilec_error *search_from_both_ends(Search *search, const Sets *sets) {
    TRY(improve(search, sets));
    for (int n = 0; n < FEW_COMBINATIONS && search->best.cost.missing_words; n++) {
        Choices next = search->best.choices;
        int rest = n;
        for (int i = sets->count; i--;) {
            int count = sets->items[i]->choices.count;
            if (sets->shapes_tensor[i]) continue;
            next.at[i] = count - 1 - rest % count;
            rest /= count;
        }
        TRY(consider(search, next));
    }
    TRY(improve(search, sets));
    TRY(step_in_pairs(search, sets));
    return improve(search, sets);
}

// How many errors the front end finds, such as requirements that fail.
static int errors_with(Search *search, const Choices *choices) {
    Arena *scratch = arena_child(search->arena);
    const tilec_kernel *kernel = search->kernel;
    Defines all = defines_with_choices(scratch, kernel, search->defines, choices);
    Diagnostics diags = {.text.arena = scratch};
    frontend_build(scratch, &diags, kernel->program, kernel->outline, all.items, all.count);
    arena_free(scratch);
    search->refused += diags.errors > 0;
    return diags.errors;
}

// Tries each value of set `i` with each of set `j`, which may be the same. Keeps what fixes errors.
static void vary_two(Search *search, const Sets *sets, int i, int j, Choices *at, int *errors) {
    int inner = i == j ? 1 : sets->items[j]->choices.count;
    for (int n = 0; *errors && n < sets->items[i]->choices.count * inner; n++) {
        Choices next = *at;
        next.at[j] = n % inner;
        next.at[i] = n / inner;
        int found = errors_with(search, &next);
        if (found < *errors) *at = next, *errors = found;
    }
}

// Meets requirements on single sets or pairs, without counting through all that lie between.
static tilec_error *descend(Search *search, const Sets *sets, Choices at) {
    int errors = errors_with(search, &at);
    for (int before = errors + 1; errors < before;) {
        before = errors;
        for (int apart = 0; apart < sets->count && errors == before; apart++)
            for (int i = 0; i + apart < sets->count; i++)
                vary_two(search, sets, i, i + apart, &at, &errors);
    }
    return errors ? NULL : consider(search, at);
}

static bool is_within_budget(const Search *search) {
    return search->refused < MAX_REFUSED_PROGRAMS && search->tried.count < MAX_REFUSED_LAYOUTS;
}

// Tries the combinations in order. False in *exhausted if it had to leave some out.
static tilec_error *find_first(Search *search, const Sets *sets, bool *exhausted) {
    Choices next = {0};
    TRY(consider(search, next));
    while (!search->best.compiles && is_within_budget(search) &&
           !(*exhausted = !next_choices(sets, &next))) {
        if (!errors_with(search, &next))
            TRY(consider(search, next));
        else if (search->refused == REFUSED_BEFORE_DESCENT)
            TRY(descend(search, sets, (Choices){0}));
    }
    if (search->best.compiles || *exhausted) return NULL;
    for (int i = 0; i < sets->count; i++) next.at[i] = sets->items[i]->choices.count - 1;
    return descend(search, sets, next);
}

static tilec_error *refusal_of_first(const Search *search, bool exhausted) {
    Kernel *ir;
    tilec_error *error = translate_to_ir(search->kernel, search->arena, &search->query->open,
                                         VARIANT_FAST, NULL, &ir);
    if (!error) return NULL;
    if (exhausted)
        return error_append(error, "note: this is with each set's first choice; no other "
                                   "combination compiles either\n");
    return error_append(error,
                        "note: this is with each set's first choice; tilec stopped after %d "
                        "combinations, and one of the others may well compile\n"
                        "help: put values that compile first in their sets, or set some with -D\n",
                        search->refused + search->tried.count);
}

static tilec_error *search_sets(Search *search) {
    const ChoiceQuery *query = search->query;
    Sets sets = open_sets(search->kernel, search->defines);
    for (int i = 0; i < query->excluded.count; i++)
        PUSH(search->arena, search->tried, query->excluded.items[i]);
    if (query->from) {
        search->best.choices = query->from->choices;
        TRY(consider(search, query->from->choices));
    } else {
        bool exhausted = false;
        TRY(find_first(search, &sets, &exhausted));
        if (!search->best.compiles) return refusal_of_first(search, exhausted);
    }
    return search_from_both_ends(search, &sets);
}

static tilec_error *try_as_it_is(Search *search) {
    Arena *scratch = arena_child(search->arena);
    tilec_error *error = keep_if_best(search, scratch, &search->query->open, &(Choices){0});
    arena_free(scratch);
    return unless_refusal(error);
}

// ---- Through the cache

static tilec_error *answer(const tilec_kernel *kernel, Arena *arena, const ChoiceQuery *query,
                           bool searches, Choice *best) {
    CacheKey key = config_key(kernel, searches ? "choice" : "appraisal", &query->open);
    key_mix_string(&key, query->sizes ? "sizes" : "");
    for (int i = 0; query->sizes && i < query->sizes->count; i++) {
        key_mix_string(&key, query->sizes->items[i].name);
        key_mix(&key, &query->sizes->items[i].value, sizeof(int64_t));
    }
    if (query->from) key_mix(&key, &query->from->choices, sizeof(Choices));
    for (int i = 0; i < query->excluded.count; i++)
        key_mix(&key, &query->excluded.items[i], sizeof(Choices));
    Cache *cache = kernel->device->toolchain.cache;
    Search search = {kernel, arena, query, .defines = &query->open.defines};
    Bytes entry;
    if (!cache_find(cache, arena, key, &entry)) {
        TRY(searches ? search_sets(&search) : try_as_it_is(&search));
        entry = (Bytes){(const char *)&search.best, sizeof search.best};
        cache_store(cache, key, entry);
    }
    memcpy(best, entry.data, sizeof *best);
    return NULL;
}

tilec_error *choose(const tilec_kernel *kernel, Arena *arena, const ChoiceQuery *query,
                    Choice *best) {
    return answer(kernel, arena, query, true, best);
}

tilec_error *appraise(const tilec_kernel *kernel, Arena *arena, const Config *config,
                      const Sizes *sizes, Choice *choice) {
    return answer(kernel, arena, &(ChoiceQuery){*config, .sizes = sizes}, false, choice);
}
