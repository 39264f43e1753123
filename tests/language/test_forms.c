// Each statement, index form, operator and function, against plain C.
#include "tests/language/machines.h"

enum { R = 19, OLD = 1 };

// Each test is a process, so these belong to one test.
static int C;
static Elem input;

static double input_value(int i, int j, int whole) {
    if (i < 0 || i >= R || j < 0 || j >= C) return 0;
    if (input == ELEM_BOOL) return whole > 0;
    return elem_is_signed(input) || whole > 0 ? whole : -whole;
}

static double A(int i, int j) {
    return input_value(i, j, (i * 7 + j * 3) % 11 - 5);
}

static double B(int i, int j) {
    return input_value(i, j, (i * 5 + j * 2 + 1) % 7 - 3);
}

static int first_largest(int row) {
    int best = 0;
    for (int j = 1; j < 48; j++)
        if (A(row, j) > A(row, best)) best = j;
    return best;
}

// What y holds at the steps of the forms with atomics.
static double clamped(int i, int j) {
    return fmin(fmax(OLD + A(i, j), B(i, j)), 4);
}

static double swapped(int i, int j) {
    return clamped(i, j) == 2 ? 9 : clamped(i, j);
}

static double greatest(int i, int j) {
    return fmax(OLD, fmax(A(2 * i, j), A(2 * i + 1, j)));
}

static double least(int i, int j) {
    return i < 12 ? fmin(OLD, -0x1p33 * fmax(A(2 * i, j), A(2 * i + 1, j))) : OLD;
}

static double recurrence(int i, int j) {
    return j < 0 ? 0 : recurrence(i, j - 1) * (((int)A(i, j) + 6) % 3 - 1) + B(i, j);
}

static double running_max(int i, int j) {
    return i ? fmax(running_max(i - 1, j), B(i, j)) : B(i, j);
}

#define FLAT(table, at) table((at) / 48, (at) % 48)
#define WORD(i, j) SUM(k, 4, ldexp(A(i, 4 * (j) + k), 8 * k))
#define BYTE(i, j) ((uint16_t)(int)A(i, (j) / 2) >> 8 * ((j) % 2) & 255)
#define SUM(k, count, term)                                                                        \
    __extension__({                                                                                \
        double total = 0;                                                                          \
        for (int k = 0; (k) < (count); (k)++) total += (term);                                     \
        total;                                                                                     \
    })

#define FORM(name, from, to, statements, expected)                                                 \
    static double name(int i, int j) {                                                             \
        (void)i, (void)j;                                                                          \
        return expected;                                                                           \
    }
#include "tests/language/forms.def"
#undef FORM

static const struct {
    const char *name;
    Elem from, to;
    const char *statements;
    double (*expected)(int i, int j);
} forms[] = {
#define FORM(name, from, to, statements, expected)                                                 \
    {#name, ELEM_##from, ELEM_##to, statements, name},
#include "tests/language/forms.def"
#undef FORM
};

static const char functions[] =
    "fn put(y, value) { y[0 +: 24, 0 +: 48] = value; }\n"
    "fn ordered(p, q) { return min(p, q), max(p, q); }\n"
    "fn then(gain, value, next_gain, next) { return gain * next_gain, value * next_gain + next; }\n"
    "fn add_twice(place, value) { place += value; place += value; }\n"
    "fn search(a, wanted) {\n"
    "    for row in 0 .. 2 { for at in 0 .. 30 { if a[row, at] == wanted { return at + 2; } } }\n"
    "    return -1;\n"
    "}\n"
    "fn first_above(a, least) {\n"
    "    for at in 0 .. 6 unroll { if a[0, at] <= least { continue; } return at; }\n"
    "    return -1;\n"
    "}\n";

static Tensor *table_of(Elem elem, double (*value)(int i, int j)) {
    double *values = doubles_new(R * C);
    for (int at = 0; at < R * C; at++) values[at] = value(at / C, at % C);
    return tensor_fill(tensor_new(elem, SHAPE(R, C)), values);
}

// The chips take turns at a width for each variant, and at the number of threads.
START_TEST(form) {
    static const char *const threads[] = {"", "threads(96)", "threads(256)"};
    int machine = _i % MACHINES, number = _i / MACHINES;
    C = (machine + number) % 2 ? 37 : 48;
    input = forms[number].from;
    const char *source =
        test_format("%skernel k<IN, OUT>(a: IN[R, C], b: IN[R, C], n: i32, inout y: OUT[R, C])\n"
                    "grid(g: 1) %s {\nlet x, z = a[0 +: 24, 0 +: 48], b[0 +: 24, 0 +: 48];\n"
                    "let i, j = iota(24)[:, none], iota(48);\n%s\n}",
                    functions, threads[(machine + number) % 3], forms[number].statements);
    Tensor *a = table_of(input, A), *b = table_of(input, B);
    Tensor *y = tensor_fill_with(tensor_new(forms[number].to, SHAPE(R, C)), OLD);
    run_on(machine, source, test_format("-DIN=%s -DOUT=%s", elem_name(input), elem_name(y->elem)),
           ARGUMENTS(TENSOR(a), TENSOR(b), tilec_integer_argument("n", 3), TENSOR(y)));
    const double *got = tensor_values(y);
    for (int at = 0; at < R * C; at++) {
        double expected = forms[number].expected(at / C, at % C);
        if (got[at] != expected)
            ck_abort_msg("%s on %s: y[%d, %d] is %.17g, not %.17g", forms[number].name,
                         machine_name(machine), at / C, at % C, got[at], expected);
    }
}

START_TEST(print_each_element_once) {
    Compiled *compiled = compile(machine_name(_i),
                                 "kernel k() grid(g: 2) threads(64) { print(\"%s \\\"*/\");"
                                 "print(\"n\", g + 1); print(\"t\", f16(iota(3)) * 0.5); }",
                                 NULL);
    launch(compiled, NULL, 0);
    ck_assert_str_eq(compiled->printed, "(0) %s \"*/\n(0) n 1\n(0) t [0, 0.5, 1]\n"
                                        "(1) %s \"*/\n(1) n 2\n(1) t [0, 0.5, 1]\n");
}

START_TEST(every_workgroup_runs_once) {
    Tensor *y = tensor_new(ELEM_I32, SHAPE(7, 5, 2));
    run_on(_i,
           "kernel k<BIAS = false>(bias: i32[L] if BIAS, inout y: i32[X, Y, Z])"
           "grid(i: X, j: Y, l: Z) swizzle(3) {"
           "atomic_add(y[i, j, l], (i * Y + j) * Z + l + where(BIAS, bias[0], 1)); }",
           NULL, ARGUMENTS(TENSOR(y)));
    double *expected = doubles_new(70);
    for (int i = 0; i < 70; i++) expected[i] = i + 1;
    assert_close(y, expected, 0);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("language/forms");
    for (int i = 0; i < COUNT(forms); i++) {
        TCase *one = tcase_create(forms[i].name);
        tcase_add_loop_test(one, form, i * MACHINES, (i + 1) * MACHINES);
        suite_add_tcase(suite, one);
    }
    TCase *tests = tcase_create("launches");
    tcase_add_loop_test(tests, print_each_element_once, 0, CHIPS);
    tcase_add_loop_test(tests, every_workgroup_runs_once, 0, MACHINES);
    suite_add_tcase(suite, tests);
    return suite;
}
