// library/layers/top_k.tile, alone and after top_k_split.tile, against a stable sort.
#include "tests/library/trials.h"

#include <math.h>
#include <stdlib.h>

enum { TYPE, SIZE, COUNT_KEPT, SPLIT };
static const int levels[] = {3, 3, 3, 3, 0};
enum { ROWS = 8 };

typedef struct {
    double value;
    int column;
} Entry;

static int by_rank(const void *left, const void *right) {
    const Entry *a = left, *b = right;
    if (!isnan(a->value) != !isnan(b->value)) return isnan(a->value) ? -1 : 1;
    return a->value > b->value ? -1 : a->value < b->value ? 1 : a->column - b->column;
}

// Ties of each kind, a row that rises, one with NaNs, and one whose largest are all neighbours.
static Tensor *hard_rows(Elem elem, int64_t n) {
    double *rows = tensor_values(random_tensor(1, ELEM_F32, SHAPE(ROWS, n)));
    for (int i = 0; i < n; i++) {
        rows[i] = -INFINITY;
        rows[n + i] = i % 2 ? 0.0 : -0.0;
        rows[2 * n + i] = -1 - fabs(round(rows[2 * n + i]));
        rows[3 * n + i] = i;
        if (i >= 16 && i < 70) rows[5 * n + i] += 10;
    }
    rows[4 * n + 3] = INFINITY, rows[4 * n + 40] = -NAN, rows[5 * n - 1] = NAN;
    return tensor_fill(tensor_new(elem, SHAPE(ROWS, n)), rows);
}

// The parts of each row, side by side.
static Tensor *joined(const Tensor *parts, Elem elem) {
    return tensor_fill(tensor_new(elem, SHAPE(ROWS, tensor_elements(parts) / ROWS)),
                       tensor_values(parts));
}

START_TEST(matches_a_stable_sort) {
    static const struct {
        int columns;
        const char *tile;
    } sizes[] = {{1304, ""}, {77, "-DBN=32"}, {9000, "-DBN=2048"}};
    Trial trial = brief_trial_at(levels, _i);
    Elem elem = (Elem[]){ELEM_F16, ELEM_BF16, ELEM_F32}[trial.level[TYPE]];
    int64_t n = sizes[trial.level[SIZE]].columns, k = (int[]){8, 1, 50}[trial.level[COUNT_KEPT]];
    int parts = (int[]){0, 3, 24}[trial.level[SPLIT]]; // some of 24 are empty
    const char *tile = sizes[trial.level[SIZE]].tile;
    Tensor *x = hard_rows(elem, n), *columns = NULL;
    const double *rows = tensor_values(x);
    if (parts) {
        Tensor *values = poisoned_tensor(elem, SHAPE(ROWS, parts, k));
        columns = poisoned_tensor(ELEM_I32, SHAPE(ROWS, parts, k));
        launch(compile_example(&trial, "layers/top_k_split", "-DBN=256"),
               ARGUMENTS(TENSOR(x), TENSOR(values), TENSOR(columns)));
        x = joined(values, elem), columns = joined(columns, ELEM_I32);
    }
    Tensor *values = poisoned_tensor(elem, SHAPE(ROWS, k));
    Tensor *indices = poisoned_tensor(ELEM_I32, SHAPE(ROWS, k));
    launch_present(compile_example(&trial, "layers/top_k", "%s -DCOLUMNS=%d", tile, parts > 0),
                   ARGUMENTS(TENSOR(x), OPTIONAL(columns), TENSOR(values), TENSOR(indices)));

    double *best = doubles_new(ROWS * k), *where = doubles_new(ROWS * k);
    Entry *entries = test_allocate((size_t)n * sizeof *entries);
    for (int row = 0; row < ROWS; row++) {
        for (int i = 0; i < n; i++) entries[i] = (Entry){rows[row * n + i], i};
        qsort(entries, (size_t)n, sizeof *entries, by_rank);
        for (int i = 0; i < k; i++)
            best[row * k + i] = entries[i].value, where[row * k + i] = entries[i].column;
    }
    assert_close(indices, where, 0);
    assert_close(values, best, 0);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("library: top-k");
    TCase *cases = tcase_create("top_k");
    tcase_add_loop_test(cases, matches_a_stable_sort, 0, brief_trial_count(levels));
    suite_add_tcase(suite, cases);
    return suite;
}
