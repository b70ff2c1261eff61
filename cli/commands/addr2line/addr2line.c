/* unspool addr2line: its command line, and opening the binary. */
#include "addr2line.h"

#include <stdlib.h>
#include <string.h>

enum {
    OPTION_JSON = FIRST_COMMAND_OPTION,
    OPTION_JOBS,
    OPTION_OFFSETS,
    OPTION_CORE_MODULE,
};

#define NO_CORE_MODULE UINT32_MAX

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
    static char output[STDOUT_BUFFER_SIZE];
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
    /* The exit frees the symbolizer far faster than we could. Being static, it is no leak. */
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
