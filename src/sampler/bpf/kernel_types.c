#include "sampler/bpf/kernel_types.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/map.h"
#include "base/prefetch.h"
#include "base/temporary.h"
#include "base/vec.h"
#include "sampler/btf.h"

enum {
    PREFETCH_DISTANCE = 2048,
};

/* All that program/kernel.h declares, as a test checks. Their members' types come with them. */
static const char *const wanted_names[] = {
    "bpf_iter__task",
    "bpf_iter_meta",
    "cgroup",
    "cgroup_subsys_id",
    "cgroup_subsys_state",
    "css_set",
    "kernfs_node",
    "mm_struct",
    "pid",
    "task_struct",
    "thread_info",
    "thread_struct",
    "upid",
    "vm_area_struct",
};

struct extract {
    struct btf_sections kernel;
    VEC(uint32_t) offsets; /* Of each of the kernel's types. */
    VEC(uint32_t) chosen;  /* The kernel's ids, in the order of the new ones. */
    struct map new_ids;
    struct text types, strings;
};

/* ---- Choosing ---- */

/* Gives a type's new id, and chooses it if it has none yet. */
static uint32_t choose(struct extract *extract, uint32_t id)
{
    uintptr_t new_id = (uintptr_t)us_map_get(&extract->new_ids, id);
    if (new_id || !id)
        return (uint32_t)new_id;
    new_id = extract->chosen.count + 1;
    extract->types.failed |= id > extract->offsets.count || !vec_push(&extract->chosen, id) ||
                             /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
                             !us_map_put(&extract->new_ids, id, (void *)new_id);
    return (uint32_t)new_id;
}

static bool is_wanted(struct btf_sections kernel, struct btf_type type)
{
    if (BTF_INFO_KIND(type.info) != BTF_KIND_STRUCT && BTF_INFO_KIND(type.info) != BTF_KIND_ENUM)
        return false;
    struct cursor name = cursor_at(kernel.strings, type.name_off);
    char initial = (char)cursor_u8(&name);
    for (size_t i = 0; i < COUNT_OF(wanted_names); i++) {
        if (initial == *wanted_names[i] &&
            bytes_equal(btf_string(kernel, type.name_off), bytes_of_string(wanted_names[i])))
            return true;
    }
    return false;
}

static bool choose_by_name(struct extract *extract)
{
    struct cursor types = cursor_over(extract->kernel.types);
    while (cursor_left(&types)) {
        /* Each entry's size leads to the next, through megabytes that are not in the cache. */
        prefetch_bytes(bytes_slice(cursor_rest(&types), PREFETCH_DISTANCE, 1));
        if (!vec_push(&extract->offsets, (uint32_t)cursor_offset(&types, extract->kernel.types)))
            return false;
        if (is_wanted(extract->kernel, cursor_btf_entry(&types).head))
            choose(extract, (uint32_t)extract->offsets.count);
    }
    return !types.failed && extract->chosen.count;
}

/* ---- Copying ---- */

static void copy_name(struct extract *extract, uint32_t offset)
{
    struct bytes name = btf_string(extract->kernel, offset);
    text_add_u32(&extract->types, name.size ? (uint32_t)extract->strings.size : 0);
    text_add(&extract->strings, name.data, name.size);
    text_add_char(&extract->strings, '\0');
}

static void copy_reference(struct extract *extract, uint32_t id)
{
    text_add_u32(&extract->types, choose(extract, id));
}

static void copy_details(struct extract *extract, uint32_t kind, struct cursor details)
{
    bool has_members = kind == BTF_KIND_STRUCT || kind == BTF_KIND_UNION;
    while (cursor_left(&details)) {
        if (kind == BTF_KIND_ARRAY)
            copy_reference(extract, cursor_u32(&details)); /* Of its elements. */
        else if (kind != BTF_KIND_INT)
            copy_name(extract, cursor_u32(&details));
        if (has_members || kind == BTF_KIND_ARRAY)
            copy_reference(extract, cursor_u32(&details));
        else if (kind == BTF_KIND_OF_ENUM64)
            text_add_u32(&extract->types, cursor_u32(&details));
        text_add_u32(&extract->types, cursor_u32(&details));
    }
}

static void copy_type(struct extract *extract, uint32_t id)
{
    struct cursor place = cursor_at(extract->kernel.types, extract->offsets.items[id - 1]);
    struct btf_entry entry = cursor_btf_entry(&place);
    uint32_t kind = BTF_INFO_KIND(entry.head.info);
    copy_name(extract, entry.head.name_off);
    text_add_u32(&extract->types, entry.head.info);
    switch (kind) {
    case BTF_KIND_PTR: /* libbpf takes any pointer for any other, so all point to void. */
        text_add_u32(&extract->types, 0);
        break;
    case BTF_KIND_TYPEDEF:
    case BTF_KIND_VOLATILE:
    case BTF_KIND_CONST:
    case BTF_KIND_RESTRICT:
    case BTF_KIND_OF_TYPE_TAG:
        copy_reference(extract, entry.head.type);
        break;
    default:
        text_add_u32(&extract->types, entry.head.size);
        copy_details(extract, kind, cursor_over(entry.details));
    }
}

/* Returns false if `kernel` cannot be read, or memory ran out. */
static bool write_extract(struct bytes kernel, struct text *out)
{
    struct extract extract = {.kernel = btf_sections_of(kernel)};
    text_add_char(&extract.strings, '\0');
    bool is_read = choose_by_name(&extract);
    for (size_t i = 0; is_read && !extract.types.failed && i < extract.chosen.count; i++)
        copy_type(&extract, extract.chosen.items[i]);
    struct btf_header header = {
        .magic = BTF_MAGIC,
        .version = BTF_VERSION,
        .hdr_len = sizeof header,
        .type_len = (uint32_t)extract.types.size,
        .str_off = (uint32_t)extract.types.size,
        .str_len = (uint32_t)extract.strings.size,
    };
    text_add(out, &header, sizeof header);
    text_add(out, extract.types.data, extract.types.size);
    text_add(out, extract.strings.data, extract.strings.size);
    bool is_done = is_read && !extract.types.failed && !extract.strings.failed && !out->failed;
    free(extract.offsets.items);
    free(extract.chosen.items);
    us_map_free(&extract.new_ids);
    us_text_free(&extract.types);
    us_text_free(&extract.strings);
    return is_done;
}

/* ---- The files ---- */

/* Empty before Linux 6.16. us_file_map() asks for a page past the end, which this file refuses. */
static struct bytes map_kernel_types(void)
{
    uint64_t size;
    int file = us_file_open(KERNEL_BTF_PATH, &size, NULL);
    if (file < 0)
        return (struct bytes){0};
    void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    return data == MAP_FAILED ? (struct bytes){0} : (struct bytes){data, size};
}

int us_extract_kernel_types(void)
{
    struct bytes mapped = map_kernel_types();
    struct text copy = {0}, extract = {0};
    bool is_done = mapped.size ? write_extract(mapped, &extract)
                               : us_file_read(KERNEL_BTF_PATH, INT32_MAX, &copy, NULL) &&
                                     write_extract(text_bytes(&copy), &extract);
    int file = is_done ? memfd_create("kernel types", MFD_CLOEXEC) : -1;
    if (file >= 0 && !us_write_at(file, text_bytes(&extract), 0)) {
        close(file);
        file = -1;
    }
    if (mapped.size)
        munmap((void *)mapped.data, mapped.size);
    us_text_free(&copy);
    us_text_free(&extract);
    return file;
}
