/* libcurl is loaded at run time, as only a command that is asked to use the network needs it. */
#ifndef UNSPOOL_CLI_COMMON_LIBCURL_H
#define UNSPOOL_CLI_COMMON_LIBCURL_H

#if UNSPOOL_WITH_CURL

#include <curl/curl.h>

/* clang-format off */
#define LIBCURL_FUNCTIONS(F)                                                                    \
    F(global_init) F(easy_init) F(easy_setopt) F(easy_perform) F(easy_getinfo) F(easy_strerror) \
    F(easy_cleanup) F(slist_append) F(slist_free_all) F(url) F(url_set) F(url_get)              \
    F(url_cleanup) F(free)
/* clang-format on */

/* Each is the function whose name has "curl_" in front. */
struct libcurl {
#define DECLARE(name) __typeof__(curl_##name) *(name);
    LIBCURL_FUNCTIONS(DECLARE)
#undef DECLARE
};

/* Loads and initialises it, once. On failure it gives NULL and a static reason. Thread-safe. */
const struct libcurl *load_libcurl(const char **reason);

#endif

#endif
