// Finding a launch's instance: by the parameters that its tensors give, and then by its sizes.
#include "runtime/compile/chooser.h"
#include "support/basics.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { BUCKET_LISTS = 64, UNKNOWN_BUCKET = 0xFF, SIZES_IN_WORD = 8 };

// Sizes that share a choice. Buckets with the same choice share its instance.
typedef struct Bucket {
    struct Bucket *next;
    Instance *instance;
    uint64_t exponents[MAX_SIZES / SIZES_IN_WORD]; // a byte each
} Bucket;

// The kernel with the parameters that some tensors gave it.
typedef struct Specialisation {
    struct Specialisation *next;
    int64_t key[MAX_OPEN_PARAMETERS]; // each open parameter's size or Elem; -1 where none is given
    Arena *arena;
    Chooser chooser;
    _Atomic(Bucket *) buckets[BUCKET_LISTS]; // by hash
} Specialisation;

typedef struct {
    tilec_kernel *kernel;
    int64_t key[MAX_OPEN_PARAMETERS];
    Specialisation *specialisation;
    int64_t sizes[MAX_SIZES];
    int words;
    uint64_t exponents[MAX_SIZES / SIZES_IN_WORD];
    _Atomic(Bucket *) *list;
    Instance *instance;
} Lookup;

// ---- Parameters

// The first tensor that has a parameter gives it. Binding holds the others to that.
static void read_key(const tilec_kernel *kernel, const Given *given, int64_t *key) {
    for (int i = 0; i < kernel->open_count; i++) key[i] = -1;
    for (int i = 0; i < kernel->sources.count; i++) {
        const ParameterSource *source = &kernel->sources.items[i];
        if (key[source->open] >= 0 || !is_given(given, source->argument)) continue;
        const Tensor *tensor = &given->tensors[source->argument];
        key[source->open] = source->axis < 0 ? tensor->elem : tensor->shape[source->axis];
    }
}

static Defines defines_from_key(const tilec_kernel *kernel, Arena *arena, const int64_t *key) {
    Defines defines = defines_copy(arena, &kernel->defines);
    for (int i = 0; i < kernel->sources.count; i++) {
        const ParameterSource *source = &kernel->sources.items[i];
        const char *name = kernel->outline->parameters.items[source->parameter].name;
        int64_t value = key[source->open];
        if (value < 0 || is_defined(&defines, name)) continue;
        const char *text =
            source->axis < 0 ? elem_name((Elem)value) : arena_printf(arena, "%" PRId64, value);
        PUSH(arena, defines, ((Define){name, text}));
    }
    return defines;
}

static tilec_error *with_read_parameters(tilec_error *error, const tilec_kernel *kernel,
                                         const Defines *defines) {
    for (int i = 0; i < defines->count; i++)
        if (!is_defined(&kernel->defines, defines->items[i].name))
            error = error_append(error, "note: %s = %s was read from the tensors\n",
                                 defines->items[i].name, defines->items[i].value);
    return error;
}

static tilec_error *start_chooser(Arena *arena, void *context) {
    const Lookup *lookup = context;
    Defines defines = defines_from_key(lookup->kernel, arena, lookup->key);
    tilec_error *error =
        chooser_start(&lookup->specialisation->chooser, lookup->kernel, arena, &defines);
    return error ? with_read_parameters(error, lookup->kernel, &defines) : NULL;
}

static inline bool find_specialisation(Lookup *lookup) {
    size_t bytes = (size_t)lookup->kernel->open_count * sizeof *lookup->key;
    Specialisation *found =
        atomic_load_explicit(&lookup->kernel->specialisations, memory_order_acquire);
    while (found && memcmp(found->key, lookup->key, bytes) != 0) found = found->next;
    return (lookup->specialisation = found);
}

static tilec_error *add_specialisation(Lookup *lookup) {
    if (find_specialisation(lookup)) return NULL;
    Specialisation *added = lookup->specialisation = calloc(1, sizeof *added);
    if (!added) return error_out_of_memory();
    memcpy(added->key, lookup->key, (size_t)lookup->kernel->open_count * sizeof *lookup->key);
    added->arena = arena_new();
    tilec_error *error = error_guard(added->arena, start_chooser, lookup);
    if (error) {
        arena_free(added->arena);
        free(added);
        return error;
    }
    added->next = lookup->kernel->specialisations;
    lookup->kernel->specialisations = added;
    return NULL;
}

// ---- Sizes

static inline void read_bucket(Lookup *lookup, const Given *given) {
    const Chooser *chooser = &lookup->specialisation->chooser;
    int count = chooser->by_size ? chooser->reader.count : 0;
    if (count) size_reader_read(&chooser->reader, given, lookup->sizes);
    unsigned hash = 0;
    lookup->words = 0;
    for (int i = 0; i < count;) {
        uint64_t word = 0;
        for (int end = min_int(i + SIZES_IN_WORD, count); i < end; i++) {
            int64_t size = lookup->sizes[i];
            unsigned exponent = size == UNKNOWN_SIZE ? UNKNOWN_BUCKET : (unsigned)size_bucket(size);
            word = word << 8 | exponent;
            hash = 13 * hash + exponent;
        }
        lookup->exponents[lookup->words++] = word;
    }
    lookup->list = &lookup->specialisation->buckets[hash % BUCKET_LISTS];
}

// For a word or two, calling memcmp takes longer than comparing.
static bool is_its_bucket(const Lookup *lookup, const Bucket *bucket) {
    for (int i = 0; i < lookup->words; i++)
        if (bucket->exponents[i] != lookup->exponents[i]) return false;
    return true;
}

static inline bool find_bucket(Lookup *lookup) {
    const Bucket *found = atomic_load_explicit(lookup->list, memory_order_acquire);
    while (found && !is_its_bucket(lookup, found)) found = found->next;
    if (found) lookup->instance = found->instance;
    return found;
}

static bool same_config(const Config *a, const Config *b) {
    bool same = a->defines.count == b->defines.count &&
                memcmp(&a->restraint, &b->restraint, sizeof a->restraint) == 0;
    for (int i = 0; same && i < a->defines.count; i++)
        same = strcmp(a->defines.items[i].name, b->defines.items[i].name) == 0 &&
               strcmp(a->defines.items[i].value, b->defines.items[i].value) == 0;
    return same;
}

static tilec_error *settle_instance(Arena *arena, void *context) {
    Lookup *lookup = context;
    tilec_kernel *kernel = lookup->kernel;
    Config config;
    TRY(chooser_configure(&lookup->specialisation->chooser, kernel, arena, lookup->sizes,
                          1 << VARIANT_FAST, &config));
    for (lookup->instance = kernel->instances; lookup->instance;
         lookup->instance = lookup->instance->next)
        if (same_config(&lookup->instance->config, &config)) return NULL;
    TRY(instance_create(kernel, &config, &lookup->instance));
    lookup->instance->next = kernel->instances;
    kernel->instances = lookup->instance;
    return NULL;
}

static tilec_error *add_bucket(Lookup *lookup) {
    if (find_bucket(lookup)) return NULL;
    tilec_error *error = error_guard_briefly(settle_instance, lookup);
    if (error)
        return with_read_parameters(error, lookup->kernel,
                                    &lookup->specialisation->chooser.defines);
    Bucket *added = malloc(sizeof *added);
    if (!added) return error_out_of_memory();
    *added = (Bucket){.next = *lookup->list, .instance = lookup->instance};
    memcpy(added->exponents, lookup->exponents, (size_t)lookup->words * sizeof(uint64_t));
    *lookup->list = added;
    return NULL;
}

// ---- Both

static tilec_error *under_lock(tilec_error *(*add)(Lookup *), Lookup *lookup) {
    lock_take(&lookup->kernel->adding);
    device_tell_watcher(lookup->kernel->device, false);
    tilec_error *error = add(lookup);
    device_tell_watcher(lookup->kernel->device, true);
    lock_release(&lookup->kernel->adding);
    return error;
}

Instance *kernel_find_instance(tilec_kernel *kernel, const Given *given) {
    Lookup lookup;
    lookup.kernel = kernel;
    read_key(kernel, given, lookup.key);
    if (!find_specialisation(&lookup)) return NULL;
    read_bucket(&lookup, given);
    return find_bucket(&lookup) ? lookup.instance : NULL;
}

tilec_error *kernel_instance(tilec_kernel *kernel, const Given *given, Instance **instance) {
    Lookup lookup;
    lookup.kernel = kernel;
    read_key(kernel, given, lookup.key);
    if (!find_specialisation(&lookup)) TRY(under_lock(add_specialisation, &lookup));
    read_bucket(&lookup, given);
    if (!find_bucket(&lookup)) TRY(under_lock(add_bucket, &lookup));
    *instance = lookup.instance;
    return NULL;
}

void kernel_free_instances(tilec_kernel *kernel) {
    for (Instance *instance = kernel->instances, *next; instance; instance = next) {
        next = instance->next;
        instance_free(kernel->device, instance);
    }
    for (Specialisation *each = kernel->specialisations, *next; each; each = next) {
        next = each->next;
        for (int i = 0; i < BUCKET_LISTS; i++)
            for (Bucket *bucket = each->buckets[i], *after; bucket; bucket = after) {
                after = bucket->next;
                free(bucket);
            }
        arena_free(each->arena);
        free(each);
    }
}
