// The chips, as data. Passes read these properties and never a name.
#ifndef TILEC_IR_TARGET_H
#define TILEC_IR_TARGET_H

#include "ir/ir.h"

typedef struct Family Family;

struct Target {
    const char *name;
    const char *example; // a product that has the chip
    const Family *family;
    int compute_units;
    double gigahertz;
    int lds_bytes;          // of one workgroup
    int registers_per_simd; // vector registers, handed out in granules
    int register_granule;
};

int target_count(void);
const Target *target_at(int index);
// Ignores case and a suffix such as ":xnack-". NULL if there is no such chip.
const Target *target_named(const char *name);
// How many waves each SIMD has to run, as far as LDS limits them.
double target_resident_waves(int waves, int lds_bytes);
// With fewer, they cannot hide each other's waits.
enum { ENOUGH_RESIDENT_WAVES = 4 };
// "RDNA 3"
const char *target_family_name(const Target *target);

#endif
