// How many versions of its buffers a pipelined loop gets.
#ifndef TILEC_PASSES_VERSIONS_H
#define TILEC_PASSES_VERSIONS_H

#include "passes/memory/lds.h"

enum { MAX_VERSIONS = 16 };

typedef struct {
    Kernel *kernel;
    const BufferUsages *usages;
    const Op *loop;
    Block stores; // that can run ahead
    bool copies;  // the chip can do some of those by itself
    int group_products;
} Staging;

typedef struct {
    int count;
    bool in_place;    // the stores stay where they are, since their buffers only fit that way
    int needed_bytes; // of LDS, for the loop's own depth; 0 unless that is too much
} Versions;

// Sets them in the buffers too.
Versions choose_versions(const Staging *staging);
void note_lowered_depth(const Staging *staging, Versions versions, Diagnostics *diags);

#endif
