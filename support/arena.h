// Bump allocation: everything that one compilation makes is freed at once.
#ifndef TILEC_SUPPORT_ARENA_H
#define TILEC_SUPPORT_ARENA_H

#include <stdbool.h>
#include <stddef.h>

typedef struct Arena Arena;

// NULL if memory is short.
Arena *arena_new(void);
// Freed with its parent at the latest, and under the parent's guard.
Arena *arena_child(Arena *parent);
void arena_free(Arena *arena);

// Runs `work`. If an allocation fails in it, returns false at once and sets *exhausted.
// Every allocation below must happen under a guard, which is why none returns NULL.
bool arena_guard(Arena *arena, bool (*work)(void *), void *context, bool *exhausted);
// Leaves the innermost guard as a failed allocation does.
_Noreturn void arena_give_up(Arena *arena);

// Zeroed, and aligned for any type.
void *arena_alloc(Arena *arena, size_t bytes);
void *arena_copy(Arena *arena, const void *data, size_t bytes);
char *arena_strndup(Arena *arena, const char *text, size_t length);
char *arena_printf(Arena *arena, const char *format, ...) __attribute__((format(printf, 2, 3)));

#define NEW(arena, T) ((T *)arena_alloc(arena, sizeof(T)))
#define NEW_ARRAY(arena, T, count) ((T *)arena_alloc(arena, sizeof(T) * (size_t)(count)))

// A growing array in an arena. All zeroes is an empty one.
#define VEC(T)                                                                                     \
    struct {                                                                                       \
        T *items;                                                                                  \
        int count, capacity;                                                                       \
    }
// `item` must not itself push to `vec`.
#define PUSH(arena, vec, item)                                                                     \
    ((vec).items = arena_grow(arena, (vec).items, (vec).count, &(vec).capacity,                    \
                              sizeof(__typeof__(*(vec).items))),                                   \
     (vec).items[(vec).count] = (item), (void)(vec).count++)
void *arena_grow(Arena *arena, void *items, int count, int *capacity, size_t item_bytes);

#endif
