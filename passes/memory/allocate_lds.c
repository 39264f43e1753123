// Places buffers in LDS, reusing the space of those that are no longer needed.
#include "ir/analysis/liveness.h"
#include "ir/groups.h"
#include "passes/memory/lds.h"
#include "passes/pass.h"
#include "support/basics.h"

#include <stdlib.h>

// Sharing space within a loop costs barriers, so it is done only to stay below this.
enum { COMFORTABLE_BYTES = 32768, MAX_BYTES = 1 << 30 };
// Buffers on each side of a loop that are placed with its own.
enum { NEIGHBOURS = 32 };

// Positions in the kernel's order.
typedef struct {
    int first, last;
} Interval;

static const Interval ALWAYS = {0, INT32_MAX};

typedef struct {
    Memory *buffer;
    Interval accesses;
    Interval tight, roomy; // while it holds something; and for the whole of each loop that uses it
} Usage;

struct BufferUsages {
    VEC(Usage) all;  // in the order of their first accesses
    int *places;     // by number: 1 + its place in `all`, or 0
    Block pipelines; // the loops, by their numbers less 1
    const Order *order;
};

typedef struct {
    Memory *buffer;
    Interval time;
} Life;

typedef VEC(Life) Lives;

// A group swizzles whole addresses, not offsets within the buffer.
static int alignment_of(const Memory *buffer) {
    return max_int(SWIZZLED_ROWS * matrix_row_bytes(buffer),
                   buffer_bytes(buffer) < LINE_BYTES ? 16 : LINE_BYTES);
}

static void extend(Interval *time, int first, int last) {
    time->first = min_int(time->first, first);
    time->last = max_int(time->last, last);
}

static Interval interval_of(const Order *order, const Op *loop) {
    return (Interval){place_of(order, loop)->position, place_of(order, loop)->end};
}

static bool meet(Interval a, Interval b) {
    return a.first <= b.last && b.first <= a.last;
}

static int larger_first(const void *a, const void *b) {
    const Memory *x = ((const Life *)a)->buffer, *y = ((const Life *)b)->buffer;
    return buffer_bytes(x) != buffer_bytes(y) ? buffer_bytes(y) - buffer_bytes(x)
                                              : x->number - y->number;
}

BufferUsages *buffer_usages(Arena *arena, const Kernel *kernel, const Order *order) {
    BufferUsages *usages = NEW(arena, BufferUsages);
    usages->places = NEW_ARRAY(arena, int, kernel->memories.count);
    usages->order = order;
    FOR_EACH_OP (op, &order->ops) {
        if (op->code == OP_FOR && op_pipeline(op)) {
            while (usages->pipelines.count < op_pipeline(op)) PUSH(arena, usages->pipelines, op);
            usages->pipelines.items[op_pipeline(op) - 1] = op;
        }
        if (!is_buffer_access(op)) continue;
        Memory *buffer = op_memory(op);
        const Place *place = place_of(order, op);
        Interval here = {place->position, place->position};
        if (!usages->places[buffer->number]) {
            PUSH(arena, usages->all, ((Usage){buffer, here, here, here}));
            usages->places[buffer->number] = usages->all.count;
        }
        Usage *usage = &usages->all.items[usages->places[buffer->number] - 1];
        usage->accesses.last = place->position;
        int until = live_until(order, order->ops.items[usage->accesses.first], op);
        extend(&usage->tight, here.first, until);
        extend(&usage->roomy, here.first, until);
        if (place->loop) here = interval_of(order, place->loop);
        extend(&usage->roomy, here.first, here.last);
    }
    return usages;
}

bool is_local_to_loop(const BufferUsages *usages, const Memory *buffer, const Op *loop) {
    Interval time = usages->all.items[usages->places[buffer->number] - 1].accesses;
    Interval inside = interval_of(usages->order, loop);
    return time.first > inside.first && time.last <= inside.last;
}

// Of the buffers in use during `time`, and their neighbours.
static Lives find_lives(Arena *arena, const BufferUsages *usages, Interval time, bool roomy) {
    const Usage *all = usages->all.items;
    int first = 0, last = 0;
    for (int i = 0; i < usages->all.count; i++) {
        first += all[i].accesses.first < time.first;
        last += all[i].accesses.first <= time.last;
    }
    Lives lives = {0};
    for (int i = 0; i < usages->all.count; i++) {
        if ((i < first - NEIGHBOURS || i >= last + NEIGHBOURS) && !meet(all[i].roomy, time))
            continue;
        Memory *buffer = all[i].buffer;
        Life life = {buffer, roomy && !buffer->pipeline ? all[i].roomy : all[i].tight};
        if (buffer->pipeline && buffer->pipeline <= usages->pipelines.count) {
            Interval loop =
                interval_of(usages->order, usages->pipelines.items[buffer->pipeline - 1]);
            extend(&life.time, loop.first, loop.last);
        }
        PUSH(arena, lives, life);
    }
    if (lives.count) qsort(lives.items, (size_t)lives.count, sizeof(Life), larger_first);
    return lives;
}

// Returns the bytes needed.
static int first_fit(Arena *arena, const Lives *lives) {
    if (!lives->count) return 0;
    int total = 0;
    const Life **rivals = NEW_ARRAY(arena, const Life *, lives->count);
    for (const Life *life = lives->items; life < lives->items + lives->count; life++) {
        int bytes = buffer_bytes(life->buffer), offset = 0, count = 0;
        for (const Life *other = lives->items; other < life; other++)
            if (meet(life->time, other->time)) rivals[count++] = other;
        for (int i = 0; i < count && offset < MAX_BYTES; i++) {
            int start = rivals[i]->buffer->offset, end = start + buffer_bytes(rivals[i]->buffer);
            if (offset >= end || offset + bytes <= start) continue;
            offset = round_up(end, alignment_of(life->buffer));
            i = -1;
        }
        life->buffer->offset = offset;
        total = max_int(total, offset + bytes);
    }
    return total;
}

static bool place_during(Kernel *kernel, const BufferUsages *usages, Interval time) {
    Arena *scratch = arena_child(kernel->arena);
    Lives roomy = find_lives(scratch, usages, time, true);
    Lives tight = find_lives(scratch, usages, time, false);
    int least = first_fit(scratch, &tight);
    kernel->lds_bytes = first_fit(scratch, &roomy);
    if (kernel->lds_bytes > max_int(least, COMFORTABLE_BYTES))
        kernel->lds_bytes = first_fit(scratch, &tight);
    arena_free(scratch);
    return kernel->lds_bytes <= kernel->target->lds_bytes;
}

bool place_buffers_near(Kernel *kernel, const BufferUsages *usages, const Op *loop) {
    return place_during(kernel, usages, interval_of(usages->order, loop));
}

bool place_buffers(Kernel *kernel) {
    Order order = order_of(kernel);
    return place_during(kernel, buffer_usages(kernel->arena, kernel, &order), ALWAYS);
}

bool allocate_lds(Kernel *kernel, Diagnostics *diags) {
    if (place_buffers(kernel)) return true;
    diag_error(diags, kernel->span, "'%s' needs %d bytes of LDS, but a workgroup on %s has %d",
               kernel->name, kernel->lds_bytes, kernel->target->name, kernel->target->lds_bytes);
    Order order = order_of(kernel);
    Lives lives =
        find_lives(kernel->arena, buffer_usages(kernel->arena, kernel, &order), ALWAYS, false);
    if (!lives.items) return false;
    const Life *highest = lives.items;
    while (highest->buffer->offset + buffer_bytes(highest->buffer) < kernel->lds_bytes) highest++;
    for (const Life *life = lives.items; life < lives.items + lives.count; life++)
        if (meet(life->time, highest->time))
            diag_note(diags, life->buffer->span, "'%s', %s, takes %d bytes", life->buffer->name,
                      type_string(kernel->arena, life->buffer->type), buffer_bytes(life->buffer));
    int factor = 2;
    while (kernel->lds_bytes / factor > kernel->target->lds_bytes) factor *= 2;
    diag_help(diags, "make these tiles %d times smaller, or keep fewer of them in use at a time",
              factor);
    return false;
}
