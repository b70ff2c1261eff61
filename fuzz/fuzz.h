/* The fuzz targets are one libFuzzer program. Each is a function, and a row in main.c. */
#ifndef UNSPOOL_FUZZ_FUZZ_H
#define UNSPOOL_FUZZ_FUZZ_H

#include <unspool/locate.h>
#include <unspool/symbolize.h>
#include <unspool/unwind.h>

#include "base/cursor.h"
#include "object/finder.h"

typedef void fuzz_fn(struct bytes input);

fuzz_fn fuzz_image, fuzz_pe, fuzz_sections, fuzz_debug_link, fuzz_archive, fuzz_walker;
fuzz_fn fuzz_recording, fuzz_perf_map, fuzz_jitdump, fuzz_kallsyms;
fuzz_fn fuzz_otlp, fuzz_text;
fuzz_fn fuzz_folded, fuzz_interval, fuzz_pattern, fuzz_ring;
fuzz_fn fuzz_dump, fuzz_listing, fuzz_microsoft_name, fuzz_name;
fuzz_fn fuzz_source_map;
fuzz_fn fuzz_goroutines, fuzz_hotspot, fuzz_python;

/* Puts the input in a file, in place of the last one. Gives its path. */
const char *as_file(struct bytes input);
const char *as_second_file(struct bytes input);

/* No file lies under its root, so a run depends on its input alone. */
unspool_locator *new_empty_locator(void);

/* These read all that they are given, so that ASan checks it. */
void use_string(const char *text);
void use_frames(const unspool_source_frame *frames, size_t count);
void use_message(void *context, const char *message);
bool use_output(void *context, const void *data, size_t size);

/* Asks a module all that can be asked, and closes it. Accepts NULL. */
void use_module(unspool_module *module);

/* The bytes up to the next mark. A mark, unlike a length, stays right when bytes are inserted. */
struct bytes next_part(struct cursor *rest);

/* A module from loose sections, in the form that seeds.py writes. Its memory is in `copies`. */
enum {
    MOST_PARTS = 32
};
struct copies {
    struct finder finder;
    uint8_t *parts[MOST_PARTS];
    unspool_section sections[MOST_PARTS];
    size_t count, own_count; /* The module's own sections come first. */
};
unspool_module *module_from_parts(struct bytes input, struct copies *copies);
void free_copies(struct copies *copies);

#endif
