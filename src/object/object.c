#include "object/object.h"

#include <stdlib.h>
#include <strings.h>

#include "base/file.h"
#include "base/words.h"
#include "object/archive.h"
#include "object/breakpad/breakpad.h"
#include "object/elf/elf.h"
#include "object/macho/macho.h"
#include "object/pdb/pdb.h"
#include "object/pe/pe.h"
#include "object/wasm/wasm.h"

static const struct object_format *const formats[] = {
#if UNSPOOL_WITH_ELF
    &us_elf_format,
#endif
#if UNSPOOL_WITH_MACHO
    &us_macho_format,
#endif
#if UNSPOOL_WITH_PE
    &us_pe_format,
    &us_pdb_format,
#endif
#if UNSPOOL_WITH_WASM
    &us_wasm_format,
#endif
#if UNSPOOL_WITH_BREAKPAD
    &us_breakpad_format,
#endif
    NULL,
};

struct object *us_object_new(const char *name, struct warner warner, unspool_error *error)
{
    struct object *object = calloc(1, sizeof *object);
    if (object) {
        object->warner = warner;
        object->path = us_arena_string(&object->arena, name, strlen(name));
        if (object->path)
            return object;
    }
    free(object);
    us_fail_memory(error);
    return NULL;
}

bool us_is_named_as_symbol_file(const char *path)
{
    const char *dot = strchr(us_path_base_name(path), '.');
    while (dot && strncasecmp(dot, ".sym", strlen(".sym")) != 0)
        dot = strchr(dot + 1, '.');
    return dot != NULL;
}

bool us_refuse_format(const char *name, struct bytes image, unspool_error *error)
{
    static const struct {
        bool is_built;
        const char *name, *option, *magic;
        size_t size;
    } all[] = {
        {UNSPOOL_WITH_ELF, "ELF", "ELF", "\177ELF", 4},
        {UNSPOOL_WITH_MACHO, "Mach-O", "MACHO", "\xcf\xfa\xed\xfe", 4},
        {UNSPOOL_WITH_MACHO, "Mach-O", "MACHO", "\xce\xfa\xed\xfe", 4},
        {UNSPOOL_WITH_MACHO, "Mach-O", "MACHO", "\xca\xfe\xba", 3},
        {UNSPOOL_WITH_PE, "PE", "PE", "MZ", 2},
        {UNSPOOL_WITH_WASM, "WebAssembly", "WASM", "\0asm", 4},
        {UNSPOOL_WITH_BREAKPAD, "Breakpad's symbol", "BREAKPAD", "MODULE ", 7},
    };
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        struct bytes magic = {(const uint8_t *)all[i].magic, all[i].size};
        if (!all[i].is_built && bytes_equal(bytes_slice(image, 0, magic.size), magic))
            return us_fail(error, UNSPOOL_ERROR_UNSUPPORTED,
                           "%s: this build cannot read %s files, as UNSPOOL_WITH_%s was off", name,
                           all[i].name, all[i].option);
    }
    if (us_is_named_as_symbol_file(name)) {
        const char *cause = us_why_not_text(image);
        return us_fail(error, UNSPOOL_ERROR_FORMAT, "%s: not a binary or a symbol file: %s", name,
                       cause ? cause : "it does not begin with a MODULE line");
    }
    return us_fail(error, UNSPOOL_ERROR_FORMAT,
                   "%s: not an executable or library of a known format", name);
}

static struct object *parse(const char *name, struct bytes image, const struct guard *guard,
                            struct warner warner, unspool_error *error)
{
    const struct object_format *const *format = formats;
    while (*format && !(*format)->recognises(image))
        format++;
    if (!*format) {
        us_refuse_format(name, image, error);
        return NULL;
    }

    struct object *object = us_object_new(name, warner, error);
    if (!object)
        return NULL;
    object->format = *format;
    object->image = image;
    object->guard = *guard;
    if (!object->format->parse(object, error)) {
        us_object_close(object);
        return NULL;
    }
    for (size_t i = 0; i < object->sections.count; i++)
        object->sections.items[i].is_pinned = once_is_done(&object->sections.items[i].unpacked);
    return object;
}

struct object *us_object_from_image(const char *name, struct bytes image, struct warner warner,
                                    unspool_error *error)
{
    return parse(name, image, &(struct guard){0}, warner, error);
}

struct object *us_object_from_part(const char *name, struct bytes image,
                                   const struct wanted_part *wanted, struct warner warner,
                                   unspool_error *error)
{
#if UNSPOOL_WITH_MACHO
    if (!us_macho_choose_slice(name, &image, wanted, warner, error))
        return NULL;
#endif
    return parse(name, image, &wanted->guard, warner, error);
}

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

static bool add_loose_section(struct object *object, const unspool_section *given)
{
    struct section section = {
        .name = us_arena_string(&object->arena, given->name, strlen(given->name)),
        .link_address = given->link_address,
        .size = given->data_size,
        .stored = {given->data, given->data ? given->data_size : 0},
        .executable = string_begins_with(given->name, ".text"),
    };
    struct segment segment = {
        .link_address = section.link_address,
        .memory_size = section.size,
        .file_offset = section.link_address,
        .contents = section.stored,
        .executable = section.executable,
    };
    bool is_loaded = section.executable || section.link_address;
    return section.name && vec_push(&object->sections, section) &&
           (!is_loaded || vec_push(&object->segments, segment));
}

struct object *us_object_from_sections(const char *name, unspool_arch arch,
                                       const unspool_section *sections, size_t count,
                                       struct warner warner, unspool_error *error)
{
    struct object *object = us_object_new(name, warner, error);
    if (!object)
        return NULL;
    object->arch = arch;
    object->address_size = arch == UNSPOOL_ARCH_X86 || arch == UNSPOOL_ARCH_ARM ? 4 : 8;
    for (size_t i = 0; i < count; i++) {
        if (!add_loose_section(object, &sections[i])) {
            us_object_close(object);
            us_fail_memory(error);
            return NULL;
        }
    }
    return object;
}

bool us_object_is_intact(struct object *object, unspool_error *error)
{
    if (!object || us_file_is_intact(&object->watch, error))
        return true;
    atomic_store(&object->is_change_reported, true);
    return false;
}

void us_object_close(struct object *object)
{
    if (!object)
        return;
    unspool_error change;
    if (!object->is_change_reported && !us_file_is_intact(&object->watch, &change))
        us_warn(&object->warner, "%s, so names and frames from it may be wrong", change.message);
    us_file_watch_free(&object->watch);
    if (object->format && object->format->release)
        object->format->release(object);
    for (size_t i = 0; i < object->sections.count; i++)
        free((void *)object->sections.items[i].plain.data);
    free(object->sections.items);
    free(object->segments.items);
    us_arena_free(&object->arena);
    us_arena_free(&object->image_memory);
    us_file_unmap(object->mapped_file);
    free(object);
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

size_t us_object_size(const struct object *object)
{
    if (!object)
        return 0;
    return sizeof *object + arena_size(&object->arena) + arena_size(&object->image_memory) +
           us_file_heap_size(object->mapped_file) + vec_size(&object->segments) +
           vec_size(&object->sections) + heap_count_get(&object->unpacked_size) +
           (object->format && object->format->heap_size ? object->format->heap_size(object) : 0);
}

void us_object_charge(struct object *object, struct heap_count *owner_size)
{
    heap_count_add(owner_size, us_object_size(object));
    if (object)
        object->owner_size = owner_size;
}

void us_object_trim(struct object *object)
{
    size_t kept_size = 0;
    for (size_t i = 0; i < object->sections.count; i++) {
        struct section *section = &object->sections.items[i];
        if (!section->is_pinned) {
            free((void *)section->plain.data);
            section->plain = (struct bytes){0};
            once_reset(&section->unpacked);
        }
        kept_size += section->plain.size;
    }
    heap_count_set(&object->unpacked_size, kept_size);
}

bool us_section_adopt_zdebug(struct object *object, struct section *section)
{
    if (!string_begins_with(section->name, ".zdebug_"))
        return true;
    struct cursor cursor = cursor_over(section->stored);
    if (bytes_equal(cursor_bytes(&cursor, 4), bytes_of_string("ZLIB"))) {
        section->size = __builtin_bswap64(cursor_u64(&cursor));
        section->stored = cursor_rest(&cursor);
        section->compression = COMPRESSION_ZLIB;
    }
    char *name = us_arena_string(&object->arena, section->name + 1, strnlen(section->name + 1, 64));
    if (name)
        name[0] = '.';
    section->name = name;
    return name != NULL;
}

struct section *us_object_section(const struct object *object, const char *name)
{
    for (size_t i = 0; object && i < object->sections.count; i++) {
        struct section *section = &object->sections.items[i];
        if (section->stored.size && strcmp(section->name, name) == 0)
            return section;
    }
    return NULL;
}

uint64_t us_room_to_unpack(const struct object *object)
{
    size_t limit = object->guard.memory_limit, used = heap_count_get(&object->unpacked_size);
    bool has_limit = limit && (object->guard.is_live || object->guard.user != TRUSTED_USER);
    return has_limit ? limit - MIN(limit, used) : UINT64_MAX;
}

struct bytes us_section_bytes(const struct object *object, struct section *section)
{
    if (!section)
        return (struct bytes){0};
    if (section->compression == COMPRESSION_NONE)
        return section->stored;
    if (once_begin(&section->unpacked)) {
        const char *failure = us_decompress_within(us_room_to_unpack(object), section->compression,
                                                   section->stored, section->size, &section->plain);
        if (failure)
            us_warn(&object->warner, "%s: cannot read %s: %s", object->path, section->name,
                    failure);
        heap_count_add((struct heap_count *)&object->unpacked_size, section->plain.size);
        if (object->owner_size)
            heap_count_add(object->owner_size, section->plain.size);
        us_once_end(&section->unpacked);
    }
    return section->plain;
}

void us_object_lacks_memory(const struct object *object, const char *purpose)
{
    us_warn(&object->warner, "%s: out of memory for %s", object->path, purpose);
}

const struct segment *us_object_segment_at(const struct object *object, uint64_t link_address)
{
    for (size_t i = 0; i < object->segments.count; i++) {
        const struct segment *segment = &object->segments.items[i];
        if (link_address - segment->link_address < segment->memory_size)
            return segment;
    }
    return NULL;
}

struct bytes us_object_bytes_at(const struct object *object, uint64_t link_address)
{
    const struct segment *segment = us_object_segment_at(object, link_address);
    if (!segment)
        return (struct bytes){0};
    struct cursor cursor = cursor_at(segment->contents, link_address - segment->link_address);
    return cursor_rest(&cursor);
}

struct bytes us_object_bytes_before(const struct object *object, uint64_t link_address)
{
    const struct segment *segment = us_object_segment_at(object, link_address - 1);
    return segment ? bytes_slice(segment->contents, 0, link_address - segment->link_address)
                   : (struct bytes){0};
}

bool us_object_is_code(const struct object *object, uint64_t link_address)
{
    bool has_code_sections = false;
    for (size_t i = 0; i < object->sections.count; i++) {
        const struct section *section = &object->sections.items[i];
        if (section->executable && link_address - section->link_address < section->size)
            return true;
        has_code_sections |= section->executable;
    }
    const struct segment *segment = us_object_segment_at(object, link_address);
    return !has_code_sections && segment && segment->executable;
}

bool us_object_is_fixed_at(const struct object *object, uint64_t start, uint64_t end)
{
    for (size_t i = 0; object->has_fixed_addresses && i < object->segments.count; i++) {
        const struct segment *segment = &object->segments.items[i];
        if (segment->executable && (segment->link_address - start < end - start ||
                                    start - segment->link_address < segment->memory_size))
            return true;
    }
    return false;
}

bool us_object_link_address_of(const struct object *object, uint64_t file_offset, uint64_t size,
                               uint64_t *link_address)
{
    if (!object->format) {
        *link_address = file_offset;
        return true;
    }
    file_offset -= object->image_offset;
    /* lld packs segments with different biases into one file page, so permissions must decide. */
    const struct segment *best = NULL;
    for (size_t i = 0; i < object->segments.count; i++) {
        const struct segment *segment = &object->segments.items[i];
        bool overlaps = segment->file_offset - file_offset < size ||
                        file_offset - segment->file_offset < segment->memory_size;
        if (overlaps && (!best || (segment->executable && !best->executable)))
            best = segment;
    }
    if (best)
        *link_address = best->link_address - best->file_offset + file_offset;
    return best != NULL;
}
