// A whole check: the planned launches on ordinary values, then the hard values.
#include "reference/check_state.h"
#include "support/basics.h"

#include <math.h>

// How far from 1, in binades, the floats that packed bytes decode to may lie.
enum { ORDINARY_BINADES = 3, HARD_BINADES = 12 };
// Hard values may keep a loop from ever ending. They get this many iterations beyond the ordinary
// ones.
enum { HARD_ITERATIONS = 4096, HARD_ITERATIONS_FACTOR = 8 };

static const char *const value_names[VALUES_COUNT] = {
    [VALUES_POSITIVE] = "positive values",
    [VALUES_WHOLE] = "whole numbers",
    [VALUES_TIED] = "ties",
    [VALUES_LARGE] = "large values",
    [VALUES_HUGE] = "huge values",
    [VALUES_TINY] = "tiny values",
    [VALUES_MASKED] = "masked rows",
};

typedef struct {
    Subject subject;
    Arena *arena;
    const Given *fixed;
    uint64_t seed;
    CheckReport *report;
    LaunchPlan plan;
    uint64_t inputs, packed; // the made-up tensors whose values can vary, and those to be decoded
    Decodings *decodings;
    bool *reached; // by operation, in launches that are ok
    int64_t most_iterations;
    int judged, unjudged; // of the planned launches that write anything
    double hard_work;
} Checker;

// A launch with its tensors, and the reference's results.
typedef struct {
    Arena *arena;
    const PlannedLaunch *planned;
    Recipe recipe;
    Expectation *expectation; // NULL if the arguments were refused
    tilec_error *error;
} Attempt;

static bool is_hard(Values values) {
    return values >= VALUES_TIED;
}

static void find_inputs(Checker *c) {
    const Subject *subject = &c->subject;
    for (int i = 0; i < subject->ir->arguments.count; i++) {
        const Argument *argument = &subject->ir->arguments.items[i];
        if (!argument->is_tensor || argument->mode == ARGUMENT_OUT ||
            is_given(c->fixed, subject->instance->outline_index[i]))
            continue;
        bool has_bits = holds_bits(argument, &subject->roles, i);
        c->inputs |= (uint64_t)(has_bits || !elem_is_integer(argument->elem)) << i;
        c->packed |= (uint64_t)(has_bits && is_among(subject->roles.decoded, i)) << i;
    }
}

// ---- One launch

static tilec_error *run_reference(Checker *c, Attempt *attempt) {
    const Subject *subject = &c->subject;
    Recipe recipe = attempt->recipe;
    if (recipe.values != VALUES_ORDINARY) recipe.chosen &= ~c->packed;
    Given *given = arena_copy(attempt->arena, c->fixed, sizeof *given);
    give_values(subject->instance, c->plan.free_sizes, attempt->planned->values, given);
    TRY(make_tensors(subject, attempt->arena, &recipe, given));
    bool is_extreme = recipe.values == VALUES_HUGE || recipe.values == VALUES_TINY;
    TRY(moderate_decodings(c->decodings, given, c->packed,
                           is_extreme ? HARD_BINADES : ORDINARY_BINADES));
    Expectation *e;
    TRY(expectation_prepare(subject, attempt->arena, given, &e));
    attempt->expectation = e;
    e->launch.reached = NEW_ARRAY(attempt->arena, bool, subject->ir->op_count);
    if (is_hard(recipe.values))
        e->launch.step_limit = HARD_ITERATIONS + HARD_ITERATIONS_FACTOR * c->most_iterations;
    return expectation_run(e, attempt->arena);
}

static Attempt start_attempt(Checker *c, const PlannedLaunch *planned, Strides strides,
                             Values values, uint64_t chosen) {
    Attempt attempt = {.arena = arena_child(c->arena),
                       .planned = planned,
                       .recipe = {.seed = planned->seed,
                                  .typical = planned->values + c->subject.ir->sizes.count,
                                  .strides = strides,
                                  .values = values,
                                  .chosen = chosen}};
    attempt.error = run_reference(c, &attempt);
    return attempt;
}

static void abandon(Attempt *attempt) {
    tilec_error_free(attempt->error);
    arena_free(attempt->arena);
}

static bool can_be_judged(const Attempt *attempt) {
    return !attempt->error && !is_mostly_unchecked(attempt->expectation) &&
           !attempt->expectation->result.unsure.source;
}

static const char *remark_on(const Checker *c, const Attempt *attempt) {
    const Kernel *ir = c->subject.ir;
    const Recipe *recipe = &attempt->recipe;
    Text text = {.arena = attempt->arena};
    if (!c->plan.has_given_sizes)
        text_printf(&text, attempt->planned->variant == VARIANT_FAST ? "fast" : "general");
    if (recipe->values == VALUES_ORDINARY) return text_string(&text);
    text_printf(&text, "%s%s", text.length ? ", " : "", value_names[recipe->values]);
    if (recipe->chosen != c->inputs)
        text_printf(&text, " in %s", ir->arguments.items[__builtin_ctzll(recipe->chosen)].name);
    return text_string(&text);
}

// Sizes that suit the fast variant take the general one only if they are made to.
static tilec_error *launch_variant(Checker *c, const Attempt *attempt) {
    tilec_kernel *kernel = c->subject.kernel;
    Variant variant = attempt->planned->variant;
    unsigned allowed = kernel->variants;
    if (variant == VARIANT_GENERAL && is_among(allowed, VARIANT_GENERAL))
        kernel->variants = 1U << VARIANT_GENERAL;
    tilec_error *error = expectation_compare(attempt->expectation, attempt->arena);
    kernel->variants = allowed;
    return error;
}

static tilec_error *finish_attempt(Checker *c, Attempt *attempt) {
    const Expectation *e = attempt->expectation;
    tilec_error *error = attempt->error ? attempt->error : launch_variant(c, attempt);
    if (e)
        error = report_launch(c->report, e,
                              describe_launch(attempt->arena, e, remark_on(c, attempt)), error);
    if (e && !error && !is_mostly_unchecked(e))
        for (int i = 0; i < c->subject.ir->op_count; i++) c->reached[i] |= e->launch.reached[i];
    arena_free(attempt->arena);
    return error;
}

// ---- Ordinary values

// Sizes that the caller gave are taken as they are. Others take turns through the layouts.
static Strides strides_for(const Checker *c, int number) {
    const PlannedLaunch *launches = c->plan.launches.items;
    if (c->plan.has_given_sizes) return STRIDES_DENSE;
    int earlier = 0;
    for (int i = 0; i < number; i++) earlier += launches[i].variant == launches[number].variant;
    if (launches[number].variant == VARIANT_FAST)
        return earlier % 2 ? STRIDES_PADDED : STRIDES_DENSE;
    return earlier % 3 == 0 ? STRIDES_ODD : earlier % 3 == 1 ? STRIDES_DENSE : STRIDES_TRANSPOSED;
}

// Positive values suit logarithms and roots, and whole numbers suit narrow sums. Those test no
// rounding, so they do not stand in for a launch whose sizes the caller asked about.
static tilec_error *check_planned(Checker *c, const PlannedLaunch *planned, Strides strides) {
    Attempt attempt = start_attempt(c, planned, strides, VALUES_ORDINARY, c->inputs);
    Values last = c->plan.has_given_sizes ? VALUES_POSITIVE : VALUES_WHOLE;
    for (Values values = VALUES_POSITIVE;
         values <= last && c->inputs && !attempt.error && is_mostly_unchecked(attempt.expectation);
         values++) {
        Attempt other = start_attempt(c, planned, strides, values, c->inputs);
        bool is_better = can_be_judged(&other);
        abandon(is_better ? &attempt : &other);
        if (is_better) attempt = other;
    }
    const Expectation *e = attempt.expectation;
    if (!attempt.error && e->written) ++*(is_mostly_unchecked(e) ? &c->unjudged : &c->judged);
    if (!attempt.error && e->result.most_iterations > c->most_iterations)
        c->most_iterations = e->result.most_iterations;
    return finish_attempt(c, &attempt);
}

// The largest of the general variant's launches that would really take the fast one.
static tilec_error *check_unaligned(Checker *c) {
    PlannedLaunch largest = {0};
    for (int i = 0; i < c->plan.launches.count && !c->plan.has_given_sizes; i++) {
        const PlannedLaunch *planned = &c->plan.launches.items[i];
        if (planned->is_unaligned && planned->work > largest.work) largest = *planned;
    }
    largest.variant = VARIANT_FAST;
    return largest.is_unaligned ? check_planned(c, &largest, STRIDES_DENSE) : NULL;
}

// ---- Hard values

// Values on which the reference can tell little, such as -inf in a product, are passed over.
static tilec_error *try_hard_values(Checker *c, const PlannedLaunch *planned, Values values,
                                    uint64_t chosen, bool *launched) {
    *launched = false;
    if (c->hard_work + planned->work > MOST_WORK) return NULL;
    c->hard_work += planned->work;
    Attempt attempt = start_attempt(c, planned, STRIDES_DENSE, values, chosen);
    *launched = can_be_judged(&attempt);
    if (*launched) return finish_attempt(c, &attempt);
    abandon(&attempt);
    return NULL;
}

// A mask goes into one tensor at a time. Other values go into all, or else into the first that can
// take them alone.
static tilec_error *check_hard_values(Checker *c, const PlannedLaunch *planned, Values values) {
    const Kernel *ir = c->subject.ir;
    uint64_t takers = 0;
    for (int i = 0; i < ir->arguments.count; i++) {
        Elem elem = ir->arguments.items[i].elem;
        bool takes = elem == ELEM_BOOL ? values == VALUES_MASKED
                                       : elem_is_float(elem) || values == VALUES_TIED;
        takers |= (uint64_t)(takes && is_among(c->inputs & ~c->packed, i)) << i;
    }
    bool launched = false, each = values == VALUES_MASKED;
    if (takers && !each) TRY(try_hard_values(c, planned, values, c->inputs, &launched));
    if (!each && !(takers & (takers - 1))) return NULL;
    for (; takers && (each || !launched); takers &= takers - 1)
        TRY(try_hard_values(c, planned, values, takers & -takers, &launched));
    return NULL;
}

// ---- The whole

static tilec_error *conclude(Checker *c) {
    Text *text = &c->report->text;
    if (c->unjudged && c->unjudged >= c->judged)
        return error_new(
            TILEC_ERROR_KERNEL,
            "the results of '%s' are mostly unchecked: the reference is NaN, or rounding "
            "could move it by as much as its value\n"
            "help: try smaller sizes, a wider type for sums, or inputs from files%s",
            c->subject.ir->name,
            interp_order_may_matter(c->subject.ir)
                ? "\nnote: a tensor that hangs on the order of atomics cannot be judged either"
                : "");
    report_unreached_lines(text, c->arena, c->subject.ir, c->reached);
    FOR_EACH_OP (loop, &c->plan.shallow_loops)
        text_printf(text, "not filled: %s:%d: no launch ran this loop past its %d stages\n",
                    loop->span.source->path, loop->span.line, op_stages(loop));
    return NULL;
}

static tilec_error *run_check(Checker *c) {
    Subject *subject = &c->subject;
    TRY(kernel_instance(subject->kernel, c->fixed, &subject->instance));
    TRY(bind_names(subject->kernel, subject->instance, c->fixed, subject->instance->present));
    TRY(check_build_ir(subject, c->arena, &subject->ir));
    subject->roles = find_roles(subject->ir, c->arena);
    find_inputs(c);
    c->decodings = decodings_new(subject, c->arena, c->seed);
    c->reached = NEW_ARRAY(c->arena, bool, subject->ir->op_count);
    TRY(plan_launches(subject, c->arena, c->fixed, c->seed, &c->plan));
    for (int i = 0; i < c->plan.launches.count; i++)
        TRY(check_planned(c, &c->plan.launches.items[i], strides_for(c, i)));
    TRY(check_unaligned(c));
    for (Values values = VALUES_TIED; c->judged > c->unjudged && values < VALUES_COUNT; values++)
        for (int i = 0; i < c->plan.for_hard_values.count; i++)
            TRY(check_hard_values(c, &c->plan.for_hard_values.items[i], values));
    return conclude(c);
}

tilec_error *check_kernel(tilec_kernel *kernel, Arena *arena, const Given *given, uint64_t seed,
                          CheckReport *report) {
    Checker checker = {.subject.kernel = kernel,
                       .arena = arena_child(arena),
                       .fixed = given,
                       .seed = seed,
                       .report = report};
    tilec_error *error = run_check(&checker);
    arena_free(checker.arena);
    return error;
}
