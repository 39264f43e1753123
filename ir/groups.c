#include "ir/groups.h"

#include "ir/rewrite.h"
#include "support/basics.h"

#include <string.h>

enum { SWIZZLED_BYTES = 16, SWIZZLE_SHIFT = 3, MOST_FP8_DEPTH = 128 };

bool suits_groups(const Kernel *kernel, const Op *product, Arrangement arrangement) {
    const MatrixInstruction *instruction = op_instruction(product);
    int along = arrangement.lane_axis, across = 1 - along;
    if (!kernel->target->family->has_groups || instruction->packed ||
        elem_bytes(instruction->sum) < 4)
        return false;
    // A group keeps only about 14 bits of a sum of fp8 products, and loses more with each step.
    int depth = product->args[0]->type.shape[1];
    if (elem_is_fp8(instruction->a) && (!kernel->fast_math || depth > MOST_FP8_DEPTH)) return false;
    const int *shape = product->type.shape, *waves = arrangement.waves;
    return waves[along] % GROUP_WAVES == 0 && shape[along] % (MATRIX_SIDE * waves[along]) == 0 &&
           shape[across] % (MATRIX_SIDE * waves[across]) == 0 &&
           shape[across] / waves[across] <= MAX_GROUP_COLUMNS && depth % instruction->depth == 0;
}

bool is_group_product(const Kernel *kernel, const Op *op) {
    return op && op->code == OP_PRODUCT && suits_groups(kernel, op, arrangement_of(op));
}

int runs_of_rows(const Op *product) {
    int along = op_lane_axis(product);
    return product->type.shape[along] / MATRIX_SIDE / arrangement_of(product).waves[along];
}

bool adds_afterwards(const Op *product) {
    return product->args[2] && elem_is_fp8(op_instruction(product)->a);
}

int group_columns(const Op *mma) {
    int64_t parts = type_elements(mma->args[1]->type);
    if (mma->args[1]->code != OP_MATRIX) parts /= FRAGMENT_WORDS;
    return (int)(2 * type_elements(mma->type) * type_elements(mma->args[0]->type) / parts);
}

SharedLayout matrix_layout(Type type, int inner, int row_bytes) {
    int bytes = elem_bytes(type.elem), row = row_bytes / bytes;
    int band_bytes = type.shape[1 - inner] * row_bytes, bands = type.shape[inner] / row;
    SharedLayout layout = {.inner = inner, .count = 2, .bytes = bands * band_bytes};
    layout.digits[0] = (SharedDigit){inner, 1, bands > 1 ? row : 0, bytes};
    layout.digits[1] = (SharedDigit){1 - inner, 1, 0, row_bytes};
    if (bands > 1) layout.digits[layout.count++] = (SharedDigit){inner, row, 0, band_bytes};
    layout.swizzle[SWIZZLE_SHIFT] = row_bytes - SWIZZLED_BYTES;
    return layout;
}

int matrix_row_bytes(const Memory *buffer) {
    const SharedLayout *layout = buffer->layout;
    int row_bytes = layout->swizzle[SWIZZLE_SHIFT] + SWIZZLED_BYTES;
    if (buffer->type.rank != 2 || row_bytes < LEAST_MATRIX_ROW || row_bytes > LINE_BYTES ||
        !is_power_of_two(row_bytes) || buffer->type.shape[1 - layout->inner] % SWIZZLED_ROWS ||
        buffer->type.shape[layout->inner] * elem_bytes(buffer->type.elem) % row_bytes)
        return 0;
    SharedLayout wanted = matrix_layout(buffer->type, layout->inner, row_bytes);
    return memcmp(&wanted, layout, sizeof wanted) == 0 ? row_bytes : 0;
}

static bool reads_whole_matrix(const Op *load) {
    const Memory *buffer = op_memory(load);
    if (buffer->type.rank != 2 || load->args[ACCESS_GUARD] || load->args[ACCESS_VALUE])
        return false;
    for (int axis = 0; axis < 2; axis++) {
        int along = op_indexing(load)->tile_axis[axis];
        if (along == NO_AXIS || load->type.shape[along] != buffer->type.shape[axis] ||
            !is_integer_constant(AXIS_ARG(load, axis, AXIS_START), 0) ||
            AXIS_ARG(load, axis, AXIS_GATHER) || AXIS_ARG(load, axis, AXIS_LOW) ||
            AXIS_ARG(load, axis, AXIS_HIGH))
            return false;
    }
    return true;
}

int longest_matrix_row(const Op *load, const Op *product, int inner) {
    if (!reads_whole_matrix(load)) return 0;
    int side = product->args[1] == load, along = op_indexing(load)->tile_axis[inner];
    int bytes = elem_bytes(load->type.elem), length = load->type.shape[along];
    // Only 16-bit elements may lie across k, and each instruction's part must start a band.
    if (along == side && bytes != 2) return 0;
    if (along == side)
        length = side == op_lane_axis(product) ? GROUP_ROWS
                                               : length / arrangement_of(product).waves[side];
    return power_of_two_in((int64_t)length * bytes, LINE_BYTES);
}
