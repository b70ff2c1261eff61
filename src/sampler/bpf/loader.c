#include "sampler/bpf/loader.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sampler/bpf/kernel_types.h"

enum {
    BELL_SIZE = 256 << 10,
    LISTING_STEP = 32 << 10,
};

/* The build makes these from program/sampler.bpf.c. */
extern const unsigned char us_bpf_program[];
extern const unsigned long us_bpf_program_size;

static bool explain_refusal(const char *step, unspool_error *error)
{
    int cause = errno;
    if (cause == ENOMEM)
        return us_fail_memory(error);
    if (cause == EPERM)
        return us_fail(error, UNSPOOL_ERROR_IO, "%s",
                       geteuid() ? "it needs root, or CAP_BPF and CAP_PERFMON"
                                 : "the kernel refuses it; a container needs CAP_BPF, CAP_PERFMON "
                                   "and a seccomp profile with bpf");
    if (access(KERNEL_BTF_PATH, R_OK) != 0)
        return us_fail(error, UNSPOOL_ERROR_UNSUPPORTED,
                       "it needs " KERNEL_BTF_PATH ", from CONFIG_DEBUG_INFO_BTF");
    if (cause >= __LIBBPF_ERRNO__START)
        return us_fail(error, UNSPOOL_ERROR_UNSUPPORTED, "libbpf fails with its error %d", cause);
    /* EACCES is how the verifier rejects a program, and no matter of permissions. */
    return us_fail(error, UNSPOOL_ERROR_UNSUPPORTED, "the kernel refuses %s: %s", step,
                   cause == EACCES ? "the verifier cannot prove it safe" : strerror(cause));
}

static struct bpf_map *map_named(const struct loaded_program *program, const char *name)
{
    return program->libbpf.bpf_object__find_map_by_name(program->object, name);
}

static struct bpf_program *function_named(const struct loaded_program *program, const char *name)
{
    return program->libbpf.bpf_object__find_program_by_name(program->object, name);
}

static int descriptor_of(const struct loaded_program *program, const char *function)
{
    return program->libbpf.bpf_program__fd(function_named(program, function));
}

static int descriptor_of_map(const struct loaded_program *program, const char *name)
{
    return program->libbpf.bpf_map__fd(map_named(program, name));
}

/* Leaves out the programs and maps for waits unless they are needed: they take time and memory. */
static bool choose_parts(const struct loaded_program *program, uint32_t buffer_size)
{
    static const char *const for_waits[] = {"on_timed_sample", "on_switch", "on_resume",
                                            "on_waking", "list_threads"};
    bool has_waits = program->measures_waits, is_done = true;
    const struct {
        const char *name;
        uint32_t size;
    } maps[] = {
        {"messages", buffer_size},
        {"workspaces", has_waits ? HOOKS : 1},
        {"pieces", has_waits ? HOOK_LISTING : 1},
        {"python_work", has_waits ? HOOK_LISTING : 1},
        {"timers", has_waits ? MOST_TIMED_THREADS : 1},
        {"bell", has_waits ? BELL_SIZE : (uint32_t)sysconf(_SC_PAGESIZE)},
    };
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        is_done &= !program->libbpf.bpf_map__set_max_entries(map_named(program, maps[i].name),
                                                             maps[i].size);
    for (size_t i = 0; i < COUNT_OF(for_waits); i++)
        is_done &= !program->libbpf.bpf_program__set_autoload(function_named(program, for_waits[i]),
                                                              has_waits);
    return is_done && !program->libbpf.bpf_program__set_autoload(
                          function_named(program, "on_sample"), !has_waits);
}

static bool load_object(struct loaded_program *program, uint32_t buffer_size, unspool_error *error)
{
    const struct libbpf *libbpf = &program->libbpf;
    int types = us_extract_kernel_types();
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", types);
    struct bpf_object_open_opts options;
    memset(&options, 0, sizeof options); /* libbpf checks the padding too. */
    options.sz = sizeof options;
    options.btf_custom_path = access(path, R_OK) == 0 ? path : NULL;
    /* libbpf would print its failures, and we never print. */
    libbpf_print_fn_t printer = libbpf->libbpf_set_print(NULL);
    program->object = libbpf->bpf_object__open_mem(us_bpf_program, us_bpf_program_size, &options);
    bool is_loaded = (program->object && choose_parts(program, buffer_size) &&
                      libbpf->bpf_object__load(program->object) == 0) ||
                     explain_refusal("its program", error);
    libbpf->libbpf_set_print(printer);
    if (types >= 0)
        close(types);
    return is_loaded;
}

bool us_load_program(struct loaded_program *program, uint32_t buffer_size,
                     ring_buffer_sample_fn take, void *context, unspool_error *error)
{
    const struct libbpf *libbpf = &program->libbpf;
    if (!us_load_libbpf(&program->libbpf, error) || !load_object(program, buffer_size, error))
        return false;
    void *control = mmap(NULL, sizeof *program->control, PROT_READ | PROT_WRITE, MAP_SHARED,
                         descriptor_of_map(program, "controls"), 0);
    if (control == MAP_FAILED)
        return explain_refusal("its memory", error);
    program->control = control;
    program->messages =
        libbpf->ring_buffer__new(descriptor_of_map(program, "messages"), take, context, NULL);
    struct bpf_test_run_opts run = {.sz = sizeof run};
    return (program->messages &&
            libbpf->bpf_prog_test_run_opts(descriptor_of(program, "learn_namespace"), &run) == 0) ||
           explain_refusal("its first run", error);
}

static bool keep_link(struct loaded_program *program, int link, unspool_error *error)
{
    if (link < 0)
        return explain_refusal("to attach it", error);
    if (vec_push(&program->links, link))
        return true;
    close(link);
    return us_fail_memory(error);
}

bool us_follow_processes(struct loaded_program *program, unspool_error *error)
{
    static const char *const hooks[][2] = {{"sched_process_fork", "on_fork"},
                                           {"sched_process_exec", "on_exec"}};
    for (size_t i = 0; i < COUNT_OF(hooks); i++) {
        int link = program->libbpf.bpf_raw_tracepoint_open(hooks[i][0],
                                                           descriptor_of(program, hooks[i][1]));
        if (!keep_link(program, link, error))
            return false;
    }
    return true;
}

/*
 * From Linux 6.16 on, a tracepoint follows each switch. Before, on_switch() rings the bell, whose
 * interrupt comes as soon as the new task has enabled interrupts.
 */
static bool attach_to_resumption(struct loaded_program *program, unspool_error *error)
{
#ifdef __x86_64__
    static const char interrupt[] = "irq_work_entry";
#else
    static const char interrupt[] = "ipi_entry";
#endif
    const struct libbpf *libbpf = &program->libbpf;
    int link =
        libbpf->bpf_raw_tracepoint_open("sched_exit_tp", descriptor_of(program, "on_resume"));
    if (link < 0 && errno == ENOENT) {
        program->control->needs_interrupt = true;
        program->bell =
            libbpf->ring_buffer__new(descriptor_of_map(program, "bell"), NULL, NULL, NULL);
        if (program->bell)
            link = libbpf->bpf_raw_tracepoint_open(interrupt, descriptor_of(program, "on_resume"));
    }
    return keep_link(program, link, error);
}

bool us_watch_scheduler(struct loaded_program *program, unspool_error *error)
{
    const struct libbpf *libbpf = &program->libbpf;
    program->iterator =
        libbpf->bpf_link_create(descriptor_of(program, "list_threads"), 0, BPF_TRACE_ITER, NULL);
    return keep_link(program, program->iterator, error) && attach_to_resumption(program, error) &&
           keep_link(program,
                     libbpf->bpf_raw_tracepoint_open(NULL, descriptor_of(program, "on_waking")),
                     error) &&
           keep_link(program,
                     libbpf->bpf_raw_tracepoint_open(NULL, descriptor_of(program, "on_switch")),
                     error);
}

void us_list_threads(const struct loaded_program *program, struct text *listing)
{
    listing->size = 0;
    int file = program->libbpf.bpf_iter_create(program->iterator);
    listing->failed |= file < 0;
    if (file < 0)
        return;
    for (ssize_t count = 1; count && !listing->failed && text_reserve(listing, LISTING_STEP);) {
        count = read(file, listing->data + listing->size, LISTING_STEP);
        listing->size += (size_t)MAX(count, 0);
        /* EAGAIN means that the iterator has passed a million other tasks, and can go on. */
        listing->failed |= count < 0 && errno != EAGAIN;
    }
    close(file);
}

bool us_read_timer(const struct loaded_program *program, uint64_t task, struct thread_timer *timer)
{
    return program->libbpf.bpf_map_lookup_elem(descriptor_of_map(program, "timers"), &task,
                                               timer) == 0;
}

bool us_set_interpreter(const struct loaded_program *program, uint32_t pid, const void *layout)
{
    int map = descriptor_of_map(program, "interpreters");
    return (layout ? program->libbpf.bpf_map_update_elem(map, &pid, layout, BPF_ANY)
                   : program->libbpf.bpf_map_delete_elem(map, &pid)) == 0;
}

const char *us_describe_kernel_address(const struct loaded_program *program, uint64_t address)
{
    struct bpf_test_run_opts run = {
        .sz = sizeof run, .ctx_in = &address, .ctx_size_in = sizeof address};
    int function = descriptor_of(program, "describe_address");
    return program->libbpf.bpf_prog_test_run_opts(function, &run) == 0 && run.retval
               ? program->control->symbol_text
               : NULL;
}

void us_take_messages(const struct loaded_program *program)
{
    program->libbpf.ring_buffer__consume(program->messages);
    if (program->bell)
        program->libbpf.ring_buffer__consume(program->bell);
}

bool us_attach_program(struct loaded_program *program, int event_descriptor, uint64_t cookie,
                       unspool_error *error)
{
    struct bpf_link_create_opts options;
    memset(&options, 0, sizeof options); /* libbpf checks the rest of the union too. */
    options.sz = sizeof options;
    options.perf_event.bpf_cookie = cookie;
    int function =
        descriptor_of(program, program->measures_waits ? "on_timed_sample" : "on_sample");
    int link =
        program->libbpf.bpf_link_create(function, event_descriptor, BPF_PERF_EVENT, &options);
    return keep_link(program, link, error);
}

void us_unload_program(struct loaded_program *program)
{
    while (program->links.count)
        close(program->links.items[--program->links.count]);
    free(program->links.items);
    if (program->messages)
        program->libbpf.ring_buffer__free(program->messages);
    if (program->bell)
        program->libbpf.ring_buffer__free(program->bell);
    if (program->control)
        munmap(program->control, sizeof *program->control);
    if (program->object)
        program->libbpf.bpf_object__close(program->object);
}
