/* What identity providers, AWS's files and a broker's SASL responses hold. The first byte picks the
 * parser. Nothing here opens a connection. */
#include "base/wire/api.h"
#include "shadow/login/aws_endpoints.h"
#include "shadow/login/aws_profile.h"
#include "shadow/login/aws_signer.h"
#include "shadow/login/jwt.h"
#include "shadow/login/oauth.h"
#include "shadow/login/sasl_session.h"

enum parser {
    TOKEN_RESPONSE,
    STS_RESPONSE,
    KEYS_RESPONSE,
    PROFILE,
    CLAIMS,
    EXTENSIONS,
    BROKER_NAME,
    SASL_RESPONSES,
    PARSER_COUNT,
};

static void read_response(enum parser parser, struct slice body, bool is_success)
{
    struct credential *credential = credential_new();
    struct http_result result = {.status = is_success ? 200 : 400};
    struct failure failure = {""};
    buffer_append(&result.body, body);
    bool ok = parser == TOKEN_RESPONSE ? oauth_take_response(&result, "x", credential, &failure)
              : parser == STS_RESPONSE ? aws_take_sts_response(&result, credential, &failure)
                                       : aws_take_json_response(body, credential, &failure);
    CHECK(ok ? credential->token.size > 0 || credential->aws.secret_access_key[0] != '\0'
             : failure.cause[0] != '\0');
    CHECK(!slice_contains(credential->token, '\1'));
    buffer_fini(&result.body);
    credential_release(credential);
}

static void read_profile(struct slice text, enum aws_file file)
{
    struct name_map properties = {0};
    struct failure failure;
    bool is_found = false;
    (void)!aws_profile_parse(text, file, "default", &properties, &is_found, &failure);
    CHECK(is_found || !name_map_has(&properties, "region"));
    name_map_clear(&properties);
}

static void read_claims(struct slice text)
{
    json_decref(jwt_claims(text));
    struct buffer token = {0};
    buffer_append_byte(&token, '.');
    base64url_encode(text, &token);
    json_t *claims = jwt_claims(buffer_slice(&token));
    json_t *direct = json_loadb((const char *)text.data, text.size, JSON_REJECT_DUPLICATES, NULL);
    CHECK(claims == NULL || json_equal(claims, direct));
    json_decref(direct);
    json_decref(claims);
    buffer_fini(&token);
}

/* Those that pass the check cannot add a field to the login. */
static void read_extensions(const char *text)
{
    const struct login_config config = {LOGIN_KIND_TOKEN_FILE, "OAUTHBEARER",
                                        .token_url = "file:/t", .extensions = text};
    struct failure failure;
    struct slice rest = slice_of(login_config_check(&config, &failure) ? text : "");
    struct buffer pair = {0};
    while (login_config_next_extension(&rest, &pair)) {
        CHECK(!slice_contains(buffer_slice(&pair), '\1'));
    }
    buffer_fini(&pair);
}

static void read_sasl_responses(struct slice responses, const char *mechanism)
{
    static const struct metric_family family = {"logins_total", METRIC_COUNTER, "", {NULL}};
    struct metrics *metrics = metrics_new();
    struct metric *counter = metrics_series(metrics, &family, NULL);
    const struct login_owner owner = {"setting", .accepted = counter, .refused = counter};
    const struct login_config config = {LOGIN_KIND_PASSWORD, mechanism, .username = "user",
                                        .password = "pencil"};
    struct provider *provider = provider_new(&config, &owner);
    struct sasl_session *session = sasl_session_new(provider, "broker");
    struct versions versions = {.above_newest[API_SASL_AUTHENTICATE] = 2};
    struct failure failure;
    CHECK(sasl_session_begin(session, &versions, &failure) == CREDENTIAL_READY);
    struct reader r = reader_of(responses, false);
    enum sasl_progress progress = SASL_SEND_NEXT;
    while (progress == SASL_SEND_NEXT) {
        progress = sasl_session_take(session, &r, &failure);
    }
    CHECK(progress == SASL_FAILED || strcmp(mechanism, "PLAIN") == 0); /* SCRAM needs a proof */
    sasl_session_free(session);
    provider_release(provider);
    metrics_free(metrics);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0) {
        return 0;
    }
    enum parser parser = (enum parser)(data[0] % PARSER_COUNT);
    bool is_first_form = data[0] / PARSER_COUNT % 2 == 0;
    struct slice input = {data + 1, size - 1};
    char *text = slice_to_string(input);
    if (parser == PROFILE) {
        read_profile(input, is_first_form ? AWS_FILE_CONFIG : AWS_FILE_CREDENTIALS);
    } else if (parser == CLAIMS) {
        read_claims(input);
    } else if (parser == EXTENSIONS) {
        read_extensions(text);
    } else if (parser == BROKER_NAME) {
        struct slice region = aws_region_of_broker(text);
        CHECK(region.data == NULL || aws_is_region(region));
    } else if (parser == SASL_RESPONSES) {
        read_sasl_responses(input, is_first_form ? "PLAIN" : "SCRAM-SHA-256");
    } else {
        read_response(parser, input, is_first_form);
    }
    free(text);
    return 0;
}
