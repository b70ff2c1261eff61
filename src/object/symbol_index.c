#include "object/symbol_index.h"

#include <stdlib.h>

#include "base/sort.h"

/* Among aliases: sized, then not weak, then global, then fewer leading underscores, then longer. */
static bool is_better_alias(const struct symbol *a, const struct symbol *b)
{
    if (!a->size != !b->size)
        return a->size != 0;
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
    return true;
}

const struct symbol *us_symbol_at(const struct symbol_index *index, uint64_t link_address)
{
    const struct symbol *symbols = index->list.symbols.items;
    size_t below =
        count_keys_up_to(symbols, index->list.symbols.count, sizeof *symbols, link_address);
    if (!below)
        return NULL;
    const struct symbol *symbol = &symbols[below - 1];
    return !symbol->size || link_address - symbol->link_address < symbol->size ? symbol : NULL;
}

void us_symbol_index_free(struct symbol_index *index)
{
    free(index->list.symbols.items);
    us_arena_free(&index->list.names);
    *index = (struct symbol_index){0};
}
