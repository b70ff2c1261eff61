/* A real code base to step through: the library itself, reading a small file. */
#include <unspool/symbolize.h>
#include <unspool/unwind.h>

static bool count_rule(void *count, const unspool_rule *rule)
{
    (void)rule;
    return ++*(int *)count % 4 != 0;
}

static size_t walk_from(unspool_module *module, uint64_t pc)
{
    static uint64_t stack[8];
    unspool_frame frames[4];
    unspool_space *space = unspool_space_new(NULL);
    unspool_walker *walker =
        unspool_walker_new(&(unspool_walker_options){sizeof(unspool_walker_options), 2}, NULL);
    unspool_space_map(
        space, &(unspool_mapping){sizeof(unspool_mapping), 0, 1 << 20, 0, module, NULL}, NULL);
    unspool_registers registers = {1 << UNSPOOL_X86_64_RIP | 1 << UNSPOOL_X86_64_RSP,
                                   {[UNSPOOL_X86_64_RIP] = pc}};
    stack[0] = pc + 1;
    unspool_snapshot snapshot = {sizeof snapshot, UNSPOOL_ARCH_X86_64,       space, &registers,
                                 stack,           .stack_size = sizeof stack};
    size_t count = unspool_walk(walker, &snapshot, frames, 4, NULL);
    unspool_walker_free(walker);
    unspool_space_free(space);
    return count;
}

int run_parsers(const char *path)
{
    unspool_module *module = unspool_module_open(path, NULL, NULL);
    unspool_section text, stubs;
    if (!module || !unspool_module_section(module, ".text", &text) ||
        !unspool_module_section(module, ".plt", &stubs))
        return 1;
    int rule_count = 0;
    unspool_rules_each(module, count_rule, &rule_count);
    unspool_rule_at(module, stubs.link_address + 22, count_rule, &rule_count);

    unspool_symbolizer *symbolizer = unspool_symbolizer_new(module, NULL, NULL);
    unspool_source_frame frames[4];
    unspool_source_info info;
    unspool_symbolize(symbolizer, text.link_address + 16,
                      UNSPOOL_WANT_SYMBOL | UNSPOOL_WANT_LINES | UNSPOOL_WANT_FUNCTIONS, frames, 4,
                      &info);
    bool is_right = info.frame_count && frames[0].line && walk_from(module, text.link_address);
    unspool_symbolizer_free(symbolizer);
    unspool_module_close(module);
    return !is_right;
}
