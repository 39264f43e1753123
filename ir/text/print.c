#include "ir/text/print.h"

#include "ir/family.h"
#include "ir/shared_layout.h"
#include "ir/text/fields.h"
#include "ir/text/names.h"
#include "support/format.h"

#include <float.h>
#include <math.h>
#include <string.h>

typedef struct {
    Arena *arena;
    Text *out;
    const Kernel *kernel;
    bool in_launch;
    Name *taken;
    const char **values, **memories; // their names, by id and by number
    VEC(const Layout *) layouts;     // by their numbers
} Printer;

#define PRINT(...) text_printf(p->out, __VA_ARGS__)

// "acc", then "acc.2". Those without a name count from 0.
static const char *unique_name(Printer *p, Name **taken, char sigil, const char *name) {
    int before = name_entry(p->arena, taken, name ? name : "")->count++;
    if (!name) return arena_printf(p->arena, "%c%d", sigil, before);
    return arena_printf(p->arena, before ? "%c%s.%d" : "%c%s", sigil, name, before + 1);
}

// With few digits that read back as the same `elem`, or with ELEM_NONE as the same double.
static void print_real(Printer *p, double value, Elem elem) {
    const char *text = "";
    for (int digits = FLT_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        text = arena_printf(p->arena, "%.*g", digits, value);
        if (elem == ELEM_NONE ? parse_f64(text) == value : parse_f32(text, NULL) == value) break;
    }
    PRINT("%s%s", text, strpbrk(text, ".en") ? "" : ".0");
}

static void print_constant(Printer *p, Elem elem, Scalar value) {
    uint64_t bits = scalar_to_bits(elem, value);
    bool as_bits =
        elem_is_float(elem) && isnan(value.f) && bits != scalar_to_bits(elem, (Scalar){.f = NAN});
    if (elem == ELEM_BOOL)
        PRINT("%s", value.i ? "true" : "false");
    else if (as_bits)
        PRINT("%#llx", (unsigned long long)bits);
    else if (elem_is_float(elem))
        print_real(p, isnan(value.f) ? NAN : value.f, elem);
    else
        PRINT("%lld", (long long)value.i);
    if (as_bits || (elem != ELEM_BOOL && elem != ELEM_I32 && elem != ELEM_F32))
        PRINT(":%s", elem_name(elem));
}

// It is written in the place of each use.
static bool is_inline(const Printer *p, const Op *op) {
    return op->code == OP_CONST || (p->in_launch && op_has(op, TRAIT_LEAF));
}

// What an operation addresses stands before its operands. Returns whether there was any.
static bool print_subjects(Printer *p, const char *before, const Op *op) {
    const char *separator = before;
    for (int slot = 1; slot <= MAX_ATTRIBUTES; slot++) {
        Attribute attribute = attribute_in_slot(op->code, slot);
        if (attribute == ATTRIBUTE_SIZE)
            PRINT("%s$%s", separator, p->kernel->sizes.items[op_size(op)]);
        else if (attribute == ATTRIBUTE_ARGUMENT)
            PRINT("%s@%s", separator, p->kernel->arguments.items[op_argument(op)].name);
        else if (attribute == ATTRIBUTE_MEMORY && op_memory(op))
            PRINT("%s%s", separator, p->memories[op_memory(op)->number]);
        else
            continue;
        separator = ", ";
    }
    return separator != before;
}

static void print_operand(Printer *p, const char *before, const Op *op) {
    PRINT("%s", before);
    if (!op)
        PRINT("_");
    else if (op->code == OP_CONST)
        print_constant(p, op->type.elem, op_constant(op));
    else if (is_inline(p, op))
        print_subjects(p, "", op);
    else // a dump comes before the verifier, so a faulty pass may have left it undefined
        PRINT("%s", p->values[op->id] ? p->values[op->id] : "%?");
}

static void print_definition(Printer *p, const char *before, const Op *op) {
    p->values[op->id] = unique_name(p, &p->taken, '%', op->name);
    PRINT("%s%s", before, p->values[op->id]);
}

static void print_type(Printer *p, Type type) {
    if (type.elem == ELEM_NONE) return;
    PRINT(" : %s", type_string(p->arena, type));
    if (!type.layout) return;
    int number = 0;
    while (number < p->layouts.count && !layout_equal(p->layouts.items[number], type.layout))
        number++;
    if (number == p->layouts.count) PUSH(p->arena, p->layouts, type.layout);
    PRINT(" #%d", number);
}

static void print_list(Printer *p, const char *name, const int *items, int count) {
    for (int i = 0; i < count; i++) i ? PRINT(", %d", items[i]) : PRINT(" %s=[%d", name, items[i]);
    if (count) PRINT("]");
}

static void print_fields(Printer *p, const TextField *field, const void *structure) {
    for (; field->name; field++) {
        const void *member = (const char *)structure + field->offset;
        const int *integers = member;
        if (field->kind == TEXT_FLAG && *(const bool *)member) PRINT(" %s", field->name);
        if (field->kind == TEXT_INTEGER && *integers != field->fallback)
            PRINT(" %s=%d", field->name, *integers);
        if (field->kind == TEXT_REAL && *(const double *)member != 0) {
            PRINT(" %s=", field->name);
            print_real(p, *(const double *)member, ELEM_NONE);
        }
        int count = field->capacity;
        while (count && !integers[count - 1]) count--;
        print_list(p, field->name, integers, count);
    }
}

static void print_attributes(Printer *p, const Op *op) {
    for (int slot = 1; slot <= MAX_ATTRIBUTES; slot++) {
        Attribute attribute = attribute_in_slot(op->code, slot);
        const AttributeValue value = op->attributes[slot];
        if (attribute == ATTRIBUTE_COUNT) return;
        const char *name = attribute_info[attribute].name;
        switch (attribute_info[attribute].kind) {
        case ATTRIBUTE_KIND_FLAG:
            if (value.as_FLAG) PRINT(" %s", name);
            break;
        case ATTRIBUTE_KIND_INTEGER:
            if (value.as_INTEGER || attribute == ATTRIBUTE_AXIS)
                PRINT(" %s=%d", name, value.as_INTEGER);
            break;
        case ATTRIBUTE_KIND_OPCODE: PRINT(" %s=%s", name, opcode_name(value.as_OPCODE)); break;
        case ATTRIBUTE_KIND_INSTRUCTION:
            if (value.as_INSTRUCTION) PRINT(" %s=%s", name, value.as_INSTRUCTION->name);
            break;
        case ATTRIBUTE_KIND_TABLE:
            if (value.as_TABLE) print_list(p, name, value.as_TABLE, (int)type_elements(op->type));
            break;
        default: break;
        }
    }
}

static void print_indexing(Printer *p, const Op *op) {
    const Indexing *indexing = op_indexing(op);
    if (op->args[ACCESS_TILE] && !op_memory(op)) print_operand(p, " ", op->args[ACCESS_TILE]);
    PRINT("[");
    for (int axis = 0; axis < indexing->rank; axis++) {
        print_operand(p, axis ? ", " : "", AXIS_ARG(op, axis, AXIS_START));
        if (indexing->tile_axis[axis] >= 0) PRINT(" + axis%d", indexing->tile_axis[axis]);
        if (AXIS_ARG(op, axis, AXIS_GATHER))
            print_operand(p, " + ", AXIS_ARG(op, axis, AXIS_GATHER));
        if (AXIS_ARG(op, axis, AXIS_LOW) || AXIS_ARG(op, axis, AXIS_HIGH)) {
            print_operand(p, " in ", AXIS_ARG(op, axis, AXIS_LOW));
            print_operand(p, "..", AXIS_ARG(op, axis, AXIS_HIGH));
        }
        if (indexing->align[axis] != 1) PRINT(" align=%d", indexing->align[axis]);
    }
    PRINT("]");
    if (op->args[ACCESS_VALUE]) print_operand(p, ", ", op->args[ACCESS_VALUE]);
    if (op->args[ACCESS_TILE] && op_memory(op))
        print_operand(p, " expected=", op->args[ACCESS_TILE]);
    if (op->args[ACCESS_GUARD]) print_operand(p, " guard=", op->args[ACCESS_GUARD]);
    if (op->args[ACCESS_STAGE]) print_operand(p, " stage=", op->args[ACCESS_STAGE]);
}

static void print_block(Printer *p, const Block *block, int indent);

static bool has_lines(const Printer *p, const Block *block) {
    FOR_EACH_OP (op, block) {
        if (!is_inline(p, op)) return true;
    }
    return false;
}

static void print_control(Printer *p, const Op *op, int indent) {
    for (int i = 0; i < op->carried.count; i++) {
        print_definition(p, i ? ", " : " carries ", op->carried.items[i]);
        print_operand(p, " = ", op->carried.items[i]->args[0]);
    }
    PRINT(" {\n");
    print_block(p, &op->body, indent + 2);
    if (has_lines(p, &op->otherwise)) PRINT("%*s} else {\n", indent, "");
    print_block(p, &op->otherwise, indent + 2);
    PRINT("%*s}", indent, "");
    for (int i = 0; i < op->results.count; i++) {
        print_definition(p, i ? ", " : " -> ", op->results.items[i]);
        print_type(p, op->results.items[i]->type);
    }
}

static void print_block(Printer *p, const Block *block, int indent) {
    FOR_EACH_OP (op, block) {
        if (is_inline(p, op)) continue;
        PRINT("%*s", indent, "");
        if (op->type.elem != ELEM_NONE) print_definition(p, "", op);
        PRINT("%s%s", op->type.elem != ELEM_NONE ? " = " : "", opcode_name(op->code));
        bool has_subject = print_subjects(p, " ", op);
        if (op_indexing(op)) print_indexing(p, op);
        for (int i = 0; i < op->arg_count && !op_indexing(op); i++)
            print_operand(p, i || has_subject ? ", " : " ", op->args[i]);
        print_attributes(p, op);
        op_has(op, TRAIT_CONTROL) ? print_control(p, op, indent) : print_type(p, op->type);
        PRINT("\n");
    }
}

static void print_quoted(Printer *p, const char *before, const char *text) {
    static const char escapes[] = "nt\\\"", meanings[] = "\n\t\\\"";
    PRINT("%s\"", before);
    for (; *text; text++) {
        const char *special = strchr(meanings, *text);
        special ? PRINT("\\%c", escapes[special - meanings]) : text_append(p->out, text, 1);
    }
    PRINT("\"");
}

static void print_head(Printer *p) {
    const Kernel *kernel = p->kernel;
    PRINT("kernel @%s stage=%s", kernel->name, stage_names[kernel->stage]);
    if (kernel->target) PRINT(" target=%s", kernel->target->name);
    if (kernel->target && kernel->target->cu_mode) PRINT(" cu_mode");
    PRINT(" variant=%s", variant_names[kernel->fast_variant]);
    print_fields(p, kernel_fields, kernel);
    Printer line = {.arena = p->arena, .out = &(Text){.arena = p->arena}};
    print_fields(&line, estimate_fields, kernel);
    if (line.out->length) PRINT("\n %s", text_string(line.out));
    for (int i = 0; i < kernel->parameter_values.count; i++)
        print_quoted(p, i ? ", " : "\n  parameters ", kernel->parameter_values.items[i]);
    for (int i = 0; i < kernel->sizes.count; i++)
        PRINT("%s$%s", i ? ", " : "\n  sizes ", kernel->sizes.items[i]);
    PRINT("\n");
}

static void print_argument(Printer *p, const Argument *argument) {
    static const char *const modes[] = {"in", "out", "inout"};
    PRINT("  %s @%s : %s", modes[argument->mode], argument->name, elem_name(argument->elem));
    for (int axis = 0; axis < argument->rank; axis++)
        print_operand(p, axis ? ", " : "[", argument->shape[axis]);
    if (argument->is_tensor) {
        PRINT("]");
        print_fields(p, tensor_fields, &argument->fast);
    }
    PRINT("\n");
}

static void print_buffer(Printer *p, const Memory *buffer) {
    PRINT("  buffer %s", p->memories[buffer->number]);
    print_type(p, buffer->type);
    print_fields(p, buffer_fields, buffer);
    const SharedLayout *layout = buffer->layout;
    if (layout) {
        PRINT(" layout(");
        for (const SharedDigit *d = layout->digits; d < layout->digits + layout->count; d++) {
            if (d != layout->digits) PRINT(" ");
            if (d->size) PRINT("%d:", d->size);
            PRINT("%d*%d=%d", d->axis, d->stride, d->pitch);
        }
        PRINT(")");
        print_fields(p, shared_layout_fields, layout);
    }
    PRINT("\n");
}

static void print_launch(Printer *p) {
    const Kernel *kernel = p->kernel;
    PRINT("launch {\n");
    print_block(p, &kernel->launch, 2);
    for (int i = 0; i < kernel->requirements.count; i++) {
        print_operand(p, "  require ", kernel->requirements.items[i].condition);
        PRINT("\n");
    }
    for (int axis = 0; axis < kernel->grid_rank; axis++)
        print_operand(p, axis ? ", " : "  grid ", kernel->grid[axis]);
    PRINT("\n}\n");
}

static void name_memories(Printer *p) {
    const Kernel *kernel = p->kernel;
    Name *taken = NULL;
    for (int i = 0; i < kernel->arguments.count; i++)
        unique_name(p, &taken, '@', kernel->arguments.items[i].name);
    p->memories = NEW_ARRAY(p->arena, const char *, kernel->memories.count);
    for (int i = 0; i < kernel->memories.count; i++) {
        const Memory *memory = kernel->memories.items[i];
        p->memories[i] = memory->argument < 0 ? unique_name(p, &taken, '@', memory->name)
                                              : arena_printf(p->arena, "@%s", memory->name);
    }
}

void ir_print(Text *out, const Kernel *kernel) {
    Arena *arena = arena_child(out->arena);
    Text body = {.arena = arena}, launch = {.arena = arena};
    Printer *p = &(Printer){.arena = arena,
                            .out = &body,
                            .kernel = kernel,
                            .values = NEW_ARRAY(arena, const char *, kernel->op_count)};
    // The blocks go first, since the declarations before them use their layouts and their names.
    name_memories(p);
    print_block(p, &kernel->body, 2);
    p->out = &launch, p->in_launch = true, p->taken = NULL;
    print_launch(p);

    p->out = out;
    print_head(p);
    for (int i = 0; i < kernel->arguments.count; i++)
        print_argument(p, &kernel->arguments.items[i]);
    for (int i = 0; i < kernel->memories.count; i++)
        if (kernel->memories.items[i]->argument < 0) print_buffer(p, kernel->memories.items[i]);
    for (int i = 0; i < kernel->prints.count; i++) {
        print_quoted(p, "  message ", kernel->prints.items[i].text);
        print_type(p, kernel->prints.items[i].type);
        PRINT("\n");
    }
    for (int i = 0; i < p->layouts.count; i++)
        PRINT("  #%d = %s\n", i, layout_string(arena, p->layouts.items[i]));
    PRINT("%sbody {\n%s}\n", text_string(&launch), text_string(&body));
    arena_free(arena);
}
