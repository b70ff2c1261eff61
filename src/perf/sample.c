#include "perf/sample.h"

#include "base/posix/clock.h"
#include "perf/labels.h"

enum {
    SHORTEST_TIMER_PERIOD = 10000,
};

static size_t word_if(uint64_t flag)
{
    return flag ? sizeof(uint64_t) : 0;
}

static size_t size_of_times(uint64_t format)
{
    return word_if(format & READ_TIME_ENABLED) + word_if(format & READ_TIME_RUNNING);
}

/* A group's times come before all its counters. A lone counter's lie between its value and id. */
static struct bytes take_counters(const struct event *event, struct cursor *cursor)
{
    uint64_t format = event->read_format;
    size_t size = sizeof(uint64_t) + word_if(format & READ_ID) + word_if(format & READ_LOST);
    if (!(format & READ_GROUP))
        return cursor_bytes(cursor, size + size_of_times(format));
    uint64_t count = cursor_u64(cursor);
    cursor_skip(cursor, size_of_times(format));
    return cursor_array(cursor, count, size);
}

void us_read_counter(const struct event *event, struct cursor *counters, uint64_t *id,
                     uint64_t *value)
{
    uint64_t format = event->read_format;
    *value = cursor_u64(counters);
    cursor_skip(counters, format & READ_GROUP ? 0 : size_of_times(format));
    *id = format & READ_ID ? cursor_u64(counters) : 0;
    cursor_skip(counters, word_if(format & READ_LOST));
}

static struct bytes take_branches(const struct event *event, struct cursor *cursor)
{
    uint64_t count = cursor_u64(cursor);
    cursor_skip(cursor, word_if(event->branch_sample_type & BRANCH_HW_INDEX));
    struct bytes branches = cursor_array(cursor, count, BRANCH_SIZE);
    cursor_array(cursor, count, word_if(event->branch_sample_type & BRANCH_COUNTERS));
    return branches;
}

static void read_user_state(const struct event *event, struct cursor *cursor,
                            struct raw_sample *sample)
{
    if (event->sample_type & SAMPLE_REGS_USER) {
        uint64_t abi = cursor_u64(cursor);
        sample->register_abi = abi & (REGISTERS_32 | REGISTERS_64);
        if (abi)
            sample->registers = cursor_array(
                cursor, (uint64_t)__builtin_popcountll(event->register_mask), sizeof(uint64_t));
    }
    if (event->sample_type & SAMPLE_STACK_USER) {
        sample->stack = cursor_bytes(cursor, cursor_u64(cursor));
        uint64_t copied = sample->stack.size ? cursor_u64(cursor) : 0;
        sample->stack_room = sample->stack.size;
        sample->stack_is_full = copied && copied >= sample->stack.size;
        sample->stack.size = (size_t)MIN(copied, sample->stack.size);
    }
}

/* The kernel's timer never fires more often than every 10 µs, but reports the period asked for. */
static uint64_t true_period(const struct event *event, uint64_t reported)
{
    if (LIKELY(reported >= SHORTEST_TIMER_PERIOD) || !event_counts_time(event) || !event->period)
        return reported;
    uint64_t asked = event->flags & ATTR_FREQUENCY ? SECOND / event->period : event->period;
    return reported == asked ? SHORTEST_TIMER_PERIOD : reported;
}

/* Returns false if the payload is too short. */
static bool take_embedded_sample(struct raw_sample *sample)
{
    struct cursor payload = cursor_over(sample->payload);
    sample->pid = (int32_t)cursor_u32(&payload);
    sample->tid = (int32_t)cursor_u32(&payload);
    sample->period = cursor_u64(&payload);
    sample->chain = cursor_array(&payload, cursor_u64(&payload), sizeof(uint64_t));
    struct cursor frames = cursor_over(us_user_chain(sample));
    sample->ip = cursor_u64(&frames);
    sample->mode = MISC_MODE_USER;
    sample->payload = (struct bytes){0};
    return !payload.failed;
}

bool us_parse_sample(const struct event *event, const struct record *record,
                     struct raw_sample *sample)
{
    struct cursor cursor = cursor_over(record->body);
    uint64_t fields = event->sample_type;
    *sample =
        (struct raw_sample){.event = event, .leader = event, .mode = record->misc & MISC_MODE_MASK};
    sample->is_precise = record->misc & MISC_EXACT_IP;
    cursor_skip(&cursor, word_if(fields & SAMPLE_IDENTIFIER));
    sample->ip = fields & SAMPLE_IP ? cursor_u64(&cursor) : 0;
    sample->pid = fields & SAMPLE_TID ? (int32_t)cursor_u32(&cursor) : -1;
    sample->tid = fields & SAMPLE_TID ? (int32_t)cursor_u32(&cursor) : -1;
    sample->time = fields & SAMPLE_TIME ? cursor_u64(&cursor) : 0;
    cursor_skip(&cursor, word_if(fields & SAMPLE_ADDR) + word_if(fields & SAMPLE_ID) +
                             word_if(fields & SAMPLE_STREAM_ID));
    sample->cpu = fields & SAMPLE_CPU ? (uint32_t)cursor_u64(&cursor) : 0;
    sample->period =
        true_period(event, fields & SAMPLE_PERIOD ? cursor_u64(&cursor) : event->period);
    if (fields & SAMPLE_READ)
        sample->counters = take_counters(event, &cursor);
    if (fields & SAMPLE_CALLCHAIN)
        sample->chain = cursor_array(&cursor, cursor_u64(&cursor), sizeof(uint64_t));
    if (fields & SAMPLE_RAW)
        sample->payload =
            us_split_off_labels(cursor_bytes(&cursor, cursor_u32(&cursor)), &sample->labels);
    if (fields & SAMPLE_BRANCH_STACK)
        sample->branches = take_branches(event, &cursor);
    read_user_state(event, &cursor, sample);
    if (UNLIKELY(event_embeds_samples(event)) && !sample->labels.size)
        return take_embedded_sample(sample) && !cursor.failed;
    return !cursor.failed;
}

struct bytes us_user_chain(const struct raw_sample *sample)
{
    struct cursor chain = cursor_over(sample->chain);
    while (cursor_left(&chain) && cursor_u64(&chain) != CONTEXT_USER)
        continue;
    return cursor_rest(&chain);
}

/* For each bit of the kernel's register mask: the DWARF number plus one, or 0 if we have no use. */
static const uint8_t dwarf_numbers[][64] = {
    [UNSPOOL_ARCH_X86_64] = {1, 4, 3, 2, 5, 6, 7, 8, 17, [16] = 9, 10, 11, 12, 13, 14, 15, 16},
    [UNSPOOL_ARCH_X86] = {1, 4, 2, 3, 7, 8, 6, 5, 9},
    [UNSPOOL_ARCH_AARCH64] = {1,  2,  3,  4,  5,  6,  7,  8,  9,  10,       11, 12,
                              13, 14, 15, 16, 17, 18, 19, 20, 21, 22,       23, 24,
                              25, 26, 27, 28, 29, 30, 31, 32, 33, [46] = 47},
    /* A 64-bit kernel gives lr, sp and the pc in its own places. */
    [UNSPOOL_ARCH_ARM] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, [30] = 15, 14, 16},
};

static unspool_arch arch_of_thread(unspool_arch machine, uint8_t abi)
{
    if (machine == UNSPOOL_ARCH_X86_64 || machine == UNSPOOL_ARCH_X86)
        return abi == REGISTERS_32 ? UNSPOOL_ARCH_X86 : UNSPOOL_ARCH_X86_64;
    if (machine == UNSPOOL_ARCH_AARCH64 || machine == UNSPOOL_ARCH_ARM)
        return abi == REGISTERS_32 ? UNSPOOL_ARCH_ARM : UNSPOOL_ARCH_AARCH64;
    return UNSPOOL_ARCH_UNKNOWN;
}

/* Nearly every sample of x86-64 has these: ax to ss, and r8 to r15. */
static bool take_usual_registers(const struct raw_sample *sample, unspool_registers *registers)
{
    enum {
        USUAL_MASK = 0xff0fff,
        FIRST_COUNT = 9,
        SKIPPED_COUNT = 3,
        R8 = 8,
        LAST_COUNT = 8
    };
    uint64_t words[FIRST_COUNT + SKIPPED_COUNT + LAST_COUNT];
    if (sample->leader->register_mask != USUAL_MASK || sample->registers.size != sizeof words)
        return false;
    memcpy(words, sample->registers.data, sizeof words);
#pragma GCC unroll 9
    for (size_t bit = 0; bit < FIRST_COUNT; bit++)
        registers->value[dwarf_numbers[UNSPOOL_ARCH_X86_64][bit] - 1] = words[bit];
    memcpy(&registers->value[R8], &words[FIRST_COUNT + SKIPPED_COUNT], LAST_COUNT * sizeof *words);
    registers->known = (UINT64_C(1) << (FIRST_COUNT + LAST_COUNT)) - 1;
    return true;
}

/* The sample has one value for each bit of its mask, or none. */
unspool_arch us_sample_registers(const struct raw_sample *sample, unspool_arch machine,
                                 unspool_registers *registers)
{
    unspool_arch arch = arch_of_thread(machine, sample->register_abi);
    if (arch == UNSPOOL_ARCH_X86_64 && take_usual_registers(sample, registers))
        return arch;
    uint64_t word_mask = sample->register_abi == REGISTERS_32 ? UINT32_MAX : UINT64_MAX, known = 0;
    const uint8_t *numbers = dwarf_numbers[arch];
    uint64_t bits = sample->leader->register_mask;
    for (struct cursor values = cursor_over(sample->registers);
         cursor_left(&values) >= sizeof(uint64_t); bits &= bits - 1) {
        uint64_t value = cursor_u64(&values);
        unsigned number = numbers[__builtin_ctzll(bits)];
        if (number--) {
            known |= UINT64_C(1) << number;
            registers->value[number] = value & word_mask;
        }
    }
    registers->known = known;
    return arch;
}
