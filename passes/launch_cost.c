#include "passes/launch_cost.h"

#include "passes/occupancy.h"
#include "support/basics.h"

#include <math.h>

// What lies beyond a tensor's edge does not move.
static double bytes_moved(const Kernel *kernel, const Op *access, const TripCounts *counts) {
    const Costs *costs = costs_of(kernel->target->family);
    Type tile = access_type(access);
    double extents[MAX_RANK], bytes = elem_bytes(tile.elem);
    for (int axis = 0; axis < tile.rank; axis++) extents[axis] = tile.shape[axis];
    for (int axis = 0; axis < op_indexing(access)->rank; axis++) {
        int along = op_indexing(access)->tile_axis[axis];
        const Op *high = AXIS_ARG(access, axis, AXIS_HIGH);
        if (along >= 0 && high) extents[along] = fmin(extents[along], counts->values[high->id]);
    }
    // Short rows of a tensor, such as quantised blocks, follow each other in one run of bytes.
    Op *const *shape = kernel->arguments.items[op_memory(access)->argument].shape;
    for (int axis = op_indexing(access)->rank - 1; axis >= 0; axis--) {
        int along = op_indexing(access)->tile_axis[axis];
        if (along == NO_AXIS || AXIS_ARG(access, axis, AXIS_GATHER)) break;
        double size = counts->values[shape[axis]->id];
        bool is_whole = axis > 0 && (size - extents[along]) * bytes < 4;
        bytes *= is_whole ? size : extents[along];
        extents[along] = 1;
        if (!is_whole) break;
    }
    // The rest of a line that is used little by little is seldom still there when it is wanted.
    bool is_scattered = 2 * bytes <= costs->segment_bytes;
    bytes = is_scattered ? costs->line_bytes
                         : ceil(bytes / costs->segment_bytes) * costs->segment_bytes;
    for (int axis = 0; axis < tile.rank; axis++) bytes *= extents[axis];
    return fmax(bytes, 0);
}

static double tensor_bytes(const Kernel *kernel, const TripCounts *counts) {
    double total = 0;
    for (int i = 0; i < kernel->arguments.count; i++) {
        const Argument *argument = &kernel->arguments.items[i];
        if (!argument->is_tensor) continue;
        double bytes = elem_bytes(argument->elem);
        for (int axis = 0; axis < argument->rank; axis++)
            bytes *= fmax(counts->values[argument->shape[axis]->id], 0);
        total += bytes;
    }
    return total;
}

// What a later loop loads in the same tiles from a tensor that an earlier one went through.
static double bytes_read_again(const Kernel *kernel, const Order *order, const TripCounts *counts) {
    const Op **firsts = NEW_ARRAY(kernel->arena, const Op *, kernel->arguments.count);
    double bytes = 0;
    FOR_EACH_OP (op, &order->ops) {
        const Place *place = place_of(order, op);
        if (op->code != OP_LOAD || !is_tensor_access(op) || !op->type.rank || place->loops != 1)
            continue;
        const Op **first = &firsts[op_memory(op)->argument];
        if (!*first) *first = op;
        if (place_of(order, *first)->loop != place->loop &&
            type_same_shape((*first)->type, op->type))
            bytes += counts->runs[op->id] * bytes_moved(kernel, op, counts);
    }
    return bytes;
}

static double total_cycles(const Kernel *kernel, Estimate estimate) {
    double each = costs_of(kernel->target->family)->iteration * kernel->threads / LANES;
    return estimate.cycles + each * estimate.iterations;
}

LaunchWork launch_work(const Kernel *kernel, const Sizes *sizes) {
    Order order = order_of(kernel);
    TripCounts counts = trip_counts(kernel, sizes);
    // The kernel's own estimate has the risk of spills in it too.
    double risk = kernel->estimated_cycles / fmax(total_cycles(kernel, estimate_kernel(kernel)), 1);
    LaunchWork work = {.workgroups = counts.workgroups,
                       .tensor_bytes = tensor_bytes(kernel, &counts),
                       .bytes_again = bytes_read_again(kernel, &order, &counts),
                       .cycles =
                           risk * total_cycles(kernel, estimate_with_runs(kernel, counts.runs)),
                       .waits = 1};
    bool *loads = NEW_ARRAY(kernel->arena, bool, kernel->op_count);
    FOR_EACH_OP (op, &order.ops) {
        if (!is_tensor_access(op) || !access_type(op).rank) continue;
        work.bytes += counts.runs[op->id] * bytes_moved(kernel, op, &counts);
        // An iteration's loads are on their way together.
        const Op *loop = place_of(&order, op)->loop;
        if (op->code != OP_LOAD || !loop || loads[loop->id]) continue;
        loads[loop->id] = true;
        *(op_stages(loop) > 1 ? &work.prefetches : &work.waits) += counts.runs[loop->id];
    }
    return work;
}

static double overlapping(const Costs *costs, double a, double b) {
    return fmax(a, b) + costs->overlapped * fmin(a, b);
}

// Workgroups that share a processor take as long as all their instructions, or as one's waits.
static double cycles_side_by_side(const Kernel *kernel, const LaunchWork *work, double groups) {
    if (groups == 0) return 0;
    const Costs *costs = costs_of(kernel->target->family);
    int waves = kernel->threads / LANES, simds = processor_simds(kernel->target);
    double busy = stalls(kernel->target, waves, (int)groups) *
                  (groups * work->cycles / fmin(groups * waves, simds) +
                   costs->overlapped * work->waits * costs->memory_latency);
    double alone = work->waits * costs->memory_latency +
                   overlapping(costs, work->cycles / min_int(waves, simds),
                               work->prefetches * costs->memory_latency);
    return fmax(busy, alone);
}

TileCost launch_cost(const Kernel *kernel, const LaunchWork *work) {
    const Costs *costs = costs_of(kernel->target->family);
    int simds = processor_simds(kernel->target);
    int processors = ceil_div(kernel->target->compute_units * costs->simds_per_unit, simds);
    double each = ceil(work->workgroups / processors), resident = workgroups_of(kernel);
    double computing = floor(each / resident) * cycles_side_by_side(kernel, work, resident) +
                       cycles_side_by_side(kernel, work, fmod(each, resident));
    computing *= cost_of_depth(kernel);
    double from_dram = fmin(work->tensor_bytes, work->workgroups * work->bytes) / processors;
    // A second pass finds its data in the cache only if that holds what all workgroups have moved.
    double under_way = fmin(each, resident) * work->tensor_bytes / work->workgroups;
    if (under_way > costs->cached_bytes) from_dram += each * work->bytes_again;
    double moving = overlapping(costs, each * work->bytes / costs->cache_bytes_per_cycle,
                                from_dram / costs->dram_bytes_per_cycle) *
                    4 / simds;
    // The closer the two are, the less of one hides behind the other.
    return (TileCost){kernel->missing_words, hypot(computing, moving)};
}
