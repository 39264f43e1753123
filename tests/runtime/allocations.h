// Counts the calling thread's allocations. Include it in one file of a suite.
// That means standing in for malloc, which the sanitizers do themselves.
#ifndef TILEC_TESTS_RUNTIME_ALLOCATIONS_H
#define TILEC_TESTS_RUNTIME_ALLOCATIONS_H

#include <stdlib.h>

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define COUNTS_ALLOCATIONS
static _Thread_local volatile long allocations;
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);

__attribute__((visibility("default"))) void *malloc(size_t size) {
    allocations++;
    return __libc_malloc(size);
}

__attribute__((visibility("default"))) void *calloc(size_t count, size_t size) {
    allocations++;
    return __libc_calloc(count, size);
}
#endif

#endif
