// Products of every type and shape, and the matrix instruction that each runs on.
#include "tests/language/machines.h"

#include <string.h>

typedef struct {
    Elem left, right;
    double left_scale, right_scale; // chosen so that f16 could not hold the values
    int depth;
    const char *options;                 // of dot
    const char *instruction[MOST_CHIPS]; // NULL for none
} Kind;

#define BOTH(name)                                                                                 \
    { name, name }

static const Kind kinds[] = {
    {ELEM_F16, ELEM_F16, 1, 1, 32, "", BOTH("v_wmma_f32_16x16x16_f16")},
    {ELEM_BF16, ELEM_BF16, 0x1p40, 0x1p-30, 32, "", BOTH("v_wmma_f32_16x16x16_bf16")},
    {ELEM_F16, ELEM_F16, 1, 1, 32, ", accumulate = f16", BOTH("v_wmma_f16_16x16x16_f16")},
    {ELEM_BF16, ELEM_BF16, 0x1p40, 1, 16, ", accumulate = bf16", BOTH("v_wmma_bf16_16x16x16_bf16")},
    {ELEM_I8, ELEM_I8, 1, 1, 32, "", BOTH("v_wmma_i32_16x16x16_iu8")},
    {ELEM_U8, ELEM_U8, 1, 1, 32, "", BOTH("v_wmma_i32_16x16x16_iu8")},
    {ELEM_I8, ELEM_U8, 1, 1, 21, "", BOTH("v_wmma_i32_16x16x16_iu8")},
    {ELEM_I8, ELEM_I8, 1, 1, 8, ", packed = true", BOTH("v_wmma_i32_16x16x16_iu4")},
    {ELEM_U8,
     ELEM_I8,
     1,
     1,
     32,
     ", packed = true",
     {"v_wmma_i32_16x16x16_iu4", "v_wmma_i32_16x16x32_iu4"}},
    {ELEM_U8, ELEM_U8, 1, 1, 5, ", packed = true", BOTH("_iu4")},
    {ELEM_E4M3, ELEM_E4M3, 64, 0x1p-9, 32, "", {"v_wmma_f32", "v_wmma_f32_16x16x16_fp8_fp8"}},
    {ELEM_E4M3, ELEM_E5M2, 1, 0x1p14, 32, "", {"v_wmma_f32", "v_wmma_f32_16x16x16_"}},
    {ELEM_E5M2, ELEM_E4M3, 0x1p-16, 1, 19, "", {"v_wmma_f32", "v_wmma_f32_16x16x16_"}},
    {ELEM_E5M2, ELEM_E5M2, 0x1p14, 0x1p14, 32, "", {"v_wmma_f32", "v_wmma_f32_16x16x16_bf8_bf8"}},
    {ELEM_F32, ELEM_F32, 4097, 0x1p30, 9, "", BOTH(NULL)},
    {ELEM_I16, ELEM_I16, 4097, 33, 9, "", BOTH(NULL)},
    {ELEM_I64, ELEM_I64, 0x1p33 + 1, 1, 5, "", BOTH(NULL)},
};

static Tensor *operand(Elem elem, int rows, int columns, double scale, unsigned seed) {
    int low = elem == ELEM_I8 ? -128 : elem == ELEM_U8 ? 0 : -3;
    Tensor *tensor = tensor_new(elem, SHAPE(rows, columns));
    double *values = tensor_values(tensor_fill_whole(tensor, low, low == -3 ? 3 : low + 255, seed));
    for (int i = 0; i < rows * columns; i++) values[i] *= scale;
    return tensor_fill(tensor, values);
}

static double *nibbles(const Tensor *tensor, int shift) {
    double *values = tensor_values(tensor);
    for (int i = 0; i < tensor_elements(tensor); i++) {
        int bits = (uint8_t)(int)values[i] >> shift & 15;
        values[i] = tensor->elem == ELEM_I8 && bits > 7 ? bits - 16 : bits;
    }
    return values;
}

START_TEST(every_kind_of_operand) {
    enum { M = 32, N = 24 };
    const Kind *kind = &kinds[_i / MACHINES];
    int machine = _i % MACHINES, k = kind->depth;
    Tensor *a = operand(kind->left, M, k, kind->left_scale, 1);
    Tensor *b = operand(kind->right, k, N, kind->right_scale, 2);
    Tensor *c = tensor_new(elem_is_float(a->elem) ? ELEM_F32 : ELEM_I64, SHAPE(M, N));
    const char *source = test_format(
        "kernel k(a: %s[32, %d], b: %s[%d, 24], out c: %s[32, 24]) grid(g: 1) { c = dot(a, b%s); }",
        elem_name(a->elem), k, elem_name(b->elem), k, elem_name(c->elem), kind->options);
    run_on(machine, source, NULL, ARGUMENTS(TENSOR(a), TENSOR(b), TENSOR(c)));
    double *expected = plain_product(tensor_values(a), tensor_values(b), M, k, N);
    if (strstr(kind->options, "packed")) {
        const double *high = plain_product(nibbles(a, 4), nibbles(b, 4), M, k, N);
        expected = plain_product(nibbles(a, 0), nibbles(b, 0), M, k, N);
        for (int i = 0; i < M * N; i++) expected[i] += high[i];
    }
    assert_close(c, expected, 0);
    if (machine == INTERPRETER || test_gpu()) return;
    const char *listing =
        emit(compile(machine_name(machine), source, "--variant=fast"), "asm", NULL);
    if (kind->instruction[machine])
        assert_contains(listing, kind->instruction[machine]);
    else
        ck_assert_ptr_null(strstr(listing, "v_wmma"));
}

static void check_product(int machine, int m, int k, int n, int transposes, int threads) {
    bool turn_a = transposes & 1, turn_b = transposes & 2;
    Tensor *a = operand(ELEM_F16, turn_a ? k : m, turn_a ? m : k, 1, 3);
    Tensor *b = operand(ELEM_F16, turn_b ? n : k, turn_b ? k : n, 1, 4);
    Tensor *c = tensor_new(ELEM_F32, SHAPE(m, n));
    run_on(machine,
           test_format("kernel k<A0 = 1, A1 = 1, B0 = 1, B1 = 1, M = 1, N = 1>(a: f16[A0, A1], b: "
                       "f16[B0, B1], out c: f32[M, N])"
                       "grid(g: 1) threads(%d) { c = a%s @ b%s; }",
                       threads, turn_a ? ".T" : "", turn_b ? ".T" : ""),
           NULL, ARGUMENTS(TENSOR(a), TENSOR(b), TENSOR(c)));
    const double *left = turn_a ? plain_transpose(tensor_values(a), k, m) : tensor_values(a);
    const double *right = turn_b ? plain_transpose(tensor_values(b), n, k) : tensor_values(b);
    assert_close(c, plain_product(left, right, m, k, n), 0);
}

START_TEST(all_four_transposes) {
    check_product(_i % CHIPS, 32, 64, 48, _i / CHIPS, 64);
}

// Tiles that groups of waves take from bulk copies, where a chip has both. The edges are ragged.
START_TEST(pipelined_tiles_of_whole_groups) {
    enum { M = 144, N = 80, K = 208 };
    static const struct {
        Elem elem;
        bool turn_a, turn_b;
        const char *tile;
    } cases[] = {{ELEM_F16, false, true, "BM = 128, BN = 64, BK = 64, S = 3, T = 256"},
                 {ELEM_F16, true, false, "BM = 64, BN = 48, BK = 32, S = 2, T = 128"},
                 {ELEM_BF16, false, false, "BM = 128, BN = 64, BK = 16, S = 4, T = 128"},
                 {ELEM_I8, false, true, "BM = 64, BN = 64, BK = 128, S = 2, T = 128"},
                 {ELEM_E4M3, false, true, "BM = 64, BN = 32, BK = 64, S = 3, T = 128"},
                 {ELEM_E4M3, false, true, "BM = 128, BN = 64, BK = 128, S = 2, T = 128"},
                 {ELEM_F16, false, false, "BM = 64, BN = 64, BK = 64, S = 6, T = 128"}};
    Elem elem = cases[_i].elem;
    bool turn_a = cases[_i].turn_a, turn_b = cases[_i].turn_b;
    Tensor *a = operand(elem, turn_a ? K : M, turn_a ? M : K, 1, 5);
    Tensor *b = operand(elem, turn_b ? N : K, turn_b ? K : N, 1, 6);
    Tensor *c = tensor_new(elem_is_float(elem) ? ELEM_F32 : ELEM_I32, SHAPE(M, N));
    const char *source = test_format(
        "kernel k<DT = %s, %s>(a: DT[%s], b: DT[%s], out c: %s[M, N])\n"
        "grid(m: cdiv(M, BM), n: cdiv(N, BN)) threads(T) {\n"
        "    let ST = c.type;\n"
        "    var sum: ST[BM, BN] = 0;\n"
        "    for i in 0 .. K step BK pipeline(S) {\n"
        "        sum += a%s[m * BM +: BM, i +: BK] @ b%s[i +: BK, n * BN +: BN];\n"
        "    }\n"
        "    c[m * BM +: BM, n * BN +: BN] = sum;\n"
        "}\n",
        elem_name(elem), cases[_i].tile, turn_a ? "K, M" : "M, K", turn_b ? "N, K" : "K, N",
        elem_name(c->elem), turn_a ? ".T" : "", turn_b ? ".T" : "");
    launch(compile(machine_name(_i % CHIPS), source, "--fast-math"),
           ARGUMENTS(TENSOR(a), TENSOR(b), TENSOR(c)));
    const double *left = turn_a ? plain_transpose(tensor_values(a), K, M) : tensor_values(a);
    const double *right = turn_b ? plain_transpose(tensor_values(b), N, K) : tensor_values(b);
    assert_close(c, plain_product(left, right, M, K, N), 0);
}

// The inner loop runs for no iteration, for fewer than its depth, and for more.
START_TEST(deep_pipelines_nest) {
    enum { SIDE = 64, DEPTH = 16, STEPS = 9, WIDTH = STEPS * DEPTH };
    Tensor *a = operand(ELEM_F16, SIDE, WIDTH, 1, 9), *b = operand(ELEM_F16, SIDE, WIDTH, 1, 10);
    Tensor *c = tensor_new(ELEM_F32, SHAPE(SIDE, SIDE));
    const char *source = "kernel k(a: f16[64, K], b: f16[64, K], out c: f32[64, 64])\n"
                         "grid(g: 1) threads(128) {\n"
                         "    var sum: f32[64, 64] = 0;\n"
                         "    for i in 0 .. K step 16 pipeline(6) {\n"
                         "        sum += a[:, i +: 16] @ b[:, i +: 16].T;\n"
                         "        for j in 0 .. i step 16 pipeline(6) {\n"
                         "            sum += a[:, j +: 16] @ b[:, j +: 16].T;\n"
                         "        }\n"
                         "    }\n"
                         "    c = sum;\n"
                         "}\n";
    launch(compile(machine_name(_i), source, "--fast-math"),
           ARGUMENTS(TENSOR(a), TENSOR(b), TENSOR(c)));
    double *counted = tensor_values(a);
    for (int i = 0; i < SIDE * WIDTH; i++) {
        int times = STEPS - i % WIDTH / DEPTH;
        counted[i] *= times;
    }
    const double *right = plain_transpose(tensor_values(b), SIDE, WIDTH);
    assert_close(c, plain_product(counted, right, SIDE, WIDTH, SIDE), 0);
}

// Both products take a left operand of one size from registers, and the first is needed again.
START_TEST(an_operand_outlives_its_iteration) {
    enum { SIDE = 64, STEPS = 3, TILE = SIDE * SIDE };
    Tensor *q = operand(ELEM_F16, SIDE, SIDE, 1, 7);
    Tensor *k = operand(ELEM_F16, STEPS * SIDE, SIDE, 1, 8);
    Tensor *o = tensor_new(ELEM_F32, SHAPE(SIDE, SIDE));
    const char *source = "kernel k(q: f16[64, 64], k: f16[N, 64], out o: f32[64, 64])\n"
                         "grid(g: 1) threads(128) {\n"
                         "    let x = q[:, :];\n"
                         "    var sum: f32[64, 64] = 0;\n"
                         "    for n in 0 .. N / 64 pipeline(2) {\n"
                         "        let y = k[n * 64 +: 64];\n"
                         "        sum += f16(x @ y) @ y;\n"
                         "    }\n"
                         "    o = sum;\n"
                         "}\n";
    run_on(_i, source, NULL, ARGUMENTS(TENSOR(q), TENSOR(k), TENSOR(o)));
    double *expected = doubles_new(TILE);
    const double *y = tensor_values(k);
    for (int step = 0; step < STEPS; step++, y += TILE) {
        const double *first = plain_product(tensor_values(q), y, SIDE, SIDE, SIDE);
        const double *second = plain_product(first, y, SIDE, SIDE, SIDE);
        for (int i = 0; i < TILE; i++) expected[i] = (step ? expected[i] : 0) + second[i];
    }
    assert_close(o, expected, 0);
}

// The simulator refuses a matrix instruction with lanes off, which the first shape invites.
START_TEST(odd_shapes) {
    static const int shapes[][4] = {
        {9, 16, 9, 32}, {3, 100, 72, 96}, {127, 9, 100, 256}, {1, 1, 1, 1024}};
    const int *shape = shapes[_i / CHIPS];
    check_product(_i % CHIPS, shape[0], shape[1], shape[2], 0, shape[3]);
}

START_TEST(identity_keeps_every_position) {
    double *counted = doubles_new(256);
    for (int i = 0; i < 256; i++) counted[i] = i;
    Tensor *b = tensor_fill(tensor_new(ELEM_F16, SHAPE(16, 16)), counted);
    Tensor *c = tensor_new(ELEM_F32, SHAPE(16, 16));
    run_on(_i,
           "kernel k(b: f16[16, 16], out c: f32[16, 16]) grid(g: 1) threads(32) {"
           "c = f16(iota(16)[:, none] == iota(16)) @ b; }",
           NULL, ARGUMENTS(TENSOR(b), TENSOR(c)));
    assert_close(c, counted, 0);
}

// The first result is the second product's left operand, then its right one.
START_TEST(chained) {
    int n = 16 << _i / CHIPS / 2;
    bool on_right = _i / CHIPS % 2;
    Tensor *a = operand(ELEM_F16, n, n, 1, 5), *b = operand(ELEM_F16, n, n, 1, 6);
    Tensor *c = tensor_new(ELEM_F32, SHAPE(n, n));
    run_on(
        _i % CHIPS,
        test_format(
            "kernel k<N = 16>(a: f16[N, N], b: f16[N, N], out c: f32[N, N]) grid(g: 1) { c = %s; }",
            on_right ? "b @ f16(a @ b)" : "f16(a @ b) @ b"),
        NULL, ARGUMENTS(TENSOR(a), TENSOR(b), TENSOR(c)));
    const double *plain = tensor_values(b),
                 *first = plain_product(tensor_values(a), plain, n, n, n);
    assert_close(c, plain_product(on_right ? plain : first, on_right ? first : plain, n, n, n), 0);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("language/products");
    TCase *tests = tcase_create("products");
    tcase_add_loop_test(tests, every_kind_of_operand, 0, COUNT(kinds) * MACHINES);
    tcase_add_loop_test(tests, all_four_transposes, 0, 4 * CHIPS);
    tcase_add_loop_test(tests, pipelined_tiles_of_whole_groups, 0, 7);
    tcase_add_loop_test(tests, deep_pipelines_nest, 0, CHIPS);
    tcase_add_loop_test(tests, an_operand_outlives_its_iteration, 0, CHIPS);
    tcase_add_loop_test(tests, odd_shapes, 0, 4 * CHIPS);
    tcase_add_loop_test(tests, identity_keeps_every_position, 0, CHIPS);
    tcase_add_loop_test(tests, chained, 0, 4 * 2 * CHIPS);
    suite_add_tcase(suite, tests);
    return suite;
}
