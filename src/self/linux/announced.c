/* The code of runtimes that know nothing of us: from their perf map, and the GDB JIT interface. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "jit/gdb_interface.h"
#include "jit/perf_map.h"
#include "self/memory.h"
#include "self/self.h"

static bool add_perf_map(unspool_space *space, pid_t pid, struct warner warner)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/tmp/perf-%d.map", (int)pid);
    return us_add_perf_map(space, (struct jit_file){.path = path, .warner = warner});
}

static bool read_own_memory(void *context, uint64_t address, void *out, size_t size)
{
    (void)context;
    return us_probe_and_copy(address, out, size);
}

bool us_add_announced_code(const struct self *self, unspool_space *space)
{
    struct warner warner = {self->options.warn, self->options.warn_context};
    /* A forked child has its parent's code, but not a map of it. The lock is held. */
    static pid_t first_pid;
    first_pid = first_pid ? first_pid : getpid();
    if (!add_perf_map(space, first_pid, warner) ||
        (getpid() != first_pid && !add_perf_map(space, getpid(), warner)))
        return false;
    struct gdb_reader reader = {read_own_memory, NULL, warner, UINT64_MAX,
                                .prepares_modules = true};
    return us_add_gdb_objects(&reader, space);
}
