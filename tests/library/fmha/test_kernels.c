// The files of library/fmha with every feature against the interpreter, and with every head size
// on every chip. tests/library has them with their defaults.
#include "tests/library/fmha/scenario.h"

#define SCORING "-DCAUSAL=1 -DWINDOW=1 -DBIAS=1 -DMASK=1 -DALIBI=1 -DSOFTCAP=1 -DVARLEN=1 "
#define SMALL "-DD=16 -DBM=16 -DBN=16 "

enum { MOST_LDS_BYTES = 65536 };

static const struct {
    const char *name;
    const char *head_size; // the parameter, if it has one
    int largest;
    const char *every_feature;
} kernels[] = {
    {"dropout_mask", NULL, 0, ""},
    {"check_lengths", NULL, 0, "-DVARLEN=1 -DVARLEN_KEYS=1 -DPAGED=1"},
    {"backward_sinks", NULL, 0, "-DVARLEN=1 -DRESIDUAL=1"},
    {"combine", "DV", 512, "-DLSE=0 -DRESIDUAL=1"},
    {"backward_prepare", "D", 512, "-DATOMIC=1 -DDLSE=1"},
    {"backward_finish", "D", 512, "-DDT=bf16"},
    {"key_means", "D", 512, "-DVARLEN=1"},
    {"quantize", "D", 512, "-DVARLEN=1 -DD=16"},
    {"block_mask", NULL, 0,
     "--functions=fmha/mods.tile -DMASK_MOD=sliding_window -DBLOCK_Q=16 -DBLOCK_K=16"},
    {"forward", "D", 512, SMALL SCORING "-DSINKS=1 -DDROPOUT=1 -DV_COLUMNS=1"},
    {"decode", "D", 512, SMALL SCORING "-DSINKS=1 -DPAGED=1 -DLENGTHS=1 -DRESIDUAL=1"},
    {"backward_residual", "D", 512, SMALL SCORING "-DSINKS=1"},
    {"backward_dq", "D", 512, SMALL SCORING "-DDROPOUT=1 -DDBIAS=1 -DRESIDUAL=1"},
    {"backward_dkdv", "D", 512, SMALL SCORING "-DDROPOUT=1 -DATOMIC=1 -DRESIDUAL=1"},
};
enum { LIGHT_KERNELS = 6 };

static const int head_sizes[] = {16, 32, 40, 64, 72, 80, 96, 128, 160, 192, 256, 384, 512};

static Compiled *compile_kernel(const char *target, int kernel, const char *options) {
    return compile(target, test_format("library/fmha/%s.tile", kernels[kernel].name), options);
}

START_TEST(check_passes_with_every_feature) {
    Compiled *compiled = compile_kernel(family_target(), _i, kernels[_i].every_feature);
    ck_assert_pstr_eq(try_check(compiled, ""), NULL);
}

// Returns what is wrong with the fast variant, or "".
static const char *misfit(const char *target, int kernel, int size) {
    const char *parameter = kernels[kernel].head_size;
    const char *define = parameter ? test_format("-D%s=%d", parameter, size) : "";
    size_t length;
    const char *bytes =
        emit(compile_kernel(target, kernel, test_format("--no-sanitize --variant=fast %s", define)),
             "hsaco", &length);
    SimError why;
    SimObject *object = sim_object_read(bytes, length, &why);
    ck_assert_msg(object, "%s", why.text);
    SimKernel code = *sim_object_kernel(object, 0);
    sim_object_free(object);
    if (code.lds_bytes <= MOST_LDS_BYTES && !code.vgpr_spills) return "";
    return test_format("%s %s on %s has %u bytes of LDS and spills %u registers\n",
                       kernels[kernel].name, define, target, code.lds_bytes, code.vgpr_spills);
}

START_TEST(the_defaults_fit_the_chip) {
    int kernel = _i % COUNT(kernels);
    const char *misfits = "";
    for (int i = 0; i == 0 || (i < COUNT(head_sizes) && head_sizes[i] <= kernels[kernel].largest);
         i++)
        misfits = test_format("%s%s", misfits,
                              misfit(target_at(_i / COUNT(kernels))->name, kernel, head_sizes[i]));
    ck_assert_msg(!*misfits, "%s", misfits);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("fmha/kernels");
    for (int family = 0; family < (is_wide_run() ? test_family_count() : 1); family++) {
        TCase *tests = family_case(suite, family);
        tcase_add_loop_test(tests, check_passes_with_every_feature, 0,
                            is_wide_run() ? COUNT(kernels) : LIGHT_KERNELS);
    }
    for (int target = 0; is_wide_run() && !test_gpu() && target < target_count(); target++) {
        if (target_at(target)->first_llvm != OLDEST_LLVM) continue;
        TCase *tests = tcase_create(test_format("fit-%s", target_at(target)->name));
        tcase_add_loop_test(tests, the_defaults_fit_the_chip, target * COUNT(kernels),
                            (target + 1) * COUNT(kernels));
        suite_add_tcase(suite, tests);
    }
    return suite;
}
