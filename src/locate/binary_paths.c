/* Where a binary is looked for, in order. */
#include <ctype.h>

#include "base/file.h"
#include "locate/binary_search.h"
#include "locate/macho/dsym.h"
#include "locate/pe/store.h"
#include "locate/vdso.h"
#include "procfs/maps.h"

static const char *name_of(const struct wanted_binary *wanted)
{
    return us_base_name(wanted->path, wanted->system == SYSTEM_WINDOWS);
}

/* The path loses its drive. One slash is left at the start, as two would name a server. */
static const char *from_windows_path(struct text *local, const char *path, bool in_lower_case)
{
    const char *drive_end = strchr(path, ':');
    for (const char *at = drive_end ? drive_end + 1 : path; *at; at++) {
        int character = *at == '\\' ? '/' : in_lower_case ? tolower((uint8_t)*at) : *at;
        if (character != '/' || !local->size || local->data[local->size - 1] != '/')
            text_add_char(local, (char)character);
    }
    return us_text_string(local);
}

static void try_joined(struct search *search, const char *folder, const char *path)
{
    us_search_try(search, "%s%s%s", folder, *folder && *path != '/' ? "/" : "", path);
}

/* Windows ignores case, and its dumps often differ in it from the files. */
static void try_below(struct binary_search *binary, const char *folder, const char *path)
{
    struct search *search = &binary->search;
    if (binary->wanted->system != SYSTEM_WINDOWS || (binary->wanted->loaded && !*folder)) {
        try_joined(search, folder, path);
        return;
    }
    struct text exact = {0}, lower = {0};
    try_joined(search, folder, from_windows_path(&exact, path, false));
    if (strcmp(us_text_string(&exact), from_windows_path(&lower, path, true)) != 0)
        try_joined(search, folder, us_text_string(&lower));
    if (exact.failed || lower.failed)
        us_search_lacks_memory(search);
    us_text_free(&exact);
    us_text_free(&lower);
}

/* /proc/PID leads to a process's program, its container's files and, for root, deleted ones. */
static void try_in_process(struct binary_search *binary)
{
    const struct wanted_binary *wanted = binary->wanted;
    struct search *search = &binary->search;
    struct text view = {0};
    for (unsigned i = 0; wanted->pid > 0 && !search->found && i < VIEWS_OF_MAPPED_FILE; i++) {
        if (i == VIEW_OF_ROOT && (wanted->is_deleted || *wanted->path != '/'))
            continue;
        const char *path = path_of_mapped_file(&view, i, wanted->pid, wanted->mapping.start,
                                               wanted->mapping.end, bytes_of_string(wanted->path));
        /* A recording's pid may be another process's by now, and a program may be the loader. */
        search->is_guessing = !wanted->is_running || i == VIEW_OF_PROGRAM;
        if (has_proof(wanted) || !search->is_guessing || has_inode(wanted, path))
            us_search_try(search, "%s", path);
    }
    search->is_guessing = false;
    if (view.failed)
        us_search_lacks_memory(search);
    us_text_free(&view);
}

/* Crashpad gives only a library's soname, so the usual folders are tried. */
static void try_library_folders(struct binary_search *binary, const char *root)
{
    static const struct {
        const char *multiarch, *bits;
    } folders[] = {
        [UNSPOOL_ARCH_X86_64] = {"x86_64-linux-gnu", "64"},
        [UNSPOOL_ARCH_X86] = {"i386-linux-gnu", "32"},
        [UNSPOOL_ARCH_AARCH64] = {"aarch64-linux-gnu", "64"},
        [UNSPOOL_ARCH_ARM] = {"arm-linux-gnueabihf", "32"},
    };
    size_t arch = binary->wanted->arch;
    const char *name = binary->wanted->path;
    if (arch >= COUNT_OF(folders) || !folders[arch].multiarch)
        return;
    us_search_try(&binary->search, "%s/lib/%s/%s", root, folders[arch].multiarch, name);
    us_search_try(&binary->search, "%s/usr/lib/%s/%s", root, folders[arch].multiarch, name);
    us_search_try(&binary->search, "%s/usr/lib%s/%s", root, folders[arch].bits, name);
    us_search_try(&binary->search, "%s/usr/lib/%s", root, name);
}

static void try_own_path(struct binary_search *binary)
{
    const struct wanted_binary *wanted = binary->wanted;
    bool can_be_checked = has_proof(wanted) || wanted->evidence.entry_address || wanted->loaded ||
                          wanted->evidence.fingerprint.size;
    if (!has_proof(wanted) && (wanted->is_running || !has_inode(wanted, wanted->path)))
        try_in_process(binary);
    /* With a symfs the path is another machine's, so a file here must prove itself. */
    if (can_be_checked || (!*binary->search.locator->symfs && !wanted->is_deleted))
        try_below(binary, "", wanted->path);
    if (has_proof(wanted))
        try_in_process(binary);
    if (wanted->program_link)
        us_search_try(&binary->search, "%s", wanted->program_link);
}

static void try_by_name(struct binary_search *binary)
{
    const struct wanted_binary *wanted = binary->wanted;
    const unspool_locator *locator = binary->search.locator;
    const char *name = name_of(wanted);
    if (wanted->named_path)
        us_search_try(&binary->search, "%s", wanted->named_path);
    if (!has_proof(wanted))
        us_search_try_kept(&binary->search, wanted->path);
    if (*locator->symfs) {
        try_below(binary, locator->symfs, wanted->path);
        try_below(binary, locator->symfs, name);
    }
    try_own_path(binary);
    if (has_proof(wanted))
        us_search_try_kept(&binary->search, wanted->path);
    if (wanted->dump_folder)
        try_below(binary, wanted->dump_folder, name);
    if (has_proof(wanted) || wanted->dump_folder || wanted->is_running ||
        wanted->evidence.fingerprint.code_hash) {
        for (size_t i = 0; i < locator->debug_dirs.count; i++)
            try_below(binary, locator->debug_dirs.items[i], name);
    }
#if UNSPOOL_WITH_PE
    if (wanted->system == SYSTEM_WINDOWS)
        us_search_stores_for_pe(&binary->search, name, wanted->evidence.time_stamp,
                                wanted->evidence.image_size);
#endif
    if (wanted->system == SYSTEM_LINUX && has_proof(wanted) && name == wanted->path) {
        if (*locator->symfs)
            try_library_folders(binary, locator->symfs);
        try_library_folders(binary, "");
    }
}

static bool may_be_elf(const struct wanted_binary *wanted)
{
    return wanted->system == SYSTEM_LINUX || wanted->system == SYSTEM_UNKNOWN;
}

static void try_debug_dirs_by_id(struct binary_search *binary, const char *ending)
{
    struct search *search = &binary->search;
    struct bytes id = binary->wanted->evidence.build_id, required = search->build_id;
    /* What may be Breakpad's hash may as well be a whole id, or the start of an indexed one. */
    search->build_id = id;
    for (size_t i = 0; i < search->locator->debug_dirs.count; i++)
        us_search_try_build_id(search, search->locator->debug_dirs.items[i], ending);
    search->build_id = required;
    us_search_try_indexes(search, id);
    search->build_id = id;
}

void us_try_binary_paths(struct binary_search *binary)
{
    struct search *search = &binary->search;
    try_by_name(binary);
    if (!may_be_elf(binary->wanted))
        return;
    try_debug_dirs_by_id(binary, "");
    us_search_try_build_id(search, search->locator->build_id_cache, "/elf");
    us_search_try_debuginfod(search, DEBUGINFOD_EXECUTABLE);
}

void us_try_debug_file_paths(struct binary_search *binary)
{
    const struct wanted_binary *wanted = binary->wanted;
    struct search *search = &binary->search;
    if (binary->has_met_debug_file)
        try_by_name(binary);
    if (!wanted->evidence.build_id.size)
        return;
    if (may_be_elf(wanted)) {
        try_debug_dirs_by_id(binary, ".debug");
        us_search_try_build_id(search, search->locator->build_id_cache, "/debug");
        us_search_try_build_id(search, search->locator->build_id_cache, "/elf");
        us_search_try_debuginfod(search, DEBUGINFOD_DEBUG_INFO);
    }
#if UNSPOOL_WITH_MACHO
    if (wanted->system == SYSTEM_APPLE)
        us_search_for_dsym(search, name_of(wanted), wanted->dump_folder);
#endif
#if UNSPOOL_WITH_PE
    if (wanted->system == SYSTEM_WINDOWS && wanted->evidence.pdb_path) {
        const char *name = us_base_name(wanted->evidence.pdb_path, true);
        if (wanted->dump_folder)
            try_below(binary, wanted->dump_folder, name);
        us_search_stores_for_pdb(search, name, search->build_id);
    }
#endif
}

void us_try_vdso_paths(struct binary_search *binary)
{
    const struct wanted_binary *wanted = binary->wanted;
    struct search *search = &binary->search;
    const char *name = *wanted->path == '[' ? wanted->path : "[vdso]";
    if (*search->locator->symfs)
        try_joined(search, search->locator->symfs, name);
    us_search_try_build_id(search, search->locator->build_id_cache, "/vdso");
    if (search->found ||
        (!has_proof(wanted) && wanted->recording && wanted->recording->is_of_other_kernel))
        return;
    bool is_32_bit = strcmp(name, "[vdso32]") == 0;
    if (is_32_bit || strcmp(name, "[vdso]") == 0)
        us_search_try_running_vdso(search, is_32_bit || wanted->arch == UNSPOOL_ARCH_X86);
}
