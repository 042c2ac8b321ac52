/*
 * http_client: one blocking HTTP or HTTPS request, by libcurl. Redirects are not followed.
 *
 * Limits   A response's body has at most 1 MiB.
 * Threads  Any but a relay loop.
 */
#pragma once

#include "base/buffer.h"
#include "base/net/call_ctx.h"

enum {
    HTTP_CLIENT_HEADERS_MAX = 2
};

/* All but `url` is optional. */
struct http_call {
    const char *url;
    const char *method; /* without it, POST if there is a form, and else GET */
    const char *form;   /* the body: see http_form_add */
    struct http_header {
        const char *name;
        const char *value; /* NULL leaves the header out */
    } headers[HTTP_CLIENT_HEADERS_MAX];
    const char *user, *password;  /* for Basic authentication, or with `aws_sigv4` the access key */
    const char *aws_sigv4;        /* "aws:amz:REGION:SERVICE" */
    const char *ca_file, *ca_pem; /* in place of the system's authorities */
    bool avoids_proxy;            /* which the environment may name */
};

struct http_result {
    long status;
    struct buffer body; /* the caller's to free, also after a failure */
};

/* True if the server responded, whatever its status. A failure quotes no part of the request. */
MUST_USE bool http_client_call(const struct http_call *call, struct http_result *result,
                               struct call_ctx *ctx);

/* Appends "NAME=VALUE", percent-encoded, after "&" unless it is the first. NULL appends nothing. */
void http_form_add(struct buffer *form, const char *name, const char *value);

/* Percent-encodes all but RFC 3986's unreserved characters. */
void http_append_escaped(struct buffer *out, const char *text);

/* The parts of a URL that may be shown. */
struct http_url {
    char host[256];  /* an IPv6 address has no brackets */
    char shown[320]; /* without the user, the password and the query */
    bool uses_tls;
};

/* False unless it is an http or https URL. */
MUST_USE bool http_url_parse(const char *text, struct http_url *url);
