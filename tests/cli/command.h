// Running the command in the test's own folder, which holds AXPY_SOURCE as axpy.tile.
#ifndef TILEC_TESTS_CLI_COMMAND_H
#define TILEC_TESTS_CLI_COMMAND_H

#include "support/basics.h"
#include "tests/axpy.h"
#include "tests/harness.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// A shell command, in which `tilec` is the command under test. Fails the test unless it ends with
// `status`, and returns what it wrote.
const char *expect_status(int status, const char *command);
void write_text(const char *name, const char *text);
bool file_exists(const char *name);

// `type` and `shape` are as in the header: "<f4" and "(2, 3)".
void write_npy(const char *name, const char *type, const char *shape, const void *data,
               size_t bytes);
void expect_npy(const char *name, const char *type, const char *shape, const void *data,
                size_t bytes);
#define FLOATS(...) (float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__})

#endif
