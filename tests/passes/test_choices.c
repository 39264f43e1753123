// The tiles and waves that the estimate picks for the kernels of docs/performance.md. Some of these
// decisions are close, and the runners-up spill or are slower in the timing model.
#include "support/basics.h"
#include "tests/kernels.h"

#include <string.h>

static const struct {
    const char *chip, *program, *options, *tiles;
} picks[] = {
    {"gfx1100", "attention", "-DD=64", "-DBN=64"},
    {"gfx1201", "attention", "-DD=64", "-DBN=64"},
    {"gfx1100", "attention", "-DD=128", "-DBN=32"},
    {"gfx1201", "attention", "-DD=128", "-DBN=64"},
    {"gfx1201", "fmha/forward", "-DD=64", "-DBN=64"},
    {"gfx1100", "fmha/backward_dq", "-DD=128", "-DBN=32"},
    {"gfx1201", "fmha/backward_dq", "-DD=128", "-DBN=32"},
    {"gfx1100", "fmha/backward_dkdv", "-DD=64", "-DBM=32 -DBN=128"},
    {"gfx1201", "fmha/backward_dkdv", "-DD=64", "-DBM=32 -DBN=128"},
    {"gfx1100", "fmha/backward_dkdv", "-DD=128", "-DBM=32 -DBN=64"},
    {"gfx1201", "fmha/backward_dkdv", "-DD=128", "-DBM=16 -DBN=128"},
};

static const char *ir_of(int pick, const char *tiles) {
    const char *options =
        test_format("--fast-math --variant=fast %s %s", picks[pick].options, tiles);
    const char *path = test_format("examples/%s.tile", picks[pick].program);
    return emit(compile(picks[pick].chip, path, options), "ir", NULL);
}

START_TEST(the_estimate_picks_the_known_best) {
    const char *chosen = ir_of(_i, "");
    ck_assert_msg(strcmp(chosen, ir_of(_i, picks[_i].tiles)) == 0, "%s %s on %s no longer takes %s",
                  picks[_i].program, picks[_i].options, picks[_i].chip, picks[_i].tiles);
    assert_contains(chosen, " threads(256) ");
}

Suite *test_suite(void) {
    Suite *suite = suite_create("passes/choices");
    TCase *tests = tcase_create("choices");
    tcase_add_loop_test(tests, the_estimate_picks_the_known_best, 0, COUNT(picks));
    suite_add_tcase(suite, tests);
    return suite;
}
