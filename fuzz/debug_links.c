/* A binary in a real folder, with the files that it names: the locator has to find them. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "fuzz.h"

/* The input chooses no name, so it cannot write outside the folder. */
static const char *const names[] = {"program", "other", "program.dwp"};
static char folder[] = "/tmp/unspool-fuzz-XXXXXX";

static const char *path_of(size_t index)
{
    static char path[64];
    (void)snprintf(path, sizeof path, "%s/%s", folder, names[index]);
    return path;
}

static void remove_folder(void)
{
    for (size_t i = 0; i < COUNT_OF(names); i++)
        unlink(path_of(i));
    rmdir(folder);
}

static void write_files(struct bytes input)
{
    static bool has_folder;
    if (!has_folder && (!mkdtemp(folder) || atexit(remove_folder) != 0))
        abort();
    has_folder = true;
    struct cursor rest = cursor_over(input);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct bytes contents = next_part(&rest);
        unlink(path_of(i));
        if (!contents.size)
            continue;
        int file = open(path_of(i), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        if (write(file, contents.data, contents.size) != (ssize_t)contents.size)
            abort();
        close(file);
    }
}

/* The parts are the files, in the order of `names`. */
void fuzz_debug_link(struct bytes input)
{
    write_files(input);
    const char *debug_dirs[] = {folder};
    unspool_locator_options places = {sizeof places, folder, debug_dirs, input.size % 2,
                                      .build_id_cache = "/dev/null"};
    unspool_module_options options = {sizeof options, unspool_locator_new(&places, NULL),
                                      .warn = use_message};
    use_module(unspool_module_open(path_of(0), &options, NULL));
    unspool_locator_free(options.locator);
}
