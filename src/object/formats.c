/* The formats that this build reads, and choosing one for an image. */
#include <strings.h>

#include "base/file.h"
#include "object/breakpad/breakpad.h"
#include "object/elf/elf.h"
#include "object/macho/macho.h"
#include "object/object.h"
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
