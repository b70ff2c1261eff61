#include "progress.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILE_NAME ".otlp-sent"
#define HEADING "unspool otlp-sent 1\n" /* With the format's version. */

enum {
    /* The file is overwritten in place, by one small write. So a full disk does not stop that. */
    FILE_SIZE = 512,
};

/* Takes a number and the character that ends it. */
static bool take_number(const char **text, char ending, uint64_t most, uint64_t *number)
{
    char *end;
    *number = strtoull(*text, &end, 10);
    bool is_number = isdigit((unsigned char)**text) && *end == ending && *number <= most;
    *text = end + is_number;
    return is_number;
}

bool parse_otlp_progress(struct otlp_progress *progress, const char *text)
{
    if (strncmp(text, HEADING, strlen(HEADING)) != 0)
        return false;
    const char *name = text + strlen(HEADING), *rest = name + strcspn(name, " ");
    struct interval_file interval = {0};
    snprintf(interval.name, sizeof interval.name, "%.*s", (int)(rest - name), name);
    uint64_t part, part_count, given_up;
    if (!*rest++ || !take_number(&name, '-', INT64_MAX, &interval.number) || !interval.number ||
        !take_number(&rest, '/', UINT32_MAX, &part) ||
        !take_number(&rest, ' ', UINT32_MAX, &part_count) ||
        !take_number(&rest, '\n', INT64_MAX, &given_up) || !part_count || part > part_count)
        return false;
    progress->interval = interval;
    progress->part = (uint32_t)part;
    progress->part_count = (uint32_t)part_count;
    progress->given_up = given_up;
    if (take_number(&rest, ' ', INT64_MAX, &progress->retry_at))
        snprintf(progress->busy_url, sizeof progress->busy_url, "%.*s", (int)strcspn(rest, "\n"),
                 rest);
    else
        progress->retry_at = 0;
    return true;
}

/* Numbering starts over if all intervals are removed, and the saved number would skip new ones. */
static bool is_of_this_folder(const struct otlp_progress *progress)
{
    struct interval_file *files;
    size_t count;
    if (!list_intervals(progress->folder->descriptor, progress->interval.number - 1, &files,
                        &count))
        return true;
    bool is_same = count && (files->number > progress->interval.number ||
                             strcmp(files->name, progress->interval.name) == 0);
    free(files);
    return is_same;
}

static void open_file(struct otlp_progress *progress)
{
    progress->file =
        openat(progress->folder->descriptor, FILE_NAME,
               O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, S_IRUSR | S_IWUSR);
}

void load_otlp_progress(struct otlp_progress *progress, const struct folder *folder)
{
    *progress = (struct otlp_progress){.folder = folder};
    open_file(progress);
    char text[FILE_SIZE + 1] = "";
    if (progress->file < 0 || pread(progress->file, text, FILE_SIZE, 0) == 0)
        return;
    if (!parse_otlp_progress(progress, text))
        warn_user(folder->shared,
                  "%s/" FILE_NAME " is damaged or of a later version, so every interval is sent",
                  folder->path);
    else if (!is_of_this_folder(progress))
        *progress = (struct otlp_progress){.folder = folder, .file = progress->file};
}

void save_otlp_progress(struct otlp_progress *progress)
{
    char text[FILE_SIZE];
    int size =
        snprintf(text, sizeof text, HEADING "%s %" PRIu32 "/%" PRIu32 " %" PRIu64 "\n",
                 progress->interval.name, progress->part, progress->part_count, progress->given_up);
    if (progress->retry_at)
        size += snprintf(text + size, sizeof text - (size_t)size, "%" PRIu64 " %s\n",
                         progress->retry_at, progress->busy_url);
    memset(text + size, ' ', sizeof text - (size_t)size);
    text[sizeof text - 1] = '\n';
    if (progress->file < 0)
        open_file(progress);
    bool is_saved = progress->file >= 0 && write_fully_at(progress->file, 0, text, sizeof text);
    if (!is_saved && !progress->cannot_save)
        warn_user(progress->folder->shared,
                  "%s/" FILE_NAME ": %s; after a restart, some intervals may be sent twice",
                  progress->folder->path, strerror(errno));
    progress->cannot_save = !is_saved;
}

void close_otlp_progress(struct otlp_progress *progress)
{
    if (progress->file >= 0)
        close(progress->file);
}
