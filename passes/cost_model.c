// Each constant is nominal (from the vendor's documents), measured (on the card named), fitted or
// assumed. An assumed one was chosen for the plans that it leads to, as the simulator counts and
// models them.
#include "passes/cost_model.h"

#include "support/basics.h"

#include <math.h>

// clang-format off
#define EVERY_FAMILY                                                                                \
    .transcendental = 3,        /* assumed: published traces show 4, partly overlapped */        \
    .software_function = 20,    /* assumed, as the next four, from the length of the code */        \
    .division = 10,                                                                                 \
    .random = 60,                                                                                   \
    .fp8_conversion = 6,                                                                            \
    .lane_exchange = 2,                                                                             \
    .lds_byte = 0.5,            /* nominal: 128 bytes a clock, for 2 x 32 lanes */                  \
    .lds_narrow_access = 4,     /* assumed, as all from here on */                                  \
    .barrier = 64,                                                                                  \
    .shared_barrier = 8,                                                                            \
    .global_access = 8,                                                                             \
    .gather = 12,                                                                                   \
    .global_byte = 1.0 / 16,                                                                        \
    .global_segment = 4,                                                                            \
    .line_bytes = 128,                                                                              \
    .segment_bytes = 64,                                                                            \
    .repeated_line = 2,                                                                             \
    .iteration = 32,                                                                                \
    .overlapped = 0.25,                                                                             \
    .unusual_waves = 0.01,                                                                          \
    .worth_a_change = 0.02,                                                                         \
    .memory_latency = 800,                                                                          \
    .worth_a_compile = 0.05,                                                                        \
    .doubt_of_estimate = 0.25,                                                                      \
    .without_pipeline = 1.25,                                                                       \
    .fixed_registers = 20,                                                                          \
    .masking_registers = 24,                                                                        \
    .register_margin = 8,                                                                           \
    .nearly_full = 48,                                                                              \
    .spill = 2,                                                                                     \
    .spill_per_register = 1.0 / 16,                                                                 \
    .no_prefetch = 1.6,         /* pipelining gains 1.2 to 2.1, measured on an H100 */            \
    .two_versions = 1.15,       /* a third gains 1.1 to 1.35 in GEMMs there */                     \
    .shared_buffers = 1.3,                                                                          \
    .tolerated_excess = 12,                                                                         \
    .lds_overflow = 16,                                                                             \
    .buffer_padding = 128

// RDNA 3, 3.5 and 4 differ in their matrix instructions, whose nominal cycles are in ir/target.c.
static const Costs radeon_costs = {
    EVERY_FAMILY,
    .sector_bytes = 16,         // assumed, as the next
    .cache_bytes_per_cycle = 32,
    .cu_mode = 1.05,            // fitted to the timing model's figures for 224 tiles and modes of
    .exposed_barriers = 0.7,    // 16 kernels, as are the next six
    .overlap = 4,
    .lone_workgroup = 0.18,
    .enough_waves = 5,
    .few_waves = 0.023,
    .spill_risk = 0.002,
    .useful_waves = 8,          // assumed
    .multiply_add = 0.6,        // counted: most are issued in pairs
    .saved_registers = 0,
    .dram_bytes_per_cycle = 8,  // nominal, of gfx1100; gfx1201 has 6.7 and gfx1151 4.4
    .cached_bytes = 2 << 20,    // nominal, of gfx1100 and gfx1201
    .any_spill = 1.1,           // assumed, as the next
    .spilled_register = 1.0 / 16,
    .simds_per_unit = 2,        // nominal
};

#define EVERY_NVIDIA                                                                                \
    EVERY_FAMILY,                                                                                   \
    .sector_bytes = 32,         /* nominal, as the next two */                                      \
    .multiply_add = 1,                                                                              \
    .simds_per_unit = 4,                                                                            \
    .exposed_barriers = 2,      /* assumed, as the next five */                                     \
    .overlap = 2,                                                                                   \
    .spill_risk = 0.001,                                                                            \
    .useful_waves = 4,                                                                              \
    .enough_waves = 2,                                                                              \
    .few_waves = 0.025,                                                                             \
    .saved_registers = 24,      /* assumed, from ptxas's register counts */                         \
    .dram_bytes_per_cycle = 12, /* nominal, of an H100 */                                           \
    .cached_bytes = 190e3,      /* nominal, of the half of an H100's L2 that is near */             \
    .any_spill = 1,             /* on an H100 the fastest attention tiles spill a few words */      \
    .spilled_register = 0.002   /* assumed */

static const Costs nvidia_costs = {
    EVERY_NVIDIA,
    .cache_bytes_per_cycle = 32, // assumed
    .lone_workgroup = 0.1,       // measured on an H100
};

// The waves of a group multiply together and then compute together, so only another workgroup
// keeps the matrix units busy meanwhile.
static const Costs group_costs = {
    EVERY_NVIDIA,
    .group_instruction = 8,      // nominal, as the next
    .cache_bytes_per_cycle = 64,
    .group_latency = 32,         // assumed
    .lone_workgroup = 0.3,       // measured on an H200: attention loses 9 to 17% with one for two
};
// clang-format on

const Costs *costs_of(const Family *family) {
    if (family->has_groups) return &group_costs;
    return family->platform == PLATFORM_CUDA ? &nvidia_costs : &radeon_costs;
}

double overlapped_cycles(const Costs *costs, double a, double b) {
    return pow(pow(a, costs->overlap) + pow(b, costs->overlap), 1 / costs->overlap);
}

double assumed_iterations(int loops) {
    static const double iterations[] = {1, 32, 256, 1024, 4096};
    return iterations[min_int(loops, COUNT(iterations) - 1)];
}
