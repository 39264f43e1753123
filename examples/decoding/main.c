// Greedy decoding with the model that this is linked to, on a GPU or else in the simulator. It
// takes the prompt as token numbers, and prints a line for each new token with its number and its
// logit.
#include "model.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    const char *device, *library, *path;
    char target[64]; // as an option of the device, or ""
    int steps, prompt_length;
    int32_t *prompt;
} Settings;

static _Noreturn void usage(void) {
    fprintf(stderr,
            "usage: %s [--device auto|sim|hip] [--target CHIP] [--kernels DIR] [--steps N]\n"
            "           %s TOKEN...\n",
            model_name, model_file);
    exit(2);
}

static int parse_count(const char *text) {
    char *end;
    long number = strtol(text, &end, 10);
    if (end != text && !*end && number >= 0 && number <= INT32_MAX) return (int)number;
    fprintf(stderr, "error: '%s' is not a whole number\n", text);
    usage();
}

static Settings parse_settings(int argc, char **argv) {
    static const struct option options[] = {{"device", required_argument, NULL, 'd'},
                                            {"target", required_argument, NULL, 't'},
                                            {"kernels", required_argument, NULL, 'k'},
                                            {"steps", required_argument, NULL, 's'},
                                            {0}};
    Settings s = {.device = "auto", .library = tilec_library_dir(), .steps = 16};
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        switch (option) {
        case 'd': s.device = optarg; break;
        case 't': snprintf(s.target, sizeof s.target, "--target=%s", optarg); break;
        case 'k': s.library = optarg; break;
        case 's': s.steps = parse_count(optarg); break;
        default: usage();
        }
    }
    if (argc - optind < 2) usage();
    s.path = argv[optind++];
    s.prompt = allocate((size_t)argc * sizeof *s.prompt);
    while (optind < argc) s.prompt[s.prompt_length++] = parse_count(argv[optind++]);
    return s;
}

static void check_prompt(const Settings *s, Limits limits) {
    long words = limits.words, positions = limits.positions;
    for (int i = 0; i < s->prompt_length; i++)
        if (s->prompt[i] >= words)
            fail("token %d is not among the model's %ld", s->prompt[i], words);
    if (s->steps > positions - s->prompt_length)
        fail("%d tokens and %d steps exceed the model's %ld positions", s->prompt_length, s->steps,
             positions);
}

int main(int argc, char **argv) {
    Settings s = parse_settings(argc, argv);
    tilec_device *device;
    check(
        tilec_device_open(s.device, (const char *[]){*s.target ? s.target : NULL, NULL}, &device));
    fprintf(stderr, "device: %s, %s\n", tilec_device_name(device), tilec_device_target(device));
    Model *model = model_read(device, s.path);
    Limits limits = model_limits(model);
    check_prompt(&s, limits);
    Decoder decoder = decoder_new(device, s.library, s.prompt_length + s.steps, limits.words);
    model_start(model, &decoder);

    Prediction next = {0};
    for (int step = 0; step < s.steps; step++) {
        next = step == 0 ? model_extend(model, s.prompt, s.prompt_length)
                         : model_extend(model, &next.token, 1);
        printf("%d %.4f\n", next.token, next.logit);
        fflush(stdout);
    }

    model_free(model);
    decoder_free(&decoder);
    tilec_device_close(device);
    free(s.prompt);
}
