#include "addr2line.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <unspool/wasm.h>

enum {
    OPTION_JSON = FIRST_COMMAND_OPTION,
    OPTION_JOBS,
    OPTION_OFFSETS,
    OPTION_CORE_MODULE,
    MOST_IN_BATCH = 1 << 15, /* More is no faster, and their answers take memory. */
    INPUT_SIZE = 1 << 16,    /* No line is longer. */
    OUTPUT_SIZE = 1 << 16,
};

#define NO_ADDRESS UINT64_MAX
#define NO_CORE_MODULE UINT32_MAX

struct session {
    struct shared_options shared;
    struct answer_style style;
    const char *path, *section_name;
    unspool_symbolizer_options options;
    unspool_wasm_offset wasm_place; /* What addresses count from. */

    const unspool_module *module;
    unspool_symbolizer *symbolizer;
    unspool_section section; /* Addresses count from its start. */
    size_t count;
    uint64_t asked[MOST_IN_BATCH], link_addresses[MOST_IN_BATCH];
};

/* Returns false after printing why. */
static bool answer_all(struct session *session)
{
    const struct answer_style *style = &session->style;
    bool wants_functions = style->shows_functions || style->shows_inlines || style->is_json;
    unspool_error error;
    unspool_symbol_batch *batch = unspool_symbolize_batch(
        session->symbolizer, session->link_addresses, session->count,
        UNSPOOL_WANT_LINES | (wants_functions ? UNSPOOL_WANT_FUNCTIONS : 0U), &error);
    if (!batch) {
        fail("%s", error.message);
        return false;
    }
    for (size_t i = 0; i < session->count && !ferror_unlocked(stdout); i++)
        print_answer(style, session->asked[i], unspool_symbol_batch_at(batch, i));
    unspool_symbol_batch_free(batch);
    session->count = 0;
    return true;
}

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
static bool ask(struct session *session, char *text)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf", blanks[] = " \t\r";
    if (strncmp(text, byte_order_mark, strlen(byte_order_mark)) == 0)
        text += strlen(byte_order_mark);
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
    for (char *end; (end = memchr(line, '\n', *size - (size_t)(line - input))); line = end + 1) {
        *end = '\0';
        if (!ask(session, line))
            return false;
    }
    *size -= (size_t)(line - input);
    memmove(input, line, *size);
    return *size < INPUT_SIZE ||
           !fail("standard input: a line is longer than %d bytes", INPUT_SIZE);
}

/* What has come is answered together, but never held back to wait for more. */
static bool ask_standard_input(struct session *session)
{
    static char input[INPUT_SIZE + 1];
    size_t size = 0;
    for (ssize_t got = 1; got && !ferror_unlocked(stdout);) {
        struct pollfd request = {.fd = STDIN_FILENO, .events = POLLIN};
        if (poll(&request, 1, 0) == 0) {
            if (!answer_all(session))
                return false;
            if (fflush(stdout) != 0)
                break;
        }
        got = read(STDIN_FILENO, input + size, INPUT_SIZE - size);
        if (got < 0 && errno != EINTR)
            return !fail("standard input: %s", strerror(errno));
        size += got < 0 ? 0 : (size_t)got;
        if (!ask_lines(session, input, &size))
            return false;
    }
    input[size] = '\0';
    return !size || ask(session, input);
}

/* Returns false after printing why. */
static bool choose_core_module(struct session *session)
{
    size_t count = unspool_wasm_core_module_count(session->module);
    uint32_t *chosen = &session->wasm_place.core_module;
    if (*chosen == NO_CORE_MODULE && count == 1)
        *chosen = 0;
    if (!count)
        return !fail("%s: it has no wasm code, so --offsets does not apply", session->path);
    return *chosen < count ||
           !fail("%s: give --core-module a number from 0 to %zu", session->path, count - 1);
}

static int serve(struct session *session, unspool_module *module, char **arguments)
{
    static char output[OUTPUT_SIZE];
    unspool_arch arch = unspool_module_arch(module);
    session->style.address_digits =
        arch == UNSPOOL_ARCH_X86 || arch == UNSPOOL_ARCH_ARM || arch == UNSPOOL_ARCH_WASM ? 8 : 16;
    session->module = module;
    if (session->wasm_place.origin != UNSPOOL_WASM_FROM_FILE && !choose_core_module(session))
        return EXIT_FAILED;
    if (session->section_name &&
        !unspool_module_section(module, session->section_name, &session->section))
        return fail("%s: it has no section '%s'", session->path, session->section_name);
    unspool_error error;
    session->symbolizer = unspool_symbolizer_new(module, &session->options, &error);
    if (!session->symbolizer)
        return fail("%s", error.message);

    setvbuf(stdout, output, _IOFBF, sizeof output);
    bool is_done = *arguments || ask_standard_input(session);
    for (; is_done && *arguments; arguments++)
        is_done = ask(session, *arguments);
    return is_done && answer_all(session) ? finish_stdout() : EXIT_FAILED;
}

static unspool_wasm_origin origin_named(const char *name)
{
    if (strcmp(name, "file") == 0)
        return UNSPOOL_WASM_FROM_FILE;
    if (strcmp(name, "code") == 0)
        return UNSPOOL_WASM_FROM_CODE;
    if (strcmp(name, "function") == 0)
        return UNSPOOL_WASM_FROM_FUNCTION;
    exit(usage_error(&addr2line_command, "--offsets takes 'file', 'code' or 'function', not '%s'",
                     name));
}

static void take_option(struct session *session, int option)
{
    struct answer_style *style = &session->style;
    style->shows_addresses |= option == 'a';
    style->shows_functions |= option == 'f';
    style->shows_inlines |= option == 'i';
    style->is_pretty |= option == 'p';
    style->shows_base_names |= option == 's';
    style->is_json |= option == OPTION_JSON;
    if (option == 'e')
        session->path = optarg;
    else if (option == 'j')
        session->section_name = optarg;
    else if (option == 'C')
        session->options.demangle = optarg && strcmp(optarg, "none") == 0 ? NULL : demangle_in_full;
    else if (option == OPTION_JOBS)
        session->options.jobs = number_argument(&addr2line_command, "--jobs", optarg, 1, INT32_MAX);
    else if (option == OPTION_OFFSETS)
        session->wasm_place.origin = origin_named(optarg);
    else if (option == OPTION_CORE_MODULE)
        session->wasm_place.core_module =
            (uint32_t)number_argument(&addr2line_command, "--core-module", optarg, 0, INT32_MAX);
    else if (option == 'v' || option == 'V')
        exit(print_version());
}

static int run(int argc, char **argv)
{
    static const struct option long_options[] = {
        SHARED_LONG_OPTIONS,
        ARCH_LONG_OPTION,
        {"exe", required_argument, NULL, 'e'},
        {"addresses", no_argument, NULL, 'a'},
        {"functions", no_argument, NULL, 'f'},
        {"inlines", no_argument, NULL, 'i'},
        {"demangle", optional_argument, NULL, 'C'},
        {"pretty-print", no_argument, NULL, 'p'},
        {"basenames", no_argument, NULL, 's'},
        {"section", required_argument, NULL, 'j'},
        {"version", no_argument, NULL, 'V'},
        {"json", no_argument, NULL, OPTION_JSON},
        {"jobs", required_argument, NULL, OPTION_JOBS},
        {"offsets", required_argument, NULL, OPTION_OFFSETS},
        {"core-module", required_argument, NULL, OPTION_CORE_MODULE},
        {0},
    };
    /* Static, so that it is still in use at the exit, which frees it far faster than we could. */
    static struct session session;
    session.path = "a.out";
    session.wasm_place =
        (unspool_wasm_offset){sizeof session.wasm_place, .core_module = NO_CORE_MODULE};
    session.options = (unspool_symbolizer_options){.size = sizeof session.options};
    for (int option; (option = next_option(&addr2line_command, argc, argv, ":he:afiCpsj:vV",
                                           long_options, &session.shared)) != -1;)
        take_option(&session, option);
    bool is_from_file = session.wasm_place.origin == UNSPOOL_WASM_FROM_FILE;
    if (is_from_file && session.wasm_place.core_module != NO_CORE_MODULE)
        return usage_error(&addr2line_command, "--core-module needs --offsets code or function");
    if (!is_from_file && session.section_name)
        return usage_error(&addr2line_command, "give --section or --offsets, not both");

    unspool_locator *locator = make_locator(&session.shared);
    unspool_module *module = locator ? open_module(session.path, locator, &session.shared) : NULL;
    int status = module ? serve(&session, module, argv + optind) : EXIT_FAILED;
    unspool_module_close(module);
    if (!session.symbolizer)
        unspool_locator_free(locator);
    return status;
}

const struct command addr2line_command = {
    .name = "addr2line",
    .summary = "turn addresses into functions and source lines",
    .help =
        "Usage: unspool addr2line [OPTION...] [ADDRESS...]\n"
        "Turns hexadecimal link-time addresses into source lines, as GNU addr2line does.\n"
        "With no ADDRESS, answers each line of standard input.\n\n"
        "  -e, --exe FILE         the binary (a.out)\n"
        "  -a, --addresses        show each address\n"
        "  -f, --functions        show function names\n"
        "  -i, --inlines          show the functions that the code was inlined into\n"
        "  -C, --demangle         demangle the names of C++, Rust and other languages\n"
        "  -p, --pretty-print     show each frame on one line\n"
        "  -s, --basenames        show files without their folders\n"
        "  -j, --section NAME     take addresses as offsets into this section\n"
        "      --offsets KIND     in wasm, what addresses count from: the 'file' (the default),\n"
        "                         the 'code' section, or a 'function', written INDEX+OFFSET\n"
        "      --core-module N    in a component, whose code section or functions those are\n"
        "      --json             show all that is known, as one JSON object a line\n"
        "      --jobs N           use N threads (one a processor, up to 8)\n" ARCH_OPTION_HELP
            SHARED_OPTIONS_HELP,
    .run = run,
};
