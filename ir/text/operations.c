// Makes an operation of a line, by its row in ops.def.
#include "ir/family.h"
#include "ir/text/reader.h"
#include "support/basics.h"

#include <limits.h>

// Above all that the compiler makes, and safe to multiply by a few bytes.
enum { MOST_ELEMENTS = 1 << 20, LARGEST_ATTRIBUTE = 1 << 20, LARGEST_ALIGNMENT = 1 << 16 };

static char first_character(Span token) {
    return token.source->text[token.offset];
}

void read_type(Reader *r, Span elem, const Spans *sizes, Span layout) {
    Type type = {.elem = read_elem(r, elem)};
    for (int i = 0; i < sizes->count; i++) {
        if (i == MAX_RANK) refuse(r, sizes->items[i], "over the limit of %d axes", MAX_RANK);
        type.shape[type.rank++] = read_integer(r, sizes->items[i], 1, MOST_ELEMENTS);
        if (type_elements(type) > MOST_ELEMENTS)
            refuse(r, sizes->items[i], "over the limit of %d elements", MOST_ELEMENTS);
    }
    if (layout.source) type.layout = meaning_of(r, &r->declared, layout);
    r->line.type = type;
}

// A size, an argument or a buffer.
static void read_subject(Reader *r, Op *op, Attribute attribute, Span token) {
    bool is_size = attribute == ATTRIBUTE_SIZE, is_memory = attribute == ATTRIBUTE_MEMORY;
    const Subject *named =
        first_character(token) == (is_size ? '$' : '@') ? meaning_of(r, &r->declared, token) : NULL;
    if (!named || (is_memory ? !named->memory : named->number < 0))
        refuse(r, token, "expected %s",
               is_size     ? "a size"
               : is_memory ? "a tensor or a buffer"
                           : "an argument");
    if (is_memory)
        op_set_memory(op, named->memory);
    else
        op_attribute(op, attribute)->as_INTEGER = named->number;
}

// The type of an operation whose line gives none.
static Type usual_type(const Reader *r, const Op *op) {
    const Op *last = op->arg_count ? op->args[op->arg_count - 1] : NULL;
    if (op->code == OP_ARGUMENT)
        return type_scalar(r->b.kernel->arguments.items[op_argument(op)].elem);
    if (!last || !op_has(op, TRAIT_ELEMENTWISE)) return type_scalar(ELEM_I32);
    return op_has(op, TRAIT_COMPARISON) ? type_with_elem(last->type, ELEM_BOOL) : last->type;
}

// Equal leaves are one operation, since passes compare operands by identity.
Op *read_operand(Reader *r, Span token) {
    char sigil = first_character(token);
    if (sigil == '_') return NULL;
    if (sigil == '%') return meaning_of(r, &r->values, token);
    Builder b = {r->b.kernel, &r->leaves, token};
    if (sigil != '$' && sigil != '@') {
        Elem elem;
        Scalar value = read_constant(r, token, &elem);
        unsigned long long bits = scalar_to_bits(elem, value);
        Name *name =
            name_entry(r->arena, &r->values, arena_printf(r->arena, "%d %llx", elem, bits));
        return name->meaning = name->meaning ? name->meaning : build_const(&b, elem, value);
    }
    Name *name = name_entry(r->arena, &r->values, token_text(r, token));
    if (name->meaning) return name->meaning;
    Op *leaf = build_op(&b, sigil == '$' ? OP_SIZE : OP_ARGUMENT, (Type){0}, 0);
    read_subject(r, leaf, attribute_in_slot(leaf->code, 1), token);
    leaf->type = usual_type(r, leaf);
    leaf->name = token_name(r, token);
    return name->meaning = leaf;
}

static Opcode read_opcode(Reader *r, Span token) {
    for (Opcode code = 0; code < OP_COUNT; code++)
        if (token_is(token, opcode_name(code))) return code;
    refuse(r, token, "there is no operation '%s'", token_text(r, token));
}

static const MatrixInstruction *read_instruction(Reader *r, Span token) {
    const Target *target = r->b.kernel->target;
    if (!target) refuse(r, token, "an instruction needs the kernel's target");
    for (int i = 0; i < target->family->instruction_count; i++)
        if (token_is(token, target->family->instructions[i].name))
            return &target->family->instructions[i];
    refuse(r, token, "%s has no instruction '%s'", target->name, token_text(r, token));
}

static void read_attribute(Reader *r, Op *op, Attribute attribute) {
    const char *name = attribute_info[attribute].name;
    AttributeKind kind = attribute_info[attribute].kind;
    AttributeValue *value = op_attribute(op, attribute);
    bool is_required = kind == ATTRIBUTE_KIND_OPCODE || kind == ATTRIBUTE_KIND_TABLE;
    if (kind == ATTRIBUTE_KIND_FLAG) value->as_FLAG = read_flag(r, name);
    if (!is_required && kind != ATTRIBUTE_KIND_INTEGER && kind != ATTRIBUTE_KIND_INSTRUCTION)
        return;
    const Setting *setting = take_setting(r, name);
    if (!setting && is_required) refuse(r, op->span, "%s needs '%s='", opcode_name(op->code), name);
    if (!setting) return;
    if (kind == ATTRIBUTE_KIND_TABLE) {
        value->as_TABLE = read_list(r, setting, INT_MIN, INT_MAX);
        if (setting->list.count != type_elements(op->type))
            refuse(r, setting->name, "the table needs an entry for each of the result's registers");
    } else if (kind == ATTRIBUTE_KIND_INTEGER) {
        value->as_INTEGER = read_integer(r, setting_value(r, setting), 0, LARGEST_ATTRIBUTE);
    } else if (kind == ATTRIBUTE_KIND_OPCODE) {
        value->as_OPCODE = read_opcode(r, setting_value(r, setting));
    } else {
        value->as_INSTRUCTION = read_instruction(r, setting_value(r, setting));
    }
}

static Op *read_named_operand(Reader *r, const char *name) {
    const Setting *setting = take_setting(r, name);
    if (!setting) return NULL;
    Span token = setting_value(r, setting);
    bool is_word =
        first_character(token) >= 'A' && !token_is(token, "true") && !token_is(token, "false");
    if (is_word) refuse(r, token, "expected an operand");
    return read_operand(r, token);
}

AxisText *new_axis(Reader *r, Span start, Span tile_axis, Span gather) {
    AxisText axis = {{[AXIS_START] = start, [AXIS_GATHER] = gather}, .tile_axis = tile_axis};
    return arena_copy(r->arena, &axis, sizeof axis);
}

static Op *read_access(Reader *r, Opcode code) {
    const Line *line = &r->line;
    if (line->axes.count > MAX_RANK) refuse(r, r->b.span, "over the limit of %d axes", MAX_RANK);
    Op *op = build_access(&r->b, code, line->type, NULL, line->axes.count);
    if (op_declares(op, ATTRIBUTE_MEMORY))
        read_subject(r, op, ATTRIBUTE_MEMORY, line->operands.items[0]);
    else
        op->args[ACCESS_TILE] = read_operand(r, line->operands.items[0]);
    for (int axis = 0; axis < line->axes.count; axis++) {
        const AxisText *text = &line->axes.items[axis];
        for (AxisOperand which = 0; which < AXIS_OPERANDS; which++)
            if (text->operands[which].source)
                AXIS_ARG(op, axis, which) = read_operand(r, text->operands[which]);
        if (text->tile_axis.source)
            op_indexing(op)->tile_axis[axis] = token_text(r, text->tile_axis)[4] - '0';
        if (text->align.source)
            op_indexing(op)->align[axis] = read_integer(r, text->align, 1, LARGEST_ALIGNMENT);
    }
    if (line->operands.count > 1) op->args[ACCESS_VALUE] = read_operand(r, line->operands.items[1]);
    if (code == OP_ATOMIC) op->args[ACCESS_TILE] = read_named_operand(r, "expected");
    op->args[ACCESS_GUARD] = read_named_operand(r, "guard");
    op->args[ACCESS_STAGE] = read_named_operand(r, "stage");
    return op;
}

static Op *read_plain(Reader *r, Opcode code) {
    const Spans *tokens = &r->line.operands;
    Op *op = build_op(&r->b, code, r->line.type, tokens->count);
    int taken = 0;
    for (int slot = 1; slot <= MAX_ATTRIBUTES; slot++) {
        Attribute attribute = attribute_in_slot(code, slot);
        if (attribute == ATTRIBUTE_SIZE || attribute == ATTRIBUTE_ARGUMENT ||
            attribute == ATTRIBUTE_MEMORY)
            read_subject(r, op, attribute,
                         taken < tokens->count ? tokens->items[taken++] : op->span);
    }
    op->arg_count -= taken;
    for (int i = 0; i < op->arg_count; i++) op->args[i] = read_operand(r, tokens->items[taken + i]);
    return op;
}

static void define_value(Reader *r, Span name, Op *op) {
    define(r, &r->values, name, op);
    op->name = token_name(r, name);
}

Op *read_operation(Reader *r, Span result, Span name, bool has_block) {
    Opcode code = read_opcode(r, name);
    bool indexes = opcode_info[code].slots[ATTRIBUTE_INDEXING];
    if (code == OP_CONST) refuse(r, name, "a constant stands in the place of an operand");
    if (has_block != opcode_has(code, TRAIT_CONTROL))
        refuse(r, name, "%s %s block", opcode_name(code), has_block ? "takes no" : "needs a");
    if (indexes != r->line.is_indexed)
        refuse(r, name, "%s %s indices", opcode_name(code), indexes ? "needs" : "takes no");
    r->b.span = name;
    Op *op = indexes ? read_access(r, code) : read_plain(r, code);
    if (result.source && op->type.elem == ELEM_NONE) op->type = usual_type(r, op);
    for (Attribute attribute = 0; attribute < ATTRIBUTE_COUNT; attribute++)
        if (op_declares(op, attribute)) read_attribute(r, op, attribute);
    if (result.source) define_value(r, result, op);
    end_line(r);
    return op;
}

void read_carried(Reader *r, Op *loop, Span name, Span initial) {
    Op *first = read_operand(r, initial);
    if (!first) refuse(r, initial, "an iteration argument needs a first value");
    Builder b = {r->b.kernel, &loop->carried, name};
    define_value(r, name, build(&b, OP_CARRIED, first->type, first, NULL, NULL));
}

void read_result(Reader *r, Op *control, Span name) {
    int number = control->results.count;
    Op *carried = number < control->carried.count ? control->carried.items[number] : NULL;
    Type type = r->line.type;
    if (type.elem == ELEM_NONE) type = carried ? carried->type : type_scalar(ELEM_I32);
    Builder b = {r->b.kernel, &control->results, name};
    Op *result = build_op(&b, OP_RESULT, type, carried != NULL);
    if (carried) result->args[0] = carried;
    define_value(r, name, result);
    end_line(r);
}

void open_block(Reader *r, Block *block, Span brace) {
    if (r->outer.count == DEEPEST_BLOCK)
        refuse(r, brace, "blocks nest deeper than the limit of %d", DEEPEST_BLOCK);
    PUSH(r->arena, r->outer, r->b.block);
    r->b.block = block;
}
