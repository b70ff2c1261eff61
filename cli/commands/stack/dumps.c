/* Which operands of `unspool stack` are dumps, and reading many of them in one run. */
#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "stack.h"

/* ---- Operands ---- */

static bool begins_as_dump(const char *path)
{
    uint8_t front[EI_NIDENT + 2] = {0};
    int file = kind_of_file(path) == S_IFREG ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return false;
    read_some(file, front, sizeof front);
    close(file);
    return memcmp(front, "MDMP", 4) == 0 ||
           (memcmp(front, ELFMAG, SELFMAG) == 0 && front[EI_NIDENT] == ET_CORE);
}

/* Such a file is reported if it is empty or damaged, and not passed over. */
static bool is_named_as_dump(const char *path)
{
    static const char *const patterns[] = {"*.dmp", "*.mdmp", "*.core", "core", "core.*[0-9]*"};
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++) {
        if (fnmatch(patterns[i], unspool_base_name(path), FNM_CASEFOLD) == 0)
            return true;
    }
    return false;
}

bool names_program(char **operands, size_t count)
{
    const char *first = *operands;
    if (count < 2 || begins_as_dump(first))
        return false;
    bool may_be_dump = is_named_as_dump(first) || strcmp(first, "-") == 0 ||
                       kind_of_file(first) == S_IFIFO || kind_of_file(first) == S_IFDIR;
    return (count == 2 && !may_be_dump) || opens_as_module(first);
}

bool names_one_dump(char **operands, size_t count)
{
    return count == 1 && kind_of_file(*operands) != S_IFDIR;
}

/* ---- Many dumps ---- */

struct batch {
    const struct stack_style *style;
    unspool_dump_reader *reader;
    struct crash_groups groups;
    size_t shown_count;
    int status;
};

static void note_failure(struct batch *batch, const char *path, const char *message)
{
    batch->status = fail("%s", message);
    if (batch->style->is_by_crash && !add_unreadable_dump(&batch->groups, path, message))
        fail("out of memory");
    if (!batch->style->is_by_crash && batch->style->is_json) {
        fputs(batch->shown_count++ ? ",\n" : "\n", stdout);
        write_failure_as_json(stdout, path, message);
    }
}

/* Returns false if memory ran out. */
static bool use_dump(struct batch *batch, const char *path, unspool_threads *threads)
{
    if (batch->style->is_by_crash)
        return add_crash(&batch->groups, path, threads);
    if (batch->style->is_json) {
        fputs(batch->shown_count++ ? ",\n" : "\n", stdout);
        print_dump_as_json(path, threads);
        return true;
    }
    fputs(batch->shown_count++ ? "\nDump " : "Dump ", stdout);
    print_plain_text(path);
    fputs("\n\n", stdout);
    return print_stacks_as_text(threads, batch->style);
}

static void read_dump(struct batch *batch, const char *path)
{
    unspool_error error;
    unspool_threads *threads = unspool_dump_reader_read(batch->reader, path_of_input(path), &error);
    if (!threads)
        note_failure(batch, path, error.message);
    else if (!use_dump(batch, path, threads))
        batch->status = fail("%s: out of memory", path);
    unspool_threads_free(threads);
    fflush(stdout); /* So that the next dump's warnings come after this one's stacks. */
}

static void read_folder(struct batch *batch, const char *folder)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, versionsort);
    const char *problem = count < 0 ? strerror(errno) : "it holds no core or minidump";
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    for (int i = 0; i < count; i++) {
        char *path;
        if (asprintf(&path, "%s%s%s", folder, slash, entries[i]->d_name) < 0)
            exit(fail("out of memory"));
        if (!ferror(stdout) && kind_of_file(path) == S_IFREG &&
            (is_named_as_dump(path) || begins_as_dump(path))) {
            problem = NULL;
            read_dump(batch, path);
        }
        free(path);
        free(entries[i]);
    }
    free(entries);
    if (problem) {
        unspool_error error;
        snprintf(error.message, sizeof error.message, "%s: %s", folder, problem);
        note_failure(batch, folder, error.message);
    }
}

int show_dumps(char **operands, size_t count, const unspool_threads_options *options,
               const struct stack_style *style)
{
    unspool_error error;
    struct batch batch = {style, unspool_dump_reader_new(options, &error), .groups.style = style};
    if (!batch.reader)
        return fail("%s", error.message);
    bool is_json_list = style->is_json && !style->is_by_crash;
    if (is_json_list)
        fputs("{\"dumps\": [", stdout);
    for (size_t i = 0; i < count && !ferror(stdout); i++) {
        if (kind_of_file(operands[i]) == S_IFDIR)
            read_folder(&batch, operands[i]);
        else
            read_dump(&batch, operands[i]);
    }
    if (is_json_list)
        fputs("]}\n", stdout);
    if (style->is_by_crash)
        finish_crash_groups(&batch.groups);
    unspool_dump_reader_free(batch.reader);
    return finish_stdout() ? EXIT_FAILED : batch.status;
}
