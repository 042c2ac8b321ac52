#include "shadow/login/aws_signer.h"

#include <ctype.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <time.h>

#include "base/net/http_client.h"
#include "shadow/login/jwt.h"

#define ALGORITHM "AWS4-HMAC-SHA256"

enum {
    REGION_BYTES_MAX = 63,
    DATE_BYTES = 8, /* of a timestamp */
};

static void append_hex(struct buffer *out, const uint8_t digest[SHA256_DIGEST_LENGTH])
{
    for (size_t i = 0; i < SHA256_DIGEST_LENGTH; i++) {
        buffer_format(out, "%02x", digest[i]);
    }
}

static void append_hash(struct buffer *out, struct slice text)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    CHECK(SHA256(text.data, text.size, digest) != NULL);
    append_hex(out, digest);
}

/* Replaces the key with the text's HMAC under it. */
static void chain(struct buffer *key, struct slice text)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    CHECK(HMAC(EVP_sha256(), key->data, (int)key->size, text.data, text.size, digest, NULL) !=
          NULL);
    key->size = 0;
    buffer_append(key, (struct slice){digest, sizeof digest});
}

/* The key is derived from each part of the scope in turn. */
static void append_signature(struct buffer *out, const char *secret, const char *timestamp,
                             struct slice scope, struct slice request)
{
    struct buffer text = {0};
    buffer_format(&text, ALGORITHM "\n%s\n%.*s\n", timestamp, SLICE_ARGS(scope));
    append_hash(&text, request);
    struct buffer key = {0};
    buffer_format(&key, "AWS4%s", secret);
    while (scope.data != NULL) {
        chain(&key, slice_split(&scope, '/'));
    }
    chain(&key, buffer_slice(&text));
    append_hex(out, key.data);
    buffer_fini(&key);
    buffer_fini(&text);
}

void aws_sign_msk_token(const struct aws_keys *keys, struct slice region, int64_t unix_s,
                        struct buffer *out)
{
    char timestamp[32];
    struct tm utc;
    CHECK(gmtime_r(&(time_t){unix_s}, &utc) != NULL &&
          strftime(timestamp, sizeof timestamp, "%Y%m%dT%H%M%SZ", &utc) > 0);
    char *host = mem_format("kafka.%.*s.amazonaws.com", SLICE_ARGS(region));
    char *scope = mem_format("%.*s/%.*s/kafka-cluster/aws4_request", DATE_BYTES, timestamp,
                             SLICE_ARGS(region));
    char *credential = mem_format("%s/%s", keys->access_key_id, scope);

    struct buffer query = {0};
    http_form_add(&query, "Action", "kafka-cluster:Connect");
    http_form_add(&query, "X-Amz-Algorithm", ALGORITHM);
    http_form_add(&query, "X-Amz-Credential", credential);
    http_form_add(&query, "X-Amz-Date", timestamp);
    http_form_add(&query, "X-Amz-Expires", "900");

    /* What is signed is sorted by name. The URL has the order of AWS's own signer. */
    struct buffer request = {0};
    buffer_format(&request, "GET\n/\n%s", buffer_string(&query));
    http_form_add(&request, "X-Amz-Security-Token", keys->session_token);
    buffer_format(&request, "&X-Amz-SignedHeaders=host\nhost:%s\n\nhost\n", host);
    append_hash(&request, slice_of(""));

    struct buffer url = {0};
    buffer_format(&url, "https://%s/?%s&X-Amz-SignedHeaders=host", host, buffer_string(&query));
    http_form_add(&url, "X-Amz-Security-Token", keys->session_token);
    buffer_format(&url, "&X-Amz-Signature=");
    append_signature(&url, keys->secret_access_key, timestamp, slice_of(scope),
                     buffer_slice(&request));
    http_form_add(&url, "User-Agent", "holdfast/" HOLDFAST_VERSION);
    base64url_encode(buffer_slice(&url), out);

    buffer_fini(&url);
    buffer_fini(&request);
    buffer_fini(&query);
    free(credential);
    free(scope);
    free(host);
}

bool aws_is_region(struct slice text)
{
    bool ok = text.size <= REGION_BYTES_MAX && slice_contains(text, '-');
    for (size_t i = 0; ok && i < text.size; i++) {
        ok = islower(text.data[i]) || isdigit(text.data[i]) || text.data[i] == '-';
    }
    return ok;
}

/* As in b-1.NAME.ID.c2.kafka.eu-west-1.amazonaws.com, or with kafka-serverless in it. */
struct slice aws_region_of_broker(const char *host)
{
    struct slice rest = slice_of(host);
    for (bool follows_service = false; rest.data != NULL;) {
        struct slice label = slice_split(&rest, '.');
        if (follows_service && aws_is_region(label) &&
            slice_starts_with(rest, slice_of("amazonaws.com"))) {
            return label;
        }
        follows_service = slice_starts_with(label, slice_of("kafka"));
    }
    return SLICE_NULL;
}
