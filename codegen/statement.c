// Writes the operations of a block as C++ statements.
#include "codegen/emitter.h"
#include "ir/family.h"
#include "support/quote.h"

#include <limits.h>
#include <string.h>

void emit_line(Emitter *e, const char *format, ...) {
    if (*format != '}' && (e->span.source != e->marked.source || e->span.line != e->marked.line)) {
        text_printf(e->out, "%*s// %s\n", 4 * e->indent, "", source_mark(e->arena, e->span));
        e->marked = e->span;
    }
    if (e->options->line_directives && e->span.source)
        text_printf(e->out, "#line %d %s\n", e->span.line,
                    string_literal(e->arena, e->span.source->path));
    va_list arguments;
    va_start(arguments, format);
    text_printf(e->out, "%*s", 4 * e->indent, "");
    text_vprintf(e->out, format, arguments);
    text_append(e->out, "\n", 1);
    va_end(arguments);
}

static int count_of(const Op *op) {
    return (int)type_elements(op->type);
}

// "f32 name[8]; "
static const char *array_declaration(const Emitter *e, const Op *op, const char *name) {
    return arena_printf(e->arena, "%s %s[%d]; ", elem_name(op->type.elem), name, count_of(op));
}

void emit_variable(Emitter *e, const Op *op, const char *name, const char *value) {
    const char *elem = elem_name(op->type.elem);
    if (value && op->type.rank)
        emit_line(e, "%sEACH(r, %d) %s[r] = %s;", array_declaration(e, op, name), count_of(op),
                  name, value);
    else if (value)
        emit_line(e, "%s%s %s = %s;", op_has(op, TRAIT_MERGE) ? "" : "const ", elem, name, value);
    else
        emit_line(e, op->type.rank ? "%s %s[%d];" : "%s %s;", elem, name, count_of(op));
}

const char *array_of(Emitter *e, const Op *op) {
    if (!e->spellings[op->id].inlined) return e->spellings[op->id].name;
    bool slice = op->code == OP_PICK;
    for (int i = 1; slice && i < count_of(op); i++) slice = op_table(op)[i] == op_table(op)[0] + i;
    if (slice) return arena_printf(e->arena, "%s + %d", array_of(e, op->args[0]), op_table(op)[0]);
    bool fills = op->code == OP_BROADCAST && op->args[0]->code == OP_CONST;
    const char *name = names_claim(&e->names, fills ? "constants" : name_for(e, op));
    emit_variable(e, op, name, value_at(e, op, "r"));
    return name;
}

static void emit_table(Emitter *e, const Op *op) {
    const char *name = names_claim(&e->names, arena_printf(e->arena, "%s_table", name_for(e, op)));
    Text entries = {.arena = e->arena};
    for (int i = 0; i < count_of(op); i++)
        text_printf(&entries, "%s%d", i ? ", " : "", op_table(op)[i]);
    emit_line(e, "constexpr i32 %s[] = {%s};", name, text_string(&entries));
    e->spellings[op->id].name = name;
}

static void emit_concat(Emitter *e, const Op *op) {
    const char *name = name_variable(e, op);
    emit_variable(e, op, name, NULL);
    for (int i = 0, first = 0; i < op->arg_count; first += count_of(op->args[i++]))
        emit_line(e, "EACH(r, %d) %s[%d + r] = %s;", count_of(op->args[i]), name, first,
                  value_at(e, op->args[i], "r"));
}

static void emit_pin(Emitter *e, const Op *op) {
    const char *from = array_of(e, op->args[0]), *to = name_variable(e, op);
    emit_line(e, "%stl::pin<%d>(%s, %s);", array_declaration(e, op, to), count_of(op), to, from);
}

static void emit_combine(Emitter *e, const Op *op) {
    const char *from = array_of(e, op->args[0]), *name = name_variable(e, op);
    const char *function = op_combiner(op) == OP_ADD   ? "sum"
                           : op_combiner(op) == OP_OR  ? "any"
                           : op_combiner(op) == OP_MIN ? "smallest"
                           : op_quiet(op)              ? "largest_quiet"
                                                       : "largest";
    int run = count_of(op->args[0]) / count_of(op);
    emit_variable(e, op, name,
                  arena_printf(e->arena, "tl::%s<%d>(%s + %d * r)", function, run, from, run));
}

static void emit_dot(Emitter *e, const Op *op) {
    const char *x = array_of(e, op->args[0]), *y = array_of(e, op->args[1]);
    int run = count_of(op->args[0]) / count_of(op);
    emit_variable(e, op, name_variable(e, op),
                  arena_printf(e->arena, "tl::dot<%s, %d, %d>(%s + %d * r, %s + %d * r)",
                               elem_name(op->type.elem), run,
                               op_a_signed(op) | op_b_signed(op) << 1, x, run, y, run));
}

static void emit_random_four(Emitter *e, const Op *op) {
    const char *name = name_variable(e, op);
    *e->needs_extras = true;
    emit_line(e, "%sEACH(r, %d) tl::random_four(%s + 4 * r, %s, %s);",
              array_declaration(e, op, name), count_of(op->args[0]), name,
              value_at(e, op->args[0], "r"), value_at(e, op->args[1], "r"));
}

// Is the result only added to by the next step of its product? Then that one holds it in place.
static bool is_continued(const Emitter *e, const Op *op) {
    const Op *user = place_of(&e->order, op)->user;
    return place_of(&e->order, op)->uses == 1 && user->code == OP_MMA && user->args[2] == op &&
           place_of(&e->order, user)->block == place_of(&e->order, op)->block;
}

static void emit_mma(Emitter *e, const Op *op) {
    const char *a = array_of(e, op->args[0]), *b = array_of(e, op->args[1]);
    const char *c = array_of(e, op->args[2]), *name = c, *declaration = "";
    if (op->args[2]->code == OP_MMA && is_continued(e, op->args[2])) {
        e->spellings[op->id].name = name;
    } else {
        name = name_variable(e, op);
        declaration = array_declaration(e, op, name);
    }
    int words = layout_size(op_instruction(op)->operand, LEVEL_REGISTER) *
                elem_bytes(op_instruction(op)->a) / 4;
    int sums = layout_size(e->kernel->target->family->accumulator, LEVEL_REGISTER);
    int rows = count_of(op->args[0]) / words;
    emit_line(
        e,
        "%sEACH(r, %d) tl::wmma_%s<%s, %d>(%s + %d * r, %s + %d * (r %% %d), %s + %d * (r / %d), "
        "%s + %d * r);",
        declaration, count_of(op) / sums, op_instruction(op)->name,
        is_continued(e, op) ? "false" : "true", op_a_signed(op) | op_b_signed(op) << 1, name, sums,
        a, words, rows, b, words, rows, c, sums);
}

// ", mask" or nothing.
static const char *optional(Emitter *e, const Op *op) {
    return op ? arena_printf(e->arena, ", %s", value_at(e, op, "r")) : "";
}

// Declares the window through which a transfer reaches a tensor.
static const char *window_on(Emitter *e, const char *tensor, const Op *op) {
    const Op *base = op->args[TRANSFER_BASE];
    const char *window = names_claim(&e->names, arena_printf(e->arena, "%s_window", tensor));
    emit_line(e, "const tl::Window %s = tl::window(%s%s%s);", window, tensor, optional(e, base),
              optional(e, op->args[TRANSFER_GUARD]));
    return window;
}

static void emit_copy(Emitter *e, const Op *op) {
    const char *window = window_on(e, e->arguments[op_argument(op)], op);
    const Op *wanted = op->args[COPY_MASKS];
    emit_line(e, "EACH(r, %d) tl::copy<%d>(%s, %s, %s, %s, %s%s);",
              count_of(op->args[COPY_OFFSETS]), op_bytes(op), e->buffers[op_memory(op)->number],
              value_at(e, op->args[COPY_OFFSETS], "r"), wanted ? value_at(e, wanted, "r") : "true",
              window, value_at(e, op->args[TRANSFER_OFFSETS], "r"),
              optional(e, op->args[TRANSFER_MASKS]));
}

static void emit_transfer(Emitter *e, const Op *op) {
    const Memory *memory = op_memory(op);
    const Op *offsets = op->args[TRANSFER_OFFSETS], *base = op->args[TRANSFER_BASE];
    bool reads = op->code == OP_READ, global = memory->argument >= 0;
    const char *where = global ? e->arguments[memory->argument] : e->buffers[memory->number];
    const char *place = arena_printf(e->arena, "%s%s", value_at(e, offsets, "r"),
                                     optional(e, op->args[TRANSFER_MASKS]));
    if (op->code == OP_UPDATE) {
        const Op *value = op->args[TRANSFER_VALUE], *expected = op->args[UPDATE_EXPECTED];
        *e->needs_extras = true;
        emit_variable(e, op, name_variable(e, op),
                      arena_printf(e->arena, "tl::atomic<%s, tl::Update::%s>(%s, %s, %s, %s)",
                                   global ? "true" : "false", opcode_name(op_combiner(op)),
                                   value_at(e, value, "r"),
                                   value_at(e, expected ? expected : value, "r"), where, place));
        return;
    }
    if (op->code == OP_WRITE_ADD && op_width(op) == 1) {
        *e->needs_extras = true;
        emit_line(e, "EACH(r, %d) tl::atomic_add<%s>(%s, %s, %s);", count_of(offsets),
                  global ? "true" : "false", value_at(e, op->args[TRANSFER_VALUE], "r"), where,
                  place);
        return;
    }
    const char *registers = reads ? name_variable(e, op) : array_of(e, op->args[TRANSFER_VALUE]);
    if (base || op->code == OP_WRITE_ADD) where = window_on(e, where, op);
    const char *function = op->code == OP_WRITE_ADD ? "add_vector"
                           : base                   ? (reads ? "load" : "store")
                                                    : (reads ? "read" : "write");
    function = op_ldmatrix(op)
                   ? arena_printf(e->arena, "ldmatrix<%s>",
                                  op_ldmatrix(op) == LDMATRIX_TRANSPOSED ? "true" : "false")
                   : arena_printf(e->arena, "%s<%d>", function, op_width(op));
    emit_line(e, "%sEACH(r, %d) tl::%s(%s + %d * r, %s, %s);",
              reads ? array_declaration(e, op, registers) : "", count_of(offsets), function,
              registers, op_width(op), where, place);
}

static void emit_log(Emitter *e, const Op *op) {
    Text operands = {.arena = e->arena};
    for (int i = 0; i < LOG_OPERANDS; i++)
        text_printf(&operands, ", %s%s", i == LOG_GRID ? "print_count, " : "",
                    op->args[i] ? value_at(e, op->args[i], "r") : "true");
    emit_line(e, "EACH(r, %d) tl::log_record(print_log, %d%s);", count_of(op->args[LOG_ELEMENTS]),
              op_statement(op), text_string(&operands));
    emit_line(e, "print_count++;");
}

const Op *presets_of(const Op *branch) {
    const Op *only = branch->otherwise.count == 1 ? branch->otherwise.items[0] : NULL;
    return only && only->code == OP_YIELD ? only : NULL;
}

// An assignment is marked with the line that computes its value, if that is folded into it.
static void locate(Emitter *e, const Op *value, const Op *statement) {
    bool folded = e->spellings[value->id].inlined && op_has(value, TRAIT_ELEMENTWISE);
    if ((folded ? value : statement)->span.source) e->span = (folded ? value : statement)->span;
}

// A merge takes over the variable of an earlier one, if nothing reads that after `assigned`. Inner
// loops do not: LLVM then pairs fewer instructions in backward_sinks.tile.
static void start_merge(Emitter *e, const Op *merge, const Op *initial, int assigned) {
    Spelling *from = &e->spellings[initial->id];
    if (op_has(initial, TRAIT_MERGE) && from->last_read <= assigned &&
        (merge->code != OP_CARRIED || place_of(&e->order, merge)->loops == 1) &&
        strcmp(name_for(e, initial), name_for(e, merge)) == 0) {
        e->spellings[merge->id].name = from->name;
        from->last_read = INT_MAX;
        return;
    }
    locate(e, initial, merge);
    emit_variable(e, merge, name_variable(e, merge), value_at(e, initial, "r"));
}

// Does its text read the variable? With `in_step`, a register that only goes to itself is exempt.
static bool reads(const Emitter *e, const Op *op, const char *variable, bool in_step) {
    if (!e->spellings[op->id].inlined) return e->spellings[op->id].name == variable && !in_step;
    for (int i = 0; i < op->arg_count; i++)
        if (reads(e, op->args[i], variable, in_step && op_has(op, TRAIT_ELEMENTWISE))) return true;
    return false;
}

// The assignments are as if all at once. A loop's result is the variable of its iteration argument.
static void emit_flow(Emitter *e, const Op *op) {
    const char **targets = NEW_ARRAY(e->arena, const char *, op->arg_count);
    const char **values = NEW_ARRAY(e->arena, const char *, op->arg_count);
    for (int i = 0; i < op->arg_count; i++) {
        const Op *value = op->args[i];
        targets[i] = e->spellings[flow_target(&e->order, op, i)->id].name;
        if (e->spellings[value->id].name == targets[i]) continue;
        values[i] = value_at(e, value, "r");
        int j = 0;
        while (j <= i && !(values[j] && reads(e, value, targets[j], j == i))) j++;
        if (j > i) continue;
        const char *saved = names_claim(&e->names, arena_printf(e->arena, "%s_next", targets[i]));
        locate(e, value, op);
        emit_variable(e, value, saved, values[i]);
        values[i] = arena_printf(e->arena, value->type.rank ? "%s[r]" : "%s", saved);
    }
    for (int i = 0; i < op->arg_count; i++) {
        locate(e, op->args[i], op);
        if (values[i] && op->args[i]->type.rank)
            emit_line(e, "EACH(r, %d) %s[r] = %s;", count_of(op->args[i]), targets[i], values[i]);
        else if (values[i])
            emit_line(e, "%s = %s;", targets[i], values[i]);
    }
    locate(e, op, op);
    if (op->code == OP_BREAK) emit_line(e, "break;");
}

static void emit_control(Emitter *e, const Op *op) {
    const Op *presets = presets_of(op);
    const Place *place = place_of(&e->order, op);
    FOR_EACH_OP (carried, &op->carried) start_merge(e, carried, carried->args[0], place->position);
    for (int i = 0; i < op->results.count; i++) {
        const Op *result = op->results.items[i];
        if (op_is_loop(op))
            e->spellings[result->id].name = e->spellings[result->args[0]->id].name;
        else if (presets)
            start_merge(e, result, presets->args[i], place->end);
        else
            emit_variable(e, result, name_variable(e, result), NULL);
    }
    locate(e, op, op);
    const Name *outer = e->names.newest;
    if (op->code == OP_IF) {
        emit_line(e, "if (%s) {", value_at(e, op->args[0], ""));
    } else if (op->code == OP_LOOP) {
        emit_line(e, "while (true) {");
    } else {
        const char *end = value_at(e, op->args[1], ""), *step = value_at(e, op->args[2], "");
        const char *counter = name_variable(e, op);
        bool advances = op->args[2]->code == OP_CONST && op_constant(op->args[2]).i > 0;
        emit_line(e, "for (i32 %s = %s; %s < %s%s; %s = tl::advance(%s, %s, %s)) {", counter,
                  value_at(e, op->args[0], ""), counter, end,
                  advances ? "" : arena_printf(e->arena, " && %s > 0", step), counter, counter,
                  step, end);
    }
    emit_block(e, &op->body);
    if (op->otherwise.count && !presets) {
        emit_line(e, "} else {");
        emit_block(e, &op->otherwise);
    }
    emit_line(e, "}");
    names_release(&e->names, outer);
}

static void emit_statement(Emitter *e, const Op *op) {
    const char *batches = op_bulk(op) && e->batches ? e->batches : "";
    switch (op->code) {
    case OP_FOR:
    case OP_LOOP:
    case OP_IF: emit_control(e, op); break;
    case OP_YIELD:
    case OP_BREAK: emit_flow(e, op); break;
    case OP_RETURN:
        // A bulk copy must not outlive the LDS that it writes to.
        if (e->batches) emit_line(e, "tl::wait_copies<0>(%s);", e->batches);
        emit_line(e, "return;");
        break;
    case OP_BARRIER:
        if (op_publishes(op)) emit_line(e, "tl::publish();");
        emit_line(e, "tl::%s_barrier(%s);",
                  op_bulk(op)     ? "copy"
                  : op_global(op) ? "full"
                                  : "lds",
                  batches);
        break;
    case OP_SCHEDULE_BARRIER: emit_line(e, "tl::schedule_barrier();"); break;
    case OP_COMMIT_COPIES: emit_line(e, "tl::commit_copies(%s);", batches); break;
    case OP_WAIT_COPIES:
        if (*batches)
            emit_bulk_wait(e, op);
        else
            emit_line(e, "tl::wait_copies<%d>();", op_pending(op));
        break;
    case OP_COPY: emit_copy(e, op); break;
    case OP_PIN: emit_pin(e, op); break;
    case OP_CONCAT: emit_concat(e, op); break;
    case OP_COMBINE: emit_combine(e, op); break;
    case OP_DOT: emit_dot(e, op); break;
    case OP_RANDOM_FOUR: emit_random_four(e, op); break;
    case OP_MMA: emit_mma(e, op); break;
    case OP_MATRIX: emit_matrices(e, op); break;
    case OP_GROUP_MMA: emit_group_product(e, op); break;
    case OP_BULK_COPY: emit_bulk_copy(e, op); break;
    case OP_AWAIT: emit_await(e, op); break;
    case OP_READ:
    case OP_WRITE:
    case OP_UPDATE:
    case OP_WRITE_ADD: emit_transfer(e, op); break;
    case OP_LOG_RECORDS: emit_log(e, op); break;
    default: emit_variable(e, op, name_variable(e, op), definition_at(e, op, "r"));
    }
}

void emit_block(Emitter *e, const Block *block) {
    const Name *outer = e->names.newest;
    e->indent++;
    FOR_EACH_OP (op, block) {
        bool inlined = e->spellings[op->id].inlined;
        bool listed = op_table(op) && !table_formula(e->arena, op, "r");
        if (op->span.source && (listed || !inlined)) e->span = op->span;
        if (listed) emit_table(e, op);
        if (!inlined) emit_statement(e, op);
    }
    e->indent--;
    names_release(&e->names, outer);
}
