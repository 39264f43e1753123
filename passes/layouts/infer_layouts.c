// Searches for the number of waves and the products' arrangements with the least estimated cost.
// Every plan gives a correct kernel, so the search may stop at any time.
#include "passes/costs.h"
#include "passes/layouts/assign_layouts.h"
#include "passes/occupancy.h"
#include "passes/pass.h"
#include "support/basics.h"

#include <math.h>

enum {
    // Operations to go through, over all trials, so that the search takes about as long for any
    // size.
    SEARCH_BUDGET = 60000,
    MAX_REFINEMENTS = 96,
    // LLVM's time grows faster than the code, and nothing this large could stay in registers.
    MAX_ELEMENTS_PER_THREAD = 2048,
    MAX_UNROLLED = 100000,
    ELEMENTS_PER_THREAD = 16, // in a kernel without products
    USUAL_WAVES = 4,
};

static const double NEGLIGIBLE = 0.1;

typedef struct {
    Plan plan;
    double cost;
    bool spills, overflows; // registers, and LDS
    Cycles each_wave;
} Candidate;

typedef struct {
    const Kernel *kernel;
    Order order;
    OpMap first_sums;
    const Target *in_cu_mode; // if that is a choice
    Block products;
    int refinements, budget;
} Search;

static int register_budget(const Kernel *kernel, const Target *target, int waves) {
    return registers_for(target, waves, 1) - costs_of(target->family)->register_margin -
           kernel->withheld_registers;
}

// A factor on the cycles. The estimate is rough, so a plan that nearly fills the registers has to
// be clearly better. `excess` is over the budget, and becomes that of what is left of the
// pipelines.
static double cost_of_registers(const Costs *costs, const Estimate *estimate, int *excess) {
    bool waits = *excess > 0 && estimate->ahead_registers > 0;
    if (waits) *excess -= estimate->ahead_registers;
    return (waits ? costs->no_prefetch : 1) *
           (1 + costs->spill_risk * max_int(*excess + costs->nearly_full, 0));
}

// Then the launch takes as long as one workgroup does, whose waves run side by side.
static bool leaves_processors_idle(const Kernel *kernel) {
    double workgroups = 1;
    for (int axis = 0; axis < kernel->grid_rank; axis++)
        workgroups *= kernel->grid[axis]->code == OP_CONST
                          ? (double)op_constant(kernel->grid[axis]).i
                          : INFINITY;
    return kernel->few_workgroups || 2 * workgroups <= kernel->target->compute_units;
}

// Without copies to LDS, a pipeline lets its buffers take turns rather than lose a workgroup. With
// them it needs two versions of each.
static int workgroups_by_estimate(const Target *target, int waves, const Estimate *estimate) {
    int lds = target->family->copies_to_lds ? 2 * estimate->lds_bytes : estimate->least_lds_bytes;
    return resident_workgroups(target, waves, estimate->registers, lds);
}

static Candidate judge_mode(const Search *s, Plan plan, Estimate estimate) {
    const Target *target = plan.target;
    estimate.cycles = estimated_cycles(target, plan.waves, &estimate);
    int excess = estimate.registers - register_budget(s->kernel, target, plan.waves);
    const Costs *costs = costs_of(target->family);
    bool is_crowded = excess > 0;
    double cost = estimate.cycles * cost_of_registers(costs, &estimate, &excess);
    cost *= 1 + costs->unusual_waves * fabs(log2((double)plan.waves / USUAL_WAVES));
    if (excess > 0) cost *= costs->spill + costs->spill_per_register * excess;
    if (estimate.lds_bytes > target->lds_bytes)
        cost *= costs->lds_overflow * estimate.lds_bytes / target->lds_bytes;
    bool is_alone = leaves_processors_idle(s->kernel);
    int workgroups = is_alone ? 1 : workgroups_by_estimate(target, plan.waves, &estimate);
    if (!is_alone) cost *= stalls(target, plan.waves, workgroups);
    // The SIMDs that are left without a wave are lost.
    cost /= fmin((double)workgroups * plan.waves / processor_simds(target), 1);
    if (is_alone) cost /= processor_simds(target);
    return (Candidate){plan, cost, is_crowded, estimate.lds_bytes > target->lds_bytes,
                       estimate.each_wave};
}

// Its time goes to exchanges between threads, not to global memory.
static bool exchanges_most(const Candidate *candidate) {
    Cycles each = candidate->each_wave;
    return each.lds + each.waiting + each.across_lanes > 2 * each.global;
}

// The mode changes no layout, so one estimate serves both.
static Candidate judge(Search *s, Plan plan) {
    s->budget -= s->order.ops.count;
    Arena *scratch = arena_child(s->kernel->arena);
    Kernel trial = assign_layouts(scratch, s->kernel, &s->order, &s->first_sums, &plan);
    Estimate estimate = estimate_kernel(&trial);
    arena_free(scratch);

    plan.target = s->kernel->target;
    Candidate usual = judge_mode(s, plan, estimate);
    if (!s->in_cu_mode || !(s->products.count || exchanges_most(&usual))) return usual;
    plan.target = s->in_cu_mode;
    Candidate halved = judge_mode(s, plan, estimate);
    halved.cost *= costs_of(plan.target->family)->cu_mode;
    return halved.cost < usual.cost ? halved : usual;
}

static bool keep_better(Candidate *best, Candidate candidate) {
    if (best->plan.waves && candidate.cost >= best->cost) return false;
    *best = candidate;
    return true;
}

// With up to `on_first` waves on axis `first`, and the others across it.
static Arrangement arrange(const Op *product, int waves, int lane_axis, int first, int on_first) {
    Arrangement arrangement = {.lane_axis = lane_axis};
    int *counts = arrangement.waves;
    counts[first] = waves_that_fit(product, first, on_first);
    counts[1 - first] = waves_that_fit(product, 1 - first, waves / counts[first]);
    counts[first] = waves_that_fit(product, first, waves / counts[1 - first]);
    return arrangement;
}

// The waves on axis 0 that leave each the squarest part.
static int squarest(const Op *product, int waves) {
    int best = 1;
    double least = INFINITY;
    for (int rows = 1; rows <= waves; rows++) {
        double sides =
            (double)product->type.shape[0] / rows + (double)product->type.shape[1] * rows / waves;
        if (waves % rows == 0 && sides < least) {
            best = rows;
            least = sides;
        }
    }
    return best;
}

// Every product alike: its waves along the lanes' axis, or in a square.
static Plan uniform_plan(const Search *s, int waves, int lane_axis, bool square) {
    Plan plan = {waves, .products = NEW_ARRAY(s->kernel->arena, ProductPlan, s->products.count)};
    bool follows = true;
    for (int i = 0; i < s->products.count; i++) {
        const Op *product = s->products.items[i];
        Arrangement along = arrange(product, waves, lane_axis, lane_axis, waves);
        Arrangement arrangement =
            square ? arrange(product, waves, lane_axis, 0, squarest(product, waves)) : along;
        // If the first is the same either way, following it would only repeat the other plan.
        if (square && i == 0) follows = arrangement.waves[0] != along.waves[0];
        plan.products[i] = (ProductPlan){.arrangement = arrangement, .follows = follows};
    }
    return plan;
}

// The first `count` products keep in LDS what does not change in their loops.
static Plan resident_plan(const Search *s, Plan plan, int count) {
    plan.products = arena_copy(s->kernel->arena, plan.products,
                               (size_t)s->products.count * sizeof(ProductPlan));
    for (int i = 0; i < count; i++)
        plan.products[i].resident[0] = plan.products[i].resident[1] = true;
    return plan;
}

// All that can be resident, or where LDS has no room for that, the first product's part.
static Candidate with_resident_operands(Search *s, Plan plan) {
    Candidate best = judge(s, resident_plan(s, plan, s->products.count));
    if (best.overflows && !best.spills && s->products.count > 1)
        keep_better(&best, judge(s, resident_plan(s, plan, 1)));
    return best;
}

static Candidate best_uniform(Search *s, int waves) {
    Candidate best = {0};
    for (int lane_axis = 0; lane_axis < 2; lane_axis++)
        for (int square = 0; square <= (waves > 1) && (s->budget >= 0 || !best.plan.waves);
             square++) {
            Candidate candidate = judge(s, uniform_plan(s, waves, lane_axis, square));
            keep_better(&best, candidate);
            if (candidate.spills) keep_better(&best, with_resident_operands(s, candidate.plan));
        }
    return best;
}

static bool try_change(Search *s, Candidate *best, int index, ProductPlan change) {
    if (s->refinements++ >= MAX_REFINEMENTS || s->budget < 0) return false;
    Plan plan = best->plan;
    plan.products = arena_copy(s->kernel->arena, plan.products,
                               (size_t)s->products.count * sizeof(ProductPlan));
    plan.products[index] = change;
    return keep_better(best, judge(s, plan));
}

static bool refine_product(Search *s, Candidate *best, int index) {
    const Op *product = s->products.items[index];
    int waves = best->plan.waves;
    bool improved = false;
    for (int rows = 1; rows <= waves; rows++)
        for (int lane_axis = 0; lane_axis < 2 && waves % rows == 0; lane_axis++) {
            ProductPlan change = best->plan.products[index];
            change.arrangement = arrange(product, waves, lane_axis, 0, rows);
            change.follows = false;
            if (change.arrangement.waves[0] == rows) improved |= try_change(s, best, index, change);
        }
    for (int side = 0; side < 2; side++) {
        ProductPlan change = best->plan.products[index];
        change.resident[side] = !change.resident[side];
        if (best->spills || !change.resident[side]) improved |= try_change(s, best, index, change);
    }
    return improved;
}

// Powers of two, and the counts that give each wave the same number of a product's fragments.
static bool worth_trying(const Search *s, int waves) {
    if (s->kernel->threads) return waves == s->kernel->threads / LANES;
    bool useful = waves == 1;
    FOR_EACH_OP (product, &s->products) {
        int rows = ceil_div(product->type.shape[0], MATRIX_SIDE);
        int columns = ceil_div(product->type.shape[1], MATRIX_SIDE);
        useful |= is_power_of_two(waves) ? waves <= max_int(USUAL_WAVES, 2 * rows * columns - 1)
                                         : waves <= 12 && (rows == waves || columns == waves);
    }
    return useful;
}

static Plan plan_with_products(Search *s) {
    Candidate best = {0};
    // The likeliest counts first, in case the budget runs out.
    for (int i = 0; i < MAX_WAVES && (s->budget >= 0 || !best.plan.waves); i++) {
        int waves = (USUAL_WAVES - 1 + i) % MAX_WAVES + 1;
        if (worth_trying(s, waves)) keep_better(&best, best_uniform(s, waves));
    }
    for (bool improved = true; improved;) {
        improved = false;
        for (int i = 0; i < s->products.count; i++) improved |= refine_product(s, &best, i);
    }
    return best.plan;
}

static Candidate streaming_plan(Search *s) {
    if (s->kernel->threads) return judge(s, (Plan){.waves = s->kernel->threads / LANES});
    int64_t largest = 1;
    FOR_EACH_OP (op, &s->order.ops) {
        if (type_elements(op->type) > largest) largest = type_elements(op->type);
    }
    Plan plan = {.waves = 1};
    while (plan.waves < 2 * USUAL_WAVES &&
           largest > (int64_t)plan.waves * LANES * ELEMENTS_PER_THREAD)
        plan.waves *= 2;
    Candidate candidate = judge(s, plan);
    while (candidate.spills && plan.waves < MAX_WAVES && s->budget >= 0) {
        plan.waves *= 2;
        candidate = judge(s, plan);
    }
    return candidate;
}

// Many waves with long vectors hide the latency of global memory, which the estimate does not see.
// So where that counts, another plan has to be far better.
static Plan plan_without_products(Search *s) {
    Candidate best = streaming_plan(s);
    if (!exchanges_most(&best)) return best.plan;
    if (best.each_wave.global > NEGLIGIBLE * best.each_wave.alu)
        best.cost /= 1 + costs_of(s->kernel->target->family)->doubt_of_estimate;
    for (int waves = best.plan.waves; waves && s->budget >= 0;
         waves = s->kernel->threads ? 0 : waves / 2)
        for (Home home = 0; home < HOMES; home++) {
            Candidate other = judge(s, (Plan){waves, .home = home});
            if (!other.spills) keep_better(&best, other);
        }
    return best.plan;
}

// Before there are layouts, this goes by the least that any could give each thread.
static bool check_unrolled_size(const Kernel *kernel, const Order *order, Diagnostics *diags) {
    int threads = kernel->threads ? kernel->threads : MAX_WAVES * LANES, total = 0;
    FOR_EACH_OP (op, &order->ops) {
        int own = op->type.layout ? type_registers(op->type)
                                  : ceil_div((int)type_elements(op->type), threads);
        if (own > MAX_ELEMENTS_PER_THREAD) {
            diag_error(diags, op->span,
                       "this %s gives each of %d threads %d elements; the limit is %d",
                       type_string(kernel->arena, op->type), threads, own, MAX_ELEMENTS_PER_THREAD);
            diag_help(diags, "use smaller tiles or more threads");
            return false;
        }
        if (!op_has(op, TRAIT_MERGE) && op->code != OP_ACROSS_LANES) total += own;
    }
    if (total <= MAX_UNROLLED) return true;
    diag_error(diags, kernel->span, "'%s' unrolls to %d operations in each thread; the limit is %d",
               kernel->name, total, MAX_UNROLLED);
    diag_help(diags, "use smaller tiles or more threads, or a loop in place of repeated code");
    return false;
}

static Search search_new(const Kernel *kernel) {
    Search s = {.kernel = kernel,
                .order = order_of(kernel),
                .first_sums = find_first_sums(kernel),
                .budget = SEARCH_BUDGET};
    if (!kernel->wgp_mode && !kernel->target->cu_mode)
        s.in_cu_mode = target_in_cu_mode(kernel->arena, kernel->target);
    FOR_EACH_OP (op, &s.order.ops) {
        if (op->code == OP_PRODUCT) PUSH(kernel->arena, s.products, op);
    }
    return s;
}

static Kernel with_best_plan(Search *s) {
    Plan plan = s->products.count ? plan_with_products(s) : plan_without_products(s);
    Kernel kernel = assign_layouts(s->kernel->arena, s->kernel, &s->order, &s->first_sums, &plan);
    if (plan.target) kernel.target = plan.target;
    remove_dead_code(&kernel);
    const Costs *costs = costs_of(kernel.target->family);
    Estimate estimate = estimate_kernel(&kernel);
    kernel.spare_registers =
        register_budget(&kernel, kernel.target, plan.waves) - estimate.registers;
    kernel.ahead_registers = estimate.ahead_registers;
    int overflow = max_int(estimate.lds_bytes - kernel.target->lds_bytes, 0);
    int excess = -kernel.spare_registers;
    kernel.estimated_cycles =
        (estimate.cycles + costs->iteration * estimate.iterations * plan.waves) *
        cost_of_registers(costs, &estimate, &excess);
    kernel.missing_words = max_int(excess, 0) + ceil_div(overflow, 4 * kernel.threads);
    kernel.estimated_registers = estimate.registers;
    // Reading ahead is not worth the place of one of a few workgroups.
    int groups = min_int(workgroups_by_estimate(kernel.target, plan.waves, &estimate), 2);
    int room = registers_for(kernel.target, plan.waves, groups) - estimate.registers;
    if (!kernel.target->family->rematerialises)
        kernel.spare_registers =
            min_int(kernel.spare_registers, max_int(room - costs->register_margin, 0));
    kernel.estimated_work = estimate.work;
    return kernel;
}

int words_missing_from_best_plan(const Kernel *kernel) {
    Search s = search_new(kernel);
    bool fits = check_unrolled_size(kernel, &s.order, &(Diagnostics){.text.arena = kernel->arena});
    return fits ? with_best_plan(&s).missing_words : INT32_MAX;
}

bool infer_layouts(Kernel *kernel, Diagnostics *diags) {
    Search s = search_new(kernel);
    FOR_EACH_OP (product, &s.products) {
        if (op_instruction(product)) continue;
        diag_error(diags, product->span, "no instruction does this product: run expand-products");
        return false;
    }
    if (!check_unrolled_size(kernel, &s.order, diags)) return false;
    *kernel = with_best_plan(&s);
    Order result = order_of(kernel);
    return check_unrolled_size(kernel, &result, diags);
}
