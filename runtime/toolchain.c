#include "runtime/toolchain.h"

#include "runtime/locate.h"
#include "runtime/worker/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct {
    const char *name, *origin, *advice;
} Compiler;

static const Compiler comgr = {
    "comgr", "ROCm's compiler",
    "help: tilec needs a comgr with LLVM 19 or later: install a current ROCm, run `make setup` in "
    "tilec's folder, or set TILEC_COMGR to the library's path\n"
    "help: `tilec doctor` says how to get one without ROCm\n"};
static const Compiler nvrtc = {
    "NVRTC", "CUDA's compiler",
    "help: tilec needs an NVRTC of CUDA 12.4 or later that knows the chip: install the CUDA "
    "toolkit, "
    "run `pip install nvidia-cuda-nvrtc`, or set TILEC_NVRTC to the library's path\n"};

enum { INPUT, LOG, RESULT, CHANNELS };
enum { SHOWN_LOG_BYTES = 4000 };

typedef struct {
    bool succeeded;
    int signal; // that ended it, or 0
    Bytes result, log;
} Finished;

tilec_error *toolchain_open(Toolchain *toolchain) {
    locate_worker(toolchain->worker);
    locate_comgr(toolchain->comgr);
    toolchain->nvrtc[0] = 0;
    toolchain->identity = (CacheKey){0};
    key_mix_string(&toolchain->identity, build_identity());
    key_mix_file(&toolchain->identity, toolchain->comgr);
    if (variable_value("TILEC_WORKER")) key_mix_file(&toolchain->identity, toolchain->worker);
    toolchain->cache = cache_new();
    return toolchain->cache ? NULL : error_out_of_memory();
}

void toolchain_add_nvrtc(Toolchain *toolchain) {
    locate_nvrtc(toolchain->nvrtc);
    key_mix_file(&toolchain->identity, toolchain->nvrtc);
}

void toolchain_close(Toolchain *toolchain) {
    cache_free(toolchain->cache);
}

// Files in memory, unlike pipes, can neither fill up nor raise SIGPIPE in the host.
static int open_channel(void) {
    int low = memfd_create("tilec", MFD_CLOEXEC);
    if (low < 0) return -1;
    int high = fcntl(low, F_DUPFD_CLOEXEC, WORKER_RESULT_DESCRIPTOR + 1);
    close(low);
    return high;
}

// Returns 0 or an errno value.
static int spawn_and_wait(char *const *words, const int channels[CHANNELS], int *signal) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, channels[INPUT], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, channels[LOG], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, channels[LOG], STDERR_FILENO);
    posix_spawn_file_actions_adddup2(&actions, channels[RESULT], WORKER_RESULT_DESCRIPTOR);
    pid_t child;
    int cause = posix_spawn(&child, words[0], &actions, NULL, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (cause) return cause;
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
    *signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    return 0;
}

static bool read_back(Arena *arena, int channel, Bytes *bytes) {
    return lseek(channel, 0, SEEK_SET) == 0 &&
           file_read_descriptor(arena, channel, SIZE_MAX, bytes);
}

static bool strip_trailer(Bytes *result) {
    size_t length = strlen(WORKER_TRAILER);
    if (result->size < length) return false;
    result->size -= length;
    char *trailer = (char *)result->data + result->size;
    if (memcmp(trailer, WORKER_TRAILER, length) != 0) return false;
    *trailer = 0;
    return true;
}

static tilec_error *run_worker(Arena *arena, char *const *words, Bytes input, Finished *finished) {
    *finished = (Finished){.result = {"", 0}, .log = {"", 0}};
    int channels[CHANNELS], cause = 0;
    for (int i = 0; i < CHANNELS; i++)
        if ((channels[i] = open_channel()) < 0) cause = errno;
    if (!cause && (!file_write_descriptor(channels[INPUT], &input, 1) ||
                   lseek(channels[INPUT], 0, SEEK_SET) != 0))
        cause = errno;
    if (!cause) cause = spawn_and_wait(words, channels, &finished->signal);
    if (!cause && (!read_back(arena, channels[RESULT], &finished->result) ||
                   !read_back(arena, channels[LOG], &finished->log)))
        cause = errno;
    for (int i = 0; i < CHANNELS; i++)
        if (channels[i] >= 0) close(channels[i]);
    if (cause) return error_new(TILEC_ERROR_SYSTEM, "cannot run %s: %s", words[0], strerror(cause));
    finished->succeeded = strip_trailer(&finished->result);
    return NULL;
}

static tilec_error *with_log(tilec_error *error, Bytes log) {
    // A log starts with settings or warnings; the cause comes later.
    const char *start = strstr(log.data, "error");
    while (start && start > log.data && start[-1] != '\n') start--;
    if (!start) start = log.data;
    int length = (int)strnlen(start, SHOWN_LOG_BYTES);
    while (length && start[length - 1] == '\n') length--;
    return length ? error_append(error, "%.*s\n", length, start) : error;
}

// Tells a compiler that cannot work at all from one that failed on this input.
static tilec_error *explain_failure(Arena *arena, const Compiler *compiler, char **words,
                                    const Finished *failed) {
    const char *action = words[2], *target = words[3];
    char *probe_words[] = {words[0], words[1], "probe", words[3], NULL};
    Finished probe;
    TRY(run_worker(arena, probe_words, (Bytes){0}, &probe));
    if (!probe.succeeded && !probe.signal) {
        tilec_error *error =
            error_new(TILEC_ERROR_SYSTEM, "%s cannot compile for %s:", words[1], target);
        return error_append(with_log(error, probe.log), "%s", compiler->advice);
    }
    if (failed->signal)
        return with_log(error_new(TILEC_ERROR_SYSTEM, "%s was ended by signal %d (%s, %s)",
                                  compiler->name, failed->signal, action, target),
                        failed->log);
    return with_log(
        error_new(TILEC_ERROR_SYSTEM, "%s failed (%s, %s):", compiler->name, action, target),
        failed->log);
}

tilec_error *toolchain_run(const Toolchain *toolchain, Arena *arena, const char *action,
                           const char *target, const char *const *options, Bytes input,
                           Bytes *output) {
    if (!toolchain->worker[0])
        return error_new(TILEC_ERROR_SYSTEM, "cannot find tilec-worker: keep it beside the library "
                                             "or the program, or set TILEC_WORKER to its path");
    const Compiler *compiler = chip_capability(target) ? &nvrtc : &comgr;
    const char *library = compiler == &nvrtc ? toolchain->nvrtc : toolchain->comgr;
    if (!library[0])
        return error_append(
            error_new(TILEC_ERROR_SYSTEM, "cannot find %s, %s", compiler->name, compiler->origin),
            "%s", compiler->advice);
    VEC(const char *) words = {0};
    PUSH(arena, words, toolchain->worker);
    PUSH(arena, words, library);
    PUSH(arena, words, action);
    PUSH(arena, words, target);
    for (; options && *options; options++) PUSH(arena, words, *options);
    PUSH(arena, words, NULL);

    Finished finished;
    TRY(run_worker(arena, (char **)words.items, input, &finished));
    // Something outside killed it, so the input may well be fine.
    if (!finished.succeeded && finished.signal == SIGKILL)
        TRY(run_worker(arena, (char **)words.items, input, &finished));
    if (!finished.succeeded)
        return explain_failure(arena, compiler, (char **)words.items, &finished);
    *output = finished.result;
    return NULL;
}
