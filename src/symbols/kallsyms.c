#include "symbols/kallsyms.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/sort.h"
#include "base/words.h"

enum {
    LARGEST_TABLE = 256 << 20,
};

/* Ends a word of the text in place, and gives its offset. */
static uint32_t keep_word(struct kallsyms *table, struct bytes word)
{
    size_t offset = (size_t)((const char *)word.data - table->text.data);
    table->text.data[offset + word.size] = '\0';
    return (uint32_t)offset;
}

/* ADDRESS TYPE NAME, and [MODULE] for some. Returns false if memory ran out. */
static bool read_line(struct kallsyms *table, struct cursor line, struct bytes anchor,
                      bool *has_hidden_address)
{
    struct kernel_symbol symbol = {.address = cursor_hex(&line)};
    struct cursor type = cursor_over(cursor_word(&line));
    struct bytes name = cursor_word(&line);
    struct bytes module = cursor_left(&line) ? cursor_word(&line) : (struct bytes){0};
    if (line.failed || !name.size)
        return true;
    if (!module.size && bytes_equal(name, anchor))
        table->anchor_address = symbol.address;
    unsigned letter = cursor_u8(&type) | ('a' ^ 'A');
    *has_hidden_address |= !symbol.address && letter == 't';
    if ((letter != 't' && letter != 'w') || !symbol.address || name.data[0] == '$')
        return true;

    symbol.name = keep_word(table, name);
    if (module.size > 2)
        symbol.module = keep_word(table, bytes_slice(module, 1, module.size - 2));
    else
        table->last_core_address = MAX(table->last_core_address, symbol.address);
    return vec_push(&table->symbols, symbol);
}

/* Returns false if memory ran out. */
static bool read_lines(struct kallsyms *table, struct bytes anchor, bool *has_hidden_address)
{
    us_text_unify_line_ends(&table->text);
    struct cursor lines = cursor_over(text_bytes(&table->text));
    for (cursor_skip_byte_order_mark(&lines); cursor_left(&lines);) {
        if (!read_line(table, cursor_over(cursor_until(&lines, '\n')), anchor, has_hidden_address))
            return false;
    }
    return us_sort_by_key(table->symbols.items, table->symbols.count, sizeof *table->symbols.items);
}

bool us_kallsyms_parse(struct kallsyms *table, struct bytes text)
{
    text_add(&table->text, text.data, text.size);
    return !table->text.failed && read_lines(table, (struct bytes){0}, &(bool){false});
}

bool us_kallsyms_read(struct kallsyms *table, const char *path, const char *anchor,
                      unspool_error *error)
{
    if (!us_file_read(path, LARGEST_TABLE, &table->text, error))
        return false;
    const char *obstacle = us_why_not_text(text_bytes(&table->text));
    if (obstacle)
        return us_fail(error, UNSPOOL_ERROR_FORMAT, "%s: %s", path, obstacle);
    bool has_hidden_address = false;
    if (!read_lines(table, bytes_of_string(anchor), &has_hidden_address))
        return us_fail_memory(error);
    if (!table->symbols.count)
        return us_fail(error, UNSPOOL_ERROR_FORMAT, "%s: %s", path,
                       has_hidden_address
                           ? "it lists no addresses; only root sees them, by kernel.kptr_restrict"
                       : table->text.size ? "it has no function in lines of ADDRESS TYPE NAME"
                                          : "the file is empty");
    return true;
}

const struct kernel_symbol *us_kallsyms_before(const struct kallsyms *table, uint64_t address)
{
    const struct kernel_symbol *symbols = table->symbols.items;
    size_t count = count_keys_up_to(symbols, table->symbols.count, sizeof *symbols, address);
    return count ? &symbols[count - 1] : NULL;
}

void us_kallsyms_free(struct kallsyms *table)
{
    us_text_free(&table->text);
    free(table->symbols.items);
    *table = (struct kallsyms){0};
}
