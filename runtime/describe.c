// What a kernel takes, for bindings to other languages.
#include "runtime/launch/bind.h"

#include <string.h>

const char *tilec_kernel_name(const tilec_kernel *kernel) {
    return kernel ? kernel->outline->name : "";
}

const char *tilec_kernel_argument(const tilec_kernel *kernel, int index, tilec_role *role) {
    static const tilec_role roles[] = {[ARGUMENT_IN] = TILEC_ROLE_IN,
                                       [ARGUMENT_OUT] = TILEC_ROLE_OUT,
                                       [ARGUMENT_INOUT] = TILEC_ROLE_INOUT};
    if (!kernel || index < 0 || index >= kernel->outline->arguments.count) return NULL;
    const ArgumentOutline *argument = &kernel->outline->arguments.items[index];
    if (role) *role = argument->is_tensor ? roles[argument->mode] : TILEC_ROLE_SCALAR;
    return argument->name;
}

const char *tilec_kernel_axis_name(const tilec_kernel *kernel, int index, int axis) {
    if (!tilec_kernel_argument(kernel, index, NULL)) return NULL;
    const ArgumentOutline *argument = &kernel->outline->arguments.items[index];
    if (axis < 0 || axis >= argument->rank) return NULL;
    return argument->size_name[axis] ? argument->size_name[axis] : "";
}

static uint64_t outputs_not_given(const Instance *instance, const Given *given) {
    uint64_t outputs = 0;
    for (int i = 0; i < instance->ir->arguments.count; i++)
        if (instance->ir->arguments.items[i].mode == ARGUMENT_OUT)
            outputs |= UINT64_C(1) << instance->outline_index[i];
    return outputs & ~given->named;
}

tilec_error *tilec_missing_outputs(tilec_kernel *kernel, const tilec_argument *arguments, int count,
                                   tilec_output *outputs, int *output_count) {
    if (!kernel || (count > 0 && !arguments) || !outputs || !output_count)
        return error_null_argument(__func__);
    *output_count = 0;
    Given given;
    Instance *instance;
    TRY(kernel_sort_arguments(kernel, arguments, count, &given));
    TRY(kernel_instance(kernel, &given, &instance));
    uint64_t missing = outputs_not_given(instance, &given);
    if (!missing) return NULL;
    Binding binding;
    TRY(bind_names(kernel, instance, &given, missing));
    TRY(bind_values(instance, &given, &binding));
    for (int i = 0; i < instance->ir->arguments.count; i++) {
        if (!(missing >> instance->outline_index[i] & 1)) continue;
        Tensor tensor = bound_shape(&binding, i);
        tilec_output *output = &outputs[(*output_count)++];
        *output = (tilec_output){.name = instance->ir->arguments.items[i].name,
                                 .type = elem_name(tensor.elem),
                                 .rank = tensor.rank};
        _Static_assert(sizeof tensor.shape <= sizeof output->shape, "every rank fits");
        memcpy(output->shape, tensor.shape, sizeof tensor.shape);
    }
    return NULL;
}
