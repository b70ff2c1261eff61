#include "annotate.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/destination.h"

enum {
    OPTION_SOURCE = FIRST_COMMAND_OPTION,
    OPTION_NO_INLINE,
    OPTION_IN_PLACE,
    OPTION_OFFSETS,
    OUTPUT_SIZE = 1 << 16,
};

struct job {
    struct annotator annotator;
    const char *output_path;
    bool is_in_place, is_output_a_folder;
    char **listings; /* Paths, with each folder replaced by its files. */
    size_t listing_count;
};

/* Returns NULL after printing why. */
static char *join_path(const char *folder, const char *name)
{
    char *path;
    if (asprintf(&path, "%s%s%s", folder, *folder ? "/" : "", name) >= 0)
        return path;
    fail("out of memory");
    return NULL;
}

static bool is_folder(const char *path)
{
    return kind_of_file(path) == S_IFDIR;
}

/* Such as /dev/null, or a pipe. */
static bool is_stream(const char *path)
{
    mode_t kind = kind_of_file(path);
    return strcmp(path, "-") == 0 || (kind && kind != S_IFDIR && kind != S_IFREG);
}

static int is_clif(const struct dirent *entry)
{
    return ends_with(entry->d_name, ".clif");
}

/* These two return false after printing why. */
static bool add_listings(struct job *job, const char *path)
{
    struct dirent **entries = NULL;
    int count = is_folder(path) ? scandir(path, &entries, is_clif, versionsort) : 1;
    if (count <= 0)
        return !fail("%s: %s", path, count ? strerror(errno) : "it holds no .clif file");
    char **listings =
        reallocarray(job->listings, job->listing_count + (size_t)count, sizeof *listings);
    bool is_added = listings != NULL;
    if (is_added)
        job->listings = listings;
    else
        fail("out of memory");
    for (int i = 0; i < count; i++) {
        if (is_added) {
            char *listing = entries ? join_path(path, entries[i]->d_name) : join_path("", path);
            listings[job->listing_count++] = listing;
            is_added = listing != NULL;
        }
        free(entries ? entries[i] : NULL);
    }
    free(entries);
    return is_added;
}

static bool annotate_file(struct job *job, const char *path, FILE *output)
{
    if (strcmp(path, "-") == 0)
        return annotate_listing(&job->annotator, "standard input", STDIN_FILENO, output);
    int input = open(path, O_RDONLY | O_CLOEXEC);
    if (input < 0)
        return !fail("%s: %s", path, strerror(errno));
    bool is_done = annotate_listing(&job->annotator, path, input, output);
    close(input);
    return is_done;
}

static bool would_lose_input(const struct job *job, const char *output_path, char **listings,
                             size_t count)
{
    const char *output = strcmp(output_path, "-") == 0 ? "/dev/stdout" : output_path;
    for (size_t i = 0; !job->is_in_place && i < count; i++) {
        if (is_same_file(path_of_input(listings[i]), output))
            return fail("%s: the output would replace it; --in-place does that", listings[i]);
    }
    const char *module = job->annotator.module_path;
    return is_same_file(module, output) && fail("%s: the output would replace the module", module);
}

static ssize_t write_out(void *destination, const char *data, size_t size)
{
    return write_to_destination(destination, data, size) ? (ssize_t)size : 0;
}

/* Writes some listings to one output. Returns the exit status. */
static int write_listings(struct job *job, const char *output_path, char **listings, size_t count)
{
    static char buffer[OUTPUT_SIZE];
    struct destination destination;
    if (would_lose_input(job, output_path, listings, count))
        return EXIT_FAILED;
    if (!open_destination(&destination, output_path))
        return finish_destination(&destination, EXIT_FAILED);
    FILE *output = fopencookie(&destination, "w", (cookie_io_functions_t){.write = write_out});
    if (!output)
        return finish_destination(&destination, fail("out of memory"));
    setvbuf(output, buffer, _IOFBF, sizeof buffer);
    job->annotator.is_line_open = false;
    size_t done = 0;
    while (done < count && annotate_file(job, listings[done], output))
        done++;
    fclose(output);

    int status = done == count ? EXIT_DONE : EXIT_FAILED;
    if (destination.failure)
        status = report_failed_write(&destination);
    else if (status == EXIT_DONE && listings + count == job->listings + job->listing_count)
        status = judge_annotations(&job->annotator);
    return finish_destination(&destination, status);
}

/* A wrong module may fit the first listings by chance, so all are tried before one is written. */
static int rehearse(struct job *job)
{
    int status = write_listings(job, "/dev/null", job->listings, job->listing_count);
    job->annotator.located_count = 0;
    job->annotator.shared.quiet = true; /* Each warning has been given. */
    return status;
}

static int write_all(struct job *job)
{
    if (!job->is_in_place && !job->is_output_a_folder)
        return write_listings(job, job->output_path ? job->output_path : "-", job->listings,
                              job->listing_count);
    if (job->listing_count > 1 && rehearse(job) != EXIT_DONE)
        return EXIT_FAILED;
    if (!job->is_in_place && !is_folder(job->output_path) && mkdir(job->output_path, 0777) != 0)
        return fail("%s: %s", job->output_path, strerror(errno));
    int status = EXIT_DONE;
    for (size_t i = 0; i < job->listing_count && status == EXIT_DONE; i++) {
        char *path = job->is_in_place ? join_path("", job->listings[i])
                                      : join_path(job->output_path, basename(job->listings[i]));
        status = path ? write_listings(job, path, &job->listings[i], 1) : EXIT_FAILED;
        free(path);
    }
    return status;
}

static int annotate_with(struct job *job, unspool_module *module)
{
    struct annotator *annotator = &job->annotator;
    if (annotator->counts_from_code && unspool_wasm_core_module_count(module) != 1)
        return fail("%s: --offsets code needs a single wasm module", annotator->module_path);
    unspool_error error;
    unspool_symbolizer_options options = {sizeof options, .demangle = demangle_for_profile};
    unspool_symbolizer *symbolizer = unspool_symbolizer_new(module, &options, &error);
    annotator->module = module;
    annotator->cursor = symbolizer ? unspool_symbol_cursor_new(symbolizer, &error) : NULL;
    annotator->sources.symfs = annotator->shared.symfs;
    int status = annotator->cursor ? write_all(job) : fail("%s", error.message);
    free_sources(&annotator->sources);
    unspool_symbol_cursor_free(annotator->cursor);
    unspool_symbolizer_free(symbolizer);
    return status;
}

static void take_option(struct job *job, int option)
{
    struct annotator *annotator = &job->annotator;
    annotator->shows_source |= option == OPTION_SOURCE;
    annotator->hides_inlines |= option == OPTION_NO_INLINE;
    annotator->shows_base_names |= option == 's';
    job->is_in_place |= option == OPTION_IN_PLACE;
    if (option == 'e')
        annotator->module_path = optarg;
    else if (option == 'o')
        job->output_path = optarg;
    else if (option == OPTION_OFFSETS && !(annotator->counts_from_code = !strcmp(optarg, "code")) &&
             strcmp(optarg, "file") != 0)
        exit(usage_error(&annotate_command, "--offsets takes 'file' or 'code', not '%s'", optarg));
}

/* Exits if they make no sense together. */
static void check_arguments(struct job *job, char *const *paths)
{
    const struct command *command = &annotate_command;
    const char *output = job->output_path;
    if (!job->annotator.module_path)
        exit(usage_error(command, "name the module with -e"));
    if (job->is_in_place && output)
        exit(usage_error(command, "give --in-place or --output, not both"));
    job->is_output_a_folder =
        output && !is_stream(output) && (is_folder(output) || is_folder(paths[0]));
    if (job->is_output_a_folder && paths[1])
        exit(usage_error(command, "the output is a folder, so give just one file or folder"));
    for (; *paths; paths++) {
        if (strcmp(*paths, "-") == 0 && (job->is_in_place || job->is_output_a_folder))
            exit(usage_error(command, "standard input has no name to write it under"));
    }
}

static int run(int argc, char **argv)
{
    static const struct option long_options[] = {
        SHARED_LONG_OPTIONS,
        ARCH_LONG_OPTION,
        {"exe", required_argument, NULL, 'e'},
        {"output", required_argument, NULL, 'o'},
        {"basenames", no_argument, NULL, 's'},
        {"source", no_argument, NULL, OPTION_SOURCE},
        {"no-inline", no_argument, NULL, OPTION_NO_INLINE},
        {"in-place", no_argument, NULL, OPTION_IN_PLACE},
        {"offsets", required_argument, NULL, OPTION_OFFSETS},
        {0},
    };
    static char *const standard_input[] = {"-", NULL};
    struct job job = {0};
    struct shared_options *shared = &job.annotator.shared;
    for (int option; (option = next_option(&annotate_command, argc, argv, ":he:o:s", long_options,
                                           shared)) != -1;)
        take_option(&job, option);
    char *const *paths = optind < argc ? argv + optind : standard_input;
    check_arguments(&job, paths);

    while (*paths && add_listings(&job, *paths))
        paths++;
    unspool_locator *locator = *paths ? NULL : make_locator(shared);
    unspool_module *module =
        locator ? open_module(job.annotator.module_path, locator, shared) : NULL;
    int status = module ? annotate_with(&job, module) : EXIT_FAILED;
    unspool_module_close(module);
    unspool_locator_free(locator);
    while (job.listing_count)
        free(job.listings[--job.listing_count]);
    free(job.listings);
    return status;
}

const struct command annotate_command = {
    .name = "annotate",
    .summary = "add source lines to CLIF, a disassembly or a wasm stack trace",
    .help =
        "Usage: unspool annotate -e FILE [OPTION...] [LISTING...]\n"
        "Copies listings through, with a comment wherever the source location changes. A listing\n"
        "is a file or a folder from 'wasmtime compile --emit-clif', the output of 'objdump -d' or\n"
        "'wasm-objdump -d', or a stack trace of node, a browser or Wasmtime. With none, or with\n"
        "'-', standard input is read.\n\n"
        "  -e, --exe FILE         the wasm module or the binary that the listings are of\n"
        "      --source           also show the text of each line\n"
        "  -s, --basenames        show files without their folders\n"
        "      --no-inline        leave out what the code was inlined from\n"
        "  -o, --output OUT       write to this file; or, for a folder, to this folder\n"
        "      --in-place         rewrite the listings themselves\n"
        "      --offsets KIND     in wasm, what offsets count from: the 'file' (the default), or\n"
        "                         the 'code' section\n" ARCH_OPTION_HELP SHARED_OPTIONS_HELP,
    .run = run,
};
