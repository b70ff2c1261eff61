/* A fat file holds a slice for each of several architectures, as <mach-o/fat.h> defines it. */
#include <strings.h>

#include "base/text.h"
#include "object/macho/macho.h"

#define FAT_MAGIC_32 0xcafebabe
#define FAT_MAGIC_64 0xcafebabf

enum {
    MOST_SLICES = 44, /* Java's classes have the same magic, and then a version from 45 up. */
    SUBTYPE = 0xffffff,
    ANY_SUBTYPE = SUBTYPE + 1,
};

struct architecture {
    const char *name, *other_name;
    uint32_t cpu, subtype;
};

/* In order of preference. */
static const struct architecture architectures[] = {
    {"arm64", "aarch64", CPU_ARM64, 0},
    {"arm64e", NULL, CPU_ARM64, 2},
    {"arm64", "aarch64", CPU_ARM64, 1},
    {"x86_64", "x86-64", CPU_X86_64, 3},
    {"x86_64h", NULL, CPU_X86_64, 8},
    {"i386", NULL, 7, ANY_SUBTYPE},
    {"arm", NULL, 12, ANY_SUBTYPE},
    {"ppc", NULL, 18, ANY_SUBTYPE},
    {"unknown", NULL, 0, 0},
};

struct slice {
    const struct architecture *architecture;
    struct bytes image;
};

static const struct architecture *architecture_of(uint32_t cpu, uint32_t subtype)
{
    const struct architecture *known = architectures;
    while (known->cpu && (known->cpu != cpu ||
                          (known->subtype != ANY_SUBTYPE && known->subtype != (subtype & SUBTYPE))))
        known++;
    return known;
}

static uint64_t read_big_endian(struct cursor *cursor, size_t size)
{
    return __builtin_bswap64(cursor_uint(cursor, size)) >> (64 - 8 * size);
}

/* A thin file is its own one slice. Any other kind of file has none. */
static size_t list_slices(struct bytes file, struct slice slices[MOST_SLICES])
{
    struct cursor cursor = cursor_over(file);
    if (us_macho_format.recognises(file)) {
        cursor_skip(&cursor, 4);
        uint32_t cpu = cursor_u32(&cursor);
        slices[0] = (struct slice){architecture_of(cpu, cursor_u32(&cursor)), file};
        return 1;
    }
    uint64_t magic = read_big_endian(&cursor, 4), count = read_big_endian(&cursor, 4);
    if ((magic != FAT_MAGIC_32 && magic != FAT_MAGIC_64) || count > MOST_SLICES)
        return 0;
    size_t word = magic == FAT_MAGIC_64 ? 8 : 4;
    for (size_t i = 0; i < count; i++) {
        uint32_t cpu = (uint32_t)read_big_endian(&cursor, 4);
        slices[i].architecture = architecture_of(cpu, (uint32_t)read_big_endian(&cursor, 4));
        uint64_t offset = read_big_endian(&cursor, word);
        slices[i].image = bytes_surviving(file, offset, read_big_endian(&cursor, word));
        cursor_skip(&cursor, word);
    }
    return (size_t)count;
}

static bool is_named(const struct architecture *architecture, const char *name)
{
    return strcasecmp(name, architecture->name) == 0 ||
           (architecture->other_name && strcasecmp(name, architecture->other_name) == 0);
}

static const struct slice *choose(const struct slice *slices, size_t count,
                                  const struct wanted_part *wanted)
{
    const struct slice *best = NULL;
    for (const struct slice *slice = slices; slice < slices + count; slice++) {
        if (wanted->slice && !is_named(slice->architecture, wanted->slice))
            continue;
        struct bytes uuid = us_macho_uuid(slice->image);
        /* Some crash reporters add an age to it. */
        if (uuid.size && bytes_equal(bytes_slice(wanted->build_id, 0, uuid.size), uuid))
            return slice;
        if (!best || slice->architecture < best->architecture)
            best = slice;
    }
    return best;
}

bool us_macho_choose_slice(const char *path, struct bytes *image, const struct wanted_part *wanted,
                           struct warner warner, unspool_error *error)
{
    struct slice slices[MOST_SLICES];
    size_t count = list_slices(*image, slices);
    if (!count)
        return true;
    const struct slice *chosen = choose(slices, count, wanted);
    struct text names = {0};
    for (size_t i = 0; i < count; i++)
        us_text_format(&names, "%s%s", i ? ", " : "", slices[i].architecture->name);
    bool is_usable = chosen && us_macho_format.recognises(chosen->image);
    if (!chosen)
        us_fail(error, UNSPOOL_ERROR_ARGUMENT, "%s: it has no architecture '%s', only %s", path,
                wanted->slice, us_text_string(&names));
    else if (!is_usable)
        us_fail(error, UNSPOOL_ERROR_FORMAT, "%s: its %s slice is cut short, or is not Mach-O",
                path, chosen->architecture->name);
    else if (count > 1 && !wanted->slice && !wanted->build_id.size)
        us_warn(&warner, "%s: it has %s; using %s, as no architecture was named", path,
                us_text_string(&names), chosen->architecture->name);
    us_text_free(&names);
    if (is_usable)
        *image = chosen->image;
    return is_usable;
}
