// How much a program may ask of the compiler. docs/language.md lists these.
#ifndef TILEC_FRONTEND_LIMITS_H
#define TILEC_FRONTEND_LIMITS_H

enum {
    MAX_SOURCE_BYTES = 1 << 20, // of a file and all that it imports
    MAX_SOURCE_FILES = 256,
    MAX_IMPORT_DEPTH = 32,
    MAX_NESTING = 256,     // expressions, blocks and inlined calls together
    MAX_DECLARATIONS = 64, // a kernel's parameters, its arguments, or a function's
    MAX_DERIVATIVES = 8,   // of one function
    MAX_TILE_ELEMENTS = 1 << 18,
    MAX_OPERATIONS = 100000,     // after inlining
    MAX_CHECK_STEPS = 2000000,   // bounds inlining that makes no operations
    MAX_MERGED_VALUES = 2000000, // variables, times the loops, branches and breaks that they pass
    MAX_ERRORS = 20,
};

#endif
