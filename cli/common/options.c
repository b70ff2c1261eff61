/* The options that all commands share, and opening binaries as those say. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli.h"

static _Noreturn void refuse_option(const struct command *command, char **argv, int problem)
{
    const char *argument = argv[optind - 1];
    if (problem == ':')
        exit(usage_error(command, "option '%s' needs a value", argument));
    if (optopt > 0 && optopt < OPTION_SYMFS && strncmp(argument, "--", 2) != 0)
        exit(usage_error(command, "option '-%c' is not supported", optopt));
    exit(usage_error(command, "option '%s' is not supported", argument));
}

static void add_symbol_server(const struct command *command, struct shared_options *shared,
                              const char *url)
{
    if (!url || (strncasecmp(url, "http://", strlen("http://")) != 0 &&
                 strncasecmp(url, "https://", strlen("https://")) != 0))
        exit(usage_error(command,
                         "--symbol-server takes a URL that begins with http:// or https://; "
                         "for a folder, use --debug-dir"));
    if (shared->symbol_server_count == MOST_SYMBOL_SERVERS)
        exit(usage_error(command, "--symbol-server may be given %d times", MOST_SYMBOL_SERVERS));
    shared->symbol_servers[shared->symbol_server_count++] = url;
}

int next_option(const struct command *command, int argc, char **argv, const char *short_options,
                const struct option *long_options, struct shared_options *shared)
{
    for (;;) {
        int option = get_option(argc, argv, short_options, long_options);
        switch (option) {
        case OPTION_SYMFS:
            shared->symfs = optarg;
            break;
        case OPTION_DEBUG_DIR:
            if (shared->debug_dir_count == MOST_DEBUG_DIRS)
                exit(usage_error(command, "--debug-dir may be given %d times", MOST_DEBUG_DIRS));
            shared->debug_dirs[shared->debug_dir_count++] = optarg;
            break;
        case OPTION_DEBUGINFOD:
            shared->debuginfod_seconds =
                optarg ? number_argument(command, "--debuginfod", optarg, 1, 86400) : 30;
            break;
        case OPTION_SYMBOL_SERVER:
            add_symbol_server(command, shared, optarg);
            break;
        case OPTION_ARCH:
            shared->arch = optarg;
            break;
        case OPTION_QUIET:
            shared->quiet = true;
            break;
        case 'h':
            fputs(command->help, stdout);
            exit(finish_stdout());
        case ':':
        case '?':
            refuse_option(command, argv, option);
        default:
            return option;
        }
    }
}

unspool_locator *make_locator(const struct shared_options *shared)
{
    unspool_locator_options options = {
        .size = sizeof options,
        .symfs = shared->symfs,
        .debug_dirs = shared->debug_dirs,
        .debug_dir_count = shared->debug_dir_count,
        .debuginfod_seconds = shared->debuginfod_seconds,
    };
    if (shared->symbol_server_count && !use_symbol_servers(shared, &options))
        return NULL;
    unspool_error error;
    unspool_locator *locator = unspool_locator_new(&options, &error);
    if (!locator)
        fail("%s", error.message);
    return locator;
}

unspool_module *try_module(const char *path, unspool_locator *locator,
                           struct shared_options *shared, unspool_error *error)
{
    unspool_module_options options = {
        .size = sizeof options,
        .locator = locator,
        .warn = print_warning,
        .warn_context = shared,
        .slice = shared->arch,
    };
    return unspool_module_open(path, &options, error);
}

unspool_module *open_module(const char *path, unspool_locator *locator,
                            struct shared_options *shared)
{
    unspool_error error;
    unspool_module *module = try_module(path, locator, shared, &error);
    if (!module)
        fail("%s", error.message);
    return module;
}

bool opens_as_module(const char *path)
{
    unspool_module *module = unspool_module_open(path, NULL, NULL);
    unspool_module_close(module);
    return module != NULL;
}
