#include "runtime/locate.h"

#include "runtime/installation.h"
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

static bool rocm_library(char path[PATH_MAX], const char *const *names) {
    char own[PATH_MAX], users[PATH_MAX];
    installation_find(INSTALLED_ROCM, own);
    locate_users_rocm(users);
    const char *prefixes[] = {own, users, variable_value("ROCM_PATH"), "/opt/rocm",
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
