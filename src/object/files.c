/* Objects that lie in files: mapping one, and noticing when it changes. */
#include "base/file.h"
#include "object/archive.h"
#include "object/macho/macho.h"
#include "object/object.h"

struct mapped_file {
    struct bytes contents;
    struct file_watch watch;
    struct guarded_file opened;
};

static bool map_file(const struct guard *guard, const char *path, struct mapped_file *file,
                     unspool_error *error)
{
    file->opened.facts = (struct file_facts){0};
    bool is_mapped = guard->is_on
                         ? us_guarded_map(guard, path, &file->opened, &file->contents, error)
                         : us_file_map(path, &file->contents, error);
    if (!is_mapped)
        return false;
    if (us_file_watch_guarded(&file->watch, guard, path, &file->opened.facts, file->contents))
        return true;
    us_file_unmap(file->contents);
    return us_fail_memory(error);
}

/*
 * A path that is no file may still stand for one: a dSYM bundle for the file inside it, and
 * "base.apk!/lib/x.so", as Android's loader and simpleperf write it, for a member of an archive.
 */
static bool map_file_or_container(const struct guard *guard, const char *path,
                                  struct mapped_file *file, const char **member_name,
                                  unspool_error *error)
{
    unspool_error failure;
    *member_name = NULL;
    if (map_file(guard, path, file, &failure))
        return true;
    if (error)
        *error = failure;

    struct text other = {0};
#if UNSPOOL_WITH_MACHO
    if (!guard->is_on && failure.status == UNSPOOL_ERROR_IO)
        other = us_dsym_only_file(path);
#endif
    const char *mark = strstr(path, "!/");
    if (mark && !other.size) {
        text_add(&other, path, (size_t)(mark - path));
        *member_name = mark + strlen("!/");
    }
    bool is_mapped =
        other.size && !other.failed && map_file(guard, us_text_string(&other), file, &failure);
    if (!is_mapped && (other.failed || failure.status == UNSPOOL_ERROR_NO_MEMORY))
        us_fail_memory(error);
    us_text_free(&other);
    return is_mapped;
}

/* Returns the object, which takes the file over. If it is NULL, the file is unmapped. */
static struct object *give_file(struct object *object, struct mapped_file *file,
                                unspool_error *error)
{
    if (!object) {
        us_file_watch_free(&file->watch);
        us_file_unmap(file->contents);
        return NULL;
    }
    object->mapped_file = file->contents;
    object->watch = file->watch;
    object->facts = file->opened.facts;
    const char *path = file->opened.real_path;
    if (!object->guard.is_on ||
        (object->real_path = us_arena_string(&object->arena, path, strlen(path))))
        return object;
    us_object_close(object);
    us_fail_memory(error);
    return NULL;
}

struct object *us_object_open(const char *path, const struct wanted_part *wanted,
                              struct warner warner, unspool_error *error)
{
    struct wanted_part part = wanted ? *wanted : (struct wanted_part){0};
    struct mapped_file mapped;
    mapped.watch = (struct file_watch){0};
    const char *member_name;
    if (!map_file_or_container(&part.guard, path, &mapped, &member_name, error))
        return NULL;
    part.guard.user = mapped.opened.facts.author;
    struct bytes file = mapped.contents, image = file;
    const char *failure = member_name || is_archive(file)
                              ? us_archive_member(file, member_name, part.offset_in_archive, &image)
                              : NULL;
    struct object *object = failure ? NULL : us_object_from_part(path, image, &part, warner, error);
    if (failure)
        us_fail(error, UNSPOOL_ERROR_FORMAT, "%s: %s", path, failure);
    if (object)
        object->image_offset = member_name ? 0 : (uint64_t)(image.data - file.data);
    return give_file(object, &mapped, error);
}

struct object *us_object_open_unparsed(const char *path, const struct guard *guard,
                                       struct warner warner, unspool_error *error)
{
    struct mapped_file mapped;
    mapped.watch = (struct file_watch){0};
    if (!map_file(guard, path, &mapped, error))
        return NULL;
    struct object *object = us_object_new(path, warner, error);
    if (object) {
        object->image = mapped.contents;
        object->guard = *guard;
        object->guard.user = mapped.opened.facts.author;
    }
    return give_file(object, &mapped, error);
}

bool us_object_is_intact(struct object *object, unspool_error *error)
{
    if (!object || us_file_is_intact(&object->watch, error))
        return true;
    atomic_store(&object->is_change_reported, true);
    return false;
}

bool us_object_file_status(const struct object *object, struct file_status *status)
{
    if (object->real_path) {
        *status = object->facts.status;
        return true;
    }
    if (!object->watch.path || strcmp(object->watch.path, object->path) != 0)
        return us_guarded_status(&object->guard, object->path, status);
    *status = object->watch.status;
    return true;
}
