// The table in docs/architecture.md of which folder may use which, held against the sources.
#include "support/basics.h"
#include "tests/harness.h"

#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PAGE "docs/architecture.md"
#define PUBLIC_HEADER "tilec.h"

enum { MOST_PARTS = 32, NAME_BYTES = 256 };

// A part is a folder, as "ir/", or the public header.
typedef struct {
    const char *names[MOST_PARTS];
    uint32_t may_use[MOST_PARTS]; // a bit for each part
    int count;
} Table;

static int part_named(const Table *table, const char *name) {
    for (int i = 0; i < table->count; i++)
        if (strcmp(table->names[i], name) == 0) return i;
    return -1;
}

static char *copy_of(const char *text) {
    return (char *)test_format("%s", text);
}

// The next text between backticks, or NULL.
static const char *next_quoted(char **cell) {
    strsep(cell, "`");
    return strsep(cell, "`");
}

// A row may name only rows above it, which rules out cycles.
static void read_row(Table *table, char *row) {
    strsep(&row, "|");
    char *folders = strsep(&row, "|");
    strsep(&row, "|");
    uint32_t may_use = 0;
    for (const char *name; (name = next_quoted(&row));) {
        int used = part_named(table, name);
        ck_assert_msg(used >= 0, PAGE ": %s may use %s, which is not above it", folders, name);
        may_use |= table->may_use[used];
    }
    for (const char *name; (name = next_quoted(&folders)); table->count++) {
        ck_assert_int_lt(table->count, MOST_PARTS);
        if (strcmp(name, "runtime/") == 0) may_use |= 1U << part_named(table, PUBLIC_HEADER);
        table->names[table->count] = name;
        table->may_use[table->count] = may_use | 1U << table->count;
    }
}

static Table read_table(void) {
    Table table = {{PUBLIC_HEADER}, {1}, 1};
    char *lines = strstr(copy_of(test_read(PAGE, NULL)), "| Folder | Job | May use");
    ck_assert_msg(lines, PAGE " has no table of folders");
    for (char *row; (row = strsep(&lines, "\n")) && *row == '|';) read_row(&table, row);
    return table;
}

// `path` starts at the repository's root.
static const char *part_holding(const char *path) {
    if (strncmp(path, "runtime/tilec", strlen("runtime/tilec")) == 0) return PUBLIC_HEADER;
    return test_format("%.*s/", (int)strcspn(path, "/"), path);
}

// From the root and without any "..", or NULL if the repository has no such file.
static const char *existing_file(const char *path) {
    char root[PATH_MAX], full[PATH_MAX];
    if (!realpath(".", root) || !realpath(path, full)) return NULL;
    return strncmp(full, root, strlen(root)) == 0 ? copy_of(full + strlen(root) + 1) : NULL;
}

// NULL for a system header, or for one that the build generates and that names no folder.
static const char *included_file(const char *includer, char bracket, const char *name) {
    int folder = (int)(strrchr(includer, '/') - includer);
    const char *path = NULL;
    if (bracket == '"') path = existing_file(test_format("%.*s/%s", folder, includer, name));
    if (!path) path = existing_file(name);
    if (!path && bracket == '"' && strchr(name, '/')) path = name;
    return path;
}

static bool line_is_allowed(const Table *table, const char *file, const char *line) {
    char bracket, name[NAME_BYTES];
    if (sscanf(line, " # include %c%255[^\">]", &bracket, name) != 2) return true;
    const char *included = included_file(file, bracket, name);
    if (!included) return true;
    int user = part_named(table, part_holding(file));
    int used = part_named(table, part_holding(included));
    return user >= 0 && used >= 0 && table->may_use[user] >> used & 1;
}

static char *output_of(const char *command) {
    Outcome outcome = test_shell("%s", command);
    ck_assert_msg(outcome.status == 0, "%s:\n%.3000s", command, outcome.output);
    return copy_of(outcome.output);
}

START_TEST(every_include_obeys_the_table) {
    Table table = read_table();
    const char *folders = "", *violations = "";
    for (int i = 1; i < table.count; i++) folders = test_format("%s %s", folders, table.names[i]);
    char *found = output_of(test_format(
        "grep -rE '^\\s*#\\s*include' --include='*.[chly]' --include='*.def' --include='*.hip' %s",
        folders));
    assert_contains(found, "frontend/parser.y:#include");
    for (char *line; (line = strsep(&found, "\n")) && *line;) {
        const char *file = strsep(&line, ":");
        if (!line_is_allowed(&table, file, line))
            violations = test_format("%s%s: %s\n", violations, file, line);
    }
    ck_assert_msg(!*violations, PAGE " does not allow:\n%.8000s", violations);
}

static const struct {
    const char *file, *line;
    bool allowed;
} samples[] = {
    {"passes/tiles/a.c", "#include \"support/arena.h\"", true},
    {"cli/explain/a.c", "#include \"sim/sim.h\"", true},
    {"library/a.c", "#include \"runtime/tilec.h\"", true},
    {"ir/a.c", "#include <sys/stat.h>", true},
    {"ir/a.c", "#include \"passes/passes.h\"", false},
    {"ir/a.c", "  #  include <passes/passes.h>", false},
    {"ir/a.c", "#include \"../passes/passes.h\"", false},
    {"ir/a.c", "#include \"runtime/tilec.h\"", false},
    {"sim/a.c", "#include \"ir/ir.h\"", false},
    {"runtime/a.c", "#include \"library/fmha_kernels.h\"", false},
    {"runtime/a.c", "#include \"examples/matmul.tile.inc\"", false},
    {"runtime/tilec.h", "#include \"support/arena.h\"", false},
    {"library/a.c", "#include \"runtime/error.h\"", false},
    {"python/native/a.c", "#include \"support/arena.h\"", false},
    {"cli/a.c", "#include \"tests/harness.h\"", false},
};

START_TEST(a_planted_include_is_judged_by_the_design) {
    Table table = read_table();
    ck_assert_int_eq(line_is_allowed(&table, samples[_i].file, samples[_i].line),
                     samples[_i].allowed);
}

// The files that make would read for the goal, one a line. Links to kernels are not built from.
static char *inputs_of(const char *goal) {
    const char *build = test_path("build");
    return output_of(test_format(
        "env -u MAKEFLAGS -u MFLAGS -u MAKELEVEL make -n BUILD=%s %s/%s | grep -v '^ln ' | "
        "tr -s ' \\t;<' '\\n' | grep -E '^[a-z_]+/' | sort -u",
        build, build, goal));
}

START_TEST(every_shipped_folder_is_in_the_table) {
    Table table = read_table();
    const char *built = inputs_of("tilec");
    assert_contains(built, "cli/main.c\n");
    // An exported tree has no list of its files, and is judged by what it builds.
    const char *tracked =
        test_shell("git ls-files 2>/dev/null | grep / | grep -vE '^(\\.|tests/|bench/|docs/)'")
            .output;
    char *paths = copy_of(test_format("%s%s", built, tracked));
    for (const char *path; (path = strsep(&paths, "\n")) && *path;)
        ck_assert_msg(access(path, F_OK) != 0 || part_named(&table, part_holding(path)) >= 0,
                      "%s is shipped, but " PAGE " does not list its folder", path);
}

START_TEST(no_example_is_built_into_the_library) {
    const char *inputs = inputs_of(_i ? "libtilec.a" : "libtilec.so");
    assert_contains(inputs, "library/fmha.c\n");
    assert_contains(inputs, "library/fmha/forward.tile\n");
    const char *example = strstr(test_format("\n%s", inputs), "\nexamples/");
    ck_assert_msg(!example, "libtilec is built from%.60s", example);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("structure: folders");
    TCase *cases = tcase_create("folders");
    tcase_add_test(cases, every_include_obeys_the_table);
    tcase_add_loop_test(cases, a_planted_include_is_judged_by_the_design, 0, COUNT(samples));
    tcase_add_test(cases, every_shipped_folder_is_in_the_table);
    tcase_add_loop_test(cases, no_example_is_built_into_the_library, 0, 2);
    suite_add_tcase(suite, cases);
    return suite;
}
