/* Signs that the file at a recorded path is no longer the one that ran. */
#include <time.h>

#include "locate/binary_search.h"

/* An overlay file system may add high bits to the numbers that it shows. */
static bool is_other_inode(const struct wanted_binary *wanted, const struct file_status *status)
{
    return wanted->evidence.inode && (uint32_t)status->inode != (uint32_t)wanted->evidence.inode;
}

/* Any other file is the user's choice, such as the unstripped build under a symfs. */
static bool claims_to_be_original(const struct wanted_binary *wanted, const struct object *file)
{
    return strcmp(file->path, wanted->path) == 0 ||
           strncmp(file->path, "/proc/", strlen("/proc/")) == 0;
}

static bool is_during(const struct recording_origin *recording, uint64_t time)
{
    return recording->began && time >= recording->began &&
           (!recording->ended || time <= recording->ended);
}

static bool was_swapped_while_recording(const struct wanted_binary *wanted,
                                        const struct file_status *status)
{
    return is_other_inode(wanted, status) && is_during(wanted->recording, status->changed);
}

static bool was_changed_since_mapped(const struct wanted_binary *wanted, const struct object *file,
                                     const struct file_status *status)
{
    const struct recording_origin *recording = wanted->recording;
    /* A file that only /proc shows was deleted, which is a change, but not of its contents. */
    uint64_t changed = is_at_own_path(wanted, file) ? status->changed : status->written;
    /* So is a link, as any build-id cache makes and removes. Packages are never copied in place. */
    if (wanted->evidence.inode && !is_other_inode(wanted, status) &&
        (status->link_count > 1 || strncmp(file->path, "/usr/lib", strlen("/usr/lib")) == 0))
        changed = status->written;
    bool is_in_future = changed / NANOSECONDS_IN_SECOND > (uint64_t)time(NULL) + 1;
    return recording->is_watched && recording->mapped && changed > recording->mapped &&
           !is_in_future;
}

static bool has_fingerprint(const struct fingerprint *fingerprint, const struct object *file,
                            const struct file_status *status)
{
    return file->image.size == fingerprint->size &&
           (status->written == fingerprint->written ||
            us_fingerprint_hash(file->image) == fingerprint->hash);
}

const char *us_find_change(const struct wanted_binary *wanted, const struct object *file)
{
    const struct fingerprint *fingerprint = &wanted->evidence.fingerprint;
    if (!claims_to_be_original(wanted, file))
        return NULL;
    struct file_status status = {0};
    if (file->mapped_file.size)
        us_file_status(file->path, &status);
    if (fingerprint->is_known && fingerprint->size)
        return has_fingerprint(fingerprint, file, &status) ? NULL
                                                           : "it is not the file that was recorded";
    bool was_replaced =
        fingerprint->is_known || (status.size && (was_swapped_while_recording(wanted, &status) ||
                                                  was_changed_since_mapped(wanted, file, &status)));
    return was_replaced ? "it was replaced while recording" : NULL;
}

struct fingerprint us_take_fingerprint(const struct wanted_binary *wanted,
                                       const struct object *file)
{
    struct file_status status = {0};
    if (!wanted->recording || !wanted->recording->is_watched || has_proof(wanted))
        return (struct fingerprint){0};
    if (!file)
        return (struct fingerprint){.is_known = true};
    if (file->build_id.size || !claims_to_be_original(wanted, file))
        return (struct fingerprint){0};
    uint64_t hash = us_fingerprint_hash(file->image);
    us_file_status(file->path, &status);
    /* It is checked again, as it may have been replaced since it was opened. */
    return us_find_change(wanted, file)
               ? (struct fingerprint){.is_known = true}
               : (struct fingerprint){true, file->image.size, status.written, hash};
}

static const char *find_sign_of_change(const struct wanted_binary *wanted,
                                       const struct file_status *status)
{
    const struct recording_origin *recording = wanted->recording;
    const struct fingerprint *fingerprint = &wanted->evidence.fingerprint;
    if (fingerprint->is_known &&
        (status->written == fingerprint->written || status->size <= LARGEST_HASHED_WHOLE))
        return NULL;
    /* A file that was moved into place, as by an upgrade, keeps its older time of writing. */
    uint64_t arrival =
        is_other_inode(wanted, status) ? MAX(status->changed, status->written) : status->written;
    /* Files that were copied here together arrive within a moment of each other. */
    uint64_t unit = recording->is_of_this_host ? 1 : NANOSECONDS_IN_SECOND;
    if (recording->ended && arrival / unit > recording->ended / unit)
        return "it is newer than the recording";
    if (fingerprint->is_known ||
        (recording->mapped && arrival > recording->mapped && is_during(recording, arrival)))
        return "it was written after it ran in the recording";
    if (recording->is_of_this_host && is_other_inode(wanted, status))
        return "it has another inode than in the recording";
    return NULL;
}

void us_doubt_binary(const struct wanted_binary *wanted, const struct object *file,
                     unspool_error *doubt)
{
    if (wanted->dump_folder && !has_proof(wanted))
        us_fail(doubt, UNSPOOL_ERROR_WRONG_BUILD_ID, "%s: the dump has no build id to check it by",
                file->path);
    struct file_status status;
    if (!wanted->recording || (has_proof(wanted) && !wanted->evidence.inode) ||
        !is_at_own_path(wanted, file) || !us_file_status(file->path, &status))
        return;
    const char *sign = has_proof(wanted) ? NULL : find_sign_of_change(wanted, &status);
    if (sign)
        us_fail(doubt, UNSPOOL_ERROR_WRONG_BUILD_ID, "%s: %s, which has no build id to check it by",
                file->path, sign);
    /* A mapping with an inode has no id of its own: perf read one from the path, at the end. */
    else if (has_proof(wanted) && was_swapped_while_recording(wanted, &status))
        us_fail(doubt, UNSPOOL_ERROR_WRONG_BUILD_ID,
                "%s: it was replaced while recording, so its names may be another build's; record "
                "with --buildid-mmap",
                file->path);
}
