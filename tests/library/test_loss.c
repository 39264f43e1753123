// library/loss/ against float64.
#include "tests/library/precision.h"
#include "tests/library/trials.h"

#include <math.h>

enum { BF16, ODD, WIDE_TARGETS, IGNORES_A_TOKEN };
static const int levels[] = {2, 2, 2, 2, 0};
enum { M = 37, DEPTH = 40 };

// The logits are given, or else they are x @ w.T.
typedef struct {
    Elem elem;
    int64_t n, ignore_index;
    enum { LOSS, DLOGITS, DX, DW } wanted;
    Tensor *logits, *x, *w, *targets, *dloss, *loss, *lse;
} Problem;

static double *logits_of(Precision precision, const Problem *p) {
    if (p->logits) return tensor_values(p->logits);
    const double *x = tensor_values(p->x), *w = tensor_values(p->w);
    double *z = doubles_new(M * p->n);
    for (int64_t i = 0; i < M * p->n; i++)
        z[i] =
            keep(precision, p->elem,
                 dot_product(precision, x + i / p->n * DEPTH, 1, w + i % p->n * DEPTH, 1, DEPTH));
    return z;
}

static void reference(Precision precision, const void *problem, double *result) {
    const Problem *p = problem;
    const double *targets = tensor_values(p->targets), *dloss = tensor_values(p->dloss);
    const double *z = logits_of(precision, p);
    double *dz = p->wanted == DLOGITS ? result : doubles_new(M * p->n);
    for (int64_t m = 0; m < M; m++, z += p->n) {
        if (targets[m] == (double)p->ignore_index) continue;
        double top = -INFINITY, total = 0;
        for (int i = 0; i < p->n; i++) top = fmax(top, z[i]);
        for (int i = 0; i < p->n; i++) total = keep_f32(precision, total + exp(z[i] - top));
        for (int i = 0; i < p->n; i++) {
            double log_chance = keep(precision, p->elem, z[i] - top - log(total));
            if (p->wanted == LOSS && i == targets[m]) result[m] = -log_chance;
            dz[m * p->n + i] =
                keep(precision, p->elem, (exp(log_chance) - (i == targets[m])) * dloss[m]);
        }
    }
    if (p->wanted != DX && p->wanted != DW) return;
    const double *other = tensor_values(p->wanted == DX ? p->w : p->x);
    for (int64_t i = 0; i < (p->wanted == DX ? M : p->n) * DEPTH; i++) {
        double sum =
            p->wanted == DX
                ? dot_product(precision, dz + i / DEPTH * p->n, 1, other + i % DEPTH, DEPTH, p->n)
                : dot_product(precision, dz + i / DEPTH, p->n, other + i % DEPTH, DEPTH, M);
        result[i] = keep(precision, p->elem, sum);
    }
}

// Every fifth row is ignored, and the second and third have the first and the last token.
static Problem problem_of(const Trial *trial) {
    const int *level = trial->level;
    Problem p = {level[BF16] ? ELEM_BF16 : ELEM_F16, level[ODD] ? 301 : 328,
                 .ignore_index = level[IGNORES_A_TOKEN] ? 7 : -100};
    double targets[M];
    for (int64_t m = 0; m < M; m++) targets[m] = (double)(m % 5 ? m * 53 % p.n : p.ignore_index);
    targets[1] = 0, targets[2] = (double)p.n - 1;
    p.targets =
        tensor_fill(tensor_new(level[WIDE_TARGETS] ? ELEM_I64 : ELEM_I32, SHAPE(M)), targets);
    p.dloss = random_tensor(2, ELEM_F32, SHAPE(M));
    p.loss = poisoned_tensor(ELEM_F32, SHAPE(M)), p.lse = poisoned_tensor(ELEM_F32, SHAPE(M));
    return p;
}

static void run_plain(const Trial *trial, const Problem *p, Tensor *dlogits) {
    Tensor *logits = p->logits, *targets = p->targets, *loss = p->loss, *lse = p->lse;
    tilec_argument ignored = tilec_integer_argument("ignore_index", p->ignore_index);
    launch(compile_example(trial, "loss/cross_entropy", "-DBN=256"),
           ARGUMENTS(TENSOR(logits), TENSOR(targets), ignored, TENSOR(loss), TENSOR(lse)));
    launch(compile_example(trial, "loss/cross_entropy_backward", "-DBN=256"),
           ARGUMENTS(TENSOR(logits), TENSOR(targets), ignored, TENSOR(lse),
                     tensor_argument("dloss", p->dloss), TENSOR(dlogits)));
}

// An ignored row has a NaN, one row is hot, and one is partly masked.
START_TEST(cross_entropy_matches_float64_both_ways) {
    Trial trial = brief_trial_at(levels, _i);
    Problem p = problem_of(&trial);
    double *z = tensor_values(random_tensor(1, ELEM_F32, SHAPE(M, p.n)));
    z[3] = NAN;
    for (int i = 0; i < p.n; i++) z[p.n + i] += 100;
    for (int i = 0; i < 280; i++) z[2 * p.n + i] = -INFINITY;
    p.logits = tensor_fill(tensor_new(p.elem, SHAPE(M, p.n)), z);
    Tensor *dlogits = poisoned_tensor(p.elem, SHAPE(M, p.n));
    run_plain(&trial, &p, dlogits);
    assert_accurate(p.loss, reference, &p);
    p.wanted = DLOGITS;
    assert_accurate(dlogits, reference, &p);
}
END_TEST

START_TEST(a_target_that_is_no_column_gives_nan) {
    Trial trial = plain_trial(0);
    Problem p = problem_of(&trial);
    double *targets = tensor_values(p.targets);
    targets[1] = -1, targets[2] = (double)p.n;
    tensor_fill(p.targets, targets);
    p.logits = random_tensor(1, p.elem, SHAPE(M, p.n));
    Tensor *dlogits = tensor_new(p.elem, SHAPE(M, p.n));
    run_plain(&trial, &p, dlogits);
    const double *loss = tensor_values(p.loss);
    for (int m = 0; m < M; m++) ck_assert_int_eq(!!isnan(loss[m]), m == 1 || m == 2);
}
END_TEST

// The vocabulary comes in two slices, as docs/library.md has it.
static void run_linear_backward(const Trial *trial, Problem *p, const char *tile) {
    Tensor *x = p->x, *targets = p->targets, *lse = p->lse, *dloss = p->dloss;
    Tensor *dx = tensor_new(ELEM_F32, SHAPE(M, DEPTH));
    double *dw = doubles_new(p->n * DEPTH);
    Compiled *of_logits = compile_example(trial, "loss/linear_dlogits", "%s", tile);
    Compiled *of_x = compile_example(trial, "loss/linear_dx", "%s", tile);
    Compiled *of_w = compile_example(trial, "gemm/gemm", "%s -DTA=1", tile);
    for (int64_t first = 0, width = 176; first < p->n; first += width, width = p->n - first) {
        Tensor *dlogits = poisoned_tensor(p->elem, SHAPE(M, width));
        Tensor *w = tensor_new(p->elem, SHAPE(width, DEPTH));
        Tensor *c = poisoned_tensor(p->elem, SHAPE(width, DEPTH));
        tensor_fill(w, tensor_values(p->w) + first * DEPTH);
        launch(of_logits,
               ARGUMENTS(TENSOR(x), tensor_argument("w", p->w), TENSOR(targets),
                         tilec_integer_argument("ignore_index", p->ignore_index), TENSOR(lse),
                         TENSOR(dloss), tilec_integer_argument("first", first), TENSOR(dlogits)));
        launch(of_x, ARGUMENTS(TENSOR(dlogits), TENSOR(w), TENSOR(dx)));
        launch(of_w, ARGUMENTS(tensor_argument("a", dlogits), tensor_argument("b", x), TENSOR(c)));
        const double *rows = tensor_values(c);
        for (int64_t i = 0; i < width * DEPTH; i++) dw[first * DEPTH + i] = rows[i];
    }
    p->wanted = DX;
    assert_accurate(dx, reference, p);
    p->wanted = DW;
    assert_accurate(tensor_fill(tensor_new(p->elem, SHAPE(p->n, DEPTH)), dw), reference, p);
}

// Of four parts, the last is empty.
START_TEST(linear_cross_entropy_matches_float64_both_ways) {
    static const char tile[] = "-DBM=32 -DBN=64 -DBK=16";
    Trial trial = brief_trial_at(levels, _i);
    Problem p = problem_of(&trial);
    Tensor *x = p.x = random_tensor(3, p.elem, SHAPE(M, DEPTH));
    Tensor *w = p.w = random_tensor(4, p.elem, SHAPE(p.n, DEPTH));
    Tensor *part_lse = poisoned_tensor(ELEM_F32, SHAPE(M, 4)), *targets = p.targets;
    Tensor *part_logit = poisoned_tensor(ELEM_F32, SHAPE(M, 4)), *loss = p.loss, *lse = p.lse;
    launch(compile_example(&trial, "loss/linear", "%s", tile),
           ARGUMENTS(TENSOR(x), TENSOR(w), TENSOR(targets), TENSOR(part_lse), TENSOR(part_logit)));
    launch(compile_example(&trial, "loss/linear_join", "-DBS=2"),
           ARGUMENTS(TENSOR(part_lse), TENSOR(part_logit), TENSOR(targets),
                     tilec_integer_argument("ignore_index", p.ignore_index),
                     tilec_integer_argument("vocabulary", p.n), TENSOR(loss), TENSOR(lse)));
    assert_accurate(loss, reference, &p);
    run_linear_backward(&trial, &p, tile);
}
END_TEST

START_TEST(what_is_lacking_is_named) {
    assert_contains(refusal_of("loss/cross_entropy", "-DIT=f32 -DBN=64", ""), "i32 or i64");
    assert_contains(refusal_of("loss/linear_dlogits", "-DBM=32 -DBN=64 -DBK=16", "N=8 WIDTH=9"),
                    "within the vocabulary");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("library: losses");
    TCase *cases = tcase_create("losses");
    int count = brief_trial_count(levels);
    tcase_add_loop_test(cases, cross_entropy_matches_float64_both_ways, 0, count);
    tcase_add_loop_test(cases, linear_cross_entropy_matches_float64_both_ways, 0, count);
    tcase_add_test(cases, a_target_that_is_no_column_gives_nan);
    tcase_add_test(cases, what_is_lacking_is_named);
    suite_add_tcase(suite, cases);
    return suite;
}
