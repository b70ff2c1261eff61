#include "profile/cgroups.h"

#include "base/posix/clock.h"
#include "procfs/tasks.h"

enum {
    CONTAINER_ID_SIZE = 64,
};

/* A process is mostly moved while it is young, so the time between readings grows with its age. */
#define SHORTEST_GAP (UINT64_C(100) * MILLISECOND)
#define LONGEST_GAP (UINT64_C(10) * SECOND)

/* ---- Paths ---- */

/* Takes `ending` off the name, if it is there. */
static bool strip_ending(struct bytes *name, const char *ending)
{
    size_t size = strlen(ending);
    bool is_there = name->size > size && bytes_equal(bytes_slice(*name, name->size - size, size),
                                                     bytes_of_string(ending));
    name->size -= is_there ? size : 0;
    return is_there;
}

/* Runtimes name a cgroup "ID", "docker-ID.scope" or "pod.slice:cri-containerd:ID", for example. */
static struct bytes container_in(struct bytes name)
{
    strip_ending(&name, ".scope");
    size_t start = name.size;
    while (start && name.data[start - 1] && strchr("0123456789abcdef", name.data[start - 1]))
        start--;
    struct bytes prefix = bytes_slice(name, 0, start);
    bool stands_alone = !start || name.data[start - 1] == '-' || name.data[start - 1] == ':';
    /* conmon watches a container from outside. */
    if (name.size - start != CONTAINER_ID_SIZE || !stands_alone || strip_ending(&prefix, "conmon-"))
        return (struct bytes){0};
    return bytes_slice(name, start, CONTAINER_ID_SIZE);
}

/* The innermost container and unit count, as both can nest. */
static struct cgroup_labels parse_path(struct bytes path)
{
    struct cgroup_labels labels = {0};
    strip_ending(&path, " (deleted)");
    for (struct cursor rest = cursor_over(path); cursor_left(&rest);) {
        struct bytes name = cursor_until(&rest, '/'), stem = name, container = container_in(name);
        if (container.size)
            labels.container = container;
        if (strip_ending(&stem, ".service") || strip_ending(&stem, ".scope"))
            labels.unit = name;
    }
    return labels;
}

struct cgroup_labels us_parse_cgroups(struct bytes lines)
{
    struct cgroup_labels labels = {0};
    size_t longest_path = 0;
    for (struct cursor rest = cursor_over(lines); cursor_left(&rest);) {
        struct cursor line = cursor_over(cursor_until(&rest, '\n'));
        cursor_until(&line, ':');
        struct bytes controllers = cursor_until(&line, ':');
        struct cgroup_labels found = parse_path(cursor_rest(&line));
        /* In cgroup v1, the other hierarchies may hold a process in an outer unit or container. */
        bool tracks_units =
            !controllers.size || bytes_equal(controllers, bytes_of_string("name=systemd"));
        if (found.container.size && cursor_left(&line) > longest_path) {
            labels.container = found.container;
            longest_path = cursor_left(&line);
        }
        if (found.unit.size && tracks_units)
            labels.unit = found.unit;
    }
    return labels;
}

/* ---- Processes. The labels are kept as the container, a '/' and the unit. ---- */

struct cgroup_labels us_labels_of_cgroup(const struct dict_entry *labels)
{
    struct cursor both = cursor_over(labels ? dict_key(labels) : (struct bytes){0});
    struct bytes container = cursor_until(&both, '/');
    return (struct cgroup_labels){container, cursor_rest(&both)};
}

struct process_cgroup us_inherited_cgroup(const struct process_cgroup *parent, uint64_t time)
{
    /* systemd moves each of its children to another unit. */
    bool is_systemd =
        bytes_equal(us_labels_of_cgroup(parent->labels).unit, bytes_of_string("init.scope"));
    return (struct process_cgroup){is_systemd ? NULL : parent->labels, time, time};
}

/* Returns false if memory ran out. */
static bool keep_labels(struct process_cgroup *cgroup, struct cgroup_labels labels,
                        struct dict *names)
{
    struct text both = {0};
    text_add(&both, labels.container.data, labels.container.size);
    text_add_char(&both, '/');
    text_add(&both, labels.unit.data, labels.unit.size);
    cgroup->labels = both.failed ? NULL : us_dict_intern(names, text_bytes(&both));
    us_text_free(&both);
    return cgroup->labels != NULL;
}

bool us_refresh_cgroup(struct process_cgroup *cgroup, int32_t pid, uint64_t time,
                       struct dict *names)
{
    if (time < cgroup->next_reading || pid <= 0)
        return true;
    cgroup->next_reading = time + MIN(time - cgroup->since + SHORTEST_GAP, LONGEST_GAP);
    struct text contents = {0};
    struct bytes lines = read_task_file(pid, "cgroup", &contents);
    struct cgroup_labels labels = us_parse_cgroups(lines);
    bool has_memory = true;
    if (labels.container.size || labels.unit.size) {
        has_memory = keep_labels(cgroup, labels, names);
    } else if (lines.size && cgroup->labels) {
        /* cgroup v1 shows a process that is exiting, and so has no memory, in its root. */
        if (read_task_stat(pid, 0, &contents).resident_pages)
            cgroup->labels = NULL;
    }
    has_memory &= !contents.failed;
    us_text_free(&contents);
    return has_memory;
}
