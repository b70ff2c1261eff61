/* SFrame, versions 1 to 3, as binutils specifies it. It tracks only the CFA, fp and the return. */

#include "unwind/arch/arch.h"
#include "unwind/tables/table.h"

enum {
    MAGIC = 0xdee2,
    FLAG_SORTED = 1,
    FLAG_STARTS_COUNT_FROM_THEMSELVES = 4,
    ABI_AARCH64 = 2,
    ABI_X86_64 = 3,
    INFO_REPEATS = 1 << 4,
    INFO_SIGNAL_FRAME = 1 << 7,
    TYPE_FLEXIBLE = 1,
    CONTROL_FROM_REGISTER = 1,
    CONTROL_LOADS = 2,
    FIRST_VERSION_STUB_SIZE = 16,
};

struct sframe {
    const struct arch *arch;
    uint64_t link_address;
    struct bytes whole, functions, rows;
    uint32_t function_count;
    uint8_t version, flags;
    int8_t return_offset; /* 0 where each row gives its own. */
};

struct function {
    uint64_t start, end;
    struct cursor rows;
    uint32_t row_count;
    uint8_t info, type;
    uint8_t block_size; /* Of the stubs that share its rows, or 0. */
};

static size_t function_size(uint8_t version)
{
    return version == 1 ? 17 : version == 2 ? 20 : 16;
}

static struct function function_at(const struct sframe *table, uint32_t index)
{
    struct cursor cursor = cursor_at(table->functions, index * function_size(table->version));
    struct function function = {.start = table->link_address};
    if (table->flags & FLAG_STARTS_COUNT_FROM_THEMSELVES)
        function.start += cursor_offset(&cursor, table->whole);
    function.start +=
        table->version == 3 ? cursor_u64(&cursor) : (uint64_t)(int32_t)cursor_u32(&cursor);
    function.end = function.start + cursor_u32(&cursor);
    function.rows = cursor_at(table->rows, cursor_u32(&cursor));

    /* Version 3 moved the rest to just before the rows. */
    struct cursor *rest = table->version == 3 ? &function.rows : &cursor;
    function.row_count = table->version == 3 ? cursor_u16(rest) : cursor_u32(rest);
    function.info = cursor_u8(rest);
    function.type = table->version == 3 ? cursor_u8(rest) & 31 : 0;
    uint8_t block_size = table->version == 1 ? FIRST_VERSION_STUB_SIZE : cursor_u8(rest);
    function.block_size = function.info & INFO_REPEATS ? block_size : 0;
    return function;
}

static int32_t take_offset(struct cursor *words, size_t size)
{
    return (int32_t)sign_extend(cursor_uint(words, size), 8 * (unsigned)size);
}

/* A word that says what to count from, and then an offset. A lone zero keeps `usual`. */
static struct rule take_flexible_rule(struct cursor *words, size_t size, struct rule usual)
{
    uint64_t control = cursor_left(words) ? cursor_uint(words, size) : 0;
    if (!control)
        return usual;
    struct rule rule = {.base = (uint8_t)MIN(control >> 3, UINT8_MAX),
                        .offset = take_offset(words, size)};
    if (control & CONTROL_FROM_REGISTER)
        rule.kind = control & CONTROL_LOADS ? RULE_AT_REGISTER : RULE_IS_REGISTER;
    else
        rule.kind = control & CONTROL_LOADS ? RULE_AT_CFA : RULE_IS_CFA;
    return rule;
}

/* Takes one row. Its `start` counts from the function or the stub, and its `end` is left out. */
static bool take_row(const struct sframe *table, struct function *function, struct row *row)
{
    const struct arch *arch = table->arch;
    *row = (struct row){
        .start = cursor_uint(&function->rows, 1U << (function->info & 15)),
        .function_start = function->start,
        .return_column = arch->return_column,
        .method = UNSPOOL_METHOD_SFRAME,
        /* GNU ld gives the stubs in .plt.got a push that they do not make. */
        .is_rough = function->block_size != 0,
        .is_signal_frame = function->info & INFO_SIGNAL_FRAME,
    };
    uint8_t info = cursor_u8(&function->rows);
    size_t size = 1U << bits_of(info, 5, 2);
    struct cursor words = cursor_take(&function->rows, bits_of(info, 1, 4) * size);
    struct rule *link = &row->registers[arch->return_column], *fp = &row->registers[arch->fp];
    if (table->return_offset)
        *link = rule_at_cfa(table->return_offset);

    if (!cursor_left(&words)) {
        row->end_of_walk = UNSPOOL_END_ROOT;
    } else if (function->type == TYPE_FLEXIBLE) {
        row->cfa = take_flexible_rule(&words, size, row->cfa);
        *link = take_flexible_rule(&words, size, *link);
        *fp = take_flexible_rule(&words, size, *fp);
    } else {
        row->cfa = rule_is_register(info & 1 ? arch->sp : arch->fp, take_offset(&words, size));
        if (!table->return_offset && cursor_left(&words))
            *link = rule_at_cfa(take_offset(&words, size));
        if (cursor_left(&words))
            *fp = rule_at_cfa(take_offset(&words, size));
    }
    return !words.failed && function->type <= TYPE_FLEXIBLE;
}

static uint64_t start_of_next_row(struct function function, uint64_t limit)
{
    uint64_t start = cursor_uint(&function.rows, 1U << (function.info & 15));
    return function.row_count ? MIN(start, limit) : limit;
}

/* Takes the next row of the function, or of its stub at `base`. */
static bool next_row(const struct sframe *table, struct function *function, uint64_t base,
                     struct row *row)
{
    bool is_sound = take_row(table, function, row);
    function->row_count--;
    row->start += base;
    row->end = base + start_of_next_row(*function, function->block_size ? function->block_size
                                                                        : function->end - base);
    return is_sound;
}

/* The last function that starts at or before the address, or else the first. */
static struct function function_near(const struct sframe *table, uint64_t link_address)
{
    uint32_t first = 0;
    for (uint32_t count = table->function_count; count > 1; count -= count / 2)
        first += function_at(table, first + count / 2).start <= link_address ? count / 2 : 0;
    return function_at(table, first);
}

/* An entry with blocks is a run of stubs. */
static bool find_function(const void *table, uint64_t link_address, uint64_t *start)
{
    struct function function = function_near(table, link_address);
    *start = function.start;
    return function.start <= link_address && link_address < function.end && !function.block_size;
}

static enum lookup find(const void *opened, uint64_t link_address, struct row *row)
{
    const struct sframe *table = opened;
    struct function function = function_near(table, link_address);
    if (link_address < function.start || link_address >= function.end)
        return LOOKUP_NOT_COVERED;

    uint64_t base = function.start;
    if (function.block_size)
        base = link_address - (link_address - base) % function.block_size;
    while (function.row_count) {
        if (!next_row(table, &function, base, row))
            return LOOKUP_DAMAGED;
        if (row->start <= link_address && link_address < row->end)
            return LOOKUP_FOUND;
    }
    return LOOKUP_NOT_COVERED;
}

static bool each_row(const void *opened, row_fn *visit, void *context)
{
    const struct sframe *table = opened;
    for (uint32_t i = 0; i < table->function_count; i++) {
        struct function function = function_at(table, i);
        for (struct row row;
             function.row_count && next_row(table, &function, function.start, &row);) {
            if (!visit(context, &row))
                return false;
        }
    }
    return true;
}

static bool open_table(unspool_module *module, void *table)
{
    _Static_assert(sizeof(struct sframe) <= sizeof(struct table_room), "it must fit");
    const struct object *binary = module->binary;
    struct section *section = us_object_section(binary, ".sframe");
    struct sframe found = {us_arch(binary->arch), section ? section->link_address : 0,
                           .whole = us_section_bytes(binary, section)};
    if (!section || !found.arch)
        return false;

    struct cursor cursor = cursor_over(found.whole);
    uint16_t magic = cursor_u16(&cursor);
    found.version = cursor_u8(&cursor);
    found.flags = cursor_u8(&cursor);
    uint8_t abi = (uint8_t)cursor_u16(&cursor);
    found.return_offset = (int8_t)cursor_u8(&cursor);
    uint8_t extra_size = cursor_u8(&cursor);
    found.function_count = cursor_u32(&cursor);
    cursor_skip(&cursor, sizeof(uint32_t));
    uint32_t rows_size = cursor_u32(&cursor), functions_offset = cursor_u32(&cursor),
             rows_offset = cursor_u32(&cursor);
    cursor_skip(&cursor, extra_size);
    found.functions = bytes_slice(cursor_rest(&cursor), functions_offset,
                                  (uint64_t)found.function_count * function_size(found.version));
    found.rows = bytes_slice(cursor_rest(&cursor), rows_offset, rows_size);

    if (magic != MAGIC || found.version < 1 || found.version > 3 || !(found.flags & FLAG_SORTED) ||
        abi != (binary->arch == UNSPOOL_ARCH_AARCH64 ? ABI_AARCH64 : ABI_X86_64) ||
        (found.function_count && !found.functions.size)) {
        us_warn(&binary->warner, "%s: .sframe is damaged, or of a kind that is not supported",
                binary->path);
        return false;
    }
    *(struct sframe *)table = found;
    return found.function_count != 0;
}

const struct table_format us_sframe_format = {
    .open = open_table, .find = find, .each_row = each_row, .find_function = find_function};
