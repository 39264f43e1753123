#include "runtime/locate.h"

#include "runtime/tilec.h"
#include "support/basics.h"

#include "build_facts.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *tilec_version(void) {
    return TILEC_VERSION;
}

const char *build_identity(void) {
    return TILEC_SOURCE_HASH;
}

const char *variable_value(const char *name) {
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

__attribute__((format(printf, 2, 3))) static bool exists(char path[PATH_MAX], const char *format,
                                                         ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, PATH_MAX, format, arguments);
    va_end(arguments);
    if (length < PATH_MAX && access(path, R_OK) == 0) return true;
    path[0] = 0;
    return false;
}

static bool from_variable(char path[PATH_MAX], const char *name) {
    const char *value = variable_value(name);
    if (value) snprintf(path, PATH_MAX, "%s", value);
    return value;
}

static bool worker_beside(char path[PATH_MAX], const char *file) {
    char real[PATH_MAX];
    if (!realpath(file, real)) return false;
    *strrchr(real, '/') = 0;
    return exists(path, "%s/tilec-worker", real) ||
           exists(path, "%s/../libexec/tilec/tilec-worker", real);
}

bool locate_worker(char path[PATH_MAX]) {
    if (from_variable(path, "TILEC_WORKER")) return true;
    // For a program that holds the library, dladdr gives argv[0], which need not be its path.
    Dl_info module;
    if (dladdr(build_identity(), &module) && strstr(module.dli_fname, ".so") &&
        worker_beside(path, module.dli_fname))
        return true;
    return worker_beside(path, "/proc/self/exe") ||
           exists(path, "%s/tilec-worker", TILEC_WORKER_DIR);
}

// `names` is newest first, and ends with NULL.
static bool library_in(char path[PATH_MAX], const char *folder, size_t length, const char *below,
                       const char *const *names) {
    for (; length && *names; names++)
        if (exists(path, "%.*s%s/%s", (int)length, folder, below, *names)) return true;
    return false;
}

static bool rocm_library(char path[PATH_MAX], const char *const *names) {
    const char *prefixes[] = {TILEC_DEPS_DIR "/rocm", variable_value("ROCM_PATH"), "/opt/rocm",
                              variable_value("CONDA_PREFIX")};
    for (int i = 0; i < COUNT(prefixes); i++)
        if (prefixes[i] && library_in(path, prefixes[i], strlen(prefixes[i]), "/lib", names))
            return true;
    const char *lists[] = {variable_value("LD_LIBRARY_PATH"),
                           "/usr/local/lib:/usr/lib/x86_64-linux-gnu:/usr/lib64:/usr/lib"};
    for (int i = 0; i < COUNT(lists); i++)
        for (const char *folder = lists[i]; folder && *folder;) {
            size_t length = strcspn(folder, ":");
            if (library_in(path, folder, length, "", names)) return true;
            folder += length + (folder[length] == ':');
        }
    return false;
}

bool locate_comgr(char path[PATH_MAX]) {
    static const char *const names[] = {"libamd_comgr.so.3", "libamd_comgr.so.2", NULL};
    return from_variable(path, "TILEC_COMGR") || rocm_library(path, names);
}

bool locate_hip(char path[PATH_MAX]) {
    static const char *const names[] = {"libamdhip64.so.7", "libamdhip64.so.6", NULL};
    if (from_variable(path, "TILEC_HIP")) return true;
    // A host such as PyTorch brings its own, and its streams are good only with that one.
    for (const char *const *name = names; *name; name++) {
        void *loaded = dlopen(*name, RTLD_LAZY | RTLD_NOLOAD);
        if (!loaded) continue;
        dlclose(loaded);
        snprintf(path, PATH_MAX, "%s", *name);
        return true;
    }
    return rocm_library(path, names);
}
