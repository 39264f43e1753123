// Making up sizes, scalars and tensors for a check.
#include "runtime/bind.h"
#include "runtime/check.h"
#include "support/basics.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { REPEAT_PERIOD = 262139 }; // a prime, so that rows do not repeat
enum { POOL = 8, TRIES = 20000, CANDIDATES = 24 };
// A check should take seconds. These hold unless the requirements leave no choice.
enum { MOST_WORKGROUPS = 36, MOST_ELEMENTS = 1 << 20, MOST_SIZE_PRODUCT = 1 << 22 };

typedef struct {
    int sizes[POOL];
    bool with_zero, transposed;
} Round;

// Odd sizes take the general variant, and multiples of 16 the fast one, with ragged tiles.
static const Round rounds[] = {
    {.sizes = {15, 17, 31, 33, 63, 65, 127, 129}},
    {.sizes = {16, 48, 80, 112, 144, 176, 208, 272}},
    {.sizes = {1, 1, 1, 1, 1, 1, 2, 3}},
    {.sizes = {5, 7, 9, 24, 40, 72, 100, 130}, .transposed = true},
    {.sizes = {1, 2, 3, 8, 16, 17, 32, 33}, .with_zero = true},
};

typedef struct {
    tilec_kernel *kernel;
    Instance *instance;
    const Given *fixed;
    uint64_t free_sizes;
    bool exact;
    uint64_t random;
    bool repeats; // the floats of a large tensor, which would take longer to draw than to time
} Inventor;

// SplitMix64
static uint64_t random_bits(Inventor *inventor) {
    uint64_t z = inventor->random += UINT64_C(0x9E3779B97F4A7C15);
    z = (z ^ z >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    z = (z ^ z >> 27) * UINT64_C(0x94D049BB133111EB);
    return z ^ z >> 31;
}

static int64_t random_below(Inventor *inventor, int64_t limit) {
    return (int64_t)(random_bits(inventor) % (uint64_t)limit);
}

static double random_normal(Inventor *inventor) {
    double radius = sqrt(-2 * log(ldexp((double)(random_bits(inventor) >> 11) + 1, -53)));
    return radius * cos(2 * M_PI * ldexp((double)(random_bits(inventor) >> 11), -53));
}

// ---- Sizes and scalars

static uint64_t find_free_sizes(const Instance *instance, const Given *given) {
    const Kernel *ir = instance->ir;
    uint64_t unset = 0;
    for (int size = 0; size < ir->sizes.count; size++) {
        bool named = false;
        for (int i = 0; i < given->other_count; i++)
            named |= strcmp(given->others[i].name, ir->sizes.items[size]) == 0;
        unset |= (uint64_t)!named << size;
    }
    for (int i = 0; i < ir->arguments.count; i++) {
        const Argument *argument = &ir->arguments.items[i];
        if (!argument->is_tensor || !is_given(given, instance->outline_index[i])) continue;
        for (int axis = 0; axis < argument->rank; axis++)
            unset &= ~instance->signature.sizes_used.items[instance->signature.shape[i][axis]];
    }
    return unset;
}

// Later attempts stray from the round's own sizes, toward what requirements tend to ask for.
static int64_t draw_size(Inventor *inventor, const Round *round, int attempt, const Given *drawn) {
    int64_t way = random_below(inventor, attempt < TRIES / 40 ? 2 + attempt % 3 : 9);
    if (way < 2) return round->sizes[random_below(inventor, POOL)];
    if (way < 4) return 1 + random_below(inventor, 4);
    if (way == 4) return INT64_C(1) << random_below(inventor, 14);
    if (way == 5) return 1 + random_below(inventor, 320);
    if (way == 6 || !drawn->other_count) return 16 * (1 + random_below(inventor, 64));
    int64_t earlier = drawn->others[random_below(inventor, drawn->other_count)].integer & INT32_MAX;
    return way == 7 ? earlier : earlier * (1 + random_below(inventor, 4));
}

static tilec_argument draw_scalar(Inventor *inventor, const Argument *argument, const Round *round,
                                  int attempt, const Given *drawn) {
    if (argument->elem == ELEM_BOOL)
        return tilec_integer_argument(argument->name, random_below(inventor, 2));
    if (inventor->exact) return tilec_integer_argument(argument->name, random_below(inventor, 4));
    if (!elem_is_float(argument->elem))
        return tilec_integer_argument(argument->name, draw_size(inventor, round, attempt, drawn));
    double value = (double)(1 + random_below(inventor, 8)) / 16;
    if (attempt > TRIES / 40) value *= (double)(random_below(inventor, 129) - 64);
    return tilec_real_argument(argument->name, value);
}

static void draw_values(Inventor *inventor, const Round *round, int attempt, Given *drawn) {
    const Kernel *ir = inventor->instance->ir;
    int64_t zero = round->with_zero ? random_below(inventor, ir->sizes.count) : -1;
    *drawn = *inventor->fixed;
    for (int i = 0; i < ir->sizes.count && drawn->other_count < MAX_SIZES; i++) {
        if (!(inventor->free_sizes >> i & 1)) continue;
        int64_t size = i == zero ? 0 : draw_size(inventor, round, attempt, drawn);
        drawn->others[drawn->other_count++] = tilec_integer_argument(ir->sizes.items[i], size);
    }
    for (int i = 0; i < ir->arguments.count; i++) {
        int index = inventor->instance->outline_index[i];
        if (ir->arguments.items[i].is_tensor || is_given(drawn, index)) continue;
        drawn->scalars[index] =
            draw_scalar(inventor, &ir->arguments.items[i], round, attempt, drawn);
        drawn->named |= UINT64_C(1) << index;
    }
}

// Within the limits, larger sizes are better; past them, smaller ones.
static double merit(const Binding *binding) {
    const Kernel *ir = binding->instance->ir;
    double product = 1, workgroups = 1, elements = 0, written = 0;
    bool has_zero = false;
    for (int i = 0; i < ir->sizes.count; i++) {
        product *= fmax(1, (double)binding->slots[i].i);
        has_zero |= binding->slots[i].i == 0;
    }
    for (int axis = 0; axis < 3; axis++)
        workgroups *= fmax(1, (double)binding->slots[binding->instance->signature.grid[axis]].i);
    for (int i = 0; i < ir->arguments.count; i++) {
        if (!ir->arguments.items[i].is_tensor) continue;
        Tensor tensor = bound_shape(binding, i);
        elements += (double)tensor_elements(&tensor);
        if (ir->arguments.items[i].mode != ARGUMENT_IN) written += (double)tensor_elements(&tensor);
    }
    // Sizes such as an image smaller than its filter leave nothing to compare.
    if (written == 0 && !has_zero) return -DBL_MAX;
    bool modest =
        workgroups <= MOST_WORKGROUPS && elements <= MOST_ELEMENTS && product <= MOST_SIZE_PRODUCT;
    return modest ? product : -product;
}

// If nothing is accepted, returns the first refusal.
static tilec_error *choose_values(Inventor *inventor, const Round *round, Given *best) {
    tilec_error *refusal = NULL;
    double best_merit = -INFINITY;
    int found = 0;
    for (int attempt = 0; attempt < TRIES; attempt++) {
        if (found >= CANDIDATES && (best_merit > 0 || attempt > TRIES / 40)) break;
        Given drawn;
        Binding binding;
        draw_values(inventor, round, attempt, &drawn);
        tilec_error *error = bind_values(inventor->instance, &drawn, &binding);
        if (error && !refusal)
            refusal = error;
        else
            tilec_error_free(error);
        if (error) continue;
        double value = merit(&binding);
        if (!found++ || value > best_merit) best_merit = value, *best = drawn;
    }
    if (!found) return refusal;
    tilec_error_free(refusal);
    return NULL;
}

// ---- Tensors

// Wide integers are mostly positions, so they stay near the launch's sizes.
static Scalar draw_element(Inventor *inventor, Elem elem, int64_t largest_size) {
    if (elem == ELEM_BOOL) return (Scalar){.i = random_below(inventor, 2)};
    bool is_float = elem_is_float(elem), is_signed = is_float || elem_is_signed(elem);
    if (inventor->exact) {
        int64_t whole = is_signed ? random_below(inventor, 7) - 3 : random_below(inventor, 4);
        return is_float ? (Scalar){.f = (double)whole} : (Scalar){.i = whole};
    }
    if (is_float) return (Scalar){.f = random_normal(inventor)};
    if (elem_bytes(elem) < 4 || elem == ELEM_U32)
        return scalar_from_bits(elem, random_bits(inventor));
    return (Scalar){.i = random_below(inventor, largest_size + 2) - 1};
}

static void fill(Inventor *inventor, const Tensor *tensor, int64_t largest_size) {
    // A list that rises from 0 serves as cumulative offsets, and as positions without repeats.
    bool rising = !inventor->exact && tensor->rank == 1 &&
                  (tensor->elem == ELEM_I32 || tensor->elem == ELEM_I64);
    int64_t count = tensor_elements(tensor), position = 0;
    bool repeats = inventor->repeats && elem_is_float(tensor->elem) && count > REPEAT_PERIOD;
    int64_t drawn = repeats ? REPEAT_PERIOD : count, bytes = elem_bytes(tensor->elem);
    for (int64_t i = 0; i < drawn; i++) {
        tensor_set(tensor, i,
                   rising ? (Scalar){.i = position}
                          : draw_element(inventor, tensor->elem, largest_size));
        if (rising) position += 1 + random_below(inventor, 1 + 2 * largest_size / count);
    }
    for (int64_t at = drawn; at < count; at += drawn)
        memcpy(tensor->data + at * bytes, tensor->data,
               (size_t)((count - at < drawn ? count - at : drawn) * bytes));
}

static void lay_out_backwards(Tensor *tensor) {
    int64_t stride = 1;
    for (int axis = 0; axis < tensor->rank; axis++) {
        tensor->strides[axis] = stride;
        stride *= tensor->shape[axis];
    }
}

// Outputs get random values too, so that a write that is missing or stray shows.
static tilec_error *make_tensors(Inventor *inventor, Arena *arena, const Round *round,
                                 Given *given) {
    const Kernel *ir = inventor->instance->ir;
    Binding binding;
    TRY(bind_values(inventor->instance, given, &binding));
    int64_t largest_size = ir->sizes.count ? 1 : 16;
    for (int i = 0; i < ir->sizes.count; i++)
        if (binding.slots[i].i > largest_size) largest_size = binding.slots[i].i;
    for (int i = 0; i < ir->arguments.count; i++) {
        int index = inventor->instance->outline_index[i];
        Tensor *tensor = &given->tensors[index];
        if (!ir->arguments.items[i].is_tensor) continue;
        if (is_given(given, index)) {
            if (ir->arguments.items[i].mode != ARGUMENT_IN) *tensor = tensor_copy(arena, tensor);
            continue;
        }
        *tensor = bound_shape(&binding, i);
        tensor_allocate(arena, tensor);
        if (round->transposed && tensor_elements(tensor)) lay_out_backwards(tensor);
        fill(inventor, tensor, largest_size);
        given->named |= UINT64_C(1) << index;
    }
    return NULL;
}

tilec_error *check_make_tensors(Instance *instance, Arena *arena, Given *given) {
    return make_tensors(&(Inventor){.instance = instance, .repeats = true}, arena, rounds, given);
}

static tilec_error *check_round(Inventor *inventor, Arena *arena, const Round *round,
                                CheckReport *report) {
    Given given = {0};
    tilec_error *error = choose_values(inventor, round, &given);
    if (error && round == rounds)
        return inventor->free_sizes
                   ? error_append(error, "help: no sizes that were tried suit the kernel; give "
                                         "some as NAME=NUMBER\n")
                   : error;
    if (error) { // the requirements rule out this kind of round
        tilec_error_free(error);
        return NULL;
    }
    Arena *scratch = arena_child(arena);
    error = make_tensors(inventor, scratch, round, &given);
    if (!error) error = check_launch(inventor->kernel, inventor->instance, scratch, &given, report);
    arena_free(scratch);
    return error;
}

tilec_error *check_kernel(tilec_kernel *kernel, Arena *arena, const Given *given,
                          const CheckOptions *options, CheckReport *report) {
    Instance *instance;
    TRY(kernel_instance(kernel, given, &instance));
    TRY(bind_names(kernel, instance, given, instance->present));
    Inventor inventor = {kernel,         instance,      given, find_free_sizes(instance, given),
                         options->exact, options->seed, false};
    if (!inventor.free_sizes) return check_round(&inventor, arena, rounds, report);
    // With --variant fast, only the round of aligned sizes can run.
    if (kernel->variants == 1 << VARIANT_FAST) {
        TRY(check_round(&inventor, arena, &rounds[1], report));
        return report->launches ? NULL : check_round(&inventor, arena, rounds, report);
    }
    for (int i = 0; i < COUNT(rounds); i++) TRY(check_round(&inventor, arena, &rounds[i], report));
    return NULL;
}
