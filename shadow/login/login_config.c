#include "shadow/login/login_config.h"

#include <ctype.h>
#include <strings.h>

#include "base/net/http_client.h"
#include "shadow/login/aws_signer.h"

#define MECHANISMS "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER, AWS_MSK_IAM or GSSAPI"
#define MEMBER(name) offsetof(struct login_config, name)

enum {
    OF_PASSWORD = 1 << LOGIN_KIND_PASSWORD,
    OF_OIDC = 1 << LOGIN_KIND_OIDC,
    OF_TOKEN = OF_OIDC | 1 << LOGIN_KIND_TOKEN_FILE,
    OF_AWS = 1 << LOGIN_KIND_AWS,
    OF_KERBEROS = 1 << LOGIN_KIND_KERBEROS,
    OF_ANY = 1 << LOGIN_KIND_NONE | OF_PASSWORD | OF_TOKEN | OF_AWS | OF_KERBEROS,
};

/* Two names for one member are neighbours, and the first wins. */
static const struct login_property {
    const char *name;
    size_t offset;
    unsigned kinds;
    bool is_required;
    bool is_identity;
} table[] = {
    {"sasl.mechanism", MEMBER(mechanism), .kinds = OF_ANY},
    {"sasl.mechanisms", MEMBER(mechanism), .kinds = OF_ANY},
    {"sasl.username", MEMBER(username), OF_PASSWORD, .is_required = true, .is_identity = true},
    {"sasl.password", MEMBER(password), OF_PASSWORD, .is_required = true},
    {"sasl.oauthbearer.method", MEMBER(method), .kinds = OF_TOKEN},
    {"sasl.oauthbearer.token.endpoint.url", MEMBER(token_url), OF_TOKEN, .is_required = true,
     .is_identity = true},
    {"sasl.oauthbearer.client.id", MEMBER(client_id), OF_OIDC, .is_required = true,
     .is_identity = true},
    {"sasl.oauthbearer.client.credentials.client.id", MEMBER(client_id), .kinds = OF_OIDC},
    {"sasl.oauthbearer.client.secret", MEMBER(client_secret), OF_OIDC, .is_required = true},
    {"sasl.oauthbearer.client.credentials.client.secret", MEMBER(client_secret), .kinds = OF_OIDC},
    {"sasl.oauthbearer.scope", MEMBER(scope), .kinds = OF_OIDC},
    {"sasl.oauthbearer.extensions", MEMBER(extensions), OF_TOKEN, .is_identity = true},
    {"sasl.oauthbearer.header.urlencode", MEMBER(urlencode), .kinds = OF_OIDC},
    {"https.ca.location", MEMBER(https_ca_location), .kinds = OF_OIDC},
    {"https.ca.pem", MEMBER(https_ca_pem), .kinds = OF_OIDC},
    {"sasl.aws.region", MEMBER(aws_region), .kinds = OF_AWS},
    {"sasl.aws.profile", MEMBER(aws_profile), OF_AWS, .is_identity = true},
    {"sasl.aws.role.arn", MEMBER(aws_role_arn), OF_AWS, .is_identity = true},
    {"sasl.aws.role.session.name", MEMBER(aws_session_name), .kinds = OF_AWS},
    {"sasl.aws.role.external.id", MEMBER(aws_external_id), .kinds = OF_AWS},
    {"sasl.aws.sts.region", MEMBER(aws_sts_region), .kinds = OF_AWS},
    {"sasl.kerberos.service.name", MEMBER(kerberos_service), .kinds = OF_KERBEROS},
    {"sasl.kerberos.principal", MEMBER(kerberos_principal), OF_KERBEROS, .is_required = true,
     .is_identity = true},
    {"sasl.kerberos.keytab", MEMBER(kerberos_keytab), OF_KERBEROS, .is_required = true},
};

static const char **member_of(const struct login_config *config, const struct login_property *row)
{
    return (const char **)(void *)((char *)config + row->offset);
}

static bool is_of(const struct login_property *row, enum login_kind kind)
{
    return (row->kinds & 1U << kind) != 0;
}

static const struct login_property *find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        if (strcmp(table[i].name, name) == 0) {
            return &table[i];
        }
    }
    return NULL;
}

const char *login_config_token_path(const char *url)
{
    if (url == NULL || strncasecmp(url, "file:", strlen("file:")) != 0) {
        return NULL;
    }
    const char *path = url + strlen("file:");
    return path + (strncmp(path, "///", 3) == 0 ? 2 : 0);
}

static enum login_kind kind_of(const struct login_config *config)
{
    static const struct {
        const char *mechanism;
        enum login_kind kind;
    } kinds[] = {
        {"PLAIN", LOGIN_KIND_PASSWORD},          {"SCRAM-SHA-256", LOGIN_KIND_PASSWORD},
        {"SCRAM-SHA-512", LOGIN_KIND_PASSWORD},  {"OAUTHBEARER", LOGIN_KIND_OIDC},
        {MECHANISM_AWS_MSK_IAM, LOGIN_KIND_AWS}, {"GSSAPI", LOGIN_KIND_KERBEROS},
    };
    enum login_kind kind = LOGIN_KIND_NONE;
    for (size_t i = 0; config->mechanism != NULL && i < COUNT_OF(kinds); i++) {
        kind = strcasecmp(config->mechanism, kinds[i].mechanism) == 0 ? kinds[i].kind : kind;
    }
    return kind == LOGIN_KIND_OIDC && login_config_token_path(config->token_url) != NULL
               ? LOGIN_KIND_TOKEN_FILE
               : kind;
}

struct login_config login_config_of(const struct property *properties, size_t count)
{
    struct login_config config = {0};
    for (size_t row = COUNT_OF(table); row-- > 0;) {
        for (size_t i = 0; i < count; i++) {
            if (strcmp(properties[i].name, table[row].name) == 0) {
                *member_of(&config, &table[row]) = properties[i].value;
            }
        }
    }
    config.kind = kind_of(&config);
    for (size_t row = 0; row < COUNT_OF(table); row++) {
        if (!is_of(&table[row], config.kind)) {
            *member_of(&config, &table[row]) = NULL;
        }
    }
    return config;
}

bool login_config_next_extension(struct slice *rest, struct buffer *pair)
{
    pair->size = 0;
    while (rest->size > 0 && (rest->data[0] == ',' || rest->data[0] == ' ')) {
        *rest = slice_skip(*rest, 1);
    }
    while (rest->size > 0 && rest->data[0] != ',') {
        *rest = slice_skip(*rest, rest->data[0] == '\\' && rest->size > 1);
        buffer_append_byte(pair, rest->data[0]);
        *rest = slice_skip(*rest, 1);
    }
    pair->size = slice_trim(buffer_slice(pair)).size;
    return pair->size > 0;
}

/* As RFC 7628 has it. */
static bool is_extension(struct slice value)
{
    struct slice key = slice_split(&value, '=');
    bool ok = key.size > 0 && value.size > 0 && !slice_is(key, "auth");
    for (size_t i = 0; ok && i < key.size; i++) {
        ok = isalpha(key.data[i]);
    }
    for (size_t i = 0; ok && i < value.size; i++) {
        ok = isprint(value.data[i]);
    }
    return ok;
}

static bool is_unset_or(const char *value, const char *one, const char *other)
{
    return value == NULL || strcasecmp(value, one) == 0 || strcasecmp(value, other) == 0;
}

static bool check_token(const struct login_config *config, struct failure *failure)
{
    struct slice rest = slice_of(config->extensions);
    struct buffer pair = {0};
    bool ok = true;
    while (ok && login_config_next_extension(&rest, &pair)) {
        ok = is_extension(buffer_slice(&pair));
    }
    buffer_fini(&pair);
    if (!ok) {
        return failure_set(failure, "sasl.oauthbearer.extensions must be KEY=VALUE,KEY=VALUE, in "
                                    "ASCII; a key has only letters, and is not \"auth\"");
    }
    if (!is_unset_or(config->method, "oidc", "default")) {
        return failure_set(failure, "sasl.oauthbearer.method must be oidc");
    }
    if (!is_unset_or(config->urlencode, "true", "false")) {
        return failure_set(failure, "sasl.oauthbearer.header.urlencode must be true or false");
    }
    if (config->https_ca_location != NULL && config->https_ca_pem != NULL) {
        return failure_set(failure, "set either https.ca.location or https.ca.pem");
    }
    struct http_url url;
    const char *path = login_config_token_path(config->token_url);
    return (path != NULL ? path[0] != '\0' && strncmp(path, "//", 2) != 0
                         : http_url_parse(config->token_url, &url)) ||
           failure_set(failure, "sasl.oauthbearer.token.endpoint.url must start with https://, "
                                "http:// or file:///");
}

static bool check_aws(const struct login_config *config, struct failure *failure)
{
    if ((config->aws_region != NULL && !aws_is_region(slice_of(config->aws_region))) ||
        (config->aws_sts_region != NULL && !aws_is_region(slice_of(config->aws_sts_region)))) {
        return failure_set(failure, "sasl.aws.region and sasl.aws.sts.region take a region's "
                                    "name, such as eu-west-1");
    }
    return config->aws_role_arn != NULL ||
           (config->aws_session_name == NULL && config->aws_external_id == NULL) ||
           failure_set(failure, "sasl.aws.role.arn is missing, and a role's session name and "
                                "external id need it");
}

bool login_config_check(const struct login_config *config, struct failure *failure)
{
    if (config->mechanism == NULL || config->mechanism[0] == '\0') {
        return failure_set(failure, "sasl.mechanism is missing; set it to " MECHANISMS);
    }
    if (config->kind == LOGIN_KIND_NONE) {
        return failure_set(failure,
                           "holdfast itself cannot log in with %s, though its clients can; "
                           "give it " MECHANISMS,
                           config->mechanism);
    }
    for (const struct login_property *row = table; row < table + COUNT_OF(table); row++) {
        if (row->is_required && is_of(row, config->kind) && *member_of(config, row) == NULL) {
            return failure_set(failure, "%s is missing, and %s needs it", row->name,
                               config->mechanism);
        }
    }
    return config->token_url != NULL ? check_token(config, failure) : check_aws(config, failure);
}

const char *login_config_property(size_t index)
{
    return index < COUNT_OF(table) ? table[index].name : NULL;
}

bool login_config_knows(const char *name)
{
    return find(name) != NULL;
}

const char *login_config_usual_name(const char *name)
{
    const struct login_property *row = find(name);
    while (row != NULL && row > table && row[-1].offset == row->offset) {
        row--;
    }
    return row != NULL ? row->name : name;
}

bool login_config_uses(enum login_kind kind, const char *name)
{
    const struct login_property *row = find(name);
    return row != NULL && is_of(row, kind);
}

struct login_config login_config_copy(const struct login_config *config, struct arena *arena)
{
    struct login_config copy = *config;
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        const char *value = *member_of(config, &table[i]);
        *member_of(&copy, &table[i]) = value != NULL ? arena_string(arena, slice_of(value)) : NULL;
    }
    return copy;
}

static bool agree(const struct login_config *a, const struct login_config *b, bool on_identity)
{
    bool ok = a->kind == b->kind;
    for (const struct login_property *row = table; ok && row < table + COUNT_OF(table); row++) {
        ok = (on_identity && !row->is_identity) ||
             slice_equal(slice_of(*member_of(a, row)), slice_of(*member_of(b, row)));
    }
    return ok;
}

bool login_config_equal(const struct login_config *a, const struct login_config *b)
{
    return agree(a, b, false);
}

bool login_config_is_same_identity(const struct login_config *a, const struct login_config *b)
{
    return agree(a, b, true);
}
