/* The code that runtimes have announced. It is read only once a walk has come to such code. */
#include <stdio.h>

#include "base/file.h"
#include "jit/gdb_interface.h"
#include "jit/jitdump.h"
#include "jit/paths.h"
#include "jit/perf_map.h"
#include "locate/locator.h"
#include "threads/target.h"

enum {
    MOST_JITDUMPS = 16,
};

/* The first place where the runtime's file is, or NULL. */
static const char *find_log(struct target *target, const char *path)
{
    const char *symfs = target->options.locator->symfs, *name = us_path_base_name(path);
    char process[32];
    (void)snprintf(process, sizeof process, "/proc/%" PRId32, target->pid);
    const struct {
        const char *folder, *middle, *rest;
    } places[] = {
        {*symfs ? symfs : NULL, "", path},
        {*symfs ? symfs : NULL, "/", name},
        {target->pid ? process : NULL, "/root", path},
        {target->dump_folder, "/", name},
        {*symfs || target->pid ? NULL : "", "", path},
    };
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (!places[i].folder)
            continue;
        struct text text = {0};
        us_text_format(&text, "%s%s%s", places[i].folder, places[i].middle, places[i].rest);
        const char *place = us_keep_text(target, &text);
        if (guarded_file_exists(&target->guard, place))
            return place;
    }
    return NULL;
}

static struct jit_file log_at(const struct target *target, const char *path)
{
    struct jit_file file = {
        .path = path, .warner = target->warner, .guard = target->guard, .has_writer = true};
    char process[32];
    (void)snprintf(process, sizeof process, "/proc/%" PRId32, target->pid);
    us_trust_owner_of(&file, target->pid ? process : target->name);
    return file;
}

static void add_jitdump(struct target *target, const char *path)
{
    struct jitdump dump = {.file = log_at(target, find_log(target, path))};
    struct jit_changes changes = {0};
    if (!dump.file.path) {
        us_warn(&target->warner, "%s: this jitdump was not found", path);
        return;
    }
    allocated(target, us_read_jitdump(&dump, !target->pid, &changes) &&
                          us_apply_jit_changes(target->space, &changes));
    us_free_jit_changes(&changes);
    us_free_jitdump(&dump);
}

void us_seek_generated_code(struct target *target)
{
    target->has_sought_generated_code = true;
    /* Perf map, jitdumps, GDB JIT objects: each says more than the last, and overrides it. */
    const char *map = target->perf_map_path ? find_log(target, target->perf_map_path) : NULL;
    if (map)
        allocated(target, us_add_perf_map(target->space, log_at(target, map)));
    if (target->system != SYSTEM_LINUX)
        return;
    enum jit_runtime runtime = JIT_UNKNOWN;
    for (struct dict_entry *entry = target->images.newest; entry; entry = entry->older) {
        struct image *image = entry->value.pointer;
        if (image) {
            us_seek_image(target, image);
            runtime = runtime ? runtime : us_jit_runtime_in(image->path);
        }
    }
    if (runtime && target->perf_map_path && !map && !target->jitdump_paths.count)
        us_warn(&target->warner, "%s: %s", target->perf_map_path, us_why_no_jit_names(runtime));
    if (target->jitdump_paths.count > MOST_JITDUMPS)
        us_warn(&target->warner, "%s: only its first %d jitdumps are read", target->name,
                MOST_JITDUMPS);
    for (size_t i = 0; i < MIN(target->jitdump_paths.count, MOST_JITDUMPS); i++)
        add_jitdump(target, target->jitdump_paths.items[i]);
    struct gdb_reader reader = {us_read_target, target, target->warner,
                                .bytes_left = target->copy_budget};
    allocated(target, us_add_gdb_objects(&reader, target->space));
    target->copy_budget = reader.bytes_left;
}
