// The constants by which the compiler chooses layouts, tiles and pipelines. cost_model.c has their
// values and sources, and costs.h the formulas. Cycles are those of one SIMD, for one wave.
#ifndef TILEC_PASSES_COST_MODEL_H
#define TILEC_PASSES_COST_MODEL_H

#include "ir/family.h"

typedef struct {
    // Cycles for each register. Plain arithmetic takes 1, and a matrix instruction its own
    // `cycles`.
    double transcendental, software_function, division, random, fp8_conversion, lane_exchange;
    double group_instruction; // for 16 by 16 sums and one step along k
    double group_latency;     // from a group's last instruction to its sums
    double multiply_add;      // of a product that no instruction does

    double lds_byte;          // cycles for each byte of a lane's vector, at two SIMDs to an LDS
    double lds_narrow_access; // for less than a register, with its packing
    double barrier;           // for a round trip through LDS
    double shared_barrier;    // for a load's, which shares its barrier

    double global_access;  // the fewest cycles of one instruction
    double gather;         // ALU cycles for a vector's address and bounds, on each gathered axis
    double global_byte;    // for each distinct byte
    double global_segment; // for each that the cache looks up
    int segment_bytes, line_bytes;
    int sector_bytes;     // an access that uses less of each is slow even outside loops
    double repeated_line; // a factor where several waves of a loop fetch the same lines

    double iteration;        // cycles lost to a loop's counter, addresses and waits
    double overlap;          // units that work side by side take this norm of their cycles
    double overlapped;       // the share of a wait that shows beside other work
    double exposed_barriers; // a factor on the cycles that are spent waiting at them
    double
        lone_workgroup; // over the square of a processor's workgroups, the share lost to barriers
    int useful_waves;   // on a SIMD; more gain nothing
    int enough_waves;   // with fewer on a SIMD, they cannot hide each other's waits
    double few_waves;   // times the square of the shortage, less 1, is the share of time then lost
    double cu_mode;     // a factor for sharing the work out between twice as many processors
    double unusual_waves;  // likewise, for each doubling or halving from four in a workgroup
    double worth_a_change; // the gain for which a tile other than the author's first is taken

    int simds_per_unit;           // of Target.compute_units
    double memory_latency;        // cycles
    double cache_bytes_per_cycle; // from L2, for four SIMDs
    double dram_bytes_per_cycle;  // likewise
    double cached_bytes;          // their share of the last cache
    double worth_a_compile;       // the least gain for which another plan is compiled
    double doubt_of_estimate;     // the loss that a tile tuned at other sizes may seem to have
    double any_spill, spilled_register; // the factor for code that does spill, and its growth
    double without_pipeline;            // the factor for loops that do not load ahead

    int fixed_registers;   // addresses, indices and temporaries
    int masking_registers; // of a product whose depth ends inside an instruction
    int saved_registers;   // by a compiler that interleaves and recomputes
    int register_margin;   // for the estimate's error
    int nearly_full;       // registers short of the budget, from where each adds `spill_risk`
    double spill_risk;
    double spill, spill_per_register; // the factor for a plan beyond the budget, and its growth
    double no_prefetch;               // the factor for one that fits only if no load runs ahead
    double two_versions;              // for copies that run only one iteration ahead
    double shared_buffers;            // for one whose buffers fit only by taking turns
    int tolerated_excess;             // registers beyond the estimate, before a pipeline gives way
    double lds_overflow;              // the factor for one beyond the LDS
    int buffer_padding;               // bytes
} Costs;

const Costs *costs_of(const Family *family);

// Of two units that work side by side. The closer they are, the less of one hides behind the other.
double overlapped_cycles(const Costs *costs, double a, double b);

// How often the body of that many nested loops is taken to run.
double assumed_iterations(int loops);

#endif
