#include "reference/interp_sketch.h"

#include "ir/analysis/order.h"
#include "reference/interp_state.h"
#include "support/basics.h"

enum { MOST_STEPS = 200000, LARGEST_TILE = 256, WHOLE_GRID = 16, DEEPEST = 31 };
enum { AXIS_PAST_START = 1, AXIS_CUT = 2, AXIS_FLUSH = 4, AXIS_OUTSIDE = 8, AXIS_SHIFTED = 16 };
enum { AXIS_BITS = 5 };
enum { PRODUCT_TERMS_PER_ELEMENT = 24 }; // the interpreter takes as long for these as for one sum

typedef struct {
    bool needed;
    int word;          // its place among the watched, plus 1; 0 for none
    uint32_t counters; // a bit for the depth of each loop whose counter it follows from
    double work;
} Facts;

struct Sketcher {
    Interp in;
    Order order;
    Facts *facts;
    bool *opaque; // by id: it follows from floats in memory, large tiles or what the kernel wrote
    SketchOutline outline;
    bool only_loops, changed;

    Sketch *sketch;
    uint32_t *in_workgroup;  // the loops' situations, by word
    uint32_t cut, long_tail; // by depth, in this iteration
    int64_t accesses, hits;  // of tensors, and those that move something
    bool is_full;            // so far, this workgroup
};

// ---- What can be known

static bool is_opaque(const Sketcher *s, const Op *op) {
    return op && s->opaque[op->id];
}

static void make_opaque(Sketcher *s, const Op *op) {
    s->changed |= !s->opaque[op->id];
    s->opaque[op->id] = true;
}

static int tensor_of(const Op *op) {
    return op_memory(op) ? op_memory(op)->argument : -1;
}

static bool is_out_of_reach(const Sketcher *s, const Op *op) {
    if (op->code == OP_STORE || op_is_atomic(op)) return true;
    if (op->type.rank && (op_has(op, TRAIT_MERGE) || type_elements(op->type) > LARGEST_TILE))
        return true;
    if (op->code != OP_LOAD) return false;
    return tensor_of(op) < 0 || elem_is_float(op->type.elem) || op->args[ACCESS_VALUE] ||
           op->args[ACCESS_GUARD] ||
           s->in.kernel->arguments.items[tensor_of(op)].mode != ARGUMENT_IN;
}

static void follow(Sketcher *s, const Op *to, const Op *from) {
    if (is_opaque(s, from)) make_opaque(s, to);
    if (from) s->facts[to->id].counters |= s->facts[from->id].counters;
}

static void follow_merges(Sketcher *s, const Block *merges, bool blind) {
    FOR_EACH_OP (op, merges) {
        if (blind || is_out_of_reach(s, op)) make_opaque(s, op);
        FOR_EACH_OP (source, &place_of(&s->order, op)->incoming) follow(s, op, source);
    }
}

// `blind` says that an opaque condition decides whether the block runs.
static void find_opaque(Sketcher *s, const Block *block, bool blind) {
    FOR_EACH_OP (op, block) {
        const Place *place = place_of(&s->order, op);
        bool ends = op_has(op, TRAIT_TERMINATOR);
        if (is_out_of_reach(s, op) || (ends && blind && op->code != OP_YIELD)) make_opaque(s, op);
        for (int i = 0; i < op->arg_count; i++) {
            if (!ends) follow(s, op, op->args[i]);
            if (ends && blind) make_opaque(s, flow_target(&s->order, op, i));
        }
        if (op->code == OP_BREAK && blind && place->loop->code == OP_LOOP)
            make_opaque(s, place->loop);
        if (op_is_loop(op)) s->facts[op->id].counters |= 1U << min_int(place->loops, DEEPEST);
        bool blind_inside = blind || is_opaque(s, op);
        follow_merges(s, &op->carried, blind_inside);
        find_opaque(s, &op->body, blind_inside);
        find_opaque(s, &op->otherwise, blind_inside);
        follow_merges(s, &op->results, blind_inside);
        FOR_EACH_OP (result, &op->results) {
            if (result->arg_count && is_opaque(s, result)) make_opaque(s, result->args[0]);
        }
    }
}

static bool has_outcomes(const Op *op) {
    if (op->code == OP_IF) return true;
    bool decides = op_has(op, TRAIT_COMPARISON) || op->code == OP_MIN || op->code == OP_MAX ||
                   op->code == OP_DIV || op->code == OP_MOD;
    return decides && !op->type.rank && !elem_is_float(op->args[0]->type.elem);
}

static double work_of(const Op *op) {
    double elements = (double)type_elements(op_indexing(op) ? access_type(op) : op->type);
    if (op->code != OP_PRODUCT) return elements;
    return elements * (3 + (double)op->args[0]->type.shape[1] / PRODUCT_TERMS_PER_ELEMENT);
}

// Backward, so that an operation's users come before it.
static void find_needed(Sketcher *s, const Block *block) {
    for (int at = block->count - 1; at >= 0; at--) {
        Op *op = block->items[at];
        Facts *facts = &s->facts[op->id];
        find_needed(s, &op->otherwise);
        find_needed(s, &op->body);
        facts->work = work_of(op);
        facts->needed =
            !is_opaque(s, op) && op->code != OP_PRINT && (facts->needed || !op->type.rank);
        for (int i = 0; facts->needed && !op_has(op, TRAIT_TERMINATOR) && i < op->arg_count; i++)
            if (op->args[i]) s->facts[op->args[i]->id].needed = true;
        if (facts->needed && tensor_of(op) >= 0) s->outline.tensors |= UINT64_C(1) << tensor_of(op);
        bool is_loop = op_is_loop(op) && !is_opaque(s, op);
        bool is_other = tensor_of(op) >= 0 || (has_outcomes(op) && !is_opaque(s, op));
        if (!is_loop && (s->only_loops || !is_other)) continue;
        PUSH(s->in.arena, s->outline.watched, op);
        facts->word = s->outline.watched.count;
    }
}

Sketcher *sketcher_new(const Kernel *kernel, bool watch_only_loops, SketchOutline *outline) {
    Sketcher *s = NEW(kernel->arena, Sketcher);
    s->in = interp_new(kernel->arena, kernel, NULL);
    s->facts = NEW_ARRAY(kernel->arena, Facts, kernel->op_count);
    s->order = order_of(kernel);
    s->in.ignored = s->opaque = NEW_ARRAY(kernel->arena, bool, kernel->op_count);
    s->only_loops = watch_only_loops;
    do {
        s->changed = false;
        find_opaque(s, &kernel->body, false);
    } while (s->changed);
    find_needed(s, &kernel->body);
    s->in_workgroup = NEW_ARRAY(kernel->arena, uint32_t, s->outline.watched.count);
    *outline = s->outline;
    return s;
}

// ---- A run

static InterpFlow sketch_block(Sketcher *s, const Block *block, int depth);

static int64_t value_of(Sketcher *s, const Op *op) {
    return interp_cells(&s->in, op)->value.i;
}

static void note(Sketcher *s, const Op *op, uint32_t situations) {
    int word = s->facts[op->id].word;
    if (word) s->sketch->situations[word - 1] |= situations;
}

static void note_outcome(Sketcher *s, const Op *op) {
    int64_t x = value_of(s, op->args[0]), y = value_of(s, op->args[1]);
    bool divides = op->code == OP_DIV || op->code == OP_MOD;
    note(s, op, divides ? y > 1 && x > y : x < y ? 1 : x > y ? 2 : 4);
}

static bool is_mostly_there(int64_t part, int64_t whole) {
    return 4 * part >= 3 * whole;
}

static uint32_t sketch_axis(Sketcher *s, const Op *op, int axis) {
    const Op *start = AXIS_ARG(op, axis, AXIS_START), *low = AXIS_ARG(op, axis, AXIS_LOW);
    const Op *high = AXIS_ARG(op, axis, AXIS_HIGH);
    if (!start || !high || is_opaque(s, start) || is_opaque(s, low) || is_opaque(s, high)) return 0;
    int64_t origin = low ? value_of(s, low) : 0, size = value_of(s, high) - origin;
    if (size <= 0) return AXIS_OUTSIDE;
    if (AXIS_ARG(op, axis, AXIS_GATHER)) return size > 1 ? AXIS_PAST_START : 0;
    int along = op_indexing(op)->tile_axis[axis];
    int64_t extent = along < 0 ? 1 : access_type(op).shape[along];
    int64_t first = value_of(s, start) - origin, left = size - first;
    uint32_t counters = s->facts[start->id].counters;
    s->is_full &= counters || (first >= 0 && left >= extent);
    if (left <= 0 || first + extent <= 0) return AXIS_OUTSIDE;
    if (left < extent) s->cut |= counters;
    if (left < extent && is_mostly_there(left, extent)) s->long_tail |= counters;
    return (first > 0 ? AXIS_PAST_START : 0) | (left < extent || first < 0 ? AXIS_CUT : 0) |
           (left == extent && extent > 1 ? AXIS_FLUSH : 0) | (origin > 0 ? AXIS_SHIFTED : 0);
}

static void sketch_access(Sketcher *s, const Op *op) {
    uint32_t situations = 0, outside = 0;
    for (int axis = 0; axis < op_indexing(op)->rank; axis++) {
        uint32_t own = sketch_axis(s, op, axis);
        situations |= own << axis * AXIS_BITS;
        outside |= own & AXIS_OUTSIDE;
    }
    note(s, op, outside ? AXIS_OUTSIDE : situations);
    s->accesses++, s->hits += !outside;
    s->sketch->writes |= !outside && op->code != OP_LOAD;
}

static uint32_t classify_loop(const Op *loop, int64_t iterations, bool is_ragged) {
    if (iterations == 0) return LOOP_NONE;
    if (iterations == 1) return is_ragged ? LOOP_ONE_RAGGED : LOOP_ONE;
    if (iterations - is_ragged <= max_int(op_stages(loop), 2)) return LOOP_FEW;
    return is_ragged ? LOOP_DEEP_RAGGED : LOOP_DEEP;
}

// A `while` loop is taken as one that counts without end. Its last pass only tests.
static InterpFlow sketch_loop(Sketcher *s, const Op *op, int depth) {
    bool counts = op->code == OP_FOR;
    int64_t at = counts ? value_of(s, op->args[0]) : 0, iterations = 0;
    int64_t end = counts ? value_of(s, op->args[1]) : INT64_MAX;
    int64_t step = counts ? value_of(s, op->args[2]) : 1;
    uint32_t own = 1U << min_int(depth, DEEPEST);
    int64_t accesses = s->accesses, hits = s->hits;
    InterpFlow flow = FLOW_GO_ON;
    interp_start_loop(&s->in, op);
    for (; step > 0 && at < end && flow == FLOW_GO_ON; at += step, iterations++) {
        if (counts) *interp_cells(&s->in, op) = (Cell){.value.i = at};
        s->cut &= ~own, s->long_tail &= ~own;
        interp_start_iteration(&s->in, op);
        flow = interp_end_block(&s->in, op, sketch_block(s, &op->body, depth + 1));
    }
    bool is_ragged = iterations && (at > end || s->cut & own);
    uint32_t situations = classify_loop(op, iterations - !counts, is_ragged);
    if (is_ragged && (at > end ? is_mostly_there(end + step - at, step) : s->long_tail & own))
        situations |= LOOP_LONG_TAIL;
    // Iterations over an empty tensor compute on zeros, which show little.
    if (s->accesses == accesses || s->hits > hits)
        s->in_workgroup[s->facts[op->id].word - 1] |= situations;
    return flow == FLOW_RETURN ? FLOW_RETURN : FLOW_GO_ON;
}

static InterpFlow sketch_op(Sketcher *s, const Op *op, int depth) {
    const Facts *facts = &s->facts[op->id];
    bool loops = op_is_loop(op);
    s->sketch->work += facts->work;
    if (tensor_of(op) >= 0) sketch_access(s, op);
    if (!facts->needed) { // what an opaque condition steers is taken to run once
        if (op->body.count) sketch_block(s, &op->body, depth + loops);
        if (op->otherwise.count) sketch_block(s, &op->otherwise, depth);
        return FLOW_GO_ON;
    }
    if (loops) return sketch_loop(s, op, depth);
    if (op->code == OP_IF) {
        bool holds = value_of(s, op->args[0]);
        note(s, op, 1U << holds);
        InterpFlow flow = sketch_block(s, holds ? &op->body : &op->otherwise, depth);
        return interp_end_block(&s->in, op, flow);
    }
    if (facts->word && !op_indexing(op)) note_outcome(s, op);
    return interp_run_op(&s->in, op);
}

static InterpFlow sketch_block(Sketcher *s, const Block *block, int depth) {
    s->sketch->steps += 1 + block->count;
    InterpFlow flow = s->sketch->steps > MOST_STEPS ? FLOW_RETURN : FLOW_GO_ON;
    for (int i = 0; i < block->count && flow == FLOW_GO_ON; i++)
        flow = sketch_op(s, block->items[i], depth);
    return flow;
}

static void sketch_workgroup(Sketcher *s) {
    s->is_full = true;
    sketch_block(s, &s->in.kernel->body, 0);
    for (int i = 0; i < s->outline.watched.count; i++) {
        uint32_t own = s->in_workgroup[i];
        s->sketch->situations[i] |= own | (s->is_full ? own << LOOP_IN_FULL_WORKGROUP : 0);
        s->in_workgroup[i] = 0;
    }
}

void sketcher_run(Sketcher *s, const InterpLaunch *launch, Sketch *sketch) {
    const Kernel *kernel = s->in.kernel;
    s->in.launch = launch;
    s->sketch = sketch;
    int64_t counts[3], samples[3];
    interp_find_grid(&s->in, counts);
    for (int i = 0; i < kernel->memories.count; i++) {
        const Memory *memory = kernel->memories.items[i];
        if (memory->argument >= 0 && s->outline.tensors >> memory->argument & 1)
            s->in.stores[memory->number] = store_of_tensor(&s->in, memory->argument);
    }
    double workgroups = 1;
    for (int axis = 0; axis < 3; axis++) workgroups *= fmax(0, (double)counts[axis]);
    if (workgroups == 0) return;
    // The first two and the last on each axis.
    for (int axis = 0; axis < 3; axis++)
        samples[axis] = workgroups > WHOLE_GRID && counts[axis] > 3 ? 3 : counts[axis];
    int64_t sampled = samples[0] * samples[1] * samples[2];
    for (int64_t i = 0; i < sampled; i++) {
        for (int64_t axis = 0, rest = i; axis < 3; rest /= samples[axis++]) {
            int64_t at = rest % samples[axis];
            s->in.grid[axis] = (int)(at == samples[axis] - 1 ? counts[axis] - 1 : at);
        }
        sketch_workgroup(s);
    }
    sketch->work *= sketch->steps > MOST_STEPS ? INFINITY : workgroups / (double)sampled;
}
