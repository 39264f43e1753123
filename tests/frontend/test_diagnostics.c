// What is refused, and in which words.
#include "support/basics.h"
#include "tests/reference.h"

static const char head[] = "fn twice(x, factor = 2) { return x * factor; }\n"
                           "fn pair(x) { return x, x; }\n"
                           "kernel k<BM = 16, BIAS = false>(a: f16[M, N], bias: f16[L] if BIAS, n: "
                           "i32, out y: f32[M, N],\n"
                           "    out bytes: u8[M]) grid(g: 1) {\n"
                           "let t = a[0 +: 16, 0 +: 32];\n";

typedef struct {
    const char *text, *message, *help;
} Refusal;

static const Refusal statements[] = {
    {"let x = 1\nlet z = 2;", "6:10: error: expected ';' before 'let'", NULL},
    {"let x = (1 + 2;", "expected ')' or ',' before ';'", NULL},
    {"let x = ;", "expected an expression before ';'", NULL},
    {"if n > 0 return;", "expected '{' before 'return'", NULL},
    {"let x = 1.;", "a decimal point needs a digit", NULL},
    {"let x = 1.0f;", "takes no suffix", NULL},
    {"let x = 99999999999999999999;", "too large for i64", NULL},
    {"let x = 1e50;", "too large for f32", NULL},
    {"# note", "comments start with //", NULL},
    {"let x = 2 \xE2\x88\x92 1;", "U+2212", NULL},
    {"/* open", "6:1: error: this comment has no */", NULL},
    {"print(\"open);", "no closing quote", NULL},
    {"print(\"\\q\");", "unknown escape", NULL},
    {"let x = t[0:4];", "write 'start +: size'", NULL},
    {"for i of 0 .. 4 {}", "expected 'in', not 'of'", NULL},
    {"for i in 0 .. 4 pipline(2) {}", "unknown clause 'pipline'", "did you mean 'pipeline'?"},
    {"for i in 0 .. 4 step 0 {}", "a step must be positive", "reverse"},
    {"for i in 0 .. n unroll {}", "to unroll the loop, a loop's end must be known", "'break'"},
    {"for i in 0 .. 4 unroll pipeline(2) {}", "cannot be pipelined", NULL},
    {"for i in 0 .. 2000000000 unroll {}", "over the limit", NULL},
    {"continue;", "'continue' is outside a loop", NULL},
    {"for i in 0 .. 4 pipeline(n) {}", "pipeline must be known at compile time", NULL},
    {"for i in 0 .. 1.5 {}", "a loop's end must be an integer, not f32", NULL},
    {"for i in 0 .. 4 { i = 2; }", "cannot assign to 'i'", NULL},
    {"let x = bm;", "unknown name 'bm'", "did you mean 'BM'?"},
    {"let x = sqtr(t);", "unknown name 'sqtr'", "did you mean 'sqrt'?"},
    {"let x = t.shap;", "unknown member", "did you mean 'shape'?"},
    {"let t = 1;", "'t' is already declared", NULL},
    {"{ let inner = 1; } let x = inner;", "unknown name 'inner'", NULL},
    {"t = 1;", "cannot assign to 't'", "declare a 'var'"},
    {"a[0, 0] = 1;", "cannot write to 'a': it is an input", "'out' or 'inout'"},
    {"y = 1;", "this is a view, f32[M, N]", "loop over it"},
    {"let x = a[0, :] + 1;", "this is a view, f16[N]", "loop over it"},
    {"let x = t[0 .. 4, :] * 2;", "this is a view", "for a tile, write 0 +: 4"},
    {"let x = a[n .. n + BM, 0] * 2;", "this is a view", "for a tile, write n +: BM"},
    {"let x = a[0 +: 4 by 2, 0];", "expected 'step', not 'by'", NULL},
    {"let x = concat(t, t.T);", "cannot join f16[16, 32] and f16[32, 16] along axis 0", NULL},
    {"let x = concat(t, t, 1);", "not the scalar i32", "axis = 1"},
    {"let x = permute(t, 1, 1);", "each of the 2 axes of f16[16, 32] once", NULL},
    {"let x = t[none].T;", ".T needs 2 axes", "permute"},
    {"let x = reshape(t, 2, 16, 16) @ f16[3, 16, 4](1);", "the sizes 2 and 3 differ", NULL},
    {"let x = sum(t, axis = (1, -1));", "axis 1 is given twice", NULL},
    {"let x = scan((t, t), max, axis = 0);", "too many arguments", NULL},
    {"let x = reduce(t, twice(2));", "a function that combines two elements, not i32", NULL},
    {"let x = popcount(t);", "popcount needs integers", NULL},
    {"bitcast(y, u8)[0, n +: 4] = 1;", "only a part of one of the f32 elements", "multiples of 4"},
    {"atomic_max(bitcast(y, i32)[0, 0], 1);", "do not work through a bitcast", NULL},
    {"let x = t + iota(16);", "cannot broadcast f16[16, 32] with i32[16]", "x[:, none]"},
    {"y[0 +: 16, 0 +: 16] = t;", "cannot put f16[16, 32] into f32[16, 16]", NULL},
    {"let x = t @ t;", "32 columns meet 16 rows", "transpose the right operand"},
    {"let x = f32(t) @ t.T;", "the element types differ", "f16(x)"},
    {"let x = t @ t[0];", "a product needs 2-D tiles", NULL},
    {"let x = dot(t, t.T, packed = true);", "packed operands are i8 or u8", NULL},
    {"let x = dot(t, t.T, accumulate = bf16);", "cannot accumulate in bf16", NULL},
    {"let x = a[0, 0, 0];", "3 indices for 'a', which is f16[M, N]", NULL},
    {"let x = a[0 +: n, 0];", "must be known at compile time", NULL},
    {"let x = a[0 +: 0, 0];", "must be at least 1, not 0", NULL},
    {"let x = a[t, 0];", "an index must be an integer, not f16[16, 32]", NULL},
    {"let x = a[iota(3), iota(4)];", "cannot broadcast i32[3] with i32[4]", NULL},
    {"let x = a[iota(3) +: 2, 0];", "must be a scalar, not i32[3]", NULL},
    {"let x = t[none, none, none, none, none];", "limit of 6 axes", NULL},
    {"if t > 0 {}", "a condition must be a scalar, not bool[16, 32]", "where(c, a, b)"},
    {"let x = t % 2;", "'%' needs integers", NULL},
    {"let x = sum(t, axis = 2);", "an axis of f16[16, 32] must be from -2 to 1", NULL},
    {"let x = sum(t, axes = 1);", "no parameter 'axes'", "did you mean 'axis'?"},
    {"let x = reshape(t, 3, -1);", "cannot reshape f16[16, 32], with 512 elements", NULL},
    {"let x = bitcast(t[:, 0 +: 3], u32);", "no multiple of 4", NULL},
    {"let x = truncate(t, e4m3);", "truncate gives f16, bf16 or an integer", NULL},
    {"let x = bias[0] + 1;", "'bias', which is absent", "under an 'if'"},
    {"let x = L + 1;", "'L', which is absent", NULL},
    {"atomic_add(bytes[0], 1);", "not on u8", NULL},
    {"t + 1;", "does nothing", NULL},
    {"break;", "outside a loop", NULL},
    {"return 1;", "a kernel returns no value", NULL},
    {"var x: f32[n];", "a tile's size must be known at compile time", NULL},
    {"var x: BM = 0;", "expected a type", NULL},
    {"shared s: f16[8, 8] swizzle(3) = 0;", "a power of two", NULL},
    {"require BM % 32 == 0;", "requirement not met: BM % 32 == 0", "here BM = 16"},
    {"require BIAS, \"give a bias\";", "requirement not met: give a bias", NULL},
    {"require g < 4;", "must be known before the launch", NULL},
    {"let x = twice();", "'twice' needs an argument for 'x'", NULL},
    {"let x = twice(1, 2, 3);", "too many arguments", NULL},
    {"let x = twice(1, x = 2);", "'x' is given twice", NULL},
    {"let x = twice(t, iota(5));", "1:34: error: cannot broadcast", "6:9: note: in this call"},
    {"let x = pair(1);", "expected one value, not 2 results", NULL},
    {"let p, q, r = pair(1);", "needs 3 values, but the right side gives 2", NULL},
    {"let x = n(1);", "cannot call 'n': it is i32", NULL},
    {"let x = f16 == 1;", "cannot compare the type f16 with i32", NULL},
};

static const Refusal files[] = {
    {"", "has no kernel", NULL},
    {"kernel k() grid(i: 1) {", "before the end of the file", NULL},
    {"kernel a() grid(i: 1) {} kernel b() grid(i: 1) {}", "choose one with --kernel: a, b", NULL},
    {"fn f() {} fn f() {}", "'f' is defined twice", "the other definition"},
    {"kernel k() {}", "has no grid", NULL},
    {"kernel k() grid(a: 1, b: 1, c: 1, d: 1) {}", "one to three axes", NULL},
    {"kernel k() grid(i: 1) threads(100) {}", "a multiple of 32", "use 128"},
    {"kernel k() grid(i: 1) thread(64) {}", "unknown clause", "did you mean 'threads'?"},
    {"kernel k(x: i32[4]) grid(i: x[0]) {}", "a grid's count must be known before", NULL},
    {"kernel k(output y: f32[N]) grid(i: 1) {}", "expected 'out' or 'inout'", NULL},
    {"kernel k(out y: f32) grid(i: 1) {}", "only a tensor can be written", NULL},
    {"kernel k(x: fp16[N]) grid(i: 1) {}", "unknown name 'fp16'", "did you mean 'f16'?"},
    {"kernel k(x: f16[N], x: f16[N]) grid(i: 1) {}", "'x' is already declared", NULL},
    {"kernel k(x: f16[-1]) grid(i: 1) {}", "must be at least 0", NULL},
    {"kernel k<D>() grid(i: 1) {}", "set it with -D D=", NULL},
    {"let T = iota(4); kernel k() grid(i: 1) {}", "known at compile time", NULL},
    {"fn f() { return n; } kernel k(n: i32) grid(i: 1) { f(); }", "unknown name 'n'", "pass 'n'"},
    {"fn f() { g(); } fn g() { f(); } kernel k() grid(i: 1) { f(); }", "cannot recurse", NULL},
    {"fn f(x) { if x > 0 { return 1; } } kernel k() grid(i: 1) { f(i); }", "another path", NULL},
    {"fn f(x) { x = 1; } kernel k() grid(i: 1) { f(i); }", "cannot assign to 'x'", NULL},
};

static void assert_refused(Built built, const Refusal *refusal) {
    ck_assert_msg(!built.kernel, "accepted: %s", refusal->text);
    assert_contains(built.messages, refusal->message);
    if (refusal->help) assert_contains(built.messages, refusal->help);
}

START_TEST(wrong_statement) {
    const Refusal *refusal = &statements[_i];
    assert_refused(try_build(test_format("%s%s\n}\n", head, refusal->text), NULL), refusal);
}

START_TEST(wrong_file) {
    assert_refused(try_build(files[_i].text, NULL), &files[_i]);
}

START_TEST(place_line_and_caret) {
    Built built = try_build("kernel k() grid(i: 1) {\n\t/* \xC3\xA9 */ let x = nothing;\n}", NULL);
    ck_assert_str_eq(built.messages, "test.tile:2:18: error: unknown name 'nothing'\n"
                                     "\t/* \xC3\xA9 */ let x = nothing;\n"
                                     "\t                ^~~~~~~\n");
}

START_TEST(several_errors_and_no_echoes) {
    const char *meanings = "let p = one; let q = p + 1; var v: f32[4] = two; v = t; y[q, 0] = p; }";
    ck_assert_int_eq(try_build(test_format("%s%s", head, meanings), NULL).errors, 3);
    const char *grammar = "let = 1; let ok = 2; if { ok; } let z = * 2; }";
    ck_assert_int_eq(try_build(test_format("%s%s", head, grammar), NULL).errors, 3);
    const char *calls = "let p = twice(t, iota(5)); let q = twice(t, iota(5)); }";
    ck_assert_int_eq(try_build(test_format("%s%s", head, calls), NULL).errors, 1);
}

START_TEST(wrong_defines) {
    const char *source = test_format("%s}", head);
    assert_contains(try_build(source, "bm=4").messages, "did you mean 'BM'?");
    assert_contains(try_build(source, "BM=1.5").messages, "must be an integer, not '1.5'");
    assert_contains(try_build(source, "BM=").messages, "must be an integer");
    assert_contains(try_build(source, "BIAS=2").messages, "must be true or false");
    source =
        "let SIZE = 32;\n\nlet Q4_0 = 1; // four bits\n// eight\nlet Q8_0 = 2;\n\nlet BLOCK = 8;\n"
        "kernel k<FORMAT = Q8_0>() grid(1) {}";
    assert_contains(try_build(source, "FORMAT=Q5").messages, "one of these: Q4_0, Q8_0\n");
}

// A NULL message means that nothing is said.
static const Refusal doubts[] = {
    {"var total = 0; total += a[0, 0];", "'total' is i32, so this loses the fraction",
     "var total = 0.0;"},
    {"var total = 0; total = total + a[0, 0];", "loses the fraction", "var total = 0.0;"},
    {"var count: i32[16, 32]; count *= t;", "loses the fraction", "declare 'count' as f32"},
    {"bytes[0] -= 0.5;", "'bytes' is u8, so this loses the fraction", "u8(...)"},
    {"var count = 0; count += 2.0; count += i32(a[0, 0]); bytes[0] = a[0, 0];", NULL, NULL},
    {"BIAS ? t : atomic_add(y[0, 0], 1); where(true, atomic_add(y[0, 0], 1), t);", NULL, NULL},
    {"let x = n == 0x80000000;", "i32 cannot hold 2147483648", "i32(2147483648)"},
    {"let x = (n & 0x80000000) < 0;", "never negative", "!= 0"},
};

START_TEST(doubtful_statement) {
    const Refusal *doubt = &doubts[_i];
    Built built = try_build(test_format("%s%s\n}\n", head, doubt->text), NULL);
    ck_assert_msg(built.kernel, "%s", built.messages);
    if (!doubt->message) {
        ck_assert_str_eq(built.messages, "");
        return;
    }
    assert_contains(built.messages, " warning: ");
    assert_contains(built.messages, doubt->message);
    assert_contains(built.messages, doubt->help);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("frontend/diagnostics");
    TCase *tests = tcase_create("diagnostics");
    tcase_add_loop_test(tests, wrong_statement, 0, COUNT(statements));
    tcase_add_loop_test(tests, wrong_file, 0, COUNT(files));
    tcase_add_loop_test(tests, doubtful_statement, 0, COUNT(doubts));
    tcase_add_test(tests, place_line_and_caret);
    tcase_add_test(tests, several_errors_and_no_echoes);
    tcase_add_test(tests, wrong_defines);
    suite_add_tcase(suite, tests);
    return suite;
}
