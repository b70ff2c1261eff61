/*
 * C++ and Rust names, through libiberty's callback interfaces. libiberty bounds its own recursion,
 * and refuses C++ names of over 1,024 bytes. The bounds on size and time are ours: back-references
 * let a short name stand for a tree of exponential size.
 */
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1 /* Or libiberty.h declares its own. */
#include <demangle.h>

#include "cli.h"

enum {
    LONGEST_CPP_NAME = DEMANGLE_RECURSION_LIMIT / 2,
    LONGEST_VERSIONED_NAME = 4096,
    MOST_TREE_NODES = 1 << 15,
    /* Each at most doubles the tree. */
    HARMLESS_BACK_REFERENCES = 8,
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
    memcpy(output->at, text, size);
    output->at += size;
    output->room -= size;
}

static bool run_demangler(demangler_fn *demangler, const char *name, int options,
                          const char *suffix, char *out, size_t capacity)
{
    struct output output;
    output.at = out;
    output.room = capacity;
    if (setjmp(output.on_overflow))
        return false;
    if (!demangler(name, options, append, &output) || output.at == out)
        return false;
    append(suffix, strlen(suffix), &output);
    *output.at = '\0';
    return true;
}

struct tree {
    const struct demangle_component *nodes;
    size_t capacity;
    size_t visited;
};

static void visit(struct tree *tree, const struct demangle_component *node)
{
    bool is_node = (uintptr_t)node - (uintptr_t)tree->nodes < tree->capacity * sizeof *node;
    if (!is_node || ++tree->visited > MOST_TREE_NODES)
        return;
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

/* At least as many as there are: each is "S_", or "S", digits or capitals, and "_". */
static size_t count_back_references(const char *name)
{
    size_t count = 0;
    for (const char *at = strchr(name, 'S'); at; at = strchr(at + 1, 'S'))
        count += at[1] < 'a';
    return count;
}

/* libiberty searches a pack expansion's whole tree without printing, where append() cannot act. */
static bool is_quick_to_print(const char *name, size_t size, int options)
{
    if (!may_expand_a_pack(name) || count_back_references(name) <= HARMLESS_BACK_REFERENCES)
        return true;
    void *memory = NULL;
    const struct demangle_component *root = cplus_demangle_v3_components(name, options, &memory);
    if (!root)
        return false;
    struct tree tree = {.nodes = memory, .capacity = 2 * size};
    visit(&tree, root);
    free(memory);
    return tree.visited <= MOST_TREE_NODES;
}

static bool has_prefix(const char *name, const char *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

static bool demangle(const char *name, int options, char *out, size_t capacity)
{
    if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R' && !has_prefix(name, "_GLOBAL_")))
        return unspool_demangle_builtin(NULL, name, out, capacity);

    /* "@@GLIBCXX_3.4" and "@plt" are no part of the mangling. */
    size_t size = strcspn(name, "@");
    const char *suffix = name + size;
    char bare_name[LONGEST_VERSIONED_NAME];
    if (*suffix) {
        if (size >= sizeof bare_name)
            return false;
        memcpy(bare_name, name, size);
        bare_name[size] = '\0';
        name = bare_name;
    }

    /* Rust's legacy names are valid C++ too, ending in a 17-byte part that is "h" and a hash. */
    bool may_be_rust = name[1] == 'R' || strstr(name, "17h");
    if (may_be_rust && run_demangler(rust_demangle_callback, name, options, suffix, out, capacity))
        return true;
    return size <= LONGEST_CPP_NAME && is_quick_to_print(name, size, options) &&
           run_demangler(cplus_demangle_v3_callback, name, options, suffix, out, capacity);
}

bool demangle_for_profile(void *context, const char *name, char *out, size_t capacity)
{
    (void)context;
    return demangle(name, DMGL_NO_OPTS, out, capacity);
}

bool demangle_in_full(void *context, const char *name, char *out, size_t capacity)
{
    (void)context;
    return demangle(name, DMGL_PARAMS | DMGL_ANSI, out, capacity);
}
