// Writes the products of groups of waves: PTX's wgmma, with the descriptors of its operands and the
// bulk copies that bring them.
#include "ir/groups.h"
#include "codegen/emitter.h"

#include <string.h>

static const char *ptx_type(Elem elem, bool is_signed) {
    return elem != ELEM_I8 ? elem_name(elem) : is_signed ? "s8" : "u8";
}

static bool has_rows_in_lds(const Op *op) {
    return op->args[1]->code == OP_MATRIX;
}

// Each form has a function, since it names each of its registers.
static const char *function_name(Arena *arena, const Op *op) {
    const MatrixInstruction *m = op_instruction(op);
    const char *rows = !has_rows_in_lds(op) ? "r" : op_transposed(op->args[1]) ? "t" : "n";
    return arena_printf(arena, "wgmma_n%d_%s_%s_%s%s", group_columns(op),
                        ptx_type(m->b, op_b_signed(op)), ptx_type(m->a, op_a_signed(op)), rows,
                        op_transposed(op->args[0]) ? "t" : "n");
}

// The factors of the operands, and whether each lies across k.
static const char *immediates(Arena *arena, const Op *op) {
    Elem elem = op_instruction(op)->a;
    if (elem_bytes(elem) == 1) return elem == ELEM_I8 ? "" : ", 1, 1";
    if (!has_rows_in_lds(op)) return arena_printf(arena, ", 1, 1, %d", op_transposed(op->args[0]));
    return arena_printf(arena, ", 1, 1, %d, %d", op_transposed(op->args[1]),
                        op_transposed(op->args[0]));
}

static void define_function(Text *out, const Op *op, const char *name) {
    const MatrixInstruction *m = op_instruction(op);
    int sums = group_columns(op) / 2, rows = has_rows_in_lds(op) ? 1 : FRAGMENT_WORDS;
    text_printf(out,
                "DEVICE void %s(%s *d, const %s *a, i64 b, bool adds) {\n"
                "    asm volatile(\"{.reg .pred p; setp.ne.u32 p, %%%d, 0; \"\n"
                "        \"wgmma.mma_async.sync.aligned.m64n%dk%d.%s.%s.%s {",
                name, elem_name(m->sum), rows == 1 ? "i64" : "u32", sums + rows + 1,
                group_columns(op), m->depth, m->sum == ELEM_I32 ? "s32" : "f32",
                ptx_type(m->b, op_b_signed(op)), ptx_type(m->a, op_a_signed(op)));
    for (int i = 0; i < sums; i++) text_printf(out, "%s%%%d", i ? ", " : "", i);
    text_printf(out, rows == 1 ? "}, " : "}, {");
    for (int i = 0; i < rows; i++) text_printf(out, "%s%%%d", i ? ", " : "", sums + i);
    text_printf(out, "%s, %%%d, p%s;}\"\n        : ", rows == 1 ? "" : "}", sums + rows,
                immediates(out->arena, op));
    for (int i = 0; i < sums; i++)
        text_printf(out, "%s\"+%s\"(d[%d])", i ? ", " : "", m->sum == ELEM_I32 ? "r" : "f", i);
    text_printf(out, "\n        : ");
    for (int i = 0; i < rows; i++) text_printf(out, "\"%s\"(a[%d]), ", rows == 1 ? "l" : "r", i);
    text_printf(out, "\"l\"(b), \"r\"(u32(adds)));\n}\n");
}

static bool changes_in(const Emitter *e, const Op *op, const Op *loop, bool *seen) {
    if (op == loop) return true;
    if (seen[op->id] || !order_inside(&e->order, op, loop)) return false;
    seen[op->id] = true;
    if (op->code == OP_CARRIED || op->code == OP_AWAIT || op_has(op, TRAIT_READS)) return true;
    FOR_EACH_OP (value, &place_of(&e->order, op)->incoming) {
        if (changes_in(e, value, loop, seen)) return true;
    }
    for (int i = 0; i < op->arg_count; i++)
        if (op->args[i] && changes_in(e, op->args[i], loop, seen)) return true;
    return false;
}

static bool reuses_registers(const Emitter *e, const Op *product) {
    const Op *loop = place_of(&e->order, product)->loop;
    return loop && !has_rows_in_lds(product) &&
           !changes_in(e, product->args[1], loop, NEW_ARRAY(e->arena, bool, e->kernel->op_count));
}

void emit_group_product(Emitter *e, const Op *op) {
    const char *function = function_name(e->arena, op);
    if (!strstr(text_string(e->group_functions), arena_printf(e->arena, " %s(", function)))
        define_function(e->group_functions, op, function);
    const char *columns = array_of(e, op->args[0]), *rows = array_of(e, op->args[1]);
    const char *name = name_variable(e, op);
    int count = (int)type_elements(op->type), sums = group_columns(op) / 2, repeats = count / sums;
    emit_variable(e, op, name, op->args[2] ? value_at(e, op->args[2], "r") : NULL);
    if (reuses_registers(e, op))
        emit_line(e, "tl::keep_alive<%d>(%s);", (int)type_elements(op->args[1]->type), rows);
    emit_line(e, "tl::start_products<%d>(%s);", op->args[2] ? count : 0, name);
    emit_line(e, "EACH(r, %d) tl::%s(%s + %d * (r %% %d), %s + %d * r, %s[r / %d], %s);",
              repeats * (int)type_elements(op->args[0]->type), function, name, sums, repeats, rows,
              has_rows_in_lds(op) ? 1 : FRAGMENT_WORDS, columns, repeats,
              op->args[2] ? "true" : arena_printf(e->arena, "r >= %d", repeats));
    emit_line(e, "tl::commit_products();");
}

void emit_await(Emitter *e, const Op *op) {
    emit_line(e, "tl::await_products<%d>();", op_pending(op));
    if (!op->args[0]) return;
    const char *name = name_variable(e, op);
    emit_variable(e, op, name, value_at(e, op->args[0], "r"));
    emit_line(e, "tl::keep_in_place<%d>(%s);", (int)type_elements(op->type), name);
}

void emit_matrices(Emitter *e, const Op *op) {
    const Memory *buffer = op_memory(op);
    int row_bytes = matrix_row_bytes(buffer), rows = buffer->type.shape[1 - buffer->layout->inner];
    emit_variable(e, op, name_variable(e, op),
                  arena_printf(e->arena, "tl::matrix<%d, %d>(%s, %s, %s)", row_bytes, rows,
                               e->buffers[buffer->number], value_at(e, op->args[0], ""),
                               value_at(e, op->args[1], "r")));
}

void emit_bulk_copy(Emitter *e, const Op *op) {
    const Memory *buffer = op_memory(op);
    TensorMap map = tensor_map_into(buffer, op_argument(op), op_axis(op));
    Text positions = {.arena = e->arena};
    for (int i = op->arg_count - 1; i >= BULK_POSITIONS; i--)
        text_printf(&positions, ", %s", value_at(e, op->args[i], ""));
    const Op *guard = op->args[BULK_GUARD];
    emit_line(e, "tl::bulk_copy<%d>(%s, %s, %s, %s, %s%s);", map.rows * map.row_bytes, e->batches,
              guard ? value_at(e, guard, "") : "true", e->buffers[buffer->number],
              value_at(e, op->args[BULK_OFFSET], ""), e->map_names[tensor_map_place(&e->maps, map)],
              text_string(&positions));
}

// Unless another pipeline runs around it, all batches but one have been waited for already.
void emit_bulk_wait(Emitter *e, const Op *op) {
    bool several = op_drain(op);
    for (const Op *loop = op; (loop = place_of(&e->order, loop)->loop);)
        several |= op_pipeline(loop) && op_pipeline(loop) != op_pipeline(op);
    emit_line(e, "tl::wait_%s<%d>(%s);", several ? "copies" : "batch", op_pending(op), e->batches);
}
