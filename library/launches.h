// A library call as a list of launches, and the workspace that they share.
#ifndef TILEC_LIBRARY_LAUNCHES_H
#define TILEC_LIBRARY_LAUNCHES_H

#include "runtime/tilec.h"

enum { MOST_LAUNCHES = 5, MOST_LAUNCH_ARGUMENTS = 64 };

typedef struct {
    tilec_call calls[MOST_LAUNCHES];
    tilec_argument arguments[MOST_LAUNCHES][MOST_LAUNCH_ARGUMENTS];
    int count;
} Launches;

// The last of that name, or NULL.
const tilec_argument *find_argument(const tilec_argument *arguments, int count, const char *name);
// The kernel gets those of the offered arguments that it has names for.
void launches_add(Launches *launches, tilec_kernel *kernel, const tilec_argument *offered,
                  int count);
// Checks the later launches before the first runs, so that a refusal leaves everything as it was.
tilec_error *launches_prepare(const Launches *launches);
tilec_error *launches_queue(const Launches *launches, tilec_stream stream);

// Gives a tensor that has its shape C order and the place after `used` bytes of the workspace.
// Returns the bytes that are used then; SIZE_MAX once they overflow.
size_t workspace_place(DLTensor *tensor, size_t used);
// `query` names the function that gives the size.
tilec_error *workspace_check(const void *workspace, size_t given, size_t needed, const char *query);

#endif
