// What the passes make of NVIDIA's chips. The positions are those of the PTX manual's fragments.
#include "ir/fragments.h"
#include "ir/rewrite.h"
#include "ir/shared_layout.h"
#include "ir/tensor_maps.h"
#include "passes/memory/ldmatrix.h"
#include "tests/harness.h"
#include "tests/passes/lowered.h"

static const char *const matmul = "examples/matmul.tile";

static Position position_of(const Layout *layout, int reg, int lane) {
    Position sum = layout_position(layout, LEVEL_REGISTER, reg);
    for (int axis = 0; axis < 2; axis++)
        sum.at[axis] += layout_position(layout, LEVEL_LANE, lane).at[axis];
    return sum;
}

static void assert_at(const Layout *layout, int reg, int lane, int first, int second) {
    Position at = position_of(layout, reg, lane);
    if (at.at[0] != first || at.at[1] != second)
        ck_abort_msg("register %d of lane %d is at (%d, %d), not (%d, %d)", reg, lane, at.at[0],
                     at.at[1], first, second);
}

// Our a is two of the hardware's B, transposed; our b is its A, transposed; so is the sum.
START_TEST(fragments_are_those_of_mma_sync) {
    const Family *family = target_named("sm_89")->family;
    for (int i = 0; i < family->instruction_count; i++) {
        Fragments ours = fragments_of(family, &family->instructions[i]);
        int word = 4 / elem_bytes(family->instructions[i].a);
        for (int lane = 0; lane < LANES; lane++) {
            int group = lane >> 2, thread = lane & 3;
            for (int r = 0; r < 4 * word; r++) {
                int k = thread * word + r % word, odd = r / word % 2, upper = r / word / 2;
                assert_at(&ours.b, r, lane, k + upper * 4 * word, group + 8 * odd);
                assert_at(&ours.a, r, lane, group + 8 * upper, k + odd * 4 * word);
            }
            for (int r = 0; r < 8; r++)
                assert_at(&ours.sum, r, lane, 2 * thread + r % 2 + 8 * (r / 4),
                          group + 8 * (r / 2 % 2));
        }
    }
}

// Lane 8m + i names row i of matrix m. Plainly, lane t gets word t % 4 of row t / 4; transposed,
// element t / 4 of rows 2 (t % 4) and the next.
START_TEST(ldmatrix_gives_what_the_layout_wants) {
    const Family *family = target_named("sm_89")->family;
    const MatrixInstruction *m = &family->instructions[_i];
    Fragments ours = fragments_of(family, m);
    int word = 4 / elem_bytes(m->a);
    for (int way = 0; way < 4; way++) {
        int side = way % 2, along = way / 2;
        Type tile = {m->a, 2, {16, 16}, side ? &ours.b : &ours.a};
        tile.shape[1 - side] = m->depth;
        Layout named;
        Ldmatrix form = ldmatrix_form(family, tile, along, &named);
        ck_assert_int_eq(form, along != side ? LDMATRIX_PLAIN
                               : word == 2   ? LDMATRIX_TRANSPOSED
                                             : LDMATRIX_NONE);
        for (int slot = 0; form && slot < LANES * 4 * word; slot++) {
            int lane = slot % LANES, r = slot / LANES;
            int across = lane % 4 * word + r % word, down = lane / 4;
            Position got =
                position_of(&named, 0, 8 * (r / word) + (form == LDMATRIX_PLAIN ? down : across));
            got.at[along] += form == LDMATRIX_PLAIN ? across : down;
            assert_at(tile.layout, r, lane, got.at[0], got.at[1]);
        }
    }
}

START_TEST(operands_pass_through_no_register) {
    Lowered l = lower("sm_80", matmul,
                      test_format("BM=128 BN=128 BK=32 STAGES=%d TRANS_B=%d", 2 + _i / 2, _i % 2));
    ck_assert(!loop_has(&l, l.steady, OP_WRITE));
    ck_assert(has_fewest_barriers(&l));
    // A wait counts groups, so an iteration's copies must be one: a tile of a and a tile of b.
    int copied = 0, group = 2 * 128 * 32 * 2;
    bool is_committed = false;
    FOR_EACH_OP (op, &l.steady->body) {
        if (op->code == OP_COMMIT_COPIES) {
            ck_assert_int_eq(copied, group);
            ck_assert(!is_committed);
            is_committed = true;
        }
        if (op->code == OP_READ) ck_assert(op_ldmatrix(op) != LDMATRIX_NONE);
        if (op->code == OP_WAIT_COPIES) ck_assert_int_eq(op_pending(op), _i / 2);
        if (op->code != OP_COPY) continue;
        copied += op_bytes(op) * op->args[COPY_OFFSETS]->type.shape[0] * l.kernel->threads;
        ck_assert_int_eq(op_memory(op)->layout->bytes, 8192); // swizzled, not padded
    }
    ck_assert(is_committed && copied == group);
}

START_TEST(a_deep_pipeline_waits_before_its_last_step) {
    Lowered l = lower("sm_90", matmul, "BM=128 BN=256 BK=64 STAGES=3");
    int steps = 0, steps_before_wait = -1, steps_before_copy = -1;
    FOR_EACH_OP (op, &l.steady->body) {
        steps += op->code == OP_MMA;
        if (op->code == OP_WAIT_COPIES) steps_before_wait = steps;
        if (op->code == OP_COPY && steps_before_copy < 0) steps_before_copy = steps;
        if (op->code == OP_COMMIT_COPIES) ck_assert_int_eq(steps_before_wait, -1);
    }
    ck_assert_int_eq(steps_before_wait, steps - 1);
    ck_assert_int_eq(steps_before_copy, 1);
}

START_TEST(an_outer_pipeline_leaves_an_inner_ones_copies) {
    Lowered l = lower("sm_90",
                      "kernel k(a: f16[B, 64, K], out c: f16[64, 64]) grid(g: 1) {\n"
                      "    var sum: f32[64, 64] = 0;\n"
                      "    for b in 0 .. B pipeline(2) {\n"
                      "        for i in 0 .. 128 step 32 pipeline(2) {\n"
                      "            let x = a[b, :, i +: 32];\n"
                      "            sum += x @ x.T;\n"
                      "        }\n"
                      "    }\n"
                      "    c[:, :] = sum;\n"
                      "}\n",
                      "");
    ck_assert_msg(l.compiled, "%s", l.messages);
    ck_assert(loop_has(&l, l.steady, OP_COPY));
}

START_TEST(a_sum_that_keeps_its_last_bits_is_added_apart) {
    static const struct {
        const char *chip, *output;
        bool fast_math, apart;
    } cases[] = {{"sm_90", "f32", false, true},
                 {"sm_90", "f32", true, false},
                 {"sm_90", "f16", false, false},
                 {"gfx1201", "f32", false, false}};
    Lowered l = lower_with(cases[_i].chip,
                           "kernel k<T = f32>(a: f16[16, K], out c: T[16, 16]) grid(g: 1) {\n"
                           "    var sum: f32[16, 16] = 0;\n"
                           "    for i in 0 .. K step 16 {\n"
                           "        sum += a[:, i +: 16] @ a[:, i +: 16].T;\n"
                           "    }\n"
                           "    c[:, :] = 2 * sum;\n"
                           "}\n",
                           test_format("T=%s", cases[_i].output), cases[_i].fast_math);
    bool adds = false;
    FOR_EACH_OP (op, &l.steady->body) adds |= op->code == OP_ADD && op->type.elem == ELEM_F32;
    ck_assert(adds == cases[_i].apart);
}

START_TEST(groups_get_a_version_more_where_it_pays) {
    static const struct {
        const char *chip, *program, *defines;
        int versions;
    } cases[] = {{"sm_90a", "library/gemm/gemm.tile", "BM=128 BN=128 BK=64 STAGES=2", 3},
                 {"sm_90", "library/gemm/gemm.tile", "BM=128 BN=128 BK=64 STAGES=2", 2},
                 // A fourth would leave room for only one workgroup.
                 {"sm_90a", "library/gemm/gemm.tile", "BM=128 BN=128 BK=64 STAGES=3", 3},
                 {"sm_90a", "library/fmha/forward.tile", "D=128 BM=192 BN=64 STAGES=2", 3},
                 {"sm_90a", "library/fmha/forward.tile", "D=128 BM=64 BN=64 STAGES=2", 2}};
    Lowered l = lower_with(cases[_i].chip, cases[_i].program, cases[_i].defines, true);
    ck_assert_int_eq(most_versions(l.kernel), cases[_i].versions);
}

START_TEST(no_bulk_copy_runs_past_the_end) {
    Lowered l = lower("sm_90a", matmul, "BM=128 BN=128 BK=64 STAGES=3");
    ck_assert(loop_has(&l, l.steady, OP_BULK_COPY));
    FOR_EACH_OP (op, &l.order.ops) {
        if (op->code == OP_BULK_COPY) ck_assert_ptr_nonnull(op->args[BULK_GUARD]);
    }
}

START_TEST(fp8_sums_pass_a_run_at_a_time) {
    Lowered l = lower_with("sm_90a", "library/gemm/gemm.tile",
                           "DT=e4m3 TB=true BM=128 BN=128 BK=128 STAGES=3", true);
    int products = 0;
    FOR_EACH_OP (op, &l.steady->body) {
        products += op->code == OP_GROUP_MMA;
        if (op->code == OP_AWAIT) ck_assert(op_pending(op) == 0 && op->type.shape[0] == 64);
    }
    ck_assert_int_eq(products, 2);
}

// Taking them apart, or joining them, would wait for them.
START_TEST(pairs_of_bytes_are_carried_as_they_were_loaded) {
    Lowered l = lower("sm_90", "library/gemm/gemv.tile", "FORMAT=Q4_0 BM=1");
    int pairs = 0;
    FOR_EACH_OP (op, &l.steady->body) {
        if (op->code != OP_READ || !is_tensor_access(op) || op->type.elem != ELEM_U16) continue;
        pairs += op->type.shape[0];
        ck_assert_int_eq(place_of(&l.order, op)->user->code, OP_YIELD);
    }
    ck_assert_int_eq(pairs * l.kernel->threads, 16 * 32 * 9); // rows, blocks, and pairs in each
}

START_TEST(a_mask_goes_through_lds_as_bytes) {
    Lowered l = lower("sm_90a", "library/fmha/forward.tile", "MASK=true BM=128 BN=64 STAGES=2");
    int bytes = 0;
    FOR_EACH_OP (op, &l.steady->body)
        bytes += is_buffer_access(op) && op_memory(op)->type.elem == ELEM_U8;
    ck_assert_int_gt(bytes, 0);
    FOR_EACH_OP (op, &l.steady->body)
        ck_assert(!is_buffer_access(op) || op_memory(op)->type.elem != ELEM_BOOL);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("passes/tensor cores");
    TCase *tests = tcase_create("tensor cores");
    tcase_add_test(tests, fragments_are_those_of_mma_sync);
    tcase_add_loop_test(tests, ldmatrix_gives_what_the_layout_wants, 0,
                        target_named("sm_89")->family->instruction_count);
    tcase_add_loop_test(tests, operands_pass_through_no_register, 0, 6);
    tcase_add_test(tests, a_deep_pipeline_waits_before_its_last_step);
    tcase_add_test(tests, an_outer_pipeline_leaves_an_inner_ones_copies);
    tcase_add_loop_test(tests, a_sum_that_keeps_its_last_bits_is_added_apart, 0, 4);
    tcase_add_loop_test(tests, groups_get_a_version_more_where_it_pays, 0, 5);
    tcase_add_test(tests, no_bulk_copy_runs_past_the_end);
    tcase_add_test(tests, fp8_sums_pass_a_run_at_a_time);
    tcase_add_test(tests, pairs_of_bytes_are_carried_as_they_were_loaded);
    tcase_add_test(tests, a_mask_goes_through_lds_as_bytes);
    suite_add_tcase(suite, tests);
    return suite;
}
