/*
 * Which entry encloses which. An entry does not point to its parent, so the way to it is found from
 * the unit's root. Only the children of the entries on that way are listed, each on first use.
 */
#include <stdlib.h>

#include "symbols/dwarf/dwarf.h"

enum {
    DEEPEST_NESTING = 64,
    SIBLING_SIZE = 4,
};

static uint64_t offset_of(const struct unit *unit, const struct cursor *cursor)
{
    return cursor_offset(cursor, unit->entries);
}

/* With the cursor just past an entry's attributes, jumps over its children if it says how far. */
static bool jump_to_sibling(const struct unit *unit, const struct abbreviation *abbreviation,
                            struct cursor *cursor)
{
    if (!(abbreviation->traits & TRAIT_ENDS_WITH_SIBLING))
        return false;
    uint64_t offset = offset_of(unit, cursor);
    struct cursor reference = cursor_at(unit->entries, offset - SIBLING_SIZE);
    uint64_t header_size = (uint64_t)(unit->entries.data - unit->file->info.data) - unit->offset;
    cursor_skip(cursor, cursor_u32(&reference) - header_size - offset);
    return true;
}

static void list_children(struct unit *unit, const struct abbreviations *table,
                          struct parent_entry *parent)
{
    VEC(struct parent_entry) children = {0};
    struct cursor cursor = cursor_at(unit->entries, parent->offset);
    size_t depth = 0;
    do {
        uint64_t offset = offset_of(unit, &cursor);
        const struct abbreviation *abbreviation = cursor_abbreviation(&cursor, table);
        if (abbreviation)
            cursor_skip_entry(&cursor, table, abbreviation);
        else
            depth -= depth > 0;
        if (abbreviation && !abbreviation->has_children)
            continue;
        if (abbreviation && depth == 1 &&
            !vec_push(&children,
                      (struct parent_entry){offset, UINT64_MAX, .kind = abbreviation->kind})) {
            us_unit_lacks_memory(unit);
            break;
        }
        if (abbreviation && !(depth && jump_to_sibling(unit, abbreviation, &cursor)))
            depth++;
        if (depth == 1 && children.count)
            children.items[children.count - 1].end = offset_of(unit, &cursor);
    } while (depth && cursor_left(&cursor));
    if (cursor.failed)
        us_unit_damaged(unit, "entries");
    vec_shrink(&children);
    count_unit_heap(unit, vec_size(&children));
    parent->children = children.items;
    parent->child_count = (uint32_t)children.count;
}

const struct parent_entry *us_enclosing_scope(struct unit *unit, uint64_t offset)
{
    const struct abbreviations *table = us_unit_abbreviations(unit);
    const struct parent_entry *scope = NULL;
    struct parent_entry *parent = &unit->root;
    for (int depth = 0; table && depth < DEEPEST_NESTING; depth++) {
        if (once_begin(&parent->listed)) {
            list_children(unit, table, parent);
            us_once_end(&parent->listed);
        }
        size_t count =
            count_keys_up_to(parent->children, parent->child_count, sizeof *parent, offset - 1);
        if (!count || offset >= parent->children[count - 1].end)
            return scope;
        parent = &parent->children[count - 1];
        if (parent->kind != ENTRY_OTHER)
            scope = parent;
    }
    return NULL;
}

void us_parent_entry_free(struct parent_entry *parent)
{
    for (size_t i = 0; i < parent->child_count; i++)
        us_parent_entry_free(&parent->children[i]);
    free(parent->children);
}
