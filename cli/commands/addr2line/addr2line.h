/* The answers of `unspool addr2line`, in GNU's layout or as JSON. */
#ifndef UNSPOOL_CLI_ADDR2LINE_ADDR2LINE_H
#define UNSPOOL_CLI_ADDR2LINE_ADDR2LINE_H

#include <unspool/symbolize.h>

#include "cli.h"

struct answer_style {
    bool shows_addresses, shows_functions, shows_inlines, is_pretty, shows_base_names, is_json;
    int address_digits;
};

/* Writes to stdout, whose lock the caller need not take: no other thread prints. */
void print_answer(const struct answer_style *style, uint64_t address,
                  const unspool_source_info *info);

#endif
