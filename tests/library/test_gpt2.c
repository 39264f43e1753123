// What examples/gpt2 says of bad input. `make test-models` runs it on the real weights.
#include "tests/harness.h"

#include <stdint.h>
#include <string.h>

static const char *write_model(const char *header, size_t data_bytes) {
    uint64_t length = strlen(header);
    char *bytes = test_allocate(sizeof length + length + data_bytes + 1);
    memcpy(bytes, &length, sizeof length);
    memcpy(bytes + sizeof length, header, length + 1);
    return test_write("model.safetensors", bytes, sizeof length + length + data_bytes);
}

static void expect_refusal(const char *path, const char *rest, int status, const char *reason) {
    Outcome outcome = test_shell(BUILD_DIR "/examples/gpt2/gpt2 --device=sim %s %s", path, rest);
    assert_contains(outcome.output, reason);
    ck_assert_int_eq(outcome.status, status);
}

static const char *words(const char *type, const char *shape) {
    return test_format(
        "{\"wte.weight\": {\"dtype\": \"%s\", \"shape\": %s, \"data_offsets\": [0, 32]}}", type,
        shape);
}

START_TEST(bad_input_is_refused_with_its_cause) {
    expect_refusal("README.md", "", 2, "usage:");
    expect_refusal("README.md", "hello", 2, "'hello' is not a whole number");
    expect_refusal(test_path("absent"), "1", 1, "No such file");
    expect_refusal("Makefile", "1", 1, "not a safetensors file");
    expect_refusal(write_model("{}", 0), "1", 1, "no tensor 'wte.weight'");
    expect_refusal(write_model(words("I32", "[2, 4]"), 32), "1", 1, "not an F32");
    expect_refusal(write_model(words("F32", "[2, 4]"), 31), "1", 1, "cut short");
    expect_refusal(write_model(words("F32", "[2, 5]"), 32), "1", 1, "wrong shape");
    expect_refusal(write_model(words("F32", "[2, 4]"), 32), "1", 1, "no tensor 'wpe.weight'");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("library: the GPT-2 example");
    TCase *cases = tcase_create("gpt2");
    tcase_add_test(cases, bad_input_is_refused_with_its_cause);
    suite_add_tcase(suite, cases);
    return suite;
}
