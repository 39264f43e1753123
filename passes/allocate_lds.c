// Places buffers in LDS, reusing the space of those that are no longer needed.
#include "passes/lds.h"
#include "passes/pass.h"
#include "passes/rewrite.h"
#include "support/basics.h"

#include <stdlib.h>

// Sharing space within a loop costs barriers, so it is done only to stay below this.
enum { COMFORTABLE_BYTES = 32768, MAX_BYTES = 1 << 30 };

typedef struct {
    Memory *buffer;
    const Op *first_access;
    int first, last; // positions
} Life;

typedef VEC(Life) Lives;

static int bytes_of(const Memory *buffer) {
    return buffer->layout->bytes * buffer->versions;
}

static void extend(Life *life, int first, int last) {
    life->first = min_int(life->first, first);
    life->last = max_int(life->last, last);
}

static int larger_first(const void *a, const void *b) {
    const Memory *x = ((const Life *)a)->buffer, *y = ((const Life *)b)->buffer;
    return bytes_of(x) != bytes_of(y) ? bytes_of(y) - bytes_of(x) : x->number - y->number;
}

static Lives find_lives(const Kernel *kernel, const Order *order, bool whole_loops) {
    Lives lives = {0};
    int *slots = NEW_ARRAY(kernel->arena, int, kernel->memories.count);
    FOR_EACH_OP (op, &order->ops) {
        if (!is_buffer_access(op)) continue;
        Memory *buffer = op->access->memory;
        const Place *place = place_of(order, op);
        if (!slots[buffer->number]) {
            PUSH(kernel->arena, lives, ((Life){buffer, op, place->position, place->position}));
            slots[buffer->number] = lives.count;
        }
        Life *life = &lives.items[slots[buffer->number] - 1];
        extend(life, life->first, order_needed_until(order, life->first_access, op));
        const Op *loop = buffer->versions > 1 || buffer->filled_early ? buffer->loop
                         : whole_loops                                ? place->loop
                                                                      : NULL;
        if (loop) extend(life, place_of(order, loop)->position, place_of(order, loop)->end);
    }
    if (lives.count) qsort(lives.items, (size_t)lives.count, sizeof(Life), larger_first);
    return lives;
}

static bool meet(const Life *a, const Life *b) {
    return a->first <= b->last && b->first <= a->last;
}

// Returns the bytes needed.
static int first_fit(const Lives *lives) {
    int total = 0;
    for (const Life *life = lives->items; life < lives->items + lives->count; life++) {
        int bytes = bytes_of(life->buffer), offset = 0;
        for (const Life *other = lives->items; other < life && offset < MAX_BYTES; other++) {
            int start = other->buffer->offset, end = start + bytes_of(other->buffer);
            if (!meet(life, other) || offset >= end || offset + bytes <= start) continue;
            offset = round_up(end, bytes < LINE_BYTES ? 16 : LINE_BYTES);
            other = lives->items - 1;
        }
        life->buffer->offset = offset;
        total = max_int(total, offset + bytes);
    }
    return total;
}

bool place_buffers(Kernel *kernel) {
    // The pipeliner asks several times for each loop.
    Kernel scratch = *kernel;
    scratch.arena = arena_child(kernel->arena);
    Order order = order_of(&scratch);
    Lives roomy = find_lives(&scratch, &order, true), tight = find_lives(&scratch, &order, false);
    int least = first_fit(&tight);
    kernel->lds_bytes = first_fit(&roomy);
    if (kernel->lds_bytes > max_int(least, COMFORTABLE_BYTES))
        kernel->lds_bytes = first_fit(&tight);
    arena_free(scratch.arena);
    return kernel->lds_bytes <= kernel->target->lds_bytes;
}

bool allocate_lds(Kernel *kernel, Diagnostics *diags) {
    if (place_buffers(kernel)) return true;
    diag_error(diags, kernel->span, "'%s' needs %d bytes of LDS, but a workgroup on %s has %d",
               kernel->name, kernel->lds_bytes, kernel->target->name, kernel->target->lds_bytes);
    Order order = order_of(kernel);
    Lives lives = find_lives(kernel, &order, false);
    if (!lives.items) return false;
    const Life *highest = lives.items;
    while (highest->buffer->offset + bytes_of(highest->buffer) < kernel->lds_bytes) highest++;
    for (const Life *life = lives.items; life < lives.items + lives.count; life++)
        if (meet(life, highest))
            diag_note(diags, life->buffer->span, "'%s', %s, takes %d bytes", life->buffer->name,
                      type_string(kernel->arena, life->buffer->type), bytes_of(life->buffer));
    int factor = 2;
    while (kernel->lds_bytes / factor > kernel->target->lds_bytes) factor *= 2;
    diag_help(diags, "make these tiles %d times smaller, or keep fewer of them in use at a time",
              factor);
    return false;
}
