#include "symbols/c_like_names.h"

#include "base/system.h"
#include "base/words.h"
#include "demangle/schemes.h"
#include "object/elf/elf.h"

enum {
    LONGEST_SCOPE = 256, /* Of a unit, or a class and its category. It bounds the lookups. */
};

static struct bytes text_between(const char *start, const char *end)
{
    return (struct bytes){(const uint8_t *)start, (size_t)(end - start)};
}

#if UNSPOOL_WITH_ELF
/* Returns false if memory ran out. */
static bool note_symbol(struct c_like_names *names, const char *symbol, bool has_ada)
{
    const char *end = symbol + strnlen(symbol, LONGEST_SCOPE);
    if (skip_prefix(&symbol, "__objc_class_name_"))
        return us_dict_intern(&names->objc_classes, text_between(symbol, end));
    if (skip_prefix(&symbol, "__objc_category_name_"))
        return us_dict_intern(&names->objc_categories, text_between(symbol, end));
    if (has_ada && skip_prefix(&symbol, "_ada_"))
        return us_dict_intern(&names->ada_units, text_between(symbol, end));
    /* GNAT gives each package a counter of its elaborations. */
    if (has_ada && end - symbol > 2 && memcmp(end - 2, "_E", 2) == 0)
        return us_dict_intern(&names->ada_units, text_between(symbol, end - 2));
    return true;
}

static void note_table(struct c_like_names *names, const struct object *object, uint32_t type)
{
    if (!object || object->format != &us_elf_format)
        return;
    struct elf_symbol_table table = us_elf_symbol_table(object, type);
    bool has_ada = us_bytes_contain(table.names, bytes_of_string("__gnat_"));
    if (!has_ada && !us_bytes_contain(table.names, bytes_of_string("__objc_class_name_")))
        return;
    for (size_t i = 0; i < table.entries.size / elf_symbol_size(object); i++) {
        const char *symbol = us_elf_symbol(object, table, i).name;
        if (symbol && !note_symbol(names, symbol, has_ada)) {
            us_object_lacks_memory(object, "demangling");
            return;
        }
    }
}
#endif

static void list_scopes(struct c_like_names *names)
{
    if (!once_begin(&names->listed))
        return;
#if UNSPOOL_WITH_ELF
    note_table(names, names->module->binary, SHT_DYNSYM);
    note_table(names, names->module->binary, SHT_SYMTAB);
    note_table(names, us_module_debug_file(names->module), SHT_SYMTAB);
#endif
    us_once_end(&names->listed);
}

/* The next '_' from `from` on, such that the text from `start` up to it is in `scopes`; or NULL. */
static const char *end_of_scope(const struct dict *scopes, const char *start, const char *from)
{
    for (const char *at = from; *at && at - start < LONGEST_SCOPE; at++) {
        if (*at == '_' && us_dict_find(scopes, text_between(start, at)))
            return at;
    }
    return NULL;
}

static bool is_in_ada_unit(const struct dict *units, const char *name)
{
    if (skip_prefix(&name, "_ada_"))
        return us_dict_find(units, text_between(name, name + strcspn(name, ".@")));
    const char *end = name;
    while ((end = end_of_scope(units, name, end + 1)) && end[1] != '_')
        continue;
    return end;
}

static bool demangle_method(const struct c_like_names *names, const char *name, char *out,
                            size_t capacity)
{
    const char *class = name + strlen("_i_");
    for (const char *end = class; (end = end_of_scope(&names->objc_classes, class, end)); end++) {
        const char *category = end + 1;
        const char *category_end =
            *category == '_' ? category : end_of_scope(&names->objc_categories, class, category);
        if (category_end)
            return us_demangle_objc(name, (size_t)(end - class), (size_t)(category_end - category),
                                    out, capacity);
    }
    return false;
}

bool us_demangle_c_like(struct c_like_names *names, const char *name, char *out, size_t capacity)
{
    bool may_be_method = name[0] == '_' && (name[1] == 'i' || name[1] == 'c') && name[2] == '_';
    bool may_be_ada = is_between(name[0], 'a', 'z') ? strstr(name, "__") != NULL
                                                    : string_begins_with(name, "_ada_");
    if (!names->module || (!may_be_method && !may_be_ada))
        return false;
    list_scopes(names);
    if (may_be_method)
        return demangle_method(names, name, out, capacity);
    return is_in_ada_unit(&names->ada_units, name) && us_demangle_ada(name, out, capacity);
}

void us_c_like_names_free(struct c_like_names *names)
{
    us_dict_free(&names->ada_units);
    us_dict_free(&names->objc_classes);
    us_dict_free(&names->objc_categories);
}
