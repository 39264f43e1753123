#include "runtime/locate.h"

#include "runtime/installation.h"
#include "runtime/tilec.h"
#include "support/basics.h"

#include "build_facts.h"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>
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

bool locate_worker(char path[PATH_MAX]) {
    return from_variable(path, "TILEC_WORKER") || installation_find(INSTALLED_WORKER, path);
}

// `names` is newest first, and ends with NULL.
static bool library_in(char path[PATH_MAX], const char *folder, size_t length, const char *below,
                       const char *const *names) {
    for (; length && *names; names++)
        if (exists(path, "%.*s%s/%s", (int)length, folder, below, *names)) return true;
    return false;
}

void locate_users_rocm(char path[PATH_MAX]) {
    const char *data = variable_value("XDG_DATA_HOME"), *home = variable_value("HOME");
    path[0] = 0;
    if (data && data[0] == '/')
        snprintf(path, PATH_MAX, "%s/tilec/rocm", data);
    else if (home)
        snprintf(path, PATH_MAX, "%s/.local/share/tilec/rocm", home);
}

// `list` has colons between its folders, and may be NULL.
static bool library_in_list(char path[PATH_MAX], const char *list, const char *const *names) {
    for (const char *folder = list; folder && *folder;) {
        size_t length = strcspn(folder, ":");
        if (library_in(path, folder, length, "", names)) return true;
        folder += length + (folder[length] == ':');
    }
    return false;
}

static bool system_library(char path[PATH_MAX], const char *const *names) {
    return library_in_list(path, variable_value("LD_LIBRARY_PATH"), names) ||
           library_in_list(path, "/usr/local/lib:/usr/lib/x86_64-linux-gnu:/usr/lib64:/usr/lib",
                           names);
}

static bool library_under(char path[PATH_MAX], const char *prefix, const char *below,
                          const char *const *names) {
    return prefix && library_in(path, prefix, strlen(prefix), below, names);
}

static bool rocm_library(char path[PATH_MAX], const char *const *names) {
    char own[PATH_MAX], users[PATH_MAX];
    installation_find(INSTALLED_ROCM, own);
    locate_users_rocm(users);
    const char *prefixes[] = {own, users, variable_value("ROCM_PATH"), "/opt/rocm",
                              variable_value("CONDA_PREFIX")};
    for (int i = 0; i < COUNT(prefixes); i++)
        if (library_under(path, prefixes[i], "/lib", names)) return true;
    return system_library(path, names);
}

// Opens the library as the loader would find it, and gives its file.
static bool loader_library(char path[PATH_MAX], const char *name, int flags) {
    void *library = dlopen(name, RTLD_LAZY | flags);
    struct link_map *map;
    bool found = library && dlinfo(library, RTLD_DI_LINKMAP, &map) == 0;
    snprintf(path, PATH_MAX, "%s", found ? map->l_name : "");
    if (library) dlclose(library);
    return found;
}

// A host such as PyTorch brings libraries of its own.
static bool loaded_library(char path[PATH_MAX], const char *const *names) {
    for (; *names; names++)
        if (loader_library(path, *names, RTLD_NOLOAD)) return true;
    return false;
}

bool locate_comgr(char path[PATH_MAX]) {
    static const char *const names[] = {"libamd_comgr.so.3", "libamd_comgr.so.2", NULL};
    return from_variable(path, "TILEC_COMGR") || rocm_library(path, names) ||
           loaded_library(path, names);
}

bool locate_hip(char path[PATH_MAX]) {
    static const char *const names[] = {"libamdhip64.so.7", "libamdhip64.so.6", NULL};
    // The host's streams are good only with its own runtime.
    return from_variable(path, "TILEC_HIP") || loaded_library(path, names) ||
           rocm_library(path, names);
}

// pip's packages put their libraries in nvidia/PACKAGE/lib, within `packages`, which is a pattern.
static bool pip_library(char path[PATH_MAX], const char *folder, size_t length,
                        const char *packages, const char *const *names) {
    bool found = false;
    for (; length && *names && !found; names++) {
        char pattern[PATH_MAX];
        glob_t matches;
        if (snprintf(pattern, sizeof pattern, "%.*s/%s/nvidia/*/lib/%s", (int)length, folder,
                     packages, *names) >= PATH_MAX ||
            glob(pattern, 0, NULL, &matches) != 0)
            continue;
        found = exists(path, "%s", matches.gl_pathv[0]);
        globfree(&matches);
    }
    return found;
}

// Beside tilec's own package, or in the environment of a Python on the PATH.
static bool python_library(char path[PATH_MAX], const char *const *names) {
    Dl_info module;
    const char *file = dladdr(build_identity(), &module) ? module.dli_fname : "";
    const char *packages = strstr(file, "-packages/");
    if (packages &&
        pip_library(path, file, (size_t)(packages - file) + strlen("-packages"), ".", names))
        return true;
    for (const char *folder = variable_value("PATH"); folder && *folder;) {
        size_t length = strcspn(folder, ":");
        if (pip_library(path, folder, length, "../lib/python3*/*-packages", names)) return true;
        folder += length + (folder[length] == ':');
    }
    return false;
}

static bool beside_cuda_runtime(char path[PATH_MAX], const char *const *names) {
    static const char *const runtimes[] = {"libcudart.so.13", "libcudart.so.12", NULL};
    char runtime[PATH_MAX];
    const char *slash = loaded_library(runtime, runtimes) ? strrchr(runtime, '/') : NULL;
    size_t length = slash ? (size_t)(slash - runtime) : 0;
    return library_in(path, runtime, length, "", names) ||
           pip_library(path, runtime, length, "../../..", names);
}

bool locate_nvrtc(char path[PATH_MAX]) {
    static const char *const names[] = {"libnvrtc.so.13", "libnvrtc.so.12", NULL};
    if (from_variable(path, "TILEC_NVRTC")) return true;
    // The host's own is known to suit the driver.
    if (loaded_library(path, names) || beside_cuda_runtime(path, names)) return true;
    const char *prefixes[] = {variable_value("CUDA_HOME"), variable_value("CUDA_PATH"),
                              "/usr/local/cuda", "/opt/cuda", variable_value("CONDA_PREFIX")};
    for (int i = 0; i < COUNT(prefixes); i++)
        if (library_under(path, prefixes[i], "/lib64", names) ||
            library_under(path, prefixes[i], "/lib", names))
            return true;
    return system_library(path, names) || python_library(path, names);
}

// The library comes with the kernel's driver, wherever the system has put it.
bool locate_cuda(char path[PATH_MAX]) {
    return from_variable(path, "TILEC_CUDA") || loader_library(path, "libcuda.so.1", RTLD_NODELETE);
}
