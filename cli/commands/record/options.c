/* The command line of unspool record. */
#include <stdlib.h>
#include <string.h>

#include "record.h"

enum {
    OPTION_ALLOC = FIRST_SAMPLING_COMMAND_OPTION,
    OPTION_ALLOC_INTERVAL,
    MOST_ZSTD_LEVEL = 22,
};

static void take_option(struct plan *plan, int option)
{
    if (option == OPTION_ALLOC)
        plan->records_allocations = true;
    else if (option == OPTION_ALLOC_INTERVAL)
        plan->sampling.alloc_interval = size_argument(&record_command, "--alloc-interval", optarg);
    else if (option == 'N')
        plan->skips_cache = true;
    else if (option == 'z')
        plan->is_packed = true;
    else if (!take_reading_option(&plan->reading, option) &&
             !take_profile_option(&plan->choice, &record_command, option))
        take_sampling_option(plan, option);

    if (option == 'z' && optarg) /* perf's level is checked, but ours is fixed. */
        number_argument(&record_command, "-z", optarg + (*optarg == '='), 1, MOST_ZSTD_LEVEL);
}

void read_record_options(struct plan *plan, int argc, char **argv)
{
    static const struct option long_options[] = {
        NAMING_LONG_OPTIONS,
        PROFILE_LONG_OPTIONS,
        SHAPING_LONG_OPTIONS,
        SAMPLING_LONG_OPTIONS,
        {"alloc", no_argument, NULL, OPTION_ALLOC},
        {"alloc-interval", required_argument, NULL, OPTION_ALLOC_INTERVAL},
        {"compression-level", optional_argument, NULL, 'z'},
        {"no-buildid-cache", no_argument, NULL, 'N'},
        {"no-buildid", no_argument, NULL, '?'}, /* Refused, not taken as short for that. */
        {"sample-cpu", no_argument, NULL, OPTION_IGNORED},
        {"buildid-mmap", no_argument, NULL, OPTION_IGNORED},
        {0},
    };
    for (int option;
         (option = next_option(&record_command, argc, argv, SAMPLING_SHORT_OPTIONS "o:z::N",
                               long_options, &plan->reading.shared)) != -1;)
        take_option(plan, option);
    settle_sampling(plan, argv, optind < argc);
    choose_format(&plan->choice, &record_command, "data");
    check_shaping(&plan->reading, plan->choice.options.format);
    plan->is_stored = strcmp(plan->choice.options.format, "data") == 0;
    settle_allocations(plan, argv + optind);
    if (plan->is_packed && !plan->is_stored)
        exit(usage_error(&record_command, "-z is only for the format 'data'"));
    if (plan->is_packed)
        plan->choice.options.flags |= UNSPOOL_PROFILE_COMPRESSED;
    if (plan->is_stored && !plan->skips_cache)
        plan->choice.options.flags |= UNSPOOL_PROFILE_CACHE_BINARIES;
}

const struct command record_command = {
    .name = "record",
    .summary = "sample a program, and unwind its stacks as it runs",
    /* clang-format off */
    .help =
        "Usage: unspool record [OPTION...] [--] COMMAND [ARGUMENT...]\n"
        "       unspool record [OPTION...] (-p PID | -t TID | -u USER | -G NAME | -a) [[--] "
        "COMMAND...]\n"
        "Samples a command with its threads and children, and passes on its exit status.\n"
        "With another target, it samples until the command ends, or until Ctrl-C.\n"
        "The output is perf.data unless -o names another.\n\n" PROFILE_OPTIONS_HELP
        "  -F, --freq N           take N samples a second (999), or the most allowed for max\n"
        SAMPLING_OPTIONS_HELP
        "      --alloc            sample the command's allocations. -e then picks alloc-bytes (the\n"
        "                         default), alloc-count, live-bytes or peak-bytes, or adds others\n"
        "      --alloc-interval SIZE\n"
        "                         one sample in SIZE bytes on average (96K); 1 takes them all\n"
        "  -N, --no-buildid-cache\n"
        "                         keep no binaries in ~/.debug for a .data file\n"
        "  -z, --compression-level[=N]\n"
        "                         compress a .data file, at one level whatever N is\n"
        "      --sample-cpu, --buildid-mmap\n"
        "                         accepted, as by perf, and ignored\n"
        SHAPING_OPTIONS_HELP NAMING_OPTIONS_HELP,
    /* clang-format on */
    .run = run_record,
};
