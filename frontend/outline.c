// What a kernel's head says before it is checked.
#include "frontend/ast.h"

static int parameter_named(const KernelSyntax *kernel, const Expr *expr) {
    int number = 0;
    for (const Declaration *p = kernel->parameters; p && expr->kind == EXPR_NAME; p = p->next) {
        if (p->symbol == expr->symbol) return number;
        number++;
    }
    return -1;
}

static ArgumentOutline outline_argument(const KernelSyntax *kernel, const Declaration *argument) {
    const Expr *type = argument->type;
    ArgumentOutline outline = {.name = argument->symbol->text,
                               .is_tensor = type->kind == EXPR_INDEX,
                               .is_optional = argument->condition != NULL,
                               .mode = argument->mode};
    outline.type_parameter = parameter_named(kernel, outline.is_tensor ? type->left : type);
    for (int axis = 0; axis < MAX_RANK; axis++) outline.size_parameter[axis] = -1;
    for (const Expr *size = outline.is_tensor ? type->right : NULL; size && outline.rank < MAX_RANK;
         size = size->next) {
        if (size->kind == EXPR_NAME) outline.size_name[outline.rank] = size->symbol->text;
        outline.size_parameter[outline.rank++] = parameter_named(kernel, size);
    }
    return outline;
}

void outline_kernel(Arena *arena, KernelSyntax *kernel, const Declaration *more_arguments) {
    KernelOutline *outline = &kernel->outline;
    *outline = (KernelOutline){.name = kernel->symbol->text};
    for (const Declaration *p = kernel->parameters; p; p = p->next) {
        ParameterOutline parameter = {.name = p->symbol->text};
        for (const Expr *choice = p->is_set ? p->values : NULL; choice; choice = choice->next) {
            const char *text = choice->span.source->text + choice->span.offset;
            PUSH(arena, parameter.choices, arena_strndup(arena, text, (size_t)choice->span.length));
        }
        PUSH(arena, outline->parameters, parameter);
    }
    for (const Declaration *argument = kernel->arguments; argument; argument = argument->next)
        PUSH(arena, outline->arguments, outline_argument(kernel, argument));
    for (const Declaration *argument = more_arguments; argument; argument = argument->next)
        PUSH(arena, outline->arguments, outline_argument(kernel, argument));
}
