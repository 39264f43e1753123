// A short seeded run of the differential fuzzer, and the programs with which it once found faults.
#include "tests/fuzz/fuzz.h"
#include "tests/harness.h"

#include <glob.h>

enum { PROGRAMS = 30 };

START_TEST(the_passes_take_any_program) {
    Campaign campaign = {1000, 500, .most_failures = 3, .log = stderr, .passes_only = true};
    Totals totals = campaign_run(&campaign);
    ck_assert_int_eq(totals.programs[VERDICT_FAILED] + totals.programs[VERDICT_INVALID], 0);
    ck_assert_int_lt(totals.programs[VERDICT_REFUSED], campaign.count / 50);
}

START_TEST(seeded_run) {
    Totals totals = campaign_run(&(Campaign){1, PROGRAMS, .most_failures = 3, .log = stderr});
    ck_assert_int_eq(totals.programs[VERDICT_FAILED] + totals.programs[VERDICT_INVALID], 0);
    ck_assert_int_ge(totals.programs[VERDICT_PASSED], PROGRAMS - 1);
    ck_assert(totals.fast_variants > 0 && totals.fast_variants < PROGRAMS);
}

START_TEST(saved_cases) {
    glob_t found;
    ck_assert_int_eq(glob("tests/fuzz/cases/*.tile", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        ck_assert_msg(campaign_replay(test_read(found.gl_pathv[i], NULL), stderr), "%s fails",
                      found.gl_pathv[i]);
    globfree(&found);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("fuzz");
    TCase *passes = tcase_create("passes"), *runs = tcase_create("runs");
    tcase_add_test(passes, the_passes_take_any_program);
    tcase_add_test(runs, seeded_run);
    tcase_add_test(runs, saved_cases);
    suite_add_tcase(suite, passes);
    suite_add_tcase(suite, runs);
    return suite;
}
