#include "profile/private_copies.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/system.h"
#include "base/temporary.h"
#include "profile/binary_files.h"
#include "profile/source.h"

enum {
    LARGEST_PRIVATE_COPY = 32 << 20,
    MOST_PRIVATELY_COPIED = 256 << 20,
    COPIED_AT_ONCE = 32 << 10,
};

/* Reads the file itself, as reading our mapping would make every page resident. */
static bool copy_file(const struct file_watch *watch, uint64_t size, int copy)
{
    struct guarded_file file;
    if (!us_guarded_open(&watch->guard, watch->path, 0, &file, NULL))
        return false;
    int original = file.descriptor;
    uint64_t done = 0;
    struct stat status;
    bool is_same = fstat(original, &status) == 0 && status.st_ino == watch->status.inode &&
                   file.facts.status.size == size;
    uint8_t block[COPIED_AT_ONCE];
    for (ptrdiff_t count; is_same && done < size; done += (uint64_t)count) {
        count = us_read_at(original, block, sizeof block, done);
        if (count <= 0 || write(copy, block, (size_t)count) != count)
            break;
    }
    close(original);
    return done == size;
}

void us_protect_file(struct binaries *binaries, struct binary_file *file)
{
    struct object *object = file->module->binary;
    struct bytes mapped = object->mapped_file;
    /* A file with no watch was small enough to be copied when it was opened. */
    if (!binaries->source->origin.is_watched || !object->watch.path)
        return;
    if (us_is_package_path(object->loaded_path) || mapped.size > LARGEST_PRIVATE_COPY ||
        binaries->privately_copied + mapped.size > MOST_PRIVATELY_COPIED)
        return;
    int copy = us_open_temporary_file();
    if (copy < 0)
        return;
    /* The copy takes the same addresses, so all that points into the file stays valid. */
    if (copy_file(&object->watch, mapped.size, copy) && !file_is_spoiled(file) &&
        mmap((void *)mapped.data, mapped.size, PROT_READ, MAP_PRIVATE | MAP_FIXED, copy, 0) !=
            MAP_FAILED) {
        us_file_watch_free(&object->watch);
        file->copied_size = mapped.size;
        binaries->privately_copied += mapped.size;
    }
    close(copy);
}
