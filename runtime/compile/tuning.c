#include "runtime/compile/tuning.h"

#include "runtime/launch/sizes.h"
#include "support/encoding.h"
#include "support/files.h"

#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_FILE = 1 << 24 };

#define REFUSE(format, ...) error_new(TILEC_ERROR_ARGUMENT, "%s: " format, path, ##__VA_ARGS__)

static const char *path_beside(Arena *arena, const char *program, const char *kind) {
    const char *dot = strrchr(program, '.');
    size_t stem = dot && strcmp(dot, ".tile") == 0 ? (size_t)(dot - program) : strlen(program);
    return arena_printf(arena, "%.*s.%s.json", (int)stem, program, kind);
}

const char *tuning_path_beside(Arena *arena, const char *program) {
    return path_beside(arena, program, "tuning");
}

const char *defaults_path_beside(Arena *arena, const char *program) {
    return path_beside(arena, program, "defaults");
}

typedef struct {
    const char *kernel, *target;
    int fast_math, cu_mode;
    json_t *parameters, *choices;
} Result;

static bool unpack_result(json_t *entry, Result *result) {
    return json_unpack(entry, "{ss ss sb sb so so}", "kernel", &result->kernel, "target",
                       &result->target, "fast_math", &result->fast_math, "cu_mode",
                       &result->cu_mode, "parameters", &result->parameters, "choices",
                       &result->choices) == 0;
}

// Version 1 has them as text, for people.
static bool has_valid_sizes(json_t *entry) {
    const char *name;
    json_t *sizes = json_object_get(entry, "sizes"), *value;
    json_object_foreach(sizes, name, value) {
        if (!json_is_integer(value) || json_integer_value(value) < 0) return false;
    }
    return true;
}

static tilec_error *check_contents(const char *path, const json_t *root) {
    const json_t *results = json_object_get(root, "results");
    json_int_t version = json_integer_value(json_object_get(root, "version"));
    if (version < 1 || version > TUNING_VERSION)
        return REFUSE("this tilec reads only \"version\": 1 to %d", TUNING_VERSION);
    if (!json_is_array(results)) return REFUSE("\"results\" must be a list");
    for (size_t i = 0; i < json_array_size(results); i++) {
        if (!unpack_result(json_array_get(results, i), &(Result){0}))
            return REFUSE("result %zu needs kernel, target, fast_math, cu_mode, parameters and "
                          "choices",
                          i);
        if (version > 1 && !has_valid_sizes(json_array_get(results, i)))
            return REFUSE("the sizes of result %zu must be whole numbers from 0 on", i);
    }
    return NULL;
}

static tilec_error *parse_results(const char *path, Bytes text, json_t **root) {
    *root = NULL;
    json_error_t why;
    json_t *parsed = json_loadb(text.data, text.size, JSON_REJECT_DUPLICATES, &why);
    if (!parsed)
        return error_new(TILEC_ERROR_ARGUMENT, "%s:%d:%d: %s", path, why.line, why.column,
                         why.text);
    tilec_error *error = check_contents(path, parsed);
    if (error)
        json_decref(parsed);
    else
        *root = parsed;
    return error;
}

// *root stays NULL if there is no such file and it is not `needed`.
static tilec_error *read_file(Arena *arena, const char *path, bool needed, json_t **root) {
    *root = NULL;
    Bytes text;
    if (!file_read(arena, path, LONGEST_FILE, &text))
        return !needed && (errno == ENOENT || errno == ENOTDIR) ? NULL
                                                                : error_from_file("read", path);
    return parse_results(path, decode_text(arena, text), root);
}

// Every parameter's value, so that a default, a -D and a tensor that say the same are the same.
// NULL if the program is refused with these choices.
static json_t *parameter_values(const tilec_kernel *kernel, Arena *arena, const Defines *defines,
                                const Choices *choices) {
    Arena *scratch = arena_child(arena);
    Defines all = defines_with_choices(scratch, kernel, defines, choices);
    Diagnostics diags = {.text.arena = scratch};
    const Kernel *ir =
        frontend_build(scratch, &diags, kernel->program, kernel->outline, all.items, all.count);
    json_t *values = ir ? json_object() : NULL;
    for (int i = 0; ir && i < ir->parameter_values.count; i++)
        json_object_set_new(values, kernel->outline->parameters.items[i].name,
                            json_string(ir->parameter_values.items[i]));
    arena_free(scratch);
    return values;
}

// With `partly`, a set that the kernel has gained since takes its first value.
static bool read_choices(const Sets *sets, const json_t *saved, bool partly, Choices *choices) {
    *choices = (Choices){0};
    for (int i = 0; i < sets->count; i++) {
        const ParameterOutline *set = sets->items[i];
        const char *value = json_string_value(json_object_get(saved, set->name));
        if (sets->shapes_tensor[i] || (partly && !value)) continue;
        if (!value) return false;
        while (strcmp(set->choices.items[choices->at[i]], value) != 0)
            if (++choices->at[i] == set->choices.count) return false;
    }
    return true;
}

// With `partly`, a set that was not searched takes the value that it had: it may have been a plain
// parameter then.
static bool applies(const tilec_kernel *kernel, Arena *arena, const Defines *defines, json_t *entry,
                    bool partly, Choices *choices) {
    Result result;
    Sets sets = open_sets(kernel, defines);
    if (!unpack_result(entry, &result) || strcmp(result.kernel, kernel->outline->name) != 0 ||
        strcmp(result.target, kernel->device->target->name) != 0 ||
        result.fast_math != kernel->fast_math || result.cu_mode != kernel->cu_mode)
        return false;
    bool whole = read_choices(&sets, result.choices, false, choices);
    if (partly ? whole || !read_choices(&sets, result.parameters, true, choices) : !whole)
        return false;
    json_t *values = parameter_values(kernel, arena, defines, choices);
    json_t *saved = json_copy(result.parameters);
    json_object_update_missing(saved, values); // those that the kernel has gained since
    bool same = json_equal(values, saved);
    json_decref(saved);
    json_decref(values);
    return same;
}

static Sizes read_sizes(Arena *arena, json_t *entry) {
    Sizes sizes = {0};
    const char *name;
    json_t *saved = json_object_get(entry, "sizes"), *value;
    json_object_foreach(saved, name, value) {
        PUSH(arena, sizes,
             ((NamedSize){arena_printf(arena, "%s", name), json_integer_value(value)}));
    }
    const char *text = json_string_value(saved); // "M=16 N=64"
    for (const char *equals; text && (equals = strchr(text, '='));) {
        char *end;
        NamedSize size = {arena_strndup(arena, text, (size_t)(equals - text)),
                          strtoll(equals + 1, &end, 10)};
        PUSH(arena, sizes, size);
        text = end + strspn(end, " ");
    }
    return sizes;
}

// In doublings, over the sizes that both have. Without `to`, from sizes that are all 1.
static int distance(const Sizes *from, const Sizes *to) {
    int sum = 0;
    for (int i = 0; i < from->count; i++) {
        const NamedSize *other = to ? sizes_find(to, from->items[i].name) : &(NamedSize){0};
        if (other) sum += abs(size_bucket(from->items[i].value) - size_bucket(other->value));
    }
    return sum;
}

bool tuning_covers(const TuningResult *result, const Sizes *sizes) {
    return result->any_size || distance(&result->sizes, sizes) == 0;
}

static int remoteness(const TuningResult *result, const Sizes *sizes) {
    enum { SHIPPED = 1 << 24 };
    int doublings = distance(&result->sizes, sizes);
    return SHIPPED * result->shipped + (!sizes ? -doublings : result->any_size ? 1 : 2 * doublings);
}

TuningResults tuning_rank(Arena *arena, const TuningResults *results, const Sizes *sizes) {
    TuningResults ranked = {0};
    for (int i = 0; i < results->count; i++) {
        TuningResult next = results->items[i];
        PUSH(arena, ranked, next);
        int at = i;
        for (; at && remoteness(&ranked.items[at - 1], sizes) > remoteness(&next, sizes); at--)
            ranked.items[at] = ranked.items[at - 1];
        ranked.items[at] = next;
    }
    return ranked;
}

// A file may serve several programs, but one with nothing for this program is likely a mistake.
static tilec_error *check_kernel_names(const tilec_kernel *kernel, Arena *arena, const char *path,
                                       const json_t *results) {
    const char *name = NULL;
    Diagnostics ignored = {.text.arena = arena};
    for (size_t i = 0; i < json_array_size(results); i++) {
        name = json_string_value(json_object_get(json_array_get(results, i), "kernel"));
        if (program_find_kernel(kernel->program, &ignored, name)) return NULL;
    }
    return name ? REFUSE("it has results for '%s', but for no kernel of this program", name) : NULL;
}

// The latest first.
static void add_results(const tilec_kernel *kernel, Arena *arena, bool shipped,
                        const Defines *defines, TuningResults *found) {
    const char *path = shipped ? kernel->defaults_path : kernel->tuning_path;
    if (!path) return;
    json_t *root;
    bool bundled = shipped && kernel->defaults.data, needed = !shipped && kernel->tuning_named;
    tilec_error *error = bundled ? parse_results(path, kernel->defaults, &root)
                                 : read_file(arena, path, needed, &root);
    const json_t *results = json_object_get(root, "results");
    if (!error) error = check_kernel_names(kernel, arena, path, results);
    if (error) {
        const char *cause = tilec_error_message(error) + strlen("error: ");
        const char *warning = arena_printf(arena, "warning: tuned choices are not used: %s", cause);
        device_report(kernel->device, TILEC_REPORT_WARNING, warning);
        tilec_error_free(error);
    }
    int before = found->count;
    for (int partly = 0; partly <= 1 && found->count == before; partly++)
        for (size_t i = json_array_size(results); i--;) {
            json_t *entry = json_array_get(results, i);
            TuningResult result = {.any_size = !json_is_object(json_object_get(entry, "sizes")),
                                   .shipped = shipped};
            if (!applies(kernel, arena, defines, entry, partly, &result.choices)) continue;
            result.sizes = read_sizes(arena, entry);
            PUSH(arena, *found, result);
        }
    json_decref(root);
}

TuningResults tuning_read(const tilec_kernel *kernel, Arena *arena, const Defines *defines) {
    TuningResults found = {0};
    add_results(kernel, arena, false, defines, &found);
    add_results(kernel, arena, true, defines, &found);
    return found;
}

tilec_error *tuning_check_file(Arena *arena, const char *path) {
    json_t *root;
    TRY(read_file(arena, path, false, &root));
    json_decref(root);
    return path_allows(path_folder(arena, path), TO_WRITE) ? NULL : error_from_file("write", path);
}

static json_t *describe(const tilec_kernel *kernel, Arena *arena, const Defines *defines,
                        const Tuned *tuned) {
    Sets sets = open_sets(kernel, defines);
    json_t *choices = json_object();
    for (int i = 0; i < sets.count; i++)
        json_object_set_new(choices, sets.items[i]->name,
                            json_string(sets.items[i]->choices.items[tuned->choices.at[i]]));
    json_t *sizes = json_object();
    for (int i = 0; i < tuned->sizes.count; i++)
        json_object_set_new(sizes, tuned->sizes.items[i].name,
                            json_integer(tuned->sizes.items[i].value));
    return json_pack("{ss ss sb sb so so so sf ss}", "kernel", kernel->outline->name, "target",
                     kernel->device->target->name, "fast_math", kernel->fast_math, "cu_mode",
                     kernel->cu_mode, "parameters",
                     parameter_values(kernel, arena, defines, &tuned->choices), "choices", choices,
                     "sizes", sizes, "seconds", tuned->seconds, "timing",
                     tuned->measured ? "measured" : "modelled");
}

static tilec_error *rewrite(const tilec_kernel *kernel, Arena *arena, const char *path,
                            const Defines *defines, const Tuned *tuned) {
    json_t *root;
    TRY(read_file(arena, path, false, &root));
    if (!root) root = json_pack("{si s[]}", "version", TUNING_VERSION, "results");
    json_t *results = json_object_get(root, "results");
    for (size_t i = json_array_size(results); i--;) {
        json_t *entry = json_array_get(results, i);
        Sizes sizes = read_sizes(arena, entry);
        if (distance(&sizes, &tuned->sizes) == 0 &&
            applies(kernel, arena, defines, entry, false, &(Choices){0}))
            json_array_remove(results, i);
    }
    bool added = json_object_set_new(root, "version", json_integer(TUNING_VERSION)) == 0 &&
                 json_array_append_new(results, describe(kernel, arena, defines, tuned)) == 0;
    char *text = added ? json_dumps(root, JSON_INDENT(1) | JSON_REAL_PRECISION(4)) : NULL;
    json_decref(root);
    if (!text) return error_out_of_memory();
    bool saved = file_replace(path, (Bytes[]){{text, strlen(text)}, {"\n", 1}}, 2);
    tilec_error *error = saved ? NULL : error_from_file("write", path);
    free(text);
    return error;
}

// The lock keeps two tunings that end together from losing one's result. It is on the folder,
// since the file is replaced.
tilec_error *tuning_save(const tilec_kernel *kernel, Arena *arena, const char *path,
                         const Defines *defines, const Tuned *tuned) {
    FolderLock lock = folder_lock(path_folder(arena, path));
    tilec_error *error = rewrite(kernel, arena, path, defines, tuned);
    folder_unlock(lock);
    return error;
}
