#include "tests/harness.h"

#include "tests/pool.h"

#include <errno.h>
#include <ftw.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct Kept {
    struct Kept *next;
    char *text;
} Kept;

// Each test is a process, so these belong to one test.
static Kept *_Atomic kept;
static char suite_folder[] = "/tmp/tilec-test-XXXXXX";

static const char *keep(char *text) {
    Kept *entry = malloc(sizeof *entry);
    if (!entry || !text) abort();
    *entry = (Kept){kept, text};
    kept = entry;
    return text;
}

void *test_allocate(size_t bytes) {
    return (void *)keep(calloc(bytes + 1, 1));
}

static const char *format_list(const char *format, va_list arguments) {
    char *text;
    if (vasprintf(&text, format, arguments) < 0) abort();
    return keep(text);
}

const char *test_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = format_list(format, arguments);
    va_end(arguments);
    return text;
}

const char *test_gpu(void) {
    const char *name = getenv("TEST_DEVICE");
    return name && *name ? name : NULL;
}

int test_family_count(void) {
    return test_gpu() ? 1 : 2;
}

void test_add(TCase *cases, const TTest *test, int signal, int exit_value, int first, int end) {
    if (test_gpu())
        pool_add(test, first, end);
    else
        (_tcase_add_test)(cases, test, signal, exit_value, first, end);
}

void test_skip(const char *what, const char *reason) {
    fprintf(stderr, "skipped: %s: %s\n", what, reason);
}

const char *test_shared_path(const char *name) {
    const char *path = test_format("../shared/%s", name);
    if (access(path, R_OK) == 0) return path;
    test_skip(tcase_name(), test_format("%s is absent", path));
    return NULL;
}

const char *test_path(const char *name) {
    const char *folder = test_format("%s/%d", suite_folder, (int)getpid());
    mkdir(folder, 0700);
    return test_format("%s/%s", folder, name);
}

const char *test_write(const char *name, const void *bytes, size_t length) {
    const char *path = test_path(name);
    FILE *file = fopen(path, "wb");
    ck_assert_msg(file, "cannot write %s", path);
    ck_assert_uint_eq(fwrite(bytes, 1, length, file), length);
    ck_assert_int_eq(fclose(file), 0);
    return path;
}

static const char *read_stream(FILE *file, size_t *length) {
    char *text, block[4096];
    size_t size, count;
    FILE *copy = open_memstream(&text, &size);
    while ((count = fread(block, 1, sizeof block, file))) fwrite(block, 1, count, copy);
    fclose(copy);
    if (length) *length = size;
    return keep(text);
}

const char *test_read(const char *path, size_t *length) {
    FILE *file = fopen(path, "rb");
    ck_assert_msg(file, "cannot read %s", path);
    const char *text = read_stream(file, length);
    fclose(file);
    return text;
}

Outcome test_shell(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *command = format_list(format, arguments);
    va_end(arguments);
    FILE *pipe = popen(test_format("exec 2>&1; %s", command), "r");
    ck_assert_msg(pipe, "cannot run %s", command);
    const char *output = read_stream(pipe, NULL);
    int status = pclose(pipe);
    return (Outcome){WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), output};
}

void test_assert_contains(const char *text, const char *part, const char *file, int line) {
    ck_assert_msg(text && strstr(text, part), "%s:%d: no \"%s\" in:\n%.3000s", file, line, part,
                  text ? text : "(null)");
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    remove(path);
    return 0;
}

int main(void) {
    if (!mkdtemp(suite_folder)) {
        perror(suite_folder);
        return EXIT_FAILURE;
    }
    // The limit is there to end a hang, not to time anything.
    setenv("CK_DEFAULT_TIMEOUT", "300", 0);
    setenv("TILEC_CACHE_DIR", TEST_CACHE, 1);
    if (!test_gpu()) setenv("CUDA_VISIBLE_DEVICES", "", 1); // or "auto" would take an NVIDIA GPU
    check_set_max_msg_size(16384);
    SRunner *runner = srunner_create(test_suite());
    if (!test_gpu()) srunner_run_all(runner, CK_ENV);
    int failed =
        test_gpu() ? pool_run(program_invocation_short_name) : srunner_ntests_failed(runner);
    srunner_free(runner);
    nftw(suite_folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
