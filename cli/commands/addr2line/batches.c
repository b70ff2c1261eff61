/* Looking up the addresses that were asked, in a file that may be overwritten meanwhile. */
#include <stdio_ext.h>
#include <string.h>

#include "addr2line.h"

enum {
    MOST_REOPENINGS = 3,     /* For one batch, as the file may never stop changing. */
    FLUSHED_SIZE = 48 << 10, /* With one more answer, it fits an empty pipe. */
};

/* Opens the overwritten file anew, and uses it if its build id has not changed. */
static bool reopen_same_build(struct session *session)
{
    unspool_module *module = try_module(session->path, session->locator, &session->shared, NULL);
    size_t size = 0;
    const uint8_t *id = module ? unspool_module_build_id(module, &size) : NULL;
    bool is_same = id && size == session->build_id_size && memcmp(id, session->build_id, size) == 0;
    unspool_symbolizer *symbolizer =
        is_same ? unspool_symbolizer_new(module, &session->options, NULL) : NULL;
    if (symbolizer) {
        unspool_symbolizer_free(session->symbolizer);
        session->symbolizer = symbolizer;
        session->module = module;
    }
    unspool_module_close(module); /* The symbolizer keeps it alive. */
    return symbolizer != NULL;
}

/* Returns whether the answers that were looked up so far still hold. */
static bool check_file(struct session *session)
{
    unspool_error change;
    if (session->is_stale || unspool_module_is_intact(session->module, &change))
        return true;
    warn_user(&session->shared,
              "%s, so addresses are answered as unknown unless it has the same build id",
              change.message);
    session->is_stale = true;
    return false;
}

/*
 * Prints the answers from `first` on, and returns where to go on. Their strings lie in the mapped
 * file, so that is checked before each write, and answers from an overwritten file are taken back.
 */
static size_t print_answers(struct session *session, const unspool_symbol_batch *batch,
                            size_t first)
{
    static const unspool_source_info unknown = {.miss = UNSPOOL_MISS_WRONG_BUILD_ID};
    size_t unwritten = first;
    for (size_t i = first; i < session->count && !ferror_unlocked(stdout); i++) {
        print_answer(&session->style, session->asked[i],
                     batch ? unspool_symbol_batch_at(batch, i - first) : &unknown);
        if (i + 1 < session->count && __fpending(stdout) < FLUSHED_SIZE)
            continue;
        if (!check_file(session)) {
            __fpurge(stdout);
            return unwritten;
        }
        fflush(stdout);
        unwritten = i + 1;
    }
    return session->count;
}

bool answer_all(struct session *session)
{
    const struct answer_style *style = &session->style;
    bool wants_functions = style->shows_functions || style->shows_inlines || style->is_json;
    unsigned want = UNSPOOL_WANT_LINES | (wants_functions ? UNSPOOL_WANT_FUNCTIONS : 0U);
    for (size_t done = 0, tries = 0; done < session->count; tries++) {
        check_file(session);
        if (session->is_stale && tries < MOST_REOPENINGS)
            session->is_stale = !reopen_same_build(session);
        unspool_error error;
        unspool_symbol_batch *batch = NULL;
        if (!session->is_stale &&
            !(batch = unspool_symbolize_batch(session->symbolizer, session->link_addresses + done,
                                              session->count - done, want, &error)))
            return !fail("%s", error.message);
        done = print_answers(session, batch, done);
        unspool_symbol_batch_free(batch);
    }
    session->count = 0;
    return true;
}
