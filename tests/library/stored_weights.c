#include "tests/library/stored_weights.h"

#include "tests/library/trials.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define F(name) TILEC_FORMAT_##name

enum { BLOCK = 32, SUPER_BLOCK = 256 };

const Packing packings[PACKINGS] = {
    {F(INT4), 128, false, false},       {F(INT4), 32, true, false},
    {F(INT4), 96, true, false},         {F(Q4_0), 128, false, false},
    {F(Q8_0), 128, false, false},       {F(MXFP4), 128, false, false},
    {F(MXFP4_GGUF), 128, false, false}, {F(DENSE), 128, false, false},
    {F(Q5_0), 128, false, false},       {F(IQ4_NL), 128, false, false},
    {F(Q4_K), 128, false, false},       {F(Q5_K), 128, false, false},
    {F(Q6_K), 128, false, false},       {F(FP8_BLOCKS), 32, false, false},
    {F(AWQ), 64, true, false},          {F(GPTQ), 128, true, false},
    {F(GPTQ), 64, true, true},          {F(GPTQ_V2), 32, true, false}};

static const struct {
    const char *name;
    int length, bytes; // of a block
} formats[] = {[F(DENSE)] = {"DENSE", 1, 0},
               [F(INT4)] = {"INT4", BLOCK, 16},
               [F(Q4_0)] = {"Q4_0", BLOCK, 18},
               [F(Q8_0)] = {"Q8_0", BLOCK, 34},
               [F(MXFP4_GGUF)] = {"MXFP4_GGUF", BLOCK, 17},
               [F(MXFP4)] = {"MXFP4", BLOCK, 16},
               [F(Q5_0)] = {"Q5_0", BLOCK, 22},
               [F(IQ4_NL)] = {"IQ4_NL", BLOCK, 18},
               [F(Q4_K)] = {"Q4_K", SUPER_BLOCK, 144},
               [F(Q5_K)] = {"Q5_K", SUPER_BLOCK, 176},
               [F(Q6_K)] = {"Q6_K", SUPER_BLOCK, 210},
               [F(FP8_BLOCKS)] = {"FP8_BLOCKS", 1, 0},
               [F(AWQ)] = {"AWQ", 8, 0},
               [F(GPTQ)] = {"GPTQ", 8, 0},
               [F(GPTQ_V2)] = {"GPTQ_V2", 8, 0}};

int packing_of(tilec_format format) {
    int index = 0;
    while (packings[index].format != format) index++;
    return index;
}

int64_t depth_for(Packing packing, int64_t k) {
    int length = formats[packing.format].length;
    return (k + length - 1) / length * length;
}

bool is_gguf(tilec_format format) {
    return formats[format].bytes > 16;
}

bool in_columns(tilec_format format) {
    return format >= F(AWQ);
}

// ---- Drawing

typedef struct {
    StoredWeights w;
    int64_t matrices, groups;
    unsigned short seed[3];
} Drawing;

static int draw(Drawing *d, int limit) {
    return (int)(erand48(d->seed) * limit);
}

static Tensor *stacked(const Drawing *d, Elem elem, int rank, const int64_t *shape) {
    int64_t longer[4] = {d->w.experts};
    memcpy(longer + 1, shape, (size_t)rank * sizeof *shape);
    return tensor_new(elem, rank + !!d->w.experts, d->w.experts ? longer : shape);
}

// Writes a little-endian f16 of either sign and of about 2^power, and returns its value.
static double draw_scale(Drawing *d, uint8_t *bytes, int power) {
    int negative = draw(d, 2), exponent = 14 + power + draw(d, 3), fraction = draw(d, 1024);
    int bits = negative << 15 | exponent << 10 | fraction;
    bytes[0] = (uint8_t)bits, bytes[1] = (uint8_t)(bits >> 8);
    return ldexp(1024 + fraction, exponent - 25) * (negative ? -1 : 1);
}

static double draw_exponent(Drawing *d, uint8_t *byte) {
    *byte = (uint8_t)(121 + draw(d, 6));
    return ldexp(1, *byte - 127);
}

static double value_of_code(tilec_format format, int code, double zero) {
    static const double e2m1[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
    static const double nonlinear[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                       1,    13,   25,  38,  53,  69,  89,  113};
    switch (format) {
    case F(MXFP4):
    case F(MXFP4_GGUF): return code < 8 ? e2m1[code] : -e2m1[code - 8];
    case F(IQ4_NL): return nonlinear[code];
    case F(Q8_0): return code < 128 ? code : code - 256;
    case F(Q5_0): return code - 16;
    default: return code - zero;
    }
}

static void draw_block(Drawing *d, uint8_t *bytes, double scale, double zero, double *values) {
    tilec_format format = d->w.packing.format;
    if (is_gguf(format)) {
        scale = format == F(MXFP4_GGUF) ? draw_exponent(d, bytes) : draw_scale(d, bytes, -6);
        bytes += format == F(MXFP4_GGUF) ? 1 : 2;
    }
    uint8_t *nibbles = format == F(Q5_0) ? bytes + 4 : bytes;
    for (int i = 0; i < BLOCK; i++) {
        int code = draw(d, format == F(Q8_0) ? 256 : format == F(Q5_0) ? 32 : 16);
        if (format == F(Q8_0))
            bytes[i] = (uint8_t)code;
        else if (is_gguf(format))
            nibbles[i % 16] |= code % 16 << 4 * (i / 16);
        else
            nibbles[i / 2] |= code << 4 * (i % 2);
        if (format == F(Q5_0)) bytes[i / 8] |= code / 16 << i % 8;
        values[i] = value_of_code(format, code, zero) * scale;
    }
}

// The first four numbers of six bits have a byte each. The others lie in its top and in `halves`.
static void put_six_bits(uint8_t *own, uint8_t *halves, int shift, int run, int number) {
    if (run < 4) {
        own[run] |= number;
    } else {
        own[run - 4] |= number / 16 << 6;
        halves[run - 4] |= number % 16 << shift;
    }
}

static void draw_q4_k(Drawing *d, uint8_t *bytes, double *values) {
    bool five = d->w.packing.format == F(Q5_K);
    double unit = draw_scale(d, bytes, -10), unit_of_minimum = draw_scale(d, bytes + 2, -7);
    uint8_t *fifth_bits = bytes + 16, *nibbles = bytes + (five ? 48 : 16);
    for (int run = 0; run < SUPER_BLOCK / BLOCK; run++) {
        int scale = draw(d, 64), minimum = draw(d, 64);
        put_six_bits(bytes + 4, bytes + 12, 0, run, scale);
        put_six_bits(bytes + 8, bytes + 12, 4, run, minimum);
        for (int i = 0; i < BLOCK; i++) {
            int code = draw(d, five ? 32 : 16);
            nibbles[run / 2 * BLOCK + i] |= code % 16 << 4 * (run % 2);
            if (five) fifth_bits[i] |= code / 16 << run;
            *values++ = unit * scale * code - unit_of_minimum * minimum;
        }
    }
}

static void draw_q6_k(Drawing *d, uint8_t *bytes, double *values) {
    double unit = draw_scale(d, bytes + 208, -12);
    for (int run = 0; run < 16; run++) bytes[192 + run] = (uint8_t)draw(d, 256);
    for (int i = 0; i < SUPER_BLOCK; i++) {
        int code = draw(d, 64), half = i / 128;
        bytes[64 * half + i % 64] |= code % 16 << 4 * (i % 128 / 64);
        bytes[128 + 32 * half + i % 32] |= code / 16 << 2 * (i % 128 / 32);
        values[i] = unit * (int8_t)bytes[192 + i / 16] * (code - 32);
    }
}

static void draw_blocks(Drawing *d) {
    StoredWeights *w = &d->w;
    tilec_format format = w->packing.format;
    int length = formats[format].length, size = formats[format].bytes;
    int64_t blocks = w->k / length, rows = d->matrices * w->n;
    w->codes = stacked(d, ELEM_U8, SHAPE(w->n, blocks, size));
    if (format == F(INT4))
        w->scales = tensor_fill_random(stacked(d, w->elem, SHAPE(w->n, d->groups)), 3);
    if (format == F(MXFP4)) w->scales = stacked(d, ELEM_U8, SHAPE(w->n, blocks));
    if (w->packing.has_zeros) w->zeros = stacked(d, ELEM_U8, SHAPE(w->n, d->groups));
    for (int64_t i = 0; w->zeros && i < rows * d->groups; i++)
        w->zeros->data[i] = (char)draw(d, 16);
    const double *scales = values_if_any(w->scales), *zeros = values_if_any(w->zeros);
    for (int64_t i = 0; i < rows * blocks; i++) {
        uint8_t *bytes = (uint8_t *)w->codes->data + i * size;
        int64_t group = i / blocks * d->groups + i % blocks * BLOCK / w->packing.group;
        double scale = format == F(MXFP4) ? draw_exponent(d, (uint8_t *)w->scales->data + i)
                       : scales           ? scales[group]
                                          : 0;
        if (length == BLOCK)
            draw_block(d, bytes, scale, zeros ? zeros[group] : 8, w->values + i * length);
        else
            (format == F(Q6_K) ? draw_q6_k : draw_q4_k)(d, bytes, w->values + i * length);
    }
}

static void draw_matrix(Drawing *d) {
    StoredWeights *w = &d->w;
    bool dense = w->packing.format == F(DENSE);
    w->codes = tensor_fill_random(stacked(d, dense ? w->elem : ELEM_E4M3, SHAPE(w->n, w->k)), 2);
    w->values = tensor_values(w->codes);
    if (dense) return;
    int group = w->packing.group;
    int64_t squares = (w->n + group - 1) / group;
    w->scales = tensor_fill_random(stacked(d, ELEM_F32, SHAPE(squares, d->groups)), 3);
    const double *scales = tensor_values(w->scales);
    for (int64_t row = 0; row < d->matrices * w->n; row++)
        for (int64_t k = 0; k < w->k; k++)
            w->values[row * w->k + k] *=
                scales[(row / w->n * squares + row % w->n / group) * d->groups + k / group];
}

// `index` counts codes in the order of the outputs. AWQ's word holds outputs 0 2 4 6 1 3 5 7.
static void put_output_code(Tensor *words, tilec_format format, int64_t index, int code) {
    static const int outputs[] = {0, 2, 4, 6, 1, 3, 5, 7};
    int place = 0;
    while ((format == F(AWQ) ? outputs[place] : place) != index % 8) place++;
    ((uint32_t *)words->data)[index / 8] |= (uint32_t)code << 4 * place;
}

static void draw_columns(Drawing *d) {
    StoredWeights *w = &d->w;
    tilec_format format = w->packing.format;
    int64_t n = w->n, k = w->k, zero_count = d->matrices * d->groups * n;
    w->codes = format == F(AWQ) ? stacked(d, ELEM_I32, SHAPE(k, n / 8))
                                : stacked(d, ELEM_I32, SHAPE(k / 8, n));
    w->scales = tensor_fill_random(stacked(d, w->elem, SHAPE(d->groups, n)), 3);
    w->zeros = stacked(d, ELEM_I32, SHAPE(d->groups, n / 8));
    if (w->packing.has_g_idx) w->g_idx = stacked(d, ELEM_I32, SHAPE(k));
    double *scales = tensor_values(w->scales), *zeros = doubles_new(zero_count);
    for (int64_t i = 0; i < zero_count; i++) {
        int zero = draw(d, 16);
        put_output_code(w->zeros, format, i, format == F(GPTQ) ? (zero + 15) % 16 : zero);
        zeros[i] = zero;
    }
    for (int64_t input = 0; input < d->matrices * k; input++) {
        int group = w->g_idx ? draw(d, (int)d->groups) : (int)(input % k / w->packing.group);
        if (w->g_idx) ((int32_t *)w->g_idx->data)[input] = group;
        for (int64_t output = 0; output < n; output++) {
            int code = draw(d, 16);
            if (format == F(AWQ))
                put_output_code(w->codes, format, input * n + output, code);
            else
                ((uint32_t *)w->codes->data)[input / 8 * n + output] |= (uint32_t)code
                                                                        << 4 * (input % 8);
            int64_t at = (input / k * d->groups + group) * n + output;
            w->values[(input / k * n + output) * k + input % k] = (code - zeros[at]) * scales[at];
        }
    }
}

StoredWeights draw_weights(Packing packing, Elem elem, int64_t experts, int64_t n, int64_t k) {
    Drawing d = {.w = {.packing = packing, .elem = elem, .experts = experts, .n = n, .k = k},
                 .matrices = experts ? experts : 1,
                 .groups = (k + packing.group - 1) / packing.group,
                 .seed = {7}};
    d.w.values = doubles_new(d.matrices * n * k);
    if (formats[packing.format].bytes)
        draw_blocks(&d);
    else
        (in_columns(packing.format) ? draw_columns : draw_matrix)(&d);
    d.w.rounded = doubles_new(d.matrices * n * k);
    for (int64_t i = 0; i < d.matrices * n * k; i++)
        d.w.rounded[i] = keep(PLAIN, elem, d.w.values[i]);
    return d.w;
}

// ---- Using them

Tensor *whole_rows(const StoredWeights *weights) {
    int bytes = formats[weights->packing.format].bytes, unit = bytes % 2 ? 1 : 2;
    int64_t length = weights->k / formats[weights->packing.format].length * bytes / unit;
    Tensor *rows = stacked(&(Drawing){.w = *weights}, unit == 1 ? ELEM_U8 : ELEM_U16,
                           SHAPE(weights->n, length));
    memcpy(rows->data, weights->codes->data, (size_t)(tensor_elements(rows) * unit));
    return rows;
}

const char *packing_options(Packing packing) {
    return test_format("-DFORMAT=%s -DGROUP=%d -DZEROS=%d -DACT_ORDER=%d",
                       formats[packing.format].name, packing.group,
                       packing.format == F(INT4) && packing.has_zeros, packing.has_g_idx);
}

tilec_argument stored_argument(const StoredWeights *weights, int which) {
    tilec_format format = weights->packing.format;
    bool has_blocks = weights->codes->rank == 3 + !!weights->experts;
    const char *names[] = {in_columns(format) ? "qweight"
                           : has_blocks       ? "w"
                                              : "b",
                           format == F(MXFP4)        ? "exponents"
                           : format == F(FP8_BLOCKS) ? "b_scale"
                                                     : "scales",
                           in_columns(format) ? "qzeros" : "zeros", "g_idx"};
    const Tensor *tensors[] = {weights->codes, weights->scales, weights->zeros, weights->g_idx};
    return tensors[which] ? tensor_argument(names[which], tensors[which]) : (tilec_argument){0};
}

double weighted_sum(Precision precision, const StoredWeights *weights, const double *a,
                    int64_t row) {
    const double *values = precision == PLAIN ? weights->rounded : weights->values;
    return dot_product(precision, a, 1, values + row * weights->k, 1, weights->k);
}
