#include "shadow/login/oauth.h"

#include <ctype.h>
#include <strings.h>

#include "base/file.h"
#include "base/json.h"
#include "base/utf8.h"
#include "shadow/login/jwt.h"

enum {
    TOKEN_BYTES_MAX = 64 * 1024,
    NAME_BYTES_MAX = 1024,
    FILE_REREAD_MS = 2000,
    UNDATED_REREAD_MS = 5 * 60 * 1000,
};

/* RFC 6750's b64token, which is all that Kafka takes. */
static bool is_token(struct slice text)
{
    bool ok = text.size > 0 && text.size <= TOKEN_BYTES_MAX;
    for (size_t i = 0; ok && i < text.size; i++) {
        ok = isalnum(text.data[i]) || slice_contains(slice_of("-._~+/="), text.data[i]);
    }
    return ok;
}

/* Some providers write a number as text, and some with a fraction. 0 if there is none. */
static int64_t seconds_of(const json_t *value)
{
    int64_t seconds = 0;
    double number = json_number_value(value);
    if (slice_to_int64(slice_of(json_string_value(value)), &seconds)) {
        return seconds;
    }
    return number > 0 && number < (double)INT64_MAX ? (int64_t)number : 0;
}

/* `lifetime_s` is 0 if it is not known. It needs no agreement of clocks, so it is believed over an
 * "exp" claim that seems to be past. */
static void take_token(struct credential *credential, struct slice token, int64_t lifetime_s)
{
    credential->token = arena_slice(&credential->arena, token);
    json_t *claims = jwt_claims(token);
    struct slice subject = slice_of(json_string_value(json_object_get(claims, "sub")));
    if (subject.size > 0 && subject.size <= NAME_BYTES_MAX) {
        credential->principal = arena_string(&credential->arena, subject);
    }
    int64_t expiry_s = seconds_of(json_object_get(claims, "exp"));
    json_decref(claims);
    if (expiry_s > 0) {
        credential_expire_at(credential, expiry_s);
    }
    if (lifetime_s > 0) {
        credential->expires_at_ms =
            credential->expires_at_ms == 0 ? CREDENTIAL_NEVER : credential->expires_at_ms;
        credential_expire_in(credential, lifetime_s);
    }
}

static bool explain_refusal(long status, const json_t *body, const char *secret,
                            struct failure *failure)
{
    failure_set(failure, "it responded with HTTP %ld", status);
    const char *parts[] = {field_text(body, "error"), field_text(body, "error_description")};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (parts[i][0] != '\0' && strstr(parts[i], secret) == NULL) {
            failure_set(failure, "%s: %.*s", failure->cause, (int)strcspn(parts[i], "\r\n"),
                        parts[i]);
        }
    }
    return false;
}

bool oauth_take_response(const struct http_result *result, const char *secret,
                         struct credential *credential, struct failure *failure)
{
    json_t *body = field_decode(buffer_slice(&result->body));
    struct slice token = slice_of(field_text(body, "access_token"));
    bool ok = result->status / 100 == 2 || explain_refusal(result->status, body, secret, failure);
    ok = ok && (is_token(token) ||
                failure_set(failure, "its response is not JSON with an access_token that Kafka "
                                     "could take; is this the token endpoint?"));
    if (ok) {
        take_token(credential, token, seconds_of(json_object_get(body, "expires_in")));
        credential->reread_ms =
            credential->expires_at_ms == CREDENTIAL_NEVER ? UNDATED_REREAD_MS : CREDENTIAL_NEVER;
    }
    json_decref(body);
    return ok;
}

/* RFC 6749 has these two percent-encoded, but Kafka's clients do that only when told to. */
static const char *for_header(const struct login_config *config, const char *text,
                              struct buffer *scratch)
{
    if (config->urlencode == NULL || strcasecmp(config->urlencode, "true") != 0) {
        return text;
    }
    http_append_escaped(scratch, text);
    return buffer_string(scratch);
}

bool oauth_request_token(const struct login_config *config, struct credential *credential,
                         struct call_ctx *ctx)
{
    struct http_url url;
    CHECK(http_url_parse(config->token_url, &url));
    credential->source = arena_string(&credential->arena, slice_of(url.shown));
    struct buffer form = {0};
    struct buffer user = {0};
    struct buffer password = {0};
    http_form_add(&form, "grant_type", "client_credentials");
    http_form_add(&form, "scope", config->scope);
    const struct http_call call = {
        .url = config->token_url,
        .form = buffer_string(&form),
        .headers = {{"Accept", "application/json"}},
        .user = for_header(config, config->client_id, &user),
        .password = for_header(config, config->client_secret, &password),
        .ca_file = config->https_ca_location,
        .ca_pem = config->https_ca_pem,
    };
    struct http_result result;
    bool ok = http_client_call(&call, &result, ctx) &&
              oauth_take_response(&result, call.password, credential, &ctx->failure);
    buffer_fini(&result.body);
    buffer_fini(&form);
    buffer_fini(&user);
    buffer_fini(&password);
    return ok || failure_wrap(&ctx->failure, "cannot get a token from %s", url.shown);
}

bool oauth_read_token_file(const struct login_config *config, struct credential *credential,
                           struct call_ctx *ctx)
{
    const char *path = login_config_token_path(config->token_url);
    credential->source = arena_string(&credential->arena, slice_of(path));
    credential->reread_ms = FILE_REREAD_MS;
    struct buffer text = {0};
    bool ok = file_read(path, TOKEN_BYTES_MAX, &text, &ctx->failure);
    struct slice token = slice_trim(utf8_without_mark(buffer_slice(&text)));
    ok = ok && (is_token(token) ||
                failure_set(&ctx->failure, "%s must hold a bearer token, and nothing else", path));
    if (ok) {
        take_token(credential, token, 0);
    }
    buffer_fini(&text);
    return ok;
}
