#include "passes/memory/versions.h"

#include "ir/groups.h"
#include "ir/tensor_maps.h"
#include "passes/cost_model.h"
#include "passes/occupancy.h"
#include "support/basics.h"

#include <math.h>

// With `reserved`, the buffers are in use for the whole of each iteration.
static void set_versions(const Staging *s, int count, bool reserved) {
    FOR_EACH_OP (store, &s->stores) {
        op_memory(store)->versions = count;
        op_memory(store)->pipeline = reserved || count > 1 ? op_pipeline(s->loop) : 0;
    }
}

// Returns whether they fit.
static bool place_versions(const Staging *s, int count, bool reserved) {
    set_versions(s, count, reserved);
    return place_buffers_near(s->kernel, s->usages, s->loop);
}

// Waves on a SIMD, as far as more of them help.
static double useful_waves(const Staging *s, int count, bool reserved) {
    const Kernel *kernel = s->kernel;
    place_versions(s, count, reserved);
    double resident =
        (double)workgroups_of(kernel) * kernel->threads / LANES / processor_simds(kernel->target);
    return fmin(resident, costs_of(kernel->target->family)->useful_waves);
}

// Storing at the top of the iteration keeps the buffers in use for all of it.
static bool fits_all_iteration(const Staging *s) {
    if (place_versions(s, 1, true)) return true;
    set_versions(s, 1, false);
    return false;
}

// If the compiler takes no more registers than the values need. 0 if the buffers do not fit.
static int most_workgroups(const Staging *s, int count) {
    const Kernel *kernel = s->kernel;
    place_versions(s, count, false);
    if (kernel->lds_bytes + BATCH_RING_BYTES > kernel->target->lds_bytes) return 0;
    int registers = kernel->estimated_registers - costs_of(kernel->target->family)->saved_registers;
    return resident_workgroups(kernel->target, kernel->threads / LANES, registers,
                               kernel->lds_bytes);
}

// A version stays in use for longer where a lone product runs on into the next iteration, and where
// several groups drift apart. They get one more if that costs no workgroup. For a lone product, a
// third is also worth all workgroups but two. Returns the new count.
static int add_spare_version(const Staging *s, int count) {
    bool is_lone = s->group_products == 1, drifts = s->kernel->threads > GROUP_WAVES * LANES;
    if (!s->copies || !s->group_products || !(is_lone || drifts) || count >= MOST_BULK_VERSIONS)
        return count;
    int kept = max_int(most_workgroups(s, count), 1);
    if (is_lone && count == 2) kept = min_int(kept, 2);
    if (most_workgroups(s, count + 1) >= kept) count++;
    set_versions(s, count, false);
    return count;
}

Versions choose_versions(const Staging *s) {
    // Without copies a load has one iteration at any depth. A second version only saves a barrier,
    // which is not worth fewer waves, and a third saves nothing.
    if (!s->copies && useful_waves(s, 2, false) < useful_waves(s, 1, false))
        return (Versions){1, .in_place = useful_waves(s, 1, true) < useful_waves(s, 1, false) ||
                                         !fits_all_iteration(s)};
    Versions versions = {.count = min_int(op_stages(s->loop), s->copies ? MAX_VERSIONS : 2)};
    for (; !place_versions(s, versions.count, false) && versions.count > 1; versions.count--)
        if (!versions.needed_bytes && s->copies) versions.needed_bytes = s->kernel->lds_bytes;
    versions.in_place = versions.count == 1 && !fits_all_iteration(s);
    if (!versions.needed_bytes) versions.count = add_spare_version(s, versions.count);
    return versions;
}

void note_lowered_depth(const Staging *s, Versions versions, Diagnostics *diags) {
    diag_note(diags, s->loop->span,
              "pipeline(%d) needs %d bytes of LDS, and there are %d; the depth is lowered to %d%s",
              op_stages(s->loop), versions.needed_bytes, s->kernel->target->lds_bytes,
              versions.count, versions.count == 1 ? ", with loads ahead in registers only" : "");
    const Op *largest = NULL;
    FOR_EACH_OP (store, &s->stores) {
        if (!largest || type_elements(access_type(store)) > type_elements(access_type(largest)))
            largest = store;
    }
    if (!largest) return;
    diag_help(diags, "pipeline(%d) fits; for more, shrink the largest buffer, '%s', of type %s",
              versions.count, op_memory(largest)->name,
              type_string(s->kernel->arena, op_memory(largest)->type));
}
