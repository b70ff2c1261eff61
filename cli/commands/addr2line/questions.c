/* Reading the addresses that are asked, from arguments or from standard input. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "addr2line.h"
#include "common/lines.h"

enum {
    INPUT_SIZE = 1 << 16, /* No line is longer. */
};

#define NO_ADDRESS UINT64_MAX

/* Takes the "12+" off the front of an offset into function 12. NULL if it is not there. */
static const char *take_function_index(const char *text, uint32_t *index)
{
    char *end;
    unsigned long long number = strtoull(text, &end, 10);
    *index = (uint32_t)number;
    return *text >= '0' && *text <= '9' && *end == '+' && number == *index ? end + 1 : NULL;
}

static uint64_t link_address_of(struct session *session, uint64_t address)
{
    uint64_t file_offset;
    session->wasm_place.offset = address;
    if (session->wasm_place.origin != UNSPOOL_WASM_FROM_FILE)
        return unspool_wasm_file_offset(session->module, &session->wasm_place, &file_offset)
                   ? file_offset
                   : NO_ADDRESS;
    return !session->section_name || address < session->section.data_size
               ? session->section.link_address + address
               : NO_ADDRESS;
}

/* Every line gets an answer, as callers count them. perf ends its questions with ",". */
bool ask(struct session *session, char *text)
{
    static const char blanks[] = " \t\r";
    text += size_of_byte_order_mark(text);
    text += strspn(text, blanks);
    text[strcspn(text, blanks)] = '\0';
    uint64_t address;
    bool has_index = session->wasm_place.origin == UNSPOOL_WASM_FROM_FUNCTION;
    const char *digits =
        has_index ? take_function_index(text, &session->wasm_place.function) : text;
    bool is_address = digits && parse_address(digits, &address);
    if (!is_address && *text && strcmp(text, ",") != 0)
        print_warning(&session->shared,
                      has_index
                          ? "a line that is not INDEX+OFFSET is answered as unknown"
                          : "a line that is not a hexadecimal address is answered as unknown");
    session->asked[session->count] = is_address ? address : 0;
    session->link_addresses[session->count++] =
        is_address ? link_address_of(session, address) : NO_ADDRESS;
    return session->count < MOST_IN_BATCH || answer_all(session);
}

/* Asks each whole line, and moves the rest to the front. */
static bool ask_lines(struct session *session, char *input, size_t *size)
{
    char *line = input;
    struct line_finder finder = find_lines_in(input, *size);
    for (size_t line_size; (line_size = size_of_line(&finder, line)); line += line_size) {
        char *last = line + line_size - 1;
        bool is_rest_of_ending =
            session->follows_carriage_return && *last == '\n' && line_size == 1U + (*line == '\r');
        session->follows_carriage_return = *last == '\r';
        *last = '\0';
        if (!is_rest_of_ending && !ask(session, line))
            return false;
    }
    *size -= (size_t)(line - input);
    memmove(input, line, *size);
    return *size < INPUT_SIZE ||
           !fail("standard input: a line is longer than %d bytes", INPUT_SIZE);
}

/* Lines that have arrived are answered as one batch, but none waits for more to arrive. */
bool ask_standard_input(struct session *session)
{
    static char input[INPUT_SIZE + 1];
    size_t size = 0;
    for (ssize_t got = 1; got && !ferror_unlocked(stdout);) {
        struct pollfd request = {.fd = STDIN_FILENO, .events = POLLIN};
        if (poll(&request, 1, 0) == 0 && !answer_all(session))
            return false;
        if (ferror_unlocked(stdout))
            break;
        got = read_some(STDIN_FILENO, input + size, INPUT_SIZE - size);
        if (got < 0)
            return !fail("standard input: %s", strerror(errno));
        /* Otherwise each line would be cut at its first NUL, and answered as another address. */
        if (got >= 2 && (memcmp(input, "\xff\xfe", 2) == 0 || memcmp(input, "\xfe\xff", 2) == 0))
            return !fail("standard input: it is UTF-16; convert it to UTF-8");
        size += (size_t)got;
        if (!ask_lines(session, input, &size))
            return false;
    }
    input[size] = '\0';
    return !size || ask(session, input);
}
