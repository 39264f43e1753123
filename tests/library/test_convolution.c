// The 2-D, 3-D, grouped and depthwise convolutions of library/layers/ against float64.
#include "tests/library/precision.h"
#include "tests/library/trials.h"

#include <math.h>

enum { BF16, FILTER, STRIDE, PADDING, DILATION, EPILOGUE, ODD };
static const int levels[] = {2, 3, 2, 2, 2, 2, 2, 0};
enum { IMAGES = 2 };
enum { DEEP, DOWN, ACROSS, AXES };

typedef struct {
    int size, taps, stride, padding, dilation, outputs;
} Axis;

typedef struct {
    Axis axes[AXES];
    int64_t groups, channels, filters; // of each group
    const double *x, *w;
    Epilogue epilogue;
} Problem;

// Counts the places where the filter fits.
static Axis axis_of(int size, int taps, int stride, int padding, int dilation) {
    Axis axis = {size, taps, stride, padding, dilation, 0};
    while (axis.outputs * stride + (taps - 1) * dilation < size + 2 * padding) axis.outputs++;
    return axis;
}

// The pixel of x that a tap of a pixel of y reads, or -1 in the padding.
static int64_t source_of(const Problem *p, int64_t pixel, int64_t tap) {
    int64_t source = 0, pitch = 1;
    for (int i = AXES; i--;) {
        const Axis *axis = &p->axes[i];
        int64_t at = pixel % axis->outputs * axis->stride + tap % axis->taps * axis->dilation -
                     axis->padding;
        if (at < 0 || at >= axis->size) return -1;
        source += at * pitch;
        pitch *= axis->size, pixel /= axis->outputs, tap /= axis->taps;
    }
    return source + pixel * pitch;
}

static void reference(Precision precision, const void *problem, double *y) {
    const Problem *p = problem;
    int64_t pixels = IMAGES, taps = 1, filters = p->groups * p->filters;
    for (int i = 0; i < AXES; i++) pixels *= p->axes[i].outputs, taps *= p->axes[i].taps;
    for (int64_t i = 0; i < pixels * filters; i++) {
        int64_t filter = i % filters, group = filter / p->filters;
        double sum = 0;
        for (int tap = 0; tap < taps; tap++) {
            int64_t source = source_of(p, i / filters, tap);
            if (source < 0) continue;
            sum += dot_product(precision, p->x + (source * p->groups + group) * p->channels, 1,
                               p->w + (filter * taps + tap) * p->channels, 1, p->channels);
        }
        y[i] = finish(precision, &p->epilogue, sum, filter, i);
    }
}

// Each feature differs between the directions.
static Problem problem_of(const int *level) {
    static const int filters[][2] = {{3, 3}, {1, 1}, {2, 5}};
    const int *taps = filters[level[FILTER]];
    return (Problem){
        {axis_of(1, 1, 1, 0, 1),
         axis_of(10, taps[0], 1 + level[STRIDE], level[PADDING], 1 + 2 * level[DILATION]),
         axis_of(13, taps[1], 1 + 2 * level[STRIDE], 2 * level[PADDING], 1 + level[DILATION])},
        .groups = 1,
        .channels = level[ODD] ? 3 : 24,
        .filters = level[ODD] ? 19 : 24,
        .epilogue = {level[BF16] ? ELEM_BF16 : ELEM_F16, level[EPILOGUE] ? RELU : IDENTITY, NULL,
                     NULL}};
}

// Leaves out the axes whose size is 0.
static Tensor *tensor_of(const Problem *p, int rank, int64_t *shape) {
    int kept = 0;
    for (int axis = 0; axis < rank; axis++)
        if (shape[axis]) shape[kept++] = shape[axis];
    return tensor_new(p->epilogue.elem, kept, shape);
}

static void try_convolution(const Trial *trial, Problem *p, const char *name, const char *options) {
    const Axis *d = &p->axes[DEEP], *h = &p->axes[DOWN], *a = &p->axes[ACROSS];
    bool deep = d->size > 1, depthwise = p->channels == 1;
    int64_t groups = p->groups > 1 ? p->groups : 0;
    int64_t channels = depthwise ? 0 : p->channels, filters = depthwise ? 0 : p->filters;
    Tensor *x = tensor_of(p, SHAPE(IMAGES, deep ? d->size : 0, h->size, a->size, groups, channels));
    Tensor *w =
        tensor_of(p, SHAPE(groups, filters, deep ? d->taps : 0, h->taps, a->taps, channels));
    Tensor *y =
        tensor_of(p, SHAPE(IMAGES, deep ? d->outputs : 0, h->outputs, a->outputs, groups, filters));
    Tensor *bias =
        trial->level[EPILOGUE] ? tensor_fill_random(tensor_of(p, SHAPE(groups, filters)), 3) : NULL;
    p->x = tensor_values(tensor_fill_random(x, 1)), p->w = tensor_values(tensor_fill_random(w, 2));
    p->epilogue.bias = values_if_any(bias);
    tensor_fill_with(y, NAN);
    Compiled *kernel = compile_example(
        trial, name,
        "-DSTRIDE_H=%d -DSTRIDE_W=%d -DPAD_H=%d -DPAD_W=%d -DDILATION_H=%d -DDILATION_W=%d %s %s",
        h->stride, a->stride, h->padding, a->padding, h->dilation, a->dilation,
        bias ? "-DBIAS=1 -DACTIVATION=RELU" : "", options);
    launch_present(kernel, ARGUMENTS(TENSOR(x), TENSOR(w), OPTIONAL(bias), TENSOR(y)));
    assert_accurate(y, reference, p);
}

static const char TILE[] = "-DBM=32 -DBN=16 -DBK=16";

START_TEST(conv2d_matches_float64) {
    Trial trial = trial_at(levels, _i);
    Problem p = problem_of(trial.level);
    try_convolution(&trial, &p, "layers/conv2d", TILE);
}
END_TEST

START_TEST(conv3d_matches_float64) {
    Trial trial = brief_trial_at(levels, _i);
    const int *level = trial.level;
    Problem p = problem_of(level);
    Axis *deep = &p.axes[DEEP];
    *deep = axis_of(level[DILATION] ? 6 : 4, 2, 1 + 3 * level[STRIDE], 3 * level[PADDING],
                    1 + 3 * level[DILATION]);
    try_convolution(&trial, &p, "layers/conv3d",
                    test_format("%s -DSTRIDE_D=%d -DPAD_D=%d -DDILATION_D=%d", TILE, deep->stride,
                                deep->padding, deep->dilation));
}
END_TEST

START_TEST(depthwise_conv2d_matches_float64) {
    Trial trial = brief_trial_at(levels, _i);
    Problem p = problem_of(trial.level);
    p.groups = trial.level[ODD] ? 19 : 72, p.channels = p.filters = 1;
    try_convolution(&trial, &p, "layers/depthwise_conv2d", "-DBM=16");
}
END_TEST

START_TEST(grouped_conv2d_matches_float64) {
    Trial trial = brief_trial_at(levels, _i);
    Problem p = problem_of(trial.level);
    p.groups = 3;
    try_convolution(&trial, &p, "layers/grouped_conv2d", TILE);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("library: convolution");
    TCase *cases = tcase_create("convolution");
    tcase_add_loop_test(cases, conv2d_matches_float64, 0, trial_count(levels));
    tcase_add_loop_test(cases, conv3d_matches_float64, 0, brief_trial_count(levels));
    tcase_add_loop_test(cases, depthwise_conv2d_matches_float64, 0, brief_trial_count(levels));
    tcase_add_loop_test(cases, grouped_conv2d_matches_float64, 0, brief_trial_count(levels));
    suite_add_tcase(suite, cases);
    return suite;
}
