// Takes through LDS what cannot stay in registers: changes of layout between waves, and indexing of
// tiles. Where the buffers do not fit, it tries again with later stores, and then with tiles cut
// into ever smaller slabs.
#include "ir/rewrite.h"
#include "passes/costs.h"
#include "passes/layouts/blocked.h"
#include "passes/layouts/exchange.h"
#include "passes/memory/lds.h"
#include "passes/pass.h"
#include "support/basics.h"

// When a tile is stored. Until then it waits in registers, in its compact layout.
typedef enum { AT_SOURCE, AT_FIRST_USE, AT_EACH_USE } Moment;

typedef struct {
    int slab_bytes; // the largest buffer
    Moment moment;
    bool tight;
} Attempt;

static const Attempt attempts[] = {
    {65536, AT_SOURCE, false},   {65536, AT_SOURCE, true},   {65536, AT_FIRST_USE, false},
    {65536, AT_FIRST_USE, true}, {65536, AT_EACH_USE, true}, {16384, AT_FIRST_USE, true},
    {16384, AT_EACH_USE, true},  {4096, AT_EACH_USE, true},  {512, AT_EACH_USE, true}};

typedef struct {
    bool read_at_use; // a relayout whose users are all products
    // Readers that want different innermost axes get a buffer each.
    unsigned stored_along, stored_at_source;
    const Block *block; // in which it is made
    Memory *buffers[MAX_RANK];
} Tile;

typedef struct {
    Attempt attempt;
    Tile *tiles;
    int known; // ids that `tiles` covers
} Stager;

static bool needs_lds(Arena *arena, const Op *op) {
    Exchange exchange;
    return op->code == OP_RELAYOUT &&
           (op_resident(op) ||
            !plan_exchange(arena, op->args[0]->type, op->type.layout, &exchange));
}

static bool fits(const Stager *s, Type type) {
    return type_elements(type) * elem_bytes(type.elem) <= s->attempt.slab_bytes;
}

// A relayout of a transposed tile can read the buffer of the tile itself, with the axes swapped.
static Op *stored_source(const Op *op) {
    Op *source = op->args[op->code == OP_RELAYOUT ? 0 : ACCESS_TILE];
    return op->code == OP_RELAYOUT && source->code == OP_TRANSPOSE ? source->args[0] : source;
}

static bool reads_transposed(const Op *op) {
    return op->code == OP_RELAYOUT && stored_source(op) != op->args[0];
}

// For a relayout, the axis of the stored source along which the reads, then the writes, are
// longest.
static int axis_read_along(const Kernel *kernel, const Op *op) {
    if (op->code != OP_RELAYOUT) return 0;
    int best = 0, longest = 0;
    for (int axis = 0; axis < op->type.rank; axis++) {
        int length = read_length(kernel->target->family, op->type, axis) * 2 * VECTOR_BYTES +
                     vector_length(op->args[0]->type, axis);
        if (length >= longest) best = axis;
        longest = max_int(longest, length);
    }
    return reads_transposed(op) ? max_int(transposed_axis(op->args[0], best), 0) : best;
}

static void survey(Stager *s, const Kernel *kernel) {
    Order order = order_of(kernel);
    Block readers = {0};
    FOR_EACH_OP (op, &order.ops) {
        for (int i = 0; i < op->arg_count; i++) {
            Op *operand = op->args[i];
            bool in_place = op->code == OP_PRODUCT && i < 2 && operand &&
                            place_of(&order, operand)->loop == place_of(&order, op)->loop;
            if (operand && !in_place) s->tiles[operand->id].read_at_use = false;
        }
        bool relayout = op->arg_count && op->args[0] && needs_lds(kernel->arena, op);
        if (!relayout && op->code != OP_EXTRACT) continue;
        const Op *source = stored_source(op);
        if (!source || !fits(s, source->type)) continue;
        PUSH(kernel->arena, readers, op);
        s->tiles[op->id].read_at_use = relayout;
    }
    FOR_EACH_OP (op, &readers) {
        Tile *tile = &s->tiles[stored_source(op)->id];
        unsigned axis = 1U << axis_read_along(kernel, op);
        bool is_near = place_of(&order, op)->loop == place_of(&order, stored_source(op))->loop;
        tile->stored_along |= axis;
        if (s->attempt.moment == AT_SOURCE || (s->attempt.moment == AT_FIRST_USE && !is_near))
            tile->stored_at_source |= axis;
    }
}

static Memory *new_buffer(Builder *b, Op *tile, Type type) {
    const Op *source = shape_source(tile);
    const char *name = tile->name                 ? tile->name
                       : source->name             ? source->name
                       : is_tensor_access(source) ? op_memory(source)->name
                                                  : "exchange";
    return build_memory(b, name, type, -1);
}

// The same indexing as an extract's or an insert's, on a buffer.
static Op *indexed_access(Builder *b, Opcode code, Memory *buffer, const Op *indexing) {
    Op *op = build_copy(b, indexing);
    op_change_code(op, code);
    op_set_memory(op, buffer);
    op->args[ACCESS_TILE] = NULL;
    if (code == OP_STORE) op->type = type_scalar(ELEM_NONE);
    return op;
}

typedef struct {
    Memory *buffer;
    int axis, first; // the buffer holds the tile from `first` on, along `axis`
    bool whole;
} Slab;

static Slab first_slab(const Stager *s, Builder *b, Op *tile) {
    Type type = tile->type;
    Slab slab = {.whole = fits(s, type)};
    for (int axis = 1; axis < type.rank; axis++)
        if (type.shape[axis] > type.shape[slab.axis]) slab.axis = axis;
    if (!slab.whole) {
        int64_t line_bytes = type_elements(type) / type.shape[slab.axis] * elem_bytes(type.elem);
        int lines = 1;
        while (2 * line_bytes * lines <= s->attempt.slab_bytes) lines *= 2;
        type.shape[slab.axis] = lines;
    }
    slab.buffer = new_buffer(b, tile, type);
    return slab;
}

static bool next_slab(Slab *slab, const Op *tile) {
    slab->first += slab->buffer->type.shape[slab->axis];
    return !slab->whole && slab->first < tile->type.shape[slab->axis];
}

// Makes an access to the whole tile touch only what is in the slab.
static Op *within_slab(Builder *b, Op *op, const Slab *slab, const Op *tile) {
    if (slab->whole) return op;
    int axis = slab->axis, lines = slab->buffer->type.shape[axis];
    lines = min_int(lines, tile->type.shape[axis] - slab->first);
    Op *first = build_i32(b, slab->first), *zero = build_i32(b, 0), *size = build_i32(b, lines);
    Op **start = &AXIS_ARG(op, axis, AXIS_START);
    Op **low = &AXIS_ARG(op, axis, AXIS_LOW), **high = &AXIS_ARG(op, axis, AXIS_HIGH);
    *start = build_binary(b, OP_SUB, *start, first);
    if (*low) *low = build_binary(b, OP_SUB, build_binary(b, OP_MAX, *low, first), first);
    if (*high) *high = build_binary(b, OP_SUB, build_binary(b, OP_MAX, *high, first), first);
    *low = *low ? *low : zero;
    *high = *high ? build_binary(b, OP_MIN, *high, size) : size;
    op_indexing(op)->align[axis] =
        power_of_two_in(slab->first | lines, op_indexing(op)->align[axis]);
    return move_to_end(b, op);
}

static Op *read_back(Builder *b, const Op *op, Memory *buffer) {
    Op *load = op->code == OP_EXTRACT ? indexed_access(b, OP_LOAD, buffer, op)
                                      : build_buffer_access(b, OP_LOAD, buffer, op->type, NULL);
    load->name = op->name;
    return load;
}

static Memory *store_whole(Builder *b, Op *tile) {
    Memory *buffer = new_buffer(b, tile, tile->type);
    build_buffer_access(b, OP_STORE, buffer, tile->type, tile);
    return buffer;
}

// The buffer that a relayout or an extract reads, filled now if it is not yet. NULL for slabs.
static Memory *buffer_for(const Stager *s, Builder *b, const Op *op) {
    Op *source = stored_source(op);
    if (source->id >= s->known || op->code == OP_INSERT || !s->tiles[source->id].stored_along)
        return NULL;
    Tile *tile = &s->tiles[source->id];
    Memory **kept = &tile->buffers[axis_read_along(b->kernel, op)];
    if (*kept) return *kept;
    Memory *buffer = store_whole(b, source);
    if (s->attempt.moment != AT_EACH_USE && b->block == tile->block) *kept = buffer;
    return buffer;
}

// A relayout, an extract or an insert. `stored` is from buffer_for.
static Op *through_lds(const Stager *s, Builder *b, const Op *op, Memory *stored) {
    if (stored) {
        Op *load = read_back(b, op, stored);
        for (int axis = 0; axis < op->type.rank && reads_transposed(op); axis++)
            op_indexing(load)->tile_axis[axis] = transposed_axis(op->args[0], axis);
        return load;
    }
    Op *tile = op->args[op->code == OP_RELAYOUT ? 0 : ACCESS_TILE];
    Op *result = NULL;
    Slab slab = first_slab(s, b, tile);
    do {
        within_slab(b, build_buffer_access(b, OP_STORE, slab.buffer, tile->type, tile), &slab,
                    tile);
        if (op->code == OP_INSERT)
            within_slab(b, indexed_access(b, OP_STORE, slab.buffer, op), &slab, tile);
        Op *part = within_slab(b, read_back(b, op, slab.buffer), &slab, tile);
        part->args[ACCESS_VALUE] = result;
        result = part;
    } while (next_slab(&slab, tile));
    return result;
}

// Both operands are stored before either is read: a barrier between a read and the product would
// have that operand read whole.
static void stage_operands(const Stager *s, Builder *b, Op *product) {
    Memory *buffers[2] = {NULL};
    bool staged[2];
    for (int i = 0; i < 2; i++) {
        const Op *operand = product->args[i];
        staged[i] = operand->id < s->known && s->tiles[operand->id].read_at_use;
        if (staged[i]) buffers[i] = buffer_for(s, b, operand);
    }
    // Likewise, a resident operand needs no barrier, and so goes last.
    for (int step = 0, first = op_resident(product->args[0]); step < 2; step++) {
        int i = step ^ first;
        if (staged[i]) product->args[i] = through_lds(s, b, product->args[i], buffers[i]);
    }
}

static Op *stage(const Stager *s, Builder *b, Op *op) {
    if (op->code == OP_PRODUCT) stage_operands(s, b, op);
    if (op->code == OP_EXTRACT || op->code == OP_INSERT ||
        (!s->tiles[op->id].read_at_use && needs_lds(b->kernel->arena, op)))
        return through_lds(s, b, op, buffer_for(s, b, op));
    if (!op_has(op, TRAIT_MERGE)) build_append(b, op);
    return op;
}

static Op *visit(Builder *b, Op *op, void *context) {
    Stager *s = context;
    Op *result = stage(s, b, op);
    if (!s->tiles[op->id].stored_along) return result;
    // Its users find the buffer through the result, so that has to keep the known id.
    if (result != op) {
        int id = op->id;
        *op = *result;
        op->id = id;
        b->block->items[b->block->count - 1] = op;
    }
    Tile *tile = &s->tiles[op->id];
    tile->block = b->block;
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (tile->stored_at_source >> axis & 1) tile->buffers[axis] = store_whole(b, op);
    return op;
}

bool stage_buffers(Kernel *kernel, Diagnostics *diags) {
    (void)diags;
    const Block body = kernel->body;
    const int memory_count = kernel->memories.count;
    for (int attempt = 0; attempt < COUNT(attempts); attempt++) {
        OpMap copies = op_map(kernel);
        kernel->body = (Block){0};
        kernel->memories.count = memory_count;
        clone_block(&(Builder){kernel, &kernel->body, kernel->span}, &copies, &body);

        Stager s = {attempts[attempt], NEW_ARRAY(kernel->arena, Tile, kernel->op_count),
                    kernel->op_count};
        survey(&s, kernel);
        rewrite(kernel, visit, &s);
        remove_dead_code(kernel);
        choose_shared_layouts(kernel, s.attempt.tight);
        if (place_buffers(kernel)) break;
    }
    return true;
}
