#include "libcurl.h"

#include <pthread.h>
#include <stdio.h>

#include "binding.h"

#if UNSPOOL_WITH_CURL

static struct libcurl curl;
static char failure[256];

static void load(void)
{
    void *library = dlopen("libcurl.so.4", RTLD_NOW);
    bool is_bound = library != NULL;
#define BIND(name) is_bound = is_bound && bind_function(library, "curl_" #name, &curl.name);
    LIBCURL_FUNCTIONS(BIND)
#undef BIND
    CURLcode code = is_bound ? curl.global_init(CURL_GLOBAL_DEFAULT) : CURLE_FAILED_INIT;
    if (code != CURLE_OK)
        snprintf(failure, sizeof failure, "libcurl cannot be loaded: %s",
                 is_bound ? curl.easy_strerror(code) : dlerror());
}

const struct libcurl *load_libcurl(const char **reason)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    *reason = failure;
    return *failure ? NULL : &curl;
}

#endif
