#include "hub/http.h"

#include "hub/libcurl.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { MAX_REDIRECTS = 10, MAX_RETRIES = 3, FIRST_RETRY_MS = 250, DEFAULT_TIMEOUT_S = 30 };
enum { LONGEST_WAIT_S = 300 }; /* the hub counts requests in windows of this length */

struct proa_http {
    const proa_libcurl *curl;
    CURL *handle;
    const char *endpoint; /* with no slash at its end */
    const char *origin;   /* its scheme, host and port, and a slash */
    proa_token token;
    char failure[CURL_ERROR_SIZE];
};

/* One request and its answer. */
typedef struct exchange {
    proa_pull *pull;
    proa_body *body;
    proa_code failure; /* in a callback */
    bool has_started, has_token, may_pass;
    const char *location, *complaint;
    int64_t wait_s; /* that the server asks for before another try */
} exchange;

#define SET(http, option, value) (http)->curl->easy_setopt((http)->handle, CURLOPT_##option, value)

static bool starts_with(const char *text, const char *start) {
    return !strncasecmp(text, start, strlen(start));
}

static bool is_web_url(const char *url) {
    return starts_with(url, "https://") || starts_with(url, "http://");
}

static long status_of(const struct proa_http *http) {
    long status = 0;
    http->curl->easy_getinfo(http->handle, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static bool is_success(long status) {
    return status == 200 || status == 206;
}

/* ---- libcurl's callbacks --------------------------------------------------------------------- */

static proa_code read_header(exchange *x, const char *bytes, size_t count) {
    static const char complaint[] = "x-error-message:";
    char *line;
    PROA_TRY_TEXT(x->pull, line, "%.*s", (int)count, bytes);
    line[strcspn(line, "\r\n")] = '\0';
    for (char *c = line; *c; c++)
        if (*c < ' ' || *c > '~') *c = '?'; /* it may be printed */
    if (starts_with(line, complaint)) x->complaint = line + strlen(complaint);
    const char *reset = starts_with(line, "ratelimit:") ? strstr(line, "t=") : NULL;
    if (reset && strstr(line, "r=0"))
        x->wait_s = proa_limit(strtoll(reset + 2, NULL, 10), 0, INT_MAX) + 1;

    char *relation = starts_with(line, "link:") ? strstr(line, "rel=\"next\"") : NULL;
    char *link = relation ? memrchr(line, '<', (size_t)(relation - line)) : NULL;
    if (link) x->body->next_page = strsep(&link, ">") + 1;
    return PROA_OK;
}

static size_t on_header(char *bytes, size_t one, size_t count, void *user) {
    exchange *x = user;
    return (x->failure = read_header(x, bytes, count)) ? 0 : one * count;
}

static size_t on_body(char *bytes, size_t one, size_t count, void *user) {
    exchange *x = user;
    long status = status_of(x->pull->http);
    if (!is_success(status)) return one * count;
    if (!x->has_started && status == 200) x->body->size = 0; /* a server may ignore the range */
    x->has_started = true;
    if ((x->failure = x->body->take(x->body, bytes, count))) return 0;
    x->body->size += (int64_t)count;
    return count;
}

static int on_progress(void *user, curl_off_t to_receive, curl_off_t received, curl_off_t to_send,
                       curl_off_t sent) {
    (void)to_receive, (void)received, (void)to_send, (void)sent;
    exchange *x = user;
    if (!x->failure) x->failure = proa_pull_pause(x->pull, 0);
    return x->failure != PROA_OK;
}

/* ---- Requests -------------------------------------------------------------------------------- */

static bool may_pass(CURLcode result) {
    switch (result) {
    case CURLE_COULDNT_CONNECT:
    case CURLE_GOT_NOTHING:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM:
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_PARTIAL_FILE:
    case CURLE_RECV_ERROR:
    case CURLE_SEND_ERROR:
    case CURLE_SSL_CONNECT_ERROR: return true;
    default: return false;
    }
}

static proa_code fail_with_result(exchange *x, CURLcode result) {
    const struct proa_http *http = x->pull->http;
    x->may_pass = may_pass(result);
    return proa_fail(x->pull->error, PROA_IO_ERROR, "%s%s",
                     *http->failure ? http->failure : http->curl->easy_strerror(result),
                     result == CURLE_PEER_FAILED_VERIFICATION
                         ? " (proa trusts the system's ca-certificates, or those in SSL_CERT_FILE)"
                         : "");
}

/* The wait is that of the hub's own RateLimit header, or of Retry-After. */
static proa_code heed_wait(exchange *x) {
    const struct proa_http *http = x->pull->http;
    curl_off_t retry_after = 0;
    http->curl->easy_getinfo(http->handle, CURLINFO_RETRY_AFTER, &retry_after);
    x->wait_s = proa_max(x->wait_s, retry_after);
    x->may_pass = x->wait_s <= LONGEST_WAIT_S + 1;
    if (!x->wait_s) return x->pull->error->code;
    return proa_append(x->pull->error, " (try again in %" PRId64 " s)", x->wait_s);
}

static proa_code explain_refusal(const exchange *x) {
    const proa_token *token = &x->pull->http->token;
    proa_error *error = x->pull->error;
    if (!token->source)
        return proa_append(error,
                           " (no such model, or a private or gated one: set HF_TOKEN, or run "
                           "'hf auth login')");
    if (token->is_withheld)
        return proa_append(error, " (%s is sent to " PROA_OFFICIAL_HUB " alone; set HF_TOKEN)",
                           token->source);
    if (token->secret && !x->has_token)
        return proa_append(error, " (%s is sent to HF_ENDPOINT alone)", token->source);
    return proa_append(error, " (no such model, or %s gives no access to it)", token->source);
}

static proa_code fail_with_status(exchange *x, long status) {
    proa_error *error = x->pull->error;
    x->may_pass = status == 408 || status == 429 || status >= 500;
    proa_fail(error, PROA_IO_ERROR, "HTTP %ld", status);
    if (x->complaint) proa_append(error, ":%s", x->complaint);
    if (x->may_pass) return heed_wait(x);
    if (status == 404) return proa_append(error, " (no such model, revision or file)");
    return status == 401 || status == 403 ? explain_refusal(x) : error->code;
}

/* Succeeds with the body, or with a location to ask instead. */
static proa_code request(exchange *x, const char *url) {
    struct proa_http *http = x->pull->http;
    const char *range = NULL;
    if (x->body->can_resume && x->body->size)
        PROA_TRY_TEXT(x->pull, range, "%" PRId64 "-", x->body->size);
    x->has_token = http->token.secret && starts_with(url, http->origin);
    x->body->next_page = NULL;
    *http->failure = '\0';
    if (SET(http, URL, url) || SET(http, RANGE, range) ||
        SET(http, HTTPAUTH, x->has_token ? CURLAUTH_BEARER : CURLAUTH_BASIC) ||
        SET(http, XOAUTH2_BEARER, x->has_token ? http->token.secret : NULL) ||
        SET(http, HEADERDATA, x) || SET(http, WRITEDATA, x) || SET(http, XFERINFODATA, x))
        return proa_fail_memory(x->pull->error);

    CURLcode result = http->curl->easy_perform(http->handle);
    PROA_TRY(x->failure);
    if (result || status_of(http) != 429) x->wait_s = 0;
    if (result) return fail_with_result(x, result);
    if (is_success(status_of(http))) return PROA_OK;
    char *location = NULL;
    http->curl->easy_getinfo(http->handle, CURLINFO_REDIRECT_URL, &location);
    if (!location) return fail_with_status(x, status_of(http));
    PROA_TRY_TEXT(x->pull, x->location, "%s", location);
    return PROA_OK;
}

/* libcurl could follow redirects, but its rules for the token differ from version to version. */
static proa_code follow(proa_pull *pull, const char *url, proa_body *body, exchange *last) {
    bool is_secure = starts_with(pull->http->origin, "https:");
    for (int hop = 0; hop <= MAX_REDIRECTS; hop++) {
        *last = (exchange){.pull = pull, .body = body};
        if (!is_web_url(url) || (is_secure && !starts_with(url, "https:")))
            return proa_fail(pull->error, PROA_IO_ERROR,
                             "refusing to be sent to a URL that is not %s",
                             is_secure ? "https" : "http or https");
        proa_code code = request(last, url);
        if (code || !last->location) return code;
        url = last->location;
    }
    return proa_fail(pull->error, PROA_IO_ERROR, "too many redirects");
}

proa_code proa_http_get(proa_pull *pull, const char *url, proa_body *body) {
    if (*url == '/') PROA_TRY_TEXT(pull, url, "%s%s", pull->http->endpoint, url);
    for (int64_t furthest = body->size, retries = 0;; retries++) {
        exchange last;
        proa_code code = follow(pull, url, body, &last);
        proa_token *token = &pull->http->token;
        if (code && last.has_token && token->is_saved && status_of(pull->http) == 401) {
            token->secret = NULL; /* a login that has expired must not bar the public models */
            code = follow(pull, url, body, &last);
        }
        if (!code || !last.may_pass) return code;
        if (body->size > furthest) { /* a poor line gets there in the end */
            furthest = body->size;
            retries = 0;
        }
        if (retries == MAX_RETRIES) return code;
        int wait_s = (int)last.wait_s;
        if (wait_s && isatty(STDERR_FILENO))
            fprintf(stderr, "The hub is busy; waiting %d s\n", wait_s);
        PROA_TRY(proa_pull_pause(pull, wait_s ? 1000 * wait_s : FIRST_RETRY_MS << retries));
    }
}

proa_code proa_http_escape(proa_pull *pull, const char *path, const char **out) {
    const proa_libcurl *curl = pull->http->curl;
    char *escaped = curl->easy_escape(pull->http->handle, path, 0);
    for (char *slash = escaped; slash && (slash = strstr(slash, "%2F")); *slash = '/')
        memmove(slash + 1, slash + 3, strlen(slash + 2));
    *out = escaped ? proa_heap_printf(&pull->heap, "%s", escaped) : NULL;
    curl->free(escaped);
    return *out ? PROA_OK : proa_fail_memory(pull->error);
}

/* ---- Settings -------------------------------------------------------------------------------- */

static proa_code read_endpoint(proa_pull *pull) {
    const char *url = proa_setting("HF_ENDPOINT", PROA_OFFICIAL_HUB);
    if (!is_web_url(url))
        return proa_fail(pull->error, PROA_BAD_ARGUMENT,
                         "HF_ENDPOINT must start with https:// or http://");
    const char *host = strstr(url, "//") + 2, *end = url + strlen(url);
    while (end > host && end[-1] == '/') end--;
    PROA_TRY_TEXT(pull, pull->http->endpoint, "%.*s", (int)(end - url), url);
    PROA_TRY_TEXT(pull, pull->http->origin, "%.*s/", (int)(strchrnul(host, '/') - url), url);
    return PROA_OK;
}

/* libcurl knows only where the system that built it keeps them, and a wheel runs on others. */
static const char *system_certificates(void) {
    static const char *const files[] = {
        "/etc/ssl/certs/ca-certificates.crt",                /* Debian, Ubuntu, Arch, Gentoo */
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora, Red Hat */
        "/etc/pki/tls/certs/ca-bundle.crt",                  /* their kin */
        "/etc/ssl/ca-bundle.pem",                            /* SUSE */
        "/etc/ssl/cert.pem",
    };
    for (int i = 0; i < PROA_COUNT(files); i++)
        if (!access(files[i], R_OK)) return files[i];
    return NULL;
}

static bool trust_certificates(struct proa_http *http) {
    const char *file =
        proa_setting("CURL_CA_BUNDLE", proa_setting("SSL_CERT_FILE", system_certificates()));
    const char *folder = proa_setting("SSL_CERT_DIR", NULL);
    if (folder) { /* not every TLS library reads folders */
        SET(http, CAPATH, folder);
        SET(http, PROXY_CAPATH, folder);
    }
    return !file || !(SET(http, CAINFO, file) || SET(http, PROXY_CAINFO, file));
}

/* libcurl reads the settings for proxies itself. */
static bool configure(struct proa_http *http) {
    long timeout = strtol(proa_setting("HF_HUB_DOWNLOAD_TIMEOUT", ""), NULL, 10);
    timeout = timeout > 0 ? proa_min(timeout, 24 * 3600) : DEFAULT_TIMEOUT_S;
    return trust_certificates(http) &&
           !(SET(http, USERAGENT, "proa/" PROA_VERSION) || SET(http, NOSIGNAL, 1L) ||
             SET(http, CONNECTTIMEOUT, timeout) || SET(http, LOW_SPEED_TIME, timeout) ||
             SET(http, LOW_SPEED_LIMIT, 1L) || SET(http, BUFFERSIZE, 256L << 10) ||
             SET(http, SUPPRESS_CONNECT_HEADERS, 1L) || SET(http, ERRORBUFFER, http->failure) ||
             SET(http, HEADERFUNCTION, on_header) || SET(http, WRITEFUNCTION, on_body) ||
             SET(http, XFERINFOFUNCTION, on_progress) || SET(http, NOPROGRESS, 0L));
}

proa_code proa_http_open(proa_pull *pull) {
    struct proa_http *http = pull->http = PROA_NEW(&pull->heap, struct proa_http, 1);
    if (!http) return proa_fail_memory(pull->error);
    PROA_TRY(read_endpoint(pull));
    PROA_TRY(proa_find_token(pull, http->origin, &http->token));
    if (!(http->curl = proa_libcurl_open(pull->error))) return pull->error->code;
    if ((http->handle = http->curl->easy_init()) && configure(http)) return PROA_OK;
    return proa_fail(pull->error, PROA_IO_ERROR, "libcurl cannot be set up");
}

void proa_http_close(proa_pull *pull) {
    if (!pull->http || !pull->http->handle) return;
    SET(pull->http, NOPROGRESS, 1L); /* closing a connection may call back */
    pull->http->curl->easy_cleanup(pull->http->handle);
}
