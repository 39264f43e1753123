#include "passes/passes.h"

#include "ir/text/print.h"
#include "ir/verify.h"
#include "passes/pass.h"
#include "support/basics.h"

#include <string.h>

// It takes a kernel at any stage, and leaves it there.
#define ANY_STAGE IR_STAGES

static const struct {
    const char *name;
    Pass *run;
    IrStage takes, leaves;
} passes[] = {
    {"expand", expand_operations, IR_SOURCE, IR_TILES},
    // Before anything rewrites the sizes, which it compares with the tensors' shapes.
    {"remove-bounds-checks", remove_bounds_checks, IR_TILES, IR_TILES},
    {"simplify", simplify, ANY_STAGE, ANY_STAGE},
    {"canonicalize", canonicalize_operations, IR_TILES, IR_TILES},
    // Before an addition in a loop can take an invariant product in.
    {"hoist-invariants", hoist_invariants, IR_TILES, IR_TILES},
    {"fuse-products", fuse_products, IR_TILES, IR_TILES},
    {"cut-products", cut_products, IR_TILES, IR_TILES},
    {"expand-products", expand_products, IR_TILES, IR_TILES},
    {"infer-layouts", infer_layouts, IR_TILES, IR_LAID_OUT},
    {"fold-scales", fold_scales, IR_LAID_OUT, IR_LAID_OUT},
    {"recurrences", optimise_recurrences, IR_LAID_OUT, IR_LAID_OUT},
    {"narrow-relayouts", narrow_relayouts, IR_LAID_OUT, IR_LAID_OUT},
    {"fuse-dots", fuse_dots, IR_LAID_OUT, IR_LAID_OUT},
    // The last to change any rounding. Up to here the variants are alike and no loop has copies, so
    // neither those nor a pipeline's depth can change a value.
    {"fuse-multiplies", fuse_multiplies, IR_LAID_OUT, IR_LAID_OUT},
    {"split-loops", split_loops, IR_LAID_OUT, IR_LAID_OUT},
    {"separate-runs", separate_runs, IR_LAID_OUT, IR_LAID_OUT},
    {"stage-buffers", stage_buffers, IR_LAID_OUT, IR_STAGED},
    {"speculate-loads", speculate_loads, IR_STAGED, IR_STAGED},
    {"pipeline", pipeline_loops, IR_STAGED, IR_STAGED},
    {"allocate-lds", allocate_lds, IR_STAGED, IR_STAGED},
    {"bulk-copies", choose_bulk_copies, IR_STAGED, IR_STAGED},
    // Needs the addresses: buffers that share space depend on each other.
    {"place-barriers", place_barriers, IR_STAGED, IR_STAGED},
    {"lower", lower_to_threads, IR_STAGED, IR_THREADS},
    {"pack-arithmetic", pack_arithmetic, IR_THREADS, IR_THREADS},
    {"overlap-products", overlap_products, IR_THREADS, IR_THREADS},
    {"rotate-loops", rotate_loops, IR_THREADS, IR_THREADS},
    {"spread-copies", spread_copies, IR_THREADS, IR_THREADS},
};

int pass_count(void) {
    return COUNT(passes);
}

const char *pass_name(int index) {
    return passes[index].name;
}

int pass_named(const char *name) {
    // Names that a release had, and the passes that took their places.
    static const char *const renamed[][2] = {{"analyse-ranges", "remove-bounds-checks"},
                                             {"partial-sums", "recurrences"},
                                             {"skip-updates", "recurrences"}};
    for (int i = 0; i < COUNT(renamed); i++)
        if (strcmp(name, renamed[i][0]) == 0) name = renamed[i][1];
    for (int i = 0; i < COUNT(passes); i++)
        if (strcmp(name, passes[i].name) == 0) return i;
    return -1;
}

static bool check_after(const char *name, const Kernel *kernel, const PassOptions *options,
                        Diagnostics *diags) {
    const char *wanted = options->dump_after;
    if (wanted && (strcmp(wanted, name) == 0 || strcmp(wanted, "all") == 0)) {
        text_printf(options->dump, "// after %s, %s variant\n", name,
                    kernel->fast_variant ? "fast" : "general");
        ir_print(options->dump, kernel);
    }
    const char *flaw = ir_verify(kernel);
    if (!flaw && options->observer) options->observer->observe(options->observer->context, kernel);
    return !flaw || diag_internal(diags, name, "%s", flaw);
}

bool pass_takes(int index, IrStage stage) {
    return passes[index].takes == ANY_STAGE || passes[index].takes == stage;
}

bool pass_run(int index, Kernel *kernel, const PassOptions *options, Diagnostics *diags) {
    if (!passes[index].run(kernel, diags)) return false;
    if (passes[index].leaves != ANY_STAGE) kernel->stage = passes[index].leaves;
    return check_after(passes[index].name, kernel, options, diags);
}

bool passes_run_until(Kernel *kernel, const PassOptions *options, IrStage last,
                      Diagnostics *diags) {
    const IrStage done = kernel->stage;
    if (done == IR_SOURCE) {
        kernel->target = options->target;
        kernel->fast_variant = options->fast_variant;
        kernel->fast_math = options->fast_math;
        for (int i = 0; i < kernel->arguments.count; i++)
            kernel->arguments.items[i].fast.unaligned |= options->unaligned >> i & 1;
        if (!check_after("frontend", kernel, options, diags)) return false;
    }
    IrStage stage = IR_SOURCE;
    for (int i = 0; i < COUNT(passes); i++) {
        if (passes[i].leaves != ANY_STAGE) stage = passes[i].leaves;
        if (stage > done && stage <= last && !pass_run(i, kernel, options, diags)) return false;
    }
    return true;
}

bool passes_run(Kernel *kernel, const PassOptions *options, Diagnostics *diags) {
    return passes_run_until(kernel, options, IR_THREADS, diags);
}
