// The translation unit: the prelude, what it lacks for this chip, and each variant's function.
#include "codegen/emitter.h"
#include "ir/family.h"
#include "ir/shared_layout.h"
#include "support/quote.h"

static const char types[] = {
#include "codegen/types.hip.inc"
};
static const char radeon[] = {
#include "codegen/radeon.hip.inc"
};
static const char nvidia[] = {
#include "codegen/nvidia.hip.inc"
};
static const char prelude[] = {
#include "codegen/prelude.hip.inc"
};
static const char groups[] = {
#include "codegen/groups.hip.inc"
};
static const char extras[] = {
#include "codegen/extras.hip.inc"
};

static const Dialect dialects[] = {
    [PLATFORM_HIP] = {.command = "clang -x hip -O3 -fwrapv -mllvm -disable-postra-machine-sink "
                                 "-nogpuinc -nogpulib --offload-device-only --offload-arch=",
                      .primitives = radeon,
                      .primitives_size = sizeof radeon,
                      // Pairing LDS accesses shortens their offsets, which then take an addition on
                      // every iteration.
                      .attributes = "__attribute__((global, target(\"no-load-store-opt%s\"), "
                                    "amdgpu_flat_work_group_size(%d, %d)))",
                      .lds = "static __attribute__((shared, aligned(128))) u8 lds[%d];",
                      .wraps = true},
    [PLATFORM_CUDA] =
        {.command = "nvcc -x cu -std=c++17 -cubin --fmad=false -arch=",
         .primitives = nvidia,
         .primitives_size = sizeof nvidia,
         .symbol_prefix = "tilec_",
         .attributes = "__global__%s __launch_bounds__(%d)",
         .lds = "extern __shared__ __align__(1024) u8 lds[]; // the launch gives it %d bytes"},
};

typedef VEC(const MatrixInstruction *) Instructions;

const char *codegen_symbol(Arena *arena, const Kernel *kernel, const Target *target,
                           bool fast_variant) {
    const char *prefix = dialects[target_platform(target)].symbol_prefix;
    return arena_printf(arena, "%s%s%s", prefix ? prefix : "", kernel->name,
                        fast_variant ? "" : "_general");
}

// The builtin's type for `words` registers of an operand or a sum.
static const char *builtin_type(Arena *arena, Elem elem, int words) {
    if (elem_bytes(elem) == 2)
        return arena_printf(arena, "Vector<%s, %d>", elem == ELEM_F16 ? "f16" : "i16", 2 * words);
    return words == 1
               ? "i32"
               : arena_printf(arena, "Vector<%s, %d>", elem == ELEM_F32 ? "f32" : "i32", words);
}

static void emit_wmma(Text *out, const Family *family, const MatrixInstruction *m) {
    Arena *arena = out->arena;
    int words = layout_size(m->operand, LEVEL_REGISTER) * elem_bytes(m->a) / 4;
    int sums = layout_size(family->accumulator, LEVEL_REGISTER);
    bool spaced = elem_bytes(m->sum) == 2 && family->spaced_half_sums, integer = m->sum == ELEM_I32;
    const char *sum = elem_name(m->sum), *operand = builtin_type(arena, m->a, words);
    int slots = spaced ? 2 * sums : sums;
    text_printf(out,
                "template <bool Pin, int Signs>\n"
                "DEVICE void wmma_%s(%s *d, const u32 *a, const u32 *b, const %s *c) {\n"
                "    Vector<%s, %d> sums = {};\n"
                "    assign<%d, %d>(sums, c);\n",
                m->name, sum, sum, sum, slots, sums, slots / sums);
    text_printf(out,
                "    sums = bits<decltype(sums)>(pinned<Pin>(__builtin_amdgcn_wmma_%s%s(\n"
                "        %sbits<%s>(join<%d>(a)), %sbits<%s>(join<%d>(b)), bits<%s>(sums)%s)));\n"
                "    assign<%d, 1, %d>(d, sums);\n}\n",
                m->name, family->builtin_suffix, integer ? "Signs & 1, " : "", operand, words,
                integer ? "Signs >> 1, " : "", operand, words,
                builtin_type(arena, m->sum, slots * elem_bytes(m->sum) / 4),
                integer || spaced ? ", false" : "", sums, slots / sums);
}

// What differs between families that share their primitives.
static void emit_target_prelude(Text *out, const Target *target, const Instructions *used) {
    if (!target->family->builtin_suffix) return;
    text_printf(out,
                "\nnamespace tl {\n\n"
                "// A fence would wait for global loads too, and so end every prefetch.\n"
                "DEVICE void lds_barrier() { asm volatile(\"%s\" ::: \"memory\"); }\n\n",
                target->family->lds_barrier);
    for (int i = 0; i < used->count; i++) emit_wmma(out, target->family, used->items[i]);
    text_printf(out, "\n} // namespace tl\n");
}

static void note_instructions(Arena *arena, Instructions *used, const Order *order) {
    FOR_EACH_OP (op, &order->ops) {
        int i = 0;
        while (i < used->count && used->items[i] != op_instruction(op)) i++;
        if (op->code == OP_MMA && i == used->count) PUSH(arena, *used, op_instruction(op));
    }
}

static void name_arguments(Emitter *e) {
    const Kernel *kernel = e->kernel;
    e->arguments = NEW_ARRAY(e->arena, const char *, kernel->arguments.count);
    e->strides = arena_alloc(e->arena, (size_t)kernel->arguments.count * sizeof *e->strides);
    e->sizes = NEW_ARRAY(e->arena, const char *, kernel->sizes.count);
    for (int i = 0; i < kernel->arguments.count; i++)
        e->arguments[i] = names_claim(&e->names, kernel->arguments.items[i].name);
    for (int i = 0; i < kernel->sizes.count; i++)
        e->sizes[i] = names_claim(&e->names, kernel->sizes.items[i]);
    for (int i = 0; i < kernel->arguments.count; i++)
        for (int axis = 0; axis < kernel->arguments.items[i].rank; axis++)
            e->strides[i][axis] = names_claim(
                &e->names, arena_printf(e->arena, "%s_stride%d", e->arguments[i], axis));
}

static void name_maps(Emitter *e) {
    e->maps = tensor_maps_of(e->kernel);
    for (int i = 0; i < e->maps.count; i++)
        e->map_names[i] = names_claim(
            &e->names, arena_printf(e->arena, "%s_map", e->arguments[e->maps.items[i].argument]));
    if (e->maps.count) e->batches = names_claim(&e->names, "batches");
}

static const char *parameter_list(const Emitter *e) {
    const Kernel *kernel = e->kernel;
    const Argument *arguments = kernel->arguments.items;
    Text list = {.arena = e->arena};
    for (int i = 0; i < kernel->arguments.count; i++)
        if (arguments[i].is_tensor)
            text_printf(&list, ",\n    %s%s *%s", arguments[i].mode == ARGUMENT_IN ? "const " : "",
                        elem_name(arguments[i].elem), e->arguments[i]);
    for (int i = 0; i < kernel->sizes.count; i++)
        text_printf(&list, ",%si32 %s", i ? " " : "\n    ", e->sizes[i]);
    for (int i = 0; i < kernel->arguments.count; i++)
        for (int axis = 0; axis < arguments[i].rank; axis++)
            text_printf(&list, ",%si64 %s", axis ? " " : "\n    ", e->strides[i][axis]);
    for (int i = 0; i < kernel->arguments.count; i++)
        if (!arguments[i].is_tensor)
            text_printf(&list, ",\n    %s %s", elem_name(passed_as(arguments[i].elem)),
                        e->arguments[i]);
    for (int i = 0; i < e->maps.count; i++)
        text_printf(&list, ",\n    const __grid_constant__ tl::TensorMap %s", e->map_names[i]);
    if (kernel->prints.count) text_printf(&list, ",\n    tl::PrintLog *print_log");
    return text_string(&list) + (list.length > 0);
}

static void emit_buffers(Emitter *e) {
    const Kernel *kernel = e->kernel;
    e->buffers = NEW_ARRAY(e->arena, const char *, kernel->memories.count);
    if (kernel->lds_bytes) emit_line(e, e->dialect->lds, kernel->lds_bytes);
    FOR_EACH_OP (op, &e->order.ops) {
        const Memory *buffer = op_memory(op);
        if (!buffer || buffer->argument >= 0 || e->buffers[buffer->number]) continue;
        const char *name = names_claim(&e->names, arena_printf(e->arena, "%s_lds", buffer->name));
        e->buffers[buffer->number] = name;
        emit_line(e, "u8 *const %s = lds + %d; // %s, %d x %d bytes", name, buffer->offset,
                  type_string(e->arena, buffer->type), buffer->versions, buffer->layout->bytes);
    }
}

static void emit_function(Emitter *e) {
    const Kernel *kernel = e->kernel;
    const char *symbol = codegen_symbol(e->arena, kernel, kernel->target, kernel->fast_variant);
    const char *function =
        arena_printf(e->arena, "%s_%s", kernel->name, kernel->fast_variant ? "fast" : "general");
    bool labelled = !e->dialect->symbol_prefix;
    function = labelled ? names_claim(&e->names, function) : symbol;
    name_arguments(e);
    name_maps(e);
    const char *head = arena_printf(e->arena, "extern \"C\" %s void %s(%s)",
                                    arena_printf(e->arena, e->dialect->attributes,
                                                 kernel->target->cu_mode ? ",cumode" : "",
                                                 kernel->threads, kernel->threads),
                                    function, parameter_list(e));
    // The label is the symbol, whatever the name would mean to C++.
    if (labelled) emit_line(e, "\n%s asm(%s);", head, string_literal(e->arena, symbol));
    emit_line(e, "\n%s {", head);
    e->indent++;
    emit_buffers(e);
    if (e->batches)
        emit_line(e, "tl::Batches %s = tl::start_batches(lds + %d);", e->batches,
                  kernel->lds_bytes - BATCH_RING_BYTES);
    if (kernel->prints.count) emit_line(e, "i32 print_count = 0;");
    e->indent--;
    choose_inlined(e);
    emit_block(e, &kernel->body);
    emit_line(e, "}");
}

void codegen_hip(Text *out, Kernel *const *variants, int count, const CodegenOptions *options) {
    Arena *arena = out->arena;
    const Target *target = variants[0]->target;
    const Dialect *dialect = &dialects[target_platform(target)];
    Text functions = {.arena = arena}, group_functions = {.arena = arena};
    Instructions used = {0};
    bool needs_extras = variants[0]->prints.count > 0;
    for (int i = 0; i < count; i++) {
        const Kernel *kernel = variants[i];
        Emitter e = {.dialect = dialect,
                     .out = &functions,
                     .arena = arena,
                     .kernel = kernel,
                     .options = options,
                     .order = order_of(kernel),
                     .spellings = NEW_ARRAY(arena, Spelling, kernel->op_count),
                     .needs_extras = &needs_extras,
                     .group_functions = &group_functions};
        e.names = names_new(arena, e.order.ops.count);
        note_instructions(arena, &used, &e.order);
        emit_function(&e);
    }
    text_printf(out, "// Made by tilec. Compile with: %s%s\n", dialect->command, target->name);
    text_append(out, types, sizeof types);
    text_append(out, dialect->primitives, dialect->primitives_size);
    text_append(out, prelude, sizeof prelude);
    if (needs_extras) text_printf(out, "\n%.*s", (int)sizeof extras, extras);
    if (target->family->has_groups)
        text_printf(
            out, "\nnamespace tl {\n\nconstexpr u32 BATCHES = %d;\n\n%.*s%s\n} // namespace tl\n",
            BATCHES_IN_FLIGHT, (int)sizeof groups, groups, text_string(&group_functions));
    emit_target_prelude(out, target, &used);
    text_append(out, functions.chars, functions.length);
}
