#include "shadow/login/aws_endpoints.h"

#include <strings.h>
#include <time.h>

#include "base/address.h"
#include "base/file.h"
#include "base/format.h"
#include "base/json.h"

enum {
    TOKEN_BYTES_MAX = 64 * 1024,
    INSTANCE_TIMEOUT_MS = 3000, /* off EC2, nothing answers at its address */
};

const char *aws_variable(const char *name)
{
    const char *value = getenv(name);
    return value != NULL && value[0] != '\0' ? value : NULL;
}

static bool variable_is(const char *name, const char *word)
{
    const char *value = aws_variable(name);
    return value != NULL && strcasecmp(value, word) == 0;
}

/* The responses. */

static bool take_keys(struct credential *credential, struct aws_keys keys, const char *expiration,
                      struct failure *failure)
{
    if (keys.access_key_id[0] == '\0' || keys.secret_access_key[0] == '\0') {
        return failure_set(failure, "its response has no access key");
    }
    struct tm utc = {0};
    if (expiration[0] != '\0' && strptime(expiration, "%Y-%m-%dT%H:%M:%S", &utc) == NULL) {
        return failure_set(failure, "the Expiration in its response is not a time");
    }
    struct arena *arena = &credential->arena;
    credential->aws = (struct aws_keys){
        arena_string(arena, slice_of(keys.access_key_id)),
        arena_string(arena, slice_of(keys.secret_access_key)),
        keys.session_token[0] != '\0' ? arena_string(arena, slice_of(keys.session_token)) : NULL,
    };
    credential->expires_at_ms = CREDENTIAL_NEVER;
    if (expiration[0] != '\0') {
        credential_expire_at(credential, timegm(&utc));
        credential->reread_ms = CREDENTIAL_NEVER;
    }
    return true;
}

/* The text of the first such element, or "". None of those that are read has markup in it. */
static const char *element_of(const char *xml, const char *name, struct arena *arena)
{
    const char *tag = arena_format(arena, "<%s>", name);
    const char *start = strstr(xml, tag);
    struct slice rest = slice_of(start != NULL ? start + strlen(tag) : "");
    return arena_string(arena, slice_trim(slice_split(&rest, '<')));
}

bool aws_take_sts_response(struct http_result *result, struct credential *credential,
                           struct failure *failure)
{
    const char *xml = buffer_string(&result->body);
    struct arena scratch = {0};
    bool ok = false;
    if (result->status == 200) {
        const struct aws_keys keys = {element_of(xml, "AccessKeyId", &scratch),
                                      element_of(xml, "SecretAccessKey", &scratch),
                                      element_of(xml, "SessionToken", &scratch)};
        ok = take_keys(credential, keys, element_of(xml, "Expiration", &scratch), failure);
    } else {
        /* Later lines may repeat the request, with its session token. */
        const char *message = element_of(xml, "Message", &scratch);
        failure_set(failure, "it responded with HTTP %ld: %s: %.*s", result->status,
                    element_of(xml, "Code", &scratch), (int)strcspn(message, "\r\n"), message);
    }
    arena_fini(&scratch);
    return ok;
}

bool aws_take_json_response(struct slice body, struct credential *credential,
                            struct failure *failure)
{
    json_t *object = field_decode(body);
    const char *code = field_text(object, "Code");
    const struct aws_keys keys = {field_text(object, "AccessKeyId"),
                                  field_text(object, "SecretAccessKey"),
                                  field_text(object, "Token")};
    bool ok = code[0] == '\0' || strcmp(code, "Success") == 0
                  ? take_keys(credential, keys, field_text(object, "Expiration"), failure)
                  : failure_set(failure, "it responded with %s", code);
    json_decref(object);
    return ok;
}

/* The requests. */

/* The token that a file holds, in the arena; or NULL. */
static const char *read_token(const char *path, struct arena *arena, struct failure *failure)
{
    struct buffer text = {0};
    bool ok = file_read(path, TOKEN_BYTES_MAX, &text, failure);
    const char *token = ok ? arena_string(arena, slice_trim(buffer_slice(&text))) : NULL;
    buffer_fini(&text);
    return token;
}

/* Names the service and its URL before the cause. Returns false. */
static bool blame(struct call_ctx *ctx, const char *service, const char *url)
{
    struct http_url parsed;
    return failure_wrap(&ctx->failure, "%s at %s", service,
                        http_url_parse(url, &parsed) ? parsed.shown : "a malformed URL");
}

const char *aws_sts_url(const char *region, struct arena *arena)
{
    const char *given = aws_variable("AWS_ENDPOINT_URL_STS");
    given = given != NULL ? given : aws_variable("AWS_ENDPOINT_URL");
    if (given != NULL || region == NULL) {
        return given != NULL ? given : "https://sts.amazonaws.com/";
    }
    /* GovCloud's only endpoints are FIPS ones. */
    bool has_fips_name =
        variable_is("AWS_USE_FIPS_ENDPOINT", "true") && strncmp(region, "us-gov-", 7) != 0;
    return arena_format(arena, "https://sts%s.%s.amazonaws.com%s/", has_fips_name ? "-fips" : "",
                        region, strncmp(region, "cn-", 3) == 0 ? ".cn" : "");
}

bool aws_assume_role(const struct aws_role *role, struct credential *credential,
                     struct call_ctx *ctx)
{
    const char *region =
        slice_is(slice_of(role->sts_region), "aws-global") ? NULL : role->sts_region;
    struct arena scratch = {0};
    struct http_call call = {.url = aws_sts_url(region, &scratch),
                             .ca_file = aws_variable("AWS_CA_BUNDLE")};
    const char *web_token = NULL;
    if (role->web_token_file == NULL) {
        call.aws_sigv4 =
            arena_format(&scratch, "aws:amz:%s:sts", region != NULL ? region : "us-east-1");
        call.user = credential->aws.access_key_id;
        call.password = credential->aws.secret_access_key;
        call.headers[0] =
            (struct http_header){"X-Amz-Security-Token", credential->aws.session_token};
    } else if ((web_token = read_token(role->web_token_file, &scratch, &ctx->failure)) == NULL) {
        arena_fini(&scratch);
        return failure_wrap(&ctx->failure, "the web identity token");
    }
    struct buffer form = {0};
    http_form_add(&form, "Action", web_token != NULL ? "AssumeRoleWithWebIdentity" : "AssumeRole");
    http_form_add(&form, "Version", "2011-06-15");
    http_form_add(&form, "RoleArn", role->arn);
    /* It is part of the principal, which must not change when a connection logs in again. */
    http_form_add(&form, "RoleSessionName",
                  role->session_name != NULL ? role->session_name : "holdfast");
    http_form_add(&form, "ExternalId", web_token == NULL ? role->external_id : NULL);
    http_form_add(&form, "WebIdentityToken", web_token);
    call.form = buffer_string(&form);

    struct http_result result;
    bool ok = (http_client_call(&call, &result, ctx) &&
               aws_take_sts_response(&result, credential, &ctx->failure)) ||
              blame(ctx, arena_format(&scratch, "cannot assume %s by STS", role->arn), call.url);
    credential->source = arena_format(&credential->arena, "%s, by %s", role->arn,
                                      web_token != NULL ? "web identity" : credential->source);
    buffer_fini(&result.body);
    buffer_fini(&form);
    arena_fini(&scratch);
    return ok;
}

/* The body of a response with status 200, in the arena; or NULL. */
static const char *fetch_locally(struct http_call call, struct arena *arena, struct call_ctx *ctx)
{
    call.avoids_proxy = true;
    call.ca_file = aws_variable("AWS_CA_BUNDLE");
    struct http_result result;
    bool ok = http_client_call(&call, &result, ctx) &&
              (result.status == 200 ||
               failure_set(&ctx->failure, "it responded with HTTP %ld", result.status));
    const char *body = ok ? arena_string(arena, slice_trim(buffer_slice(&result.body))) : NULL;
    buffer_fini(&result.body);
    return body;
}

bool aws_has_container_endpoint(void)
{
    return aws_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") != NULL ||
           aws_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI") != NULL;
}

const char *aws_container_url(struct arena *arena, struct failure *failure)
{
    static const char *const agents[] = {"169.254.170.2", "169.254.170.23", "fd00:ec2::23"};
    const char *path = aws_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    const char *text = path != NULL ? arena_format(arena, "http://%s%s", agents[0], path)
                                    : aws_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI");
    struct http_url url;
    struct address host;
    if (text != NULL && http_url_parse(text, &url) && address_init(&host, slice_of(url.host), 1) &&
        (url.uses_tls || address_is_loopback(&host) ||
         slice_index_in(slice_of(url.host), agents, COUNT_OF(agents)) < COUNT_OF(agents))) {
        return text;
    }
    failure_set(failure, "the container's credentials URI must be https, or lead to loopback or to "
                         "the agent of ECS or EKS");
    return NULL;
}

bool aws_ask_container(struct credential *credential, struct call_ctx *ctx)
{
    credential->source = "the container's endpoint";
    struct arena scratch = {0};
    const char *url = aws_container_url(&scratch, &ctx->failure);
    const char *path = aws_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    const char *token = aws_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN");
    bool ok = url != NULL &&
              (path == NULL || (token = read_token(path, &scratch, &ctx->failure)) != NULL);
    if (ok) {
        const struct http_call call = {url, .headers = {{"Authorization", token}}};
        const char *body = fetch_locally(call, &scratch, ctx);
        ok = (body != NULL && aws_take_json_response(slice_of(body), credential, &ctx->failure)) ||
             blame(ctx, credential->source, url);
    }
    arena_fini(&scratch);
    return ok;
}

const char *aws_instance_url(struct arena *arena)
{
    struct slice url = slice_of(aws_variable("AWS_EC2_METADATA_SERVICE_ENDPOINT"));
    if (url.data == NULL) {
        return variable_is("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE", "IPv6")
                   ? "http://[fd00:ec2::254]"
                   : "http://169.254.169.254";
    }
    return arena_string(arena, slice_head(url, url.size - slice_ends_with(url, slice_of("/"))));
}

static bool ask_instance(const char *base, struct credential *credential, struct arena *scratch,
                         struct call_ctx *ctx)
{
    struct http_call call = {arena_format(scratch, "%s/latest/api/token", base), "PUT", "",
                             .headers = {{"X-aws-ec2-metadata-token-ttl-seconds", "60"}}};
    const char *token = fetch_locally(call, scratch, ctx);
    if (token == NULL) {
        return failure_set(&ctx->failure, "%s (a container needs a hop limit of 2)",
                           ctx->failure.cause);
    }
    call = (struct http_call){
        arena_format(scratch, "%s/latest/meta-data/iam/security-credentials/", base),
        .headers = {{"X-aws-ec2-metadata-token", token}}};
    const char *role = fetch_locally(call, scratch, ctx);
    if (role == NULL) {
        return failure_wrap(&ctx->failure, "the instance seems to have no role");
    }
    call.url = arena_format(scratch, "%s%.*s", call.url, (int)strcspn(role, "\r\n"), role);
    const char *body = fetch_locally(call, scratch, ctx);
    return body != NULL && aws_take_json_response(slice_of(body), credential, &ctx->failure);
}

bool aws_ask_instance(struct credential *credential, struct call_ctx *ctx)
{
    credential->source = "the instance's metadata service";
    if (variable_is("AWS_EC2_METADATA_DISABLED", "true")) {
        return failure_set(&ctx->failure, "AWS_EC2_METADATA_DISABLED turns off %s",
                           credential->source);
    }
    struct arena scratch = {0};
    const char *base = aws_instance_url(&scratch);
    struct call_ctx brief = call_ctx_within(INSTANCE_TIMEOUT_MS, ctx->stop_fd);
    bool ok = ask_instance(base, credential, &scratch, &brief);
    if (!ok) {
        ctx->failure = brief.failure;
        blame(ctx, credential->source, base);
    }
    arena_fini(&scratch);
    return ok;
}
