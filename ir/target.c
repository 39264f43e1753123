#include "ir/family.h"
#include "support/basics.h"
#include "support/os.h"

#include <string.h>

// clang-format off
#define SIXTEEN_LANES(axis) {2, axis, 1}, {2, axis, 2}, {2, axis, 4}, {2, axis, 8}
#define UPPER_HALF(lane_axis, axis, stride) {5, {SIXTEEN_LANES(lane_axis), {2, axis, stride}}}

static const Layout replicated_16 = {{{1, {{16, 1, 1}}}, UPPER_HALF(0, NO_AXIS, 0)}};
static const Layout replicated_8 = {{{1, {{8, 1, 1}}}, UPPER_HALF(0, NO_AXIS, 0)}};
static const Layout interleaved_16 = {{{2, {{4, 1, 1}, {2, 1, 8}}}, UPPER_HALF(0, 1, 4)}};
static const Layout halved_16 = {{{1, {{8, 1, 1}}}, UPPER_HALF(0, 1, 8)}};
static const Layout halved_8 = {{{1, {{4, 1, 1}}}, UPPER_HALF(0, 1, 4)}};
static const Layout alternate_rows = {{{1, {{8, 0, 2}}}, UPPER_HALF(1, 0, 1)}};
static const Layout halved_rows = {{{1, {{8, 0, 1}}}, UPPER_HALF(1, 0, 8)}};

// Two m16n8 mma.sync make one instruction. Their B is our a and their A is our b, so that here too
// a sum has the shape of the next product's b. `word` elements fill a register.
#define QUADS(axis, word, across) \
    {5, {{2, axis, word}, {2, axis, 2 * (word)}, {2, across, 1}, {2, across, 2}, {2, across, 4}}}
#define MMA_B(word) {{{3, {{word, 1, 1}, {2, 1, 4 * (word)}, {2, 0, 8}}}, QUADS(1, word, 0)}}
#define MMA_A(word) {{{3, {{word, 1, 1}, {2, 0, 8}, {2, 1, 4 * (word)}}}, QUADS(1, word, 0)}}
static const Layout mma_b_pairs = MMA_B(2), mma_a_pairs = MMA_A(2);
static const Layout mma_b_bytes = MMA_B(4), mma_a_bytes = MMA_A(4);
static const Layout mma_sums = {{{3, {{2, 0, 1}, {2, 1, 8}, {2, 0, 8}}}, QUADS(0, 2, 1)}};

#define ALIKE(layout) &(layout), &(layout)

static const MatrixInstruction rdna3_instructions[] = {
    {"f32_16x16x16_f16",     ELEM_F16,  ELEM_F16,  ELEM_F32,  false, 16, 32, ALIKE(replicated_16)},
    {"f32_16x16x16_bf16",    ELEM_BF16, ELEM_BF16, ELEM_F32,  false, 16, 32, ALIKE(replicated_16)},
    {"f16_16x16x16_f16",     ELEM_F16,  ELEM_F16,  ELEM_F16,  false, 16, 32, ALIKE(replicated_16)},
    {"bf16_16x16x16_bf16",   ELEM_BF16, ELEM_BF16, ELEM_BF16, false, 16, 32, ALIKE(replicated_16)},
    {"i32_16x16x16_iu8",     ELEM_I8,   ELEM_I8,   ELEM_I32,  false, 16, 32, ALIKE(replicated_16)},
    {"i32_16x16x16_iu4",     ELEM_I8,   ELEM_I8,   ELEM_I32,  true,   8, 16, ALIKE(replicated_8)},
};

static const MatrixInstruction rdna4_instructions[] = {
    {"f32_16x16x16_f16",     ELEM_F16,  ELEM_F16,  ELEM_F32,  false, 16, 16, ALIKE(interleaved_16)},
    {"f32_16x16x16_bf16",    ELEM_BF16, ELEM_BF16, ELEM_F32,  false, 16, 16, ALIKE(interleaved_16)},
    {"f16_16x16x16_f16",     ELEM_F16,  ELEM_F16,  ELEM_F16,  false, 16, 16, ALIKE(interleaved_16)},
    {"bf16_16x16x16_bf16",   ELEM_BF16, ELEM_BF16, ELEM_BF16, false, 16, 16, ALIKE(interleaved_16)},
    {"i32_16x16x16_iu8",     ELEM_I8,   ELEM_I8,   ELEM_I32,  false, 16,  8, ALIKE(halved_16)},
    {"i32_16x16x16_iu4",     ELEM_I8,   ELEM_I8,   ELEM_I32,  true,   8,  8, ALIKE(halved_8)},
    {"i32_16x16x32_iu4",     ELEM_I8,   ELEM_I8,   ELEM_I32,  true,  16,  8, ALIKE(halved_16)},
    {"f32_16x16x16_fp8_fp8", ELEM_E4M3, ELEM_E4M3, ELEM_F32,  false, 16,  8, ALIKE(halved_16)},
    {"f32_16x16x16_fp8_bf8", ELEM_E4M3, ELEM_E5M2, ELEM_F32,  false, 16,  8, ALIKE(halved_16)},
    {"f32_16x16x16_bf8_fp8", ELEM_E5M2, ELEM_E4M3, ELEM_F32,  false, 16,  8, ALIKE(halved_16)},
    {"f32_16x16x16_bf8_bf8", ELEM_E5M2, ELEM_E5M2, ELEM_F32,  false, 16,  8, ALIKE(halved_16)},
};

// Those for fp8 come last, since Ampere has none.
enum { FP8_INSTRUCTIONS = 4 };
static const MatrixInstruction mma_instructions[] = {
    {"f32_16x16x16_f16",     ELEM_F16,  ELEM_F16,  ELEM_F32,  false, 16, 12, &mma_b_pairs, &mma_a_pairs},
    {"f32_16x16x16_bf16",    ELEM_BF16, ELEM_BF16, ELEM_F32,  false, 16, 12, &mma_b_pairs, &mma_a_pairs},
    {"f16_16x16x16_f16",     ELEM_F16,  ELEM_F16,  ELEM_F16,  false, 16, 12, &mma_b_pairs, &mma_a_pairs},
    {"bf16_16x16x16_bf16",   ELEM_BF16, ELEM_BF16, ELEM_BF16, false, 16, 24, &mma_b_pairs, &mma_a_pairs},
    {"i32_16x16x32_iu8",     ELEM_I8,   ELEM_I8,   ELEM_I32,  false, 32, 12, &mma_b_bytes, &mma_a_bytes},
    {"i32_16x16x64_iu4",     ELEM_I8,   ELEM_I8,   ELEM_I32,  true,  32, 12, &mma_b_bytes, &mma_a_bytes},
    {"f32_16x16x32_fp8_fp8", ELEM_E4M3, ELEM_E4M3, ELEM_F32,  false, 32, 12, &mma_b_bytes, &mma_a_bytes},
    {"f32_16x16x32_fp8_bf8", ELEM_E4M3, ELEM_E5M2, ELEM_F32,  false, 32, 12, &mma_b_bytes, &mma_a_bytes},
    {"f32_16x16x32_bf8_fp8", ELEM_E5M2, ELEM_E4M3, ELEM_F32,  false, 32, 12, &mma_b_bytes, &mma_a_bytes},
    {"f32_16x16x32_bf8_bf8", ELEM_E5M2, ELEM_E5M2, ELEM_F32,  false, 32, 12, &mma_b_bytes, &mma_a_bytes},
};

#define RADEON                                                                                     \
    .platform = PLATFORM_HIP, .drops_out_of_reach = true, .aligns_fragments = true,                \
    .unaligned_vectors = true, .has_cu_mode = true, .dots_f16 = true, .lds_granule = 512,          \
    .lone_waves_are_free = true

#define GFX11_LDS_BARRIER "s_waitcnt lgkmcnt(0)\\n s_barrier"
#define GFX12_LDS_BARRIER "s_wait_dscnt 0\\n s_barrier_signal -1\\n s_barrier_wait -1"

#define RDNA3(family_name) {                                                                       \
    .name = (family_name),                                                                         \
    RADEON,                                                                                        \
    .instructions = rdna3_instructions,                                                            \
    .instruction_count = COUNT(rdna3_instructions),                                                \
    .accumulator = &alternate_rows,                                                                \
    .builtin_suffix = "_w32",                                                                      \
    .spaced_half_sums = true,                                                                      \
    .lds_barrier = GFX11_LDS_BARRIER,                                                              \
}

#define RDNA4(family_name, barrier, fp8) {                                                         \
    .name = (family_name),                                                                         \
    RADEON,                                                                                        \
    .instructions = rdna4_instructions,                                                            \
    .instruction_count = COUNT(rdna4_instructions),                                                \
    .accumulator = &halved_rows,                                                                   \
    .builtin_suffix = "_w32_gfx12",                                                                \
    .takes_constant_sums = true,                                                                   \
    .converts_fp8 = (fp8),                                                                         \
    .lds_barrier = (barrier),                                                                      \
}

static const Family rdna3 = RDNA3("RDNA 3"), rdna35 = RDNA3("RDNA 3.5");
static const Family rdna4 = RDNA4("RDNA 4", GFX12_LDS_BARRIER, true);
// gfx11's instructions, but for RDNA 4's matrix ones.
static const Family rdna4m = RDNA4("RDNA 4m", GFX11_LDS_BARRIER, false);

#define MMA_SYNC(family_name, lacking)                                                             \
    .name = (family_name),                                                                         \
    .platform = PLATFORM_CUDA,                                                                     \
    .instructions = mma_instructions,                                                              \
    .instruction_count = COUNT(mma_instructions) - (lacking),                                      \
    .accumulator = &mma_sums,                                                                      \
    .takes_constant_sums = true,                                                                   \
    .has_ldmatrix = true,                                                                        \
    .copies_to_lds = true,                                                                         \
    .truncates_sums = true,                                                                        \
    .atomics_flush = true,                                                                         \
    .rounds_to_bf16 = true,                                                                        \
    .lds_granule = 128,                                                                            \
    .reserved_lds = 1024,                                                                          \
    .rematerialises = true

static const Family ampere = {MMA_SYNC("Ampere", FP8_INSTRUCTIONS)}, ada = {MMA_SYNC("Ada", 0)};
static const Family hopper = {MMA_SYNC("Hopper", 0), .adds_vectors = true};
static const Family hopper_groups = {MMA_SYNC("Hopper", 0), .adds_vectors = true, .has_groups = true, .copies_in_bulk = true};

static const Target targets[] = {
    {"gfx1100", "RX 7900 XTX", &rdna3,  19,  96, 2.50, 65536, 131072, 1536, 24, 16, 32, false},
    {"gfx1101", "RX 7800 XT",  &rdna3,  19,  60, 2.43, 65536, 131072, 1536, 24, 16, 32, false},
    {"gfx1102", "RX 7600",     &rdna3,  19,  32, 2.66, 65536, 131072, 1024, 16, 16, 32, false},
    {"gfx1103", "780M",        &rdna3,  19,  12, 2.70, 65536, 131072, 1024, 16, 16, 32, false},
    {"gfx1150", "890M",        &rdna35, 19,  16, 2.90, 65536, 131072, 1024, 16, 16, 32, false},
    {"gfx1151", "8060S",       &rdna35, 19,  40, 2.90, 65536, 131072, 1536, 24, 16, 32, false},
    {"gfx1152", "860M",        &rdna35, 19,   8, 3.00, 65536, 131072, 1024, 16, 16, 32, false},
    {"gfx1153", "820M",        &rdna35, 20,   2, 2.80, 65536, 131072, 1024, 16, 16, 32, false},
    // No product is known, so the CUs and the clock are gfx1152's.
    {"gfx1170", "",            &rdna4m, 23,   8, 3.00, 65536, 131072, 1024, 16, 16, 32, false},
    {"gfx1171", "",            &rdna4m, 23,   8, 3.00, 65536, 131072, 1024, 16, 16, 32, false},
    {"gfx1172", "",            &rdna4m, 23,   8, 3.00, 65536, 131072, 1024, 16, 16, 32, false},
    {"gfx1200", "RX 9060 XT",  &rdna4,  19,  32, 3.13, 65536, 131072, 1536, 24, 16, 32, false},
    {"gfx1201", "RX 9070 XT",  &rdna4,  19,  64, 2.97, 65536, 131072, 1536, 24, 16, 32, false},
    {"sm_80",   "A100",        &ampere,  0, 108, 1.41, 166912, 167936, 512, 8, 16, 32, false},
    {"sm_86",   "RTX 3090",    &ampere,  0,  82, 1.70, 101376, 102400, 512, 8, 12, 16, false},
    {"sm_89",   "RTX 4090",    &ada,     0, 128, 2.52, 101376, 102400, 512, 8, 12, 24, false},
    {"sm_90",   "H100",        &hopper,  0, 132, 1.98, 232448, 233472, 512, 8, 16, 32, false},
    {"sm_90a",  "H100",        &hopper_groups, 0, 132, 1.98, 232448, 233472, 512, 8, 16, 32, false},
};
// clang-format on

int target_count(void) {
    return COUNT(targets);
}

const Target *target_at(int index) {
    return &targets[index];
}

const Target *target_named(const char *name) {
    size_t length = strcspn(name, ":");
    for (int i = 0; i < COUNT(targets); i++)
        if (strlen(targets[i].name) == length &&
            compare_ignoring_case(targets[i].name, name, length) == 0)
            return &targets[i];
    return NULL;
}

const Target *target_in_cu_mode(Arena *arena, const Target *target) {
    if (!target->family->has_cu_mode) return NULL;
    Target *halved = arena_copy(arena, target_named(target->name), sizeof *target);
    halved->lds_per_processor /= 2;
    halved->workgroup_slots /= 2;
    halved->cu_mode = true;
    return halved;
}

Platform target_platform(const Target *target) {
    return target->family->platform;
}

const char *target_family_name(const Target *target) {
    return target->family->name;
}

const MatrixInstruction *matrix_instruction(const Target *target, Elem a, Elem b, Elem sum,
                                            bool packed, int depth) {
    const MatrixInstruction *best = NULL;
    for (int i = 0; i < target->family->instruction_count; i++) {
        const MatrixInstruction *m = &target->family->instructions[i];
        if (m->a != (a == ELEM_U8 ? ELEM_I8 : a) || m->b != (b == ELEM_U8 ? ELEM_I8 : b) ||
            m->sum != sum || m->packed != packed)
            continue;
        if (!best ||
            ceil_div(depth, m->depth) * m->cycles < ceil_div(depth, best->depth) * best->cycles)
            best = m;
    }
    return best;
}
