/* The program and its libraries, as the loader has them in memory. */
#ifndef UNSPOOL_SELF_LINUX_LIBRARIES_H
#define UNSPOOL_SELF_LINUX_LIBRARIES_H

#include "self/view.h"

struct self;

/* Once the list is made, only a permanent library's memory may be read unchecked. */
struct library {
    unspool_module *module; /* A view of its memory, with a build id of its own. */
    uint64_t load_bias;
    bool is_program;
    bool is_permanent; /* dlclose() cannot unload it. */
};

struct library_list {
    VEC(struct library) libraries;
    bool is_out_of_memory;
};

/* The tag of a permanent library's regions. */
extern const char us_permanent;

bool us_list_libraries(struct library_list *list, unspool_error *error);
void us_free_library_list(struct library_list *list);

/* Maps their code, from their files if memory has no table or `wants_files`. Needs the lock. */
bool us_map_libraries(struct self *self, const struct library_list *list, bool wants_files,
                      unspool_space *space);

/* If `path` stands for the program, gives its real one. That is slow to learn. Signal-safe. */
bool us_resolve_program(const char *path, char *resolved, size_t capacity);

/* Adds what runtimes have announced to a space that has the libraries. False if memory ran out. */
bool us_add_announced_code(const struct self *self, unspool_space *space);

/* Returns false if no ELF header can be read there. Signal-safe. */
bool us_view_library(struct library_view *view, uint64_t header_address);

#endif
