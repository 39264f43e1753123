// libFuzzer targets for what reads files. `make fuzz-readers` runs them.
#ifndef TILEC_TESTS_READERS_READER_H
#define TILEC_TESTS_READERS_READER_H

#include "runtime/error.h"
#include "support/files.h"

// Each target defines this. `input` ends where its allocation does, so overruns are seen.
tilec_error *read_input(Arena *arena, Bytes input);

#endif
