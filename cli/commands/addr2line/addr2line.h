/* The parts of `unspool addr2line`. */
#ifndef UNSPOOL_CLI_ADDR2LINE_ADDR2LINE_H
#define UNSPOOL_CLI_ADDR2LINE_ADDR2LINE_H

#include <unspool/symbolize.h>
#include <unspool/wasm.h>

#include "cli.h"

enum {
    MOST_IN_BATCH = 1 << 15, /* More is no faster, and their answers take memory. */
    LONGEST_BUILD_ID = 64,
    STDOUT_BUFFER_SIZE = 1 << 17, /* Large enough that only batches.c flushes it. */
};

struct answer_style {
    bool shows_addresses, shows_functions, shows_inlines, is_pretty, shows_base_names, is_json;
    int address_digits;
};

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
    bool follows_carriage_return; /* An LF that comes next is the rest of a CRLF. */
    size_t count;                 /* Of the addresses in the batch. */
    uint64_t asked[MOST_IN_BATCH], link_addresses[MOST_IN_BATCH];
};

/* ---- questions.c. These return false after printing why. ---- */

/* Adds an address to the batch, and answers that if it is full. Overwrites `text`. */
bool ask(struct session *session, char *text);
bool ask_standard_input(struct session *session);

/* ---- batches.c ---- */

/* Prints the answers to the batch, and empties it. Returns false after printing why. */
bool answer_all(struct session *session);

/* ---- answers.c ---- */

/* Writes to stdout, whose lock the caller need not take: no other thread prints. */
void print_answer(const struct answer_style *style, uint64_t address,
                  const unspool_source_info *info);

#endif
