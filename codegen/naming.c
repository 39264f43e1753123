// Finds a name for each value: the one that it was given, or else its role (k_offset, n_end), what
// it computes (max_s, lane_shr3), or what it goes into (acc_product).
#include "codegen/emitter.h"
#include "ir/rewrite.h"

#include <string.h>

enum { LONGEST_DESCRIPTION = 28 };

static const char *const transfer_roles[] = {"_data",      "_offset", "_mask", "_base",
                                             "_in_bounds", "_offset", "_mask"};
static const char *const bound_roles[] = {"_begin", "_end", "_step"};
static const char next[] = "_next";
static const char *const words[OP_COUNT] = {
    [OP_ADD] = "plus",   [OP_SUB] = "minus",       [OP_MUL] = "times",
    [OP_FMA] = "scaled", [OP_SELECT] = "selected", [OP_FROM_LANE] = "gathered",
};

// The named value or the memory that it was first made from.
static const char *origin(const Op *op) {
    while (!op->name && !op_memory(op) && op->arg_count)
        op = op->args[op->code == OP_SELECT || (op->arg_count > 1 && constant_of(op->args[0]))];
    return op->name ? op->name : op_memory(op) ? op_memory(op)->name : opcode_name(op->code);
}

static Role role_in(Emitter *e, const Op *user, int i) {
    Role outer = user->name ? (Role){user->name, "", true} : e->spellings[user->id].role;
    if (user->code == OP_BULK_COPY)
        return (Role){e->buffers[op_memory(user)->number], i ? "_source" : "_offset", false};
    if (user->code == OP_MATRIX)
        return (Role){e->buffers[op_memory(user)->number], i ? "_step" : "_offset", false};
    if (is_buffer_access(user) && (user->code != OP_COPY || i >= COPY_OFFSETS))
        return (Role){e->buffers[op_memory(user)->number], transfer_roles[i], false};
    if (op_memory(user)) return (Role){op_memory(user)->name, transfer_roles[i], false};
    if (user->code == OP_FOR) return (Role){name_for(e, user), bound_roles[i], false};
    if (user->code == OP_CARRIED || op_has(user, TRAIT_TERMINATOR)) {
        const Op *merge = user->code == OP_CARRIED ? user : flow_target(&e->order, user, i);
        bool first = merge == user || user == presets_of(place_of(&e->order, user)->parent);
        return (Role){merge->name ? merge->name : "merged", first ? "" : next, false};
    }
    if (!outer.owner) return (Role){user->code == OP_IF ? "branch" : "print", "", true};
    if (user->code == OP_AWAIT) return (Role){outer.owner, "_running", false};
    if (user->code == OP_GROUP_MMA && i == 2) return (Role){outer.owner, "_addend", false};
    if (user->code == OP_GROUP_MMA && user->args[i]->code == OP_MATRIX)
        return (Role){origin(user->args[i]), "_matrix", false};
    if ((user->code == OP_MMA || user->code == OP_GROUP_MMA) && i < 2)
        return (Role){origin(user->args[i]), "_fragment", false};
    if (user->code == OP_MMA) return (Role){outer.owner, "_addend", user->args[i]->code == OP_MMA};
    if (user->code == OP_SELECT && i == 0 && strstr(outer.suffix, "_offset"))
        return (Role){outer.owner, "_mask", false};
    // An instruction holds each register's constant, so the rest of an offset is still the offset.
    bool adds_table = user->code == OP_ADD && user->args[1]->code == OP_TABLE;
    return (Role){outer.owner, outer.suffix,
                  outer.partial || !(adds_table || user->code == OP_BROADCAST)};
}

// The first use decides, but a whole role wins over a part in one.
void note_role(Emitter *e, const Op *user, int operand) {
    Role role = role_in(e, user, operand), *known = &e->spellings[user->args[operand]->id].role;
    if (!known->owner || known->partial || !role.partial) *known = role;
}

// NULL if a part is missing, or the whole would be long or start with a digit.
static const char *joined(Emitter *e, const char *x, const char *y) {
    bool fits = x && y && *x > '9' && strlen(x) + strlen(y) < LONGEST_DESCRIPTION;
    return fits ? arena_printf(e->arena, "%s%s%s", x, *y > '9' ? "_" : "", y) : NULL;
}

// What it computes, or NULL if that takes more than a few words.
static const char *described(Emitter *e, const Op *op) {
    const Spelling *s = &e->spellings[op->id];
    if (op->name || s->stem) return op->name ? op->name : strstr(s->stem, "_term") ? NULL : s->stem;
    if (op->code == OP_STRIDE) return definition_at(e, op, "");
    if (op->code == OP_CONST && !elem_is_float(op->type.elem) && op_constant(op).i >= 0)
        return arena_printf(e->arena, "%lld", (long long)op_constant(op).i);
    if (op->code == OP_READ) return joined(e, op_memory(op)->name, "tile");
    if (op->code == OP_REPACK && op->type.elem == ELEM_U32) return joined(e, origin(op), "packed");
    if (!op->arg_count || op->code == OP_MMA || op_has(op, TRAIT_EFFECT)) return NULL;
    Opcode code = op->code == OP_COMBINE ? op_combiner(op) : op->code;
    const char *x = described(e, op->args[code == OP_SELECT]),
               *word = words[code] ? words[code] : opcode_name(code);
    if (op->code == OP_COMBINE || (op->arg_count == 2 && op->args[1]->code == OP_SHUFFLE))
        return joined(e, code == OP_ADD ? "sum" : code == OP_OR ? "any" : word, origin(op));
    if (code == OP_CONVERT && !s->inlined) return joined(e, x, elem_name(op->type.elem));
    if (code == OP_CONVERT || code == OP_UNIFORM || !op_has(op, TRAIT_ELEMENTWISE)) return x;
    if (op->arg_count != 2) return joined(e, word, x);
    const char *y = described(e, op->args[1]);
    return code == OP_MUL && !y ? joined(e, "scaled", x) : joined(e, joined(e, x, word), y);
}

const char *name_for(Emitter *e, const Op *op) {
    Spelling *s = &e->spellings[op->id];
    if (s->stem) return s->stem;
    Role role = s->role.owner ? s->role : (Role){"unused", "", true};
    const char *name = op->name ? op->name : op->code == OP_FOR ? "i" : NULL;
    bool updates = role.suffix == next && name && strcmp(name, role.owner) == 0;
    if (!role.partial && (!name || (updates && !op_has(op, TRAIT_MERGE))))
        name = arena_printf(e->arena, "%s%s", role.owner, role.suffix);
    if (!name && (op->code == OP_MMA || op->code == OP_AWAIT))
        name = arena_printf(e->arena, "%s_product", role.owner);
    if (!name) name = described(e, op);
    if (!name || *name <= '9') name = arena_printf(e->arena, "%s%s_term", role.owner, role.suffix);
    for (int i = 0; op->type.rank && i < e->kernel->arguments.count; i++)
        if (strcmp(name, e->arguments[i]) == 0) name = arena_printf(e->arena, "%s_tile", name);
    return s->stem = name;
}

const char *name_variable(Emitter *e, const Op *op) {
    return e->spellings[op->id].name = names_claim(&e->names, name_for(e, op));
}
