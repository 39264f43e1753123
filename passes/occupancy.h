// How many workgroups a processor holds at a time, and what it costs where they are few.
#ifndef TILEC_PASSES_OCCUPANCY_H
#define TILEC_PASSES_OCCUPANCY_H

#include "ir/ir.h"

// At least 1. `registers` is as estimated.
int resident_workgroups(const Target *target, int waves, int registers, int lds_bytes);
// Of a kernel that has layouts, with the buffers that it has so far.
int workgroups_of(const Kernel *kernel);
// The most that a thread may have, for that many workgroups to share a processor.
int registers_for(const Target *target, int waves, int workgroups);

// A factor on the cycles, where too few waves and workgroups hide each other's waits.
double stalls(const Target *target, int waves, int workgroups);

#endif
