#include "base/net/http_client.h"

#include <curl/curl.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/mem.h"

enum {
    BODY_BYTES_MAX = 1024 * 1024,
    POLL_MS = 1000,
};

static size_t on_body(char *bytes, size_t size, size_t count, void *context)
{
    struct buffer *body = context;
    if (body->size + size * count > BODY_BYTES_MAX) {
        return 0;
    }
    buffer_append(body, (struct slice){(const uint8_t *)bytes, size * count});
    return size * count;
}

static bool list_headers(const struct http_call *call, struct curl_slist **list,
                         struct call_ctx *ctx)
{
    for (size_t i = 0; i < HTTP_CLIENT_HEADERS_MAX; i++) {
        const struct http_header *header = &call->headers[i];
        if (header->value == NULL) {
            continue;
        }
        if (strpbrk(header->value, "\r\n") != NULL) {
            return call_ctx_fail(ctx, ERROR_KIND_OTHER, "the value for %s has a line break",
                                 header->name);
        }
        char *line = mem_format("%s: %s", header->name, header->value);
        *list = curl_slist_append(*list, line);
        CHECK(*list != NULL);
        free(line);
    }
    return true;
}

static void configure(CURL *easy, const struct http_call *call)
{
    curl_easy_setopt(easy, CURLOPT_URL, call->url);
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "holdfast/" HOLDFAST_VERSION);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L); /* does not wait for a look-up that hangs */
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, call->method);
    curl_easy_setopt(easy, CURLOPT_USERNAME, call->user);
    curl_easy_setopt(easy, CURLOPT_PASSWORD, call->password);
    curl_easy_setopt(easy, CURLOPT_NOPROXY, call->avoids_proxy ? "*" : NULL);
    if (call->aws_sigv4 != NULL) {
        curl_easy_setopt(easy, CURLOPT_AWS_SIGV4, call->aws_sigv4);
    }
    if (call->form != NULL) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, call->form);
    }
    if (call->ca_file != NULL || call->ca_pem != NULL) {
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
        curl_easy_setopt(easy, CURLOPT_CAINFO, call->ca_file);
    }
    if (call->ca_pem != NULL) {
        struct curl_blob pem = {(void *)call->ca_pem, strlen(call->ca_pem), CURL_BLOB_COPY};
        curl_easy_setopt(easy, CURLOPT_CAINFO_BLOB, &pem);
    }
}

/* False if the call was cancelled. */
static bool perform(CURL *easy, CURLcode *code, struct call_ctx *ctx)
{
    CURLM *multi = curl_multi_init();
    CHECK(multi != NULL && curl_multi_add_handle(multi, easy) == CURLM_OK);
    struct curl_waitfd stop = {.fd = ctx->stop_fd, .events = CURL_WAIT_POLLIN};
    int running = 0;
    bool ok = true;
    while (ok && curl_multi_perform(multi, &running) == CURLM_OK && running > 0) {
        (void)curl_multi_poll(multi, &stop, stop.fd >= 0, POLL_MS, NULL);
        ok = call_ctx_check_stop(ctx);
    }
    const CURLMsg *done = curl_multi_info_read(multi, &running);
    *code = done != NULL ? done->data.result : CURLE_FAILED_INIT;
    curl_multi_remove_handle(multi, easy);
    curl_multi_cleanup(multi);
    return ok;
}

bool http_client_call(const struct http_call *call, struct http_result *result,
                      struct call_ctx *ctx)
{
    *result = (struct http_result){0};
    uint64_t now_ms = clock_monotonic_ms();
    char detail[CURL_ERROR_SIZE] = "";
    struct curl_slist *headers = NULL;
    CURLcode code = CURLE_OK;
    CURL *easy = curl_easy_init();
    CHECK(easy != NULL);
    bool ok = list_headers(call, &headers, ctx);
    if (ok) {
        configure(easy, call);
        curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
        curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, detail);
        curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
        curl_easy_setopt(easy, CURLOPT_WRITEDATA, &result->body);
        curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS,
                         now_ms < ctx->deadline_ms ? (long)(ctx->deadline_ms - now_ms) : 1L);
        ok = perform(easy, &code, ctx);
        curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &result->status);
    }
    curl_easy_cleanup(easy);
    curl_slist_free_all(headers);
    if (ok && code == CURLE_WRITE_ERROR) {
        return call_ctx_fail(ctx, ERROR_KIND_OTHER,
                             "the response is larger than the limit of %d bytes", BODY_BYTES_MAX);
    }
    return ok && (code == CURLE_OK ||
                  call_ctx_fail(ctx, ERROR_KIND_OTHER, "%s",
                                detail[0] != '\0' ? detail : curl_easy_strerror(code)));
}

void http_append_escaped(struct buffer *out, const char *text)
{
    char *escaped = curl_easy_escape(NULL, text, 0);
    CHECK(escaped != NULL);
    buffer_append(out, slice_of(escaped));
    curl_free(escaped);
}

void http_form_add(struct buffer *form, const char *name, const char *value)
{
    if (value != NULL) {
        buffer_format(form, "%s%s=", form->size > 0 ? "&" : "", name);
        http_append_escaped(form, value);
    }
}

bool http_url_parse(const char *text, struct http_url *url)
{
    CURLU *parsed = curl_url();
    CHECK(parsed != NULL);
    char *host = NULL;
    char *shown = NULL;
    bool ok = curl_url_set(parsed, CURLUPART_URL, text, 0) == CURLUE_OK &&
              curl_url_set(parsed, CURLUPART_USER, NULL, 0) == CURLUE_OK &&
              curl_url_set(parsed, CURLUPART_PASSWORD, NULL, 0) == CURLUE_OK &&
              curl_url_set(parsed, CURLUPART_QUERY, NULL, 0) == CURLUE_OK &&
              curl_url_get(parsed, CURLUPART_HOST, &host, 0) == CURLUE_OK &&
              curl_url_get(parsed, CURLUPART_URL, &shown, 0) == CURLUE_OK;
    *url = (struct http_url){.uses_tls = slice_starts_with(slice_of(shown), slice_of("https:"))};
    ok = ok && (url->uses_tls || slice_starts_with(slice_of(shown), slice_of("http:")));
    if (ok) {
        const char *bare = host + (host[0] == '[');
        (void)snprintf(url->host, sizeof url->host, "%.*s", (int)strcspn(bare, "]"), bare);
        (void)snprintf(url->shown, sizeof url->shown, "%s", shown);
    }
    curl_free(host);
    curl_free(shown);
    curl_url_cleanup(parsed);
    return ok;
}
