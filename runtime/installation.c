// `make install` compiles this file again with TILEC_LIBDIR, and it then knows nothing of the
// checkout. No other object holds a path.
#include "runtime/installation.h"

#include "runtime/tilec.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *const below_prefix[] = {
    [INSTALLED_WORKER] = "libexec/tilec/tilec-worker",
    [INSTALLED_KERNELS] = "share/tilec/kernels",
    [INSTALLED_ROCM] = "libexec/tilec/rocm",
};

static bool resolve(char path[PATH_MAX], const char *folder, const char *up, const char *name) {
    char joined[PATH_MAX];
    return snprintf(joined, sizeof joined, "%s/%s%s", folder, up, name) < PATH_MAX &&
           realpath(joined, path);
}

// `folder` is like bin, lib or lib/x86_64-linux-gnu.
static bool find_from(const char *folder, InstalledPart part, char path[PATH_MAX]) {
    if (part == INSTALLED_WORKER && resolve(path, folder, "", "tilec-worker")) return true;
    if (resolve(path, folder, "../", below_prefix[part])) return true;
    const char *name = strrchr(folder, '/');
    return name && strstr(name, "-linux-") && resolve(path, folder, "../../", below_prefix[part]);
}

static bool find_from_file(const char *file, InstalledPart part, char path[PATH_MAX]) {
    char folder[PATH_MAX];
    if (!file || !realpath(file, folder)) return false;
    *strrchr(folder, '/') = 0;
    return find_from(folder, part, path);
}

// NULL if this code is in the program itself, for which dladdr gives only argv[0].
static const char *holding_library(void) {
    Dl_info module;
    return dladdr(below_prefix, &module) && strstr(module.dli_fname, ".so") ? module.dli_fname
                                                                            : NULL;
}

#ifdef TILEC_LIBDIR

// The pkg-config and CMake files put tilec's folder on the run path of whatever links libtilec.a.
static bool find_from_run_path(InstalledPart part, char path[PATH_MAX]) {
    void *module = dlopen(holding_library(), RTLD_LAZY | RTLD_NOLOAD);
    if (!module) return false;
    bool found = false;
    Dl_serinfo size;
    Dl_serinfo *folders = dlinfo(module, RTLD_DI_SERINFOSIZE, &size) ? NULL : malloc(size.dls_size);
    if (folders) *folders = size;
    if (folders && dlinfo(module, RTLD_DI_SERINFO, folders) == 0)
        for (unsigned i = 0; i < folders->dls_cnt && !found; i++)
            found = find_from(folders->dls_serpath[i].dls_name, part, path);
    free(folders);
    dlclose(module);
    return found;
}

static bool find_elsewhere(InstalledPart part, char path[PATH_MAX]) {
    return find_from_run_path(part, path) || find_from(TILEC_LIBDIR, part, path);
}

#else
#include "build_facts.h"

static bool find_elsewhere(InstalledPart part, char path[PATH_MAX]) {
    static const char *const in_checkout[] = {
        [INSTALLED_WORKER] = TILEC_WORKER_DIR "/tilec-worker",
        [INSTALLED_KERNELS] = TILEC_KERNELS_DIR,
        [INSTALLED_ROCM] = TILEC_DEPS_DIR "/rocm",
    };
    snprintf(path, PATH_MAX, "%s", in_checkout[part]);
    return access(path, R_OK) == 0;
}

#endif

bool installation_find(InstalledPart part, char path[PATH_MAX]) {
    if (find_from_file(holding_library(), part, path) ||
        find_from_file("/proc/self/exe", part, path) || find_elsewhere(part, path))
        return true;
    path[0] = 0;
    return false;
}

static char library_dir[PATH_MAX];

static void find_library_dir(void) {
    installation_find(INSTALLED_KERNELS, library_dir);
}

const char *tilec_library_dir(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_library_dir);
    return library_dir[0] ? library_dir : NULL;
}
