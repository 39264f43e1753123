#include "ir/type.h"

#include "support/numbers.h"
#include "support/text.h"

static const struct {
    const char *name;
    int bytes;
    bool is_float, is_signed;
} elems[ELEM_COUNT] = {
    [ELEM_NONE] = {"none", 0, false, false}, [ELEM_F16] = {"f16", 2, true, true},
    [ELEM_BF16] = {"bf16", 2, true, true},   [ELEM_F32] = {"f32", 4, true, true},
    [ELEM_E4M3] = {"e4m3", 1, true, true},   [ELEM_E5M2] = {"e5m2", 1, true, true},
    [ELEM_I8] = {"i8", 1, false, true},      [ELEM_U8] = {"u8", 1, false, false},
    [ELEM_I16] = {"i16", 2, false, true},    [ELEM_U16] = {"u16", 2, false, false},
    [ELEM_I32] = {"i32", 4, false, true},    [ELEM_U32] = {"u32", 4, false, false},
    [ELEM_I64] = {"i64", 8, false, true},    [ELEM_BOOL] = {"bool", 1, false, false},
};

const char *elem_name(Elem elem) {
    return elems[elem].name;
}

Elem elem_named(const char *name) {
    for (Elem elem = ELEM_F16; elem < ELEM_COUNT; elem++)
        if (strcmp(elems[elem].name, name) == 0) return elem;
    return ELEM_NONE;
}

int elem_bytes(Elem elem) {
    return elems[elem].bytes;
}

bool elem_is_float(Elem elem) {
    return elems[elem].is_float;
}

bool elem_is_fp8(Elem elem) {
    return elem == ELEM_E4M3 || elem == ELEM_E5M2;
}

Elem elem_of_bits(Elem elem) {
    int bytes = elem_bytes(elem);
    return bytes == 1 ? ELEM_U8 : bytes == 2 ? ELEM_U16 : bytes == 4 ? ELEM_U32 : ELEM_I64;
}

bool elem_is_integer(Elem elem) {
    return elem >= ELEM_I8 && elem <= ELEM_I64;
}

bool elem_is_signed(Elem elem) {
    return elems[elem].is_signed;
}

uint64_t scalar_to_bits(Elem elem, Scalar value) {
    switch (elem) {
    case ELEM_F16: return f16_from_f32((float)value.f);
    case ELEM_BF16: return bf16_from_f32((float)value.f);
    case ELEM_F32: return f32_to_bits((float)value.f);
    case ELEM_E4M3: return e4m3_from_f32((float)value.f);
    case ELEM_E5M2: return e5m2_from_f32((float)value.f);
    case ELEM_I64: return (uint64_t)value.i;
    case ELEM_BOOL: return value.i != 0;
    default: return (uint64_t)value.i & ((1ULL << 8 * elem_bytes(elem)) - 1);
    }
}

Scalar scalar_from_bits(Elem elem, uint64_t bits) {
    switch (elem) {
    case ELEM_F16: return (Scalar){.f = f16_to_f32((uint16_t)bits)};
    case ELEM_BF16: return (Scalar){.f = bf16_to_f32((uint16_t)bits)};
    case ELEM_F32: return (Scalar){.f = f32_from_bits((uint32_t)bits)};
    case ELEM_E4M3: return (Scalar){.f = e4m3_to_f32((uint8_t)bits)};
    case ELEM_E5M2: return (Scalar){.f = e5m2_to_f32((uint8_t)bits)};
    case ELEM_I8: return (Scalar){.i = (int8_t)bits};
    case ELEM_U8: return (Scalar){.i = (uint8_t)bits};
    case ELEM_I16: return (Scalar){.i = (int16_t)bits};
    case ELEM_U16: return (Scalar){.i = (uint16_t)bits};
    case ELEM_I32: return (Scalar){.i = (int32_t)bits};
    case ELEM_U32: return (Scalar){.i = (uint32_t)bits};
    case ELEM_BOOL: return (Scalar){.i = (uint8_t)bits != 0};
    default: return (Scalar){.i = (int64_t)bits};
    }
}

Type type_scalar(Elem elem) {
    return (Type){.elem = elem};
}

Type type_with_elem(Type type, Elem elem) {
    type.elem = elem;
    return type;
}

Type type_without_axis(Type type, int axis) {
    Type rest = {.elem = type.elem};
    for (int a = 0; a < type.rank; a++)
        if (a != axis) rest.shape[rest.rank++] = type.shape[a];
    return rest;
}

Type type_split_axis(Type type, int axis, int count) {
    for (int moved = type.rank++; moved > axis; moved--) type.shape[moved] = type.shape[moved - 1];
    type.shape[axis + 1] /= count;
    type.shape[axis] = count;
    return type;
}

Type type_flattened(Type type) {
    return (Type){.elem = type.elem, .rank = 1, .shape = {(int)type_elements(type)}};
}

int64_t type_elements(Type type) {
    int64_t count = 1;
    for (int axis = 0; axis < type.rank; axis++) count *= type.shape[axis];
    return count;
}

bool type_same_shape(Type a, Type b) {
    return a.rank == b.rank && memcmp(a.shape, b.shape, (size_t)a.rank * sizeof(int)) == 0;
}

const char *type_string(Arena *arena, Type type) {
    Text text = {.arena = arena};
    text_printf(&text, "%s", elem_name(type.elem));
    for (int axis = 0; axis < type.rank; axis++)
        text_printf(&text, "%s%d", axis ? ", " : "[", type.shape[axis]);
    if (type.rank) text_printf(&text, "]");
    return text_string(&text);
}
