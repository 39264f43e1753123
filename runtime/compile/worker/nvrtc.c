#include "runtime/compile/worker/nvrtc.h"

#include "runtime/compile/worker/protocol.h"
#include "runtime/compile/worker/worker.h"

#define ENTRY_POINTS(X)                                                                            \
    X(Version, int *, int *)                                                                       \
    X(CreateProgram, void **, const char *, const char *, int, const char **, const char **)       \
    X(CompileProgram, void *, int, const char **)                                                  \
    X(GetProgramLogSize, void *, size_t *)                                                         \
    X(GetProgramLog, void *, char *)                                                               \
    X(GetPTXSize, void *, size_t *)                                                                \
    X(GetPTX, void *, char *)                                                                      \
    X(GetCUBINSize, void *, size_t *)                                                              \
    X(GetCUBIN, void *, char *)

// The process ends after one action, so no program is released.
struct Nvrtc {
    Arena *arena;
    const char *architecture; // "90a"
    int major, minor;
#define DECLARE(name, ...) int (*(name))(__VA_ARGS__);
    ENTRY_POINTS(DECLARE)
#undef DECLARE
};

static bool is_at_least(const Nvrtc *nvrtc, int major, int minor) {
    return nvrtc->major > major || (nvrtc->major == major && nvrtc->minor >= minor);
}

// NVRTC asks the loader for this library by name, which fails outside the loader's own folders.
static void load_builtins(const Nvrtc *nvrtc) {
    const char *library = dynlib_holding(nvrtc->Version);
    if (!library) return;
    dynlib_open(arena_printf(nvrtc->arena, "%s/libnvrtc-builtins.so.%s",
                             path_folder(nvrtc->arena, library), nvrtc_version(nvrtc)));
}

Nvrtc *nvrtc_open(Arena *arena, const char *path, const char *chip) {
    void *library = worker_library(path);
    Nvrtc *nvrtc = NEW(arena, Nvrtc);
    nvrtc->arena = arena;
    nvrtc->architecture = chip + strlen("sm_");
#define LOAD(name, ...) nvrtc->name = worker_entry_point(library, "nvrtc" #name);
    ENTRY_POINTS(LOAD)
#undef LOAD
    // The generated code needs __builtin_bit_cast, and fp8 products.
    if (nvrtc->Version(&nvrtc->major, &nvrtc->minor) || !is_at_least(nvrtc, 12, 4))
        worker_fail("it is NVRTC %s", nvrtc_version(nvrtc));
    load_builtins(nvrtc);
    return nvrtc;
}

const char *nvrtc_version(const Nvrtc *nvrtc) {
    return arena_printf(nvrtc->arena, "%d.%d", nvrtc->major, nvrtc->minor);
}

static Bytes fetch(const Nvrtc *nvrtc, void *program, int (*measure)(void *, size_t *),
                   int (*read)(void *, char *)) {
    size_t size = 0;
    int status = measure(program, &size);
    char *bytes = arena_alloc(nvrtc->arena, size + 1);
    if (status || (status = read(program, bytes))) worker_fail("NVRTC gave status %d", status);
    return (Bytes){bytes, size};
}

Bytes nvrtc_compile(Nvrtc *nvrtc, Bytes source, char *const *options, int count, bool to_ptx) {
    Arena *arena = nvrtc->arena;
    VEC(const char *) all = {0};
    PUSH(arena, all,
         arena_printf(arena, "--gpu-architecture=%s_%s", to_ptx ? "compute" : "sm",
                      nvrtc->architecture));
    PUSH(arena, all, "--std=c++17");
    PUSH(arena, all, "--device-as-default-execution-space");
    PUSH(arena, all, "--fmad=false"); // the passes form all multiply-adds
    // tilec has its own cache, and NVRTC's would start the driver.
    if (is_at_least(nvrtc, 12, 9)) PUSH(arena, all, "--no-cache");
    for (int i = 0; i < count; i++) PUSH(arena, all, options[i]);

    void *program;
    int status = nvrtc->CreateProgram(&program, source.data, "kernel.cu", 0, NULL, NULL);
    if (status) worker_fail("nvrtcCreateProgram gave status %d", status);
    if ((status = nvrtc->CompileProgram(program, all.count, all.items)))
        worker_fail("%snvrtcCompileProgram gave status %d",
                    fetch(nvrtc, program, nvrtc->GetProgramLogSize, nvrtc->GetProgramLog).data,
                    status);
    if (!to_ptx) return fetch(nvrtc, program, nvrtc->GetCUBINSize, nvrtc->GetCUBIN);
    const char *text = fetch(nvrtc, program, nvrtc->GetPTXSize, nvrtc->GetPTX).data;
    return (Bytes){text, strlen(text)};
}
