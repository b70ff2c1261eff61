/* The options that all commands share, and opening binaries as those say. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

/* `was_at` is what optind was. getopt_long() leaves it on a word such as "-xy" until the "y". */
static _Noreturn void refuse_option(const struct command *command, char **argv, int was_at,
                                    int problem)
{
    const char *word = argv[optind - 1];
    if (problem == ':')
        exit(usage_error(command, "option '%s' needs a value", word));
    if (optind > was_at && strncmp(word, "--", 2) == 0)
        exit(usage_error(command, "option '%s' is not supported", word));
    exit(usage_error(command, "option '-%c' is not supported", optopt));
}

static void add_symbol_server(const struct command *command, struct shared_options *shared,
                              const char *url)
{
    if (!starts_with(url, "http://") && !starts_with(url, "https://"))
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
        int was_at = optind, option = get_option(argc, argv, short_options, long_options);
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
            refuse_option(command, argv, was_at, option);
        default:
            return option;
        }
    }
}

/* This is no error: scripts may name a folder that only some machines have. */
static void warn_if_not_folder(const struct shared_options *shared, const char *option,
                               const char *path)
{
    if (!path || !*path)
        return;
    int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (folder < 0 || fstatat(folder, ".", &status, 0) != 0) /* That needs the right to enter. */
        warn_user(shared, "%s %s: %s", option, path, strerror(errno));
    if (folder >= 0)
        close(folder);
}

unspool_locator *make_locator(const struct shared_options *shared)
{
    warn_if_not_folder(shared, "--symfs", shared->symfs);
    for (size_t i = 0; i < shared->debug_dir_count; i++)
        warn_if_not_folder(shared, "--debug-dir", shared->debug_dirs[i]);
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
