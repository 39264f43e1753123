// Many programs in a row, and the count of how they ended.
#include "support/basics.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

static const char *const targets[] = {"gfx1100", "gfx1201", "sm_90", "sm_90a"};
enum { SIMULATED_TARGETS = 2 };
static const char *const verdict_names[] = {"passed", "unsure", "refused", "invalid", "failed"};

typedef struct {
    const char *text;
    Verdict verdict;
    int count;
    uint64_t first_seed;
} Reason;

typedef struct {
    const Campaign *campaign;
    Arena *arena;
    Runner runner;
    VEC(Reason) reasons;
    Totals totals;
} Progress;

static int count_places(bool passes_only) {
    return passes_only ? COUNT(targets) : trial_gpu() ? 1 : SIMULATED_TARGETS;
}

static const char *place_at(bool passes_only, int index) {
    return trial_gpu() && !passes_only ? trial_gpu() : targets[index];
}

// Returns how many programs have ended for this reason.
static int count_reason(Progress *p, const Trial *trial, uint64_t seed) {
    Reason reason = {trial_reason(p->arena, trial), trial->verdict, 1, seed};
    for (int i = 0; i < p->reasons.count; i++) {
        Reason *known = &p->reasons.items[i];
        if (known->verdict == reason.verdict && strcmp(known->text, reason.text) == 0)
            return ++known->count;
    }
    PUSH(p->arena, p->reasons, reason);
    return 1;
}

static void save(Progress *p, Arena *arena, const Sample *sample, uint64_t seed) {
    const char *path =
        arena_printf(arena, "%s/%llu.tile", p->campaign->folder, (unsigned long long)seed);
    FILE *file = fopen(path, "w");
    bool saved = file && fputs(sample_source(arena, sample), file) >= 0;
    if (file && fclose(file) != 0) saved = false;
    fprintf(p->campaign->log, "%s %s\n", saved ? "saved as" : "cannot write", path);
}

static void run_program(Progress *p, uint64_t seed) {
    Arena *arena = arena_child(p->arena);
    Sample *sample = sample_generate(arena, seed);
    const char *source = sample_source(arena, sample), *target = NULL;
    Trial trial, worst = {.verdict = VERDICT_PASSED};
    bool passes_only = p->campaign->passes_only;
    for (int i = 0; i < count_places(passes_only) && worst.verdict < VERDICT_INVALID; i++) {
        runner_try(&p->runner, place_at(passes_only, i), source, &trial);
        if (trial.verdict > worst.verdict) worst = trial, target = place_at(passes_only, i);
    }
    p->totals.programs[worst.verdict]++;
    p->totals.fast_variants += trial.took_fast_variant;
    bool is_new = target && count_reason(p, &worst, seed) == 1;
    if (is_new || worst.verdict >= VERDICT_INVALID) {
        const char *folder = p->campaign->folder;
        if (folder && worst.verdict == VERDICT_FAILED)
            sample_shrink(arena, &p->runner, target, sample, &worst);
        fprintf(p->campaign->log, "seed %llu %s on %s:\n%s", (unsigned long long)seed,
                verdict_names[worst.verdict], target, worst.message);
        if (folder) save(p, arena, sample, seed);
    }
    arena_free(arena);
}

static void summarise(const Progress *p, int done) {
    FILE *log = p->campaign->log;
    fprintf(log, "%d programs on", done);
    for (int i = 0; i < count_places(p->campaign->passes_only); i++)
        fprintf(log, "%s %s", i ? " and" : "", place_at(p->campaign->passes_only, i));
    fprintf(log, ", %d in the fast variant:", p->totals.fast_variants);
    for (int verdict = 0; verdict < VERDICT_COUNT; verdict++)
        fprintf(log, "%s %d %s", verdict ? "," : "", p->totals.programs[verdict],
                verdict_names[verdict]);
    fprintf(log, "\n");
    fflush(log);
}

static bool run_all(void *context) {
    Progress *p = context;
    const Campaign *campaign = p->campaign;
    const int *programs = p->totals.programs;
    int done = 0;
    while (done < campaign->count &&
           programs[VERDICT_FAILED] + programs[VERDICT_INVALID] < campaign->most_failures) {
        if (done && done % 100 == 0) summarise(p, done);
        run_program(p, campaign->first_seed + (uint64_t)done++);
    }
    summarise(p, done);
    for (int i = 0; i < p->reasons.count; i++) {
        const Reason *reason = &p->reasons.items[i];
        fprintf(campaign->log, "%6d %s, first with seed %llu: %s\n", reason->count,
                verdict_names[reason->verdict], (unsigned long long)reason->first_seed,
                reason->text);
    }
    return true;
}

Totals campaign_run(const Campaign *campaign) {
    Progress progress = {.campaign = campaign, .arena = arena_new()};
    progress.runner.passes_only = campaign->passes_only;
    bool exhausted;
    if (!progress.arena || !arena_guard(progress.arena, run_all, &progress, &exhausted)) {
        fprintf(campaign->log, "out of memory\n");
        progress.totals.programs[VERDICT_FAILED]++;
    }
    runner_stop(&progress.runner);
    arena_free(progress.arena);
    return progress.totals;
}

bool campaign_replay(const char *source, FILE *log) {
    bool passed = true;
    for (int i = 0; i < count_places(false); i++) {
        Trial trial;
        trial_run(place_at(false, i), source, false, &trial);
        if (trial.verdict == VERDICT_PASSED) continue;
        fprintf(log, "%s on %s:\n%s", verdict_names[trial.verdict], place_at(false, i),
                trial.message);
        passed = false;
    }
    return passed;
}
