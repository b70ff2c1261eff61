#include "symbols/symbol_names.h"

#include "base/sort.h"
#include "object/thunks.h"

struct stub_name {
    struct names *names; /* NULL if the target's name is readable already. */
    struct bytes target;
    const char *suffix;
};

static void write_stub_name(const void *context, struct text *text)
{
    const struct stub_name *stub = context;
    if (stub->names)
        us_names_add_readable(stub->names, stub->target, text);
    else
        text_add(text, stub->target.data, stub->target.size);
    text_add_string(text, stub->suffix);
}

/* Parts "TARGET@plt" or "TARGET@stub". */
static struct stub_name split_stub_name(const char *name)
{
    const char *suffix = strrchr(name, '@');
    suffix = suffix ? suffix : name + strlen(name);
    return (struct stub_name){NULL, {(const uint8_t *)name, (size_t)(suffix - name)}, suffix};
}

static const char *best_alias(unspool_module *module, struct names *names,
                              const struct symbol *symbol)
{
    const struct symbol_index *index = us_module_symbols(module);
    const struct rival *rivals = index->rivals.items;
    const char *best = NULL;
    for (size_t i =
             count_keys_up_to(rivals, index->rivals.count, sizeof *rivals, symbol->link_address);
         i-- && rivals[i].link_address == symbol->link_address;) {
        const char *name = us_names_readable(names, rivals[i].name);
        if (!best || !us_is_better_name(best, name))
            best = name;
    }
    return best;
}

const char *us_symbol_name(unspool_module *module, struct names *names, const struct symbol *symbol)
{
    if (!names->demangle)
        return symbol->name;
    struct stub_name stub = {.suffix = "@thunk"};
    if (symbol->is_stub)
        stub = split_stub_name(symbol->name);
    else if (has_thunks(module->binary))
        stub.target = us_thunk_target_name(symbol);
    stub.names = names;
    if (stub.target.size)
        return us_names_composed(names, symbol, symbol->name, write_stub_name, &stub);
    return symbol->has_rivals ? best_alias(module, names, symbol)
                              : us_names_readable(names, symbol->name);
}

const char *us_thunk_name(unspool_module *module, struct names *names, uint64_t link_address,
                          uint64_t *start)
{
    struct thunk thunk;
    if (!us_thunk_at(module->binary, link_address, &thunk))
        return NULL;
    const struct symbol *target = us_symbol_at(us_module_symbols(module), thunk.target);
    if (!target || target->link_address != thunk.target || !*target->name)
        return NULL;
    const char *name = us_symbol_name(module, names, target);
    struct stub_name stub = {
        .target = target->is_stub ? split_stub_name(name).target : bytes_of_string(name),
        .suffix = "@thunk",
    };
    *start = thunk.link_address;
    const void *code = us_object_bytes_at(module->binary, thunk.link_address).data;
    return us_names_composed(names, code, NULL, write_stub_name, &stub);
}
