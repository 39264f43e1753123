#include "tests/cli/command.h"

#include <limits.h>
#include <unistd.h>

enum { HEADER_BYTES = 128 };

void write_text(const char *name, const char *text) {
    test_write(name, text, strlen(text));
}

bool file_exists(const char *name) {
    return access(test_path(name), F_OK) == 0;
}

const char *expect_status(int status, const char *command) {
    char build[PATH_MAX];
    ck_assert_ptr_nonnull(realpath(BUILD_DIR, build));
    if (!file_exists("axpy.tile")) write_text("axpy.tile", AXPY_SOURCE);
    // The double has no GPU unless the command says so, whatever the machine has.
    Outcome outcome = test_shell(
        "export PATH=%s:$PATH TILEC_HIP=%s/tests/doubles/hip.so ROOT=$PWD; cd %s && { %s; }", build,
        build, test_path(""), command);
    ck_assert_msg(outcome.status == status, "`%s` ended with %d, not %d:\n%.3000s", command,
                  outcome.status, status, outcome.output);
    return outcome.output;
}

static char *npy_bytes(const char *type, const char *shape, const void *data, size_t bytes) {
    char *file = test_allocate(HEADER_BYTES + bytes);
    const char *header =
        test_format("{'descr': '%s', 'fortran_order': False, 'shape': %s, }", type, shape);
    memcpy(mempcpy(file, "\x93NUMPY\1\0v\0", 10), test_format("%-117s\n", header),
           HEADER_BYTES - 10);
    memcpy(file + HEADER_BYTES, data, bytes);
    return file;
}

void write_npy(const char *name, const char *type, const char *shape, const void *data,
               size_t bytes) {
    test_write(name, npy_bytes(type, shape, data, bytes), HEADER_BYTES + bytes);
}

void expect_npy(const char *name, const char *type, const char *shape, const void *data,
                size_t bytes) {
    size_t size;
    const char *file = test_read(test_path(name), &size),
               *expected = npy_bytes(type, shape, data, bytes);
    ck_assert_uint_eq(size, HEADER_BYTES + bytes);
    ck_assert_str_eq(test_format("%.118s", file + 10), test_format("%.118s", expected + 10));
    ck_assert_mem_eq(file + HEADER_BYTES, data, bytes);
}
