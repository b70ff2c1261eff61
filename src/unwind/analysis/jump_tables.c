#include "unwind/analysis/jump_tables.h"

enum {
    ENTRY_SIZE = 4,
    MOST_CASES = 1024,
    LONGEST_SEARCH = 64 << 10,
};

uint64_t us_case_of_switch(const struct object *binary, const struct instruction *jump,
                           unsigned index)
{
    if (!jump->cases)
        return 0;
    struct cursor table =
        cursor_at(us_object_bytes_at(binary, jump->cases), (uint64_t)ENTRY_SIZE * index);
    uint64_t target = cursor_u32(&table);
    return us_object_is_code(binary, target) ? target : 0;
}

/* Another switch's table may follow at once, and its cases may have another frame. */
static unsigned count_before_next_table(struct bytes code, uint32_t table)
{
    uint32_t size = ENTRY_SIZE * MOST_CASES, word = 0;
    for (struct cursor cursor = cursor_over(code); cursor_left(&cursor);) {
        word = word >> 8 | (uint32_t)cursor_u8(&cursor) << 24;
        if (word > table && (word - table) % ENTRY_SIZE == 0)
            size = MIN(size, word - table);
    }
    return size / ENTRY_SIZE;
}

unsigned us_count_cases(const struct object *binary, const struct instruction *jump,
                        const struct symbol *function)
{
    unsigned count = 0, most = jump->cases ? FEWEST_CASES : 0;
    if (most && function && function->size <= LONGEST_SEARCH) {
        struct bytes code = us_object_bytes_at(binary, function->link_address);
        most = count_before_next_table(bytes_surviving(code, 0, function->size), jump->cases);
    }
    for (; count < most; count++) {
        uint64_t target = us_case_of_switch(binary, jump, count);
        if (!target || (function && target - function->link_address >= function->size))
            break;
    }
    return count;
}
