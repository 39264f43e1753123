// Trials in a child process.
#include "tests/fuzz/fuzz.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HANG_SECONDS = 120 };

typedef struct {
    char target[32];
    size_t length;
} Request;

static bool send_all(int socket, const void *bytes, size_t length) {
    return send(socket, bytes, length, MSG_NOSIGNAL) == (ssize_t)length;
}

static bool receive_all(int socket, void *bytes, size_t length) {
    return recv(socket, bytes, length, MSG_WAITALL) == (ssize_t)length;
}

static _Noreturn void serve(int socket, bool passes_only) {
    signal(SIGALRM, SIG_DFL);
    Request request;
    for (bool open = true; open && receive_all(socket, &request, sizeof request);) {
        char *source = calloc(request.length + 1, 1);
        open = source && receive_all(socket, source, request.length);
        if (open) {
            Trial trial;
            alarm(HANG_SECONDS);
            trial_run(request.target, source, passes_only, &trial);
            alarm(0);
            open = send_all(socket, &trial, sizeof trial);
        }
        free(source);
    }
    _exit(0);
}

static void start(Runner *runner) {
    int sockets[2];
    fflush(NULL);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0 ||
        (runner->child = fork()) < 0) {
        perror("cannot start a trial");
        exit(EXIT_FAILURE);
    }
    close(sockets[runner->child ? 1 : 0]);
    if (!runner->child) serve(sockets[1], runner->passes_only);
    runner->socket = sockets[0];
}

static int stop(Runner *runner) {
    int status = 0;
    close(runner->socket);
    waitpid(runner->child, &status, 0);
    runner->child = 0;
    return status;
}

void runner_stop(Runner *runner) {
    if (runner->child) stop(runner);
}

void runner_try(Runner *runner, const char *target, const char *source, Trial *trial) {
    if (!runner->child) start(runner);
    Request request = {.length = strlen(source)};
    snprintf(request.target, sizeof request.target, "%s", target);
    if (send_all(runner->socket, &request, sizeof request) &&
        send_all(runner->socket, source, request.length) &&
        receive_all(runner->socket, trial, sizeof *trial)) {
        // A kernel's fault spoils the process's context.
        if (trial_gpu() && trial->verdict != VERDICT_PASSED) stop(runner);
        return;
    }
    int status = stop(runner);
    *trial = (Trial){.verdict = VERDICT_FAILED};
    snprintf(trial->message, sizeof trial->message, "crash: %s\n",
             WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "the process ended");
}
