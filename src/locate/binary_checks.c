/* Making sure that a file is the binary that was loaded. */
#include "base/file.h"
#include "locate/binary_search.h"
#include "object/elf/elf.h"
#include "object/pe/pe.h"

enum {
    TEXT_HASH_SIZE = 16,
    HASHED_TEXT_SIZE = 4096,
    /* Linux loads the libraries of a 32-bit process above this, and no 64-bit one's below 4 GB. */
    LOWEST_32_BIT_LIBRARY = 1 << 30,
};

/* ---- The platform ---- */

static unspool_arch arch_32_of(unspool_arch arch)
{
    return arch == UNSPOOL_ARCH_X86_64    ? UNSPOOL_ARCH_X86
           : arch == UNSPOOL_ARCH_AARCH64 ? UNSPOOL_ARCH_ARM
                                          : arch;
}

/* Wine maps PE files. Any other system's file is just another build with the same name. */
static bool may_run_on_linux(const struct wanted_binary *wanted, const struct object *file)
{
    const char *name = us_path_base_name(wanted->path);
    bool has_windows_name = strchr(name, '.') && !strstr(name, ".so");
    return is_elf(file) || (has_windows_name && !file->is_apple);
}

/* A recording gives only its kernel's architecture. Addresses tell whether a process is 32-bit. */
static bool suits_kernel(const struct wanted_binary *wanted, const struct object *file)
{
    struct file_mapping mapping = wanted->mapping;
    if (arch_32_of(file->arch) != arch_32_of(wanted->arch))
        return false;
    if (mapping.end - 1 > UINT32_MAX || (wanted->is_in_64_bit_process && is_elf(file)))
        return file->address_size == 8;
    if (file->has_fixed_addresses)
        return file->address_size == 8 ? mapping.start < LOWEST_32_BIT_LIBRARY ||
                                             us_object_is_fixed_at(file, mapping.start, mapping.end)
                                       : us_object_is_fixed_at(file, mapping.start, mapping.end);
    return file->address_size == 4 || mapping.start < LOWEST_32_BIT_LIBRARY ||
           is_at_own_path(wanted, file);
}

static bool suits_platform(const struct wanted_binary *wanted, const struct object *file)
{
    if (wanted->system && is_elf(file) != (wanted->system == SYSTEM_LINUX))
        return false;
    if (!wanted->arch)
        return true;
    if (!wanted->arch_is_of_kernel)
        return file->arch == wanted->arch;
    return has_proof(wanted) || (may_run_on_linux(wanted, file) && suits_kernel(wanted, file)) ||
           has_inode(wanted, file->path);
}

/* ---- The build ---- */

/* With no build id, Breakpad folds the first page of .text into 16 bytes. */
static bool matches_text_hash(struct bytes id, const struct object *file)
{
    uint8_t hash[TEXT_HASH_SIZE] = {0};
    struct bytes text = bytes_surviving(object_section_bytes(file, ".text"), 0, HASHED_TEXT_SIZE);
    if (file->build_id.size)
        memcpy(hash, file->build_id.data, MIN(file->build_id.size, sizeof hash));
    for (size_t i = 0; !file->build_id.size && i < text.size; i++)
        hash[i % sizeof hash] ^= text.data[i];
    return bytes_equal(id, (struct bytes){hash, sizeof hash});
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

static bool has_same_landmarks(const struct wanted_binary *wanted, const struct object *file)
{
    const struct evidence *evidence = &wanted->evidence;
    const struct section *dynamic = us_object_section(file, ".dynamic");
    uint64_t load_bias = wanted->base - us_link_base(file);
    return (!evidence->entry_address || evidence->entry_address == file->entry_point + load_bias) &&
           (!evidence->dynamic_address ||
            (dynamic && evidence->dynamic_address == dynamic->link_address + load_bias));
}

static bool has_same_code(const struct object *loaded, const struct object *file)
{
    for (size_t i = 0; i < loaded->segments.count; i++) {
        const struct segment *segment = &loaded->segments.items[i];
        if (segment->executable &&
            !bytes_equal(segment->contents, us_object_bytes_at(file, segment->link_address)))
            return false;
    }
    return true;
}

static const char *find_fault_without_id(const struct wanted_binary *wanted,
                                         const struct object *file)
{
    if (wanted->system == SYSTEM_WINDOWS)
        return has_same_stamps(&wanted->evidence, file) ? NULL
                                                        : "its time stamp or size does not match";
    if (!has_same_landmarks(wanted, file) ||
        (wanted->header && !has_same_segments(wanted->header, file)))
        return "its layout does not match";
    if (wanted->loaded && !has_same_code(wanted->loaded, file))
        return "its code does not match";
    /* With no header, the process has ended meanwhile, or hides its memory. */
    if (wanted->is_running && !wanted->header && wanted->evidence.inode &&
        !has_inode(wanted, file->path))
        return "it is not the file that is mapped";
    return wanted->recording ? us_find_change(wanted, file) : NULL;
}

/* ---- The layout ---- */

static bool has_same_offsets(const struct object *header, const struct object *file)
{
    bool is_same = has_same_segments(header, file);
    for (size_t i = 0; is_same && i < file->segments.count; i++)
        is_same = header->segments.items[i].file_offset == file->segments.items[i].file_offset;
    return is_same;
}

static bool place(struct binary_search *binary, const struct object *file)
{
    const struct wanted_binary *wanted = binary->wanted;
    struct placement *placement = &binary->placement;
    *placement = (struct placement){.method = PLACED_BY_OFFSETS};
    bool has_offsets = wanted->mapping.end && !binary->wants_debug_file;
    if (has_offsets && wanted->header && has_same_offsets(wanted->header, file))
        return true;
    if (wanted->header || (wanted->base && !has_offsets))
        return us_place_by_base(file, wanted->header, wanted->base, placement);
    if (!wanted->mapping.end)
        return true;
    /* Only a build id can say that a file of another layout has the same code. */
    if (us_place_by_mapping(file, wanted->mapping, placement))
        return placement->method == PLACED_BY_OFFSETS || has_proof(wanted);
    /* The very file that was mapped is right, however odd the mapping. */
    return has_offsets && has_inode(wanted, file->path);
}

const char *us_find_fault_in_binary(struct search *search, struct object *file)
{
    struct binary_search *binary = (struct binary_search *)search;
    const struct wanted_binary *wanted = binary->wanted;
    const struct evidence *evidence = &wanted->evidence;
    if (file->breakpad && is_placed(wanted))
        return ""; /* Symbol files have a search of their own. */
    if (!suits_platform(wanted, file))
        return "it is for another platform";
    if (evidence->may_be_text_hash && !matches_text_hash(evidence->build_id, file))
        return "its build id does not match";
    /* A PE in this process always has its stamps at hand, even if it has an id too. */
    bool relies_on_id = evidence->build_id.size &&
                        !(wanted->system == SYSTEM_WINDOWS && wanted->loaded && !file->pdb);
    const char *fault = relies_on_id ? NULL : find_fault_without_id(wanted, file);
    if (fault)
        return fault;
    if (!binary->wants_debug_file && is_placed(wanted) && us_lacks_code(file)) {
        binary->has_met_debug_file = true;
        return "";
    }
    return place(binary, file) ? NULL : "its layout does not match";
}
