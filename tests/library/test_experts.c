// The kernels of a mixture of experts against float64: routing, sorting, the products and their
// sum.
#include "tests/library/stored_weights.h"
#include "tests/library/trials.h"

#include <math.h>

// ---- Routing

enum { SIGMOID, SWAYED, UNNORMALIZED, MANY };
static const int route_levels[] = {2, 2, 2, 2, 0};

typedef struct {
    int tokens, experts, top;
    bool sigmoid, normalize;
    const double *logits, *bias;
    double *chosen;
} Routing;

static void route_token(Precision precision, const Routing *r, int64_t token, double *weights) {
    const double *logits = r->logits + token * r->experts;
    double *scores = doubles_new(r->experts), *ranks = doubles_new(r->experts), total = 0, kept = 0;
    for (int e = 0; e < r->experts; e++) {
        scores[e] = keep_f32(precision, exp(r->sigmoid ? -logits[e] : logits[e]));
        total = keep_f32(precision, total + scores[e]);
    }
    for (int e = 0; e < r->experts; e++) {
        scores[e] = keep_f32(precision, r->sigmoid ? 1 / keep_f32(precision, 1 + scores[e])
                                                   : scores[e] / total);
        ranks[e] = r->bias ? scores[e] + r->bias[e] : logits[e];
    }
    for (int slot = 0; slot < r->top; slot++) {
        int best = -1;
        for (int e = 0; e < r->experts; e++)
            if (!isnan(ranks[e]) && (best < 0 || ranks[e] > ranks[best])) best = e;
        ranks[best] = NAN;
        if (precision == EXACT) r->chosen[token * r->top + slot] = best;
        kept = keep_f32(precision, kept + (weights[slot] = scores[best]));
    }
    for (int slot = 0; slot < r->top && r->normalize; slot++)
        weights[slot] = keep_f32(precision, weights[slot] / kept);
}

static void route_reference(Precision precision, const void *problem, double *weights) {
    const Routing *r = problem;
    for (int64_t token = 0; token < r->tokens; token++)
        route_token(precision, r, token, weights + token * r->top);
}

// The first token's logits tie, and the second may go to only one expert.
START_TEST(routing_matches_float64) {
    Trial trial = trial_at(route_levels, _i);
    Routing r = {37,
                 trial.level[MANY] ? 160 : 8,
                 trial.level[MANY] ? 6 : 2,
                 trial.level[SIGMOID],
                 !trial.level[UNNORMALIZED],
                 NULL,
                 NULL,
                 NULL};
    Tensor *logits = random_tensor(1, ELEM_F16, SHAPE(r.tokens, r.experts));
    double *values = tensor_values(logits);
    for (int e = 0; e < r.experts; e++)
        values[e] = 1, values[r.experts + e] = e == 3 ? 0 : -INFINITY;
    Tensor *bias = trial.level[SWAYED] ? random_tensor(2, ELEM_F32, SHAPE(r.experts)) : NULL;
    Tensor *experts = poisoned_tensor(ELEM_I32, SHAPE(r.tokens, r.top));
    Tensor *expert_weights = poisoned_tensor(ELEM_F32, SHAPE(r.tokens, r.top));
    for (int e = 0; bias && e < r.experts; e++) values[r.experts + e] = e % 3;
    r.logits = tensor_values(tensor_fill(logits, values)), r.bias = values_if_any(bias);
    r.chosen = doubles_new(tensor_elements(experts));
    launch_present(
        compile_example(&trial, "gemm/route", "-DSIGMOID=%d -DBIAS=%d -DNORMALIZE=%d", r.sigmoid,
                        !!bias, r.normalize),
        ARGUMENTS(TENSOR(logits), OPTIONAL(bias), TENSOR(experts), TENSOR(expert_weights)));
    assert_accurate(expert_weights, route_reference, &r);
    assert_close(experts, r.chosen, 0);
}
END_TEST

// ---- Sorting

enum { EXPERTS = 6, TOP = 3 };

// Experts 0 and 3 get no token, 4 gets many, and some slots name no expert.
static Tensor *draw_experts(int64_t tokens) {
    static const double cycle[] = {4, 1, 5, 4, -1, 2, 4, EXPERTS, 4, 5, 4};
    double *values = doubles_new(tokens * TOP);
    for (int64_t i = 0; i < tokens * TOP; i++) values[i] = cycle[i % COUNT(cycle)];
    return tensor_fill(tensor_new(ELEM_I32, SHAPE(tokens, TOP)), values);
}

typedef struct {
    Tensor *offsets, *order;
} Sorted;

static Sorted sorted_on_host(const Tensor *experts) {
    int64_t pairs = tensor_elements(experts), count = 0;
    double *ids = tensor_values(experts), *order = doubles_new(pairs), offsets[EXPERTS + 1] = {0};
    for (int e = 0; e < EXPERTS; e++) {
        for (int64_t pair = 0; pair < pairs; pair++)
            if (ids[pair] == e) order[count++] = (double)pair;
        offsets[e + 1] = (double)count;
    }
    while (count < pairs) order[count++] = -1;
    return (Sorted){tensor_fill(tensor_new(ELEM_I32, SHAPE(EXPERTS + 1)), offsets),
                    tensor_fill(tensor_new(ELEM_I32, SHAPE(pairs)), order)};
}

START_TEST(sorting_is_stable) {
    Trial trial = plain_trial(_i);
    Tensor *experts = draw_experts(701), *offsets = poisoned_tensor(ELEM_I32, SHAPE(EXPERTS + 1));
    Tensor *order = poisoned_tensor(ELEM_I32, SHAPE(tensor_elements(experts)));
    launch(compile_example(&trial, "gemm/sort_experts", "%s", ""),
           ARGUMENTS(TENSOR(experts), TENSOR(offsets), TENSOR(order)));
    Sorted expected = sorted_on_host(experts);
    assert_close(offsets, tensor_values(expected.offsets), 0);
    assert_close(order, tensor_values(expected.order), 0);
}
END_TEST

// ---- The products

typedef struct {
    StoredWeights weights;
    int64_t pairs;
    const double *a, *experts;
    Epilogue epilogue;
} Problem;

static void reference(Precision precision, const void *problem, double *c) {
    const Problem *p = problem;
    int64_t n = p->weights.n, k = p->weights.k;
    for (int64_t i = 0; i < p->pairs * n; i++) {
        int64_t e = (int64_t)p->experts[i / n], row = e * n + i % n;
        c[i] = NAN;
        if (e < 0 || e >= EXPERTS) continue;
        double x = weighted_sum(precision, &p->weights, p->a + i / n * k, row);
        c[i] = finish(precision, &p->epilogue, x, row, i);
    }
}

// Unless is_wide(), a kind of storage each, since the formats' own code is that of the plain
// products.
static const tilec_format samples[] = {TILEC_FORMAT_DENSE, TILEC_FORMAT_Q4_K, TILEC_FORMAT_MXFP4,
                                       TILEC_FORMAT_FP8_BLOCKS, TILEC_FORMAT_AWQ};

START_TEST(products_match_float64) {
    bool by_vector = _i % 2, fused = _i / 2 % 2;
    int index = _i / 2 % (is_wide() ? PACKINGS : COUNT(samples));
    Trial trial = plain_trial(index + by_vector + _i / 2 / PACKINGS);
    Packing packing = packings[is_wide() ? index : packing_of(samples[index])];
    Elem elem = index % 3 ? ELEM_F16 : ELEM_BF16;
    int64_t tokens = by_vector ? 4 : 29, n = 40, k = depth_for(packing, 288);
    Tensor *a = random_tensor(1, elem, SHAPE(tokens, TOP, k)), *experts = draw_experts(tokens);
    Tensor *bias = fused ? random_tensor(4, elem, SHAPE(EXPERTS, n)) : NULL;
    Tensor *c = poisoned_tensor(elem, SHAPE(tokens, TOP, n));
    Problem p = {draw_weights(packing, elem, EXPERTS, n, k),
                 tokens * TOP,
                 tensor_values(a),
                 tensor_values(experts),
                 {elem, fused ? SILU : IDENTITY, values_if_any(bias), NULL}};
    Sorted sorted = by_vector ? (Sorted){0} : sorted_on_host(experts);
    Tensor *offsets = sorted.offsets, *order = sorted.order;
    if (!by_vector) experts = NULL;
    launch_present(compile_example(&trial, by_vector ? "gemm/experts_gemv" : "gemm/experts",
                                   "%s -DBIAS=%d -DACTIVATION=%s %s", packing_options(packing),
                                   fused, activation_names[p.epilogue.activation],
                                   by_vector ? "" : "-DBM=16 -DBN=32 -DBK=64"),
                   ARGUMENTS(TENSOR(a), OPTIONAL(experts), OPTIONAL(offsets), OPTIONAL(order),
                             STORED(&p.weights), OPTIONAL(bias), TENSOR(c)));
    assert_accurate(c, reference, &p);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("library: experts");
    TCase *cases = tcase_create("experts");
    tcase_add_loop_test(cases, routing_matches_float64, 0, trial_count(route_levels));
    tcase_add_loop_test(cases, sorting_is_stable, 0, test_family_count());
    tcase_add_loop_test(cases, products_match_float64, 0,
                        2 * (is_wide() ? PACKINGS * test_family_count() : COUNT(samples)));
    suite_add_tcase(suite, cases);
    return suite;
}
