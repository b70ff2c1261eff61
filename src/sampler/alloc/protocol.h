/*
 * What the preloaded library and the recorder say to each other.
 *
 * Each process makes a ring of shared memory, and sends its descriptor to the recorder's socket. So
 * no descriptor stays open in the program, and a process that dies can spoil only its own ring.
 */
#ifndef UNSPOOL_SAMPLER_ALLOC_PROTOCOL_H
#define UNSPOOL_SAMPLER_ALLOC_PROTOCOL_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

/* Its value is "VERSION SOCKET SECRET INTERVAL CLOCK LIBRARY", with the numbers in hexadecimal. */
#define SETTINGS_VARIABLE "UNSPOOL_ALLOC"
#define PRELOAD_VARIABLE "LD_PRELOAD"

enum {
    PROTOCOL_VERSION = 1,
    RING_CAPACITY = 4 << 20,
    MOST_ALLOCATION_FRAMES = 4096, /* With their labels, they fit in one of perf's records. */
    LARGEST_INTERVAL = 1 << 30,
    THREAD_NAME_SIZE = 16,
    LONGEST_BUILD_ID = 20,
};

/* ---- The socket ---- */

/* The name is abstract, so it goes when the recorder does. Returns the size of the address. */
static inline socklen_t address_of_recorder(uint64_t number, struct sockaddr_un *address)
{
    static const char prefix[] = "\0unspool-";
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path, prefix, sizeof prefix);
    size_t size = sizeof prefix - 1;
    for (; number; number >>= 4)
        address->sun_path[size++] = "0123456789abcdef"[number & 15];
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + size);
}

enum notice_kind {
    NOTICE_RING,        /* With the descriptor of a new ring. */
    NOTICE_NO_RING,     /* The process could not make one. */
    NOTICE_FULL,        /* A ring needs draining. */
    NOTICE_PROGRAM,     /* With the descriptor of a program that is being started. */
    NOTICE_UNPRELOADED, /* The same, but the process may not read the library. */
};

struct notice {
    uint64_t secret; /* Any user can see the socket's name, and send to it. */
    uint64_t time;
    uint32_t kind;
    int32_t pid; /* As the sender's namespace has it. */
    char name[THREAD_NAME_SIZE];
};

/* ---- The ring ---- */

enum ring_trouble {
    TROUBLE_BYPASSED = 1 << 0,    /* The program's malloc() does not lead to ours. */
    TROUBLE_UNREACHABLE = 1 << 1, /* The recorder could not be told of a child. */
    TROUBLE_NO_MEMORY = 1 << 2,   /* A sample was dropped. */
    TROUBLE_GAVE_UP = 1 << 3,     /* The ring was full, and the recorder seemed to have gone. */
    TROUBLE_PYTHON_HEAP = 1 << 4, /* CPython takes its objects from its own copy of mimalloc. */
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): each side has its own cache line. */
struct shared_ring {
    /* The process writes these. Positions count bytes, and wrap around. */
    _Atomic uint32_t head, troubles;
    _Atomic uint64_t exit_time; /* 0 until it begins to exit. */
    /* The recorder writes these. */
    _Alignas(64) _Atomic uint32_t tail;
    _Atomic uint32_t is_closed;
    _Alignas(64) uint8_t data[RING_CAPACITY];
};

enum message_kind {
    MESSAGE_ALLOCATION,
    MESSAGE_FREE, /* A 64-bit address. */
    MESSAGE_NAME,
    MESSAGE_MAPPING,
};

struct message_heading {
    uint32_t kind, size; /* Of what follows. */
    uint64_t time;
};

/*
 * The frames' 64-bit addresses follow, leaf first, and then a byte of labels.h for each. A thread
 * that runs Python adds each one's 64-bit sp, and then held pieces with its trace.
 */
struct allocation_message {
    uint64_t address, size;
    int32_t tid;
    uint16_t frame_count, end;
};

struct name_message {
    int32_t tid;
    char name[THREAD_NAME_SIZE];
};

/* The path follows. It is empty for code that has no file. */
struct mapping_message {
    uint64_t start, end, file_offset, inode;
    uint32_t build_id_size;
    uint8_t build_id[LONGEST_BUILD_ID];
};

/* ---- The chance of a sample ---- */

/*
 * A thread's allocations are laid end to end, and one is sampled if it holds a marked byte. The
 * gaps between marks are uniform, from half the interval to three halves. That needs no logarithm,
 * and totals vary less than with exponential gaps.
 */
static inline size_t shortest_gap(size_t interval)
{
    return (interval + 1) / 2;
}

/* An allocation of no bytes needs a chance too. */
static inline size_t span_of(size_t size)
{
    return size | 1;
}

static inline bool is_always_sampled(size_t span, size_t interval)
{
    return interval == 1 || span >= 3 * shortest_gap(interval);
}

/* The sum, over the span's bytes, of the chance that the first mark is at that byte. */
static inline double chance_of_sample(size_t span, size_t interval)
{
    if (is_always_sampled(span, interval))
        return 1;
    double half = (double)shortest_gap(interval), excess = (double)span - half;
    double overlap = excess > 0 ? excess * (excess + 1) / 2 / (2 * half + 1) : 0;
    return ((double)span - overlap) / (2 * half);
}

#endif
