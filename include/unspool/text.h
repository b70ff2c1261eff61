/*
 * Showing names and paths. They come from the files that are read, so they may hold any bytes,
 * including those that break a line or drive a terminal. All these functions are thread-safe.
 */
#ifndef UNSPOOL_TEXT_H
#define UNSPOOL_TEXT_H

#include <unspool/common.h>

typedef enum unspool_escape {
    UNSPOOL_ESCAPE_CONTROLS, /* Control characters become '?'. Latin-1 and the like pass. */
    UNSPOOL_ESCAPE_UTF8,     /* Bytes that are not UTF-8 become '?' too. */
    UNSPOOL_ESCAPE_JSON,     /* A quoted JSON string. Bytes that are not UTF-8 become U+FFFD. */
} unspool_escape;

/*
 * Passes the escaped `text` to `write`, in one or more pieces. Returns false if `write` does, or if
 * `escape` is unknown. Signal-safe if `write` is.
 */
UNSPOOL_API bool unspool_write_escaped(const char *text, unspool_escape escape,
                                       unspool_write_fn *write, void *context);

/*
 * Points into `path`, after its last '/' or '\'. Both count on every host, as a source file or a
 * module may come from Windows. Signal-safe.
 */
UNSPOOL_API const char *unspool_base_name(const char *path);

/*
 * An unspool_demangle_fn for the schemes that need no other library: Microsoft's C++, OCaml and
 * Java. Later releases may know more. `context` is not used.
 */
UNSPOOL_API bool unspool_demangle_builtin(void *context, const char *name, char *out,
                                          size_t capacity);

#endif
