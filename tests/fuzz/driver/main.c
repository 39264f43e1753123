// The command behind `make fuzz`.
#include "tests/fuzz/fuzz.h"

#include <getopt.h>
#include <stdlib.h>

static const char usage[] =
    "usage: tilec-fuzz [--seed N] [--count N] [--failures N] [--save DIR] [--passes-only]\n"
    "       tilec-fuzz --show [--seed N]    print one program\n"
    "       tilec-fuzz FILE.tile...         run saved programs again\n";

static bool replay(const char *path) {
    char *source = NULL;
    size_t capacity = 0;
    FILE *file = fopen(path, "r");
    bool is_read = file && getdelim(&source, &capacity, 0, file) > 0;
    if (!is_read) perror(path);
    if (file) fclose(file);
    bool passed = is_read && campaign_replay(source, stdout);
    printf("%s: %s\n", path, passed ? "passed" : "failed");
    free(source);
    return passed;
}

static int show(uint64_t seed) {
    Arena *arena = arena_new();
    if (!arena) return EXIT_FAILURE;
    fputs(sample_source(arena, sample_generate(arena, seed)), stdout);
    arena_free(arena);
    return EXIT_SUCCESS;
}

int main(int count, char **words) {
    static const struct option options[] = {{"seed", required_argument, NULL, 's'},
                                            {"count", required_argument, NULL, 'c'},
                                            {"failures", required_argument, NULL, 'f'},
                                            {"save", required_argument, NULL, 'o'},
                                            {"show", no_argument, NULL, 'p'},
                                            {"passes-only", no_argument, NULL, 'q'},
                                            {0}};
    Campaign campaign = {.first_seed = 1, .count = 100, .most_failures = 10, .log = stdout};
    bool only_show = false;
    for (int option; (option = getopt_long(count, words, "", options, NULL)) != -1;) {
        switch (option) {
        case 's': campaign.first_seed = strtoull(optarg, NULL, 10); break;
        case 'c': campaign.count = (int)strtol(optarg, NULL, 10); break;
        case 'f': campaign.most_failures = (int)strtol(optarg, NULL, 10); break;
        case 'o': campaign.folder = optarg; break;
        case 'q': campaign.passes_only = true; break;
        case 'p': only_show = true; break;
        default: fputs(usage, stderr); return 2;
        }
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (only_show) return show(campaign.first_seed);
    bool passed = true;
    for (int i = optind; i < count; i++) passed &= replay(words[i]);
    if (optind == count) {
        Totals totals = campaign_run(&campaign);
        passed = !totals.programs[VERDICT_FAILED] && !totals.programs[VERDICT_INVALID];
    }
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
