// Reading a program and its options.
#include "runtime/kernel.h"

#include "passes/passes.h"
#include "runtime/compile/chooser.h"
#include "support/encoding.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    tilec_kernel *kernel;
    const char *path, *source; // without a source, the path is read
    const tilec_file *bundle;  // if not NULL, the path and its imports are read from here
    const char *const *options;
    const char *kernel_name;
    VEC(const char *) import_dirs, function_files;
} Opening;

static tilec_error *add_define(tilec_kernel *kernel, const char *text) {
    const char *equals = strchr(text, '=');
    if (!equals || equals == text || !equals[1])
        return error_new(TILEC_ERROR_USAGE, "-D takes NAME=VALUE, not '%s'", text);
    Define define = {arena_strndup(kernel->arena, text, (size_t)(equals - text)), equals + 1};
    PUSH(kernel->arena, kernel->defines, define);
    return NULL;
}

static tilec_error *add_size(tilec_kernel *kernel, const char *text) {
    const char *equals = strchr(text, '=');
    uint64_t value;
    if (!equals || equals == text || !parse_count(equals + 1, INT32_MAX, &value))
        return error_new(TILEC_ERROR_USAGE,
                         "a size is given as NAME=NUMBER, from 0 to %d, and not as '%s'", INT32_MAX,
                         text);
    NamedSize size = {arena_strndup(kernel->arena, text, (size_t)(equals - text)), (int64_t)value};
    PUSH(kernel->arena, kernel->sizes, size);
    return NULL;
}

static tilec_error *set_dump(tilec_kernel *kernel, const char *name) {
    int pass = pass_named(name);
    kernel->dump_after = pass < 0 ? name : pass_name(pass);
    if (pass >= 0 || strcmp(name, "frontend") == 0 || strcmp(name, "all") == 0) return NULL;
    tilec_error *error = error_new(TILEC_ERROR_USAGE, "there is no pass '%s'", name);
    error = error_append(error, "help: --dump-after takes all, frontend");
    for (int i = 0; i < pass_count(); i++) error = error_append(error, ", %s", pass_name(i));
    return error_append(error, "\n");
}

static tilec_error *apply_option(Opening *opening, const char *option) {
    tilec_kernel *kernel = opening->kernel;
    const char *value;
    if ((value = option_value(option, "-D"))) return add_define(kernel, value);
    if ((value = option_value(option, "--size="))) return add_size(kernel, value);
    if ((value = option_value(option, "--dump-after="))) return set_dump(kernel, value);
    if ((value = option_value(option, "--kernel="))) {
        opening->kernel_name = value;
    } else if ((value = option_value(option, "--import-dir="))) {
        PUSH(kernel->arena, opening->import_dirs, value);
    } else if ((value = option_value(option, "--functions=")) && *value) {
        PUSH(kernel->arena, opening->function_files, value);
    } else if ((value = option_value(option, "--record=")) && *value) {
        kernel->record_folder = value;
    } else if ((value = option_value(option, "--variant="))) {
        bool fast = strcmp(value, "fast") == 0;
        if (!fast && strcmp(value, "general") != 0)
            return error_new(TILEC_ERROR_USAGE, "--variant takes fast or general, not '%s'", value);
        kernel->variants = 1U << (fast ? VARIANT_FAST : VARIANT_GENERAL);
    } else if (strcmp(option, "--fast-math") == 0) {
        kernel->fast_math = true;
    } else if (strcmp(option, "--cu-mode") == 0 || strcmp(option, "--wgp-mode") == 0) {
        const Target *target = kernel->device->target;
        if (target_platform(target) != PLATFORM_HIP)
            return error_new(TILEC_ERROR_USAGE, "%s has no %s", target->name, option);
        kernel->cu_mode = strcmp(option, "--cu-mode") == 0;
        kernel->wgp_mode = !kernel->cu_mode;
    } else if (strcmp(option, "-g") == 0 || strcmp(option, "--debug") == 0) {
        kernel->debug = true;
    } else if (strcmp(option, "--save-temps") == 0) {
        kernel->temps_folder = ".";
    } else if ((value = option_value(option, "--save-temps=")) && *value) {
        kernel->temps_folder = value;
    } else if ((value = option_value(option, "--tuning=")) && *value) {
        kernel->tuning_path = value;
        kernel->tuning_named = true;
    } else {
        return error_new(TILEC_ERROR_USAGE, "compiling has no option '%s'", option);
    }
    return NULL;
}

static void find_sources(tilec_kernel *kernel, int parameter) {
    int before = kernel->sources.count;
    for (int i = 0; i < kernel->outline->arguments.count; i++) {
        const ArgumentOutline *argument = &kernel->outline->arguments.items[i];
        for (int axis = -1; argument->is_tensor && axis < argument->rank; axis++)
            if (parameter == (axis < 0 ? argument->type_parameter : argument->size_parameter[axis]))
                PUSH(kernel->arena, kernel->sources,
                     ((ParameterSource){kernel->open_count, parameter, i, axis}));
    }
    kernel->open_count += kernel->sources.count > before;
}

// Tensors may yet change the parameters, and with them whether the program is right. So with
// defines, the defaults of the open parameters are not held against it.
static bool can_check_now(const tilec_kernel *kernel) {
    if (kernel->open_count == 0 || kernel->defines.count == 0) return true;
    for (int i = 0; i < kernel->defines.count; i++) {
        bool known = false;
        for (int p = 0; p < kernel->outline->parameters.count; p++)
            known |=
                !strcmp(kernel->outline->parameters.items[p].name, kernel->defines.items[i].name);
        if (!known) return true;
    }
    return false;
}

static tilec_error *check_program(const tilec_kernel *kernel) {
    Arena *scratch = arena_child(kernel->arena);
    Diagnostics diags = {.text.arena = scratch};
    tilec_error *error = NULL;
    if (!frontend_build(scratch, &diags, kernel->program, kernel->outline, kernel->defines.items,
                        kernel->defines.count))
        error = error_from_diagnostics(&diags);
    // Another choice from a set may compile where the first does not.
    if (error && open_sets(kernel, &kernel->defines).count) {
        tilec_error_free(error);
        error = chooser_start(NEW(scratch, Chooser), kernel, scratch, &kernel->defines);
    }
    arena_free(scratch);
    return error;
}

static const Source *take_bundle(Arena *arena, const Opening *opening) {
    VEC(Source) files = {0};
    for (const tilec_file *file = opening->bundle; file->path; file++)
        PUSH(arena, files, ((Source){file->path, file->size ? file->bytes : "", file->size}));
    PUSH(arena, files, (Source){0});
    const char *path = defaults_path_beside(arena, opening->path);
    const Source *defaults = bundle_find(files.items, path);
    if (defaults) {
        opening->kernel->defaults_path = path;
        opening->kernel->defaults = decode_text(arena, (Bytes){defaults->text, defaults->length});
    }
    return files.items;
}

static tilec_error *read_program(Arena *arena, void *context) {
    Opening *opening = context;
    tilec_kernel *kernel = opening->kernel;
    for (const char *const *option = opening->options; option && *option; option++)
        TRY(apply_option(opening, arena_printf(arena, "%s", *option)));
    PUSH(arena, opening->import_dirs, tilec_library_dir());
    PUSH(arena, opening->import_dirs, NULL);
    if (!opening->source && !opening->bundle) {
        if (!kernel->tuning_path) kernel->tuning_path = tuning_path_beside(arena, opening->path);
        kernel->defaults_path = defaults_path_beside(arena, opening->path);
    }

    Diagnostics diags = {.text.arena = arena};
    PUSH(arena, opening->function_files, NULL);
    ProgramInput input = {.path = opening->path,
                          .bytes = opening->source,
                          .length = opening->source ? strlen(opening->source) : 0,
                          .library_dir = tilec_library_dir(),
                          .import_dirs = opening->bundle ? NULL : opening->import_dirs.items,
                          .function_files = opening->function_files.items,
                          .bundle = opening->bundle ? take_bundle(arena, opening) : NULL};
    kernel->program = frontend_load(arena, &diags, &input);
    if (kernel->program)
        kernel->outline = program_find_kernel(kernel->program, &diags, opening->kernel_name);
    if (!kernel->outline) return error_from_diagnostics(&diags);
    device_report(kernel->device, TILEC_REPORT_WARNING, text_string(&diags.text));

    const KernelOutline *outline = kernel->outline = frontend_outline(
        arena, kernel->program, kernel->outline, kernel->defines.items, kernel->defines.count);
    if (outline->arguments.count > MAX_ARGUMENTS)
        return error_new(TILEC_ERROR_PROGRAM, "'%s' has %d arguments, and the limit is %d",
                         outline->name, outline->arguments.count, MAX_ARGUMENTS);
    // Parameters are read from tensors before any `if` is known, so a name must settle its tensor.
    for (int i = 0; i < outline->arguments.count; i++)
        if (kernel_find_argument(kernel, outline->arguments.items[i].name) != i)
            return error_new(TILEC_ERROR_PROGRAM,
                             "'%s' has two arguments named '%s'\nhelp: give each its own name, "
                             "even if only one exists at a time",
                             outline->name, outline->arguments.items[i].name);
    for (int i = 0; i < outline->parameters.count; i++)
        if (!is_defined(&kernel->defines, outline->parameters.items[i].name))
            find_sources(kernel, i);
    if (kernel->open_count > MAX_OPEN_PARAMETERS)
        return error_new(TILEC_ERROR_PROGRAM,
                         "'%s' reads %d parameters from its tensors, and the limit is %d",
                         outline->name, kernel->open_count, MAX_OPEN_PARAMETERS);
    return can_check_now(kernel) ? check_program(kernel) : NULL;
}

static tilec_error *open_kernel(tilec_device *device, Opening opening, tilec_kernel **out) {
    tilec_kernel *kernel = opening.kernel = calloc(1, sizeof *kernel);
    if (!kernel) return error_out_of_memory();
    kernel->device = device;
    kernel->variants = BOTH_VARIANTS;
    kernel->arena = arena_new();
    tilec_error *error = error_guard(kernel->arena, read_program, &opening);
    if (error)
        tilec_kernel_free(kernel);
    else
        *out = kernel;
    return error;
}

tilec_error *tilec_compile_file(tilec_device *device, const char *path, const char *const *options,
                                tilec_kernel **kernel) {
    if (kernel) *kernel = NULL;
    if (!device || !path || !kernel) return error_null_argument(__func__);
    return open_kernel(device, (Opening){.path = path, .options = options}, kernel);
}

tilec_error *tilec_compile_string(tilec_device *device, const char *source,
                                  const char *const *options, tilec_kernel **kernel) {
    if (kernel) *kernel = NULL;
    if (!device || !source || !kernel) return error_null_argument(__func__);
    return open_kernel(device, (Opening){.path = "<string>", .source = source, .options = options},
                       kernel);
}

tilec_error *tilec_compile_bundle(tilec_device *device, const tilec_file *files, const char *path,
                                  const char *const *options, tilec_kernel **kernel) {
    if (kernel) *kernel = NULL;
    if (!device || !files || !path || !kernel) return error_null_argument(__func__);
    for (const tilec_file *file = files; file->path; file++)
        if (file->size && !file->bytes) return error_null_argument(__func__);
    return open_kernel(device, (Opening){.path = path, .bundle = files, .options = options},
                       kernel);
}

tilec_error *tilec_kernel_copy(const tilec_kernel *kernel, tilec_device *device,
                               tilec_kernel **out) {
    if (out) *out = NULL;
    if (!kernel || !device || !out) return error_null_argument(__func__);
    tilec_kernel *copy = calloc(1, sizeof *copy);
    if (!copy) return error_out_of_memory();
    memcpy(copy, kernel, offsetof(tilec_kernel, adding));
    copy->device = device;
    copy->arena = NULL; // all that is in it never changes, and stays the original's
    *out = copy;
    return NULL;
}

void tilec_kernel_free(tilec_kernel *kernel) {
    if (!kernel) return;
    kernel_free_instances(kernel);
    arena_free(kernel->arena);
    free(kernel);
}
