// The buffers in LDS, and how the banks serve each access to them.
#include "explain/gather.h"
#include "passes/lds.h"
#include "passes/rewrite.h"
#include "support/basics.h"

#include <string.h>

Buffer *buffer_of(const Explanation *e, const Op *access) {
    for (int i = 0; i < e->buffers.count; i++)
        if (e->buffers.items[i].memory == access->access->memory) return &e->buffers.items[i];
    return NULL;
}

// As in the generated code.
static const char *buffer_name(const Explanation *e, const Memory *memory) {
    int namesakes = 0;
    for (int i = 0; i < e->buffers.count; i++)
        namesakes += strcmp(e->buffers.items[i].memory->name, memory->name) == 0;
    return namesakes ? arena_printf(e->arena, "%s_lds_%d", memory->name, namesakes + 1)
                     : arena_printf(e->arena, "%s_lds", memory->name);
}

static const char *describe_arrangement(Arena *arena, const Memory *memory) {
    const SharedLayout *layout = memory->layout;
    if (memory->type.rank == 0) return "one value";
    int lifts = 0;
    for (int i = 0; i < layout->count; i++) lifts += layout->digits[i].stride > 1;
    Text text = {.arena = arena};
    text_printf(&text, "rows along axis %d", layout->inner);
    if (lifts) text_printf(&text, ", skewed");
    if (shared_swizzled_bits(layout)) text_printf(&text, ", swizzled");
    int padding = layout->bytes - (int)type_elements(memory->type) * elem_bytes(memory->type.elem);
    if (padding > 0) text_printf(&text, ", %d bytes of padding", padding);
    return text_string(&text);
}

// The lanes from `first` to `lane` are served together. Each other word that one of them wants of
// this lane's bank goes before it.
static int turns_waited(const BankUse *use, int first, int lane) {
    int word = use->offsets[lane] / BANK_BYTES, waited = 0;
    for (int other = first; other < lane; other++) {
        int other_word = use->offsets[other] / BANK_BYTES,
            turn = use->turn[other] - use->turn[first];
        if (other_word == word) return turn;
        if (other_word % BANKS == word % BANKS) waited = max_int(waited, turn + 1);
    }
    return waited;
}

bool find_bank_use(const Op *access, BankUse *use) {
    const Memory *memory = access->access->memory;
    Type tile = access_type(access);
    if (!tile.layout) return false;
    for (int axis = 0; axis < access->access->rank; axis++)
        if (AXIS_ARG(access, axis, AXIS_GATHER)) return false;
    int bytes = shared_vector_length(access, memory->layout) * elem_bytes(tile.elem);
    int together = LINE_BYTES / max_int(bytes, BANK_BYTES);
    *use = (BankUse){access->span, access->code != OP_LOAD, bytes, .least_turns = LANES / together};
    for (int first = 0; first < LANES; first += together) {
        int start = use->turns;
        for (int lane = first; lane < first + together; lane++) {
            use->offsets[lane] = memory->offset + shared_lane_offset(access, memory->layout, lane);
            use->turn[lane] = start + turns_waited(use, first, lane);
            use->turns = max_int(use->turns, use->turn[lane] + 1);
        }
    }
    return true;
}

static bool has_use(const Buffer *buffer, const BankUse *use) {
    for (int i = 0; i < buffer->uses.count; i++) {
        const BankUse *other = &buffer->uses.items[i];
        if (other->writes == use->writes && other->bytes == use->bytes &&
            memcmp(other->offsets, use->offsets, sizeof use->offsets) == 0)
            return true;
    }
    return false;
}

void gather_buffers(Explanation *e) {
    FOR_EACH_OP (op, &e->order.ops) {
        if (!is_buffer_access(op)) continue;
        const Memory *memory = op->access->memory;
        if (!buffer_of(e, op)) {
            Buffer buffer = {.memory = memory,
                             .name = buffer_name(e, memory),
                             .arrangement = describe_arrangement(e->arena, memory)};
            PUSH(e->arena, e->buffers, buffer);
        }
        Buffer *buffer = buffer_of(e, op);
        BankUse use;
        if (find_bank_use(op, &use) && !has_use(buffer, &use)) PUSH(e->arena, buffer->uses, use);
    }
}
