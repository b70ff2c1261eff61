#include "object/symbol_index.h"

#include <stdlib.h>

#include "base/sort.h"
#include "demangle/schemes.h"

enum {
    DEEPEST_NESTING = 16,
    MOST_RIVALS = 64,
};

/* Most names have none, and strspn() takes long to begin. */
static size_t count_underscores(const char *name)
{
    return *name == '_' ? strspn(name, "_") : 0;
}

bool us_is_better_name(const char *a, const char *b)
{
    size_t a_underscores = count_underscores(a), b_underscores = count_underscores(b);
    return a_underscores != b_underscores ? a_underscores < b_underscores : strlen(a) > strlen(b);
}

/* Among aliases: sized, then not weak, then global. The name settles the rest. */
static int rank_of(const struct symbol *symbol)
{
    return symbol->is_sized * (SYMBOL_GLOBAL + 1) + symbol->binding;
}

/* Returns false if memory ran out. */
static bool choose_alias(struct symbol_index *index, const struct symbol *aliases, size_t count,
                         struct symbol *chosen)
{
    struct symbol best = aliases[0];
    bool has_mangled = is_of_cpp_or_rust(best.name);
    for (size_t i = 1; i < count; i++) {
        int lead = rank_of(&aliases[i]) - rank_of(&best);
        if (lead > 0 || (lead == 0 && us_is_better_name(aliases[i].name, best.name)))
            best = aliases[i];
        has_mangled |= is_of_cpp_or_rust(aliases[i].name);
    }
    for (size_t i = 0; has_mangled && i < MIN(count, MOST_RIVALS); i++) {
        if (rank_of(&aliases[i]) != rank_of(&best))
            continue;
        if (!vec_push(&index->rivals, (struct rival){best.link_address, aliases[i].name}))
            return false;
        best.has_rivals = true;
    }
    *chosen = best;
    return true;
}

static bool drop_aliases(struct symbol_index *index)
{
    struct symbol *symbols = index->list.symbols.items;
    size_t count = index->list.symbols.count, kept = 0;
    for (size_t first = 0, end = 1; first < count; first = end++, kept++) {
        while (end < count && symbols[end].link_address == symbols[first].link_address)
            end++;
        if (end - first == 1)
            symbols[kept] = symbols[first];
        else if (!choose_alias(index, &symbols[first], end - first, &symbols[kept]))
            return false;
    }
    index->list.symbols.count = kept;
    return true;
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

static uint64_t address_of_symbol(const void *symbols, size_t index)
{
    return key_of_item(symbols, index, sizeof(struct symbol));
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
        !us_sort_by_key(list->symbols.items, list->symbols.count, sizeof(struct symbol)) ||
        !drop_aliases(index)) {
        us_symbol_index_free(index);
        return false;
    }
    settle_overlaps(list);
    vec_shrink(&list->symbols);
    index->buckets = make_buckets(list->symbols.items, list->symbols.count, address_of_symbol);
    return true;
}

const struct symbol *us_symbol_at(const struct symbol_index *index, uint64_t link_address)
{
    const struct symbol *symbols = index->list.symbols.items;
    if (!index->list.symbols.count)
        return NULL;
    struct item_range range = items_near(&index->buckets, index->list.symbols.count, link_address);
    size_t below = range.first + count_keys_up_to(symbols + range.first, range.count,
                                                  sizeof *symbols, link_address);
    return below ? innermost_cover(&symbols[below - 1], link_address) : NULL;
}

size_t us_symbol_index_size(const struct symbol_index *index)
{
    return vec_size(&index->list.symbols) + vec_size(&index->rivals) +
           buckets_size(&index->buckets) + arena_size(&index->list.names);
}

void us_symbol_index_free(struct symbol_index *index)
{
    free(index->list.symbols.items);
    free(index->rivals.items);
    free(index->buckets.starts);
    us_arena_free(&index->list.names);
    *index = (struct symbol_index){0};
}
