// The interpreter's launch, control flow and changes of shape.
#include "reference/interp_state.h"

#include <math.h>
#include <string.h>

static InterpFlow run_block(Interp *in, const Block *block);

Cell *interp_cells(Interp *in, const Op *op) {
    Cell **cells = &in->cells[op->id];
    if (!*cells) *cells = NEW_ARRAY(in->arena, Cell, type_elements(op->type));
    return *cells;
}

void *interp_scratch(Interp *in, size_t bytes) {
    if (bytes > in->scratch_bytes) {
        in->scratch_bytes = 2 * bytes;
        in->scratch = arena_alloc(in->arena, in->scratch_bytes);
    }
    return in->scratch;
}

void interp_note_unsure(Interp *in, const Op *op) {
    if (!in->unsure.source) in->unsure = op->span;
}

uint32_t interp_unique_identity(Interp *in) {
    return identity_of(OP_COUNT, ++in->unique);
}

void interp_note_decoded(Interp *in, const Op *op) {
    if (!in->launch->decoded || !elem_is_float(op->type.elem)) return;
    Cell *cells = interp_cells(in, op);
    for (int64_t i = 0, count = type_elements(op->type); i < count; i++) {
        if (!cells[i].origin) continue;
        in->launch->decoded(in->launch->decoded_context, op, cells[i].origin, cells[i].value.f);
        cells[i].origin = 0;
    }
}

static Cell leaf_cell(const Op *op, Scalar value) {
    int which = op->code == OP_GRID_INDEX ? op_axis(op) : op_size(op) + op_argument(op);
    uint32_t identity = identity_of((uint64_t)which << 8 | op->code, (uint64_t)value.i);
    return (Cell){.value = value, .identity = identity | op->type.elem};
}

// A scalar that steers `user`.
static int64_t decide(Interp *in, const Op *user, int operand) {
    const Cell *cell = interp_cells(in, user->args[operand]);
    if (cell->slack > 0) interp_note_unsure(in, user);
    return cell->value.i;
}

static void copy_cells(Interp *in, const Op *to, const Op *from) {
    memcpy(interp_cells(in, to), interp_cells(in, from),
           (size_t)type_elements(from->type) * sizeof(Cell));
}

// Each element takes the operand's element at the sum of position * step over the axes.
// Without an operand, it takes that sum.
static void rearrange(Interp *in, const Op *op, const int64_t *steps) {
    const Cell *operand = op->arg_count ? interp_cells(in, op->args[0]) : NULL;
    Cell *results = interp_cells(in, op);
    int position[MAX_RANK] = {0};
    for (int64_t i = 0, from = 0, count = type_elements(op->type); i < count; i++) {
        results[i] = operand ? operand[from] : leaf_cell(op, (Scalar){.i = from});
        for (int axis = op->type.rank - 1; axis >= 0; axis--) {
            from += steps[axis];
            if (++position[axis] < op->type.shape[axis]) break;
            from -= steps[axis] * position[axis];
            position[axis] = 0;
        }
    }
}

static void run_rearrangement(Interp *in, const Op *op) {
    int64_t steps[MAX_RANK] = {0};
    if (op->code == OP_IOTA) {
        steps[op_axis(op)] = 1;
    } else {
        Type from = op->args[0]->type;
        int64_t step = 1;
        for (int axis = from.rank - 1; axis >= 0; step *= from.shape[axis--])
            steps[op->code == OP_TRANSPOSE ? transposed_axis(op, axis) : axis] =
                from.shape[axis] == 1 ? 0 : step;
    }
    rearrange(in, op, steps);
}

static void concat(Interp *in, const Op *op) {
    int64_t run = 1;
    for (int axis = op_axis(op) + 1; axis < op->type.rank; axis++) run *= op->type.shape[axis];
    Cell *results = interp_cells(in, op);
    for (int64_t first = 0; first < type_elements(op->args[0]->type); first += run)
        for (int i = 0; i < op->arg_count; i++, results += run)
            memcpy(results, interp_cells(in, op->args[i]) + first, (size_t)run * sizeof(Cell));
}

static void repack(Interp *in, const Op *op) {
    Elem from = op->args[0]->type.elem, to = op->type.elem;
    int from_bytes = elem_bytes(from), to_bytes = elem_bytes(to);
    const Cell *operand = interp_cells(in, op->args[0]);
    Cell *results = interp_cells(in, op);
    for (int64_t i = 0, count = type_elements(op->type); i < count; i++) {
        uint64_t bits = 0;
        bool is_sure = true;
        uint32_t origin = 0; // of the highest byte, which has a float's exponent
        for (int byte = 0; byte < to_bytes; byte++) {
            int64_t at = i * to_bytes + byte;
            Cell part = operand[at / from_bytes];
            bits |= (scalar_to_bits(from, part.value) >> at % from_bytes * 8 & 0xFF) << byte * 8;
            is_sure &= part.slack == 0 && !(elem_is_float(from) && isnan(part.value.f));
            origin = part.origin;
        }
        uint32_t identity = identity_of(operand[i * to_bytes / from_bytes].identity, bits);
        results[i] = (Cell){scalar_from_bits(to, bits), is_sure ? 0 : INFINITY, identity, origin};
    }
    interp_note_decoded(in, op);
}

static void print(Interp *in, const Op *op) {
    if (!in->launch->print) return;
    Scalar *values = NULL;
    if (op->args[0]) {
        int64_t count = type_elements(op->args[0]->type);
        const Cell *cells = interp_cells(in, op->args[0]);
        values = interp_scratch(in, (size_t)count * sizeof(Scalar));
        for (int64_t i = 0; i < count; i++) values[i] = cells[i].value;
    }
    in->launch->print(in->launch->print_context, &in->kernel->prints.items[op_statement(op)],
                      in->grid, values);
}

static bool is_wanted(const Interp *in, const Op *merge) {
    return !in->ignored || !in->ignored[merge->id];
}

void interp_start_loop(Interp *in, const Op *loop) {
    FOR_EACH_OP (result, &loop->results) {
        if (is_wanted(in, result)) copy_cells(in, result, result->args[0]->args[0]);
    }
}

void interp_start_iteration(Interp *in, const Op *loop) {
    FOR_EACH_OP (result, &loop->results) {
        if (is_wanted(in, result)) copy_cells(in, result->args[0], result);
    }
}

InterpFlow interp_end_block(Interp *in, const Op *owner, InterpFlow flow) {
    bool is_own = flow == FLOW_GO_ON || (flow == FLOW_BREAK && op_is_loop(owner));
    for (int i = 0; is_own && i < owner->results.count; i++)
        if (is_wanted(in, owner->results.items[i]))
            copy_cells(in, owner->results.items[i], in->terminator->args[i]);
    return flow;
}

static InterpFlow run_iteration(Interp *in, const Op *loop) {
    if (++in->iterations > in->most_iterations) in->most_iterations = in->iterations;
    if (in->launch->step_limit && in->iterations > in->launch->step_limit) {
        in->endless = loop->span;
        return FLOW_RETURN;
    }
    interp_start_iteration(in, loop);
    return interp_end_block(in, loop, run_block(in, &loop->body));
}

static InterpFlow run_loop(Interp *in, const Op *op) {
    InterpFlow flow = FLOW_GO_ON;
    interp_start_loop(in, op);
    if (op->code == OP_FOR) {
        int64_t end = decide(in, op, 1), step = decide(in, op, 2);
        for (int64_t i = decide(in, op, 0); step > 0 && i < end && flow == FLOW_GO_ON; i += step) {
            *interp_cells(in, op) = leaf_cell(op, (Scalar){.i = i});
            flow = run_iteration(in, op);
        }
    }
    while (op->code == OP_LOOP && flow == FLOW_GO_ON) flow = run_iteration(in, op);
    return flow == FLOW_RETURN ? FLOW_RETURN : FLOW_GO_ON;
}

static Scalar leaf_value(const Interp *in, const Op *op) {
    if (op->code == OP_CONST) return op_constant(op);
    if (op->code == OP_SIZE) return (Scalar){.i = in->launch->sizes[op_size(op)]};
    if (op->code == OP_GRID_INDEX) return (Scalar){.i = in->grid[op_axis(op)]};
    Scalar given = in->launch->arguments[op_argument(op)].scalar;
    return scalar_from_bits(op->type.elem, scalar_to_bits(op->type.elem, given));
}

InterpFlow interp_run_op(Interp *in, const Op *op) {
    if (in->launch->reached) in->launch->reached[op->id] = true;
    switch (op->code) {
    case OP_CONST:
    case OP_SIZE:
    case OP_ARGUMENT:
    case OP_GRID_INDEX: *interp_cells(in, op) = leaf_cell(op, leaf_value(in, op)); break;
    case OP_IOTA:
    case OP_BROADCAST:
    case OP_TRANSPOSE: run_rearrangement(in, op); break;
    case OP_RESHAPE: copy_cells(in, op, op->args[0]); break;
    case OP_CONCAT: concat(in, op); break;
    case OP_REPACK: repack(in, op); break;
    case OP_REDUCE:
    case OP_ARGMAX:
    case OP_SORT:
    case OP_ARGSORT:
    case OP_BUTTERFLY:
    case OP_CUMSUM: interp_along_axis(in, op); break;
    case OP_PRODUCT: interp_product(in, op); break;
    case OP_LOAD:
    case OP_STORE:
    case OP_ATOMIC_ADD:
    case OP_ATOMIC:
    case OP_EXTRACT:
    case OP_INSERT: interp_access(in, op); break;
    case OP_FOR:
    case OP_LOOP: return run_loop(in, op);
    case OP_IF:
        return interp_end_block(in, op,
                                run_block(in, decide(in, op, 0) ? &op->body : &op->otherwise));
    case OP_YIELD: in->terminator = op; break;
    case OP_BREAK: in->terminator = op; return FLOW_BREAK;
    case OP_RETURN: return FLOW_RETURN;
    case OP_PRINT: print(in, op); break;
    default: interp_elementwise(in, op);
    }
    return FLOW_GO_ON;
}

static InterpFlow run_block(Interp *in, const Block *block) {
    InterpFlow flow = FLOW_GO_ON;
    for (int i = 0; i < block->count && flow == FLOW_GO_ON; i++)
        flow = interp_run_op(in, block->items[i]);
    return flow;
}

Store store_of_tensor(Interp *in, int number) {
    const Argument *argument = &in->kernel->arguments.items[number];
    const InterpArgument *given = &in->launch->arguments[number];
    Store store = {.elem = argument->elem, .rank = argument->rank, .count = 1, .data = given->data};
    store.number = (uint32_t)number;
    store.first_origin = given->first_origin;
    store.written = given->written;
    bool is_written = argument->mode != ARGUMENT_IN;
    for (int axis = 0; axis < store.rank; axis++) {
        store.shape[axis] = interp_cells(in, argument->shape[axis])->value.i;
        store.strides[axis] = given->strides[axis];
        if (is_written) store.count *= store.shape[axis];
    }
    if (is_written)
        store.slack = given->slack ? given->slack : NEW_ARRAY(in->arena, float, store.count);
    return store;
}

void interp_find_grid(Interp *in, int64_t counts[3]) {
    const Kernel *kernel = in->kernel;
    run_block(in, &kernel->launch);
    for (int axis = 0; axis < 3; axis++)
        counts[axis] = axis < kernel->grid_rank ? interp_cells(in, kernel->grid[axis])->value.i : 1;
}

static bool run_grid(Interp *in, Diagnostics *diags) {
    const Kernel *kernel = in->kernel;
    int64_t counts[3];
    interp_find_grid(in, counts);
    for (int i = 0; i < kernel->requirements.count; i++) {
        const Requirement *requirement = &kernel->requirements.items[i];
        if (!interp_cells(in, requirement->condition)->value.i)
            return diag_error(diags, requirement->span, "requirement not met");
    }
    for (int i = 0; i < kernel->memories.count; i++) {
        const Memory *memory = kernel->memories.items[i];
        in->stores[memory->number] =
            memory->argument >= 0
                ? store_of_tensor(in, memory->argument)
                : store_of_tile(memory->type,
                                NEW_ARRAY(in->arena, Cell, type_elements(memory->type)));
    }
    if (in->is_reversed) interp_copy_outputs(in);
    int64_t at[3];
    for (at[2] = 0; at[2] < counts[2]; at[2]++) {
        for (at[1] = 0; at[1] < counts[1]; at[1]++) {
            for (at[0] = 0; at[0] < counts[0]; at[0]++) {
                for (int axis = 0; axis < 3; axis++)
                    in->grid[axis] =
                        (int)(in->is_reversed ? counts[axis] - 1 - at[axis] : at[axis]);
                in->iterations = 0;
                run_block(in, &kernel->body);
                if (in->endless.source)
                    return diag_error(diags, in->endless,
                                      "workgroup (%d, %d, %d) is still in this loop at the step "
                                      "limit of %lld iterations",
                                      in->grid[0], in->grid[1], in->grid[2],
                                      (long long)in->launch->step_limit);
            }
        }
    }
    return true;
}

Interp interp_new(Arena *arena, const Kernel *kernel, const InterpLaunch *launch) {
    return (Interp){.arena = arena,
                    .kernel = kernel,
                    .launch = launch,
                    .cells = NEW_ARRAY(arena, Cell *, kernel->op_count),
                    .tallies = NEW_ARRAY(arena, Tally *, kernel->op_count),
                    .stores = NEW_ARRAY(arena, Store, kernel->memories.count)};
}

bool interp_run(const Kernel *kernel, const InterpLaunch *launch, Diagnostics *diags,
                InterpResult *result) {
    Interp in = interp_new(arena_child(kernel->arena), kernel, launch);
    InterpLaunch quiet = *launch;
    quiet.print = NULL;
    Interp reversed = interp_new(in.arena, kernel, &quiet);
    reversed.is_reversed = interp_order_may_matter(kernel);
    bool finished = (!reversed.is_reversed || run_grid(&reversed, diags)) && run_grid(&in, diags);
    if (finished && reversed.is_reversed) interp_allow_any_order(&in, &reversed);
    if (result) *result = (InterpResult){in.unsure, in.most_iterations};
    arena_free(in.arena);
    return finished;
}
