/* Fetching Breakpad's symbol files from the servers that the user names, into a cache. */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "cli.h"
#include "libcurl.h"

#if UNSPOOL_WITH_CURL

enum {
    SECONDS_OF_SILENCE = 30,
    SECONDS_OF_PAUSE = 600, /* For a server that has failed. */
    MOST_REDIRECTS = 8,
    LONGEST_URL = 8192,
};

#define LARGEST_DOWNLOAD (UINT64_C(8) << 30)

/* One file is fetched at a time, so that two threads never fetch the same. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *lacking_keys; /* A tree of those that no server has. */
static time_t paused_until[MOST_SYMBOL_SERVERS];

enum outcome {
    FETCHED,
    LACKING,
    FAILED,
};

struct download {
    int descriptor;
    uint64_t size;
    int write_error;
    char failure[CURL_ERROR_SIZE];
};

static size_t receive(char *data, size_t size, size_t count, void *context)
{
    struct download *download = context;
    download->size += size * count;
    errno = EFBIG;
    if (download->size <= LARGEST_DOWNLOAD && write_fully(download->descriptor, data, size * count))
        return size * count;
    download->write_error = errno;
    return 0;
}

static bool make_url(char *url, const char *server, const char *key, const char *ending)
{
    size_t size = strlen(server);
    size -= server[size - 1] == '/';
    if (size + 1 + 3 * strlen(key) + strlen(ending) >= LONGEST_URL)
        return false;
    url += sprintf(url, "%.*s/", (int)size, server);
    for (const unsigned char *at = (const unsigned char *)key; *at; at++)
        url += sprintf(url, isalnum(*at) || strchr("/.-_", *at) ? "%c" : "%%%02X", *at);
    memcpy(url, ending, strlen(ending) + 1);
    return true;
}

static enum outcome get(const char *url, struct download *download)
{
    const char *failure;
    const struct libcurl *curl = load_libcurl(&failure);
    CURL *easy = curl->easy_init();
    CURLcode code = CURLE_OUT_OF_MEMORY;
    long status = 0;
    if (easy) {
        curl->easy_setopt(easy, CURLOPT_URL, url);
        curl->easy_setopt(easy, CURLOPT_USERAGENT, "unspool");
        curl->easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, "");
        curl->easy_setopt(easy, CURLOPT_FOLLOWLOCATION, 1L);
        curl->easy_setopt(easy, CURLOPT_MAXREDIRS, (long)MOST_REDIRECTS);
        curl->easy_setopt(easy, CURLOPT_FAILONERROR, 1L);
        curl->easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
        curl->easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, (long)SECONDS_OF_SILENCE);
        curl->easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, 100L);
        curl->easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, (long)SECONDS_OF_SILENCE);
        curl->easy_setopt(easy, CURLOPT_ERRORBUFFER, download->failure);
        curl->easy_setopt(easy, CURLOPT_WRITEFUNCTION, receive);
        curl->easy_setopt(easy, CURLOPT_WRITEDATA, download);
        code = curl->easy_perform(easy);
        curl->easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
        curl->easy_cleanup(easy);
    }
    if (code != CURLE_OK && (download->write_error || !*download->failure))
        snprintf(download->failure, sizeof download->failure, "%s",
                 download->write_error ? strerror(download->write_error)
                                       : curl->easy_strerror(code));
    /* Buckets that may not be listed answer 403 for what they lack. */
    return code == CURLE_OK ? FETCHED : status == 404 || status == 403 ? LACKING : FAILED;
}

/* Without any password. */
static const char *host_of(const char *server)
{
    const char *host = strstr(server, "://") + strlen("://");
    const char *user_end = memrchr(host, '@', strcspn(host, "/"));
    return user_end ? user_end + 1 : host;
}

static enum outcome ask_server(const struct shared_options *shared, size_t index, const char *key,
                               const char *draft, int descriptor)
{
    const char *server = shared->symbol_servers[index];
    if (time(NULL) < paused_until[index])
        return FAILED;
    struct download download = {.descriptor = descriptor};
    char url[LONGEST_URL];
    enum outcome outcome = make_url(url, server, key, "") ? get(url, &download) : LACKING;
    if (outcome == LACKING && make_url(url, server, key, ".gz"))
        outcome = get(url, &download);
    /* A portal may answer every request with a page, which must not stay in the cache. */
    if (outcome == FETCHED && !opens_as_module(draft)) {
        warn_user(shared, "%s: what it sent for %s is not a symbol file", host_of(server), key);
        return LACKING;
    }
    if (outcome == FAILED) {
        warn_user(shared, "%s: cannot fetch %s, and will ask no more for now: %s", host_of(server),
                  key, download.failure);
        paused_until[index] = time(NULL) + SECONDS_OF_PAUSE;
    }
    return outcome;
}

/* A draft lies in the cache's own folder, so that a miss leaves nothing behind. */
static enum outcome fetch_from(const struct shared_options *shared, size_t index, const char *key,
                               const char *path)
{
    char *draft;
    if (asprintf(&draft, "%.*s.XXXXXX.sym", (int)(strlen(path) - strlen(key)), path) < 0)
        return FAILED;
    make_parent_folders(draft, 0777);
    int descriptor = mkostemps(draft, (int)strlen(".sym"), O_CLOEXEC);
    enum outcome outcome =
        descriptor < 0 ? FAILED : ask_server(shared, index, key, draft, descriptor);
    if (outcome == FETCHED)
        make_parent_folders(path, 0777);
    if (descriptor < 0 || (outcome == FETCHED && rename(draft, path) != 0)) {
        warn_user(shared, "%s: cannot be written: %s", path, strerror(errno));
        outcome = FAILED;
    }
    if (descriptor >= 0) {
        close(descriptor);
        if (outcome != FETCHED)
            unlink(draft);
    }
    free(draft);
    return outcome;
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(a, b);
}

static bool fetch(const struct shared_options *shared, const char *key, const char *path)
{
    if (tfind(key, &lacking_keys, compare_keys))
        return false;
    bool all_lack_it = true;
    for (size_t i = 0; i < shared->symbol_server_count; i++) {
        enum outcome outcome = fetch_from(shared, i, key, path);
        if (outcome == FETCHED)
            return true;
        all_lack_it &= outcome == LACKING;
    }
    char *kept = all_lack_it ? strdup(key) : NULL;
    if (kept && !tsearch(kept, &lacking_keys, compare_keys))
        free(kept);
    return false; /* NOLINT(clang-analyzer-unix.Malloc): the tree has it. */
}

static bool fetch_symbols(void *context, const char *key, char *path, size_t capacity)
{
    const char *caches = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    bool is_set = caches && *caches;
    if ((size_t)snprintf(path, capacity, "%s%s/unspool/symbols/%s",
                         is_set ? caches
                         : home ? home
                                : ".",
                         is_set ? "" : "/.cache", key) >= capacity)
        return false;
    pthread_mutex_lock(&lock);
    bool has_file = access(path, F_OK) == 0 || fetch(context, key, path);
    pthread_mutex_unlock(&lock);
    return has_file;
}

bool use_symbol_servers(const struct shared_options *shared, unspool_locator_options *options)
{
    const char *failure;
    if (!load_libcurl(&failure)) {
        fail("--symbol-server: %s", failure);
        return false;
    }
    options->fetch_symbols = fetch_symbols;
    options->fetch_context = (void *)shared;
    return true;
}

#else

bool use_symbol_servers(const struct shared_options *shared, unspool_locator_options *options)
{
    (void)shared, (void)options;
    fail("--symbol-server: this build has no HTTP, as UNSPOOL_WITH_CURL was off");
    return false;
}

#endif
