// Random programs can be printed after any pass, read back and finished.
#include "support/basics.h"
#include "tests/fuzz/fuzz.h"
#include "tests/ir_text.h"
#include "tests/reference.h"

enum { PROGRAMS = 120 }; // ten for each chip, variant and choice of --fast-math

START_TEST(a_random_program_is_finished_from_any_stage) {
    static const char *const chips[] = {"gfx1100", "gfx1201", "sm_90a"};
    Arena *arena = lasting_arena();
    const char *source = sample_source(arena, sample_generate(arena, 2000 + (uint64_t)_i));
    assert_round_trips(must_build(source, NULL), chips[_i % COUNT(chips)], _i & 1, _i & 2);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("fuzz/round trip");
    TCase *tests = tcase_create("round trip");
    tcase_add_loop_test(tests, a_random_program_is_finished_from_any_stage, 0, PROGRAMS);
    suite_add_tcase(suite, tests);
    return suite;
}
