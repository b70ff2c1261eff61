#include "sampler/bpf/records.h"

#include <stdlib.h>

#include "perf/wall_events.h"
#include "sampler/held_pieces.h"

/* The pieces so far of a message's sample. A lost sample's are dropped. NULL if memory ran out. */
static struct text *pieces_of(struct bpf_translator *translator, struct bpf_message message)
{
    size_t sender = (size_t)message.cpu * HOOKS + message.hook;
    while (translator->by_sender.count <= sender) {
        if (!vec_push(&translator->by_sender, (struct held_pieces){0}))
            return NULL;
    }
    struct held_pieces *held = &translator->by_sender.items[sender];
    if (held->sample_number != message.sample_number)
        held->records.size = 0;
    held->sample_number = message.sample_number;
    return &held->records;
}

static void hold_piece(struct cursor *body, struct text *held)
{
    struct bytes rest = cursor_rest(body);
    size_t start = begin_held_piece(held);
    text_add(held, rest.data, rest.size);
    end_record(held, start);
}

static void add_chain(const struct bpf_sample *sample, struct bytes chain, struct text *out)
{
    struct cursor addresses = cursor_over(chain);
    const struct {
        uint64_t context, count;
    } parts[] = {{CONTEXT_KERNEL, sample->kernel_frame_count},
                 {CONTEXT_USER, sample->user_frame_count}};
    text_add_u64(out,
                 parts[0].count + (parts[0].count > 0) + parts[1].count + (parts[1].count > 0));
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        struct bytes part = cursor_array(&addresses, parts[i].count, sizeof(uint64_t));
        if (parts[i].count)
            text_add_u64(out, parts[i].context);
        text_add(out, part.data, part.size);
    }
}

/* In the order of the bits of the event's mask. */
static void add_registers(const struct bpf_sample *sample, struct text *out)
{
    text_add_u64(out, sample->word_size == 8   ? REGISTERS_64
                      : sample->word_size == 4 ? REGISTERS_32
                                               : REGISTERS_NONE);
    if (!sample->word_size)
        return;
#ifdef __x86_64__
    static const uint8_t order[] = {AX, BX, CX, DX, SI,  DI,  BP,  SAVED_SP, SAVED_PC, FLAGS,
                                    CS, SS, R8, R9, R10, R11, R12, R13,      R14,      R15};
    for (size_t i = 0; i < COUNT_OF(order); i++)
        text_add_u64(out, sample->registers[order[i]]);
#else
    /* 32-bit code has lr and sp in other registers, but perf gives them in aarch64's places. */
    bool is_arm = sample->word_size == 4;
    text_add(out, sample->registers, X30 * sizeof(uint64_t));
    text_add_u64(out, sample->registers[is_arm ? ARM_LR : X30]);
    text_add_u64(out, sample->registers[is_arm ? ARM_SP : SAVED_SP]);
    text_add_u64(out, sample->registers[SAVED_PC]);
#endif
}

static void name_kernel_frames(struct bpf_translator *translator, const struct whole_sample *sample)
{
    us_name_kernel_address(&translator->namer, sample->head.ip, translator->out);
    struct cursor chain = cursor_over(sample->chain);
    for (uint32_t i = 0; i < sample->head.kernel_frame_count; i++)
        us_name_kernel_address(&translator->namer, cursor_u64(&chain), translator->out);
}

void us_add_bpf_sample(struct bpf_translator *translator, const struct whole_sample *whole)
{
    const struct bpf_sample *sample = &whole->head;
    const struct live_event *event = &translator->counters->events.items[sample->event_index];
    struct text *out = translator->out;
    uint64_t time = sample->time + translator->clock_offset;
    translator->sample_count++;
    translator->without_user_count += !sample->word_size;
    if (sample->is_in_kernel)
        name_kernel_frames(translator, whole);
    add_held_pieces(whole->pieces, time, out);

    uint64_t fields = event->attribute.sample_type;
    size_t start =
        begin_record(out, RECORD_SAMPLE, sample->is_in_kernel ? MISC_MODE_KERNEL : MISC_MODE_USER);
    text_add_u64(out, event->ids.items[0]);
    text_add_u64(out, sample->ip);
    add_pair(out, (int32_t)sample->pid, (int32_t)sample->tid);
    text_add_u64(out, time);
    text_add_u64(out, sample->message.cpu);
    if (fields & SAMPLE_PERIOD)
        text_add_u64(out, sample->period);
    if (fields & SAMPLE_CALLCHAIN)
        add_chain(sample, whole->chain, out);
    if (fields & SAMPLE_RAW)
        add_blocked_payload(
            out, (struct blocked_payload){sample->time - MIN(sample->time, sample->wait.woken_at),
                                          whole->wait_flags});
    if (fields & SAMPLE_STACK_USER) {
        add_registers(sample, out);
        text_add_u64(out, 0); /* The stack has gone ahead, in pieces. */
    }
    end_record(out, start);
}

struct whole_sample us_read_bpf_sample(struct cursor *cursor, struct text *pieces)
{
    struct whole_sample sample = {.pieces = pieces};
    cursor_copy(cursor, &sample.head, sizeof sample.head);
    sample.chain = cursor_array(
        cursor, (uint64_t)sample.head.kernel_frame_count + sample.head.user_frame_count,
        sizeof(uint64_t));
    return sample;
}

bool us_gather_message(struct bpf_translator *translator, struct bytes bytes,
                       struct whole_sample *sample)
{
    struct cursor body = cursor_over(bytes), whole = body;
    struct bpf_message message;
    cursor_copy(&body, &message, sizeof message);
    struct text *held = pieces_of(translator, message);
    if (!held) {
        translator->out->failed = true;
    } else if (message.type == MESSAGE_PIECE) {
        hold_piece(&body, held);
    } else if (translator->out->size >= translator->most_size) {
        translator->dropped_count++;
    } else {
        *sample = us_read_bpf_sample(&whole, held);
        return true;
    }
    return false;
}

void us_translator_free(struct bpf_translator *translator)
{
    for (size_t i = 0; i < translator->by_sender.count; i++)
        us_text_free(&translator->by_sender.items[i].records);
    free(translator->by_sender.items);
    us_kernel_namer_free(&translator->namer);
}
