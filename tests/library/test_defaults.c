// Every installed kernel with its defaults: `tilec check`, and its size on every chip.
// `make test` only sees that each reaches the code generator; the rest needs `make test-library`.
#include "runtime/compile/cubin.h"
#include "tests/library/trials.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_KERNELS = 128, NAME_BYTES = 128, LDS_BYTES = 65536 };

static const char *const targets[] = {"gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150",
                                      "gfx1151", "gfx1152", "gfx1200", "gfx1201"};

typedef struct {
    char path[NAME_BYTES], name[NAME_BYTES];
} Example;

// Files that only hold functions have none.
static int list_kernels(Example examples[MOST_KERNELS]) {
    glob_t paths;
    glob("examples/*.tile", 0, NULL, &paths);
    glob("library/*/*.tile", GLOB_APPEND, NULL, &paths);
    glob("library/*/*/*.tile", GLOB_APPEND, NULL, &paths);
    int count = 0;
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        FILE *file = fopen(paths.gl_pathv[i], "r");
        for (char line[256]; file && fgets(line, sizeof line, file);) {
            if (count == MOST_KERNELS) abort();
            if (sscanf(line, "kernel %100[a-zA-Z0-9_]", examples[count].name) == 1)
                snprintf(examples[count++].path, NAME_BYTES, "%s", paths.gl_pathv[i]);
        }
        if (!file || fclose(file)) abort();
    }
    globfree(&paths);
    return count;
}

static Compiled *compile_kernel(const char *target, int index, const char *options) {
    Example examples[MOST_KERNELS];
    list_kernels(examples);
    return compile(target, examples[index].path,
                   test_format("--kernel=%s %s", examples[index].name, options));
}

START_TEST(reaches_the_code_generator) {
    Compiled *kernel = compile_kernel(plain_trial(_i).target, _i, "--variant=fast");
    assert_contains(emit(kernel, "hip", NULL), kernel->kernel->outline->name);
}
END_TEST

START_TEST(passes_tilec_check) {
    const char *error = try_check(compile_kernel(plain_trial(_i).target, _i / 2, ""), "");
    ck_assert_msg(!error, "%.3000s", error);
}
END_TEST

static void assert_fits(Compiled *compiled, int variants) {
    const char *target = compiled->device->target->name;
    size_t size;
    const char *bytes = emit(compiled, "hsaco", &size);
    SimError why;
    SimObject *object = sim_object_read(bytes, size, &why);
    ck_assert_msg(object, "%s", why.text);
    ck_assert_int_eq(sim_object_kernel_count(object), variants);
    for (int i = 0; i < variants; i++) {
        const SimKernel *kernel = sim_object_kernel(object, i);
        ck_assert_msg(
            kernel->lds_bytes <= LDS_BYTES && !kernel->vgpr_spills && !kernel->scratch_bytes,
            "%s on %s: %u bytes of LDS, %u spilled registers, %u bytes of scratch", kernel->name,
            target, kernel->lds_bytes, kernel->vgpr_spills, kernel->scratch_bytes);
    }
    sim_object_free(object);
}

START_TEST(fits_without_spills) {
    assert_fits(compile_kernel(targets[_i % COUNT(targets)], _i / COUNT(targets), "--no-sanitize"),
                2);
}
END_TEST

// ---- The sample that `make test-llvm` runs on the chip that TEST_SAMPLE names

START_TEST(the_sample_fits_and_passes) {
    Compiled *kernel = compile_kernel(getenv("TEST_SAMPLE"), _i, "");
    assert_fits(kernel, 2);
    const char *error = try_check(kernel, "");
    ck_assert_msg(!error, "%.3000s", error);
}
END_TEST

// Where registers are scarcest.
static const char *const large_attention[] = {"forward", "backward_dq", "backward_dkdv"};

START_TEST(large_heads_fit) {
    const char *options =
        test_format("-DD=128 -DDT=bf16 -DCAUSAL=1 --variant=fast --no-sanitize %s",
                    _i % 2 ? "--fast-math" : "");
    assert_fits(compile(getenv("TEST_SAMPLE"),
                        test_format("library/fmha/%s.tile", large_attention[_i / 2]), options),
                1);
}
END_TEST

// Both variants. `make test-nvrtc` runs this alone.
START_TEST(compiles_for_nvidia) {
    if (!has_nvrtc()) return;
    const char *target = _i % 2 ? "sm_90a" : "sm_80", *chip = _i % 2 ? "sm_90" : "sm_80";
    Bytes code;
    code.data = emit(compile_kernel(target, _i / 2, "--no-sanitize"), "hsaco", &code.size);
    Arena *arena = arena_new();
    Cubin cubin;
    ck_assert(cubin_read(arena, code, &cubin));
    ck_assert_str_eq(cubin.chip, chip);
    ck_assert_int_eq(cubin.kernels.count, 2);
    arena_free(arena);
}
END_TEST

// A case for each kernel, named after its file: CK_RUN_CASE=library/gemm/gemv.tile.
Suite *test_suite(void) {
    static Example examples[MOST_KERNELS];
    Suite *suite = suite_create("library: defaults");
    for (int i = 0, count = list_kernels(examples); i < count; i++) {
        TCase *cases = tcase_create(examples[i].path);
        if (!test_gpu()) tcase_add_loop_test(cases, reaches_the_code_generator, i, i + 1);
        if (is_wide())
            tcase_add_loop_test(cases, passes_tilec_check, 2 * i, 2 * i + test_family_count());
        if (is_wide() && !test_gpu()) {
            tcase_add_loop_test(cases, fits_without_spills, COUNT(targets) * i,
                                COUNT(targets) * (i + 1));
        }
        suite_add_tcase(suite, cases);
    }
    if (getenv("TEST_NVRTC")) {
        TCase *cases = tcase_create("nvrtc");
        tcase_add_loop_test(cases, compiles_for_nvidia, 0, 2 * list_kernels(examples));
        suite_add_tcase(suite, cases);
    }
    if (getenv("TEST_SAMPLE")) {
        TCase *cases = tcase_create("sample");
        tcase_add_loop_test(cases, the_sample_fits_and_passes, 0, list_kernels(examples));
        tcase_add_loop_test(cases, large_heads_fit, 0, 2 * COUNT(large_attention));
        suite_add_tcase(suite, cases);
    }
    return suite;
}
