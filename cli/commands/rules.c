#include <inttypes.h>

#include <unspool/unwind.h>

#include "cli.h"

static bool print_rule(void *context, const unspool_rule *rule)
{
    bool *has_printed = context;
    *has_printed = true;
    return printf("0x%" PRIx64 "-0x%" PRIx64 "  %s  %s\n", rule->start, rule->end,
                  unspool_method_name(rule->source), rule->text) > 0;
}

static int print_rules(unspool_module *module, const char *path, char **addresses,
                       const struct shared_options *shared)
{
    bool has_printed = false;
    if (!*addresses)
        unspool_rules_each(module, print_rule, &has_printed);
    if (!*addresses && !has_printed)
        warn_user(shared, "%s: no unwind table that can be read was found for it", path);
    for (uint64_t address; *addresses && parse_address(*addresses, &address); addresses++) {
        if (!unspool_rule_at(module, address, print_rule, &has_printed))
            printf("0x%" PRIx64 "  no rule\n", address);
    }
    return finish_stdout();
}

static int run(int argc, char **argv)
{
    static const struct option long_options[] = {SHARED_LONG_OPTIONS, ARCH_LONG_OPTION, {0}};
    struct shared_options shared = {0};
    next_option(&rules_command, argc, argv, ":h", long_options, &shared);
    if (optind == argc)
        return usage_error(&rules_command, "name a file");
    for (int i = optind + 1; i < argc; i++) {
        uint64_t address;
        if (!parse_address(argv[i], &address))
            return usage_error(&rules_command, "'%s' is not a hexadecimal address", argv[i]);
    }

    unspool_locator *locator = make_locator(&shared);
    unspool_module *module = locator ? open_module(argv[optind], locator, &shared) : NULL;
    int status =
        module ? print_rules(module, argv[optind], argv + optind + 1, &shared) : EXIT_FAILED;
    unspool_module_close(module);
    unspool_locator_free(locator);
    return status;
}

const struct command rules_command = {
    .name = "rules",
    .summary = "show the unwind rule at an address, or a whole table",
    .help = "Usage: unspool rules [OPTION...] FILE [ADDRESS...]\n"
            "Shows how a frame is left at each hexadecimal link-time ADDRESS, and which table\n"
            "says so. With no ADDRESS, shows every row of every table.\n\n" ARCH_OPTION_HELP
                SHARED_OPTIONS_HELP,
    .run = run,
};
