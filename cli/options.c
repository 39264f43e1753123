// The command line.
#include "cli/cli.h"
#include "support/basics.h"

#include <limits.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#define MISUSED(...) error_new(TILEC_ERROR_USAGE, __VA_ARGS__)

static const char *const command_names[COMMAND_COUNT] = {
    [COMPILE] = "compile", [RUN] = "run",     [CHECK] = "check",     [REPLAY] = "replay",
    [BENCH] = "bench",     [TUNE] = "tune",   [EXPLAIN] = "explain", [TARGETS] = "targets",
    [DOCTOR] = "doctor",   [SETUP] = "setup", [OPT] = "opt",
};

enum {
    TIMING = 1 << BENCH | 1 << TUNE,
    COMPILING = 1 << COMPILE | 1 << RUN | 1 << CHECK | 1 << EXPLAIN | TIMING,
    COMPILING_ONE = COMPILING & ~(1 << TUNE),
    LAUNCHING = 1 << RUN | 1 << CHECK | 1 << REPLAY,
    EVERY = (1 << COMMAND_COUNT) - 1,
};

typedef enum { FOR_DEVICE, FOR_KERNEL, DEFINE, TARGET, PASS, TEXT_FIELD, FLAG_FIELD } Destination;

typedef struct {
    const char *name;
    char letter;
    const char *value; // as the help shows it; NULL if it takes none
    unsigned commands;
    Destination destination;
    size_t field;
    const char *help;
} Option;

#define FIELD(kind, name) kind, offsetof(Invocation, name)

static const Option options[] = {
    {"target", 0, "CHIP", COMPILING | 1 << OPT | 1 << DOCTOR, TARGET, 0,
     "one of `tilec targets`; for a header, several or all"},
    {"kernel", 0, "NAME", COMPILING, FOR_KERNEL, 0, "which kernel, if the file has several"},
    {"define", 'D', "NAME=VALUE", COMPILING, DEFINE, 0, "set a parameter"},
    {"import-dir", 'I', "DIR", COMPILING, FOR_KERNEL, 0, "also look there for imports"},
    {"functions", 0, "FILE", COMPILING, FOR_KERNEL, 0,
     "import it, so that -D can name its functions"},
    {"fast-math", 0, NULL, COMPILING | 1 << OPT, FOR_KERNEL, 0, "allow approximate functions"},
    {"variant", 0, "fast|general", COMPILING | 1 << OPT, FOR_KERNEL, 0, "use that variant alone"},
    {"cu-mode", 0, NULL, COMPILING, FOR_KERNEL, 0, "keep each workgroup on one compute unit"},
    {"wgp-mode", 0, NULL, COMPILING, FOR_KERNEL, 0, "spread each over a pair of them"},
    {"debug", 'g', NULL, COMPILING, FOR_KERNEL, 0, "add line tables, for profilers"},
    {"save-temps", 0, NULL, COMPILING_ONE, FOR_KERNEL, 0, "keep every stage in the current folder"},
    {"tuning", 0, "FILE", COMPILING_ONE, FOR_KERNEL, 0, "read tuned choices from there"},
    {"size", 0, "NAME=N", COMPILING_ONE, FOR_KERNEL, 0, "choose from sets as for that size"},
    {"dump-after", 0, "PASS", COMPILING_ONE, FOR_KERNEL, 0,
     "show the IR after a pass, frontend or all"},
    {"pass", 0, "NAME", 1 << OPT, PASS, 0, "run this pass on the IR; several run in order"},
    {"emit", 0, "FORMAT", 1 << COMPILE, FIELD(TEXT_FIELD, format),
     "hsaco (the default), hip, asm, ir or header"},
    {"name", 0, "NAME", 1 << COMPILE, FIELD(TEXT_FIELD, name),
     "a header's function is NAME_launch"},
    {"html", 0, NULL, 1 << EXPLAIN, FIELD(FLAG_FIELD, html), "explain on a page with pictures"},
    {"output", 'o', "OUT",
     1 << COMPILE | 1 << EXPLAIN | 1 << OPT | 1 << TUNE | 1 << DOCTOR | 1 << SETUP,
     FIELD(TEXT_FIELD, output), "where to write; - is standard output"},
    {"device", 0, "DEVICE", LAUNCHING | TIMING | 1 << DOCTOR, FIELD(TEXT_FIELD, device_name),
     "auto (the default), sim, hip[:N] or cuda[:N]"},
    {"sanitize", 0, NULL, LAUNCHING, FOR_DEVICE, 0, "look for races and bad accesses (simulator)"},
    {"stats", 0, NULL, LAUNCHING | 1 << BENCH, FOR_DEVICE, 0,
     "count instructions and model the time (simulator)"},
    {"step-limit", 0, "N", LAUNCHING | TIMING, FOR_DEVICE, 0,
     "instructions for one workgroup (simulator)"},
    {"record", 0, "DIR", 1 << RUN | 1 << CHECK, FOR_KERNEL, 0,
     "save the launch for `tilec replay`"},
    {"seed", 0, "N", 1 << CHECK, FIELD(TEXT_FIELD, seed), "for the inputs that `check` makes up"},
    {"operations", 0, "N", 1 << BENCH, FIELD(TEXT_FIELD, operations), "of one launch, for TFLOP/s"},
    {"test", 0, NULL, 1 << DOCTOR, FIELD(FLAG_FIELD, test),
     "check and time the library on the GPU"},
    {"quick", 0, NULL, 1 << DOCTOR, FIELD(FLAG_FIELD, quick),
     "with --test, time only small launches"},
    {"force", 0, NULL, 1 << SETUP, FIELD(FLAG_FIELD, force), "fetch even if your own ROCm works"},
    {"help", 'h', NULL, EVERY, FIELD(FLAG_FIELD, help), "show this"},
    {"library-dir", 0, NULL, EVERY, FIELD(FLAG_FIELD, library_dir),
     "show the kernel library's folder"},
    {"version", 0, NULL, EVERY, FIELD(FLAG_FIELD, version), "show the version"},
};

void print_help(void) {
    puts("tilec compiles tile programs for Radeon GPUs, and runs them on one or in its simulator.\n"
         "\n"
         "usage:\n"
         "  tilec FILE.tile --target CHIP [--emit FORMAT] -o OUT   compile\n"
         "  tilec run FILE.tile a=a.npy scale=0.5 c=c.npy          run on arguments given by name\n"
         "  tilec check FILE.tile [M=100] [a=a.npy]                compare with the interpreter\n"
         "  tilec replay DIR                                       run a recorded launch again\n"
         "  tilec bench FILE.tile M=4096 N=4096 K=4096             time a launch\n"
         "  tilec tune FILE.tile M=4096 N=4096 K=4096              search the sets, save the best\n"
         "  tilec explain FILE.tile [--html -o OUT]                show what the compiler did\n"
         "  tilec opt FILE.ir [--pass NAME]... [-o OUT]            run passes on IR, and print it\n"
         "  tilec targets                                          list the chips\n"
         "  tilec doctor [--test]                                  examine this machine's set-up\n"
         "  tilec setup                                            fetch comgr, if there is none\n"
         "\n"
         "options:");
    for (const Option *option = options; option < options + COUNT(options); option++) {
        int width = option->letter ? printf("  -%c, ", option->letter) : printf("      ");
        width += printf("--%s %s", option->name, option->value ? option->value : "");
        printf("%*s%s\n", 31 - width, "", option->help);
    }
    puts("\nexit status: 0 success, 1 a fault in the program, its input or its result, 2 wrong "
         "usage");
}

static tilec_error *apply(Invocation *invocation, const Option *option, const char *value) {
    Arena *arena = invocation->arena;
    if (!(option->commands >> invocation->command & 1))
        return MISUSED("--%s does not go with `%s`", option->name,
                       command_names[invocation->command]);
    if (option->value && !*value) return MISUSED("--%s needs a value", option->name);
    const char *word = arena_printf(arena, "--%s%s%s", option->name, option->value ? "=" : "",
                                    option->value ? value : "");
    void *field = (char *)invocation + option->field;
    switch (option->destination) {
    case FOR_DEVICE: PUSH(arena, invocation->device_options, word); break;
    case FOR_KERNEL: PUSH(arena, invocation->kernel_options, word); break;
    case DEFINE: PUSH(arena, invocation->kernel_options, arena_printf(arena, "-D%s", value)); break;
    case TARGET:
        invocation->target = value;
        PUSH(arena, invocation->targets, value);
        break;
    case PASS: PUSH(arena, invocation->passes, value); break;
    case TEXT_FIELD: *(const char **)field = value; break;
    case FLAG_FIELD: *(bool *)field = true; break;
    }
    return NULL;
}

// Keeps the operands, and leaves the options until the command is known.
static tilec_error *scan(Invocation *invocation, int argc, char **argv, CommandWords *words) {
    OptionSpelling spellings[COUNT(options)];
    for (int i = 0; i < COUNT(options); i++)
        spellings[i] = (OptionSpelling){options[i].name, options[i].letter, options[i].value};
    *words = command_line_split(invocation->arena, argc, argv, spellings, COUNT(options));
    for (int i = 0; i < words->count; i++) {
        CommandWord word = words->items[i];
        if (word.option == WORD_LACKS_VALUE) return MISUSED("%s needs a value", word.text);
        if (word.option == WORD_UNKNOWN_OPTION)
            return MISUSED("there is no option '%s'", word.text);
        if (word.option == WORD_OPERAND) PUSH(invocation->arena, invocation->operands, word.text);
    }
    return NULL;
}

static tilec_error *take_command(Invocation *invocation) {
    Strings *operands = &invocation->operands;
    if (operands->count == 0) return NULL;
    const char *word = operands->items[0];
    for (Command command = 0; command < COMMAND_COUNT; command++) {
        if (strcmp(word, command_names[command]) != 0) continue;
        invocation->command = command;
        *operands = (Strings){operands->items + 1, operands->count - 1, operands->count - 1};
        return NULL;
    }
    invocation->help = strcmp(word, "help") == 0;
    if (invocation->help || strpbrk(word, "./") || path_exists(word)) return NULL;
    return MISUSED("there is no command '%s'", word);
}

// Where nothing is launched, M=64 stands for --size M=64.
static void take_sizes(Invocation *invocation) {
    Strings *operands = &invocation->operands;
    int kept = min_int(operands->count, 1);
    for (int i = kept; i < operands->count; i++)
        if (strchr(operands->items[i], '='))
            PUSH(invocation->arena, invocation->kernel_options,
                 arena_printf(invocation->arena, "--size=%s", operands->items[i]));
        else
            operands->items[kept++] = operands->items[i];
    operands->count = kept;
}

tilec_error *parse_command_line(Invocation *invocation, int argc, char **argv) {
    CommandWords words;
    TRY(scan(invocation, argc, argv, &words));
    TRY(take_command(invocation));
    for (int i = 0; i < words.count; i++)
        if (words.items[i].option >= 0)
            TRY(apply(invocation, &options[words.items[i].option], words.items[i].text));
    if (invocation->command == COMPILE || invocation->command == EXPLAIN) take_sizes(invocation);
    PUSH(invocation->arena, invocation->kernel_options, NULL);
    if (invocation->help || invocation->version || invocation->library_dir) return NULL;

    Command command = invocation->command;
    if (command == DOCTOR) return NULL;
    bool takes_arguments = command != COMPILE && (COMPILING >> command & 1);
    int least = command != TARGETS && command != SETUP, most = takes_arguments ? INT_MAX : least;
    if (invocation->operands.count < least)
        return MISUSED(command == REPLAY ? "give the folder of a recorded launch"
                       : command == OPT  ? "give a file of IR, or - for standard input"
                                         : "give a .tile file");
    if (invocation->operands.count > most)
        return MISUSED("`%s` has no use for '%s'", command_names[command],
                       invocation->operands.items[most]);
    return NULL;
}
