// Attention and its gradients a row at a time, with no tiles: once in float64, and once with every
// intermediate result rounded to the input type, as a framework's plain operations would.
#include "tests/library/fmha/scenario.h"

#include <stdio.h>
#include <stdlib.h>

// The log of the sum is f32, and never passes through the input type.
#define LSE_TOLERANCE 1e-4
#define STEP 1e-6 // of a central difference

typedef struct {
    const Attention *a;
    Elem rounding; // ELEM_NONE for float64
    const double *q, *k, *v, *dout;
    const double *shifts; // with int8 scores, what centring the keys took from each row's products
    double *o, *lse, *dq, *dk, *dv, *dbias, *dsinks;
    bool *seen;

    // For the row at hand.
    int sequence, head, query;
    int64_t row, first_key; // among all the rows of q, and of k
    double *p, *dcap, *dp, sink_p;
} Reference;

static double round_to(Elem elem, double x) {
    return elem ? elem_round(elem, x).f : x;
}

static double rounded(const Reference *r, double x) {
    return round_to(r->rounding, x);
}

static double dot(const double *x, const double *y, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++) sum += x[i] * y[i];
    return sum;
}

// The row's element of a tensor that broadcasts to [batch, heads, queries, keys].
static Scalar at_key(const Reference *r, const Tensor *tensor, int key) {
    const Sequence *sequence = &r->a->sequences[r->sequence];
    int64_t place[] = {sequence->entry, r->head, sequence->first_query + r->query, key}, index = 0;
    for (int axis = 0; axis < 4; axis++)
        index = index * tensor->shape[axis] + (tensor->shape[axis] == 1 ? 0 : place[axis]);
    return tensor_get(tensor, index);
}

static double logit_of(const Reference *r, int key) {
    const Attention *a = r->a;
    const Scenario *s = &a->scenario;
    const Sequence *sequence = &a->sequences[r->sequence];
    int ahead = key - r->query - (s->top_left ? 0 : sequence->keys - sequence->queries);
    r->dcap[key] = 1;
    if ((s->causal && ahead > 0) || (s->window && s->right >= 0 && ahead > s->right) ||
        (s->window && s->left >= 0 && -ahead > s->left) ||
        (a->mask && !at_key(r, a->mask, key).i) ||
        !is_shown(a, r->sequence, r->head, r->query, key))
        return -INFINITY;
    int d = s->head_size;
    double x = dot(r->q + r->row * d, r->k + (r->first_key + key) * d, d) * a->scale;
    x = r->shifts ? x + r->shifts[r->row] * a->scale : rounded(r, x);
    if (s->score_mod) {
        double above = modified_score(a, x + STEP, r->sequence, r->head, r->query, key);
        double below = modified_score(a, x - STEP, r->sequence, r->head, r->query, key);
        r->dcap[key] = (above - below) / (2 * STEP);
        x = rounded(r, modified_score(a, x, r->sequence, r->head, r->query, key));
    }
    if (s->softcap > 0) {
        double capped = rounded(r, tanh(x / s->softcap));
        x = rounded(r, capped * s->softcap);
        r->dcap[key] *= 1 - capped * capped;
    }
    if (a->slopes) {
        int64_t slope = (r->sequence * s->heads + r->head) % tensor_elements(a->slopes);
        x = rounded(r, x - tensor_get(a->slopes, slope).f * abs(ahead));
    }
    return a->bias ? rounded(r, x + at_key(r, a->bias, key).f) : x;
}

static void softmax_row(Reference *r, int keys) {
    double sink = r->a->sinks ? tensor_get(r->a->sinks, r->head).f : -INFINITY, top = sink;
    for (int key = 0; key < keys; key++) top = fmax(top, r->p[key] = logit_of(r, key));
    for (int key = 0; key < keys; key++) r->seen[r->first_key + key] |= r->p[key] != -INFINITY;
    bool blind = top == -INFINITY;
    double total = blind ? 1 : exp(sink - top);
    for (int key = 0; key < keys; key++) total += r->p[key] = blind ? 0 : exp(r->p[key] - top);
    for (int key = 0; key < keys; key++) r->p[key] = rounded(r, r->p[key] / total);
    r->sink_p = blind ? 0 : rounded(r, exp(sink - top) / total);
    r->lse[r->row] = top + log(total);
}

static double dropout_factor(const Reference *r, int key) {
    const Attention *a = r->a;
    return a->kept ? (double)at_key(r, a->kept, key).i / (1 - a->scenario.dropout_p) : 1;
}

static void forward_row(const Reference *r, int keys) {
    const Attention *a = r->a;
    int size = a->scenario.value_size;
    for (int key = 0; key < keys; key++) {
        double p = r->p[key];
        if (r->rounding && elem_bytes(a->scenario.type) == 1)
            p = round_to(a->scenario.type, p * a->p_scale) / a->p_scale;
        p = rounded(r, p * dropout_factor(r, key));
        for (int d = 0; d < size; d++)
            r->o[r->row * size + d] += a->o_scale * p * r->v[(r->first_key + key) * size + d];
    }
}

static void backward_row(const Reference *r, int keys) {
    const Attention *a = r->a;
    int size = a->scenario.head_size, value_size = a->scenario.value_size;
    const double *dout = r->dout + r->row * value_size;
    for (int key = 0; key < keys; key++) {
        int64_t value = (r->first_key + key) * value_size;
        double factor = dropout_factor(r, key), p = rounded(r, r->p[key] * factor);
        r->dp[key] = rounded(r, rounded(r, dot(dout, r->v + value, value_size)) * factor);
        for (int d = 0; d < value_size; d++) r->dv[value + d] += p * dout[d];
    }
    double mean = dot(r->p, r->dp, keys) - (a->dlse ? tensor_get(a->dlse, r->row).f : 0);
    r->dsinks[r->head] -= rounded(r, r->sink_p * mean);
    for (int key = 0; key < keys; key++) {
        double dlogit = rounded(r, r->p[key] * (r->dp[key] - mean));
        double dproduct = rounded(r, dlogit * r->dcap[key]) * a->scale;
        r->dbias[r->row * a->longest_key + key] = dlogit;
        for (int d = 0; d < size; d++) {
            r->dq[r->row * size + d] += dproduct * r->k[(r->first_key + key) * size + d];
            r->dk[(r->first_key + key) * size + d] += dproduct * r->q[r->row * size + d];
        }
    }
}

static void attend_head(Reference *r) {
    const Scenario *s = &r->a->scenario;
    const Sequence *sequence = &r->a->sequences[r->sequence];
    int64_t key_head = r->head / (s->heads / s->key_heads);
    r->first_key =
        ((int64_t)sequence->key_entry * s->key_heads + key_head) * s->keys + sequence->first_key;
    for (r->query = 0; r->query < sequence->queries; r->query++) {
        r->row = ((int64_t)sequence->entry * s->heads + r->head) * s->queries +
                 sequence->first_query + r->query;
        softmax_row(r, sequence->keys);
        forward_row(r, sequence->keys);
        if (r->dout) backward_row(r, sequence->keys);
    }
}

static void round_groups_to_int8(double *values, int64_t count, int64_t group) {
    for (int64_t first = 0; first < count; first += group) {
        double largest = 0;
        for (int64_t i = first; i < first + group && i < count; i++)
            largest = fmax(largest, fabs(values[i]));
        for (int64_t i = first; i < first + group && i < count && largest > 0; i++)
            values[i] = nearbyint(values[i] / largest * 127) * largest / 127;
    }
}

// SageAttention's recipe: centred keys, and a scale for each 128 queries and each 64 keys.
static void use_int8(Reference *r) {
    const Scenario *s = &r->a->scenario;
    int64_t size = s->head_size, group = s->heads / s->key_heads;
    double *q = tensor_values(r->a->q), *k = tensor_values(r->a->k);
    double *shifts = doubles_new(tensor_elements(r->a->q) / size);
    for (const Sequence *one = r->a->sequences; one < r->a->sequences + s->batch; one++)
        for (int64_t key_head = 0; key_head < s->key_heads; key_head++) {
            double *keys =
                k + ((one->key_entry * s->key_heads + key_head) * s->keys + one->first_key) * size;
            double *mean = doubles_new(size);
            for (int64_t i = 0; i < one->keys * size; i++) mean[i % size] += keys[i] / one->keys;
            for (int64_t i = 0; i < one->keys * size; i++) keys[i] -= mean[i % size];
            round_groups_to_int8(keys, one->keys * size, 64 * size);
            for (int64_t head = key_head * group; head < (key_head + 1) * group; head++) {
                int64_t first = (one->entry * s->heads + head) * s->queries + one->first_query;
                for (int64_t row = first; row < first + one->queries; row++)
                    shifts[row] = dot(q + row * size, mean, (int)size);
                round_groups_to_int8(q + first * size, one->queries * size, 128 * size);
            }
        }
    r->q = q, r->k = k, r->shifts = shifts;
}

static Reference compute(const Attention *a, Elem rounding) {
    const Scenario *s = &a->scenario;
    int64_t rows = a->q->shape[0] * s->heads * s->queries;
    Reference r = {.a = a,
                   .rounding = rounding,
                   .q = tensor_values(a->q),
                   .k = a->k_before ? a->k_before : tensor_values(a->k),
                   .v = a->v_before ? a->v_before : tensor_values(a->v),
                   .dout = a->dout ? tensor_values(a->dout) : NULL,
                   .o = doubles_new(rows * s->value_size),
                   .lse = doubles_new(rows),
                   .dq = doubles_new(tensor_elements(a->q)),
                   .dk = doubles_new(tensor_elements(a->k)),
                   .dv = doubles_new(tensor_elements(a->v)),
                   .dbias = doubles_new(rows * a->longest_key),
                   .dsinks = doubles_new(s->heads),
                   .seen = test_allocate((size_t)(tensor_elements(a->k) / s->head_size)),
                   .p = doubles_new(a->longest_key),
                   .dcap = doubles_new(a->longest_key),
                   .dp = doubles_new(a->longest_key)};
    if (rounding && s->int8_scores) use_int8(&r);
    for (r.sequence = 0; r.sequence < s->batch; r.sequence++)
        for (r.head = 0; r.head < s->heads; r.head++) attend_head(&r);
    return r;
}

bool *attention_keys_seen(const Attention *a) {
    return compute(a, ELEM_NONE).seen;
}

static void compare(const Attention *a, const char *name, const Tensor *result, const double *exact,
                    const double *plain, Elem plain_type) {
    if (!result) return;
    const char *label =
        test_format("%s on %s: %s", a->scenario.name, tilec_device_target(a->options.device), name);
    const double *got = tensor_values(result);
    int64_t count = tensor_elements(result), width = result->shape[result->rank - 1];
    double error = 0, plain_error = 0;
    for (int64_t i = 0; i < count; i++) {
        if (!isfinite(got[i])) ck_abort_msg("%s[%ld] is %g", label, (long)i, got[i]);
        error = fmax(error, fabs(got[i] - exact[i]));
        plain_error = fmax(plain_error, fabs(round_to(plain_type, plain[i]) - exact[i]));
    }
    bool by_query = result == a->o || result == a->dq || result == a->dbias;
    const double *lse = by_query && a->lse ? tensor_values(a->lse) : NULL;
    for (int64_t i = 0; lse && i < count; i++)
        if (lse[i / width] == -INFINITY && got[i] != 0)
            ck_abort_msg("%s[%ld] is %g in a row that sees no key", label, (long)i, got[i]);
    if (is_verbose_run()) printf("%s: %.2f of the plain error\n", label, error / plain_error);
    ck_assert_msg(error <= 2 * plain_error, "%s is off by %.3g, and the plain computation by %.3g",
                  label, error, plain_error);
}

// With fp8 inputs, only the probabilities are fp8: the rest of the plain computation is f16.
void attention_verify(const Attention *a) {
    const Scenario *s = &a->scenario;
    Elem type = elem_bytes(s->type) == 1 ? ELEM_F16 : s->type;
    Reference exact = compute(a, ELEM_NONE), plain = compute(a, type);
    compare(a, "o", a->o, exact.o, plain.o, s->out_type);
    double lse_tolerance = LSE_TOLERANCE;
    for (int64_t i = 0; s->int8_scores && a->lse && i < tensor_elements(a->lse); i++)
        lse_tolerance = fmax(lse_tolerance, 2 * fabs(plain.lse[i] - exact.lse[i]));
    if (a->lse) assert_close(a->lse, exact.lse, lse_tolerance);
    compare(a, "dq", a->dq, exact.dq, plain.dq, type);
    compare(a, "dk", a->dk, exact.dk, plain.dk, type);
    compare(a, "dv", a->dv, exact.dv, plain.dv, type);
    compare(a, "dbias", a->dbias, exact.dbias, plain.dbias, type);
    compare(a, "dsinks", a->dsinks, exact.dsinks, plain.dsinks, type);
}
