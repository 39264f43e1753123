// Taking a launch from its named arguments to the device.
#include "runtime/devices/mirror.h"
#include "runtime/files/recording.h"
#include "runtime/launch/bind.h"
#include "runtime/launch/prints.h"
#include "runtime/launch/tensor_maps.h"

static tilec_error *record_and_launch(const tilec_kernel *kernel, const LoadedVariant *loaded,
                                      const Packet *packet, tilec_stream stream) {
    if (kernel->record_folder)
        TRY(recording_save(kernel->device, stream, kernel->record_folder, loaded->object,
                           loaded->symbol, packet));
    return packet_launch(kernel->device, loaded->code, packet, stream);
}

// What was printed before a fault helps to find it, so it is reported either way.
static tilec_error *launch_printing(const tilec_kernel *kernel, const Kernel *ir,
                                    const LoadedVariant *loaded, Packet *packet,
                                    tilec_stream stream) {
    Tensor log;
    TRY(print_log_create(kernel->device, stream, &log));
    packet_add_buffer(packet, "print-log", &log, (Extent){log.data, (size_t)log.shape[0]}, true);
    tilec_error *error = record_and_launch(kernel, loaded, packet, stream);
    tilec_error *unread = print_log_report(kernel->device, stream, ir, &log);
    tilec_memory_free(kernel->device, log.data);
    if (!error) return unread;
    tilec_error_free(unread);
    return error;
}

static inline tilec_error *bind_launch(const tilec_kernel *kernel, const Instance *instance,
                                       const Given *given, Binding *binding) {
    TRY(bind_names(kernel, instance, given, 0));
    TRY(bind_values(instance, given, binding));
    TRY(bind_memory(binding));
    return launch_fit_grid(&binding->call) ? NULL : bind_refusal(binding);
}

// A tensor that is taken for unaligned needs no map.
static inline bool choose_variant(const tilec_kernel *kernel, const Instance *instance,
                                  LaunchCall *call, Variant *variant, uint64_t *unaligned) {
    if (!launch_choose_variant(call, kernel->variants, variant, unaligned)) return false;
    if (*variant == VARIANT_FAST && instance->fast_maps.count)
        *unaligned |= unmappable_arguments(call, &instance->fast_maps);
    return true;
}

static tilec_error *launch_instance(tilec_kernel *kernel, Instance *instance, const Given *given,
                                    tilec_stream stream, bool only_prepare) {
    Binding binding;
    TRY(bind_launch(kernel, instance, given, &binding));
    LaunchCall *call = &binding.call;
    if (launch_is_empty(call) && !only_prepare && !kernel->record_folder) return NULL;

    Variant variant;
    const LoadedVariant *loaded;
    uint64_t unaligned = 0;
    if (!choose_variant(kernel, instance, call, &variant, &unaligned))
        return bind_refusal(&binding);
    TRY(unaligned ? instance_load_unaligned(kernel, instance, unaligned, &loaded)
                  : instance_load(kernel, instance, variant, &loaded));
    if (only_prepare) return NULL;
    Packet packet;
    packet_from_call(&packet, call);
    packet.launch.dynamic_lds = loaded->dynamic_lds;
    if (loaded->maps.count) TRY(packet_add_maps(kernel->device, &packet, call, &loaded->maps));
    if (instance->ir->prints.count)
        return launch_printing(kernel, instance->ir, loaded, &packet, stream);
    return record_and_launch(kernel, loaded, &packet, stream);
}

static tilec_error *launch_named(tilec_kernel *kernel, const tilec_argument *arguments, int count,
                                 tilec_stream stream, bool only_prepare) {
    Given given;
    Instance *instance;
    TRY(kernel_sort_arguments(kernel, arguments, count, &given));
    TRY(kernel_instance(kernel, &given, &instance));
    return launch_instance(kernel, instance, &given, stream, only_prepare);
}

static _Thread_local bool thread_only_prepares;

void tilec_thread_only_prepare(bool on) {
    thread_only_prepares = on;
}

tilec_error *tilec_launch(tilec_kernel *kernel, tilec_stream stream,
                          const tilec_argument *arguments, int count) {
    if (!kernel || (count > 0 && !arguments)) return error_null_argument(__func__);
    return launch_named(kernel, arguments, count, stream, thread_only_prepares);
}

tilec_error *tilec_prepare(tilec_kernel *kernel, const tilec_argument *arguments, int count) {
    if (!kernel || (count > 0 && !arguments)) return error_null_argument(__func__);
    return launch_named(kernel, arguments, count, NULL, true);
}

bool tilec_is_prepared(tilec_kernel *kernel, const tilec_argument *arguments, int count) {
    if (!kernel || (count > 0 && !arguments)) return false;
    Given given;
    Binding binding;
    tilec_error *error = kernel_sort_arguments(kernel, arguments, count, &given);
    Instance *instance = error ? NULL : kernel_find_instance(kernel, &given);
    if (instance) error = bind_launch(kernel, instance, &given, &binding);
    tilec_error_free(error);
    Variant variant;
    uint64_t unaligned = 0;
    return instance && !error &&
           choose_variant(kernel, instance, &binding.call, &variant, &unaligned) &&
           instance_find_variant(instance, variant, unaligned);
}

tilec_error *instance_launch(tilec_kernel *kernel, Instance *instance, const Given *given) {
    return launch_instance(kernel, instance, given, NULL, false);
}

tilec_error *instance_launch_from_host(tilec_kernel *kernel, Instance *instance,
                                       const Given *given) {
    const ArgumentOutline *declared = kernel->outline->arguments.items;
    int count = kernel->outline->arguments.count;
    Given moved = *given;
    Mirror mirrors[MAX_ARGUMENTS] = {0};
    tilec_error *error = NULL;
    for (int i = 0; i < count && !error; i++)
        if (is_given(given, i) && declared[i].is_tensor)
            error = mirror_create(kernel->device, &moved.tensors[i],
                                  declared[i].mode != ARGUMENT_IN, &mirrors[i]);
    if (!error) error = launch_instance(kernel, instance, &moved, NULL, false);
    return mirrors_finish(kernel->device, mirrors, count, error);
}
