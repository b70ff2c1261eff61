#include "sources.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lines.h"

enum {
    MOST_BYTES = 256 << 20, /* Of all files and their indices. */
    LONGEST_LINE = 200,
};

struct source_file {
    const char *path;
    char *text;
    const char **lines;
    size_t line_count;
};

static int compare_paths(const void *one, const void *other)
{
    return strcmp(((const struct source_file *)one)->path,
                  ((const struct source_file *)other)->path);
}

/* The debug info chooses the path, so it may be that of a FIFO or a device. */
static int open_regular_file(const char *root, const char *path, struct stat *status)
{
    char *whole;
    if (asprintf(&whole, "%s%s%s", root, *root ? "/" : "", path) < 0)
        return -1;
    bool is_regular = stat(whole, status) == 0 && S_ISREG(status->st_mode);
    int descriptor = is_regular ? open(whole, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    free(whole);
    return descriptor;
}

static bool reserve(struct sources *sources, uint64_t size)
{
    bool has_room = size <= MOST_BYTES - sources->total_size;
    sources->total_size += has_room ? (size_t)size : 0;
    return has_room;
}

/* Returns its size. `file->text` stays NULL on failure. */
static size_t read_text(struct sources *sources, struct source_file *file)
{
    struct stat status;
    int descriptor = sources->symfs ? open_regular_file(sources->symfs, file->path, &status) : -1;
    if (descriptor < 0 && (descriptor = open_regular_file("", file->path, &status)) < 0)
        return 0;
    if (reserve(sources, (uint64_t)status.st_size))
        file->text = malloc((size_t)status.st_size + 1);
    ssize_t size = file->text ? read(descriptor, file->text, (size_t)status.st_size) : 0;
    close(descriptor);
    if (size <= 0)
        return 0;
    file->text[size] = '\0';
    return (size_t)size;
}

/* Ends the line with a NUL, and returns where it is shown from. */
static const char *trim_line(const struct sources *sources, char *start, char *end)
{
    if (sources->keeps_indentation) {
        end[end > start && end[-1] == '\r' ? -1 : 0] = '\0';
        return start;
    }
    for (char *at = start; at < end; at++) {
        if (*at == '\t' || *at == '\r')
            *at = ' ';
    }
    while (start < end && *start == ' ')
        start++;
    end = end - start > LONGEST_LINE ? start + LONGEST_LINE : end;
    while (start < end && end[-1] == ' ')
        end--;
    *end = '\0';
    return start;
}

static void note_missing(struct sources *sources, const char *path)
{
    if (sources->missing_count++)
        return;
    sources->first_missing = path;
    sources->first_cause = errno;
}

static void read_lines(struct sources *sources, struct source_file *file)
{
    errno = 0;
    size_t size = read_text(sources, file), count = 1;
    for (size_t i = 0; i < size; i++)
        count += file->text[i] == '\n' || file->text[i] == '\r';
    if (size && reserve(sources, (uint64_t)count * sizeof *file->lines))
        file->lines = malloc(count * sizeof *file->lines);
    struct line_finder finder = find_lines_in(size ? file->text : "", size);
    for (size_t done = size ? size_of_byte_order_mark(file->text) : 0;
         file->lines && done < size;) {
        char *start = file->text + done;
        size_t line_size = size_of_line(&finder, start);
        char *end = line_size ? start + line_size - 1 : file->text + size;
        file->lines[file->line_count++] = trim_line(sources, start, end);
        done += (size_t)(end - start) + 1;
    }
    if (!file->lines)
        note_missing(sources, file->path);
}

const char *source_line(struct sources *sources, const char *path, uint32_t number)
{
    struct source_file wanted = {.path = path};
    struct source_file **found = tfind(&wanted, &sources->tree, compare_paths);
    if (!found) {
        struct source_file *file = malloc(sizeof *file);
        if (file)
            *file = wanted;
        if (!file || !(found = tsearch(file, &sources->tree, compare_paths))) {
            free(file);
            note_missing(sources, path);
            return NULL;
        }
        read_lines(sources, file);
    }
    return number && number <= (*found)->line_count ? (*found)->lines[number - 1] : NULL;
}

static void free_file(void *node)
{
    struct source_file *file = node;
    free(file->text);
    free(file->lines);
    free(file);
}

void free_sources(struct sources *sources)
{
    tdestroy(sources->tree, free_file);
}
