// The kernels of library/layers/ that reduce along rows, against float64.
#include "tests/library/precision.h"
#include "tests/library/trials.h"

#include <math.h>

enum { TYPE, SIZE, OPTION };
enum { ROWS = 7 };

static const Elem types[] = {ELEM_F16, ELEM_BF16, ELEM_F32};
// The first takes the fast variant and the second the general one; both end in a partial tile.
static const struct {
    int columns;
    const char *tiles;
} sizes[] = {{1304, ""}, {77, "-DBM=4 -DBN=32"}};
static const double SCALE = 0.75, EPSILON = 0x1p-10;

typedef struct {
    Elem in, out;
    int64_t n;
    bool centred;
    const double *x, *weight, *bias;
} Problem;

// f32 stands for a residual stream, which is normalised to f16.
static Problem problem_of(const Trial *trial) {
    Elem in = types[trial->level[TYPE]];
    return (Problem){in, in == ELEM_F32 ? ELEM_F16 : in, .n = sizes[trial->level[SIZE]].columns};
}

static Tensor *keep_input(Problem *p, const double *values) {
    Tensor *x = tensor_fill(tensor_new(p->in, SHAPE(ROWS, p->n)), values);
    p->x = tensor_values(x);
    return x;
}

static double *random_rows(const Problem *p) {
    return tensor_values(random_tensor(1, ELEM_F32, SHAPE(ROWS, p->n)));
}

// ---- Softmax

// The option is the number of parts into which rows are split; some of 40 are empty.
static const int softmax_levels[] = {3, 2, 3, 0}, softmax_parts[] = {0, 3, 40};

static void softmax(Precision precision, const void *problem, double *y) {
    const Problem *p = problem;
    for (const double *x = p->x; x < p->x + ROWS * p->n; x += p->n, y += p->n) {
        double top = -INFINITY, total = 0;
        for (int i = 0; i < p->n; i++) top = fmax(top, x[i]);
        for (int i = 0; i < p->n; i++) {
            y[i] = x[i] == -INFINITY ? 0 : keep_f32(precision, exp((x[i] - top) * SCALE));
            total = keep_f32(precision, total + y[i]);
        }
        for (int i = 0; i < p->n; i++) y[i] = total > 0 ? keep(precision, p->out, y[i] / total) : 0;
    }
}

START_TEST(softmax_matches_float64) {
    Trial trial = trial_at(softmax_levels, _i);
    Problem p = problem_of(&trial);
    double *values = random_rows(&p);
    for (int i = 0; i < p.n; i++) {
        values[i] = -INFINITY;
        if (i < p.n - 9) values[p.n + i] = -INFINITY;
        values[2 * p.n + i] += 200;
        values[3 * p.n + i] -= 200;
    }
    Tensor *x = keep_input(&p, values), *y = poisoned_tensor(p.out, SHAPE(ROWS, p.n));
    tilec_argument scale = tilec_real_argument("scale", SCALE);
    int parts = softmax_parts[trial.level[OPTION]];
    if (parts) {
        Tensor *peaks = poisoned_tensor(ELEM_F32, SHAPE(ROWS, parts));
        Tensor *totals = poisoned_tensor(ELEM_F32, SHAPE(ROWS, parts));
        launch(compile_example(&trial, "layers/softmax_split", "-DBN=256"),
               ARGUMENTS(TENSOR(x), scale, TENSOR(peaks), TENSOR(totals)));
        launch(compile_example(&trial, "layers/softmax_join", "-DBN=512"),
               ARGUMENTS(TENSOR(x), scale, TENSOR(peaks), TENSOR(totals), TENSOR(y)));
    } else {
        launch(compile_example(&trial, "layers/softmax", "%s", sizes[trial.level[SIZE]].tiles),
               ARGUMENTS(TENSOR(x), scale, TENSOR(y)));
    }
    assert_accurate(y, softmax, &p);
}
END_TEST

// ---- RMSNorm and LayerNorm

static const int rms_norm_levels[] = {3, 2, 0}, layer_norm_levels[] = {3, 2, 2, 0};

static void norm(Precision precision, const void *problem, double *y) {
    const Problem *p = problem;
    for (const double *x = p->x; x < p->x + ROWS * p->n; x += p->n, y += p->n) {
        double total = 0;
        for (int i = 0; p->centred && i < p->n; i++) total = keep_f32(precision, total + x[i]);
        for (int i = 0; i < p->n; i++) y[i] = keep_f32(precision, x[i] - total / (double)p->n);
        double deviation = sqrt(dot_product(precision, y, 1, y, 1, p->n) / (double)p->n + EPSILON);
        for (int i = 0; i < p->n; i++)
            y[i] = keep(precision, p->out,
                        y[i] / deviation * p->weight[i] + (p->bias ? p->bias[i] : 0));
    }
}

// A row of zeroes, one whose squares overflow f16, and one with a mean far above its deviation.
static void try_norm(const Trial *trial, const char *name, bool centred) {
    Problem p = problem_of(trial);
    double *values = random_rows(&p);
    for (int i = 0; i < p.n; i++)
        values[i] = 0, values[p.n + i] *= 3000, values[2 * p.n + i] += 500;
    Tensor *x = keep_input(&p, values), *y = poisoned_tensor(p.out, SHAPE(ROWS, p.n));
    Tensor *weight = random_tensor(2, p.in, SHAPE(p.n));
    Tensor *bias = centred && !trial->level[OPTION] ? random_tensor(3, p.in, SHAPE(p.n)) : NULL;
    p.centred = centred, p.weight = tensor_values(weight), p.bias = values_if_any(bias);
    launch_present(compile_example(trial, name, "%s %s", sizes[trial->level[SIZE]].tiles,
                                   trial->level[OPTION] ? "-DBIAS=false" : ""),
                   ARGUMENTS(TENSOR(x), TENSOR(weight), OPTIONAL(bias),
                             tilec_real_argument("epsilon", EPSILON), TENSOR(y)));
    assert_accurate(y, norm, &p);
}

START_TEST(rms_norm_matches_float64) {
    Trial trial = trial_at(rms_norm_levels, _i);
    try_norm(&trial, "layers/rms_norm", false);
}
END_TEST

START_TEST(layer_norm_matches_float64) {
    Trial trial = trial_at(layer_norm_levels, _i);
    try_norm(&trial, "layers/layer_norm", true);
}
END_TEST

// ---- Quantising

static const int quantize_levels[] = {2, 2, 3, 0};

static double unit_of(const Problem *p, int64_t row) {
    double largest = 0;
    for (int i = 0; i < p->n; i++) largest = fmax(largest, fabs(p->x[row * p->n + i]));
    return largest > 0 ? largest / (p->out == ELEM_I8     ? 127
                                    : p->out == ELEM_E4M3 ? 448
                                                          : 57344)
                       : 1;
}

// Each element must be a nearest value, but for what rounding the scale to f32 may tip.
START_TEST(quantize_rounds_to_nearest) {
    Trial trial = trial_at(quantize_levels, _i);
    Problem p = problem_of(&trial);
    p.out = (Elem[]){ELEM_I8, ELEM_E4M3, ELEM_E5M2}[trial.level[OPTION]];
    double *values = random_rows(&p);
    for (int i = 0; i < p.n; i++) values[i] = 0;
    Tensor *x = keep_input(&p, values), *y = poisoned_tensor(p.out, SHAPE(ROWS, p.n));
    Tensor *scale = poisoned_tensor(ELEM_F32, SHAPE(ROWS));
    launch(compile_example(&trial, "layers/quantize", "%s", sizes[trial.level[SIZE]].tiles),
           ARGUMENTS(TENSOR(x), TENSOR(y), TENSOR(scale)));
    const double *got = tensor_values(y), *scales = tensor_values(scale);
    for (int row = 0; row < ROWS; row++) {
        double unit = unit_of(&p, row);
        ck_assert_double_eq_tol(scales[row], unit, unit * 0x1p-23);
        for (int64_t i = row * p.n; i < (row + 1) * p.n; i++)
            if (got[i] != keep(PLAIN, p.out, p.x[i] / unit * (1 - 0x1p-22)) &&
                got[i] != keep(PLAIN, p.out, p.x[i] / unit * (1 + 0x1p-22)))
                ck_abort_msg("%g became %g", p.x[i] / unit, got[i]);
    }
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("library: rows");
    TCase *cases = tcase_create("rows");
    tcase_add_loop_test(cases, softmax_matches_float64, 0, trial_count(softmax_levels));
    tcase_add_loop_test(cases, rms_norm_matches_float64, 0, trial_count(rms_norm_levels));
    tcase_add_loop_test(cases, layer_norm_matches_float64, 0, trial_count(layer_norm_levels));
    tcase_add_loop_test(cases, quantize_rounds_to_nearest, 0, trial_count(quantize_levels));
    suite_add_tcase(suite, cases);
    return suite;
}
