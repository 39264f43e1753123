// sort and argsort, against an insertion sort.
#include "tests/language/machines.h"

#include <stdlib.h>

static const struct {
    Elem elem;
    int rows, columns, axis, threads;
} sorts[] = {
    {ELEM_F32, 2, 300, 1, 128},
    {ELEM_BF16, 21, 5, 0, 96},
    {ELEM_I64, 3, 16, 1, 32},
    // With TEST_WIDE.
    {ELEM_F16, 1, 1024, 1, 128},
    {ELEM_F32, 1, 777, 1, 96},
    {ELEM_I32, 64, 64, 0, 256},
    {ELEM_U32, 7, 33, 1, 64},
    {ELEM_I8, 5, 129, 1, 160},
    {ELEM_U16, 4, 1, 1, 32},
    {ELEM_E4M3, 9, 7, 1, 32},
    {ELEM_BOOL, 2, 40, 1, 64},
};

enum { USUAL_SORTS = 3 };

static bool is_before(double x, double y) {
    return isnan(y) ? !isnan(x) : x < y;
}

static Tensor *with_ties_and_specials(Elem elem, int rows, int columns) {
    static const double special[] = {NAN, -0.0, INFINITY, 0, -NAN, -INFINITY, -0.0};
    Tensor *x = tensor_fill_whole(tensor_new(elem, SHAPE(rows, columns)), -40, 40, 1);
    double *values = tensor_values(x);
    for (int i = 0; elem_is_float(elem) && i < rows * columns; i += 3)
        values[i] = i % 2 ? values[i] / 7 : special[i / 6 % COUNT(special)];
    for (int i = 0; elem == ELEM_I64 && i < rows * columns; i += 3) values[i] *= 0x1p40;
    return tensor_fill(x, values);
}

START_TEST(lines_are_in_order) {
    Elem elem = sorts[_i / MACHINES].elem;
    int rows = sorts[_i / MACHINES].rows, columns = sorts[_i / MACHINES].columns,
        axis = sorts[_i / MACHINES].axis;
    Tensor *x = with_ties_and_specials(elem, rows, columns),
           *y = tensor_new(elem, SHAPE(rows, columns));
    Tensor *order = tensor_new(ELEM_I32, SHAPE(rows, columns));
    run_on(
        _i % MACHINES,
        "kernel k<T, R, C, AXIS, THREADS>(x: T[R, C], out y: T[R, C], out order: i32[R, C])"
        "grid(1) threads(THREADS) { y = sort(x, axis = AXIS); order = argsort(x, axis = AXIS); }",
        test_format("-DT=%s -DR=%d -DC=%d -DAXIS=%d -DTHREADS=%d", elem_name(elem), rows, columns,
                    axis, sorts[_i / MACHINES].threads),
        ARGUMENTS(TENSOR(x), TENSOR(y), TENSOR(order)));

    const double *given = tensor_values(x);
    double *values = doubles_new(rows * columns), *places = doubles_new(rows * columns);
    int pitch = axis ? 1 : columns;
    for (int i = 0; i < rows * columns; i++) {
        int own = axis ? i % columns : i / columns, at = i;
        for (int left = own; left && is_before(given[i], values[at - pitch]); left--, at -= pitch)
            values[at] = values[at - pitch], places[at] = places[at - pitch];
        values[at] = given[i], places[at] = own;
    }
    assert_close(y, values, 0);
    assert_close(order, places, 0);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("language/sort");
    TCase *tests = tcase_create("sort");
    tcase_add_loop_test(tests, lines_are_in_order, 0,
                        (getenv("TEST_WIDE") ? COUNT(sorts) : USUAL_SORTS) * MACHINES);
    suite_add_tcase(suite, tests);
    return suite;
}
