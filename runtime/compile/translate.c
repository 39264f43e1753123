#include "runtime/compile/translate.h"

#include "codegen/codegen.h"
#include "ir/text/print.h"
#include "runtime/files/arrays.h"
#include "support/files.h"

#include <string.h>

typedef struct {
    Kernel *variants[VARIANT_COUNT];
    int count;
    Plan plan;
    Text warnings;
    const PassObserver *observer; // or NULL
} Lowered;

static bool is_for_cuda(const tilec_kernel *kernel) {
    return target_platform(kernel->device->target) == PLATFORM_CUDA;
}

// A recording is replayed at other addresses, and a map holds one.
static bool needs_plain_arguments(const tilec_kernel *kernel) {
    return kernel->record_folder && kernel->device->target->family->copies_in_bulk;
}

// The second variant mostly repeats the first one's warnings.
static void keep_new_warnings(Text *warnings, Diagnostics *diags) {
    if (!strstr(text_string(warnings), text_string(&diags->text)))
        text_append(warnings, diags->text.chars, diags->text.length);
    *diags = (Diagnostics){.text.arena = warnings->arena};
}

static void add_variant(const tilec_kernel *kernel, Kernel *ir, Variant variant, Lowered *lowered) {
    if (!lowered->count) lowered->plan.spare_registers = ir->spare_registers;
    lowered->variants[lowered->count++] = ir;
    lowered->plan.threads = ir->threads;
    if (is_for_cuda(kernel)) lowered->plan.dynamic_lds[variant] = (uint32_t)ir->lds_bytes;
    if (variant == VARIANT_FAST) lowered->plan.maps = tensor_maps_of(ir);
    for (int i = 0; variant == VARIANT_FAST && i < ir->arguments.count; i++)
        lowered->plan.fast[i] = ir->arguments.items[i].fast;
}

// A trial stops once it has its estimate.
typedef enum { RUN_QUIETLY, RUN_WITH_DUMPS, RUN_ON_TRIAL } Run;

static void restrain(Kernel *ir, const Restraint *restraint) {
    ir->withheld_registers = restraint->withheld_registers;
    ir->few_workgroups = restraint->few_workgroups;
    if (restraint->threads) ir->threads = restraint->threads;
    if (!restraint->unpipelined) return;
    Order order = order_of(ir);
    FOR_EACH_OP (op, &order.ops)
        if (op_stages(op) > 1) op_set_stages(op, 1);
}

static tilec_error *lower_variant(const tilec_kernel *kernel, Arena *arena, const Config *config,
                                  Variant variant, Run run, Lowered *lowered) {
    const Defines *defines = &config->defines;
    Diagnostics diags = {.text.arena = arena};
    Kernel *ir = frontend_build(arena, &diags, kernel->program, kernel->outline, defines->items,
                                defines->count);
    if (!ir) return error_from_diagnostics(&diags);
    restrain(ir, &config->restraint);
    ir->wgp_mode = kernel->wgp_mode || config->restraint.wgp_mode;
    ir->plain_arguments = needs_plain_arguments(kernel);
    keep_new_warnings(&lowered->warnings, &diags);
    Text dump = {.arena = arena};
    const Target *target = kernel->device->target;
    if (kernel->cu_mode) target = target_in_cu_mode(arena, target);
    PassOptions options = {.target = target,
                           .fast_variant = variant == VARIANT_FAST,
                           .unaligned = kernel->unaligned,
                           .fast_math = kernel->fast_math,
                           .dump_after = run == RUN_WITH_DUMPS ? kernel->dump_after : NULL,
                           .dump = &dump,
                           .observer = lowered->observer};
    IrStage last = run == RUN_ON_TRIAL ? IR_LAID_OUT : IR_THREADS;
    bool done = passes_run_until(ir, &options, last, &diags);
    device_report(kernel->device, TILEC_REPORT_DUMP, text_string(&dump));
    if (!done) return error_from_diagnostics(&diags);
    keep_new_warnings(&lowered->warnings, &diags);
    add_variant(kernel, ir, variant, lowered);
    return NULL;
}

static tilec_error *lower_variants(const tilec_kernel *kernel, Arena *arena, const Config *config,
                                   unsigned variants, Run run, Lowered *lowered) {
    *lowered = (Lowered){.warnings.arena = arena};
    for (Variant variant = 0; variant < VARIANT_COUNT; variant++)
        if (variants >> variant & 1)
            TRY(lower_variant(kernel, arena, config, variant, run, lowered));
    return NULL;
}

tilec_error *translate_to_ir(const tilec_kernel *kernel, Arena *arena, const Config *config,
                             Variant variant, const PassObserver *observer, Kernel **ir) {
    Lowered lowered = {.warnings.arena = arena, .observer = observer};
    TRY(lower_variant(kernel, arena, config, variant, RUN_QUIETLY, &lowered));
    *ir = lowered.variants[0];
    return NULL;
}

typedef struct {
    const Sizes *sizes;
    PartialCompile *trial; // NULL once it has its estimates
    double multiply_adds;  // as the author wrote them
} Estimating;

// The passes after infer-layouts copy loops, which would then count twice.
static void estimate_once_laid_out(void *context, const Kernel *ir) {
    Estimating *estimating = context;
    PartialCompile *trial = estimating->trial;
    if (ir->stage == IR_SOURCE) estimating->multiply_adds = multiply_adds(ir);
    if (!trial || ir->stage != IR_LAID_OUT) return;
    estimating->trial = NULL;
    Estimate estimate = estimate_kernel(ir);
    memcpy(trial->largest, estimate.largest, sizeof trial->largest);
    if (estimating->sizes) trial->work = launch_work(ir, estimating->sizes);
}

tilec_error *translate_to_layouts(const tilec_kernel *kernel, Arena *arena, const Config *config,
                                  Variant variant, const Sizes *sizes, PartialCompile *trial) {
    Estimating estimating = {sizes, trial, 0};
    PassObserver observer = {estimate_once_laid_out, &estimating};
    Lowered lowered = {.warnings.arena = arena, .observer = &observer};
    TRY(lower_variant(kernel, arena, config, variant, RUN_ON_TRIAL, &lowered));
    trial->ir = lowered.variants[0];
    // Products that no instruction does are still the work, and the loads that they save are not.
    if (estimating.multiply_adds > 0 && multiply_adds(trial->ir) == 0)
        trial->ir->estimated_work = estimating.multiply_adds;
    return NULL;
}

tilec_error *translate_to_buffers(Arena *arena, PartialCompile *trial) {
    Diagnostics diags = {.text.arena = arena};
    bool done = passes_run_until(trial->ir, &(PassOptions){0}, IR_STAGED, &diags);
    return done ? NULL : error_from_diagnostics(&diags);
}

static bool wants_lines(const tilec_kernel *kernel) {
    return kernel->debug || kernel->device->simulation.sanitize;
}

static CacheKey start_key(const tilec_kernel *kernel, const char *kind) {
    CacheKey key = kernel->device->toolchain.identity;
    key_mix_string(&key, kind);
    key_mix_string(&key, kernel->device->target->name);
    key_mix_string(&key, wants_lines(kernel) ? "lines" : "");
    key_mix_string(&key, kernel->cu_mode ? "CU mode" : kernel->wgp_mode ? "WGP mode" : "");
    return key;
}

CacheKey config_key(const tilec_kernel *kernel, const char *kind, const Config *config) {
    const Defines *defines = &config->defines;
    CacheKey key = start_key(kernel, kind);
    key_mix(&key, &config->restraint, sizeof config->restraint);
    int counts[] = {program_source_count(kernel->program), defines->count, kernel->fast_math,
                    needs_plain_arguments(kernel)};
    key_mix(&key, counts, sizeof counts);
    key_mix(&key, &kernel->unaligned, sizeof kernel->unaligned);
    for (int i = 0; i < counts[0]; i++) {
        const Source *source = program_source(kernel->program, i);
        key_mix_string(&key, source->path);
        key_mix(&key, source->text, source->length);
    }
    key_mix_string(&key, kernel->outline->name);
    for (int i = 0; i < defines->count; i++) {
        key_mix_string(&key, defines->items[i].name);
        key_mix_string(&key, defines->items[i].value);
    }
    return key;
}

// An entry is the Plan, the warnings, a NUL and the source.
static tilec_error *make_entry(const tilec_kernel *kernel, Arena *arena, const Config *config,
                               unsigned variants, Run run, Bytes *entry) {
    Lowered lowered;
    TRY(lower_variants(kernel, arena, config, variants, run, &lowered));
    Text source = {.arena = arena}, whole = {.arena = arena};
    codegen_hip(&source, lowered.variants, lowered.count,
                &(CodegenOptions){.line_directives = wants_lines(kernel)});
    text_append(&whole, (const char *)&lowered.plan, sizeof lowered.plan);
    text_append(&whole, text_string(&lowered.warnings), lowered.warnings.length + 1);
    text_append(&whole, text_string(&source), source.length);
    *entry = (Bytes){text_string(&whole), whole.length};
    return NULL;
}

static tilec_error *translate(const tilec_kernel *kernel, Arena *arena, const Config *config,
                              unsigned variants, Run run, Translation *translation) {
    Cache *cache = kernel->device->toolchain.cache;
    CacheKey key = config_key(kernel, "source", config);
    key_mix(&key, &variants, sizeof variants);
    Bytes entry = {0};
    if ((run == RUN_WITH_DUMPS && kernel->dump_after) || !cache_find(cache, arena, key, &entry)) {
        TRY(make_entry(kernel, arena, config, variants, run, &entry));
        cache_store(cache, key, entry);
    }
    memcpy(&translation->plan, entry.data, sizeof translation->plan);
    translation->warnings = entry.data + sizeof translation->plan;
    const char *source = translation->warnings + strlen(translation->warnings) + 1;
    translation->source = (Bytes){source, (size_t)(entry.data + entry.size - source)};
    return NULL;
}

tilec_error *translate_to_hip(const tilec_kernel *kernel, Arena *arena, const Config *config,
                              unsigned variants, Translation *translation) {
    return translate(kernel, arena, config, variants, RUN_WITH_DUMPS, translation);
}

tilec_error *translate_quietly(const tilec_kernel *kernel, Arena *arena, const Config *config,
                               unsigned variants, Translation *translation) {
    return translate(kernel, arena, config, variants, RUN_QUIETLY, translation);
}

static HipUnit unit_of(const tilec_kernel *kernel, Bytes source) {
    return (HipUnit){kernel->device->chip, source, wants_lines(kernel)};
}

// Leaves out the lines that are only comments, which name and quote the program's files.
static void key_mix_code(CacheKey *key, Bytes source) {
    for (const char *line = source.data, *end = line + source.size, *next; line < end;
         line = next) {
        const char *newline = memchr(line, '\n', (size_t)(end - line));
        next = newline ? newline + 1 : end;
        while (line < next && *line == ' ') line++;
        if (next - line < 2 || memcmp(line, "//", 2) != 0)
            key_mix(key, line, (size_t)(next - line));
    }
}

tilec_error *translate_to_object(const tilec_kernel *kernel, Arena *arena, Bytes source,
                                 Bytes *object) {
    const Toolchain *toolchain = &kernel->device->toolchain;
    CacheKey key = start_key(kernel, "object");
    key_mix_string(&key, kernel->device->chip);
    key_mix_code(&key, source);
    char folder[PATH_BYTES]; // line tables hold it, to find a program named by a relative path
    if (kernel->debug && folder_current(folder)) key_mix_string(&key, folder);
    if (!cache_find(toolchain->cache, arena, key, object)) {
        HipUnit unit = unit_of(kernel, source);
        TRY(code_object_compile(toolchain, arena, &unit, object, NULL));
        cache_store(toolchain->cache, key, *object);
    }
    return NULL;
}

tilec_error *translate_to_assembly(const tilec_kernel *kernel, Arena *arena, Bytes source,
                                   Bytes *object, Bytes *assembly) {
    HipUnit unit = unit_of(kernel, source);
    return code_object_compile(&kernel->device->toolchain, arena, &unit, object, assembly);
}

static Bytes print_variants(Arena *arena, const Lowered *lowered) {
    Text text = {.arena = arena};
    for (int i = 0; i < lowered->count; i++) ir_print(&text, lowered->variants[i]);
    return (Bytes){text_string(&text), text.length};
}

tilec_error *translate_to_text(const tilec_kernel *kernel, Arena *arena, const Config *config,
                               unsigned variants, Bytes *text) {
    Lowered lowered;
    TRY(lower_variants(kernel, arena, config, variants, RUN_WITH_DUMPS, &lowered));
    device_report(kernel->device, TILEC_REPORT_WARNING, text_string(&lowered.warnings));
    *text = print_variants(arena, &lowered);
    return NULL;
}

tilec_error *translate_save_temps(const tilec_kernel *kernel, Arena *arena, const Config *config,
                                  unsigned variants) {
    enum { IR, HIP, ASSEMBLY, OBJECT, STAGES };
    static const char *const endings[][STAGES] = {[PLATFORM_HIP] = {"ir", "hip", "s", "hsaco"},
                                                  [PLATFORM_CUDA] = {"ir", "cu", "ptx", "cubin"}};
    const char *folder = kernel->temps_folder;
    if (!folder) return NULL;
    Translation translation;
    TRY(translate_quietly(kernel, arena, config, variants, &translation));
    Lowered lowered;
    TRY(lower_variants(kernel, arena, config, variants, RUN_QUIETLY, &lowered));
    OutputFile files[STAGES] = {
        [IR].parts = {print_variants(arena, &lowered)}, [HIP].parts = {translation.source}};
    const char *symbol = codegen_symbol(arena, lowered.variants[0], kernel->device->target,
                                        variants >> VARIANT_FAST & 1);
    for (int i = 0; i < STAGES; i++)
        files[i].path =
            arena_printf(arena, "%s/%s-%s.%s", folder, symbol, kernel->device->target->name,
                         endings[target_platform(kernel->device->target)][i]);
    if (!folder_create(folder)) return error_from_file("create", folder);
    // The first stages are wanted most when the later ones fail.
    TRY(files_save(arena, files, ASSEMBLY));
    TRY(translate_to_assembly(kernel, arena, translation.source, files[OBJECT].parts,
                              files[ASSEMBLY].parts));
    return files_save(arena, files + ASSEMBLY, STAGES - ASSEMBLY);
}
