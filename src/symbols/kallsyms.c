#include "symbols/kallsyms.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/sort.h"
#include "base/words.h"

enum {
    LARGEST_TABLE = 256 << 20,
    /* In bytes. Longer runs are fewer to list, and slower to search. */
    LONGEST_RUN = 64 << 10,
    SHORTEST_RUN = 1 << 10,
    SHORT_LINE = 32,
};

/* ADDRESS TYPE NAME, and [MODULE] for some. Any other line gives a symbol with no name. */
static struct kernel_symbol read_line(struct cursor *lines)
{
    struct cursor line = cursor_over(cursor_until(lines, '\n'));
    struct kernel_symbol symbol = {.address = cursor_hex(&line)};
    struct cursor type = cursor_over(cursor_word(&line));
    symbol.name = cursor_word(&line);
    struct bytes module = cursor_left(&line) ? cursor_word(&line) : (struct bytes){0};
    if (line.failed || !symbol.name.size)
        return (struct kernel_symbol){0};
    if (module.size > 2)
        symbol.module = bytes_slice(module, 1, module.size - 2);
    unsigned letter = cursor_u8(&type) | ('a' ^ 'A');
    symbol.is_code = (letter == 't' || letter == 'w') && symbol.name.data[0] != '$';
    return symbol;
}

/* Skips many lines, if the one after them is still one of the kernel's own functions, in order. */
static void skip_run(struct cursor *lines, uint64_t first_address)
{
    for (size_t size = LONGEST_RUN; size >= SHORTEST_RUN; size /= 8) {
        struct cursor end = *lines;
        cursor_skip(&end, size);
        cursor_until(&end, '\n');
        struct cursor ahead = end;
        struct kernel_symbol next = read_line(&ahead);
        if (next.is_code && !next.module.size && next.address >= first_address) {
            *lines = end;
            return;
        }
    }
}

/* Returns false if memory ran out. */
static bool list_runs(struct kallsyms *table, enum kallsyms_author author, struct bytes anchor,
                      bool *has_hidden_address)
{
    struct cursor lines = cursor_over(table->text);
    for (cursor_skip_byte_order_mark(&lines); cursor_left(&lines);) {
        size_t start = cursor_offset(&lines, table->text);
        struct kernel_symbol symbol = read_line(&lines);
        if (symbol.name.size && !symbol.module.size && bytes_equal(symbol.name, anchor))
            table->anchor_address = symbol.address;
        *has_hidden_address |= symbol.is_code && !symbol.address;
        if (!symbol.is_code || !symbol.address)
            continue;

        if (!symbol.module.size) {
            table->last_core_address = MAX(table->last_core_address, symbol.address);
            if (author == KALLSYMS_BY_KERNEL && (table->anchor_address || !anchor.size))
                skip_run(&lines, symbol.address);
        }
        struct kallsyms_run run = {symbol.address, (uint32_t)start,
                                   (uint32_t)(cursor_offset(&lines, table->text) - start)};
        if (!vec_push(&table->runs, run))
            return false;
    }
    return us_sort_by_key(table->runs.items, table->runs.count, sizeof *table->runs.items);
}

static void use_copy(struct kallsyms *table)
{
    us_text_unify_line_ends(&table->copy);
    table->text = text_bytes(&table->copy);
}

bool us_kallsyms_parse(struct kallsyms *table, struct bytes text)
{
    text_add(&table->copy, text.data, text.size);
    use_copy(table);
    return !table->copy.failed &&
           list_runs(table, KALLSYMS_BY_ANYONE, (struct bytes){0}, &(bool){false});
}

/* perf's copy of the kernel's table can be mapped, unlike the one in /proc. */
static bool load_text(struct kallsyms *table, const char *path, enum kallsyms_author author,
                      unspool_error *error)
{
    if (author == KALLSYMS_BY_KERNEL && us_file_map(path, &table->mapped_file, NULL) &&
        table->mapped_file.size <= LARGEST_TABLE) {
        table->text = table->mapped_file;
        return true;
    }
    bool is_read = us_file_read(path, LARGEST_TABLE, &table->copy, error);
    if (is_read)
        use_copy(table);
    return is_read;
}

bool us_kallsyms_read(struct kallsyms *table, const char *path, enum kallsyms_author author,
                      const char *anchor, unspool_error *error)
{
    if (!load_text(table, path, author, error))
        return false;
    const char *obstacle = us_why_not_text(table->text);
    if (obstacle)
        return us_fail(error, UNSPOOL_ERROR_FORMAT, "%s: %s", path, obstacle);
    bool has_hidden_address = false;
    if (!list_runs(table, author, bytes_of_string(anchor), &has_hidden_address))
        return us_fail_memory(error);
    if (!table->runs.count)
        return us_fail(error, UNSPOOL_ERROR_FORMAT, "%s: %s", path,
                       has_hidden_address
                           ? "it lists no addresses; only root sees them, by kernel.kptr_restrict"
                       : table->text.size ? "it has no function in lines of ADDRESS TYPE NAME"
                                          : "the file is empty");
    return true;
}

static struct bytes lines_of_run(const struct kallsyms *table, size_t run)
{
    return bytes_slice(table->text, table->runs.items[run].offset, table->runs.items[run].size);
}

struct kernel_symbol us_kallsyms_first_of_run(const struct kallsyms *table, size_t run)
{
    struct cursor lines = cursor_over(lines_of_run(table, run));
    return read_line(&lines);
}

/* The offset of a line that is at or below an address, and near the last such. The first is one. */
static size_t bisect(struct bytes lines, uint64_t address)
{
    size_t low = 0;
    for (size_t high = lines.size; high - low > SHORT_LINE;) {
        size_t middle = low + (high - low) / 2;
        /* Both of the next probes, while this one's load is under way. */
        __builtin_prefetch(lines.data + (low + middle) / 2);
        __builtin_prefetch(lines.data + (middle + high) / 2);
        struct cursor rest = cursor_at(lines, middle);
        cursor_until(&rest, '\n');
        size_t start = cursor_offset(&rest, lines);
        if (start < high && cursor_hex(&rest) <= address && !rest.failed)
            low = start;
        else
            high = middle;
    }
    return low;
}

static bool scan(struct cursor lines, uint64_t address, struct kernel_symbol *symbol)
{
    *symbol = (struct kernel_symbol){0};
    for (struct kernel_symbol next;
         cursor_left(&lines) && (next = read_line(&lines)).address <= address;) {
        if (next.is_code)
            *symbol = next;
    }
    return symbol->is_code;
}

bool us_kallsyms_before(const struct kallsyms *table, uint64_t address,
                        struct kernel_symbol *symbol)
{
    size_t count =
        count_keys_up_to(table->runs.items, table->runs.count, sizeof *table->runs.items, address);
    struct bytes run = count ? lines_of_run(table, count - 1) : (struct bytes){0};
    /* The nearest lines may be of data. */
    return scan(cursor_at(run, bisect(run, address)), address, symbol) ||
           scan(cursor_over(run), address, symbol);
}

bool us_is_kernel_padding(struct bytes name)
{
    /* The second is for kernels with control-flow integrity. */
    return bytes_begin_with(name, "__pfx_") || bytes_begin_with(name, "__cfi_");
}

void us_kallsyms_free(struct kallsyms *table)
{
    us_file_unmap(table->mapped_file);
    us_text_free(&table->copy);
    free(table->runs.items);
    *table = (struct kallsyms){0};
}
