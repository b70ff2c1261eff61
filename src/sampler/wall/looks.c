#include "sampler/wall/looks.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/words.h"

/* The file ends with sp and the pc, unless it says "running". See proc_pid_syscall(5). */
static enum sighting read_position(int32_t tid, struct look *look)
{
    char text[256];
    (void)snprintf(text, sizeof text, "/proc/%" PRId32 "/syscall", tid);
    int file = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t size = file < 0 ? -1 : read(file, text, sizeof text);
    bool is_refused = size < 0 && (errno == EACCES || errno == EPERM);
    bool is_gone = size < 0 && (errno == ENOENT || errno == ESRCH);
    if (file >= 0)
        close(file);
    struct cursor line = cursor_over((struct bytes){(uint8_t *)text, (size_t)MAX(size - 1, 0)});
    bool is_outside_call = bytes_equal(cursor_word(&line), bytes_of_string("-1"));
    look->sp = look->pc = 0;
    while (cursor_left(&line)) {
        look->sp = look->pc;
        look->pc = cursor_hex(&line);
    }
    if (is_refused)
        return SIGHTING_REFUSED;
    if (is_gone || (is_outside_call && !look->sp && !look->pc))
        return SIGHTING_GONE;
    return look->sp && !line.failed ? SIGHTING_BLOCKED : SIGHTING_NONE;
}

enum sighting us_look_at(const struct counters *counters, struct outside_copier *copier,
                         struct waiting_thread thread, size_t copy_limit, struct look *look)
{
    uint64_t began = record_time(counters);
    enum sighting sighting = read_position(thread.tid, look);
    thread.sp = look->sp;
    bool is_seen = sighting == SIGHTING_BLOCKED &&
                   us_copy_stack_from_outside(counters, copier, thread, copy_limit, &look->pieces);
    look->began = is_seen ? began : 0;
    look->ended = record_time(counters);
    return sighting;
}
