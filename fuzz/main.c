#include <pthread.h>
#include <sanitizer/common_interface_defs.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz.h"

/* Targets that share a function differ in their seeds, and so in the parser that they reach. */
static const struct {
    const char *name;
    fuzz_fn *run;
} targets[] = {
    {"elf", fuzz_image},
    {"macho", fuzz_image},
    {"pe", fuzz_pe},
    {"wasm", fuzz_image},
    {"source_map", fuzz_source_map},
    {"archive", fuzz_archive},
    {"cfi", fuzz_sections},
    {"sframe", fuzz_sections},
    {"exidx", fuzz_sections},
    {"go", fuzz_sections},
    {"dwarf", fuzz_sections},
    {"debug_link", fuzz_debug_link},
    {"walker", fuzz_walker},
    {"recording", fuzz_recording},
    {"perf_map", fuzz_perf_map},
    {"jitdump", fuzz_jitdump},
    {"kallsyms", fuzz_kallsyms},
    {"pdb", fuzz_image},
    {"breakpad", fuzz_image},
    {"core", fuzz_dump},
    {"minidump", fuzz_dump},
    {"listing", fuzz_listing},
    {"msvc_name", fuzz_microsoft_name},
    {"name", fuzz_name},
    {"hotspot", fuzz_hotspot},
    {"folded", fuzz_folded},
    {"otlp", fuzz_otlp},
    {"interval", fuzz_interval},
    {"pattern", fuzz_pattern},
    {"text", fuzz_text},
    {"ring", fuzz_ring},
    {"python", fuzz_python},
    {"goroutines", fuzz_goroutines},
};

static fuzz_fn *chosen;
static volatile size_t sink;

struct memory_file {
    char path[32];
    int descriptor;
};

static const char *fill(struct memory_file *file, struct bytes input)
{
    if (!*file->path) {
        file->descriptor = memfd_create("input", 0);
        (void)snprintf(file->path, sizeof file->path, "/proc/self/fd/%d", file->descriptor);
    }
    if (ftruncate(file->descriptor, (off_t)input.size) != 0 ||
        pwrite(file->descriptor, input.data, input.size, 0) != (ssize_t)input.size)
        abort();
    return file->path;
}

const char *as_file(struct bytes input)
{
    static struct memory_file file;
    return fill(&file, input);
}

const char *as_second_file(struct bytes input)
{
    static struct memory_file file;
    return fill(&file, input);
}

struct bytes next_part(struct cursor *rest)
{
    static const char mark[] = "<part>";
    struct bytes left = cursor_rest(rest);
    const uint8_t *end = memmem(left.data, left.size, mark, strlen(mark));
    left.size = end ? (size_t)(end - left.data) : left.size;
    cursor_skip(rest, left.size + strlen(mark));
    return left;
}

unspool_locator *new_empty_locator(void)
{
    unspool_locator_options nowhere = {
        .size = sizeof nowhere, .symfs = "/dev/null", .build_id_cache = "/dev/null"};
    return unspool_locator_new(&nowhere, NULL);
}

void use_string(const char *text)
{
    sink = text ? strlen(text) : 0;
}

void use_frames(const unspool_source_frame *frames, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        use_string(frames[i].function);
        use_string(frames[i].file);
    }
}

void use_message(void *context, const char *message)
{
    (void)context;
    for (; *message; message++) {
        if ((unsigned char)*message < ' ')
            abort(); /* A message is one line, whatever it quotes. */
    }
}

bool use_output(void *context, const void *data, size_t size)
{
    (void)context;
    sink = size && memchr(data, 1, size);
    return true;
}

/* The printer of tracepoints is a process of its own so that it may crash. */
static void ignore_faults(void)
{
    __sanitizer_set_death_callback(NULL);
}

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* libFuzzer leaves arguments that begin with "--" to us. */
int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    const char *option = *argc > 1 ? (*argv)[1] : "";
    for (size_t i = 0; i < COUNT_OF(targets) && strncmp(option, "--", 2) == 0; i++) {
        if (strcmp(option + 2, targets[i].name) == 0) {
            chosen = targets[i].run;
            return pthread_atfork(NULL, NULL, ignore_faults);
        }
    }
    fputs("Usage: fuzz --TARGET [libFuzzer's arguments]. The targets are:\n", stderr);
    for (size_t i = 0; i < COUNT_OF(targets); i++)
        puts(targets[i].name);
    exit(2);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    chosen((struct bytes){data, size});
    return 0;
}
