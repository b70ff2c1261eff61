/* Every thread's stack, with names and lines: of another process, an ELF core or a minidump. */
#ifndef UNSPOOL_THREADS_H
#define UNSPOOL_THREADS_H

#include <unspool/symbolize.h>
#include <unspool/unwind.h>

/* It never changes, so threads can share it. All that it gives lasts until it is freed. */
typedef struct unspool_threads unspool_threads;

enum {
    UNSPOOL_THREADS_NO_INLINE = 1 << 0, /* Give only each physical function. */
    UNSPOOL_THREADS_NO_LINES = 1 << 1,  /* Give only names, from symbol tables where those exist. */
    UNSPOOL_THREADS_RUNTIME_FRAMES = 1 << 2, /* Give an interpreter's own C frames too. */
    UNSPOOL_THREADS_GOROUTINES = 1 << 3,     /* Read those of a Go program too. */
    /* Where a walk in a dump finds no rule, guess callers by scanning the stack. */
    UNSPOOL_THREADS_SCAN = 1 << 4,
};

typedef struct unspool_threads_options {
    size_t size;
    unspool_locator *locator; /* Must outlive the result. With NULL, the default places. */
    unspool_demangle_fn *demangle;
    void *demangle_context;
    unspool_warn_fn *warn; /* Hears of each file that a frame needed and that was not found. */
    void *warn_context;
    size_t max_frames; /* For each thread. The default is 1,048,576. */
    size_t jobs; /* Threads for naming, at most 32. The default is one a processor, up to 8. */
    uint64_t flags;
    /* A dump's executable, if it is no longer where it ran. Another build gives a warning. */
    const char *program;
    const void *reserved; /* Leave it NULL. It keeps padding from the end on 32-bit systems. */
} unspool_threads_options;

/* Later releases may add to the end of these two. */

typedef struct unspool_thread {
    uint64_t id;
    const char *name;  /* NULL if it is unknown. */
    const char *crash; /* Such as "SIGSEGV"; NULL unless this thread crashed. */
    size_t frame_count;
    unspool_end end;    /* UNSPOOL_END_UNAVAILABLE if its registers are unknown. */
    const char *remark; /* From a language's runtime, such as "holds the GIL"; or NULL. */

    /* Only a goroutine has the rest. What is unknown or absent is zero. */
    const char *state;       /* In Go's words, such as "running", "syscall" or "waiting". */
    const char *wait_reason; /* Such as "chan receive". */
    uint64_t waited_seconds; /* Only to within the time between two of Go's collections. */
    uint64_t thread_id;      /* Of the thread that it is on. */
    uint64_t parent_id;
    unspool_source_frame creator; /* Its go statement. */
} unspool_thread;

/*
 * A language's frame has the language as its module, such as "[python]", no offset, and the address
 * of the native frame that runs it.
 */
typedef struct unspool_thread_frame {
    uint64_t address;        /* Run-time. For callers, the return address itself. */
    uint64_t offset;         /* Of `address`, from the module's base. */
    const char *module_name; /* The file's base name; NULL for code that has no file. */
    /* Innermost first. All but the last are inlined. There are none if nothing is known. */
    const unspool_source_frame *sources;
    uint32_t source_count;
    uint8_t kind;   /* An unspool_address_kind. */
    uint8_t method; /* An unspool_method. */
} unspool_thread_frame;

/*
 * Stops another process on Linux, for as long as it takes to copy its registers and stacks. It
 * resumes even if the caller is killed. This needs the right to ptrace it, and the caller may get
 * SIGCHLD. Returns NULL on failure. Thread-safe.
 */
UNSPOOL_API unspool_threads *unspool_threads_from_process(int32_t pid,
                                                          const unspool_threads_options *options,
                                                          unspool_error *error);

/* Reads a core or a minidump, from a file or a FIFO. Returns NULL on failure. Thread-safe. */
UNSPOOL_API unspool_threads *unspool_threads_from_dump(const char *path,
                                                       const unspool_threads_options *options,
                                                       unspool_error *error);

UNSPOOL_API void unspool_threads_free(unspool_threads *threads);

/* A crashed thread is first. NULL past the last. Thread-safe and signal-safe. */
UNSPOOL_API const unspool_thread *unspool_threads_at(const unspool_threads *threads, size_t index);

/* The same for goroutines, which need UNSPOOL_THREADS_GOROUTINES. */
UNSPOOL_API const unspool_thread *unspool_threads_goroutine_at(const unspool_threads *threads,
                                                               size_t index);

/* The leaf is first. NULL past the last. Thread-safe and signal-safe. */
UNSPOOL_API const unspool_thread_frame *unspool_thread_frame_at(const unspool_thread *thread,
                                                                size_t index);

/* ---- What else a dump says. Later releases may add to the end of these structs too. ---- */

/* What is unknown is NULL or 0. */
typedef struct unspool_dump_info {
    const char *system; /* Such as "Linux", "Android", "Windows" or "macOS". */
    const char *system_version;
    unspool_arch arch;
    uint32_t processor_count;
    uint64_t pid;
    uint64_t time; /* When it was written, in seconds since 1970. */

    const char *crash_reason; /* The first thread's `crash`. */
    const char *crash_detail; /* Such as "SEGV_MAPERR" or "write". */
    /* The memory that could not be accessed or, for other faults, the instruction. */
    uint64_t crash_address;
    bool has_crash_address;
} unspool_dump_info;

/* What a module's files gave for the frames that lie in it. */
typedef enum unspool_symbol_state {
    UNSPOOL_SYMBOLS_UNUSED,     /* No frame lies in it. */
    UNSPOOL_SYMBOLS_MISSING,    /* No file was found, */
    UNSPOOL_SYMBOLS_MISMATCHED, /* or only another build, */
    UNSPOOL_SYMBOLS_UNREADABLE, /* or one that cannot be read. */
    UNSPOOL_SYMBOLS_STRIPPED,   /* Its file names none of them. */
    UNSPOOL_SYMBOLS_NAMES,      /* Some have names, but none has a line. */
    UNSPOOL_SYMBOLS_LINES,
} unspool_symbol_state;

/* What is unknown is NULL. */
typedef struct unspool_dump_module {
    uint64_t base, size; /* Run-time. */
    const char *name;    /* As its frames have it. */
    const char *path;    /* Where it ran. */
    const char *version;
    const char *code_id;           /* Its build id or UUID, or a PE's key in a symbol store. */
    const char *debug_id;          /* Its key in a store of Breakpad's symbols or of PDBs. */
    const char *file, *debug_file; /* Those that were used. */
    unspool_symbol_state symbols;
} unspool_dump_module;

/* NULL for a live process. Thread-safe and signal-safe. */
UNSPOOL_API const unspool_dump_info *unspool_threads_dump_info(const unspool_threads *threads);

/* By address. NULL past the last, and for a live process. Thread-safe and signal-safe. */
UNSPOOL_API const unspool_dump_module *unspool_threads_module_at(const unspool_threads *threads,
                                                                 size_t index);

/* A lower-case word, such as "missing". Static; thread-safe and signal-safe. */
UNSPOOL_API const char *unspool_symbol_state_name(unspool_symbol_state state);

/* ---- Many dumps ---- */

/*
 * Keeps the binaries and debug info that one dump needed for the next, and warns of each missing
 * file once. One thread at a time may read with it or free its results.
 */
typedef struct unspool_dump_reader unspool_dump_reader;

/* What the options point to must outlive the reader. Returns NULL on failure. */
UNSPOOL_API unspool_dump_reader *unspool_dump_reader_new(const unspool_threads_options *options,
                                                         unspool_error *error);

/*
 * As unspool_threads_from_dump(). Free the result, with unspool_threads_free(), before the reader.
 * Whenever all results have been freed, the reader cuts what it keeps to 1 GB.
 */
UNSPOOL_API unspool_threads *unspool_dump_reader_read(unspool_dump_reader *reader, const char *path,
                                                      unspool_error *error);

UNSPOOL_API void unspool_dump_reader_free(unspool_dump_reader *reader);

#endif
