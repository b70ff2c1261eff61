/* Finding the file of a loaded binary, and making sure that it is the same build. */
#include <ctype.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/file.h"
#include "locate/locator.h"
#include "locate/macho/dsym.h"
#include "locate/pe/store.h"
#include "object/elf/elf.h"
#include "object/pe/pe.h"
#include "threads/target.h"
#include "unwind/arch/arch.h"

enum {
    TEXT_HASH_SIZE = 16,
};

struct wanted {
    struct target *target;
    struct image *image;
    struct object *header; /* From the target's memory; may be NULL. */
    struct bytes build_id;
};

/* ---- Checking a file ---- */

/* With no build id, Breakpad folds the first page of .text into 16 bytes. */
static bool matches_text_hash(struct bytes id, const struct object *file)
{
    uint8_t hash[TEXT_HASH_SIZE] = {0};
    struct bytes text = bytes_surviving(object_section_bytes(file, ".text"), 0, SMALLEST_PAGE);
    if (file->build_id.size)
        memcpy(hash, file->build_id.data, MIN(file->build_id.size, sizeof hash));
    for (size_t i = 0; !file->build_id.size && i < text.size; i++)
        hash[i % sizeof hash] ^= text.data[i];
    return bytes_equal(id, (struct bytes){hash, sizeof hash});
}

static bool has_same_segments(const struct object *header, const struct object *file)
{
    bool is_same =
        header->segments.count == file->segments.count && header->entry_point == file->entry_point;
    for (size_t i = 0; is_same && i < file->segments.count; i++) {
        const struct segment *ours = &header->segments.items[i], *theirs = &file->segments.items[i];
        is_same =
            ours->link_address == theirs->link_address && ours->memory_size == theirs->memory_size;
    }
    return is_same;
}

static bool has_same_landmarks(const struct image *image, const struct object *file)
{
    const struct evidence *evidence = &image->evidence;
    const struct section *dynamic = us_object_section(file, ".dynamic");
    uint64_t load_bias = image->base - us_link_base(file);
    return (!evidence->entry_address || evidence->entry_address == file->entry_point + load_bias) &&
           (!evidence->dynamic_address ||
            (dynamic && evidence->dynamic_address == dynamic->link_address + load_bias));
}

static bool has_same_stamps(const struct evidence *evidence, const struct object *file)
{
#if UNSPOOL_WITH_PE
    struct pe_identity identity;
    return us_pe_identity(file, &identity) && identity.time_stamp == evidence->time_stamp &&
           identity.image_size == evidence->image_size;
#else
    (void)evidence, (void)file;
    return false;
#endif
}

static bool has_inode(const char *path, uint64_t inode)
{
    struct stat status;
    return stat(path, &status) == 0 && status.st_ino == inode;
}

static const char *find_fault(const struct search *search, struct object *file)
{
    const struct wanted *wanted = search->context;
    const struct image *image = wanted->image;
    const struct evidence *evidence = &image->evidence;
    if (file->arch != wanted->target->arch ||
        (file->format == &us_elf_format) != (wanted->target->system == SYSTEM_LINUX))
        return "it is for another platform";
    if (evidence->may_be_text_hash && !matches_text_hash(wanted->build_id, file))
        return "its build id does not match";
    if (wanted->build_id.size)
        return NULL;
    if (wanted->target->system == SYSTEM_WINDOWS)
        return has_same_stamps(evidence, file) ? NULL : "its time stamp or size does not match";
    if (!has_same_landmarks(image, file) ||
        (wanted->header && !has_same_segments(wanted->header, file)))
        return "its layout does not match";
    /* The process has ended meanwhile, or hides its memory. */
    if (!wanted->header && evidence->inode && !has_inode(file->path, evidence->inode))
        return "it is not the file that is mapped";
    return NULL;
}

/* ---- Where to look ---- */

/* Windows' paths lose their drive. One slash is left at the start, as two would name a server. */
static const char *local_path(struct target *target, const char *path, bool in_lower_case)
{
    if (target->system != SYSTEM_WINDOWS)
        return path;
    const char *drive_end = strchr(path, ':');
    struct text local = {0};
    for (const char *at = drive_end ? drive_end + 1 : path; *at; at++) {
        int character = *at == '\\' ? '/' : in_lower_case ? tolower((uint8_t)*at) : *at;
        if (character != '/' || !local.size || local.data[local.size - 1] != '/')
            text_add_char(&local, (char)character);
    }
    return us_keep_text(target, &local);
}

/* Windows ignores case, and its dumps often differ in it from the files. */
static void try_below(struct search *search, const char *folder, const char *path)
{
    struct target *target = ((const struct wanted *)search->context)->target;
    const char *exact = local_path(target, path, false), *lower = local_path(target, path, true);
    const char *separator = *folder && *exact != '/' ? "/" : "";
    us_search_try(search, "%s%s%s", folder, separator, exact);
    if (strcmp(exact, lower) != 0)
        us_search_try(search, "%s%s%s", folder, separator, lower);
}

/* A process shows its container's files and, to root, those that were deleted. */
static void search_in_process(struct search *search, const char *folder, const struct image *image)
{
    const struct code_range *code = image->ranges.items;
    if (!image->is_deleted)
        us_search_try(search, "%s/root%s", folder, image->path);
    if (image->ranges.count)
        us_search_try(search, "%s/map_files/%" PRIx64 "-%" PRIx64, folder, code->start, code->end);
}

/* Crashpad gives only a library's soname. */
static void search_in_library_folders(struct search *search, const char *root)
{
    static const char *const multiarch[] = {
        [UNSPOOL_ARCH_X86_64] = "x86_64-linux-gnu",
        [UNSPOOL_ARCH_X86] = "i386-linux-gnu",
        [UNSPOOL_ARCH_AARCH64] = "aarch64-linux-gnu",
        [UNSPOOL_ARCH_ARM] = "arm-linux-gnueabihf",
    };
    const struct wanted *wanted = search->context;
    const char *name = wanted->image->name;
    unspool_arch arch = wanted->target->arch;
    us_search_try(search, "%s/lib/%s/%s", root, multiarch[arch], name);
    us_search_try(search, "%s/usr/lib/%s/%s", root, multiarch[arch], name);
    us_search_try(search, "%s/usr/lib%d/%s", root, 8 * us_arch(arch)->word_size, name);
    us_search_try(search, "%s/usr/lib/%s", root, name);
}

static void search_for_file(struct search *search, const struct wanted *wanted)
{
    const struct target *target = wanted->target;
    const struct image *image = wanted->image;
    const unspool_locator *locator = search->locator;
    bool has_proof = wanted->build_id.size || target->system == SYSTEM_WINDOWS;
    if (*locator->symfs) {
        try_below(search, locator->symfs, image->path);
        try_below(search, locator->symfs, image->name);
    }
    if (target->process_folder && !has_proof)
        search_in_process(search, target->process_folder, image);
    /* With a symfs the path is another machine's, so a file here must prove itself. */
    if (has_proof || image->evidence.entry_address || (!*locator->symfs && !image->is_deleted))
        try_below(search, "", image->path);
    if (target->process_folder && has_proof)
        search_in_process(search, target->process_folder, image);
    if (target->dump_folder)
        try_below(search, target->dump_folder, image->name);
    for (size_t i = 0; i < locator->debug_dirs.count; i++)
        try_below(search, locator->debug_dirs.items[i], image->name);
#if UNSPOOL_WITH_PE
    if (target->system == SYSTEM_WINDOWS)
        us_search_stores_for_pe(search, image->name, image->evidence.time_stamp,
                                image->evidence.image_size);
#endif
    if (target->system == SYSTEM_LINUX && has_proof && image->name == image->path) {
        if (*locator->symfs)
            search_in_library_folders(search, locator->symfs);
        search_in_library_folders(search, "");
    }
    if (target->system == SYSTEM_LINUX) {
        search->build_id = wanted->build_id; /* What may be a hash may as well be a whole id. */
        for (size_t i = 0; i < locator->debug_dirs.count; i++)
            us_search_try_build_id(search, locator->debug_dirs.items[i], "");
        us_search_try_build_id(search, locator->build_id_cache, "/elf");
        us_search_try_debuginfod(search, DEBUGINFOD_EXECUTABLE);
    }
}

static struct search begin_search(const struct wanted *wanted)
{
    const struct image *image = wanted->image;
    return (struct search){
        .locator = wanted->target->options.locator,
        .warner = wanted->target->warner,
        .build_id = image->evidence.may_be_text_hash ? (struct bytes){0} : wanted->build_id,
        .offset_in_archive = image->ranges.count ? image->ranges.items->file_offset : 0,
        .find_fault = find_fault,
        .context = wanted,
    };
}

static unspool_module *module_of(struct target *target, struct object *binary)
{
    unspool_module *module = us_module_new(binary, &target->options.locator->finder, NULL);
    allocated(target, module || !binary);
    return module;
}

static void add_title(const struct wanted *wanted, struct text *title)
{
    text_add_string(title, wanted->image->path);
#if UNSPOOL_WITH_PE
    if (wanted->target->system == SYSTEM_WINDOWS) {
        const struct evidence *evidence = &wanted->image->evidence;
        text_add_string(title, " (");
        us_add_store_keys(title, evidence->time_stamp, evidence->image_size, wanted->build_id);
        text_add_char(title, ')');
        return;
    }
#endif
    if (wanted->build_id.size) {
        text_add_string(title, " (build id ");
        us_text_add_hex_bytes(title, wanted->build_id);
        text_add_char(title, ')');
    }
}

static unspool_module *find_file(const struct wanted *wanted)
{
    struct search search = begin_search(wanted);
    struct text title = {0};
    unspool_error error;
    add_title(wanted, &title);
    search_for_file(&search, wanted);
    struct object *file = us_search_finish(&search, us_text_string(&title), &error);
    us_text_free(&title);
    if (!file)
        wanted->image->trouble = us_keep_bytes(wanted->target, bytes_of_string(error.message));
    return module_of(wanted->target, file);
}

static unspool_module *find_debug_file(const struct wanted *wanted)
{
    struct search search = begin_search(wanted);
    struct target *target = wanted->target;
    search.build_id = wanted->build_id;
    if (target->system == SYSTEM_LINUX) {
        for (size_t i = 0; i < search.locator->debug_dirs.count; i++)
            us_search_try_build_id(&search, search.locator->debug_dirs.items[i], ".debug");
        us_search_try_debuginfod(&search, DEBUGINFOD_DEBUG_INFO);
    }
#if UNSPOOL_WITH_MACHO
    if (target->system == SYSTEM_APPLE)
        us_search_for_dsym(&search, wanted->image->name, target->dump_folder);
#endif
#if UNSPOOL_WITH_PE
    const char *pdb_path = wanted->image->evidence.pdb_path;
    if (target->system == SYSTEM_WINDOWS && pdb_path && search.build_id.size) {
        try_below(&search, target->dump_folder, us_base_name(pdb_path, true));
        us_search_stores_for_pdb(&search, us_base_name(pdb_path, true), search.build_id);
    }
#endif
    return module_of(target, us_search_finish(&search, "", NULL));
}

static unspool_module *find_vdso(const struct wanted *wanted)
{
    unspool_module_options options = {sizeof options, .warn = wanted->target->warner.warn,
                                      .warn_context = wanted->target->warner.context};
    unspool_module *module =
        wanted->build_id.size
            ? unspool_locate_module(wanted->target->options.locator, "[vdso]",
                                    wanted->build_id.data, wanted->build_id.size, &options, NULL)
            : NULL;
    if (!module)
        wanted->image->trouble = "the kernel's vdso is not in the dump, and ours is another build";
    return module;
}

/* A dump with full memory has it all. */
static struct object *read_loaded_pe(struct target *target, const struct image *image)
{
    struct object *object = NULL;
#if UNSPOOL_WITH_PE
    size_t size = image->evidence.image_size;
    if (size > target->copy_budget || !us_saved_memory_at(target, image->base).size)
        return NULL;
    target->copy_budget -= size;
    struct arena arena = {0};
    uint8_t *copy = us_arena_alloc(&arena, size);
    if (allocated(target, copy) && us_read_saved_memory(target, image->base, copy, size))
        object =
            us_pe_from_loaded_image(image->path, (struct bytes){copy, size}, target->warner, NULL);
    if (object)
        object->image_memory = arena;
    else
        us_arena_free(&arena);
#else
    (void)target, (void)image;
#endif
    return object;
}

static unspool_module *read_from_memory(const struct wanted *wanted)
{
    if (wanted->target->system == SYSTEM_WINDOWS)
        return module_of(wanted->target, read_loaded_pe(wanted->target, wanted->image));
    return wanted->header
               ? module_of(wanted->target,
                           us_read_loaded_elf(wanted->target, wanted->image, wanted->header))
               : NULL;
}

static void find_module(const struct wanted *wanted)
{
    struct image *image = wanted->image;
    if (image->is_vdso) {
        image->module = read_from_memory(wanted);
        image->module = image->module ? image->module : find_vdso(wanted);
    } else if (*image->path != '[') {
        image->module = find_file(wanted);
        image->module = image->module ? image->module : read_from_memory(wanted);
        if (!image->module)
            image->debug_only = find_debug_file(wanted);
    }
}

void us_seek_image(struct target *target, struct image *image)
{
    if (image->is_sought)
        return;
    image->is_sought = true;
    struct wanted wanted = {target, image, NULL, image->evidence.build_id};
    if (target->system == SYSTEM_LINUX)
        wanted.header = us_read_loaded_header(target, image);
    if (wanted.header && !wanted.build_id.size)
        wanted.build_id = wanted.header->build_id;
    find_module(&wanted);
    if (image->module) {
        us_map_module(target, image);
        if (target->dump_folder && target->system != SYSTEM_WINDOWS && !wanted.build_id.size &&
            !image->trouble && !image->is_vdso) {
            struct text doubt = {0};
            us_text_format(&doubt, "%s: the dump has no build id to check it by",
                           image->module->binary->path);
            image->trouble = us_keep_text(target, &doubt);
        }
    }
    us_object_close(wanted.header);
}
