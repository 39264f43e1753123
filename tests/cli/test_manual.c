// The manual's examples compile, the tutorial's commands work, and the links lead somewhere.
#include "tests/cli/command.h"

#include <ctype.h>
#include <glob.h>
#include <stdio.h>
#include <unistd.h>

static glob_t pages;

// The next fenced block in that language, or NULL. It moves `rest` past the block.
static const char *next_block(const char **rest, const char *language) {
    const char *fence = test_format("\n```%s\n", language), *start = strstr(*rest, fence);
    if (!start) return NULL;
    start += strlen(fence);
    *rest = strstr(start, "\n```");
    ck_assert_ptr_nonnull(*rest);
    return test_format("%.*s\n", (int)(*rest - start), start);
}

// A block that starts with "// NAME.tile" is saved under that name.
static const char *save_kernel(const char *block) {
    char name[64] = "", after = 0;
    bool named = sscanf(block, "// %40[a-z_].tile%c", name, &after) == 2 && after == '\n';
    const char *file = test_format("%s.tile", named ? name : "example");
    write_text(file, block);
    return file;
}

// Statements go into a function, below their includes. A header "NAME.h" is examples/NAME.tile's.
static void compile_c(const char *page, const char *block) {
    const char *body = block;
    char kernel[64] = "", after = 0;
    bool generated = false;
    for (; *body == '#' || *body == '\n'; body = strchr(body, '\n') + 1) {
        if (sscanf(body, "#include \"%40[a-z_].h%c", kernel, &after) != 2) continue;
        generated = true;
        expect_status(0, test_format("tilec $ROOT/examples/%s.tile --target gfx1100 --variant fast "
                                     "--emit header -o %s.h",
                                     kernel, kernel));
    }
    bool is_whole_file = body > block && strcmp(block + strlen(block) - 3, "\n}\n") == 0;
    write_text("example.c", is_whole_file
                                ? block
                                : test_format("#include \"tests/cli/manual_context.h\"\n%.*s"
                                              "void example(void) {\n%s}\n",
                                              (int)(body - block), block, body));
    expect_status(0, test_format(": %s; cc -std=c11 -Wall -Werror -Wno-unused -fsyntax-only "
                                 "-I$ROOT -I$ROOT/runtime %s example.c",
                                 page, generated ? "-DWITH_GENERATED_HEADER" : ""));
}

START_TEST(examples_compile) {
    const char *page = pages.gl_pathv[_i], *text = test_read(page, NULL), *block;
    for (const char *rest = text; (block = next_block(&rest, "tile"));) {
        const char *command = ": %s; tilec %s --target gfx1100 --variant fast -o example.hsaco";
        ck_assert_str_eq(expect_status(0, test_format(command, page, save_kernel(block))), "");
    }
    for (const char *rest = text; (block = next_block(&rest, "c"));) compile_c(page, block);
}
END_TEST

// Its lines of Python make x.npy and y.npy, and print z.npy.
START_TEST(the_tutorial_works) {
    const char *text = test_read("docs/tutorial.md", NULL), *block;
    for (const char *rest = text; (block = next_block(&rest, "tile"));) save_kernel(block);
    write_npy("x.npy", "<f4", "(5,)", FLOATS(0, 1, 2, 3, 4));
    write_npy("y.npy", "<f4", "(5,)", FLOATS(0, 10, 20, 30, 40));
    int commands = 0;
    for (const char *rest = text; (block = next_block(&rest, "sh"));)
        for (const char *line = block; *line; line = strchr(line, '\n') + 1) {
            if (strncmp(line, "tilec ", strlen("tilec ")) != 0) continue;
            expect_status(0, test_format("%.*s", (int)strcspn(line, "\n"), line));
            commands++;
        }
    ck_assert_int_ge(commands, 10);
    expect_npy("z.npy", "<f4", "(5,)", FLOATS(0, 11, 22, 33, 44));
}
END_TEST

static bool has_heading(const char *text, const char *anchor) {
    for (const char *at = text; (at = strstr(at, "# "));) {
        char *slug = test_allocate(strcspn(at, "\n")), *next = slug;
        for (at += 2; *at && *at != '\n'; at++)
            if (isalnum((unsigned char)*at) || strchr(" -_", *at))
                *next++ = *at == ' ' ? '-' : (char)tolower((unsigned char)*at);
        if (strcmp(slug, anchor) == 0) return true;
    }
    return false;
}

START_TEST(links_lead_somewhere) {
    const char *page = pages.gl_pathv[_i], *folder = strchr(page, '/') ? "docs/" : "";
    for (const char *at = test_read(page, NULL); (at = strstr(at, "]("));) {
        at += 2;
        const char *link = test_format("%.*s", (int)strcspn(at, ")"), at);
        // In code, such as f16[M, N](x), what follows has no ending and no anchor.
        if (!strpbrk(link, "./#") && access(link, F_OK) != 0) continue;
        if (strpbrk(link, ": ")) continue;
        const char *anchor = strchr(link, '#');
        const char *file = test_format("%s%.*s", folder, (int)strcspn(link, "#"), link);
        if (anchor == link) file = page;
        ck_assert_msg(access(file, F_OK) == 0, "%s links to %s, which is missing", page, file);
        ck_assert_msg(!anchor || has_heading(test_read(file, NULL), anchor + 1),
                      "%s links to %s, which has no such heading", page, link);
    }
}
END_TEST

Suite *test_suite(void) {
    if (glob("{*,docs/*}.md", GLOB_BRACE, NULL, &pages) != 0) abort();
    Suite *suite = suite_create("cli: manual");
    TCase *cases = tcase_create("manual");
    tcase_add_loop_test(cases, examples_compile, 0, (int)pages.gl_pathc);
    tcase_add_loop_test(cases, links_lead_somewhere, 0, (int)pages.gl_pathc);
    tcase_add_test(cases, the_tutorial_works);
    suite_add_tcase(suite, cases);
    return suite;
}
