#include "runtime/check.h"

#include "ir/interp.h"
#include "runtime/bind.h"

#include <inttypes.h>
#include <string.h>

enum { REFERENCE_TRIPS = 10000000 };

typedef struct {
    const Binding *binding;
    Tensor expected[MAX_ARGUMENTS];
    InterpArgument arguments[MAX_ARGUMENTS];
    int sizes[MAX_SIZES];
} Reference;

static const char *describe_launch(Arena *arena, const Binding *binding) {
    const Kernel *ir = binding->instance->ir;
    Text text = {.arena = arena};
    for (int i = 0; i < ir->sizes.count; i++)
        text_printf(&text, " %s=%" PRId64, ir->sizes.items[i], binding->slots[i].i);
    bool strided = false;
    for (int i = 0; i < ir->arguments.count; i++) {
        const Argument *argument = &ir->arguments.items[i];
        if (argument->is_tensor)
            strided |= !tensor_is_c_order(binding->tensors[i]);
        else
            text_printf(&text, " %s=%s", argument->name,
                        scalar_string(arena, argument->elem, bound_scalar(binding, i)));
    }
    return arena_printf(arena, "%s%s%s", ir->name, text_string(&text), strided ? " (strided)" : "");
}

// Call it before the kernel writes its tensors.
static Reference *prepare_reference(Arena *arena, const Binding *binding) {
    const Kernel *ir = binding->instance->ir;
    Reference *reference = NEW(arena, Reference);
    reference->binding = binding;
    for (int i = 0; i < ir->sizes.count; i++) reference->sizes[i] = (int)binding->slots[i].i;
    for (int i = 0; i < ir->arguments.count; i++) {
        InterpArgument *argument = &reference->arguments[i];
        const Tensor *tensor = binding->tensors[i];
        argument->scalar = bound_scalar(binding, i);
        if (!tensor) continue;
        bool written = ir->arguments.items[i].mode != ARGUMENT_IN;
        reference->expected[i] = written ? tensor_copy(arena, tensor) : *tensor;
        argument->data = reference->expected[i].data;
        memcpy(argument->strides, tensor->strides, (size_t)tensor->rank * sizeof(int64_t));
        if (written) argument->slack = NEW_ARRAY(arena, float, tensor_elements(tensor));
    }
    return reference;
}

// The interpreter gets IR of its own, since it allocates in the IR's arena.
static tilec_error *run_reference(const tilec_kernel *kernel, Arena *arena,
                                  const Reference *reference, InterpResult *result) {
    const Defines *defines = &reference->binding->instance->defines;
    Diagnostics diags = {.text.arena = arena};
    const Kernel *ir = frontend_build(arena, &diags, kernel->program, kernel->outline,
                                      defines->items, defines->count);
    InterpLaunch launch = {.arguments = reference->arguments,
                           .sizes = reference->sizes,
                           .fast_math = kernel->fast_math,
                           .step_limit = REFERENCE_TRIPS};
    if (ir && interp_run(ir, &launch, &diags, result)) return NULL;
    return error_from_lines(TILEC_ERROR_KERNEL, text_string(&diags.text));
}

static const char *index_string(Arena *arena, const Tensor *tensor, int64_t index) {
    const char *text = "";
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        text = arena_printf(arena, "%s%" PRId64 "%s", axis ? ", " : "", index % tensor->shape[axis],
                            text);
        index /= tensor->shape[axis];
    }
    return text;
}

static tilec_error *compare(Arena *arena, const Reference *reference, int argument) {
    const Tensor *got = reference->binding->tensors[argument];
    const Tensor *expected = &reference->expected[argument];
    const float *slack = reference->arguments[argument].slack;
    int64_t count = tensor_elements(got), first = 0, wrong = 0;
    for (int64_t i = 0; i < count; i++)
        if (!interp_agrees(got->elem, tensor_get(expected, i), slack[i], tensor_get(got, i)) &&
            !wrong++)
            first = i;
    if (!wrong) return NULL;
    const char *name = reference->binding->instance->ir->arguments.items[argument].name;
    return error_new(TILEC_ERROR_KERNEL,
                     "mismatch: %s[%s] is %s, but the reference gives %s (within %.3g)\n"
                     "note: %" PRId64 " of the %" PRId64 " elements of '%s' differ",
                     name, index_string(arena, got, first),
                     scalar_string(arena, got->elem, tensor_get(got, first)),
                     scalar_string(arena, got->elem, tensor_get(expected, first)), slack[first],
                     wrong, count, name);
}

static tilec_error *run_both(tilec_kernel *kernel, Instance *instance, Arena *arena,
                             const Given *given, const Binding *binding, CheckReport *report) {
    const Reference *reference = prepare_reference(arena, binding);
    TRY(instance_launch_from_host(kernel, instance, given));
    InterpResult result = {0};
    TRY(run_reference(kernel, arena, reference, &result));
    report->unsure = result.unsure.source;
    for (int i = 0; i < binding->instance->ir->arguments.count; i++) {
        if (!reference->arguments[i].slack) continue;
        report->elements += tensor_elements(binding->tensors[i]);
        tilec_error *mismatch = compare(arena, reference, i);
        if (!mismatch) continue;
        Diagnostics doubt = {.text.arena = arena};
        if (report->unsure)
            diag_note(&doubt, result.unsure,
                      "this hung on rounding, so a correct kernel may differ; try other inputs");
        return error_append(mismatch, "%s", text_string(&doubt.text));
    }
    return NULL;
}

tilec_error *check_launch(tilec_kernel *kernel, Instance *instance, Arena *arena,
                          const Given *given, CheckReport *report) {
    Binding binding;
    TRY(bind_names(kernel, instance, given, 0));
    TRY(bind_values(instance, given, &binding));
    TRY(bind_memory(&binding));
    const char *launch = describe_launch(arena, &binding);
    int64_t before = report->elements;
    Arena *scratch = arena_child(arena);
    tilec_error *error = run_both(kernel, instance, scratch, given, &binding, report);
    arena_free(scratch);
    if (error) return error_append(error, "note: while checking %s\n", launch);
    report->launches++;
    text_printf(&report->text, "ok: %s: %" PRId64 " elements agree\n", launch,
                report->elements - before);
    return NULL;
}
