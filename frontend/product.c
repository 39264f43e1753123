// `a @ b` and dot(a, b, ...).
#include "frontend/view.h"

// A batch with at most this many multiplications in all is done element by element.
enum { SMALL_BATCH = 1 << 14 };

static bool is_byte(Elem elem) {
    return elem == ELEM_I8 || elem == ELEM_U8;
}

// Its last two axes.
static Type matrix_of(Type type) {
    return (Type){.elem = type.elem,
                  .rank = 2,
                  .shape = {type.shape[type.rank - 2], type.shape[type.rank - 1]}};
}

static Type batch_of(Type type) {
    return type_without_axis(type_without_axis(type, type.rank - 1), type.rank - 2);
}

static bool check_operands(Checker *c, Type x, Type y) {
    const char *left = type_string(c->scratch, x), *right = type_string(c->scratch, y);
    bool are_kin =
        (is_byte(x.elem) && is_byte(y.elem)) || (elem_is_fp8(x.elem) && elem_is_fp8(y.elem));
    if (x.rank < 2 || y.rank < 2) {
        fail(c, "a product needs 2-D tiles or batches of them, not %s and %s", left, right);
        if (x.rank == 1 || y.rank == 1) help(c, "x[none, :] is a row, and x[:, none] a column");
        return false;
    }
    bool are_matrices = x.rank == 2 && y.rank == 2;
    x = matrix_of(x), y = matrix_of(y);
    if (x.shape[1] != y.shape[0]) {
        fail(c, "cannot multiply %s by %s: %d columns meet %d rows", left, right, x.shape[1],
             y.shape[0]);
        if (!are_matrices)
            help(c, "the last two axes multiply; permute(x, 0, 2, 1) swaps those of three");
        else if (x.shape[1] == y.shape[1])
            help(c, "to transpose the right operand, add .T");
        else if (x.shape[0] == y.shape[0])
            help(c, "to transpose the left operand, add .T");
    } else if (x.elem == ELEM_BOOL || y.elem == ELEM_BOOL) {
        fail(c, "cannot multiply %s by %s: convert a bool to a number first", left, right);
    } else if (x.elem != y.elem && !are_kin) {
        fail(c, "cannot multiply %s by %s: the element types differ", left, right);
        help(c, "a product never narrows by itself; convert one operand, as in %s(x)",
             elem_name(elem_bytes(x.elem) < elem_bytes(y.elem) ? x.elem : y.elem));
    } else {
        return true;
    }
    return false;
}

// With one axis of batches.
static Op *as_batch(Builder *b, Op *x) {
    Type matrix = matrix_of(x->type);
    int count = (int)(type_elements(x->type) / type_elements(matrix));
    return build_reshape(b, x,
                         (Type){.rank = 3, .shape = {count, matrix.shape[0], matrix.shape[1]}});
}

// The matrix that broadcasting puts at place `index` of the result's batch, in C order.
static Op *matrix_at(Checker *c, Op *x, Type batch, int index) {
    Type own = batch_of(x->type);
    int place = 0;
    for (int back = 1, pitch = 1; back <= own.rank; back++) {
        place += index % batch.shape[batch.rank - back] % own.shape[own.rank - back] * pitch;
        index /= batch.shape[batch.rank - back];
        pitch *= own.shape[own.rank - back];
    }
    if (own.rank == 0) return x;
    return build_reshape(&c->b, tile_part(c, as_batch(&c->b, x), 0, place, 1), matrix_of(x->type));
}

static Op *multiply(Builder *b, Op *x, Op *y, Op *addend, Elem elem, bool packed) {
    Type type = {.elem = elem, .rank = 2, .shape = {x->type.shape[0], y->type.shape[1]}};
    if (addend) addend = build_reshape(b, addend, type);
    return op_set_packed(build(b, OP_PRODUCT, type, x, y, addend), packed);
}

static Value multiply_each(Checker *c, Op *x, Op *y, Op *addend, Type type, bool packed) {
    Type batch = batch_of(type);
    Block products = {0};
    for (int i = 0; i < type_elements(batch); i++) {
        Span outer;
        if (!enter(c, c->b.span, &outer)) return ERROR_VALUE;
        leave(c, outer);
        Op *left = matrix_at(c, x, batch, i), *right = matrix_at(c, y, batch, i);
        Op *start = addend ? matrix_at(c, addend, batch, i) : NULL;
        PUSH(c->scratch, products,
             as_batch(&c->b, multiply(&c->b, left, right, start, type.elem, packed)));
    }
    return op_value(
        build_reshape(&c->b, build_stack(&c->b, products.items, products.count, 0), type));
}

static Value multiply_elements(Checker *c, Op *x, Op *y, Op *addend, Type type) {
    Builder *b = &c->b;
    Type rows = type_split_axis(x->type, x->type.rank - 1, x->type.shape[x->type.rank - 1]);
    Type columns = type_split_axis(y->type, y->type.rank - 2, 1);
    Op *left = build_convert(b, build_reshape(b, x, rows), type.elem);
    Op *right = build_convert(b, build_reshape(b, y, columns), type.elem);
    Value terms = apply_binary(c, OPERATOR_MUL, op_value(left), op_value(right));
    if (is_error(terms)) return terms;
    Op *sum = build_reduce(b, OP_ADD, terms.op, type.rank - 1);
    return op_value(addend ? build_binary(b, OP_ADD, addend, sum) : sum);
}

Value apply_product(Checker *c, Value a, Value b, ProductOptions options) {
    Type x = value_type(a), y = value_type(b);
    if (is_error(a) || is_error(b) || !check_operands(c, x, y)) return ERROR_VALUE;
    if (options.packed && !is_byte(x.elem))
        return fail(c, "packed operands are i8 or u8, not %s", elem_name(x.elem));
    Elem usual = elem_is_float(x.elem) ? ELEM_F32 : x.elem == ELEM_I64 ? ELEM_I64 : ELEM_I32;
    Elem elem = options.accumulate ? options.accumulate : usual;
    if (elem != usual && (elem != x.elem || (elem != ELEM_F16 && elem != ELEM_BF16))) {
        fail(c, "a product of %s cannot accumulate in %s", elem_name(x.elem), elem_name(elem));
        help(c, "f16 operands may accumulate in f16, and bf16 operands in bf16");
        return ERROR_VALUE;
    }
    Type type;
    if (!common_shape(c, batch_of(x), batch_of(y), &type)) return ERROR_VALUE;
    int depth = x.shape[x.rank - 1];
    type.elem = elem;
    type.shape[type.rank++] = x.shape[x.rank - 2];
    type.shape[type.rank++] = y.shape[y.rank - 1];
    if (!tile_fits(c, type)) return ERROR_VALUE;
    Value addend = options.addend.kind ? coerce(c, options.addend, type) : options.addend;
    if (is_error(addend)) return addend;
    Op *start = addend.kind ? addend.op : NULL;
    // With one right operand, the batch is just more rows.
    if (type_elements(batch_of(y)) == 1) {
        Op *rows = build_reshape(
            &c->b, a.op, (Type){.rank = 2, .shape = {(int)type_elements(x) / depth, depth}});
        Op *right = build_reshape(&c->b, b.op, matrix_of(y));
        return op_value(
            build_reshape(&c->b, multiply(&c->b, rows, right, start, elem, options.packed), type));
    }
    if (type_elements(type) * depth <= SMALL_BATCH && type.rank < MAX_RANK && elem == usual &&
        !options.packed)
        return multiply_elements(c, a.op, b.op, start, type);
    return multiply_each(c, a.op, b.op, start, type, options.packed);
}
