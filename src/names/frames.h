/*
 * The one place that turns the address of a frame into functions and lines: for recordings, dumps,
 * live processes and this process. The kernel's frames are not named here.
 */
#ifndef UNSPOOL_NAMES_FRAMES_H
#define UNSPOOL_NAMES_FRAMES_H

#include <unspool/symbolize.h>
#include <unspool/unwind.h>

struct generated_code;

/* What can name the code at an address. With neither, nothing is known of it. */
struct name_source {
    unspool_symbolizer *symbolizer; /* Of a binary, or of its debug file alone. */
    const struct generated_code *code;
};

enum frame_address {
    ADDRESS_OF_INSTRUCTION, /* Where a thread was stopped, sampled or interrupted. */
    ADDRESS_AFTER_CALL,     /* A return address whose next frame was not interrupted. */
    ADDRESS_BEFORE_SIGNAL,  /* One whose next frame was. */
    ADDRESS_OF_RETURN,      /* One whose next frame is not known. */
};

static inline enum frame_address frame_address_of(unspool_address_kind kind)
{
    return kind == UNSPOOL_ADDRESS_RETURN ? ADDRESS_OF_RETURN : ADDRESS_OF_INSTRUCTION;
}

/*
 * The link-time address that names a frame. For a return address that is the call before it, unless
 * a signal handler returns there, to the start of a trampoline. `module` may be NULL. Thread-safe.
 */
uint64_t us_address_to_name(unspool_module *module, uint64_t link_address, enum frame_address kind);

/* As unspool_symbolize(), for either kind of source. Generated code's strings last as it does. */
void us_describe_address(struct name_source source, uint64_t link_address, unsigned want,
                         unspool_source_frame *frames, size_t capacity, unspool_source_info *info);

/*
 * The same, for showing a frame. `frames` has room for UNSPOOL_MAX_SOURCE_FRAMES. If a symbol is
 * wanted, the last frame takes its name, and is added if there was none.
 */
void us_name_address(struct name_source source, uint64_t link_address, unsigned want,
                     unspool_source_frame *frames, unspool_source_info *info);

/* Whether neither a symbol nor debug info can name this address of an ELF module. Thread-safe. */
bool us_is_stripped_at(unspool_module *module, uint64_t link_address);

#endif
