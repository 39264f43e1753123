// The editors' grammars know the front end's words, and no others.
#include "ir/type.h"
#include "support/basics.h"
#include "tests/harness.h"

#include <jansson.h>
#include <string.h>

#define QUOTED_WORDS "| grep -o '\"[A-Za-z0-9_]*\"'"

static const struct {
    const char *vim_group, *scope;
    const char *front_end; // a command that prints the words; NULL for the element types
    const char *one_of_them;
} KINDS[] = {
    {"tileKeyword", "keyword.control", "grep -o '^\"[a-z]*\"' frontend/scanner.l", "kernel"},
    {"tileType", "storage.type", NULL, "bf16"},
    {"tileBuiltin", "support.function",
     "grep -h '^    {\"\\|^FUNCTION' frontend/builtins.c ir/functions.def | cut -d '\"' -f 2",
     "exp2"},
    {"tileConstant", "constant.language", "grep 'constants.. =' frontend/builtins.c" QUOTED_WORDS,
     "inf"},
    {"tileMember", "support.variable", "grep -h 'members.. =' frontend/*.c" QUOTED_WORDS, "shape"},
    {"tileClause", "keyword.other",
     "grep -h 'const names.. =\\|parser_expect_word(.*\"\\|return ARGUMENT_[A-Z]*OUT\\|EXPR_NAME "
     "&&' "
     "frontend/kernel.c frontend/statement.c frontend/control.c frontend/syntax.c "
     "frontend/parser.y" QUOTED_WORDS,
     "pipeline"},
};

// Sorted, each once and with a space after it.
static const char *words_of(const char *command) {
    Outcome outcome = test_shell("%s | grep -o '[A-Za-z0-9_]*' | sort -u | tr '\\n' ' '", command);
    ck_assert_int_eq(outcome.status, 0);
    return outcome.output;
}

// The words of each (this|that) or (this).
static const char *alternatives_in(const char *command) {
    return words_of(test_format("%s | grep -o '([A-Za-z0-9_][A-Za-z0-9_|]*)'", command));
}

static const char *front_end_words(int kind) {
    const char *command = KINDS[kind].front_end;
    if (!command) {
        command = "echo";
        for (Elem elem = ELEM_NONE + 1; elem < ELEM_COUNT; elem++)
            command = test_format("%s %s", command, elem_name(elem));
    }
    const char *words = words_of(command);
    assert_contains(words, KINDS[kind].one_of_them);
    return words;
}

START_TEST(vim_knows_them) {
    const char *group = KINDS[_i].vim_group, *file = "editors/vim/syntax/tile.vim";
    const char *keywords = words_of(test_format("sed -n 's/^syn keyword %s //p' %s", group, file));
    const char *matched = alternatives_in(test_format("grep '^syn match %s ' %s", group, file));
    ck_assert_str_eq(*keywords ? keywords : matched, front_end_words(_i));
}
END_TEST

START_TEST(textmate_knows_them) {
    json_error_t error;
    json_t *grammar = json_load_file("editors/vscode/tile.tmLanguage.json", 0, &error), *rule;
    ck_assert_msg(grammar, "line %d: %s", error.line, error.text);
    const char *patterns = "", *scope = KINDS[_i].scope;
    size_t at;
    json_array_foreach(json_object_get(grammar, "patterns"), at, rule) {
        const char *name = json_string_value(json_object_get(rule, "name"));
        if (!name || strncmp(name, scope, strlen(scope)) != 0) continue;
        patterns =
            test_format("%s%s\n", patterns, json_string_value(json_object_get(rule, "match")));
    }
    json_decref(grammar);
    const char *path = test_write("patterns", patterns, strlen(patterns));
    ck_assert_str_eq(alternatives_in(test_format("cat %s", path)), front_end_words(_i));
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("frontend: editors");
    TCase *cases = tcase_create("editors");
    tcase_add_loop_test(cases, vim_knows_them, 0, COUNT(KINDS));
    tcase_add_loop_test(cases, textmate_knows_them, 0, COUNT(KINDS));
    suite_add_tcase(suite, cases);
    return suite;
}
