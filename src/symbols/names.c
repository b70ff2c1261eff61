#include "symbols/names.h"

#include <errno.h>
#include <stdlib.h>

#include "base/once.h"

enum {
    LONGEST_READABLE_NAME = 64 << 10,
    /* Composed names repeat their scopes, so they can outgrow the file. */
    MOST_BYTES_FOR_COMPOSING = 1 << 30,
};

struct name {
    struct once demangled;
    const char *readable;
};

void us_names_init(struct names *names, unspool_demangle_fn *demangle, void *context,
                   struct warner warner)
{
    *names = (struct names){demangle, context, warner, .lock = PTHREAD_MUTEX_INITIALIZER};
}

static void count_and_unlock(struct names *names)
{
    heap_count_set(&names->heap_size, map_size(&names->by_raw_pointer) + arena_size(&names->arena));
    pthread_mutex_unlock(&names->lock);
}

static struct name *intern(struct names *names, const void *key, const char *raw)
{
    pthread_mutex_lock(&names->lock);
    struct name *name = us_map_get(&names->by_raw_pointer, (uintptr_t)key);
    if (!name && (name = us_arena_alloc(&names->arena, sizeof *name))) {
        *name = (struct name){.readable = raw};
        if (!us_map_put(&names->by_raw_pointer, (uintptr_t)key, name))
            name = NULL;
    }
    count_and_unlock(names);
    return name;
}

static const char *leave_raw(struct names *names, const char *raw)
{
    if (!atomic_exchange(&names->has_lacked_memory, true))
        us_warn(&names->warner, "out of memory for demangling, so some names stay raw");
    return raw;
}

static const char *keep(struct names *names, const char *name, size_t size)
{
    pthread_mutex_lock(&names->lock);
    const char *kept = us_arena_string(&names->arena, name, size);
    count_and_unlock(names);
    return kept;
}

/* The caller's demangler tells of a lack of memory only through errno. */
static bool call_demangler(struct names *names, const char *raw, char *buffer, bool *lacks_memory)
{
    errno = 0;
    bool is_demangled = names->demangle(names->context, raw, buffer, LONGEST_READABLE_NAME);
    *lacks_memory = !is_demangled && errno == ENOMEM;
    return is_demangled;
}

static const char *demangle(struct names *names, const char *raw)
{
    char *buffer = malloc(LONGEST_READABLE_NAME);
    if (!buffer)
        return leave_raw(names, raw);
    bool lacks_memory;
    bool is_demangled = call_demangler(names, raw, buffer, &lacks_memory) ||
                        us_demangle_c_like(&names->c_like, raw, buffer, LONGEST_READABLE_NAME);
    const char *kept = lacks_memory ? NULL : raw;
    if (is_demangled)
        kept = keep(names, buffer, strnlen(buffer, LONGEST_READABLE_NAME));
    free(buffer);
    return kept ? kept : leave_raw(names, raw);
}

const char *us_names_readable(struct names *names, const char *raw)
{
    if (!names->demangle || !raw)
        return raw;
    struct name *name = intern(names, raw, raw);
    if (!name)
        return leave_raw(names, raw);
    if (once_begin(&name->demangled)) {
        name->readable = demangle(names, raw);
        us_once_end(&name->demangled);
    }
    return name->readable;
}

void us_names_add_readable(struct names *names, struct bytes raw, struct text *text)
{
    char *buffer = malloc(LONGEST_READABLE_NAME + raw.size + 1);
    if (!buffer) {
        text->failed = true;
        return;
    }
    char *copy = memcpy(buffer + LONGEST_READABLE_NAME, raw.data, raw.size);
    copy[raw.size] = '\0';
    bool lacks_memory;
    if (call_demangler(names, copy, buffer, &lacks_memory))
        text_add(text, buffer, strnlen(buffer, LONGEST_READABLE_NAME));
    else
        text_add_string(text, copy);
    text->failed |= lacks_memory;
    free(buffer);
}

static const char *compose(struct names *names, const char *raw, name_writer_fn *write,
                           const void *context)
{
    if (heap_count_get(&names->heap_size) > MOST_BYTES_FOR_COMPOSING)
        return leave_raw(names, raw);
    struct text text = {0};
    write(context, &text);
    const char *kept = text.failed ? NULL : text.size ? keep(names, text.data, text.size) : raw;
    us_text_free(&text);
    return kept ? kept : leave_raw(names, raw);
}

const char *us_names_composed(struct names *names, const void *key, const char *raw,
                              name_writer_fn *write, const void *context)
{
    struct name *name = intern(names, key, raw);
    if (!name)
        return leave_raw(names, raw);
    if (once_begin(&name->demangled)) {
        name->readable = compose(names, raw, write, context);
        us_once_end(&name->demangled);
    }
    return name->readable;
}

void us_names_free(struct names *names)
{
    pthread_mutex_destroy(&names->lock);
    us_c_like_names_free(&names->c_like);
    us_map_free(&names->by_raw_pointer);
    us_arena_free(&names->arena);
}
