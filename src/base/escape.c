/* The one escaper of names and paths, for terminals, UTF-8 and JSON. */
#include <unspool/text.h>

#include "base/text.h"

/* Control characters are always replaced. These flags add to that. */
enum {
    ONLY_UTF8 = 1 << 0, /* Bytes that are not UTF-8 are replaced too. */
    SAME_SIZE = 1 << 1, /* A character becomes one '?' for each of its bytes. */
    JSON = 1 << 2,      /* Replacements are \uXXXX, and quotes and backslashes get one. */
    IN_SCRIPT = 1 << 3, /* So does '<', which could end a page's <script>. */
};

#define EACH_BYTE(value) (UINT64_C(0x0101010101010101) * (value))

/* Sets a top bit if one of the word's bytes, which must be ASCII, equals `byte`. */
static inline uint64_t match_byte(uint64_t word, uint8_t byte)
{
    return (word ^ EACH_BYTE(byte)) - EACH_BYTE(1);
}

/* Whether eight bytes are all ASCII that needs no escape. */
static ALWAYS_INLINE bool is_plain_word(const uint8_t *bytes, unsigned flags)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    uint64_t tops = (word - EACH_BYTE(' ')) | (word + EACH_BYTE(1)) | word;
    if (flags & JSON)
        tops |= match_byte(word, '"') | match_byte(word, '\\');
    if (flags & IN_SCRIPT)
        tops |= match_byte(word, '<');
    return !(tops & EACH_BYTE(0x80));
}

static ALWAYS_INLINE bool is_plain_byte(uint8_t byte, unsigned flags)
{
    return byte >= ' ' && byte < 0x7f && !(flags & JSON && (byte == '"' || byte == '\\')) &&
           !(flags & IN_SCRIPT && byte == '<');
}

/* The offset of the first byte from `at` on that is not plain ASCII, or else the text's size. */
static ALWAYS_INLINE size_t skip_plain(struct bytes text, size_t at, unsigned flags)
{
    if (text.size >= sizeof(uint64_t)) {
        size_t last_word = text.size - sizeof(uint64_t);
        while (at < last_word && is_plain_word(text.data + at, flags))
            at += sizeof(uint64_t);
        if (at >= last_word && is_plain_word(text.data + last_word, flags))
            return text.size;
    }
    while (at < text.size && is_plain_byte(text.data[at], flags))
        at++;
    return at;
}

struct character {
    uint32_t code; /* The byte itself, if it is not UTF-8. */
    uint8_t size;
    bool is_utf8; /* By RFC 3629. */
};

static struct character read_character(struct cursor cursor)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    uint8_t first = cursor_u8(&cursor);
    struct character lone_byte = {first, 1, first < 0x80};
    uint8_t size = (uint8_t)__builtin_clz((uint32_t)(first ^ 0xff) << 24 | 1);
    if (size < 2 || size > 4)
        return lone_byte;
    uint32_t code = first & 0x7fU >> size;
    for (size_t i = 1; i < size; i++) {
        uint8_t next = cursor_u8(&cursor);
        if (next >> 6 != 2)
            return lone_byte;
        code = code << 6 | (next & 0x3fU);
    }
    bool is_valid = code >= least[size] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
    return is_valid ? (struct character){code, size, true} : lone_byte;
}

static bool write_replacement(struct character character, unsigned flags, unspool_write_fn *write,
                              void *context)
{
    if (!(flags & JSON))
        return write(context, "??", flags & SAME_SIZE ? character.size : 1);
    static const char digits[] = "0123456789abcdef";
    char code[] = {'\\', 'u', '0', '0', digits[character.code >> 4], digits[character.code & 15]};
    return write(context, character.is_utf8 ? code : "\\ufffd", sizeof code);
}

/* Inlined, so that each caller's flags are constants. */
static ALWAYS_INLINE bool write_escaped(struct bytes text, unsigned flags, unspool_write_fn *write,
                                        void *context)
{
    size_t written = 0;
    for (size_t at = 0; UNLIKELY((at = skip_plain(text, at, flags)) < text.size);) {
        struct character character = read_character(cursor_at(text, at));
        /* U+0080 to U+009F are controls too, and so are those bytes outside a character. */
        if (character.code < 0xa0 || (!character.is_utf8 && flags & ONLY_UTF8)) {
            if ((at > written && !write(context, text.data + written, at - written)) ||
                !write_replacement(character, flags, write, context))
                return false;
            written = at + character.size;
        }
        at += character.size;
    }
    return written == text.size || write(context, text.data + written, text.size - written);
}

static ALWAYS_INLINE bool write_json(struct bytes text, unsigned flags, unspool_write_fn *write,
                                     void *context)
{
    return write(context, "\"", 1) &&
           write_escaped(text, flags | JSON | ONLY_UTF8, write, context) && write(context, "\"", 1);
}

bool unspool_write_escaped(const char *text, unspool_escape escape, unspool_write_fn *write,
                           void *context)
{
    struct bytes bytes = bytes_of_string(text);
    switch (escape) {
    case UNSPOOL_ESCAPE_CONTROLS:
        return write_escaped(bytes, 0, write, context);
    case UNSPOOL_ESCAPE_UTF8:
        return write_escaped(bytes, ONLY_UTF8, write, context);
    case UNSPOOL_ESCAPE_JSON:
        return write_json(bytes, 0, write, context);
    }
    return false;
}

static bool append(void *text, const void *data, size_t size)
{
    text_add(text, data, size);
    return true;
}

void us_text_add_printable(struct text *text, const char *string)
{
    write_escaped(bytes_of_string(string), SAME_SIZE, append, text);
}

void us_text_add_unicode(struct text *text, struct bytes string)
{
    write_escaped(string, SAME_SIZE | ONLY_UTF8, append, text);
}

void us_text_add_json(struct text *text, const char *string)
{
    write_json(bytes_of_string(string), IN_SCRIPT, append, text);
}

static bool overwrite(void *context, const void *data, size_t size)
{
    char **at = context;
    if (*at != data)
        memcpy(*at, data, size);
    *at += size;
    return true;
}

void us_make_printable(char *data, size_t size)
{
    write_escaped((struct bytes){(const uint8_t *)data, size}, SAME_SIZE, overwrite, &data);
}
