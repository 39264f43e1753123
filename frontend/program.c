// Reading a file with its imports.
#include "frontend/limits.h"
#include "frontend/source.h"
#include "frontend/suggest.h"
#include "frontend/syntax.h"
#include "support/os.h"

#include <string.h>

typedef struct {
    uint64_t volume, number;
    bool is_open; // its imports are being read
} File;

typedef struct {
    Arena *arena;
    Diagnostics *diags;
    const ProgramInput *input;
    Program *program;
    VEC(File *) files;
    size_t bytes;
    VEC(const KernelSyntax *) kernels; // of every file so far
} Loader;

static bool load(Loader *loader, const Source *source, int depth);

static File *note_file(Loader *loader, const FileStatus *status) {
    File *file = NEW(loader->arena, File);
    *file = (File){status->volume, status->number, true};
    PUSH(loader->arena, loader->files, file);
    return file;
}

const Source *bundle_find(const Source *bundle, const char *path) {
    for (const Source *file = bundle; file->path; file++)
        if (strcmp(file->path, path) == 0) return file;
    return NULL;
}

// A bundled file's place in the bundle serves as its number.
static bool file_exists(const Loader *loader, const char *path, FileStatus *status) {
    if (!loader->input->bundle) return path_status(path, status);
    const Source *file = bundle_find(loader->input->bundle, path);
    *status = (FileStatus){.is_regular = true, .number = file ? file - loader->input->bundle : 0};
    return file != NULL;
}

static const Source *read_source(const Loader *loader, Span where, const char *path) {
    if (!loader->input->bundle) return source_read(loader->arena, loader->diags, where, path);
    const Source *file = bundle_find(loader->input->bundle, path);
    return source_decode(loader->arena, loader->diags, where, path, file->text, file->length);
}

static const char *find_import(Loader *loader, const Expr *import, FileStatus *status) {
    const char *importer = import->span.source ? import->span.source->path : "";
    const char *slash = strrchr(importer, '/');
    bool is_absolute = import->text[0] == '/';
    int folder = slash && !is_absolute ? (int)(slash + 1 - importer) : 0;
    const char *path = arena_printf(loader->arena, "%.*s%s", folder, importer, import->text);
    for (const char *const *dir = loader->input->import_dirs; !file_exists(loader, path, status);
         dir++) {
        if (is_absolute || !dir || !*dir) return NULL;
        path = arena_printf(loader->arena, "%s/%s", *dir, import->text);
    }
    return path;
}

bool is_in_library(const Program *program, Span span) {
    const char *library = program->library_prefix;
    return library && span.source && strncmp(span.source->path, library, strlen(library)) == 0;
}

static bool load_import(Loader *loader, const Expr *import, int depth) {
    Diagnostics *diags = loader->diags;
    FileStatus status;
    const char *path = find_import(loader, import, &status);
    if (!path) return diag_error(diags, import->span, "cannot find '%s' to import", import->text);
    if (!status.is_regular)
        return diag_error(diags, import->span, "cannot import '%s': it is not a file", path);
    for (int i = 0; i < loader->files.count; i++) {
        const File *file = loader->files.items[i];
        if (file->volume != status.volume || file->number != status.number) continue;
        return !file->is_open ||
               diag_error(diags, import->span, "'%s' imports itself through this cycle", path);
    }
    if (depth > MAX_IMPORT_DEPTH)
        return diag_error(diags, import->span, "imports nest deeper than the limit of %d",
                          MAX_IMPORT_DEPTH);
    if (loader->program->sources.count == MAX_SOURCE_FILES)
        return diag_error(diags, import->span, "over the limit of %d files", MAX_SOURCE_FILES);
    const Source *source = read_source(loader, import->span, path);
    if (!source) return false;
    if (loader->bytes + source->length > MAX_SOURCE_BYTES)
        return diag_error(diags, import->span,
                          "with this import the program is over the limit of 1 MiB of source");
    File *file = note_file(loader, &status);
    bool loaded = load(loader, source, depth);
    file->is_open = false;
    return loaded;
}

static bool load(Loader *loader, const Source *source, int depth) {
    Arena *arena = loader->arena;
    Program *program = loader->program;
    PUSH(arena, program->sources, source);
    loader->bytes += source->length;
    Parser parser = {.arena = arena, .diags = loader->diags, .program = program, .source = source};
    if (!parser_parse(&parser)) return false;
    for (int i = 0; i < parser.imports.count; i++)
        if (!load_import(loader, parser.imports.items[i], depth + 1)) return false;
    for (int i = 0; i < parser.constants.count; i++)
        PUSH(arena, program->constants, parser.constants.items[i]);
    for (int i = 0; i < parser.kernels.count; i++) {
        KernelSyntax *kernel = parser.kernels.items[i];
        if (kernel->base && !derive_kernel(arena, loader->diags, kernel, loader->kernels.items,
                                           loader->kernels.count))
            return false;
        PUSH(arena, loader->kernels, kernel);
        if (depth == 0) PUSH(arena, program->kernels, kernel);
    }
    return true;
}

static bool define_once(Loader *loader, Span *defined, const Symbol *symbol, Span span) {
    Span *place = &defined[2 * symbol->id + is_in_library(loader->program, span)], first = *place;
    *place = span;
    if (!first.source) return true;
    diag_error(loader->diags, span, "'%s' is defined twice", symbol->text);
    diag_note(loader->diags, first, "the other definition is here");
    return false;
}

// Functions and constants share their names across all of a program's own files, and across all of
// the library's. Kernels have names of their own.
static bool check_names(Loader *loader) {
    const Program *program = loader->program;
    Span *defined = NEW_ARRAY(loader->arena, Span, 2 * program->symbols.count);
    for (int i = 0; i < program->functions.count; i++) {
        const Function *function = program->functions.items[i];
        if (!define_once(loader, defined, function->symbol, function->span)) return false;
    }
    for (int i = 0; i < program->constants.count; i++)
        for (const Expr *name = program->constants.items[i]->targets; name; name = name->next)
            if (!define_once(loader, defined, name->symbol, name->span)) return false;
    memset(defined, 0, 2 * (size_t)program->symbols.count * sizeof *defined);
    for (int i = 0; i < program->kernels.count; i++) {
        const KernelSyntax *kernel = program->kernels.items[i];
        if (!define_once(loader, defined, kernel->symbol, kernel->span)) return false;
    }
    return true;
}

static const Source *read_program(const Loader *loader) {
    const ProgramInput *input = loader->input;
    if (input->bytes)
        return source_decode(loader->arena, loader->diags, (Span){0}, input->path, input->bytes,
                             input->length);
    if (!input->bundle || bundle_find(input->bundle, input->path))
        return read_source(loader, (Span){0}, input->path);
    diag_error(loader->diags, (Span){0}, "cannot find '%s'", input->path);
    return NULL;
}

const Program *frontend_load(Arena *arena, Diagnostics *diags, const ProgramInput *input) {
    Program *program = NEW(arena, Program);
    if (input->library_dir)
        program->library_prefix = arena_printf(arena, "%s/", input->library_dir);
    Loader loader = {.arena = arena, .diags = diags, .input = input, .program = program};
    const Source *source = read_program(&loader);
    if (!source) return NULL;
    FileStatus status;
    File *file = file_exists(&loader, source->path, &status) ? note_file(&loader, &status) : NULL;
    if (!load(&loader, source, 0)) return NULL;
    if (file) file->is_open = false;
    for (const char *const *path = input->function_files; path && *path; path++)
        if (!load_import(&loader, &(Expr){.text = *path}, 1)) return NULL;
    if (!check_names(&loader)) return NULL;
    for (int i = 0; i < program->kernels.count; i++)
        outline_kernel(arena, program->kernels.items[i], NULL);
    return program;
}

const Program *frontend_parse(Arena *arena, Diagnostics *diags, const char *path, const char *bytes,
                              size_t length, const char *const *import_dirs) {
    ProgramInput input = {
        .path = path, .bytes = bytes, .length = length, .import_dirs = import_dirs};
    return frontend_load(arena, diags, &input);
}

int program_source_count(const Program *program) {
    return program->sources.count;
}

const Source *program_source(const Program *program, int index) {
    return program->sources.items[index];
}

int program_kernel_count(const Program *program) {
    return program->kernels.count;
}

const KernelOutline *program_kernel(const Program *program, int index) {
    return &program->kernels.items[index]->outline;
}

const KernelOutline *program_find_kernel(const Program *program, Diagnostics *diags,
                                         const char *name) {
    int count = program->kernels.count;
    if (!name && count == 1) return program_kernel(program, 0);
    Text names = {.arena = diags->text.arena};
    Suggestion suggestion = {.wanted = name ? name : ""};
    for (int i = 0; i < count; i++) {
        const KernelOutline *kernel = program_kernel(program, i);
        if (name && strcmp(kernel->name, name) == 0) return kernel;
        text_printf(&names, "%s%s", i ? ", " : "", kernel->name);
        suggestion_consider(&suggestion, kernel->name);
    }
    const char *path = program_source(program, 0)->path;
    if (count == 0)
        diag_error(diags, (Span){0}, "'%s' has no kernel", path);
    else if (name)
        diag_error(diags, (Span){0}, "'%s' has no kernel '%s'; it has %s", path, name,
                   text_string(&names));
    else
        diag_error(diags, (Span){0}, "'%s' has %d kernels; choose one with --kernel: %s", path,
                   count, text_string(&names));
    suggestion_offer(&suggestion, diags);
    return NULL;
}
