#include "unwind/analysis/dead_ends.h"

/* A stripped binary still names what it imports. */
static bool is_known_not_to_return(const struct path_search *search, uint64_t callee)
{
    static const char *const names[] = {
        "abort",
        "exit",
        "_exit",
        "_Exit",
        "longjmp",
        "siglongjmp",
        "pthread_exit",
        "__assert2",
        "__assert_fail",
        "__chk_fail",
        "__longjmp_chk",
        "__stack_chk_fail",
        "__cxa_end_cleanup",
        "__cxa_rethrow",
        "__cxa_throw",
        "_Unwind_Resume",
        "_ZSt9terminatev",
    };
    const struct symbol *symbol = callee ? us_function_at(search, callee) : NULL;
    if (!symbol)
        return false;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        size_t length = strlen(names[i]);
        if (strncmp(symbol->name, names[i], length) == 0 &&
            (!symbol->name[length] || symbol->name[length] == '@'))
            return true;
    }
    return false;
}

bool us_call_may_return(const struct path_search *search, uint64_t callee, uint64_t return_address)
{
    const struct arch *arch = search->arch;
    if (us_is_past_function(search, return_address) ||
        (arch->begins_literal_pool &&
         arch->begins_literal_pool(search->module->binary, return_address)))
        return false;
    /* Within a function, what follows is most likely another of its blocks, with the same frame. */
    return search->function_end || !is_known_not_to_return(search, callee) ||
           us_function_at(search, return_address);
}

bool us_call_must_return(const struct path_search *search, uint64_t return_address)
{
    enum {
        DIRECT_CALL_SIZE = 5,
        MOST_IN_HELPER = 400, /* Instructions. */
    };
    const struct arch *arch = search->arch;
    if (arch_has_link_register(arch))
        return false;
    uint64_t call = return_address - DIRECT_CALL_SIZE;
    struct cursor code = code_at(search, call);
    struct instruction next = {0};
    arch->decode(&code, call, &next);
    if (code.failed || next.flow != FLOW_CALL || !next.target)
        return false;

    uint64_t helper = next.target;
    code = code_at(search, helper);
    size_t left = cursor_left(&code);
    for (int i = 0; i < MOST_IN_HELPER; i++) {
        uint64_t address = helper + (left - cursor_left(&code));
        next = (struct instruction){0};
        arch->decode(&code, address, &next);
        if (next.flow == FLOW_RETURN)
            return !code.failed && !next.pops;
        bool is_loop = next.flow == FLOW_BRANCH && helper <= next.target && next.target <= address;
        if (code.failed || (next.flow != FLOW_NEXT && !is_loop) ||
            changed_registers(&next) >> arch->sp & 1)
            return false;
    }
    return false;
}
