#include "tests/library/trials.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_TRIALS = 256, CANDIDATES = 200, MOST_GIVEN = 16 };

typedef struct {
    Trial trials[MOST_TRIALS];
    int count, features;
    bool met[MOST_FEATURES][MOST_LEVELS][MOST_FEATURES][MOST_LEVELS];
} Plan;

bool is_wide(void) {
    return getenv("TEST_WIDE") || test_gpu();
}

// Counts the pairs of values that meet for the first time in the trial.
static int meet(Plan *plan, const Trial *trial, bool remember) {
    int fresh = 0;
    for (int a = 0; a < plan->features; a++)
        for (int b = 0; b < a; b++) {
            bool *met = &plan->met[a][trial->level[a]][b][trial->level[b]];
            fresh += !*met;
            *met |= remember;
        }
    return fresh;
}

static void add(Plan *plan, Trial trial) {
    if (plan->count == MOST_TRIALS) abort();
    meet(plan, &trial, true);
    plan->trials[plan->count++] = trial;
}

static int count_strangers(const Plan *plan, const int *levels) {
    int strangers = 0;
    for (int a = 0; a < plan->features; a++)
        for (int b = 0; b < a; b++)
            for (int i = 0; i < levels[a] * levels[b]; i++)
                strangers += !plan->met[a][i / levels[b]][b][i % levels[b]];
    return strangers;
}

static void make_plan(Plan *plan, const int *levels) {
    while (levels[plan->features]) plan->features++;
    add(plan, (Trial){0});
    for (int feature = 0; feature < plan->features; feature++)
        for (int level = 1; level < levels[feature]; level++) {
            Trial alone = {0};
            alone.level[feature] = level;
            add(plan, alone);
        }
    unsigned short seed[3] = {1, 2, 3};
    while (is_wide() && count_strangers(plan, levels)) {
        Trial best = {0};
        for (int i = 0; i < CANDIDATES; i++) {
            Trial drawn = {0};
            for (int feature = 0; feature < plan->features; feature++)
                drawn.level[feature] = (int)(erand48(seed) * levels[feature]);
            if (meet(plan, &drawn, false) > meet(plan, &best, false)) best = drawn;
        }
        if (meet(plan, &best, false)) add(plan, best);
    }
}

int trial_count(const int *levels) {
    Plan plan = {0};
    make_plan(&plan, levels);
    return is_wide() ? test_family_count() * plan.count : plan.count;
}

Trial plain_trial(int index) {
    return (Trial){.target = index % 2 ? "gfx1201" : "gfx1100"};
}

Trial trial_at(const int *levels, int index) {
    Plan plan = {0};
    make_plan(&plan, levels);
    Trial trial = plan.trials[is_wide() ? index / test_family_count() : index];
    trial.target = plain_trial(index).target;
    return trial;
}

int brief_trial_count(const int *levels) {
    return is_wide() ? trial_count(levels) : 2;
}

Trial brief_trial_at(const int *levels, int index) {
    if (is_wide()) return trial_at(levels, index);
    Trial trial = plain_trial(index);
    for (int feature = 0; index && levels[feature]; feature++)
        trial.level[feature] = levels[feature] - 1;
    return trial;
}

Compiled *compile_example(const Trial *trial, const char *name, const char *options, ...) {
    char text[512];
    va_list values;
    va_start(values, options);
    int length = vsnprintf(text, sizeof text, options, values);
    va_end(values);
    ck_assert_int_lt(length, sizeof text);
    return compile(trial->target, test_format(BUILD_DIR "/kernels/%s.tile", name), text);
}

const char *refusal_of(const char *name, const char *options, const char *sizes) {
    const char *path = test_format(BUILD_DIR "/kernels/%s.tile", name);
    Compiled *compiled = try_compile("gfx1201", path, options);
    const char *error = compiled->error ? compiled->error : try_check(compiled, sizes);
    ck_assert_msg(error, "%s takes %s %s", name, options, sizes);
    return error;
}

void launch_present(Compiled *kernel, const tilec_argument *arguments, int count) {
    tilec_argument present[MOST_GIVEN];
    int kept = 0;
    ck_assert_int_le(count, MOST_GIVEN);
    for (int i = 0; i < count; i++)
        if (arguments[i].name) present[kept++] = arguments[i];
    launch(kernel, present, kept);
}

Tensor *random_tensor(unsigned seed, Elem elem, int rank, const int64_t *shape) {
    return tensor_fill_random(tensor_new(elem, rank, shape), seed);
}

Tensor *poisoned_tensor(Elem elem, int rank, const int64_t *shape) {
    return tensor_fill_with(tensor_new(elem, rank, shape), elem_is_float(elem) ? NAN : -1);
}
