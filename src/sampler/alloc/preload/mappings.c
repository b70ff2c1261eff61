/*
 * The recorder may have no perf events, and the process may be gone before it could read /proc. So
 * the process itself describes each piece of code, before the first stack that passes through it.
 */
#include "self/self.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "procfs/maps.h"
#include "sampler/alloc/preload/preload.h"

struct loaded {
    uintptr_t header; /* 0 if the loader does not say. */
    const char *name;
    uint64_t identity;
};

/* The loader gives a closed library's addresses to the next, so they alone do not identify it. */
static struct loaded ask_loader(uintptr_t address)
{
#ifdef DLFO_EH_SEGMENT_TYPE
    struct dl_find_object found;
    if (_dl_find_object((void *)pointer_to(address), &found) == 0) {
        const char *name = found.dlfo_link_map->l_name;
        uint64_t identity = us_hash_bytes(bytes_of_string(name)) ^
                            hash_mix((uintptr_t)found.dlfo_map_start) ^
                            hash_mix(hash_mix((uintptr_t)found.dlfo_eh_frame)) ^
                            us_guess_identity(&current_self()->host, address, false);
        return (struct loaded){(uintptr_t)found.dlfo_map_start, name, identity};
    }
#else
    (void)address;
#endif
    return (struct loaded){0};
}

static bool is_permanent(uintptr_t address)
{
    const struct region *region = us_space_region(current_self()->map->found, address);
    return region && region->tag == &us_permanent;
}

/* All zeros if /proc does not say. Its path lasts until the next call. */
static struct maps_line find_in_maps(uintptr_t address)
{
    char *text = us_process->maps_text;
    struct maps_line line = {0};
    long file = syscall(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC), got;
    for (size_t size = 0; file >= 0 && line.end <= address;) {
        if ((got = syscall(SYS_read, file, text + size, sizeof us_process->maps_text - size)) <= 0)
            break;
        size += (size_t)got;
        const char *last = memrchr(text, '\n', size);
        size_t whole = last ? (size_t)(last + 1 - text) : 0;
        struct cursor lines = cursor_over((struct bytes){(const uint8_t *)text, whole});
        while (cursor_left(&lines) && line.end <= address)
            line = cursor_maps_line(&lines);
        if (line.end <= address)
            memmove(text, text + whole, size -= whole);
    }
    if (file >= 0)
        syscall(SYS_close, file);
    return line.start <= address && address < line.end ? line : (struct maps_line){0};
}

static bool describe_segment(uintptr_t header, uintptr_t address, struct mapping_message *mapping)
{
    struct library_view *view = &us_process->view;
    const struct segment *segment =
        header && us_view_library(view, header)
            ? us_object_segment_at(&view->object, address - view->load_bias)
            : NULL;
    if (!segment)
        return false;
    uint64_t page = getauxval(AT_PAGESZ), start = view->load_bias + segment->link_address;
    mapping->start = start / page * page;
    mapping->end = (start + segment->memory_size + page - 1) / page * page;
    mapping->file_offset = segment->file_offset / page * page;
    struct bytes id = view->object.build_id;
    if (id.size && id.size <= sizeof mapping->build_id) {
        mapping->build_id_size = (uint32_t)id.size;
        memcpy(mapping->build_id, id.data, id.size);
    }
    return true;
}

static struct known_range send_mapping(uintptr_t address)
{
    struct loaded loaded = ask_loader(address);
    struct maps_line line = find_in_maps(address);
    struct mapping_message mapping = {line.start, line.end, line.file_offset, .inode = line.inode};
    struct bytes path = line.path;
    bool stays = is_permanent(address);
    if (describe_segment(loaded.header, address, &mapping)) {
        if (!path.size)
            path = bytes_of_string(*loaded.name ? loaded.name : pointer_to(getauxval(AT_EXECFN)));
    } else if (!stays) {
        path.size = 0; /* Nothing would show when another file took this one's place. */
    }
    if (!mapping.end) {
        mapping.start = address / PROBED_PAGE * PROBED_PAGE;
        mapping.end = mapping.start + PROBED_PAGE;
    }
    const struct bytes parts[] = {{(const uint8_t *)&mapping, sizeof mapping}, path};
    us_send(MESSAGE_MAPPING, parts, path.size ? 2 : 1);
    return (struct known_range){(uintptr_t)mapping.start, (uintptr_t)mapping.end, loaded.identity,
                                stays};
}

static bool holds(const struct known_range *range, uintptr_t address)
{
    return range->start <= address && address < range->end;
}

static struct known_range range_of(uintptr_t address)
{
    struct known_range *ranges = us_process->ranges;
    size_t count = us_process->range_count, kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (holds(&ranges[i], address) &&
            (ranges[i].is_permanent || ranges[i].identity == ask_loader(address).identity))
            return ranges[i];
    }
    struct known_range added = send_mapping(address);
    for (size_t i = 0; i < count && count < MOST_KNOWN_RANGES; i++) {
        if (ranges[i].end <= added.start || added.end <= ranges[i].start)
            ranges[kept++] = ranges[i];
    }
    ranges[kept] = added;
    us_process->range_count = kept + 1;
    return added;
}

void us_send_mappings(const unspool_frame *frames, size_t count)
{
    struct known_range last = {0};
    for (size_t i = count; i--;) {
        uintptr_t address = (uintptr_t)frames[i].address - frames[i].kind;
        if (!holds(&last, address))
            last = range_of(address);
    }
}
