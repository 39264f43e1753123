#include "passes/occupancy.h"

#include "passes/cost_model.h"
#include "support/basics.h"

#include <math.h>

int resident_workgroups(const Target *target, int waves, int registers, int lds_bytes) {
    const Costs *costs = costs_of(target->family);
    int used =
        min_int(registers + costs->saved_registers + costs->register_margin / 2, MAX_REGISTERS);
    int on_simd = target->registers_per_simd / round_up(max_int(used, 1), target->register_granule);
    int groups = processor_simds(target) * min_int(on_simd, target->wave_slots) / waves;
    groups = min_int(groups, target->lds_per_processor / max_int(lds_bytes, 1));
    return max_int(min_int(groups, target->workgroup_slots), 1);
}

int workgroups_of(const Kernel *kernel) {
    return resident_workgroups(kernel->target, kernel->threads / LANES, kernel->estimated_registers,
                               kernel->lds_bytes);
}

int registers_for(const Target *target, int waves, int workgroups) {
    int share = target->registers_per_simd / ceil_div(workgroups * waves, processor_simds(target));
    return min_int(MAX_REGISTERS, share - share % target->register_granule);
}

double stalls(const Target *target, int waves, int workgroups) {
    const Costs *costs = costs_of(target->family);
    double on_simd = (double)workgroups * waves / processor_simds(target);
    double shortage = fmax(costs->enough_waves / on_simd, 1);
    return (1 + costs->few_waves * (shortage * shortage - 1)) *
           (1 + costs->lone_workgroup / (workgroups * workgroups));
}
