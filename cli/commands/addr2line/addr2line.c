#include "addr2line.h"

#include <errno.h>
#include <poll.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <unspool/wasm.h>

#include "common/lines.h"

enum {
    OPTION_JSON = FIRST_COMMAND_OPTION,
    OPTION_JOBS,
    OPTION_OFFSETS,
    OPTION_CORE_MODULE,
    MOST_IN_BATCH = 1 << 15, /* More is no faster, and their answers take memory. */
    INPUT_SIZE = 1 << 16,    /* No line is longer. */
    LONGEST_BUILD_ID = 64,
    MOST_REOPENINGS = 3, /* For one batch, as the file may never stop changing. */
    OUTPUT_SIZE = 1 << 17,
    FLUSHED_SIZE = 48 << 10, /* With one more answer, it fits an empty pipe. */
};

#define NO_ADDRESS UINT64_MAX
#define NO_CORE_MODULE UINT32_MAX

struct session {
    struct shared_options shared;
    struct answer_style style;
    const char *path, *section_name;
    unspool_symbolizer_options options;
    unspool_wasm_offset wasm_place; /* What addresses count from. */

    unspool_locator *locator;
    unspool_module *module;
    unspool_symbolizer *symbolizer;
    uint8_t build_id[LONGEST_BUILD_ID]; /* A copy, as the file may be overwritten. */
    size_t build_id_size;
    bool is_stale;                /* The file has been overwritten with another build. */
    unspool_section section;      /* Addresses count from its start. */
    bool follows_carriage_return; /* So an LF that comes next ends no further line. */
    size_t count;
    uint64_t asked[MOST_IN_BATCH], link_addresses[MOST_IN_BATCH];
};

/* Goes over to what the file holds now, if that is the build that the addresses are of. */
static bool reopen_same_build(struct session *session)
{
    unspool_module *module = try_module(session->path, session->locator, &session->shared, NULL);
    size_t size = 0;
    const uint8_t *id = module ? unspool_module_build_id(module, &size) : NULL;
    bool is_same = id && size == session->build_id_size && memcmp(id, session->build_id, size) == 0;
    unspool_symbolizer *symbolizer =
        is_same ? unspool_symbolizer_new(module, &session->options, NULL) : NULL;
    if (symbolizer) {
        unspool_symbolizer_free(session->symbolizer);
        session->symbolizer = symbolizer;
        session->module = module;
    }
    unspool_module_close(module); /* The symbolizer keeps it alive. */
    return symbolizer != NULL;
}

/* Returns whether the answers that were looked up so far still hold. */
static bool check_file(struct session *session)
{
    unspool_error change;
    if (session->is_stale || unspool_module_is_intact(session->module, &change))
        return true;
    warn_user(&session->shared,
              "%s, so addresses are answered as unknown unless it has the same build id",
              change.message);
    session->is_stale = true;
    return false;
}

/*
 * Prints the answers from `first` on, and returns where to go on. Their strings lie in the mapped
 * file, so that is checked before each write, and answers from an overwritten file are taken back.
 */
static size_t print_answers(struct session *session, const unspool_symbol_batch *batch,
                            size_t first)
{
    static const unspool_source_info unknown = {.miss = UNSPOOL_MISS_WRONG_BUILD_ID};
    size_t unwritten = first;
    for (size_t i = first; i < session->count && !ferror_unlocked(stdout); i++) {
        print_answer(&session->style, session->asked[i],
                     batch ? unspool_symbol_batch_at(batch, i - first) : &unknown);
        if (i + 1 < session->count && __fpending(stdout) < FLUSHED_SIZE)
            continue;
        if (!check_file(session)) {
            __fpurge(stdout);
            return unwritten;
        }
        fflush(stdout);
        unwritten = i + 1;
    }
    return session->count;
}

/* Returns false after printing why. */
static bool answer_all(struct session *session)
{
    const struct answer_style *style = &session->style;
    bool wants_functions = style->shows_functions || style->shows_inlines || style->is_json;
    unsigned want = UNSPOOL_WANT_LINES | (wants_functions ? UNSPOOL_WANT_FUNCTIONS : 0U);
    for (size_t done = 0, tries = 0; done < session->count; tries++) {
        check_file(session);
        if (session->is_stale && tries < MOST_REOPENINGS)
            session->is_stale = !reopen_same_build(session);
        unspool_error error;
        unspool_symbol_batch *batch = NULL;
        if (!session->is_stale &&
            !(batch = unspool_symbolize_batch(session->symbolizer, session->link_addresses + done,
                                              session->count - done, want, &error)))
            return !fail("%s", error.message);
        done = print_answers(session, batch, done);
        unspool_symbol_batch_free(batch);
    }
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

/* What has come is answered together, but never held back to wait for more. */
static bool ask_standard_input(struct session *session)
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
    const uint8_t *build_id = unspool_module_build_id(module, &session->build_id_size);
    if (build_id && session->build_id_size <= sizeof session->build_id)
        memcpy(session->build_id, build_id, session->build_id_size);
    else
        session->build_id_size = 0;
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

    unspool_locator *locator = session.locator = make_locator(&session.shared);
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
        "      --jobs N           use N threads (one a processor, up to 8)\n"
        "  -v, -V, --version      show the version\n" ARCH_OPTION_HELP SHARED_OPTIONS_HELP,
    .run = run,
};
