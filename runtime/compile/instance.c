// Making a kernel's instances, and loading their variants, when a launch first needs them.
#include "codegen/codegen.h"
#include "codegen/launcher/signature.h"
#include "runtime/compile/spills.h"
#include "runtime/compile/translate.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    tilec_kernel *kernel;
    Instance *instance;
    Variant variant;
    LoadedVariant *loaded;
} Making;

static tilec_error *build_instance(Arena *arena, void *context) {
    const Making *making = context;
    const tilec_kernel *kernel = making->kernel;
    Instance *instance = making->instance;
    Defines *defines = &instance->config.defines;
    *defines = defines_copy(arena, defines);

    Arena *scratch = arena_child(arena);
    Translation fast;
    TRY(translate_to_hip(kernel, scratch, &instance->config, 1 << VARIANT_FAST, &fast));
    device_report(kernel->device, TILEC_REPORT_WARNING, fast.warnings);
    instance->fast_source =
        (Bytes){arena_strndup(arena, fast.source.data, fast.source.size), fast.source.size};
    instance->fast_dynamic_lds = fast.plan.dynamic_lds[VARIANT_FAST];
    instance->fast_maps = fast.plan.maps;
    arena_free(scratch);

    Diagnostics diags = {.text.arena = arena};
    Kernel *ir = instance->ir = frontend_build(arena, &diags, kernel->program, kernel->outline,
                                               defines->items, defines->count);
    if (!ir) return error_from_diagnostics(&diags);
    ir->threads = fast.plan.threads;
    for (int i = 0; i < ir->arguments.count; i++) {
        ir->arguments.items[i].fast = fast.plan.fast[i];
        instance->outline_index[i] = kernel_find_argument(kernel, ir->arguments.items[i].name);
        instance->present |= UINT64_C(1) << instance->outline_index[i];
    }
    return signature_build(&instance->signature, ir, &diags) ? NULL
                                                             : error_from_diagnostics(&diags);
}

tilec_error *instance_create(tilec_kernel *kernel, const Config *config, Instance **out) {
    Instance *instance = calloc(1, sizeof *instance);
    if (!instance) return error_out_of_memory();
    instance->config = *config;
    instance->arena = arena_new();
    tilec_error *error =
        error_guard(instance->arena, build_instance, &(Making){kernel, instance, 0, NULL});
    if (error)
        instance_free(kernel->device, instance);
    else
        *out = instance;
    return error;
}

static tilec_error *build_variant(Arena *arena, void *context) {
    Making *making = context;
    const tilec_kernel *kernel = making->kernel;
    const Instance *instance = making->instance;
    bool fast = making->variant == VARIANT_FAST;
    TRY(device_check_runnable(kernel->device));

    Arena *scratch = arena_child(arena);
    Translation translation = {.plan.dynamic_lds[VARIANT_FAST] = instance->fast_dynamic_lds,
                               .plan.maps = instance->fast_maps,
                               .source = instance->fast_source};
    if (!fast || kernel->unaligned)
        TRY(translate_to_hip(kernel, scratch, &instance->config, 1U << making->variant,
                             &translation));
    TRY(translate_save_temps(kernel, scratch, &instance->config, 1U << making->variant));
    Bytes object;
    TRY(translate_to_object(kernel, scratch, translation.source, &object));
    TRY(warn_of_spills(kernel, scratch, &instance->config, object));
    LoadedVariant *loaded = making->loaded = NEW(arena, LoadedVariant);
    loaded->arena = arena;
    loaded->unaligned = kernel->unaligned;
    loaded->symbol = codegen_symbol(arena, instance->ir, kernel->device->target, fast);
    loaded->object = (Bytes){arena_copy(arena, object.data, object.size), object.size};
    loaded->dynamic_lds = translation.plan.dynamic_lds[making->variant];
    loaded->maps = translation.plan.maps;
    TRY(device_load(kernel->device, scratch, loaded->object, loaded->symbol, loaded->dynamic_lds,
                    &loaded->code));
    arena_free(scratch);
    return NULL;
}

static tilec_error *add_variant(Making *making, _Atomic(LoadedVariant *) *list) {
    Arena *arena = arena_new();
    device_tell_watcher(making->kernel->device, false);
    tilec_error *error = error_guard(arena, build_variant, making);
    device_tell_watcher(making->kernel->device, true);
    if (error) {
        arena_free(arena);
        return error;
    }
    making->loaded->next = *list;
    *list = making->loaded;
    return NULL;
}

tilec_error *instance_load(tilec_kernel *kernel, Instance *instance, Variant variant,
                           const LoadedVariant **loaded) {
    *loaded = atomic_load_explicit(&instance->variants[variant], memory_order_acquire);
    if (*loaded) return NULL;
    lock_take(&instance->loading[variant]);
    tilec_error *error =
        instance->variants[variant]
            ? NULL
            : add_variant(&(Making){kernel, instance, variant, NULL}, &instance->variants[variant]);
    *loaded = instance->variants[variant];
    lock_release(&instance->loading[variant]);
    return error;
}

static const LoadedVariant *find_unaligned(Instance *instance, uint64_t unaligned) {
    const LoadedVariant *loaded =
        atomic_load_explicit(&instance->unaligned_variants, memory_order_acquire);
    while (loaded && loaded->unaligned != unaligned) loaded = loaded->next;
    return loaded;
}

const LoadedVariant *instance_find_variant(Instance *instance, Variant variant,
                                           uint64_t unaligned) {
    return unaligned ? find_unaligned(instance, unaligned)
                     : atomic_load_explicit(&instance->variants[variant], memory_order_acquire);
}

tilec_error *instance_load_unaligned(tilec_kernel *kernel, Instance *instance, uint64_t unaligned,
                                     const LoadedVariant **loaded) {
    if ((*loaded = find_unaligned(instance, unaligned))) return NULL;
    tilec_kernel copy = {0};
    memcpy(&copy, kernel, offsetof(tilec_kernel, adding));
    copy.unaligned = unaligned;
    Making making = {&copy, instance, VARIANT_FAST, NULL};
    lock_take(&instance->loading[VARIANT_FAST]);
    tilec_error *error = find_unaligned(instance, unaligned)
                             ? NULL
                             : add_variant(&making, &instance->unaligned_variants);
    lock_release(&instance->loading[VARIANT_FAST]);
    *loaded = find_unaligned(instance, unaligned);
    return error;
}

static void unload(tilec_device *device, const LoadedVariant *loaded) {
    for (const LoadedVariant *next; loaded; loaded = next) {
        next = loaded->next;
        device->ops->unload(device, loaded->code);
        arena_free(loaded->arena);
    }
}

void instance_free(tilec_device *device, Instance *instance) {
    for (int i = 0; i < VARIANT_COUNT; i++) unload(device, instance->variants[i]);
    unload(device, instance->unaligned_variants);
    arena_free(instance->arena);
    free(instance);
}
