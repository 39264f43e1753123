// What an expression gives while a kernel is checked. Every function here passes a VALUE_ERROR on
// without another message, and reports its own errors at the syntax being checked.
#ifndef TILEC_FRONTEND_VALUE_H
#define TILEC_FRONTEND_VALUE_H

#include "frontend/ast.h"

typedef struct Checker Checker;
typedef struct Builtin Builtin;
typedef struct View View;
typedef struct List List;

typedef enum {
    VALUE_UNSET,
    VALUE_ERROR,
    VALUE_CONSTANT, // a scalar known at compile time
    VALUE_OP,       // any other scalar or tile
    VALUE_PLACE,
    VALUE_TYPE,
    VALUE_LIST,
    VALUE_RESULTS, // of a function that returns several values or none
    VALUE_TEXT,
    VALUE_FUNCTION,
    VALUE_BUILTIN,
    VALUE_DERIVATIVE, // the function that derivative(of) gives
    VALUE_NONE,       // `none`; or with `text`, the name of an optional argument that is absent
} ValueKind;

typedef struct Value {
    ValueKind kind;
    unsigned char elem; // a constant's
    bool is_literal;    // a constant that takes the other operand's type
    union {
        Scalar constant;
        Op *op;
        const View *view;
        const Type *type;
        const List *list;
        const char *text;
        const Function *function;
        const Builtin *builtin;
        const struct Value *of;
    };
} Value;

struct List {
    int count;
    Value items[];
};

#define ERROR_VALUE ((Value){.kind = VALUE_ERROR})

static inline bool is_error(Value value) {
    return value.kind == VALUE_ERROR;
}

static inline bool is_constant(Value value) {
    return value.kind == VALUE_CONSTANT;
}

static inline bool is_function(Value value) {
    return value.kind == VALUE_FUNCTION || value.kind == VALUE_BUILTIN ||
           value.kind == VALUE_DERIVATIVE;
}

// ---- value.c
Value integer_literal(int64_t number);
Value float_literal(double number);
Value bool_value(bool truth);
Value op_value(Op *op);
Value type_value(Checker *c, Type type);
List *list_new(Checker *c, int count);
Value list_value(ValueKind kind, const List *list);
// What a call gives that returns nothing.
Value no_results(Checker *c);
// Of a scalar or a tile.
Type value_type(Value number);
Op *value_op(Checker *c, Value number);
// For messages: "f16[128, 64]", "the type f16", ...
const char *describe(Checker *c, Value value);

// Reads a place, unless it is a view.
Value settle(Checker *c, Value value);
// Each gives what its name says, or an error.
Value to_number(Checker *c, Value value);
Value to_bool(Checker *c, Value value);
// i32; what lies outside i32 is clamped, and so stays out of range.
Value to_index(Checker *c, Value value, const char *what);
Value to_scalar_index(Checker *c, Value value, const char *what);
bool to_integer(Checker *c, Value value, const char *what, int low, int high, int *out);
bool to_elem(Checker *c, Value value, Elem *out);
// Reports a shape that is over the limit.
bool tile_fits(Checker *c, Type type);

// ---- arithmetic.c; operands are scalars or tiles.
Value convert(Checker *c, Value x, Elem elem);
// The shape that both broadcast to. Reports if there is none.
bool common_shape(Checker *c, Type a, Type b, Type *shape);
// Converts and broadcasts, as an assignment does.
Value coerce(Checker *c, Value x, Type type);
// Broadcasts the operands together and applies `code`, folding constants.
Value elementwise(Checker *c, Opcode code, Elem result, int count, const Value *operands);
// The type that `elem` computes in.
Elem computing_elem(Elem elem);
// The type that can stand for either operand, as `where` needs.
Elem common_elem(Value a, Value b);
Value apply_unary(Checker *c, Operator op, Value x);
Value apply_binary(Checker *c, Operator op, Value a, Value b);
Value apply_select(Checker *c, Value condition, Value yes, Value no);

// ---- product.c
typedef struct {
    bool packed;
    Elem accumulate; // ELEM_NONE for the usual
    Value addend;    // VALUE_UNSET for none
} ProductOptions;

Value apply_product(Checker *c, Value a, Value b, ProductOptions options);

#endif
