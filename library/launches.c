#include "library/launches.h"

#include "library/errors.h"

#include <string.h>

enum { WORKSPACE_ALIGNMENT = 16 };

const tilec_argument *find_argument(const tilec_argument *arguments, int count, const char *name) {
    for (int i = count - 1; i >= 0; i--) {
        // Most names differ in their first letter, which saves the call.
        if (arguments[i].name[0] == name[0] && strcmp(arguments[i].name, name) == 0)
            return &arguments[i];
    }
    return NULL;
}

void launches_add(Launches *launches, tilec_kernel *kernel, const tilec_argument *offered,
                  int count) {
    tilec_argument *taken = launches->arguments[launches->count];
    tilec_call *call = &launches->calls[launches->count++];
    *call = (tilec_call){kernel, taken, 0};
    const char *name;
    for (int i = 0; (name = tilec_kernel_argument(kernel, i, NULL)); i++) {
        const tilec_argument *argument = find_argument(offered, count, name);
        if (argument) taken[call->count++] = *argument;
    }
}

tilec_error *launches_prepare(const Launches *launches) {
    for (int i = 1; i < launches->count; i++) {
        const tilec_call *call = &launches->calls[i];
        if (!tilec_is_prepared(call->kernel, call->arguments, call->count))
            return tilec_prepare_all(launches->calls, launches->count);
    }
    return NULL;
}

tilec_error *launches_queue(const Launches *launches, tilec_stream stream) {
    for (int i = 0; i < launches->count; i++) {
        const tilec_call *call = &launches->calls[i];
        TRY(tilec_launch(call->kernel, stream, call->arguments, call->count));
    }
    return NULL;
}

size_t workspace_place(DLTensor *tensor, size_t used) {
    tensor->byte_offset = used;
    int64_t elements = 1;
    bool overflows = used == SIZE_MAX;
    for (int axis = tensor->ndim - 1; axis >= 0; axis--) {
        tensor->strides[axis] = elements;
        overflows |= __builtin_mul_overflow(elements, tensor->shape[axis], &elements);
    }
    size_t bytes = ((size_t)elements * (tensor->dtype.bits / 8) + WORKSPACE_ALIGNMENT - 1) /
                   WORKSPACE_ALIGNMENT * WORKSPACE_ALIGNMENT;
    return overflows || elements > INT64_MAX / 16 ? SIZE_MAX : used + bytes;
}

tilec_error *workspace_check(const void *workspace, size_t given, size_t needed,
                             const char *query) {
    if (!workspace) given = 0;
    if (given < needed)
        return REFUSE("'workspace' has %zu bytes, but this call needs %zu\n"
                      "help: %s gives the number",
                      given, needed, query);
    if (needed && (uintptr_t)workspace % WORKSPACE_ALIGNMENT)
        return REFUSE("'workspace' must be at a multiple of %d bytes", WORKSPACE_ALIGNMENT);
    return NULL;
}
