/* A JIT's function table. Its code may span gigabytes, so only what a lookup needs is read. */
#include "unwind/tables/pdata/pdata.h"

enum {
    LONGEST_READ = 2048, /* All of x86-64's unwind data fits, and arm64's with 250 epilogues. */
};

struct window {
    const struct dynamic_table *table;
    uint8_t *bytes;
};

/* A read is all or nothing, so the end of what can be read is found by halving. */
static struct bytes read_at(const void *context, uint32_t rva)
{
    const struct window *window = context;
    const struct dynamic_table *table = window->table;
    size_t size = 0;
    for (size_t step = LONGEST_READ; step && size < LONGEST_READ; step /= 2) {
        if (table->read(table->context, table->base + rva + size, window->bytes + size, step))
            size += step;
    }
    return (struct bytes){window->bytes, size};
}

enum lookup us_pdata_find_dynamic(const struct dynamic_table *table, uint64_t address,
                                  unspool_address_kind kind, struct row *row)
{
    uint8_t bytes[LONGEST_READ];
    struct window window = {table, bytes};
    struct pe_image image = {table->arch, table->base, read_at, &window, table->entries, NULL};
    return us_pdata_find(&image, address, kind, row);
}
