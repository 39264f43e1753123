// library/layers/causal_conv1d.tile against float64.
#include "tests/library/precision.h"
#include "tests/library/trials.h"

enum { TYPE, WIDTH, EPILOGUE, ODD, HISTORY };
enum { FRESH, IN_PIECES, IN_POOL };
static const int levels[] = {3, 2, 2, 2, 3, 0};
enum { B = 2, T = 75 };

typedef struct {
    int64_t channels, width;
    const double *x, *w;
    Epilogue epilogue;
} Problem;

static void reference(Precision precision, const void *problem, double *y) {
    const Problem *p = problem;
    for (int64_t i = 0; i < B * T * p->channels; i++) {
        int64_t t = i / p->channels % T, c = i % p->channels;
        int64_t back = t < p->width - 1 ? t : p->width - 1;
        double sum = dot_product(precision, p->x + i - back * p->channels, p->channels,
                                 p->w + (c + 1) * p->width - 1 - back, 1, back + 1);
        y[i] = finish(precision, &p->epilogue, sum, c, i);
    }
}

// Copies `count` tokens of each sequence between arrays of different lengths.
static void copy_tokens(const Problem *p, double *to, int64_t to_length, const double *from,
                        int64_t from_length, int64_t count) {
    for (int64_t b = 0; b < B; b++)
        for (int64_t i = 0; i < count * p->channels; i++)
            to[b * to_length * p->channels + i] = from[b * from_length * p->channels + i];
}

// With a state the sequences come in pieces, some shorter than the filter.
START_TEST(matches_float64) {
    Trial trial = brief_trial_at(levels, _i);
    const int *level = trial.level;
    Elem elem = (Elem[]){ELEM_F16, ELEM_BF16, ELEM_F32}[level[TYPE]];
    Problem p = {level[ODD] ? 19 : 264, .width = level[WIDTH] ? 7 : 4};
    Tensor *w = random_tensor(2, elem, SHAPE(p.channels, p.width)), *slots = NULL, *state = NULL;
    Tensor *bias = level[EPILOGUE] ? random_tensor(3, elem, SHAPE(p.channels)) : NULL;
    if (level[HISTORY] == IN_POOL)
        slots = tensor_fill(tensor_new(ELEM_I32, SHAPE(B)), (double[]){2, 0});
    if (level[HISTORY]) state = tensor_new(elem, SHAPE(slots ? 3 : B, p.width - 1, p.channels));
    p.x = tensor_values(random_tensor(1, elem, SHAPE(B, T, p.channels))), p.w = tensor_values(w);
    p.epilogue = (Epilogue){elem, bias ? SILU : IDENTITY, values_if_any(bias), NULL};
    Compiled *kernel =
        compile_example(&trial, "layers/causal_conv1d", "%s -DSTATE=%d -DSLOTS=%d -DBT=4",
                        bias ? "-DBIAS=1 -DACTIVATION=SILU" : "", !!state, !!slots);

    double *all = doubles_new(B * T * p.channels), *piece = doubles_new(B * T * p.channels);
    const int *lengths = state ? (int[]){2, 1, 67, 1, 4} : (int[]){T};
    for (int64_t t = 0; t < T; t += *lengths++) {
        copy_tokens(&p, piece, *lengths, p.x + t * p.channels, T, *lengths);
        Tensor *x = tensor_fill(tensor_new(elem, SHAPE(B, *lengths, p.channels)), piece);
        Tensor *y = poisoned_tensor(elem, SHAPE(B, *lengths, p.channels));
        launch_present(kernel, ARGUMENTS(TENSOR(x), TENSOR(w), OPTIONAL(bias), OPTIONAL(slots),
                                         OPTIONAL(state), TENSOR(y)));
        copy_tokens(&p, all + t * p.channels, T, tensor_values(y), *lengths, *lengths);
    }
    assert_accurate(tensor_fill(tensor_new(elem, SHAPE(B, T, p.channels)), all), reference, &p);
}
END_TEST

START_TEST(what_is_lacking_is_named) {
    assert_contains(refusal_of("layers/causal_conv1d", "-DSLOTS=1", ""), "SLOTS needs STATE");
    assert_contains(refusal_of("layers/causal_conv1d", "-DSTATE=1 -DW=66", ""), "from 2 to 65");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("library: causal convolution");
    TCase *cases = tcase_create("causal_conv1d");
    tcase_add_loop_test(cases, matches_float64, 0, brief_trial_count(levels));
    tcase_add_test(cases, what_is_lacking_is_named);
    suite_add_tcase(suite, cases);
    return suite;
}
