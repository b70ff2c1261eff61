/* The container and the systemd unit of a running process, from the path of its cgroup. */
#ifndef UNSPOOL_PROFILE_CGROUPS_H
#define UNSPOOL_PROFILE_CGROUPS_H

#include "base/map.h"

/* Either is empty if it is unknown. */
struct cgroup_labels {
    struct bytes container; /* Its bare id. */
    struct bytes unit;
};

/* From the contents of /proc/PID/cgroup, which they point into. */
struct cgroup_labels us_parse_cgroups(struct bytes lines);

/* A zeroed one is yet to be read. Times are the samples'. */
struct process_cgroup {
    const struct dict_entry *labels; /* NULL if there are none. */
    uint64_t since;                  /* The process's last fork or exec. */
    uint64_t next_reading;
};

/* Accepts NULL. */
struct cgroup_labels us_labels_of_cgroup(const struct dict_entry *labels);

/* What a child is taken to have if it is gone before it can be looked at. */
struct process_cgroup us_inherited_cgroup(const struct process_cgroup *parent, uint64_t time);

/*
 * Reads the cgroup if that is due, as a process can be moved at any time. The labels are kept in
 * `names`. Returns false if memory ran out.
 */
bool us_refresh_cgroup(struct process_cgroup *cgroup, int32_t pid, uint64_t time,
                       struct dict *names);

#endif
