#include "sampler/alloc/source.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "sampler/alloc/programs.h"
#include "sampler/alloc/protocol.h"

enum {
    /* Of 100 MB, the standard error is then at most 3%, however the stacks are interleaved. */
    DEFAULT_INTERVAL = 96 << 10,
    MOST_NOTICES_IN_ROUND = 4096,
};

struct hooked_process {
    struct watched_process watched;
    struct heap_owner owner;
    struct shared_ring *ring;
    uint32_t tail; /* The ring's own copy can be overwritten. */
    bool is_damaged;
    char name[THREAD_NAME_SIZE];
};

/* ---- Warnings ---- */

static void note_troubles(struct alloc_source *source, const struct hooked_process *process)
{
    uint32_t troubles = process->ring->troubles;
    if (troubles & TROUBLE_BYPASSED)
        us_note_obstacle(&source->complaints, process->name,
                         "it has an allocator linked in, whose malloc cannot be hooked");
    if (troubles & TROUBLE_PYTHON_HEAP)
        us_note_obstacle(
            &source->complaints, process->name,
            "its Python objects come from a built-in mimalloc, which cannot be hooked");
    if (troubles & TROUBLE_UNREACHABLE)
        us_note_obstacle(
            &source->complaints, "a child",
            "it could not reach the recorder, being in another network namespace or out "
            "of descriptors");
    if (troubles & (TROUBLE_NO_MEMORY | TROUBLE_GAVE_UP))
        us_complain(&source->complaints, process->name,
                    "it ran out of room for some of its samples");
    if (process->is_damaged)
        us_complain(&source->complaints, process->name,
                    "it overwrote its buffer of samples, so its later ones are left out");
}

const char *us_alloc_failure(const struct alloc_source *source)
{
    if (source->translator.allocation_count)
        return NULL;
    return source->complaints.first_obstacle || source->hooked_count
               ? source->complaints.first_obstacle
               : "allocations are not seen: the command did not load the preloaded library, or "
                 "could not share memory with the recorder";
}

void us_alloc_warn(const struct alloc_source *source, const struct warner *warner)
{
    us_give_complaints(&source->complaints, us_alloc_failure(source), warner);
    if (!source->translator.allocation_count && !us_alloc_failure(source))
        us_warn(warner,
                "no allocation was sampled: one is taken in every %zu bytes, and "
                "--alloc-interval 1 takes all",
                source->translator.interval);
}

/* ---- Processes ---- */

static struct watched_process watch(int32_t pid)
{
    return (struct watched_process){pid, us_open_pidfd(pid), false};
}

/* With no pidfd, as before Linux 5.3, a process seems to live until it has been waited for. */
static void check_for_exit(struct watched_process *process)
{
    process->has_exited |= process->descriptor >= 0 ? us_has_exited(process->descriptor)
                                                    : kill(process->pid, 0) != 0 && errno == ESRCH;
}

static void close_if_open(int descriptor)
{
    if (descriptor >= 0)
        close(descriptor);
}

static void wake(struct hooked_process *process)
{
    syscall(SYS_futex, &process->ring->tail, FUTEX_WAKE, 1, NULL);
}

static void release(struct hooked_process *process)
{
    process->ring->is_closed = true;
    wake(process);
    munmap(process->ring, sizeof *process->ring);
    close_if_open(process->watched.descriptor);
    us_map_free(&process->owner.named_threads);
}

/* The messages are copied first, so that the process cannot change them while they are read. */
static void drain_ring(struct alloc_source *source, struct hooked_process *process,
                       struct text *out)
{
    struct shared_ring *ring = process->ring;
    size_t size = (uint32_t)(ring->head - process->tail), offset = process->tail % RING_CAPACITY;
    process->is_damaged |= size > RING_CAPACITY;
    if (process->is_damaged)
        ring->is_closed = true;
    if (!size || process->is_damaged)
        return;
    struct text *messages = &source->messages;
    size_t first = MIN(size, RING_CAPACITY - offset);
    messages->size = 0;
    text_add(messages, ring->data + offset, first);
    text_add(messages, ring->data, size - first);
    ring->tail = process->tail += (uint32_t)size;
    if (size > RING_CAPACITY / 2)
        wake(process);
    source->translator.latest_time = time_by_clock(source->translator.clock);
    out->failed |= messages->failed;
    process->is_damaged =
        !messages->failed &&
        !us_translate_messages(&source->translator, &process->owner, text_bytes(messages), out);
}

/* Returns the time of its last record. */
static uint64_t remove_process(struct alloc_source *source, size_t index, bool has_exited,
                               struct text *out)
{
    struct hooked_process *process = &source->processes.items[index];
    drain_ring(source, process, out);
    uint64_t exit_time = process->ring->exit_time;
    source->translator.latest_time = time_by_clock(source->translator.clock);
    if (has_exited)
        us_end_heap(&source->translator, &process->owner, exit_time ? exit_time : UINT64_MAX, out);
    uint64_t last_time = process->owner.last_time;
    note_troubles(source, process);
    release(process);
    *process = source->processes.items[--source->processes.count];
    return last_time;
}

/* Memory that could shrink would kill us with SIGBUS. */
static struct shared_ring *map_ring(int memory)
{
    struct stat status;
    int seals = fcntl(memory, F_GET_SEALS);
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(memory, &status) != 0 ||
        status.st_size != (off_t)sizeof(struct shared_ring))
        return NULL;
    void *ring =
        mmap(NULL, sizeof(struct shared_ring), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    return ring == MAP_FAILED ? NULL : ring;
}

static void add_process(struct alloc_source *source, const struct notice *notice, int32_t pid,
                        int memory, struct text *out)
{
    struct hooked_process process = {.owner = {pid, .has_own_pids = notice->pid != pid}};
    memcpy(process.name, notice->name, sizeof notice->name);
    for (size_t i = source->processes.count; i--;) {
        if (source->processes.items[i].watched.pid == pid) /* It has called exec. */
            process.owner.last_time = remove_process(source, i, false, out);
    }
    out->failed |= !vec_reserve(&source->processes, 1);
    if (out->failed || !(process.ring = map_ring(memory))) {
        us_complain(&source->complaints, process.name,
                    "the recorder could not map its buffer of samples");
        return;
    }
    process.watched = watch(pid);
    check_for_exit(&process.watched);
    source->translator.latest_time = time_by_clock(source->translator.clock);
    us_begin_heap(&source->translator, &process.owner, notice->time, bytes_of_string(process.name),
                  out);
    source->processes.items[source->processes.count++] = process;
    source->hooked_count++;
}

/* ---- Notices ---- */

static void inspect_program(struct alloc_source *source, int file, bool can_preload,
                            struct text *out)
{
    struct stat status;
    if (fstat(file, &status) != 0)
        return;
    const uint64_t key[] = {status.st_dev, status.st_ino, (uint64_t)status.st_ctime, can_preload};
    struct dict_entry *seen =
        us_dict_intern(&source->seen_programs, (struct bytes){(const uint8_t *)key, sizeof key});
    out->failed |= !seen;
    if (!seen || seen->value.number++)
        return;
    char link[64], path[PATH_MAX] = "";
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    const char *reason = can_preload ? us_find_obstacle(link).reason
                                     : "its user or its root folder has no way to the library";
    if (reason)
        us_note_obstacle(&source->complaints,
                         readlink(link, path, sizeof path - 1) > 0 ? path : "a child", reason);
}

/* Returns false if none is waiting. */
static bool take_notice(struct alloc_source *source, struct text *out)
{
    struct notice notice;
    struct ucred sender = {0};
    int descriptor = -1;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof sender) + CMSG_SPACE(sizeof(int))];
    struct msghdr message = {.msg_iov = &(struct iovec){&notice, sizeof notice},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    ssize_t size = recvmsg(source->socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size < 0)
        return false;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part)) {
        struct cursor data =
            cursor_over((struct bytes){CMSG_DATA(part), part->cmsg_len - CMSG_LEN(0)});
        if (part->cmsg_type == SCM_CREDENTIALS)
            cursor_copy(&data, &sender, sizeof sender);
        while (part->cmsg_type == SCM_RIGHTS && cursor_left(&data) >= sizeof descriptor) {
            close_if_open(descriptor);
            descriptor = (int)cursor_u32(&data);
        }
    }
    notice.name[sizeof notice.name - 1] = '\0';
    bool is_ours = size == sizeof notice && notice.secret == source->secret && sender.pid > 0;
    if (is_ours && notice.kind == NOTICE_RING)
        add_process(source, &notice, sender.pid, descriptor, out);
    else if (is_ours && notice.kind == NOTICE_NO_RING)
        us_note_obstacle(&source->complaints, notice.name,
                         "it could not make 4 MB of shared memory; see 'ulimit -f'");
    else if (is_ours && (notice.kind == NOTICE_PROGRAM || notice.kind == NOTICE_UNPRELOADED))
        inspect_program(source, descriptor, notice.kind == NOTICE_PROGRAM, out);
    close_if_open(descriptor);
    return true;
}

/* ---- Rounds ---- */

bool us_alloc_drain(struct alloc_source *source, size_t limit, bool is_last, struct text *out)
{
    /* A round lets the reader use all that was there at the end of the one before. */
    source->translator.earliest_time = source->round_ends[1];
    /* Exits are noted first, so that whatever came before them is seen below. */
    check_for_exit(&source->command);
    for (size_t i = 0; i < source->processes.count; i++)
        check_for_exit(&source->processes.items[i].watched);
    if (is_last)
        shutdown(source->socket, SHUT_RD);
    size_t taken = 0;
    while (taken < MOST_NOTICES_IN_ROUND && take_notice(source, out))
        taken++;

    bool is_whole = true;
    for (size_t i = source->processes.count; i--;) {
        struct hooked_process *process = &source->processes.items[i];
        bool has_exited = process->watched.has_exited && taken < MOST_NOTICES_IN_ROUND;
        if (!is_last && out->size >= limit)
            is_whole = false;
        else if (is_last || has_exited)
            remove_process(source, i, has_exited, out);
        else
            drain_ring(source, process, out);
    }
    out->failed |= source->complaints.is_out_of_memory;
    if (is_whole) {
        source->round_ends[1] = source->round_ends[0];
        source->round_ends[0] = time_by_clock(source->translator.clock);
    }
    return is_whole;
}

bool us_alloc_has_ended(const struct alloc_source *source)
{
    return source->command.has_exited && !source->processes.count;
}

/* ---- Opening ---- */

static bool check_options(const unspool_sampler_options *options, unspool_error *error)
{
    if (options->pid_count != 1 || !(options->flags & UNSPOOL_SAMPLER_FROM_EXEC))
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT,
                       "allocations can be recorded only for a command, as a library must be "
                       "preloaded when it starts");
    if (options->delay_milliseconds)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "allocations are recorded with no delay");
    return options->alloc_interval <= LARGEST_INTERVAL ||
           us_fail(error, UNSPOOL_ERROR_ARGUMENT, "the interval of allocations is at most 1 GB");
}

static bool check_program(struct alloc_source *source, const unspool_sampler_options *options,
                          unspool_error *error)
{
    struct text path = {0};
    const char *name = options->alloc_program;
    struct obstacle obstacle = {0};
    if (name && us_find_on_path(name, &path))
        obstacle = us_find_obstacle(us_text_string(&path));
    struct dict_entry *warning =
        obstacle.reason ? us_note_obstacle(&source->complaints, name, obstacle.reason) : NULL;
    bool has_memory = !path.failed && !source->complaints.is_out_of_memory;
    us_text_free(&path);
    if (!warning)
        return has_memory || us_fail_memory(error);
    if (obstacle.is_total)
        return us_fail(error, UNSPOOL_ERROR_UNSUPPORTED, "%s", warning->key);
    us_give_complaint(warning, &(struct warner){options->warn, options->warn_context});
    return true;
}

static bool listen_for_processes(struct alloc_source *source, uint64_t *name, unspool_error *error)
{
    struct sockaddr_un address;
    if (getentropy(name, sizeof *name) != 0 ||
        getentropy(&source->secret, sizeof source->secret) != 0 ||
        (source->socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)) < 0 ||
        setsockopt(source->socket, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) != 0 ||
        bind(source->socket, (struct sockaddr *)&address, address_of_recorder(*name, &address)) !=
            0)
        return us_fail_errno(error, "the socket for allocations");
    return true;
}

static bool make_environment(struct alloc_source *source, const char *library, uint64_t name,
                             unspool_error *error)
{
    char path[PATH_MAX];
    if (!realpath(library, path) || access(path, R_OK) != 0)
        return us_fail_errno(error, library);
    if (strpbrk(path, " \t\n:$")) { /* The loader gives these a meaning, and has no quoting. */
        if ((source->library = open(path, O_RDONLY | O_CLOEXEC)) < 0)
            return us_fail_errno(error, library);
        (void)snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)getpid(), source->library);
    }
    const char *own = getenv(PRELOAD_VARIABLE);
    us_text_format(&source->variables[0], PRELOAD_VARIABLE "=%s%s%s", path, own ? ":" : "",
                   own ? own : "");
    us_text_format(&source->variables[1], SETTINGS_VARIABLE "=%x %" PRIx64 " %" PRIx64 " %zx %x %s",
                   (unsigned)PROTOCOL_VERSION, name, source->secret, source->translator.interval,
                   (unsigned)source->translator.clock, path);
    for (size_t i = 0; i < COUNT_OF(source->variables); i++) {
        source->environment[i] = us_text_string(&source->variables[i]);
        if (source->variables[i].failed)
            return us_fail_memory(error);
    }
    return true;
}

struct alloc_source *us_alloc_open(const unspool_sampler_options *options, clockid_t clock,
                                   bool has_counters, unspool_error *error)
{
    if (!check_options(options, error))
        return NULL;
    struct alloc_source *source = malloc(sizeof *source);
    if (!source) {
        us_fail_memory(error);
        return NULL;
    }
    size_t interval = options->alloc_interval ? (size_t)options->alloc_interval : DEFAULT_INTERVAL;
    *source =
        (struct alloc_source){.socket = -1,
                              .library = -1,
                              .translator = {interval, clock, .adds_side_band = !has_counters},
                              .command = watch(options->pids[0])};
    uint64_t name;
    if (check_program(source, options, error) && listen_for_processes(source, &name, error) &&
        make_environment(source, options->alloc_library, name, error))
        return source;
    us_alloc_free(source);
    return NULL;
}

void us_alloc_free(struct alloc_source *source)
{
    if (!source)
        return;
    for (size_t i = 0; i < source->processes.count; i++)
        release(&source->processes.items[i]);
    close_if_open(source->socket);
    close_if_open(source->library);
    close_if_open(source->command.descriptor);
    for (size_t i = 0; i < COUNT_OF(source->variables); i++)
        us_text_free(&source->variables[i]);
    us_text_free(&source->messages);
    us_dict_free(&source->seen_programs);
    us_dict_free(&source->complaints.warnings);
    free(source->translator.frames.items);
    free(source->processes.items);
    free(source);
}
