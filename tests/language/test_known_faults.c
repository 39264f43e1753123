// Kinds of fault that users of other tile compilers have reported. Those about one product's
// types, shapes, transposes and chains are in test_products.c.
#include "tests/language/machines.h"

#include <string.h>

// Random values, so that a sum in another order would show.
START_TEST(stages_agree_bit_for_bit) {
    enum { N = 32, K = 16 * 11 - 8 };
    const char *source =
        "kernel k<STAGES>(a: f16[32, K], b: f16[K, 32], d: f16[32, K], e: f16[K, 32],"
        "out c: f32[32, 32]) grid(g: 1) threads(64) { var acc: f32[32, 32];"
        "for k in 0 .. K step 16 pipeline(STAGES) {"
        "acc += a[:, k +: 16] @ b[k +: 16, :]; acc += d[:, k +: 16] @ e[k +: 16, :]; } c = acc; }";
    Tensor *a = tensor_fill_random(tensor_new(ELEM_F16, SHAPE(N, K)), 1);
    Tensor *b = tensor_fill_random(tensor_new(ELEM_F16, SHAPE(K, N)), 2);
    Tensor *d = tensor_fill_random(tensor_new(ELEM_F16, SHAPE(N, K)), 3);
    Tensor *e = tensor_fill_random(tensor_new(ELEM_F16, SHAPE(K, N)), 4);
    double *expected = plain_product(tensor_values(a), tensor_values(b), N, K, N);
    const double *second = plain_product(tensor_values(d), tensor_values(e), N, K, N);
    for (int i = 0; i < N * N; i++) expected[i] += second[i];
    for (int stages = 1; stages <= 8; stages++) {
        Tensor *c = tensor_new(ELEM_F32, SHAPE(N, N));
        run_on(_i, source, test_format("-DSTAGES=%d", stages),
               ARGUMENTS(TENSOR(a), TENSOR(b), TENSOR(d), TENSOR(e), TENSOR(c)));
        assert_close(c, expected, stages == 1 ? 1e-3 : 0);
        expected = tensor_values(c);
    }
}

START_TEST(row_reductions_of_a_product) {
    enum { M = 32, K = 64, N = 48 };
    Tensor *a = tensor_fill_whole(tensor_new(ELEM_F16, SHAPE(M, K)), -3, 3, 1);
    Tensor *b = tensor_fill_whole(tensor_new(ELEM_F16, SHAPE(K, N)), -3, 3, 2);
    Tensor *y = tensor_new(ELEM_F32, SHAPE(3, M));
    run_on(_i % CHIPS,
           test_format("kernel k(a: f16[32, 64], b: f16[64, 48], out y: f32[3, 32]) grid(g: 1)"
                       "threads(%d) { let left = a; let s = left @ b; y[0] = max(s, axis = 1);"
                       "y[1] = sum(s, axis = 1); y[2] = sum(left, axis = 1); }",
                       32 << _i / CHIPS),
           NULL, ARGUMENTS(TENSOR(a), TENSOR(b), TENSOR(y)));
    const double *left = tensor_values(a), *s = plain_product(left, tensor_values(b), M, K, N);
    double *expected = doubles_new(3 * M);
    for (int i = 0; i < M; i++) {
        expected[i] = -INFINITY;
        for (int j = 0; j < N; j++) expected[i] = fmax(expected[i], s[i * N + j]);
        for (int j = 0; j < N; j++) expected[M + i] += s[i * N + j];
        for (int j = 0; j < K; j++) expected[2 * M + i] += left[i * K + j];
    }
    assert_close(y, expected, 0);
}

// A Q4_0 block is an f16 scale and 16 bytes: the low nibbles come first, and 8 is subtracted.
START_TEST(quantised_product_with_a_partial_tile) {
    enum { M = 576, N = 512, K = 576, BLOCKS = K / 32 };
    const char *source =
        "kernel k(w: u8[M, BLOCKS, 18], x: f16[BLOCKS * 32, N], out y: f32[M, N])"
        "grid(m: cdiv(M, 128), n: cdiv(N, 128)) { var acc: f32[128, 128];"
        "for k in 0 .. BLOCKS pipeline(2) {"
        "let scale = bitcast(w[m * 128 +: 128, k, 0 +: 2], f16);"
        "let q = w[m * 128 +: 128, k, 2 +: 16][:, none, :] >> iota(2)[:, none] * 4 & 15;"
        "acc += (f16(reshape(q, 128, 32) - 8) * scale) @ x[k * 32 +: 32, n * 128 +: 128]; }"
        "y[m * 128 +: 128, n * 128 +: 128] = acc; }";
    Tensor *w = tensor_fill_whole(tensor_new(ELEM_U8, SHAPE(M, BLOCKS, 18)), 0, 255, 1);
    Tensor *x = tensor_fill_whole(tensor_new(ELEM_F16, SHAPE(K, N)), -3, 3, 2);
    Tensor *y = tensor_fill_with(tensor_new(ELEM_F32, SHAPE(M, N)), NAN);
    double *weights = doubles_new(M * K);
    for (int block = 0; block < M * BLOCKS; block++) {
        uint8_t *bytes = (uint8_t *)w->data + block * 18;
        bytes[0] = 0;
        bytes[1] = (uint8_t)(0x38 + 4 * (block % 3)); // 0.5, 1 or 2
        for (int i = 0; i < 32; i++)
            weights[block * 32 + i] =
                ldexp((bytes[2 + i % 16] >> i / 16 * 4 & 15) - 8, block % 3 - 1);
    }
    run_on(_i, source, NULL, ARGUMENTS(TENSOR(w), TENSOR(x), TENSOR(y)));
    assert_close(y, plain_product(weights, tensor_values(x), M, K, N), 0);
}

START_TEST(reused_lds_under_any_wave_order) {
    const char *source = test_format(
        "kernel k(a: f32[32, 32], n: i32, out y: f32[32, 32]) grid(g: 1) threads(%d) {"
        "var acc: f32[32, 32]; for k in 0 .. n {"
        "{ shared first: f32[32, 32] = a; acc += first.T; if k == 1 { first = 0; }"
        "acc += first[31 - iota(32), :]; }"
        "{ shared second: f32[32, 32] = 0; if k != 1 { second = a * 2; } acc += second.T; } }"
        "y = acc; }",
        _i / CHIPS ? 128 : 32);
    Tensor *a = tensor_fill_whole(tensor_new(ELEM_F32, SHAPE(32, 32)), -99, 99, 1);
    const double *plain = tensor_values(a);
    double *expected = plain_transpose(plain, 32, 32);
    for (int i = 0; i < 32 * 32; i++)
        expected[i] = 7 * expected[i] + 2 * plain[(31 - i / 32) * 32 + i % 32];
    Compiled *compiled = compile(machine_name(_i % CHIPS), source, NULL);
    for (uint64_t order = 0; order < 6; order++) {
        Tensor *y = tensor_new(ELEM_F32, SHAPE(32, 32));
        compiled->device->simulation.seed = order;
        launch(compiled, ARGUMENTS(TENSOR(a), tilec_integer_argument("n", 3), TENSOR(y)));
        assert_close(y, expected, 0);
    }
}

// Rows 2^30 + 16 elements apart, so the last page lies past 2^32 elements.
START_TEST(offsets_do_not_wrap) {
    const int64_t strides[] = {(1LL << 30) + 16, 1};
    Tensor *cache = tensor_fill_whole(tensor_strided(ELEM_F16, SHAPE(6, 64), strides), -99, 99, 1);
    Tensor *y = tensor_strided(ELEM_F16, SHAPE(6, 64), strides);
    Tensor *pages = tensor_fill(tensor_new(ELEM_I32, SHAPE(6)), (double[]){5, 0, 4, 1, 3, 2});
    run_on(_i,
           "kernel k(cache: f16[P, 64], pages: i32[6], out y: f16[P, 64]) grid(g: 1) {"
           "y[0 +: 3] = cache[pages[0 +: 3]]; for i in 3 .. 6 { y[i] = cache[pages[i]]; } }",
           NULL, ARGUMENTS(TENSOR(cache), TENSOR(pages), TENSOR(y)));
    const double *rows = tensor_values(cache), *order = tensor_values(pages);
    double *expected = doubles_new(6 * 64);
    for (int i = 0; i < 6 * 64; i++) expected[i] = rows[(int)order[i / 64] * 64 + i % 64];
    assert_close(y, expected, 0);
}

START_TEST(lds_overflow_lists_the_buffers) {
    Compiled *compiled =
        try_compile(machine_name(_i),
                    "kernel k(a: f32[96, 96], n: i32, out y: f32[96, 96]) grid(g: 1) {"
                    "shared one: f32[96, 96] pad(0) = a; shared two: f32[96, 96] pad(0) = a.T;"
                    "y = one[n +: 96] + two[n +: 96]; }",
                    NULL);
    const char *error = try_check(compiled, "");
    assert_contains(error, "one");
    assert_contains(error, "two");
    assert_contains(error, "36864");
}

// ---- Those that the plain attention kernel can show

typedef struct {
    Elem elem;
    int head, queries, keys;
    bool causal;
    const char *tiles, *clause;
} Attention;

static const Attention attentions[] = {
    {ELEM_F16, 128, 64, 5, false, "-DBM=64 -DBN=64", "threads(256)"},  // more waves than row slabs
    {ELEM_F16, 64, 48, 16, true, "-DBM=64", ""},                       // rows that see no key
    {ELEM_BF16, 256, 20, 70, false, "-DBM=32 -DBN=64 -DSTAGES=2", ""}, // close to all of LDS
    {ELEM_F16, 40, 20, 37, false, "-DBM=32 -DBN=16", ""},
    {ELEM_F16, 72, 20, 37, true, "-DBM=32 -DBN=16", ""},
    {ELEM_F16, 80, 20, 37, false, "-DBM=32 -DBN=16", ""},
    {ELEM_F16, 160, 20, 37, false, "-DBM=16 -DBN=16", ""},
    {ELEM_F16, 384, 20, 37, false, "-DBM=16 -DBN=16", ""},
    {ELEM_F16, 512, 20, 37, false, "-DBM=16 -DBN=16", ""},
};

static double *plain_attention(const Attention *t, const Tensor *q, const Tensor *k,
                               const Tensor *v) {
    double *p = plain_product(tensor_values(q), plain_transpose(tensor_values(k), t->keys, t->head),
                              t->queries, t->head, t->keys);
    for (int i = 0; i < t->queries; i++) {
        double total = 0, *row = p + i * t->keys;
        for (int j = 0; j < t->keys; j++)
            total += row[j] = t->causal && j > i + t->keys - t->queries ? 0 : exp(row[j] / 16);
        for (int j = 0; j < t->keys && total > 0; j++) row[j] /= total;
    }
    return plain_product(p, tensor_values(v), t->queries, t->keys, t->head);
}

START_TEST(attention) {
    const Attention *t = &attentions[_i / CHIPS];
    const char *file = test_read("examples/attention.tile", NULL), *body = strstr(file, "\n{");
    const char *source = test_format("%.*s %s%s", (int)(body - file), file, t->clause, body);
    Tensor *q = tensor_fill_random(tensor_new(t->elem, SHAPE(1, 1, t->queries, t->head)), 1);
    Tensor *k = tensor_fill_random(tensor_new(t->elem, SHAPE(1, 1, t->keys, t->head)), 2);
    Tensor *v = tensor_fill_whole(tensor_new(t->elem, SHAPE(1, 1, t->keys, t->head)), -1, 1, 3);
    Tensor *o = tensor_fill_with(tensor_new(t->elem, SHAPE(1, 1, t->queries, t->head)), NAN);
    Tensor *lse = tensor_new(ELEM_F32, SHAPE(1, 1, t->queries));
    run_on(_i % CHIPS, source, test_format("%s -DCAUSAL=%d", t->tiles, t->causal),
           ARGUMENTS(TENSOR(q), TENSOR(k), TENSOR(v), tilec_real_argument("scale", 1.0 / 16),
                     TENSOR(o), TENSOR(lse)));
    // With |v| <= 1, rounding the weights and the result each cost half a unit in the last place.
    assert_close(o, plain_attention(t, q, k, v), t->elem == ELEM_F16 ? 0x1p-10 : 0x1p-7);
    const double *got = tensor_values(o);
    for (int i = 0; t->causal && i < (t->queries - t->keys) * t->head; i++) ck_assert(got[i] == 0);
}

// LLVM 19 takes the leading ones for sign bits, and divides in 24 bits.
START_TEST(division_of_numbers_with_leading_ones) {
    Tensor *z = tensor_fill_with(tensor_new(ELEM_U8, SHAPE(1)), 200);
    Tensor *y = tensor_new(ELEM_I64, SHAPE(4));
    run_on(
        _i,
        "kernel k(z: u8[1], out y: i64[4]) grid(g: 1) { let high = u32(z[0]) | 0xFFFFFF00;"
        "y[0] = 4294967295 / z[0]; y[1] = high / z[0]; y[2] = high % z[0]; y[3] = i64(high) / 7; }",
        "", ARGUMENTS(TENSOR(z), TENSOR(y)));
    const uint32_t high = 0xFFFFFFC8,
                   expected[] = {0xFFFFFFFF / 200, high / 200, high % 200, high / 7};
    assert_close(y, (double[]){expected[0], expected[1], expected[2], expected[3]}, 0);
}

// pytorch #142228: a batch of 65,536 was refused. Each workgroup must run once.
START_TEST(any_axis_may_have_many_workgroups) {
    static const struct {
        int64_t sizes[3];
        const char *clause;
    } grids[] = {{{70001, 1, 2}, ""}, {{2, 65537, 1}, "swizzle(8)"}, {{1, 2, 65536}, ""}};
    const int64_t *sizes = grids[_i / CHIPS].sizes, total = sizes[0] * sizes[1] * sizes[2];
    Tensor *y = tensor_new(ELEM_I32, 3, sizes);
    run_on(_i % CHIPS,
           test_format("kernel k(inout y: i32[A, B, C]) grid(a: A, b: B, c: C) threads(32) %s {"
                       "atomic_add(y[a, b, c], (a * B + b) * C + c + 1); }",
                       grids[_i / CHIPS].clause),
           "--no-sanitize", ARGUMENTS(TENSOR(y)));
    double *expected = doubles_new(total);
    for (int i = 0; i < total; i++) expected[i] = i + 1;
    assert_close(y, expected, 0);
}

// The library gains names in every release, and uses built-in ones that a program may have taken.
START_TEST(a_program_and_the_library_each_keep_their_names) {
    static const char source[] =
        "import \"gemm/tiles.tile\"; let RELU = 7; fn activate(x) { return x + RELU; }"
        "fn max(a, b) { return a; } fn output_type() { return 100; }"
        "kernel k(out y: f32[2, 2]) grid(g: 1) {"
        "finish(y, f32[2, 2](activate(iota(2) * 10 - 10)), none, none, 0, 0, 1); }";
    Tensor *y = tensor_new(ELEM_F32, SHAPE(2, 2));
    launch(compile(machine_name(_i), source, NULL), ARGUMENTS(TENSOR(y)));
    assert_close(y, (double[]){0, 7, 0, 7}, 0);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("language/known_faults");
    TCase *tests = tcase_create("known_faults");
    tcase_add_loop_test(tests, stages_agree_bit_for_bit, 0, CHIPS);
    tcase_add_loop_test(tests, row_reductions_of_a_product, 0, 3 * CHIPS);
    tcase_add_loop_test(tests, quantised_product_with_a_partial_tile, 0, CHIPS);
    tcase_add_loop_test(tests, reused_lds_under_any_wave_order, 0, 2 * CHIPS);
    tcase_add_loop_test(tests, offsets_do_not_wrap, 0, CHIPS);
    if (!test_gpu()) tcase_add_loop_test(tests, lds_overflow_lists_the_buffers, 0, CHIPS);
    tcase_add_loop_test(tests, attention, 0, COUNT(attentions) * CHIPS);
    tcase_add_loop_test(tests, any_axis_may_have_many_workgroups, 0, 3 * CHIPS);
    tcase_add_loop_test(tests, division_of_numbers_with_leading_ones, 0, MACHINES);
    tcase_add_loop_test(tests, a_program_and_the_library_each_keep_their_names, 0, 1);
    suite_add_tcase(suite, tests);
    return suite;
}
