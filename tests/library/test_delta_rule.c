// library/delta_rule/ against the recurrence in float64, a token at a time.
#include "tests/library/precision.h"
#include "tests/library/trials.h"

#include <math.h>

// A pool has three states, of which the sequences take the last and the first.
enum { BF16, ODD, RAW_KEYS, FROM_STATE, IN_POOL };
static const int levels[] = {2, 2, 2, 2, 2, 0};
enum { B = 2, H = 2, HV = 4, POOL = 3, MOST_DEPTH = 128, MOST_WIDTH = 64, FACTORS = 4 };
static const double SCALE = 0.25, pool_slots[B] = {2, 0};

typedef struct {
    Elem elem;
    int64_t t, dk, dv, states;
    bool normalise, initial;
    Tensor *q, *k, *v, *g, *beta, *slots, *state, *o;
    const double *first_state;
} Problem;

static void load_vector(Precision precision, const Problem *p, const double *x, double *vector) {
    double length = p->normalise ? sqrt(dot_product(precision, x, 1, x, 1, p->dk) + 1e-6) : 1;
    for (int i = 0; i < p->dk; i++) vector[i] = keep(precision, p->elem, x[i] / length);
}

static void recur(Precision precision, const Problem *p, double *o, double *states) {
    const double *q = tensor_values(p->q), *k = tensor_values(p->k), *v = tensor_values(p->v);
    const double *g = tensor_values(p->g), *beta = tensor_values(p->beta);
    int64_t area = p->dk * p->dv;
    for (int64_t i = 0; i < p->states * HV * area; i++) states[i] = p->first_state[i];
    for (int64_t at = 0; at < B * p->t * HV; at++) {
        int64_t b = at / HV / p->t, slot = p->slots ? (int64_t)pool_slots[b] : b;
        double *s = states + (slot * HV + at % HV) * area, query[MOST_DEPTH], key[MOST_DEPTH];
        bool forgets = at / HV % p->t == 0 && !p->initial;
        load_vector(precision, p, q + at / (HV / H) * p->dk, query);
        load_vector(precision, p, k + at / (HV / H) * p->dk, key);
        for (int64_t i = 0; i < area; i++)
            s[i] = forgets ? 0 : keep(precision, p->elem, s[i] * exp(g[at]));
        for (int j = 0; j < p->dv; j++) {
            double predicted = dot_product(precision, key, 1, s + j, p->dv, p->dk);
            double written = keep(precision, p->elem, beta[at] * (v[at * p->dv + j] - predicted));
            for (int i = 0; i < p->dk; i++)
                s[i * p->dv + j] = keep(precision, p->elem, s[i * p->dv + j] + key[i] * written);
            double read = dot_product(precision, query, 1, s + j, p->dv, p->dk);
            o[at * p->dv + j] = keep(precision, p->elem, read * SCALE);
        }
    }
}

static void outputs(Precision precision, const void *problem, double *o) {
    const Problem *p = problem;
    recur(precision, p, o, doubles_new(tensor_elements(p->state)));
}

static void final_states(Precision precision, const void *problem, double *states) {
    const Problem *p = problem;
    recur(precision, p, doubles_new(tensor_elements(p->o)), states);
}

// Keys share a direction, so that a chunk's tokens depend strongly on each other. One token
// forgets everything.
static Problem problem_of(const Trial *trial, Elem elem, int64_t t, int64_t dk, int64_t dv) {
    const int *level = trial->level;
    Problem p = {
        elem, t, dk, dv, level[IN_POOL] ? POOL : B, !level[RAW_KEYS], .initial = level[FROM_STATE]};
    p.q = random_tensor(1, elem, SHAPE(B, t, H, dk));
    p.k = random_tensor(2, elem, SHAPE(B, t, H, dk));
    p.v = random_tensor(3, elem, SHAPE(B, t, HV, dv));
    p.g = random_tensor(4, ELEM_F32, SHAPE(B, t, HV));
    p.beta = random_tensor(5, elem, SHAPE(B, t, HV));
    double *k = tensor_values(p.k), *g = tensor_values(p.g), *beta = tensor_values(p.beta);
    for (int64_t i = 0; i < tensor_elements(p.k); i++)
        k[i] = (k[i] + 1) / (p.normalise ? 1 : sqrt(2.0 * (double)dk));
    for (int64_t i = 0; i < tensor_elements(p.g); i++)
        g[i] = -0.03 * g[i] * g[i], beta[i] = 1 / (1 + exp(beta[i]));
    g[t / 2 * HV] = -INFINITY;
    tensor_fill(p.k, k), tensor_fill(p.g, g), tensor_fill(p.beta, beta);
    if (level[IN_POOL]) p.slots = tensor_fill(tensor_new(ELEM_I32, SHAPE(B)), pool_slots);
    p.state = random_tensor(6, ELEM_F32, SHAPE(p.states, HV, dk, dv));
    p.first_state = tensor_values(p.state);
    p.o = poisoned_tensor(elem, SHAPE(B, t, HV, dv));
    return p;
}

START_TEST(chunks_match_the_recurrence) {
    Trial trial = brief_trial_at(levels, _i);
    Elem elem = trial.level[BF16] ? ELEM_BF16 : ELEM_F16;
    Problem p = trial.level[ODD] ? problem_of(&trial, elem, 37, 20, 19)
                                 : problem_of(&trial, elem, 136, _i < 2 ? 128 : 32, 32);
    int64_t chunk = trial.level[ODD] ? 16 : trial.level[FROM_STATE] ? 32 : 64;
    Tensor *q = p.q, *k = p.k, *v = p.v, *g = p.g, *beta = p.beta, *slots = p.slots;
    Tensor *solver = poisoned_tensor(elem, SHAPE(B, HV, p.t, chunk)), *state = p.state, *o = p.o;
    Tensor *scores = poisoned_tensor(elem, SHAPE(B, HV, p.t, chunk));
    Tensor *factors = poisoned_tensor(ELEM_F32, SHAPE(B, HV, FACTORS, p.t));
    launch(compile_example(&trial, "delta_rule/prepare", "-DNORMALISE=%d", p.normalise),
           ARGUMENTS(TENSOR(q), TENSOR(k), TENSOR(g), TENSOR(beta),
                     tilec_real_argument("scale", SCALE), TENSOR(solver), TENSOR(scores),
                     TENSOR(factors)));
    launch_present(compile_example(&trial, "delta_rule/scan", "-DINITIAL=%d -DSLOTS=%d -DBV=16",
                                   p.initial, !!slots),
                   ARGUMENTS(TENSOR(q), TENSOR(k), TENSOR(v), TENSOR(solver), TENSOR(scores),
                             TENSOR(factors), OPTIONAL(slots), TENSOR(state), TENSOR(o)));
    assert_accurate(o, outputs, &p);
    assert_accurate(state, final_states, &p);
}
END_TEST

// A step always starts from the state, so that feature stands for a single token.
START_TEST(steps_match_the_recurrence) {
    Trial trial = brief_trial_at(levels, _i);
    Problem p = problem_of(&trial, trial.level[BF16] ? ELEM_BF16 : ELEM_F16,
                           trial.level[FROM_STATE] ? 1 : 3, trial.level[ODD] ? 20 : MOST_DEPTH,
                           trial.level[ODD] ? 19 : MOST_WIDTH);
    p.initial = true;
    Tensor *q = p.q, *k = p.k, *v = p.v, *g = p.g, *beta = p.beta, *slots = p.slots;
    Tensor *state = p.state, *o = p.o;
    launch_present(compile_example(&trial, "delta_rule/step", "-DNORMALISE=%d -DSLOTS=%d",
                                   p.normalise, !!slots),
                   ARGUMENTS(TENSOR(q), TENSOR(k), TENSOR(v), TENSOR(g), TENSOR(beta),
                             tilec_real_argument("scale", SCALE), OPTIONAL(slots), TENSOR(state),
                             TENSOR(o)));
    assert_accurate(o, outputs, &p);
    assert_accurate(state, final_states, &p);
}
END_TEST

START_TEST(what_is_lacking_is_named) {
    assert_contains(refusal_of("delta_rule/prepare", "-DDT=f32", ""), "DT is f16 or bf16");
    assert_contains(refusal_of("delta_rule/scan", "-DC=48 -DBV=16", ""), "16, 32 or 64 tokens");
    assert_contains(refusal_of("delta_rule/step", "", "H=2 HV=3"), "a multiple of the key heads");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("library: delta rule");
    TCase *cases = tcase_create("delta_rule");
    tcase_add_loop_test(cases, chunks_match_the_recurrence, 0, brief_trial_count(levels));
    tcase_add_loop_test(cases, steps_match_the_recurrence, 0, brief_trial_count(levels));
    tcase_add_test(cases, what_is_lacking_is_named);
    suite_add_tcase(suite, cases);
    return suite;
}
