/* Signs that the file at a recorded path is no longer the one that ran. */
#include <time.h>

#include "base/system.h"
#include "base/words.h"
#include "locate/binary_search.h"

/* What the file system says of a candidate. All zeros for one that lies in memory. */
struct history {
    struct file_status status;
    uint64_t created;
    bool is_other_inode; /* Than the recorded one. */
};

/*
 * A private file must be proved to be the one that was mapped: with mounts of its own, a process
 * can give any file the path of one that it may not read.
 */
static bool needs_proof(const struct wanted_binary *wanted, const struct object *file)
{
    return wanted->recording->is_watched && file->facts.is_private && is_at_own_path(wanted, file);
}

static struct history history_of(const struct wanted_binary *wanted, const struct object *file)
{
    const struct evidence *evidence = &wanted->evidence;
    struct history history = {0};
    if (!file->mapped_file.size || !us_object_file_status(file, &history.status) ||
        !evidence->inode)
        return history;
    /* An overlay file system may add high bits to the numbers that it shows. */
    history.is_other_inode = (uint32_t)history.status.inode != (uint32_t)evidence->inode;
    if (history.is_other_inode ||
        (history.status.changed < wanted->recording->began && !needs_proof(wanted, file)))
        return history;
    /* A linker deletes its output first, and the new file often gets the same number. */
    struct file_birth birth = file->real_path ? file->facts.birth : us_file_birth(file->path);
    history.created = birth.time;
    history.is_other_inode = birth.inode_generation && evidence->inode_generation &&
                             birth.inode_generation != evidence->inode_generation;
    return history;
}

/*
 * Whether a file was found where the process had it. Any other is the user's choice, such as the
 * unstripped build under a symfs.
 */
static bool claims_to_be_original(const struct wanted_binary *wanted, const struct object *file)
{
    return strcmp(file->path, wanted->path) == 0 || string_begins_with(file->path, "/proc/");
}

static bool is_during(const struct recording_origin *recording, uint64_t time)
{
    return recording->began && time >= recording->began &&
           (!recording->ended || time <= recording->ended);
}

static bool was_swapped_while_recording(const struct wanted_binary *wanted,
                                        const struct history *history)
{
    return history->is_other_inode && is_during(wanted->recording, history->status.changed);
}

/* perf's clock is not the time of day, so this may have been before the file ran, or after. */
static bool was_overwritten_while_recording(const struct wanted_binary *wanted,
                                            const struct history *history)
{
    const struct recording_origin *recording = wanted->recording;
    return !recording->is_watched && history->created && history->created < recording->began &&
           is_during(recording, history->status.written);
}

/*
 * A copy can keep an old time of writing, so the time of change is the better witness. But deleting
 * a file changes that too, as does linking it, which build-id caches do to packages' files.
 */
static uint64_t time_of_new_contents(const struct wanted_binary *wanted, const struct object *file,
                                     const struct history *history)
{
    const struct file_status *status = &history->status;
    bool may_be_deleted = !is_at_own_path(wanted, file);
    bool may_be_linked = wanted->evidence.inode && !history->is_other_inode &&
                         (status->link_count > 1 || us_is_package_path(file->path));
    return may_be_deleted || may_be_linked ? status->written : status->changed;
}

static bool was_changed_since_mapped(const struct wanted_binary *wanted, const struct object *file,
                                     const struct history *history)
{
    const struct recording_origin *recording = wanted->recording;
    uint64_t changed = time_of_new_contents(wanted, file, history);
    /* A file server's clock may be ahead of ours. */
    bool is_in_future = changed / NANOSECONDS_IN_SECOND > (uint64_t)time(NULL) + 1;
    return recording->is_watched && recording->mapped && changed > recording->mapped &&
           !is_in_future;
}

/* An equal time proves nothing: reproducible builds and container images give all files one. */
static bool has_fingerprint(const struct fingerprint *fingerprint, const struct object *file)
{
    return file->image.size == fingerprint->size &&
           us_fingerprint_hash(file->image) == fingerprint->hash;
}

/* Stripping or patching a file leaves its code alone. */
static bool has_other_code(const struct fingerprint *fingerprint, const struct object *file)
{
    uint64_t hash = fingerprint->code_hash ? us_fingerprint_code_hash(file) : 0;
    return hash && hash != fingerprint->code_hash;
}

const char *us_find_change(const struct wanted_binary *wanted, const struct object *file)
{
    const struct fingerprint *fingerprint = &wanted->evidence.fingerprint;
    if (!claims_to_be_original(wanted, file))
        return has_other_code(fingerprint, file) ? "its code is not what was recorded" : NULL;
    if (fingerprint->size)
        return has_fingerprint(fingerprint, file) ? NULL : "it is not the file that was recorded";
    struct history history = history_of(wanted, file);
    bool was_replaced = fingerprint->is_known || was_swapped_while_recording(wanted, &history) ||
                        was_changed_since_mapped(wanted, file, &history);
    if (was_replaced)
        return "it was replaced while recording";
    return history.is_other_inode && needs_proof(wanted, file)
               ? "it is not the file that was mapped"
               : NULL;
}

struct fingerprint us_take_fingerprint(const struct wanted_binary *wanted,
                                       const struct object *file)
{
    if (!wanted->recording || !wanted->recording->is_watched || has_proof(wanted))
        return (struct fingerprint){0};
    if (!file)
        return (struct fingerprint){.is_known = true};
    if (file->build_id.size || !claims_to_be_original(wanted, file))
        return (struct fingerprint){0};
    struct fingerprint fingerprint = {.is_known = true,
                                      .size = file->image.size,
                                      .hash = us_fingerprint_hash(file->image),
                                      .code_hash = us_fingerprint_code_hash(file)};
    struct history history = history_of(wanted, file);
    fingerprint.written = history.status.written;
    /* It is checked again, as it may have been replaced since it was opened. */
    if (us_find_change(wanted, file))
        return (struct fingerprint){.is_known = true};
    /* A fingerprint would make later readings sure of a file that is in doubt. */
    return history.is_other_inode ? (struct fingerprint){0} : fingerprint;
}

static const char *find_sign_of_change(const struct wanted_binary *wanted,
                                       const struct history *history)
{
    const struct file_status *status = &history->status;
    const struct recording_origin *recording = wanted->recording;
    const struct fingerprint *fingerprint = &wanted->evidence.fingerprint;
    /* A large file is hashed only in part, so it must have the same time too. */
    if (fingerprint->is_known &&
        (status->written == fingerprint->written || status->size <= LARGEST_HASHED_WHOLE))
        return NULL;
    /* A file that was moved into place, as by an upgrade, keeps its older time of writing. */
    uint64_t arrival =
        history->is_other_inode ? MAX(status->changed, status->written) : status->written;
    /* Files that were copied here together arrive within a moment of each other. */
    uint64_t unit = recording->is_of_this_host ? 1 : NANOSECONDS_IN_SECOND;
    if (recording->ended && arrival / unit > recording->ended / unit)
        return "it is newer than the recording";
    if (fingerprint->is_known ||
        (recording->mapped && arrival > recording->mapped && is_during(recording, arrival)))
        return "it was written after it ran in the recording";
    if (was_overwritten_while_recording(wanted, history))
        return "it was overwritten during the recording";
    if (recording->is_of_this_host && history->is_other_inode)
        return "it has another inode than in the recording";
    return NULL;
}

void us_doubt_binary(const struct wanted_binary *wanted, const struct object *file,
                     unspool_error *doubt)
{
    if (wanted->dump_folder && !has_proof(wanted))
        us_fail(doubt, UNSPOOL_ERROR_WRONG_BUILD_ID, "%s: the dump has no build id to check it by",
                file->path);
    if (!wanted->recording || (has_proof(wanted) && !wanted->evidence.inode) ||
        !is_at_own_path(wanted, file))
        return;
    struct history history = history_of(wanted, file);
    const char *sign = has_proof(wanted) ? NULL : find_sign_of_change(wanted, &history);
    if (sign)
        us_fail(doubt, UNSPOOL_ERROR_WRONG_BUILD_ID, "%s: %s, which has no build id to check it by",
                file->path, sign);
    /* A mapping with an inode has no id of its own: perf read one from the path, at the end. */
    else if (has_proof(wanted) && (was_swapped_while_recording(wanted, &history) ||
                                   was_overwritten_while_recording(wanted, &history)))
        us_fail(doubt, UNSPOOL_ERROR_WRONG_BUILD_ID,
                "%s: it was replaced while recording, so its names may be another build's; record "
                "with --buildid-mmap",
                file->path);
}
