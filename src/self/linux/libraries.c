#include "self/linux/libraries.h"

/* Before the system's <elf.h>, whose macros have the same names. */
#include "object/elf/elf.h"

#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "base/file.h"
#include "procfs/maps.h"
#include "self/linux/loader.h"
#include "self/machine.h"
#include "self/memory.h"
#include "self/self.h"

enum {
    LARGEST_MAPS = 64 << 20,
};

const char us_permanent = 0;

static const char program_link[] = "/proc/self/exe";

bool us_resolve_program(const char *path, char *resolved, size_t capacity)
{
    int saved_errno = errno;
    ssize_t size =
        strcmp(path, program_link) == 0 ? readlink(program_link, resolved, capacity - 1) : -1;
    errno = saved_errno;
    if (size > 0)
        resolved[size] = '\0';
    return size > 0;
}

bool us_view_library(struct library_view *view, uint64_t header_address)
{
    struct bytes program_headers;
    if (!us_is_readable(header_address, PROBED_PAGE) ||
        !us_elf_find_loaded((struct bytes){pointer_to(header_address), PROBED_PAGE},
                            &program_headers, &view->load_bias))
        return false;
    us_begin_view(view);
    us_elf_view_loaded(&view->object, program_headers, view->load_bias);
    us_finish_view(&view->module);
    return true;
}

static bool holds(const struct library *library, uint64_t runtime_address)
{
    return us_object_segment_at(library->module->binary, runtime_address - library->load_bias);
}

static unspool_module *new_view(const char *path, const struct dl_phdr_info *info)
{
    struct object *object = us_object_new(path, (struct warner){0}, NULL);
    unspool_module *module = us_module_new(object, NULL, NULL);
    if (module && vec_reserve(&object->segments, MOST_LOADED_SEGMENTS) &&
        vec_reserve(&object->sections, MOST_LOADED_SECTIONS)) {
        struct bytes headers = {(const uint8_t *)info->dlpi_phdr,
                                info->dlpi_phnum * sizeof *info->dlpi_phdr};
        us_elf_view_loaded(object, headers, info->dlpi_addr);
        /* Libraries' constructors run under the loader's entry point, which no table covers. */
        if (info->dlpi_addr && info->dlpi_addr == getauxval(AT_BASE))
            object->entry_point = ((const ElfW(Ehdr) *)pointer_to(info->dlpi_addr))->e_entry;
        object->build_id.data =
            us_arena_copy(&object->arena, object->build_id.data, object->build_id.size);
        us_finish_view(module);
        unspool_module_prepare(module);
        if (object->build_id.data)
            return module;
    }
    unspool_module_close(module);
    return NULL;
}

/* The kernel loaded no interpreter, though the program has one: it was run as "ld.so PROGRAM". */
static bool was_started_by_loader(const struct dl_phdr_info *program)
{
    for (size_t i = 0; !getauxval(AT_BASE) && i < program->dlpi_phnum; i++) {
        if (program->dlpi_phdr[i].p_type == PT_INTERP)
            return true;
    }
    return false;
}

/* Leaves `path` as it is if /proc cannot tell. Returns false if memory ran out. */
static bool copy_mapped_path(uint64_t address, char *path, size_t capacity)
{
    struct text maps = {0};
    unspool_error error = {0};
    us_file_read("/proc/self/maps", LARGEST_MAPS, &maps, &error);
    for (struct cursor lines = cursor_over(text_bytes(&maps)); cursor_left(&lines);) {
        struct maps_line line = cursor_maps_line(&lines);
        struct bytes name = us_without_deleted_mark(line.path);
        if (line.start <= address && address < line.end && name.size && name.size < capacity) {
            memcpy(path, name.data, name.size);
            path[name.size] = '\0';
        }
    }
    us_text_free(&maps);
    return error.status != UNSPOOL_ERROR_NO_MEMORY;
}

static int add_library(struct dl_phdr_info *info, __attribute__((unused)) size_t size,
                       void *context)
{
    struct library_list *list = context;
    struct library library = {.load_bias = info->dlpi_addr,
                              .is_program = (uintptr_t)info->dlpi_phdr == getauxval(AT_PHDR)};
    char name[PATH_MAX];
    us_copy_text(name, sizeof name, info->dlpi_name);
    const char *path = name;
    if (library.is_program && was_started_by_loader(info))
        list->is_out_of_memory |= !copy_mapped_path((uintptr_t)info->dlpi_phdr, name, sizeof name);
    else if (library.is_program)
        path = program_link;
    else if ((uintptr_t)info->dlpi_phdr - getauxval(AT_SYSINFO_EHDR) < PROBED_PAGE)
        path = "[vdso]";
    library.module = new_view(path, info);
    if (library.module && vec_push(&list->libraries, library))
        return 0;
    unspool_module_close(library.module);
    list->is_out_of_memory = true;
    return 1;
}

/*
 * Marks the libraries that stay loaded. glibc lists those from dlopen() after the loader, and musl
 * never unloads any. The library that holds this code lasts as long as the list does.
 */
static void mark_permanent(struct library_list *list)
{
    struct library *libraries = list->libraries.items;
    bool is_before_loader = false;
    for (size_t i = list->libraries.count; i--;) {
        struct library *library = &libraries[i];
        is_before_loader |=
            libraries[0].is_program && getauxval(AT_BASE) && holds(library, getauxval(AT_BASE));
        library->is_permanent = is_before_loader || library->is_program ||
                                holds(library, getauxval(AT_SYSINFO_EHDR)) ||
                                holds(library, (uintptr_t)&us_permanent);
    }
}

bool us_list_libraries(struct library_list *list, unspool_error *error)
{
    *list = (struct library_list){0};
    us_each_library(add_library, list);
    mark_permanent(list);
    if (!list->is_out_of_memory)
        return true;
    us_free_library_list(list);
    return us_fail_memory(error);
}

void us_free_library_list(struct library_list *list)
{
    for (size_t i = 0; i < list->libraries.count; i++)
        unspool_module_close(list->libraries.items[i].module);
    free(list->libraries.items);
}

bool us_open_library_file(struct self *self, const char *path, const struct object *loaded,
                          struct found_binary *found)
{
    struct wanted_binary wanted = {.path = path, .system = SYSTEM_LINUX, .loaded = loaded};
    /* The program's debug file may lie beside it, so its real path is better than the link. */
    char resolved[PATH_MAX];
    if (us_resolve_program(path, resolved, sizeof resolved)) {
        size_t size = us_without_deleted_mark(bytes_of_string(resolved)).size;
        resolved[size] = '\0';
        wanted.path = resolved;
        wanted.program_link = path;
    } else if (*path != '/' && strchr(path, '/') && loaded->segments.count) {
        /* The loader keeps a relative path as it is, though the program may have moved since. */
        us_copy_text(resolved, sizeof resolved, path);
        copy_mapped_path((uintptr_t)loaded->segments.items[0].contents.data, resolved,
                         sizeof resolved);
        wanted.path = resolved;
    }
    return us_self_locate_file(self, wanted, found);
}

/* The file that an earlier refresh opened. */
static unspool_module *known_file(struct self *self, const struct library *library)
{
    const struct code_map *map = atomic_load(&self->map);
    const struct object *loaded = library->module->binary;
    uint64_t first =
        library->load_bias + (loaded->segments.count ? loaded->segments.items[0].link_address : 0);
    const struct region *region =
        map ? us_space_region_from(map->found, LAYER_MAPPINGS, first) : NULL;
    bool is_same = region && region->load_bias == library->load_bias &&
                   !region->module->binary->is_loaded &&
                   bytes_equal(region->module->binary->build_id, loaded->build_id);
    return is_same ? us_module_hold(region->module) : NULL;
}

static unspool_module *file_of(struct self *self, const struct library *library)
{
    const struct object *loaded = library->module->binary;
    if (!loaded->build_id.size && !library->is_permanent)
        return NULL;
    unspool_module *file = known_file(self, library);
    if (file)
        return file;
    struct found_binary found;
    us_open_library_file(self, loaded->path, loaded, &found);
    unspool_module_close(found.debug_only);
    if (found.module)
        unspool_module_prepare(found.module);
    return found.module;
}

static bool map_library(const struct library *library, unspool_module *module, unspool_space *space)
{
    const struct object *loaded = library->module->binary;
    for (size_t i = 0; i < loaded->segments.count; i++) {
        const struct segment *segment = &loaded->segments.items[i];
        struct region region = {
            .start = library->load_bias + segment->link_address,
            .end = library->load_bias + segment->link_address + segment->memory_size,
            .file_bias = library->load_bias + segment->link_address - segment->file_offset,
            .load_bias = library->load_bias,
            .module = module,
            .tag = library->is_permanent ? &us_permanent : NULL,
        };
        if (segment->executable && segment->memory_size &&
            !us_space_add(space, LAYER_MAPPINGS, &region, NULL))
            return false;
    }
    return true;
}

bool us_map_libraries(struct self *self, const struct library_list *list, bool wants_files,
                      unspool_space *space)
{
    bool is_whole = true;
    for (size_t i = 0; is_whole && i < list->libraries.count; i++) {
        const struct library *library = &list->libraries.items[i];
        /* Static programs have no header for their table, and Arm's tables leave much out. */
        bool needs_file = wants_files || NATIVE_ARCH == UNSPOOL_ARCH_ARM ||
                          !us_object_section(library->module->binary, ".eh_frame_hdr");
        unspool_module *file = needs_file ? file_of(self, library) : NULL;
        is_whole = map_library(library, file ? file : library->module, space);
        unspool_module_close(file);
    }
    return is_whole;
}
