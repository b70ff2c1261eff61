/* What a process writes to its ring of allocations, on its way to a profile. */
#include <stdlib.h>

#include "fuzz.h"

#if UNSPOOL_WITH_SAMPLER
#include "perf/writing.h"
#include "sampler/alloc/messages.h"

void fuzz_ring(struct bytes input)
{
    struct heap_translator translator = {1 + input.size % 3 * 1000, CLOCK_MONOTONIC,
                                         .adds_side_band = true, .latest_time = UINT32_MAX};
    struct heap_owner owner = {.pid = 7};
    struct text out = {0};
    text_add_string(&out, "PERFILE2");
    text_add_u64(&out, PIPE_HEADER_SIZE);
    us_add_heap_events(&translator, &out);
    us_begin_heap(&translator, &owner, 1, bytes_of_string("program"), &out);
    us_translate_messages(&translator, &owner, input, &out);
    us_end_heap(&translator, &owner, UINT64_MAX, &out);
    /* No message may break the framing of the records, which other processes' share. */
    struct cursor records = cursor_at(text_bytes(&out), PIPE_HEADER_SIZE);
    while (cursor_left(&records))
        cursor_record(&records);
    if (records.failed)
        abort();
    fuzz_recording(text_bytes(&out));
    us_text_free(&out);
    us_map_free(&owner.named_threads);
    free(translator.frames.items);
}
#else
void fuzz_ring(__attribute__((unused)) struct bytes input)
{
}
#endif
