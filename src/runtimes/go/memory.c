/* Reading the runtime's variables, which a stripped binary has no symbols for. */
#include "runtimes/go/go.h"

enum {
    SCAN_CHUNK = 4096,
    MOST_SCANNED_BYTES = 256 << 20,
    LONGEST_TEXT = 64,
};

bool us_go_read(const struct go_state *go, uint64_t address, void *out, size_t size)
{
    if (runtime_read(go->memory, address, out, size))
        return true;
    /* Go's linker puts all that changes in these sections or after them. */
    uint64_t link_address = address - go->image.load_bias;
    if (link_address >= go->sections.first_variable)
        return false;
    struct cursor constants = cursor_over(us_object_bytes_at(go->binary, link_address));
    cursor_copy(&constants, out, size);
    return !constants.failed;
}

uint64_t us_go_uint(const struct go_state *go, uint64_t address, size_t size)
{
    uint8_t bytes[sizeof(uint64_t)] = {0};
    us_go_read(go, address, bytes, MIN(size, sizeof bytes));
    struct cursor cursor = cursor_over((struct bytes){bytes, sizeof bytes});
    return cursor_u64(&cursor);
}

void us_go_scan(const struct go_state *go, struct go_section section,
                bool (*visit)(void *context, uint64_t address, const uint64_t *words),
                void *context)
{
    uint64_t start = section.start + go->image.load_bias, words[GO_SCAN_WORDS] = {0};
    uint64_t size = MIN(section.end - section.start, MOST_SCANNED_BYTES);
    for (uint64_t offset = 0; offset < size;) {
        uint8_t chunk[SCAN_CHUNK];
        size_t chunk_size = (size_t)MIN(size - offset, SCAN_CHUNK - (start + offset) % SCAN_CHUNK);
        if (!runtime_read(go->memory, start + offset, chunk, chunk_size)) {
            memset(words, 0, sizeof words);
            offset += chunk_size;
            continue;
        }
        struct cursor cursor = cursor_over((struct bytes){chunk, chunk_size});
        for (; cursor_left(&cursor); offset += go->word_size) {
            memmove(words, words + 1, sizeof words - sizeof *words);
            words[GO_SCAN_WORDS - 1] = cursor_uint(&cursor, go->word_size);
            if (*words &&
                !visit(context, start + offset - (GO_SCAN_WORDS - 1) * go->word_size, words))
                return;
        }
    }
}

/* ---- Arrays of strings ---- */

struct text_search {
    const struct go_state *go;
    struct bytes wanted[2];
    uint64_t address;
};

static bool is_text(const struct go_state *go, uint64_t address, uint64_t size, struct bytes wanted)
{
    uint8_t text[LONGEST_TEXT];
    return size == wanted.size && us_go_read(go, address, text, wanted.size) &&
           bytes_equal((struct bytes){text, wanted.size}, wanted);
}

static bool try_texts(void *context, uint64_t address, const uint64_t *words)
{
    struct text_search *search = context;
    const struct go_state *go = search->go;
    if (is_text(go, words[0], words[1], search->wanted[0]) &&
        is_text(go, words[2], go_word(go, address + 3 * go->word_size), search->wanted[1]))
        search->address = address;
    return !search->address;
}

void us_go_find_texts(const struct go_state *go, struct go_texts *texts, const char *second,
                      const char *third)
{
    struct text_search search = {go, {bytes_of_string(second), bytes_of_string(third)}, 0};
    us_go_scan(go, go->sections.data, try_texts, &search);
    texts->address = search.address ? search.address - 2 * go->word_size : 0;
}

const char *us_go_text(struct go_state *go, struct go_texts *texts, uint64_t index)
{
    if (!texts->address || index >= MOST_GO_TEXTS)
        return NULL;
    if (!texts->known[index]) {
        char text[LONGEST_TEXT];
        uint64_t header = texts->address + 2 * index * go->word_size;
        uint64_t size = go_word(go, header + go->word_size);
        bool is_read =
            size <= sizeof text && us_go_read(go, go_word(go, header), text, (size_t)size);
        texts->known[index] = us_arena_string(&go->arena, text, is_read ? (size_t)size : 0);
        go->is_out_of_memory |= !texts->known[index];
    }
    return texts->known[index] && *texts->known[index] ? texts->known[index] : NULL;
}
