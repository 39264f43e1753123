// Congruence classes: which operations may compute the same expression, somewhere in a kernel.
//
// A pass that changes rounding must treat a whole class alike, or one expression gets two values.
// So classes err on the large side. Positions and shapes are ignored, all scalars are one class,
// and a selection, a merge or a memory is congruent with whatever it may hold.
#ifndef TILEC_IR_CONGRUENCE_H
#define TILEC_IR_CONGRUENCE_H

#include "ir/analysis/order.h"

typedef struct {
    Order order;
    int count;    // class numbers are below this
    int *classes; // by id
} Congruence;

Congruence congruence_of(const Kernel *kernel);

static inline int class_of(const Congruence *congruence, const Op *op) {
    return congruence->classes[op->id];
}

// Does `user` pass a mark on to this operand? `marked` says whether it has one itself.
typedef bool MarkRule(const Op *user, const Op *operand, bool marked);
// Marks classes of floats, from users to operands, until nothing changes.
bool *mark_classes(Arena *arena, const Congruence *congruence, MarkRule *rule);
// By class: a change in the last place can become a large one.
bool *find_magnified(Arena *arena, const Congruence *congruence);

#endif
