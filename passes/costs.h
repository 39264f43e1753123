// Rough costs for choosing between layouts, in cycles of one SIMD for one wave's share.
#ifndef TILEC_PASSES_COSTS_H
#define TILEC_PASSES_COSTS_H

#include "ir/analysis/order.h"
#include "passes/cost_model.h"

// The tile axis along which a tensor access is contiguous, or NO_AXIS.
int contiguous_axis(const Op *access);
// How many elements along `axis` one instruction can move for each lane.
int vector_length(Type tile, int axis);
// Does a tensor access address its tile from the corner, and not each vector by itself?
bool uses_window(const Kernel *kernel, const Op *access);
bool needs_alignment(const Kernel *kernel, const Op *access);
// How many elements an access to a tensor moves at a time.
int tensor_vector_length(const Kernel *kernel, const Op *access);

// The same for a read from LDS, which may be an ldmatrix.
int read_length(const Family *family, Type tile, int axis);

double global_cost(const Family *family, Type tile, int contiguous, bool repeated);
// Of reading or writing a buffer whose innermost axis is `inner`.
double lds_cost(const Family *family, Type tile, int inner);
double lds_read_cost(const Family *family, Type tile, int inner);
// Of taking a tile through LDS, without the barrier.
double staging_cost(const Family *family, Type from, const Layout *to);
// For each element.
double arithmetic_cost(const Family *family, const Op *op);

// A factor on the cycles, where copies run fewer than two iterations ahead. It is 1 until the
// kernel has its buffers.
double cost_of_depth(const Kernel *kernel);

// How good a choice of tiles is, once the kernel has layouts.
typedef struct {
    int missing_words;
    double cycles; // for a unit of work
} TileCost;

// Of the products in one workgroup, with each loop taken as a fixed number of iterations.
double multiply_adds(const Kernel *kernel);
TileCost tile_cost(const Kernel *kernel);
// By enough to be worth a change.
bool tile_cost_is_less(const Target *target, TileCost a, TileCost b);

typedef struct {
    const Op *tile; // or NULL
    int registers;
} HeldTile;

enum { LARGEST_TILES = 3 };

typedef struct {
    double alu, lds, global, waiting;
    double across_lanes; // the part of `alu` that combines the values of lanes
} Cycles;

typedef struct {
    Cycles each_wave;
    double cycles;     // of all waves together
    double work;       // as Kernel.estimated_work
    double iterations; // of all loops
    int registers, lds_bytes;
    int least_lds_bytes; // if buffers take turns
    int ahead_registers; // those of `registers` that only loads for a later iteration take
    bool shares_buffers; // they fit only if each is stored as late as it can be
    HeldTile largest[LARGEST_TILES]; // where the most registers are in use, in order
} Estimate;

// Of a kernel that has layouts. It does not depend on any pipeline's depth.
Estimate estimate_kernel(const Kernel *kernel);
// What Estimate.cycles would be in that mode of the chip.
double estimated_cycles(const Target *target, int waves, const Estimate *estimate);
// The same where it is known how often each operation runs, and each loop's body. `runs` is by id.
Estimate estimate_with_runs(const Kernel *kernel, const double *runs);

#endif
