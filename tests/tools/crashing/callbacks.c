/* The program's callbacks and generated code, which may fail inside the handler. */
#include <stdlib.h>

#include "crashing.h"

/* NOLINTBEGIN(readability-non-const-parameter): the callbacks' types are fixed. */
static bool fault_in_demangler(void *context, const char *name, char *out, size_t capacity)
{
    (void)context, (void)name, (void)out, (void)capacity;
    fault();
    return false;
}

static bool stay_in_demangler(void *context, const char *name, char *out, size_t capacity)
{
    (void)context, (void)name, (void)out, (void)capacity;
    stay();
}
/* NOLINTEND(readability-non-const-parameter) */

FRAME void naming_crashes(void)
{
    options.demangle = fault_in_demangler;
    install();
    fault();
}

FRAME void naming_hangs(void)
{
    options.demangle = stay_in_demangler;
    install();
    fault();
}

static bool fail_in_walk(void *context, uint64_t offset, unspool_code_rule *rule)
{
    (void)context, (void)offset, (void)rule;
    if (option("hangs"))
        stay();
    if (option("aborts"))
        abort();
    fault();
    return false;
}

/* Registers the start of fault() as generated code. */
static void register_fault(unspool_code code)
{
    code.size = sizeof code;
    code.start = (uintptr_t)fault & ~(uintptr_t)1;
    code.end = code.start + 16;
    check(unspool_self_open(NULL, NULL) && unspool_self_add_code(&code, NULL));
}

FRAME void walk_fails(void)
{
    install();
    register_fault((unspool_code){.find_rule = fail_in_walk});
    fault();
}

FRAME void generated(void)
{
    install();
    register_fault((unspool_code){.name = "made\nlate"});
    fault();
}

const struct scene callback_scenes[] = {
    SCENE(naming_crashes), SCENE(naming_hangs), SCENE(walk_fails), SCENE(generated), {0},
};
