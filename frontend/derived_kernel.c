// `kernel name = base<...>;`: another kernel, with other defaults for its parameters.
#include "frontend/ast.h"
#include "frontend/suggest.h"

static const KernelSyntax *find_base(Diagnostics *diags, const Expr *name,
                                     const KernelSyntax *const *known, int count) {
    const KernelSyntax *found = NULL;
    Suggestion suggestion = {.wanted = name->symbol->text};
    for (int i = 0; i < count; i++) {
        suggestion_consider(&suggestion, known[i]->symbol->text);
        if (known[i]->symbol != name->symbol) continue;
        if (found) {
            diag_error(diags, name->span, "two kernels are called '%s'", name->symbol->text);
            diag_note(diags, found->span, "one is here");
            diag_note(diags, known[i]->span, "the other is here");
            return NULL;
        }
        found = known[i];
    }
    if (found) return found;
    diag_error(diags, name->span, "no kernel above or in an import is called '%s'",
               name->symbol->text);
    suggestion_offer(&suggestion, diags);
    return NULL;
}

static bool replace_parameter(Diagnostics *diags, const KernelSyntax *base, Declaration *parameters,
                              const Declaration *replacement) {
    Suggestion suggestion = {.wanted = replacement->symbol->text};
    for (Declaration *p = parameters; p; p = p->next) {
        suggestion_consider(&suggestion, p->symbol->text);
        if (p->symbol != replacement->symbol) continue;
        p->span = replacement->span;
        p->values = replacement->values;
        p->is_set = replacement->is_set;
        return true;
    }
    diag_error(diags, replacement->span, "kernel '%s' has no parameter '%s'", base->symbol->text,
               replacement->symbol->text);
    suggestion_offer(&suggestion, diags);
    return false;
}

bool derive_kernel(Arena *arena, Diagnostics *diags, KernelSyntax *kernel,
                   const KernelSyntax *const *known, int count) {
    const KernelSyntax *base = find_base(diags, kernel->base, known, count);
    if (!base) return false;
    Declaration *parameters = NULL, **end = &parameters;
    for (const Declaration *p = base->parameters; p; p = p->next, end = &(*end)->next)
        *end = arena_copy(arena, p, sizeof *p);
    for (const Declaration *p = kernel->parameters; p; p = p->next)
        if (!replace_parameter(diags, base, parameters, p)) return false;
    kernel->parameters = parameters;
    kernel->arguments = base->arguments;
    kernel->clauses = base->clauses;
    kernel->body = base->body;
    return true;
}
