// The manual's examples are valid programs.
#include "tests/reference.h"

#include <string.h>

START_TEST(examples_build) {
    int count = 0;
    const char *fence = "```tile\n", *manual = test_read("docs/language.md", NULL);
    for (const char *at = manual; (at = strstr(at, fence)); count++) {
        at += strlen(fence);
        must_build(test_format("%.*s", (int)(strstr(at, "```") - at), at), NULL);
    }
    ck_assert_int_ge(count, 2);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("frontend/manual");
    TCase *tests = tcase_create("manual");
    tcase_add_test(tests, examples_build);
    suite_add_tcase(suite, tests);
    return suite;
}
