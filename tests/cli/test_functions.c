// Functions as a kernel's parameters, through each command.
#include "tests/cli/command.h"

#define WITH_FUNCTIONS "map.tile --functions mine.tile --variant fast "
#define RUN "tilec run " WITH_FUNCTIONS "x=x.npy y=y.npy "

static void write_files(void) {
    write_text("map.tile",
               "kernel map<F = none, G = none, DT = f32, BN in {32, 64}>(x: DT[N], out y: f32[N])\n"
               "grid(i: cdiv(N, BN)) threads(32) {\n"
               "    let at = i * BN + iota(BN);\n"
               "    let first = F == none ? x[at] : F(x[at], at);\n"
               "    y[at] = G == none ? first : derivative(G)(first, at);\n"
               "}");
    write_text("mine.tile",
               "fn shift(x, at, by: f32) { return x + by; }\n"
               "fn weigh(x, at, weights: DT[N], by: f32) { return x * x * weights[at] * by; }\n"
               "fn both(x, at, table: f32[L]) { return shift(x, at, table[1] + table.shape[0]); }\n"
               "fn copy(x, at, out seen: f32[N]) { seen[at] = x; return x; }\n"
               "fn clash(x, at, y: f32) { return x; }\n"
               "fn other(x, at, by: i32) { return x; }\n");
    write_npy("x.npy", "<f4", "(3,)", FLOATS(1, 2, 3));
    write_npy("w.npy", "<f4", "(3,)", FLOATS(1, 10, 100));
    write_npy("t.npy", "<f4", "(2,)", FLOATS(0, 5));
}

static void expect_y(const char *command, float a, float b, float c) {
    expect_status(0, command);
    expect_npy("y.npy", "<f4", "(3,)", FLOATS(a, b, c));
}

START_TEST(their_arguments_are_the_kernels) {
    write_files();
    expect_y(RUN "-D F=none", 1, 2, 3);
    expect_y(RUN "-D F=shift -D G=weigh by=2 weights=w.npy", 12, 160, 2000);
    expect_y(RUN "-D F=both table=t.npy", 8, 9, 10);
    expect_y(RUN "-D F=copy seen=seen.npy", 1, 2, 3);
    expect_npy("seen.npy", "<f4", "(3,)", FLOATS(1, 2, 3));
    assert_contains(expect_status(1, RUN "-D F=shift"), "argument 'by' of 'map' is missing");
    assert_contains(expect_status(1, RUN "-D F=weigh by=1 weights=t.npy"), "N = 3");
}

START_TEST(a_kernel_may_be_another_with_new_defaults) {
    write_files();
    write_text("k.tile", "import \"map.tile\"; import \"mine.tile\";\n"
                         "kernel shifted = map<F = shift, BN = 64>;\n"
                         "kernel twice = shifted<G = weigh>;");
    const char *run = "tilec run k.tile --variant fast x=x.npy y=y.npy by=2 --kernel";
    expect_y(test_format("%s shifted", run), 3, 4, 5);
    expect_y(test_format("%s twice weights=w.npy -D F=none", run), 4, 80, 1200);
}

START_TEST(the_cache_follows_the_functions) {
    write_files();
    expect_y(RUN "-D F=shift by=1", 2, 3, 4);
    write_text("mine.tile", "fn shift(x, at, by: f32) { return x - by; }");
    expect_y(RUN "-D F=shift by=1", 0, 1, 2);
}

START_TEST(the_other_commands_take_them) {
    write_files();
    assert_contains(expect_status(0, "tilec check " WITH_FUNCTIONS "-D F=both -D G=weigh"), "ok:");
    expect_status(0, RUN "-D F=both table=t.npy --record saved && tilec replay saved");
    ck_assert(file_exists("saved/table.npy"));
    expect_status(0, "tilec tune " WITH_FUNCTIONS "-D F=shift N=64 by=1");
    assert_contains(test_read(test_path("map.tuning.json"), NULL), "\"F\": \"shift\"");
    expect_status(0, "tilec " WITH_FUNCTIONS "-D F=both --target gfx1100 --emit header -o map.h");
    write_text("use.c", "#include \"map.h\"\n"
                        "void use(tilec_f32_1d x) { map_launch(0, x, x, x); }");
    expect_status(0, "cc -std=c11 -Wall -Werror -fsyntax-only use.c");
}

static const struct {
    const char *source, *options, *message;
} refusals[] = {
    {"", "-D F=shfit", "did you mean 'shift'?"},
    {"", "-D F=3", "'F' must be the name of a function, or none, not '3'"},
    {"", "-D BN=shift", "'BN' must be an integer"},
    {"", "-D F=clash", "'clash' has an argument 'y', but kernel 'k' has that name too"},
    {"", "-D F=shift -D G=other", "another function of 'k' declares it otherwise"},
    {"", "--functions absent.tile", "cannot find 'absent.tile'"},
    {"kernel j = mop;", "", "did you mean 'map'?"},
    {"kernel j = map<BM = 1>;", "", "kernel 'map' has no parameter 'BM'"},
    {"kernel map() grid(1) {} kernel j = map;", "", "two kernels are called 'map'"},
    {"fn f(x, at) { return shift(x, at); }", "-D F=f", "'shift' needs an argument for 'by'"},
    {"kernel j<DT = f16, F = (DT == f32 ? shift : none)>(x: DT[N], out y: f32[N]) grid(1) {}",
     "--kernel j", "by a parameter that is read from a tensor"},
};

START_TEST(mistakes_are_named) {
    write_files();
    write_text("k.tile",
               test_format("import \"map.tile\"; kernel k = map; %s", refusals[_i].source));
    const char *run = "tilec run k.tile --functions mine.tile x=x.npy y=y.npy";
    assert_contains(expect_status(1, test_format("%s %s", run, refusals[_i].options)),
                    refusals[_i].message);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("cli: functions");
    TCase *cases = tcase_create("functions");
    tcase_add_test(cases, their_arguments_are_the_kernels);
    tcase_add_test(cases, a_kernel_may_be_another_with_new_defaults);
    tcase_add_test(cases, the_cache_follows_the_functions);
    tcase_add_test(cases, the_other_commands_take_them);
    tcase_add_loop_test(cases, mistakes_are_named, 0, COUNT(refusals));
    suite_add_tcase(suite, cases);
    return suite;
}
