// GroupNorm, and the gradients of the RMS, layer and group norms, against float64.
#include "tests/library/precision.h"
#include "tests/library/trials.h"

#include <math.h>

enum { TYPE, SIZE, OPTION, CHANNELS_FIRST };
static const Elem types[] = {ELEM_F16, ELEM_BF16, ELEM_F32};
static const double EPSILON = 0x1p-10;

// A norm along rows is one of images with a single pixel and a single group.
typedef struct {
    Elem elem;
    int64_t images, pixels, channels, groups;
    bool centred, channels_first;
    int activation;
    enum { Y, DX, DWEIGHT, DBIAS } wanted;
    const double *x, *dy, *weight, *bias;
} Problem;

static int64_t channel_of(const Problem *p, int64_t i) {
    return (p->channels_first ? i / p->pixels : i) % p->channels;
}

// Counted through all images.
static int64_t group_of(const Problem *p, int64_t i) {
    return i / (p->pixels * p->channels) * p->groups + channel_of(p, i) / (p->channels / p->groups);
}

// For each element, the mean over its group of a * b.
static double *group_means(Precision precision, const Problem *p, const double *a,
                           const double *b) {
    int64_t count = p->images * p->pixels * p->channels;
    double *sums = doubles_new(p->images * p->groups), *means = doubles_new(count);
    for (int64_t i = 0; i < count; i++)
        sums[group_of(p, i)] = keep_f32(precision, sums[group_of(p, i)] + a[i] * (b ? b[i] : 1));
    for (int64_t i = 0; i < count; i++)
        means[i] = keep_f32(precision, sums[group_of(p, i)] * (double)p->groups /
                                           (double)(p->pixels * p->channels));
    return means;
}

static void reference(Precision precision, const void *problem, double *result) {
    const Problem *p = problem;
    int64_t count = p->images * p->pixels * p->channels;
    double *z = doubles_new(count), *g = doubles_new(count);
    const double *centres = group_means(precision, p, p->x, NULL);
    for (int64_t i = 0; i < count; i++)
        z[i] = keep_f32(precision, p->x[i] - (p->centred ? centres[i] : 0));
    double *gains = group_means(precision, p, z, z);
    for (int64_t i = 0; i < count; i++) {
        gains[i] = keep_f32(precision, 1 / sqrt(gains[i] + EPSILON));
        z[i] = keep(precision, p->elem, z[i] * gains[i]);
        g[i] = keep(precision, p->elem, p->dy[i] * p->weight[channel_of(p, i)]);
    }
    const double *drift = group_means(precision, p, g, NULL);
    const double *stretch = group_means(precision, p, g, z);
    for (int64_t i = 0; i < count; i++) {
        int64_t c = channel_of(p, i);
        if (p->wanted == Y) {
            Epilogue epilogue = {p->elem, p->activation, p->bias, NULL};
            result[i] = finish(precision, &epilogue, z[i] * p->weight[c], c, i);
        } else if (p->wanted == DX) {
            double rest = keep_f32(precision, g[i] - (p->centred ? drift[i] : 0));
            rest = keep(precision, p->elem, rest - z[i] * stretch[i]);
            result[i] = keep(precision, p->elem, rest * gains[i]);
        } else {
            result[c] = keep_f32(precision, result[c] + p->dy[i] * (p->wanted == DBIAS ? 1 : z[i]));
        }
    }
    for (int64_t c = 0; p->wanted >= DWEIGHT && c < p->channels; c++)
        result[c] = keep(precision, p->elem, result[c]);
}

// The first image's squares overflow f16, and the second has a mean far above its deviation.
static Tensor *hard_input(Problem *p, int rank, const int64_t *shape) {
    Tensor *x = random_tensor(1, p->elem, rank, shape);
    double *values = tensor_values(x);
    int64_t size = p->pixels * p->channels;
    for (int64_t i = 0; i < size; i++) values[i] *= 3000, values[size + i] += 100;
    p->x = tensor_values(tensor_fill(x, values));
    return x;
}

static void assert_sum_accurate(Compiled *sum_parts, const Tensor *unsummed, Problem *p) {
    Tensor *parts =
        tensor_new(ELEM_F32, SHAPE(tensor_elements(unsummed) / p->channels, p->channels));
    Tensor *y = poisoned_tensor(p->elem, SHAPE(p->channels));
    tensor_fill(parts, tensor_values(unsummed));
    launch(sum_parts, ARGUMENTS(TENSOR(parts), TENSOR(y)));
    assert_accurate(y, reference, p);
}

static void assert_gradients_accurate(const Trial *trial, Problem *p, const Tensor *dx,
                                      const Tensor *dweight_parts, const Tensor *dbias_parts) {
    p->wanted = DX;
    assert_accurate(dx, reference, p);
    Compiled *sum_parts = compile_example(trial, "layers/sum_parts", "-DBS=4");
    p->wanted = DWEIGHT;
    assert_sum_accurate(sum_parts, dweight_parts, p);
    p->wanted = DBIAS;
    if (dbias_parts) assert_sum_accurate(sum_parts, dbias_parts, p);
}

// The option is RMSNorm, LayerNorm without a bias, or with one. The last of five parts is empty.
static const int row_levels[] = {3, 2, 3, 0};

START_TEST(gradients_along_rows_match_float64) {
    enum { ROWS = 11, PARTS = 5 };
    Trial trial = brief_trial_at(row_levels, _i);
    const int *level = trial.level;
    Problem p = {types[level[TYPE]], ROWS, 1, level[SIZE] ? 77 : 904, 1, .centred = level[OPTION]};
    Tensor *x = hard_input(&p, SHAPE(ROWS, p.channels));
    Tensor *dy = random_tensor(2, p.elem, SHAPE(ROWS, p.channels));
    Tensor *weight = random_tensor(3, p.elem, SHAPE(p.channels));
    Tensor *dx = poisoned_tensor(p.elem, SHAPE(ROWS, p.channels));
    Tensor *dweight_parts = poisoned_tensor(ELEM_F32, SHAPE(PARTS, p.channels));
    Tensor *dbias_parts =
        level[OPTION] == 2 ? poisoned_tensor(ELEM_F32, SHAPE(PARTS, p.channels)) : NULL;
    p.dy = tensor_values(dy), p.weight = tensor_values(weight);
    launch_present(
        compile_example(
            &trial, p.centred ? "layers/layer_norm_backward" : "layers/rms_norm_backward", "%s %s",
            level[SIZE] ? "-DBM=2 -DBN=32" : "-DBN=1024", level[OPTION] == 1 ? "-DBIAS=false" : ""),
        ARGUMENTS(TENSOR(x), TENSOR(weight), TENSOR(dy), tilec_real_argument("epsilon", EPSILON),
                  TENSOR(dx), TENSOR(dweight_parts), OPTIONAL(dbias_parts)));
    assert_gradients_accurate(&trial, &p, dx, dweight_parts, dbias_parts);
}
END_TEST

// The option is an activation. The last of four parts is empty.
static const int group_levels[] = {3, 2, 2, 2, 0};

START_TEST(group_norm_matches_float64_both_ways) {
    enum { B = 3, S = 4, G = 4 };
    Trial trial = brief_trial_at(group_levels, _i);
    const int *level = trial.level;
    Problem p = {types[level[TYPE]],
                 B,
                 level[SIZE] ? 131 : 152,
                 level[SIZE] ? 12 : 72,
                 G,
                 true,
                 level[CHANNELS_FIRST],
                 .activation = level[OPTION] ? SILU : IDENTITY};
    int64_t shape[] = {B, p.channels_first ? p.channels : p.pixels,
                       p.channels_first ? p.pixels : p.channels};
    Tensor *x = hard_input(&p, 3, shape), *dy = random_tensor(2, p.elem, 3, shape);
    Tensor *weight = random_tensor(3, p.elem, SHAPE(p.channels));
    Tensor *bias = random_tensor(4, p.elem, SHAPE(p.channels));
    p.dy = tensor_values(dy), p.weight = tensor_values(weight), p.bias = tensor_values(bias);
    const char *layout = p.channels_first ? "-DCHANNELS_LAST=0 -DBC=8" : "-DBC=64";

    Tensor *means = poisoned_tensor(ELEM_F32, SHAPE(B, S, p.channels));
    Tensor *squares = poisoned_tensor(ELEM_F32, SHAPE(B, S, p.channels));
    Tensor *mean = poisoned_tensor(ELEM_F32, SHAPE(B, G)), *y = poisoned_tensor(p.elem, 3, shape);
    Tensor *rstd = poisoned_tensor(ELEM_F32, SHAPE(B, G));
    launch(compile_example(&trial, "group_norm/moments", "%s", layout),
           ARGUMENTS(TENSOR(x), TENSOR(means), TENSOR(squares)));
    launch(compile_example(&trial, "group_norm/statistics", "-DBS=2"),
           ARGUMENTS(TENSOR(means), TENSOR(squares), tilec_integer_argument("pixels", p.pixels),
                     tilec_real_argument("epsilon", EPSILON), TENSOR(mean), TENSOR(rstd)));
    launch(
        compile_example(&trial, "group_norm/apply", "%s -DACTIVATION=%s", layout,
                        activation_names[p.activation]),
        ARGUMENTS(TENSOR(x), TENSOR(mean), TENSOR(rstd), TENSOR(weight), TENSOR(bias), TENSOR(y)));
    assert_accurate(y, reference, &p);

    Tensor *dweight_parts = poisoned_tensor(ELEM_F32, SHAPE(B, S, p.channels));
    Tensor *dbias_parts = poisoned_tensor(ELEM_F32, SHAPE(B, S, p.channels));
    Tensor *drift = poisoned_tensor(ELEM_F32, SHAPE(B, G)), *dx = poisoned_tensor(p.elem, 3, shape);
    Tensor *stretch = poisoned_tensor(ELEM_F32, SHAPE(B, G));
    launch(compile_example(&trial, "group_norm/backward_sums", "%s", layout),
           ARGUMENTS(TENSOR(x), TENSOR(dy), TENSOR(mean), TENSOR(rstd), TENSOR(dweight_parts),
                     TENSOR(dbias_parts)));
    launch(compile_example(&trial, "group_norm/backward_groups", "-DBS=2"),
           ARGUMENTS(TENSOR(dweight_parts), TENSOR(dbias_parts), TENSOR(weight), TENSOR(drift),
                     TENSOR(stretch)));
    launch(compile_example(&trial, "group_norm/backward_dx", "%s", layout),
           ARGUMENTS(TENSOR(x), TENSOR(dy), TENSOR(mean), TENSOR(rstd), TENSOR(weight),
                     TENSOR(drift), TENSOR(stretch), TENSOR(dx)));
    assert_gradients_accurate(&trial, &p, dx, dweight_parts, dbias_parts);
}
END_TEST

START_TEST(what_is_lacking_is_named) {
    assert_contains(refusal_of("group_norm/statistics", "", "C=10 G=4"),
                    "must divide the channels");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("library: gradients of the norms");
    TCase *cases = tcase_create("norms");
    tcase_add_loop_test(cases, gradients_along_rows_match_float64, 0,
                        brief_trial_count(row_levels));
    tcase_add_loop_test(cases, group_norm_matches_float64_both_ways, 0,
                        brief_trial_count(group_levels));
    tcase_add_test(cases, what_is_lacking_is_named);
    suite_add_tcase(suite, cases);
    return suite;
}
