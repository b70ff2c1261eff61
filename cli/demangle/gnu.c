/* C++ and Rust names, through libiberty's callback interfaces. */
#include <setjmp.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1 /* Or libiberty.h declares its own. */
#include <demangle.h>

#include "demanglers.h"

enum {
    /* libiberty refuses a longer name unless it is told that the stack is large enough. */
    LONGEST_ORDINARY_NAME = DEMANGLE_RECURSION_LIMIT / 2,
    MOST_TREE_NODES = 1 << 15,
    MOST_SAVED_TEMPLATES_PER_BYTE = 64,
    /* Each of these at most doubles the work. */
    HARMLESS_BACK_REFERENCES = 8,
    HARMLESS_SECOND_READINGS = 6,
};

struct output {
    char *at;
    size_t room;
    jmp_buf on_overflow;
};

typedef int demangler_fn(const char *name, int options, demangle_callbackref callback,
                         void *opaque);

/* The callback has no way to say "stop", so it jumps. */
static void append(const char *text, size_t size, void *opaque)
{
    struct output *output = opaque;
    if (size >= output->room)
        longjmp(output->on_overflow, 1);
    if (size) /* The text of an empty Rust identifier is NULL. */
        memcpy(output->at, text, size);
    output->at += size;
    output->room -= size;
}

static bool run_demangler(demangler_fn *demangler, const struct demangling *job, int options)
{
    struct output output;
    output.at = job->out;
    output.room = job->capacity;
    if (setjmp(output.on_overflow))
        return false;
    if (!demangler(job->name, options, append, &output) || output.at == job->out)
        return false;
    *output.at = '\0';
    return true;
}

struct tree {
    const struct demangle_component *nodes;
    size_t capacity;
    size_t visited;
    uint64_t templates, references; /* The latter only to a template's parameter. */
};

static void visit(struct tree *tree, const struct demangle_component *node)
{
    bool is_node = (uintptr_t)node - (uintptr_t)tree->nodes < tree->capacity * sizeof *node;
    if (!is_node || ++tree->visited > MOST_TREE_NODES)
        return;
    tree->templates += node->type == DEMANGLE_COMPONENT_TEMPLATE;
    if (node->type == DEMANGLE_COMPONENT_REFERENCE ||
        node->type == DEMANGLE_COMPONENT_RVALUE_REFERENCE)
        tree->references += node->u.s_binary.left->type == DEMANGLE_COMPONENT_TEMPLATE_PARAM;
    switch (node->type) {
    case DEMANGLE_COMPONENT_NAME:
    case DEMANGLE_COMPONENT_OPERATOR:
    case DEMANGLE_COMPONENT_BUILTIN_TYPE:
    case DEMANGLE_COMPONENT_SUB_STD:
    case DEMANGLE_COMPONENT_CHARACTER:
    case DEMANGLE_COMPONENT_NUMBER:
    case DEMANGLE_COMPONENT_TEMPLATE_PARAM:
    case DEMANGLE_COMPONENT_FUNCTION_PARAM:
    case DEMANGLE_COMPONENT_UNNAMED_TYPE:
    case DEMANGLE_COMPONENT_FIXED_TYPE:
        break;
    case DEMANGLE_COMPONENT_LAMBDA:
    case DEMANGLE_COMPONENT_DEFAULT_ARG:
        visit(tree, node->u.s_unary_num.sub);
        break;
    case DEMANGLE_COMPONENT_CTOR:
        visit(tree, node->u.s_ctor.name);
        break;
    case DEMANGLE_COMPONENT_DTOR:
        visit(tree, node->u.s_dtor.name);
        break;
    case DEMANGLE_COMPONENT_EXTENDED_OPERATOR:
        visit(tree, node->u.s_extended_operator.name);
        break;
    default:
        visit(tree, node->u.s_binary.left);
        visit(tree, node->u.s_binary.right);
    }
}

static bool may_expand_a_pack(const char *name)
{
    return strstr(name, "Dp") || strstr(name, "sp") || strstr(name, "sZ");
}

/* An upper bound. A back-reference is "S_", or "S", digits or capitals, and "_". */
static size_t count_back_references(const char *name)
{
    size_t count = 0;
    for (const char *at = strchr(name, 'S'); at; at = strchr(at + 1, 'S'))
        count += at[1] < 'a';
    return count;
}

/*
 * In the type of a conversion ("cv"), libiberty reads the arguments of a template's parameter
 * ("T_I") twice, and so it does at each level of their nesting.
 */
static bool is_quick_to_parse(const char *name)
{
    size_t count = 0;
    for (const char *at = name; (at = strchr(at, 'T'));) {
        while (*++at >= '0' && *at <= '9')
            continue;
        count += at[0] == '_' && at[1] == 'I';
    }
    return count <= HARMLESS_SECOND_READINGS || !strstr(name, "cv");
}

/*
 * libiberty searches a pack expansion's whole tree without printing, where append() cannot stop it.
 * It also keeps a copy of each template for each reference to a parameter, on the stack.
 */
static bool is_safe_to_print(const struct demangling *job, int options)
{
    bool is_long = job->size > LONGEST_ORDINARY_NAME;
    if (!is_long && (count_back_references(job->name) <= HARMLESS_BACK_REFERENCES ||
                     !may_expand_a_pack(job->name)))
        return true;
    void *memory = NULL;
    const struct demangle_component *root =
        cplus_demangle_v3_components(job->name, options, &memory);
    if (!root)
        return false;
    struct tree tree = {.nodes = memory, .capacity = 2 * job->size};
    visit(&tree, root);
    free(memory);
    return tree.visited <= MOST_TREE_NODES &&
           (!is_long ||
            tree.templates * tree.references <= job->size * MOST_SAVED_TEMPLATES_PER_BYTE);
}

static int options_of(const struct demangling *job)
{
    return job->wants_parameters ? DMGL_PARAMS | DMGL_ANSI : DMGL_NO_OPTS;
}

bool demangle_rust(const struct demangling *job)
{
    return run_demangler(rust_demangle_callback, job, options_of(job));
}

bool demangle_cpp_with_gnu(const struct demangling *job)
{
    int options = options_of(job) | (job->size > LONGEST_ORDINARY_NAME ? DMGL_NO_RECURSE_LIMIT : 0);
    return is_quick_to_parse(job->name) && is_safe_to_print(job, options) &&
           run_demangler(cplus_demangle_v3_callback, job, options);
}
