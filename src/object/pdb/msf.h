/* The container of a PDB, MSF 7: numbered streams, each a list of blocks. Thread-safe. */
#ifndef UNSPOOL_OBJECT_PDB_MSF_H
#define UNSPOOL_OBJECT_PDB_MSF_H

#include "base/heap_count.h"
#include "base/once.h"
#include "base/text.h"

struct msf_stream {
    struct bytes blocks; /* Their numbers. */
    uint32_t size;       /* As far as the file holds it. */
    struct once loaded;
    struct bytes contents;
    struct text copy; /* Holds the contents if the blocks are scattered. */
};

struct msf {
    struct bytes image;
    uint32_t block_size;
    bool is_cut_short;
    struct msf_stream directory;
    struct msf_stream *streams;
    size_t stream_count;
    struct heap_count heap_size;
};

bool us_is_msf(struct bytes image);

/* Gives NULL, or what is wrong. Close it either way. */
const char *us_msf_open(struct msf *msf, struct bytes image);
void us_msf_close(struct msf *msf);

/* A whole stream, which lasts as long as the container. Empty if there is no such stream. */
struct bytes us_msf_stream(struct msf *msf, size_t index);

/* As much of a range as a stream has. It lies in the file, or else in `scratch`. */
struct bytes us_msf_part(const struct msf *msf, size_t index, uint64_t offset, uint64_t size,
                         struct text *scratch);

#endif
