#include "client.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "common/libcurl.h"
#include "headers.h"
#include "response.h"

#if UNSPOOL_WITH_CURL

#define PROFILES_PATH "/v1development/profiles"
#define PROTOBUF "application/x-protobuf"

enum {
    MOST_RESPONSE_BYTES = 64 << 10, /* The rest is not kept. */
    LONGEST_QUOTE = 300,
};

struct otlp_client {
    const struct libcurl *curl;
    const struct otlp_settings *settings;
    CURL *handle;
    CURLU *url;
    char *shown_url;
    bool is_encrypted, is_loopback;
    bool rereads_headers; /* A token may be replaced at any time, but a pipe can be read once. */
    abort_fn *should_abort;
    void *abort_context;
    struct otlp_headers file_headers, variable_headers;
    size_t response_size;
    char response[MOST_RESPONSE_BYTES + 1];
};

/* ---- The URL. It may hold a secret by mistake, so messages do not quote it as given. ---- */

static bool is_loopback(const char *host)
{
    struct in_addr address;
    return strcasecmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0 ||
           (inet_pton(AF_INET, host, &address) == 1 &&
            ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
}

static bool complete_path(struct otlp_client *client, const char *path)
{
    size_t size = strlen(path);
    while (size && path[size - 1] == '/')
        size--;
    const char *last_part = memrchr(path, '/', size);
    if (client->settings->is_url_whole ||
        (last_part && strncmp(last_part, "/profiles", (size_t)(path + size - last_part) + 1) == 0))
        return true;
    char *whole;
    if (asprintf(&whole, "%.*s" PROFILES_PATH, (int)size, path) < 0)
        return false;
    bool is_set = client->curl->url_set(client->url, CURLUPART_PATH, whole, 0) == CURLUE_OK;
    free(whole);
    return is_set;
}

static bool parse_url(struct otlp_client *client)
{
    const struct libcurl *curl = client->curl;
    char *host = NULL, *path = NULL;
    bool is_parsed = (client->url = curl->url()) &&
                     !curl->url_set(client->url, CURLUPART_URL, client->settings->url, 0) &&
                     !curl->url_get(client->url, CURLUPART_HOST, &host, 0) &&
                     !curl->url_get(client->url, CURLUPART_PATH, &path, 0) &&
                     complete_path(client, path) &&
                     !curl->url_get(client->url, CURLUPART_URL, &client->shown_url, 0);
    if (is_parsed) {
        client->is_loopback = is_loopback(host);
        client->shown_url[strcspn(client->shown_url, "?#")] = '\0';
    }
    curl->free(host);
    curl->free(path);
    return is_parsed;
}

static bool set_up_url(struct otlp_client *client, unspool_error *error)
{
    const char *url = client->settings->url, *origin = client->settings->url_origin;
    client->is_encrypted = starts_with(url, "https://");
    if (!client->is_encrypted && !starts_with(url, "http://"))
        return set_error(error, "%s: the URL must begin with http:// or https://", origin);
    if (strchr(url, '@'))
        return set_error(error,
                         "%s: the URL must not hold a name or a password, which others could see; "
                         "put an Authorization header in the file of --otlp-headers",
                         origin);
    return parse_url(client) || set_error(error, "%s: the URL is malformed", origin);
}

/* ---- Setting up ---- */

static bool set_up_headers(struct otlp_client *client, const struct shared_options *shared,
                           unspool_error *error)
{
    const char *path = client->settings->headers_path, *list = client->settings->header_list;
    struct stat status;
    bool exists = path && stat(path, &status) == 0;
    /* The user may have given a header in place of a path, and its token must not be printed. */
    if (path && !exists && strpbrk(path, ":= "))
        return set_error(error, "--otlp-headers: %s; it takes a file, not a header",
                         strerror(errno));
    if ((path && !read_header_file(&client->file_headers, path, error)) ||
        (list && !parse_header_list(&client->variable_headers, list, error)))
        return false;
    client->rereads_headers = exists && S_ISREG(status.st_mode);
    if (client->rereads_headers && status.st_mode & S_IROTH)
        warn_user(shared, "%s: every user can read these headers", path);
    if ((path || list) && !client->is_encrypted && !client->is_loopback)
        warn_user(shared, "the headers go to %s unencrypted", client->shown_url);
    return true;
}

static size_t keep_response(const char *data, size_t one, size_t size, void *context)
{
    struct otlp_client *client = context;
    size_t room = MOST_RESPONSE_BYTES - client->response_size, kept = size < room ? size : room;
    memcpy(client->response + client->response_size, data, kept);
    client->response_size += kept;
    return one * size;
}

static int check_for_abort(void *context, __attribute__((unused)) curl_off_t download_size,
                           __attribute__((unused)) curl_off_t downloaded,
                           __attribute__((unused)) curl_off_t upload_size,
                           __attribute__((unused)) curl_off_t uploaded)
{
    const struct otlp_client *client = context;
    return client->should_abort(client->abort_context);
}

#define SET(option, value) (client->curl->easy_setopt(client->handle, option, value) == CURLE_OK)

/* By default libcurl verifies certificates, and follows no redirect, which could leak a token. */
static bool set_up_handle(struct otlp_client *client)
{
    const struct otlp_settings *settings = client->settings;
    char agent[64];
    snprintf(agent, sizeof agent, "unspool/%s", unspool_version());
    if (!(client->handle = client->curl->easy_init()))
        return false;
#if LIBCURL_VERSION_NUM >= 0x075700
    /* Keeps a hung name server from holding up a request's end. An older libcurl refuses it. */
    (void)SET(CURLOPT_QUICK_EXIT, 1L);
#endif
    if (settings->authorities)
        (void)SET(CURLOPT_CAPATH, (char *)NULL); /* Only some TLS libraries have such a folder. */
    return SET(CURLOPT_CURLU, client->url) && SET(CURLOPT_USERAGENT, agent) &&
           SET(CURLOPT_NOSIGNAL, 1L) && SET(CURLOPT_TIMEOUT_MS, settings->timeout_milliseconds) &&
           SET(CURLOPT_WRITEFUNCTION, keep_response) && SET(CURLOPT_WRITEDATA, client) &&
           SET(CURLOPT_XFERINFOFUNCTION, check_for_abort) && SET(CURLOPT_XFERINFODATA, client) &&
           SET(CURLOPT_NOPROGRESS, 0L) && (!client->is_loopback || SET(CURLOPT_PROXY, "")) &&
           (!settings->authorities || SET(CURLOPT_CAINFO, settings->authorities)) &&
           (!settings->client_certificate || SET(CURLOPT_SSLCERT, settings->client_certificate)) &&
           (!settings->client_key || SET(CURLOPT_SSLKEY, settings->client_key));
}

struct otlp_client *new_otlp_client(const struct otlp_settings *settings,
                                    const struct shared_options *shared, abort_fn *should_abort,
                                    void *context)
{
    const char *reason;
    const struct libcurl *curl = load_libcurl(&reason);
    struct otlp_client *client = curl ? calloc(1, sizeof *client) : NULL;
    if (!client) {
        fail("%s", curl ? "out of memory" : reason);
        return NULL;
    }
    client->curl = curl;
    client->settings = settings;
    client->should_abort = should_abort;
    client->abort_context = context;
    unspool_error error;
    if (set_up_url(client, &error) && set_up_headers(client, shared, &error) &&
        (set_up_handle(client) || set_error(&error, "libcurl refuses the settings for OTLP")))
        return client;
    fail("%s", error.message);
    free_otlp_client(client);
    return NULL;
}

void free_otlp_client(struct otlp_client *client)
{
    if (!client)
        return;
    client->curl->easy_cleanup(client->handle);
    client->curl->url_cleanup(client->url);
    client->curl->free(client->shown_url);
    free(client);
}

const char *shown_otlp_url(const struct otlp_client *client)
{
    return client->shown_url;
}

/* ---- A request ---- */

static bool add_header(const struct otlp_client *client, struct curl_slist **list, const char *name,
                       const char *value)
{
    char *line;
    if (asprintf(&line, "%s: %s", name, value) < 0)
        return false;
    struct curl_slist *longer = client->curl->slist_append(*list, line);
    free(line);
    *list = longer ? longer : *list;
    return longer != NULL;
}

static CURLcode perform(struct otlp_client *client, const void *body, size_t size)
{
    struct curl_slist *list = NULL;
    /* An empty value removes libcurl's own Expect header, which would cost a round trip. */
    bool is_ready = add_header(client, &list, "Expect", "") &&
                    add_header(client, &list, "Content-Type", PROTOBUF) &&
                    (!(client->settings->profile.flags & UNSPOOL_PROFILE_COMPRESSED) ||
                     add_header(client, &list, "Content-Encoding", "gzip"));
    const struct otlp_headers *file = &client->file_headers, *variable = &client->variable_headers;
    for (size_t i = 0; is_ready && i < file->count; i++)
        is_ready = add_header(client, &list, file->items[i].name, file->items[i].value);
    for (size_t i = 0; is_ready && i < variable->count; i++)
        is_ready = has_header(file, variable->items[i].name) ||
                   add_header(client, &list, variable->items[i].name, variable->items[i].value);
    is_ready = is_ready && SET(CURLOPT_HTTPHEADER, list) && SET(CURLOPT_POSTFIELDS, body) &&
               SET(CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)size);
    client->response_size = 0;
    CURLcode code = is_ready ? client->curl->easy_perform(client->handle) : CURLE_OUT_OF_MEMORY;
    client->curl->slist_free_all(list);
    return code;
}

/* Reduces `response` to a message that is fit for a log. Returns the count of rejected profiles. */
static uint64_t read_body(struct otlp_client *client, bool is_success, const char *type)
{
    const uint8_t *body = (const uint8_t *)client->response;
    struct otlp_response response = {0};
    if (starts_with(type, PROTOBUF))
        response = is_success ? parse_otlp_success(body, client->response_size)
                              : parse_otlp_failure(body, client->response_size);
    else if (!is_success && !starts_with(type, "text/html"))
        response = (struct otlp_response){0, body, client->response_size};
    if (response.message_size)
        memmove(client->response, response.message, response.message_size);
    client->response[response.message_size] = '\0';
    hide_header_values(&client->file_headers, client->response);
    hide_header_values(&client->variable_headers, client->response);
    client->response[LONGEST_QUOTE] = '\0';
    return response.rejected_profiles;
}

static enum otlp_outcome outcome_of_failure(long status, const char *words)
{
    /* The Collector itself answers 400 to a body that is over its limit. */
    if (status == 413 || (status == 400 && strstr(words, "too large")))
        return OTLP_TOO_LARGE;
    /* A redirect says nothing against the data, which can wait until the URL is mended. */
    return status < 400 || status == 429 || (status >= 502 && status <= 504) ? OTLP_TRY_LATER
                                                                             : OTLP_REFUSED;
}

static void read_answer(struct otlp_client *client, struct otlp_answer *answer)
{
    long status = 0;
    char *type = NULL;
    curl_off_t retry_after = 0;
    client->curl->easy_getinfo(client->handle, CURLINFO_RESPONSE_CODE, &status);
    client->curl->easy_getinfo(client->handle, CURLINFO_CONTENT_TYPE, &type);
    client->curl->easy_getinfo(client->handle, CURLINFO_RETRY_AFTER, &retry_after);
    bool is_success = status / 100 == 2;
    uint64_t rejected = read_body(client, is_success, type);
    const char *words = trim_blanks(client->response), *colon = *words ? ": " : "";
    if (!is_success) {
        answer->outcome = outcome_of_failure(status, words);
        answer->retry_after = retry_after > 0 ? (uint64_t)retry_after : 0;
        set_error(&answer->remark, "status %ld%s%s%s", status,
                  status / 100 == 3 ? ", a redirect, which is not followed" : "", colon, words);
    } else if (client->response_size && starts_with(type, "text/html")) {
        set_error(&answer->remark, "the answer is a web page, so this is no collector");
    } else if (rejected) {
        answer->outcome = OTLP_REFUSED;
        set_error(&answer->remark, "%" PRIu64 " of its profiles were rejected%s%s", rejected, colon,
                  words);
    } else {
        answer->outcome = OTLP_ACCEPTED;
        set_error(&answer->remark, "%s", words);
    }
}

void post_otlp(struct otlp_client *client, const void *body, size_t size,
               struct otlp_answer *answer)
{
    *answer = (struct otlp_answer){.outcome = OTLP_TRY_LATER};
    if (client->rereads_headers &&
        !read_header_file(&client->file_headers, client->settings->headers_path, &answer->remark))
        return;
    CURLcode code = perform(client, body, size);
    if (code == CURLE_OK)
        read_answer(client, answer);
    else if (code == CURLE_ABORTED_BY_CALLBACK)
        set_error(&answer->remark, "no answer came before the end");
    else /* libcurl's fuller message may quote a proxy's password. */
        set_error(&answer->remark, "%s", client->curl->easy_strerror(code));
}

#else

#define UNUSED __attribute__((unused))

struct otlp_client *new_otlp_client(UNUSED const struct otlp_settings *settings,
                                    UNUSED const struct shared_options *shared,
                                    UNUSED abort_fn *should_abort, UNUSED void *context)
{
    fail("this build cannot send profiles, as it was made without libcurl");
    return NULL;
}

void free_otlp_client(UNUSED struct otlp_client *client)
{
}

const char *shown_otlp_url(UNUSED const struct otlp_client *client)
{
    return "";
}

void post_otlp(UNUSED struct otlp_client *client, UNUSED const void *body, UNUSED size_t size,
               struct otlp_answer *answer)
{
    *answer = (struct otlp_answer){.outcome = OTLP_TRY_LATER};
}

#endif
