/* The way to the recorder. syscall() stands in for the functions that are cancellation points. */
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/posix/clock.h"
#include "sampler/alloc/preload/preload.h"

enum {
    NAP_NANOSECONDS = 10 * MILLISECOND,
    /* A process that cannot ask whether the recorder lives gives it this long to make room. */
    MOST_UNANSWERED_NAPS = 500,
    COST_OF_REFUSAL = 5,
    USUAL_MESSAGE_SIZE = 512,
};

/*
 * This process's ring, or until it has one its nearest ancestor's, of which a child inherits only
 * the first page. So a child that cannot reach the recorder can still say so.
 */
static _Atomic(struct shared_ring *) ring_for_troubles;

bool us_notify(enum notice_kind kind, int descriptor)
{
    struct notice notice = {us_settings.secret, time_by_clock(us_settings.clock), kind, getpid(),
                            ""};
    prctl(PR_GET_NAME, notice.name);
    struct sockaddr_un address;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof descriptor)] = {0};
    struct msghdr message = {
        .msg_name = &address,
        .msg_namelen = address_of_recorder(us_settings.socket, &address),
        .msg_iov = &(struct iovec){&notice, sizeof notice},
        .msg_iovlen = 1,
    };
    if (descriptor >= 0) {
        message.msg_control = control;
        message.msg_controllen = sizeof control;
        struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
        *rights = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof descriptor),
                                   .cmsg_level = SOL_SOCKET,
                                   .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
    }
    int channel = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (channel < 0)
        return false;
    long sent;
    do
        sent = syscall(SYS_sendmsg, channel, &message, MSG_NOSIGNAL);
    while (sent < 0 && errno == EINTR);
    syscall(SYS_close, channel);
    return sent > 0;
}

/* The seals promise the recorder that the memory will not shrink under it. */
static struct shared_ring *make_ring(void)
{
    struct shared_ring *ring = MAP_FAILED;
    struct rlimit files; /* Going past this limit would kill the program with SIGXFSZ. */
    if (getrlimit(RLIMIT_FSIZE, &files) != 0 || files.rlim_cur < sizeof *ring)
        return NULL;
    int memory = memfd_create("unspool-alloc", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (memory < 0)
        return NULL;
    if (ftruncate(memory, sizeof *ring) == 0 && fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK) == 0)
        ring = mmap(NULL, sizeof *ring, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    size_t page = getauxval(AT_PAGESZ);
    if (ring != MAP_FAILED &&
        (madvise((char *)ring + page, sizeof *ring - page, MADV_DONTFORK) != 0 ||
         !us_notify(NOTICE_RING, memory))) {
        munmap(ring, sizeof *ring);
        ring = MAP_FAILED;
    }
    syscall(SYS_close, memory);
    if (ring == MAP_FAILED)
        return NULL;
    struct shared_ring *inherited = atomic_exchange(&ring_for_troubles, ring);
    if (inherited)
        madvise(inherited, page, MADV_DONTFORK);
    return ring;
}

bool us_lock_ring(void)
{
    struct process_state *process = us_process;
    pthread_mutex_lock(&process->lock);
    if (UNLIKELY(!process->ring) && !process->has_stopped) {
        process->pid = getpid();
        if (!(process->ring = make_ring()) && !us_notify(NOTICE_NO_RING, -1))
            us_report_trouble(TROUBLE_UNREACHABLE);
    }
    if (LIKELY(process->ring && !process->has_stopped))
        return true;
    process->has_stopped = true;
    us_unlock_ring();
    return false;
}

void us_unlock_ring(void)
{
    pthread_mutex_unlock(&us_process->lock);
}

static bool wait_for_room(struct shared_ring *ring, uint32_t head, size_t size)
{
    for (unsigned unanswered = 0; unanswered < MOST_UNANSWERED_NAPS && !ring->is_closed;) {
        uint32_t tail = us_process->known_tail = ring->tail;
        if (head - tail + size <= RING_CAPACITY)
            return true;
        bool is_told = us_notify(NOTICE_FULL, -1);
        /* A refusal may only mean another network namespace, so it still gets a little time. */
        unanswered += is_told ? 0 : errno == ECONNREFUSED ? COST_OF_REFUSAL : 1;
        syscall(SYS_futex, &ring->tail, FUTEX_WAIT, tail, &(long[2]){0, NAP_NANOSECONDS});
    }
    us_report_trouble(TROUBLE_GAVE_UP);
    return false;
}

void us_prefetch_ring(void)
{
    struct shared_ring *ring = ring_for_troubles;
    uint32_t head = ring ? atomic_load_explicit(&ring->head, memory_order_relaxed) : 0;
    for (uint32_t offset = 0; ring && offset < USUAL_MESSAGE_SIZE; offset += CACHE_LINE)
        __builtin_prefetch(&ring->data[(head + offset) % RING_CAPACITY], 1);
}

static uint32_t put(struct shared_ring *ring, uint32_t position, struct bytes part)
{
    size_t offset = position % RING_CAPACITY, first = MIN(part.size, RING_CAPACITY - offset);
    memcpy(ring->data + offset, part.data, first);
    if (first < part.size)
        memcpy(ring->data, part.data + first, part.size - first);
    return position + (uint32_t)part.size;
}

void us_send(enum message_kind kind, const struct bytes *parts, size_t part_count)
{
    struct shared_ring *ring = us_process->ring;
    struct message_heading heading = {.kind = kind};
    for (size_t i = 0; i < part_count; i++)
        heading.size += (uint32_t)parts[i].size;
    uint32_t head = atomic_load_explicit(&ring->head, memory_order_relaxed);
    size_t size = sizeof heading + heading.size;
    if (UNLIKELY(head - us_process->known_tail + size > RING_CAPACITY) &&
        (us_process->has_stopped || !wait_for_room(ring, head, size))) {
        us_process->has_stopped = true;
        return;
    }
    heading.time = time_by_clock(us_settings.clock);
    head = put(ring, head, (struct bytes){(const uint8_t *)&heading, sizeof heading});
    for (size_t i = 0; i < part_count; i++)
        head = put(ring, head, parts[i]);
    atomic_store_explicit(&ring->head, head, memory_order_release);
}

void us_report_trouble(enum ring_trouble trouble)
{
    struct shared_ring *ring = ring_for_troubles;
    if (ring)
        ring->troubles |= trouble;
}
