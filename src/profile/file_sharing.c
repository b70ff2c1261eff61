#include "profile/file_sharing.h"

#include "base/text.h"
#include "profile/binary_files.h"

bool us_file_fits(const struct binary_file *file, const struct mapping *mapping,
                  struct placement *placement)
{
    const struct object *object = file->module->binary;
    return !file->is_debug_only && !object->image_offset && !file_is_spoiled(file) &&
           bytes_equal(object->build_id, mapping->build_id) &&
           us_place_by_mapping(object, file_mapping_of(mapping), placement) &&
           placement->method == PLACED_BY_OFFSETS;
}

/* A debug link names a file that is looked for beside the binary, so another folder may have it. */
static bool misses_debug_file(unspool_module *module)
{
    return us_object_section(module->binary, ".gnu_debuglink") && !us_module_debug_file(module);
}

static bool may_have_dwarf_package(const struct guard *guard, const char *path)
{
    struct text package = {0};
    us_text_format(&package, "%s.dwp", path);
    bool may_exist = guarded_file_exists(guard, us_text_string(&package)) || package.failed;
    us_text_free(&package);
    return may_exist;
}

bool us_is_link_to_file(const struct binary_file *file, const char *path)
{
    struct file_status status;
    const struct guard guard = with_our_rights(file->module->binary->guard);
    return us_guarded_status(&guard, path, &status) && status.device == file->status.device &&
           status.inode == file->status.inode && status.changed == file->status.changed &&
           !may_have_dwarf_package(&guard, path) && !misses_debug_file(file->module);
}

static bool has_same_section(const struct object *ours, const struct object *theirs,
                             const char *name)
{
    const struct section *our_section = us_object_section(ours, name);
    const struct section *their_section = us_object_section(theirs, name);
    return !their_section ||
           (our_section && bytes_equal(our_section->stored, their_section->stored));
}

bool us_file_has_names_of(const struct binary_file *file, unspool_module *other)
{
    /* A build id does not cover these sections. Stripped debug info shows in the file's size. */
    static const char *const unloaded_names[] = {".symtab", ".strtab", ".gnu_debuglink"};
    const struct object *ours = file->module->binary, *theirs = other->binary;
    for (size_t i = 0; i < COUNT_OF(unloaded_names); i++) {
        if (!has_same_section(ours, theirs, unloaded_names[i]))
            return false;
    }
    return theirs->image.size <= ours->image.size &&
           !may_have_dwarf_package(&theirs->guard, theirs->path) &&
           !(misses_debug_file(file->module) && us_module_debug_file(other));
}
