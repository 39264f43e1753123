#include "runtime/compile/hazard_fixes.h"

#include "runtime/compile/waits.h"
#include "support/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const char DUAL[] = "v_dual_", SEPARATOR[] = " :: ";

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text + strspn(text, " \t"), prefix, strlen(prefix)) == 0;
}

// LLVM 19 leaves its builtin for adding floats at the default scope, that of one CU.
static void widen_atomic_scopes(Assembly *assembly) {
    for (int i = 0; i < assembly->instructions.count; i++) {
        AsmInstruction *instruction = &assembly->instructions.items[i];
        if (instruction_is(instruction, "global_atomic_|buffer_atomic_|flat_atomic_") &&
            !strstr(instruction->text, " scope:"))
            instruction->suffix = " scope:SCOPE_DEV";
    }
}

// The source of a pair of fp8 has 16 bits, so in the short encoding v128 and up mean the upper
// halves of v0 and up. LLVM 19 takes it for a whole register.
static const char *lengthen_fp8_conversions(Arena *arena, const char *assembly) {
    enum { SHORT_REGISTERS = 128 };
    char *text = arena_printf(arena, "%s", assembly);
    for (char *at = text; (at = strstr(at, "\tv_cvt_pk_f32_")); at++) {
        char *encoding = at + strcspn(at, " ") - strlen("32");
        const char *source = at + strcspn(at, ",\n");
        if (starts_with(encoding, "32 ") && starts_with(source, ", v") &&
            strtol(source + strlen(", v"), NULL, 10) >= SHORT_REGISTERS)
            encoding[0] = '6', encoding[1] = '4';
    }
    return text;
}

const char *fix_waits_and_scopes(Arena *arena, const char *target, const char *assembly) {
    bool gfx12 = starts_with(target, "gfx12");
    if (gfx12) assembly = lengthen_fp8_conversions(arena, assembly);
    Assembly parsed = assembly_parse(arena, assembly);
    insert_load_waits(&parsed, gfx12);
    insert_scratch_waits(&parsed, gfx12);
    if (starts_with(target, "gfx110")) insert_transcendental_waits(&parsed);
    if (gfx12) insert_sgpr_waits(&parsed);
    if (gfx12) widen_atomic_scopes(&parsed);
    return assembly_print(&parsed);
}

// A copy of the line at `*rest`, which moves on; NULL at the end.
static char *next_line(Arena *arena, const char **rest) {
    size_t length = strcspn(*rest, "\n");
    char *line = **rest ? arena_strndup(arena, *rest, length) : NULL;
    *rest += length + ((*rest)[length] == '\n');
    return line;
}

const char *fix_wmma_chains(Arena *arena, const char *assembly) {
    Text fixed = {.arena = arena};
    for (const char *line; (line = next_line(arena, &assembly));)
        text_printf(&fixed, "%s\n%s", line, starts_with(line, "v_wmma_") ? "\tv_nop\n" : "");
    return text_string(&fixed);
}

// Does `reader` name the register that `writer` writes? Both are "opcode vD, sources".
static bool reads_result(const char *reader, const char *writer) {
    const char *result = strchr(writer, ' ');
    size_t length = strcspn(result, ",");
    for (const char *at = strchr(reader, ','); at; at = strchr(at + 1, ','))
        if (strncmp(at + 1, result, length) == 0 && !isdigit((unsigned char)at[1 + length]))
            return true;
    return false;
}

static void print_half(Text *out, const char *half) {
    text_printf(out, "\tv_%s%s\n", half, starts_with(half, "cndmask") ? ", vcc_lo" : "");
}

// A pair reads all its sources before it writes. False if neither order does the same.
static bool split_pair(Text *out, const char *line) {
    char *x = arena_strndup(out->arena, line, strcspn(line, ";"));
    char *y = strstr(x, SEPARATOR);
    if (!y) return false;
    *y = '\0';
    y += strlen(SEPARATOR) + strlen(DUAL);
    x = strstr(x, DUAL) + strlen(DUAL);
    bool y_first = reads_result(y, x);
    if (y_first && reads_result(x, y)) return false;
    print_half(out, y_first ? y : x);
    print_half(out, y_first ? x : y);
    return true;
}

const char *split_hazardous_pairs(Arena *arena, const char *assembly, const bool *hazardous,
                                  size_t count) {
    Text fixed = {.arena = arena};
    size_t pair = 0;
    for (const char *line; (line = next_line(arena, &assembly));) {
        bool split = starts_with(line, DUAL) && pair < count && hazardous[pair++];
        if (!split || !split_pair(&fixed, line)) text_printf(&fixed, "%s\n", line);
    }
    return text_string(&fixed);
}
