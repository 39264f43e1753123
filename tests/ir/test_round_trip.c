// The text is whole: every shipped kernel can be printed after any pass, read back and finished.
#include "support/basics.h"
#include "support/files.h"
#include "tests/ir_text.h"
#include "tests/reference.h"

#include <glob.h>
#include <limits.h>
#include <string.h>

static const char *const chips[] = {"gfx1100", "gfx1201", "sm_90", "sm_90a"};
static glob_t files;

// Each chip takes the fast variant, and one of them in turn the general one, without --fast-math.
START_TEST(a_shipped_kernel_is_finished_from_any_stage) {
    const char *path = files.gl_pathv[_i];
    for (int i = 0; i <= COUNT(chips); i++) {
        Built built = build_file(path, NULL, 0, NULL);
        ck_assert_msg(built.kernel, "%s", built.messages);
        bool fast = i < COUNT(chips);
        assert_round_trips(built.kernel, chips[(fast ? i : _i) % COUNT(chips)], fast, fast);
    }
}

// Leaves out the files that have only functions.
static int find_kernels(void) {
    glob("examples/*.tile", 0, NULL, &files);
    glob("library/*/*.tile", GLOB_APPEND, NULL, &files);
    Arena *arena = lasting_arena();
    int count = 0;
    for (size_t i = 0; i < files.gl_pathc; i++) {
        char *path = files.gl_pathv[i];
        Bytes bytes;
        if (file_read(arena, path, INT_MAX, &bytes) && !strstr(bytes.data, "\nkernel ")) continue;
        files.gl_pathv[i] = files.gl_pathv[count];
        files.gl_pathv[count++] = path;
    }
    return count;
}

Suite *test_suite(void) {
    Suite *suite = suite_create("ir/round trip");
    TCase *tests = tcase_create("round trip");
    tcase_add_loop_test(tests, a_shipped_kernel_is_finished_from_any_stage, 0, find_kernels());
    suite_add_tcase(suite, tests);
    return suite;
}
