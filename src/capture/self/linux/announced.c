/* The code of runtimes that know nothing of us: from their perf map, and the GDB JIT interface. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "capture/self/memory.h"
#include "capture/self/self.h"
#include "jit/gdb_interface.h"
#include "jit/perf_map.h"

static bool add_perf_map(unspool_space *space, struct warner warner)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/tmp/perf-%d.map", (int)getpid());
    struct jit_file file = {.path = path, .warner = warner};
    struct jit_changes changes = {0};
    bool is_whole = us_read_perf_map(&file, true, &changes);
    for (size_t i = 0; i < changes.list.count; i++)
        is_whole = is_whole && us_apply_jit_change(space, &changes.list.items[i], NULL, 0);
    us_free_jit_changes(&changes);
    return is_whole;
}

static bool read_own_memory(void *context, uint64_t address, void *out, size_t size)
{
    (void)context;
    return us_probe_and_copy(address, out, size);
}

bool us_add_announced_code(const struct self *self, unspool_space *space)
{
    struct warner warner = {self->options.warn, self->options.warn_context};
    if (!add_perf_map(space, warner))
        return false;
    struct gdb_reader reader = {read_own_memory, NULL, warner, UINT64_MAX, true};
    return us_add_gdb_objects(&reader, space);
}
