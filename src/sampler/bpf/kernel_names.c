#include "sampler/bpf/kernel_names.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/words.h"
#include "perf/name_entries.h"
#include "perf/notes.h"
#include "profile/binaries.h"
#include "symbols/kallsyms.h"

struct named_address {
    char name[LONGEST_SYMBOL_TEXT], path[LONGEST_SYMBOL_TEXT];
    uint64_t offset;
};

/*
 * On x86-64, a system call with no arguments is one function with a name for each ABI. The kernel
 * gives the first, which would make every caller look like a 32-bit program.
 */
static void prefer_native_name(char *name)
{
    static const char narrow[] = "__ia32_sys_", native[] = "__x64_sys_";
    static const char *const without_arguments[] = {
        "fork",    "getegid",         "geteuid",      "getgid",       "getpgrp",    "getpid",
        "getppid", "gettid",          "getuid",       "inotify_init", "munlockall", "ni_syscall",
        "pause",   "restart_syscall", "rt_sigreturn", "sched_yield",  "setsid",     "sync",
        "uprobe",  "uretprobe",       "vfork",        "vhangup",
    };
    if (!string_begins_with(name, narrow))
        return;
    for (size_t i = 0; i < COUNT_OF(without_arguments); i++) {
        if (strcmp(name + strlen(narrow), without_arguments[i]) == 0) {
            (void)snprintf(name, LONGEST_SYMBOL_TEXT, "%s%s", native, without_arguments[i]);
            return;
        }
    }
}

/* The kernel says "name+0x1c/0x40", and then " [module]" if it is in one. */
static bool look_up(const struct kernel_namer *namer, uint64_t address,
                    struct named_address *symbol)
{
    const char *text = us_describe_kernel_address(namer->program, address);
    const char *plus = text ? strchr(text, '+') : NULL;
    if (!plus)
        return false;
    const char *module = strchr(plus, '[');
    (void)snprintf(symbol->name, sizeof symbol->name, "%.*s", (int)(plus - text), text);
    (void)snprintf(symbol->path, sizeof symbol->path, "%s", module ? module : KERNEL_PATH);
    symbol->offset = strtoull(plus, NULL, 16);
    prefer_native_name(symbol->name);
    return true;
}

/* With a time of 0, the note goes before all the samples of its round. */
static void add_entries(struct kernel_namer *namer, struct text *out)
{
    add_note(out, (struct note){NOTE_NAMES, 0, text_bytes(&namer->entries)});
    out->failed |= namer->entries.failed;
    namer->entries.size = 0;
}

void us_begin_kernel_names(struct kernel_namer *namer, const struct loaded_program *program,
                           uint64_t start_of_code, struct text *out)
{
    namer->program = program;
    if (!look_up(namer, start_of_code, &(struct named_address){0})) {
        namer->program = NULL;
        return;
    }
    us_add_kernel_entry(&namer->entries);
    add_entries(namer, out);
}

void us_name_kernel_address(struct kernel_namer *namer, uint64_t address, struct text *out)
{
    if (!namer->program || us_map_get(&namer->named, address))
        return;
    out->failed |= !us_map_put(&namer->named, address, namer);
    struct named_address symbol;
    if (!look_up(namer, address, &symbol))
        return;
    us_add_symbol_entry(&namer->entries, (struct code_place){symbol.path, address, false},
                        symbol.offset, symbol.name);
    /* As in us_kernel_symbol(): a return into padding is from a call that ends a function. */
    if (!symbol.offset && us_is_kernel_padding(bytes_of_string(symbol.name)) &&
        look_up(namer, address - 1, &symbol))
        symbol.offset++;
    us_add_symbol_entry(&namer->entries, (struct code_place){symbol.path, address, true},
                        symbol.offset, symbol.name);
    add_entries(namer, out);
}

void us_kernel_namer_free(struct kernel_namer *namer)
{
    us_map_free(&namer->named);
    us_text_free(&namer->entries);
}
