// Source files as editors save them, imports, and the limits.
#include "frontend/limits.h"
#include "support/basics.h"
#include "tests/reference.h"

#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <uchar.h>

static const char *write_text(const char *name, const char *text) {
    return test_write(name, text, strlen(text));
}

static Built build_path(const char *path) {
    return build_file(path, NULL, 0, NULL);
}

START_TEST(line_ends_and_marks) {
    static const char *const forms[] = {
        "kernel k()\r\ngrid(i: 1) { // x\r\nwrong; }",
        "kernel k()\rgrid(i: 1) { // x\rwrong; }",
        "\xEF\xBB\xBFkernel k()\n\tgrid(i: 1) { // caf\xE9 in Latin-1\nwrong; } // no newline",
    };
    Built built = try_build(forms[_i], NULL);
    ck_assert_int_eq(built.errors, 1);
    assert_contains(built.messages, "test.tile:3:1: error: unknown name 'wrong'\nwrong; }");
}

START_TEST(utf16) {
    static const char16_t text[] =
        u"\uFEFFkernel k() grid(i: 1) {\r\nprint(\"\u00E9\U0001F600\"); }";
    bool big = _i & 1;
    int first = _i >> 1; // with or without the mark
    char bytes[sizeof text];
    size_t length = 0;
    for (const char16_t *unit = text + first; *unit; unit++, length += 2) {
        bytes[length + big] = (char)(*unit & 0xFF);
        bytes[length + !big] = (char)(*unit >> 8);
    }
    Built built = build_path(test_write("wide.tile", bytes, length));
    ck_assert_msg(built.kernel, "%s", built.messages);
    ck_assert_str_eq(built.kernel->prints.items[0].text, "\xC3\xA9\xF0\x9F\x98\x80");
}

START_TEST(what_is_not_source) {
    assert_contains(build_file("x", "\xFF\xFE\0\0k\0\0\0", 8, NULL).messages, "UTF-32");
    assert_contains(build_file("x", "\x93NUMPY\1\0", 8, NULL).messages, "not text");
    assert_contains(try_build("let caf\xE9 = 1;", NULL).messages, "not UTF-8");
    assert_contains(build_path(test_path("absent.tile")).messages, "No such file");
    assert_contains(build_path(test_path("")).messages, "Is a directory");
}

START_TEST(imports) {
    ck_assert_int_eq(mkdir(test_path("lib"), 0700), 0);
    write_text("lib/base.tile", "let BASE = 3; kernel ignored() grid(i: 1) {}");
    write_text("lib/more.tile", "import \"base.tile\"; fn more() { return BASE + 1; }");
    Built built = build_path(write_text("main.tile",
                                        "import \"lib/more.tile\"; import \"lib/../lib/base.tile\";"
                                        "let ALL = more() + BASE;"
                                        "kernel k() grid(i: 1) threads(32 * ALL) {}"));
    ck_assert_msg(built.kernel, "%s", built.messages);
    ck_assert_int_eq(built.kernel->threads, 224);
    ck_assert_int_eq(program_source_count(built.program), 3);

    Diagnostics diags = {.text.arena = built.arena};
    const char *source = "import \"more.tile\";", *folders[] = {"absent", test_path("lib"), NULL};
    ck_assert(frontend_parse(built.arena, &diags, "x", source, strlen(source), folders));
    assert_contains(try_build(source, NULL).messages, "cannot find 'more.tile'");
}

START_TEST(wrong_imports) {
    write_text("b.tile", "import \"a.tile\";");
    assert_contains(build_path(write_text("a.tile", "import \"b.tile\";")).messages, "cycle");
    assert_contains(build_path(write_text("c.tile", "import \".\";")).messages, "not a file");
    for (int i = 0; i <= MAX_IMPORT_DEPTH + 1; i++)
        write_text(test_format("%d", i), test_format("import \"%d\";", i + 1));
    assert_contains(build_path(test_path("0")).messages, "deeper than the limit of 32");
}

static void repeat(Text *text, const char *piece, int count) {
    while (count--) text_append(text, piece, strlen(piece));
}

// prefix, then `open` and `close` each `count` times around `middle`.
typedef struct {
    const char *prefix, *open, *middle, *close;
    int count;
    const char *message; // NULL if it is accepted
} Growth;

static const Growth growths[] = {
    {"let x = ", "(", "n", ")", 100000, "nests deeper"},
    {"let x = ", "-", "n", "", 300, "nests deeper"},
    {"let x = ", "-", "n", "", 250, NULL},
    {"let x = ", "max(1, ", "n", ")", 250, NULL},
    {"let x = ", "same(", "n", ")", 250, NULL},
    {"let x = ", "a[", "n", "]", 250, NULL},
    {"let x = ", "", "a", "[:]", 300000, "nests deeper"},
    {"", "if n > 0 {", "", "}", 250, NULL},
    {"", "for i in 0 .. n {", "", "}", 200, NULL},
    {"", "{", "", "}", 100000, "nests deeper"},
    {"", "if n > 0 {} else ", "{}", "", 50000, "nests deeper"},
    {"require ", "n + ", "n > 0", "", 40000, NULL},
    {"let x = ", "n+", "n", "", 500000, "100000 operations"},
    {"let x = f32([", "n,", "n])", "", 400000, "limit of 262144 elements"},
    {"", "n;", "", "", 500000, "does nothing"},
    {"", "$", "", "", 500000, "unexpected character"},
    {"", " ", "", "", MAX_SOURCE_BYTES, "limit of 1 MiB"},
    {"var x: f32[65536, 65536, 65536, 65536]", "", "", "", 0, "limit of 262144 elements"},
    {"let x = iota(1024)[:, none] + iota(1024)", "", "", "", 0, "limit of 262144 elements"},
};

typedef struct {
    const char *source;
    Built built;
} Job;

static void *build_job(void *context) {
    Job *job = context;
    job->built = try_build(job->source, NULL);
    return NULL;
}

// Hosts compile on threads with small stacks. AddressSanitizer makes frames several times larger.
static Built build_on_small_stack(const char *source) {
#ifdef __SANITIZE_ADDRESS__
    enum { STACK_BYTES = 4 << 20 };
#else
    enum { STACK_BYTES = 512 << 10 };
#endif
    Job job = {.source = source};
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    ck_assert_int_eq(pthread_create(&thread, &attributes, build_job, &job), 0);
    pthread_join(thread, NULL);
    return job.built;
}

START_TEST(large_programs) {
    const Growth *growth = &growths[_i];
    Text text = {.arena = try_build("", NULL).arena};
    text_printf(&text, "fn same(x) { return x; } kernel k(a: i32[N], n: i32) grid(g: 1) { %s",
                growth->prefix);
    repeat(&text, growth->open, growth->count);
    repeat(&text, growth->middle, 1);
    repeat(&text, growth->close, growth->count);
    text_printf(&text, "; }");
    Built built = build_on_small_stack(text_string(&text));
    ck_assert_int_le(built.errors, MAX_ERRORS);
    if (growth->message)
        assert_contains(built.messages, growth->message);
    else
        ck_assert_msg(built.kernel, "%.500s", built.messages);
}

START_TEST(inlining_that_explodes) {
    static const struct {
        const char *leaf;
        int calls, levels;
        const char *message;
    } trees[] = {{"print(\"\", x + x + x + x + x + x + x + x + x);", 2, 20, "100000 operations"},
                 {"", 2, 40, "steps to check"},
                 {"let v = x[0 .. 1][0 .. 1];", 2, 40, "over the limit"},
                 {"", 1, 5000, "nests deeper"}};
    Text text = {.arena = try_build("", NULL).arena};
    text_printf(&text, "fn f0(x) { %s }\n", trees[_i].leaf);
    for (int level = 1; level <= trees[_i].levels; level++) {
        text_printf(&text, "fn f%d(x) {", level);
        repeat(&text, test_format(" f%d(x);", level - 1), trees[_i].calls);
        text_printf(&text, " }\n");
    }
    text_printf(&text, "kernel k() grid(g: 1) { f%d(iota(2)); }", trees[_i].levels);
    assert_contains(build_on_small_stack(text_string(&text)).messages, trees[_i].message);
}

#define BUNDLED(path, text)                                                                        \
    { path, text, sizeof(text) - 1 }

START_TEST(bundled_files_import_each_other_and_nothing_else) {
    static const Source bundle[] = {
        BUNDLED("a/main.tile",
                "import \"b/x.tile\"; import \"b/y.tile\"; kernel k() grid(i: X) {}"),
        BUNDLED("a/b/x.tile", "import \"y.tile\"; let X = Y;"),
        BUNDLED("a/b/y.tile", "let Y = 1;"),
        BUNDLED("outside.tile", "import \"examples/matmul.tile\";"),
        {0}};
    Arena *arena = arena_new();
    Diagnostics diags = {.text.arena = arena};
    const Program *program =
        frontend_load(arena, &diags, &(ProgramInput){"a/main.tile", .bundle = bundle});
    ck_assert_int_eq(program_source_count(program), 3);
    ck_assert(!frontend_load(arena, &diags, &(ProgramInput){"outside.tile", .bundle = bundle}));
    assert_contains(text_string(&diags.text), "cannot find 'examples/matmul.tile'");
    arena_free(arena);
}

START_TEST(a_branch_not_taken_names_no_size) {
    Built built = try_build("kernel k<P = false>(x: f32[P ? A : B]) grid(i: 1) {}", NULL);
    ck_assert_int_eq(built.kernel->sizes.count, 1);
    ck_assert_str_eq(built.kernel->sizes.items[0], "B");
}

Suite *test_suite(void) {
    Suite *suite = suite_create("frontend/files");
    TCase *tests = tcase_create("files");
    tcase_add_loop_test(tests, line_ends_and_marks, 0, 3);
    tcase_add_loop_test(tests, utf16, 0, 4);
    tcase_add_test(tests, what_is_not_source);
    tcase_add_test(tests, imports);
    tcase_add_test(tests, wrong_imports);
    tcase_add_test(tests, bundled_files_import_each_other_and_nothing_else);
    tcase_add_test(tests, a_branch_not_taken_names_no_size);
    tcase_add_loop_test(tests, large_programs, 0, COUNT(growths));
    tcase_add_loop_test(tests, inlining_that_explodes, 0, 4);
    suite_add_tcase(suite, tests);
    return suite;
}
