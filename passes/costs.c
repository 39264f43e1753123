#include "passes/costs.h"

#include "passes/layouts/blocked.h"
#include "passes/memory/ldmatrix.h"
#include "passes/occupancy.h"
#include "support/basics.h"

#include <math.h>

// A tile with fewer elements for each thread is not worth asking that a run-time size be aligned.
enum { WORTH_ALIGNING = 2 };

int contiguous_axis(const Op *access) {
    int last = op_indexing(access)->rank - 1;
    if (last < 0 || AXIS_ARG(access, last, AXIS_GATHER)) return NO_AXIS;
    return op_indexing(access)->tile_axis[last];
}

int vector_length(Type tile, int axis) {
    if (axis == NO_AXIS || tile.elem == ELEM_BOOL) return 1;
    int limit = min_int(layout_run(tile.layout, axis), VECTOR_BYTES / elem_bytes(tile.elem));
    return power_of_two_in(tile.shape[axis], limit);
}

int read_length(const Family *family, Type tile, int axis) {
    Layout named;
    if (ldmatrix_form(family, tile, axis, &named)) tile.layout = &named;
    return vector_length(tile, axis);
}

bool uses_window(const Kernel *kernel, const Op *access) {
    bool can = kernel->fast_variant && access_type(access).rank;
    for (int axis = 0; axis < op_indexing(access)->rank; axis++)
        can &= !AXIS_ARG(access, axis, AXIS_GATHER);
    return can;
}

// A bound on the last axis must fall between two vectors.
bool needs_alignment(const Kernel *kernel, const Op *access) {
    int last = op_indexing(access)->rank - 1;
    return !kernel->target->family->unaligned_vectors || !uses_window(kernel, access) || last < 0 ||
           AXIS_ARG(access, last, AXIS_LOW) || AXIS_ARG(access, last, AXIS_HIGH);
}

int tensor_vector_length(const Kernel *kernel, const Op *access) {
    Type tile = access_type(access);
    int last = op_indexing(access)->rank - 1;
    if (!kernel->fast_variant || last < 0) return 1;
    if (access->code == OP_ATOMIC) return 1;
    if (access->code == OP_ATOMIC_ADD &&
        (tile.elem != ELEM_F32 || !kernel->target->family->adds_vectors))
        return 1;
    int length = vector_length(tile, contiguous_axis(access));
    if (!needs_alignment(kernel, access)) return length;
    const Argument *tensor = &kernel->arguments.items[op_memory(access)->argument];
    bool is_small = (tile.rank < 2 || innermost_axis(tile) == 0 || tile.shape[0] == 1) &&
                    type_elements(tile) < (int64_t)WORTH_ALIGNING * kernel->threads;
    if (tensor->fast.unaligned || (is_small && tensor->shape[last]->code != OP_CONST)) return 1;
    return min_int(length, op_indexing(access)->align[last]);
}

double global_cost(const Family *family, Type tile, int contiguous, bool repeated) {
    const Costs *costs = costs_of(family);
    int length = vector_length(tile, contiguous), bytes = length * elem_bytes(tile.elem);
    int lanes = contiguous == NO_AXIS ? 1 : layout_spread(tile.layout, LEVEL_LANE, contiguous);
    int distinct = LANES / layout_spread(tile.layout, LEVEL_LANE, NO_AXIS);
    double each = fmax(costs->global_access, floor(costs->global_byte * bytes * distinct));
    // The cache looks up one segment at a time. Outside loops, only a poor use of each matters.
    int together = min_int(bytes * lanes, costs->segment_bytes);
    if (repeated || together < costs->sector_bytes)
        each = fmax(each, costs->global_segment * bytes * distinct / together);
    // Waves that fetch the same lines drift apart, and miss the nearest cache.
    if (repeated && layout_spread(tile.layout, LEVEL_WAVE, NO_AXIS) > 1)
        each *= costs->repeated_line;
    return each * type_registers(tile) / length;
}

static double cost_in_vectors(const Costs *costs, Type tile, int length) {
    int bytes = length * elem_bytes(tile.elem);
    return (bytes < 4 ? costs->lds_narrow_access : costs->lds_byte * bytes) * type_registers(tile) /
           length;
}

double lds_cost(const Family *family, Type tile, int inner) {
    return cost_in_vectors(costs_of(family), tile, vector_length(tile, inner));
}

double lds_read_cost(const Family *family, Type tile, int inner) {
    return cost_in_vectors(costs_of(family), tile, read_length(family, tile, inner));
}

double staging_cost(const Family *family, Type from, const Layout *to) {
    Type result = from;
    result.layout = to;
    double least = 0;
    for (int inner = 0; inner < from.rank; inner++) {
        double cost = lds_cost(family, from, inner) + lds_read_cost(family, result, inner);
        if (inner == 0 || cost < least) least = cost;
    }
    return least;
}

double arithmetic_cost(const Family *family, const Op *op) {
    const Costs *costs = costs_of(family);
    switch (op->code) {
    case OP_BITCAST: return 0;
    case OP_FMA: return costs->multiply_add;
    case OP_FLOOR:
    case OP_ROUND: return 1;
    case OP_SIGMOID: return 2 * costs->transcendental;
    case OP_POW: return 2 * costs->software_function;
    case OP_EXP:
    case OP_EXP2:
    case OP_LOG:
    case OP_LOG2:
    case OP_SQRT:
    case OP_RSQRT: return costs->transcendental;
    case OP_DIV:
    case OP_MOD: return costs->division;
    case OP_RANDOM: return costs->random;
    case OP_CONVERT: {
        Elem from = op->args[0]->type.elem;
        bool has_bytes = min_int(elem_bytes(op->type.elem), elem_bytes(from)) == 1;
        return elem_is_float(from) && has_bytes ? costs->fp8_conversion : 1;
    }
    default:
        return op_has(op, TRAIT_FUNCTION) ? costs->software_function
                                          : op_has(op, TRAIT_ELEMENTWISE);
    }
}

double multiply_adds(const Kernel *kernel) {
    Order order = order_of(kernel);
    double total = 0;
    FOR_EACH_OP (op, &order.ops)
        if (op->code == OP_PRODUCT)
            total += assumed_iterations(place_of(&order, op)->loops) *
                     (double)type_elements(op->type) * op->args[0]->type.shape[1];
    return total;
}

double cost_of_depth(const Kernel *kernel) {
    if (!kernel->target->family->copies_to_lds || kernel->stage < IR_STAGED) return 1;
    Order order = order_of(kernel);
    int depth = 0;
    FOR_EACH_OP (op, &order.ops) {
        if (op->code != OP_STORE || !is_buffer_access(op) || !place_of(&order, op)->loop) continue;
        const Op *value = op->args[ACCESS_VALUE];
        // A spare version earns nothing here, or deep steps with few stages would be preferred.
        int asked = max_int(op_stages(place_of(&order, op)->loop), 1);
        if (op_memory(op)->pipeline || value->code == OP_CARRIED || reads_input(kernel, value))
            depth = max_int(depth, min_int(op_memory(op)->versions, asked));
    }
    const Costs *costs = costs_of(kernel->target->family);
    return depth == 1 ? costs->no_prefetch : depth == 2 ? costs->two_versions : 1;
}

TileCost tile_cost(const Kernel *kernel) {
    double factor = stalls(kernel->target, kernel->threads / LANES, workgroups_of(kernel)) *
                    cost_of_depth(kernel);
    double work = kernel->estimated_work;
    return (TileCost){kernel->missing_words,
                      work > 0 ? factor * kernel->estimated_cycles / work : 0};
}

// A spill costs more than any choice of tile gains.
bool tile_cost_is_less(const Target *target, TileCost a, TileCost b) {
    if (a.missing_words != b.missing_words) return a.missing_words < b.missing_words;
    return a.cycles < (1 - costs_of(target->family)->worth_a_change) * b.cycles;
}
