#include "runtime/compile/chooser.h"

#include "runtime/compile/spills.h"
#include "runtime/compile/translate.h"
#include "support/basics.h"

#include <string.h>

enum { LARGE_SIZE = 4096 }; // stands for one that is not known, where others are

// ---- Without sizes

static tilec_error *appraise_choices(const Chooser *chooser, const tilec_kernel *kernel,
                                     Arena *arena, const Choices *choices, const Sizes *sizes,
                                     Choice *choice) {
    Config config = {.defines = defines_with_choices(arena, kernel, &chooser->defines, choices)};
    TRY(appraise(kernel, arena, &config, sizes, choice));
    choice->choices = *choices;
    return NULL;
}

static tilec_error *choose_usual(Chooser *chooser, const tilec_kernel *kernel, Arena *arena) {
    TuningResults tuned = tuning_rank(arena, &chooser->tuned, NULL);
    for (int i = 0; i < tuned.count; i++) {
        TRY(appraise_choices(chooser, kernel, arena, &tuned.items[i].choices, NULL,
                             &chooser->usual));
        if (chooser->usual.compiles) return NULL;
    }
    return choose(kernel, arena, &(ChoiceQuery){.open.defines = chooser->defines}, &chooser->usual);
}

static tilec_error *check_size_name(const Chooser *chooser, const char *name) {
    const SizeReader *reader = &chooser->reader;
    for (int i = 0; i < reader->count; i++)
        if (strcmp(reader->sources[i].name, name) == 0) return NULL;
    tilec_error *error =
        error_new(TILEC_ERROR_USAGE, "'%s' has no size named '%s'", reader->ir->name, name);
    for (int i = 0; i < reader->count; i++)
        error = error_append(error, i ? ", %s" : "help: its sizes are %s", reader->sources[i].name);
    return reader->count ? error_append(error, "\n") : error;
}

tilec_error *chooser_start(Chooser *chooser, const tilec_kernel *kernel, Arena *arena,
                           const Defines *defines) {
    *chooser = (Chooser){.defines = *defines};
    Sets sets = open_sets(kernel, defines);
    for (int i = 0; i < sets.count; i++) chooser->by_size |= !sets.shapes_tensor[i];
    if (sets.count) {
        chooser->tuned = tuning_read(kernel, arena, defines);
        Arena *scratch = arena_child(arena);
        TRY(choose_usual(chooser, kernel, scratch));
        arena_free(scratch);
    }
    if (!chooser->by_size && !kernel->sizes.count) return NULL;
    Defines all = defines_with_choices(arena, kernel, defines, &chooser->usual.choices);
    Diagnostics diags = {.text.arena = arena};
    Kernel *ir =
        frontend_build(arena, &diags, kernel->program, kernel->outline, all.items, all.count);
    if (!ir) return error_from_diagnostics(&diags);
    TRY(size_reader_start(&chooser->reader, kernel, ir));
    for (int i = 0; i < kernel->sizes.count; i++)
        TRY(check_size_name(chooser, kernel->sizes.items[i].name));
    return NULL;
}

// ---- By size

// The largest sizes of the bucket, so that its first launch is no different from its others. NULL
// if none is known.
static const Sizes *bucket_sizes(const Chooser *chooser, const tilec_kernel *kernel, Arena *arena,
                                 const int64_t *values) {
    Sizes *sizes = NEW(arena, Sizes);
    bool any = false;
    for (int i = 0; chooser->by_size && i < chooser->reader.count; i++) {
        const char *name = chooser->reader.sources[i].name;
        const NamedSize *option = sizes_find(&kernel->sizes, name);
        int64_t value = option ? option->value : values ? values[i] : UNKNOWN_SIZE;
        any |= value != UNKNOWN_SIZE;
        int bucket = size_bucket(value == UNKNOWN_SIZE ? LARGE_SIZE : value);
        NamedSize largest = {name, INT64_C(1) << min_int(bucket, 30)};
        PUSH(arena, *sizes, largest);
    }
    return any ? sizes : NULL;
}

// Leaves the usual choice only for a gain that is worth another compilation.
static tilec_error *estimate_by_size(const Chooser *chooser, const tilec_kernel *kernel,
                                     Arena *arena, const ChoiceQuery *query, Choice *best) {
    Choice usual;
    TRY(choose(kernel, arena, query, best));
    TRY(appraise_choices(chooser, kernel, arena, &chooser->usual.choices, query->sizes, &usual));
    double gain = costs_of(kernel->device->target->family)->worth_a_compile;
    if (best->cost.missing_words == usual.cost.missing_words &&
        best->cost.cycles > (1 - gain) * usual.cost.cycles)
        *best = usual;
    return NULL;
}

// A result for other sizes is still a measurement, so it stands unless it is far behind.
static tilec_error *choose_by_size(const Chooser *chooser, const tilec_kernel *kernel, Arena *arena,
                                   const ChoiceQuery *query, Choice *best) {
    double doubt = costs_of(kernel->device->target->family)->doubt_of_estimate;
    TuningResults results = tuning_rank(arena, &chooser->tuned, query->sizes);
    Choice estimated = {0};
    for (int i = 0; i < results.count; i++) {
        TRY(appraise_choices(chooser, kernel, arena, &results.items[i].choices, query->sizes,
                             best));
        if (!best->compiles || !same_interface(best, &chooser->usual)) continue;
        if (tuning_covers(&results.items[i], query->sizes)) return NULL;
        if (!estimated.compiles) TRY(choose(kernel, arena, query, &estimated));
        if (best->cost.cycles <= (1 + doubt) * estimated.cost.cycles) return NULL;
    }
    return estimate_by_size(chooser, kernel, arena, query, best);
}

// The passes know no sizes, and CU mode is slower for a launch of few workgroups.
static tilec_error *choose_mode(const tilec_kernel *kernel, Arena *arena, const Sizes *sizes,
                                const Choice *best, Config *config) {
    if (!sizes || !best->cu_mode || kernel->cu_mode) return NULL;
    Choice spread;
    config->restraint.wgp_mode = true;
    TRY(appraise(kernel, arena, config, sizes, &spread));
    config->restraint.wgp_mode = spread.compiles && !spread.cost.missing_words &&
                                 tile_cost_is_less(kernel->device->target, spread.cost, best->cost);
    return NULL;
}

static bool was_tuned(const Chooser *chooser, const Choices *choices) {
    for (int i = 0; i < chooser->tuned.count; i++)
        if (memcmp(&chooser->tuned.items[i].choices, choices, sizeof *choices) == 0) return true;
    return false;
}

tilec_error *chooser_configure(const Chooser *chooser, const tilec_kernel *kernel, Arena *arena,
                               const int64_t *sizes, unsigned variants, Config *config) {
    ChoiceQuery query = {.open.defines = chooser->defines,
                         .sizes = bucket_sizes(chooser, kernel, arena, sizes),
                         .from = &chooser->usual};
    Choice best = chooser->usual;
    if (query.sizes) TRY(choose_by_size(chooser, kernel, arena, &query, &best));
    *config =
        (Config){.defines = defines_with_choices(arena, kernel, &chooser->defines, &best.choices)};
    config->restraint.few_workgroups = best.few_workgroups;
    TRY(choose_mode(kernel, arena, query.sizes, &best, config));
    if (!variants) return NULL;
    // What was timed was timed with its spills.
    if (!chooser->by_size || was_tuned(chooser, &best.choices)) query.open = *config;
    return avoid_spills(kernel, arena, query, &best.choices, variants, config);
}

tilec_error *configure_from_options(const tilec_kernel *kernel, Arena *arena, unsigned variants,
                                    Config *config) {
    Chooser *chooser = NEW(arena, Chooser);
    TRY(chooser_start(chooser, kernel, arena, &kernel->defines));
    return chooser_configure(chooser, kernel, arena, NULL, variants, config);
}
