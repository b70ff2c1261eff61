#include "object/symbol_index.h"

#include <stdlib.h>

#include "base/sort.h"

enum {
    DEEPEST_NESTING = 16,
};

/* Among aliases: sized, then not weak, then global, then fewer leading underscores, then longer. */
static bool is_better_alias(const struct symbol *a, const struct symbol *b)
{
    if (a->is_sized != b->is_sized)
        return a->is_sized;
    if (a->binding != b->binding)
        return a->binding > b->binding;
    size_t a_underscores = strspn(a->name, "_"), b_underscores = strspn(b->name, "_");
    if (a_underscores != b_underscores)
        return a_underscores < b_underscores;
    return strlen(a->name) > strlen(b->name);
}

static void drop_aliases(struct symbol_list *list)
{
    struct symbol *symbols = list->symbols.items;
    size_t kept = 0;
    for (size_t i = 0; i < list->symbols.count; i++) {
        if (!kept || symbols[kept - 1].link_address != symbols[i].link_address)
            symbols[kept++] = symbols[i];
        else if (is_better_alias(&symbols[i], &symbols[kept - 1]))
            symbols[kept - 1] = symbols[i];
    }
    list->symbols.count = kept;
}

static bool covers(const struct symbol *symbol, uint64_t link_address)
{
    return link_address - symbol->link_address < symbol->size;
}

static const struct symbol *innermost_cover(const struct symbol *nearest, uint64_t link_address)
{
    for (int depth = 0; !covers(nearest, link_address); depth++) {
        if (!nearest->outer || depth == DEEPEST_NESTING)
            return NULL;
        nearest -= nearest->outer;
    }
    return nearest;
}

/* Links nested symbols, ends unsized ones at the next, and drops labels inside functions. */
static void settle_overlaps(struct symbol_list *list)
{
    struct symbol *symbols = list->symbols.items;
    size_t kept = 0;
    for (size_t i = 0; i < list->symbols.count; i++) {
        struct symbol symbol = symbols[i], *previous = kept ? &symbols[kept - 1] : NULL;
        if (previous && !previous->is_sized)
            previous->size = MIN(previous->size, symbol.link_address - previous->link_address);
        const struct symbol *outer = kept ? innermost_cover(previous, symbol.link_address) : NULL;
        if (outer && !symbol.is_sized)
            continue;
        symbol.outer = outer ? (uint32_t)(&symbols[kept] - outer) : 0;
        symbols[kept++] = symbol;
    }
    list->symbols.count = kept;
}

bool us_symbol_index_build(struct symbol_index *index, struct object *const *files, size_t count)
{
    struct symbol_list *list = &index->list;
    bool whole = true;
    for (size_t i = 0; whole && i < count; i++) {
        if (files[i] && files[i]->format)
            whole = files[i]->format->list_symbols(files[i], list);
    }
    if (!whole ||
        !us_sort_by_key(list->symbols.items, list->symbols.count, sizeof(struct symbol))) {
        us_symbol_index_free(index);
        return false;
    }
    drop_aliases(list);
    settle_overlaps(list);
    return true;
}

const struct symbol *us_symbol_at(const struct symbol_index *index, uint64_t link_address)
{
    const struct symbol *symbols = index->list.symbols.items;
    size_t below =
        count_keys_up_to(symbols, index->list.symbols.count, sizeof *symbols, link_address);
    return below ? innermost_cover(&symbols[below - 1], link_address) : NULL;
}

void us_symbol_index_free(struct symbol_index *index)
{
    free(index->list.symbols.items);
    us_arena_free(&index->list.names);
    *index = (struct symbol_index){0};
}
