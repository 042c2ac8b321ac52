#include "proxy/config/credentials/client_file.h"

#include <strings.h>

#include "base/format.h"
#include "proxy/config/credentials/jaas.h"
#include "proxy/config/credentials/key_store.h"
#include "proxy/config/credentials/properties.h"
#include "proxy/config/suggest.h"
#include "shadow/login/login_config.h"

#define PROVIDER_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"

enum {
    FILE_BYTES_MAX = 4 * 1024 * 1024,
    TYPO_DISTANCE_MAX = 2,
};

enum client_kind {
    BOTH,
    JAVA,
    LIBRDKAFKA,
};

static const struct {
    const char *name;
    enum client_kind client_kind;
} keys[] = {
    {"bootstrap.servers", BOTH},
    {"security.protocol", BOTH},
    {"sasl.mechanism", BOTH},
    {"ssl.endpoint.identification.algorithm", BOTH},
    {"ssl.keystore.location", BOTH},
    {"ssl.keystore.password", BOTH},
    {"ssl.key.password", BOTH},
    {"sasl.kerberos.service.name", BOTH},
    {"sasl.oauthbearer.token.endpoint.url", BOTH},
    {"sasl.oauthbearer.scope", BOTH},
    {"sasl.oauthbearer.client.credentials.client.id", BOTH},
    {"sasl.oauthbearer.client.credentials.client.secret", BOTH},
    {"sasl.jaas.config", JAVA},
    {"sasl.login.callback.handler.class", JAVA},
    {"sasl.oauthbearer.jwt.retriever.class", JAVA},
    {"sasl.oauthbearer.header.urlencode", JAVA},
    {"ssl.enabled.protocols", JAVA},
    {"ssl.keystore.type", JAVA},
    {"ssl.keystore.key", JAVA},
    {"ssl.keystore.certificate.chain", JAVA},
    {"ssl.truststore.type", JAVA},
    {"ssl.truststore.location", JAVA},
    {"ssl.truststore.password", JAVA},
    {"ssl.truststore.certificates", JAVA},
    {"config.providers", JAVA},
    {"sasl.mechanisms", LIBRDKAFKA},
    {"sasl.username", LIBRDKAFKA},
    {"sasl.password", LIBRDKAFKA},
    {"sasl.kerberos.principal", LIBRDKAFKA},
    {"sasl.kerberos.keytab", LIBRDKAFKA},
    {"sasl.oauthbearer.method", LIBRDKAFKA},
    {"sasl.oauthbearer.client.id", LIBRDKAFKA},
    {"sasl.oauthbearer.client.secret", LIBRDKAFKA},
    {"sasl.oauthbearer.extensions", LIBRDKAFKA},
    {"https.ca.location", LIBRDKAFKA},
    {"https.ca.pem", LIBRDKAFKA},
    {"ssl.ca.location", LIBRDKAFKA},
    {"ssl.ca.pem", LIBRDKAFKA},
    {"ssl.crl.location", LIBRDKAFKA},
    {"ssl.certificate.location", LIBRDKAFKA},
    {"ssl.certificate.pem", LIBRDKAFKA},
    {"ssl.key.location", LIBRDKAFKA},
    {"ssl.key.pem", LIBRDKAFKA},
    {"enable.ssl.certificate.verification", LIBRDKAFKA},
};

struct client_file_reader {
    struct settings *settings;
    const struct client_file_use *use;
    struct name_map entries;
    enum login_kind login_kind; /* once the mechanism is known */
    struct arena scratch;
    struct failure *failure;
};

/* NULL when the key is missing or its value is empty. */
static const char *value_of(const struct client_file_reader *r, const char *name)
{
    const struct name_entry *entry = name_map_find(&r->entries, slice_of(name));
    return entry != NULL && entry->text[0] != '\0' ? entry->text : NULL;
}

/* Puts a key's place before the cause that is in the failure. Returns false. */
static bool blame(const struct client_file_reader *r, const char *name)
{
    return failure_wrap(r->failure, "%s:%u: %s", r->settings->upstream.client_properties,
                        (uint32_t)name_map_find(&r->entries, slice_of(name))->number, name);
}

static bool refuse(const struct client_file_reader *r, const char *name, const char *cause)
{
    failure_set(r->failure, "%s", cause);
    return blame(r, name);
}

static bool is_set(const struct client_file_reader *r, const char *credential)
{
    const struct upstream_settings *upstream = &r->settings->upstream;
    for (size_t i = 0; i < upstream->credential_count; i++) {
        if (strcmp(login_config_usual_name(upstream->credentials[i].name),
                   login_config_usual_name(credential)) == 0) {
            return true;
        }
    }
    return false;
}

/* Refuses a ${PROVIDER:...} in `text`, which is the value of the key `name`, a part of it, or NULL.
 */
static bool check_literal(const struct client_file_reader *r, const char *name, const char *text)
{
    while (text != NULL && (text = strstr(text, "${")) != NULL) {
        text += strlen("${");
        int length = (int)strspn(text, PROVIDER_CHARACTERS);
        if (length > 0 && text[length] == ':' && strchr(text, '}') != NULL) {
            failure_set(r->failure,
                        "${%.*s:...} is for a config provider, which only Java runs; write the "
                        "value here, or set it under upstream in holdfast's configuration, where "
                        "${NAME} reads a variable and ${file:PATH} a file",
                        length, text);
            return blame(r, name);
        }
    }
    return true;
}

/* Checks the values of the keys with this prefix that `upstream.credentials` does not replace. */
static bool check_literals(const struct client_file_reader *r, const char *prefix)
{
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const char *name = keys[i].name;
        if (slice_starts_with(slice_of(name), slice_of(prefix)) && !is_set(r, name) &&
            !check_literal(r, name, value_of(r, name))) {
            return false;
        }
    }
    return true;
}

static const char *keep(const struct client_file_reader *r, const char *text)
{
    return arena_string(&r->settings->arena, slice_of(text));
}

/* Does nothing when `value` is NULL, or the credential is already set. */
static void give(const struct client_file_reader *r, const char *credential, const char *value)
{
    struct upstream_settings *upstream = &r->settings->upstream;
    if (value == NULL || is_set(r, credential)) {
        return;
    }
    struct property *all =
        arena_array(&r->settings->arena, upstream->credential_count + 1, sizeof *all);
    for (size_t i = 0; i < upstream->credential_count; i++) {
        all[i] = upstream->credentials[i];
    }
    all[upstream->credential_count++] = (struct property){credential, keep(r, value)};
    upstream->credentials = all;
}

static void pass_on(const struct client_file_reader *r, const char *name)
{
    give(r, name, value_of(r, name));
}

static bool has_key_of(const struct client_file_reader *r, enum client_kind client_kind)
{
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (keys[i].client_kind == client_kind && name_map_has(&r->entries, keys[i].name)) {
            return true;
        }
    }
    return false;
}

/* A backslash in a password means itself to librdkafka, so the keys must tell whose file it is. */
static bool parse(struct client_file_reader *r, struct slice text)
{
    const char *path = r->settings->upstream.client_properties;
    bool ok = properties_parse(text, DIALECT_LIBRDKAFKA, &r->scratch, &r->entries, r->failure);
    if (ok && (has_key_of(r, JAVA) || !has_key_of(r, LIBRDKAFKA))) {
        ok = properties_parse(text, DIALECT_JAVA, &r->scratch, &r->entries, r->failure);
    }
    if (!ok) {
        return failure_set(r->failure, "%s:%s", path, r->failure->cause);
    }
    return has_key_of(r, BOTH) || has_key_of(r, JAVA) || has_key_of(r, LIBRDKAFKA) ||
           failure_set(r->failure,
                       "%s has no key of a Kafka client's connection, such as security.protocol",
                       path);
}

/* Clients pass over a key that they do not know, but one that is nearly a key here is a typo. */
static bool check_spelling(const struct client_file_reader *r)
{
    bool ok = true;
    NAME_MAP_EACH (entry, &r->entries) {
        struct suggestion suggestion = {.typed = entry->name};
        long length = (long)strlen(entry->name);
        for (size_t i = 0; i < COUNT_OF(keys); i++) {
            if (labs(length - (long)strlen(keys[i].name)) <= TYPO_DISTANCE_MAX) {
                suggest_consider(&suggestion, keys[i].name);
            }
        }
        if (suggestion.best != NULL && suggestion.distance <= TYPO_DISTANCE_MAX &&
            strcmp(suggestion.best, entry->name) != 0 &&
            strcmp(suggestion.best, "bootstrap.servers") != 0) {
            failure_set(r->failure, "unknown key%s", suggest_text(&suggestion, ""));
            ok = blame(r, entry->name);
        }
    }
    return ok;
}

/* Leaves `store` empty when the file is PEM, which can be used where it is. */
static bool read_store(struct client_file_reader *r, const char *path, const char *password,
                       struct key_store *store)
{
    struct buffer bytes = {0};
    bool ok = r->use->read(path, FILE_BYTES_MAX, &bytes, r->failure) &&
              (key_store_is_pem(buffer_slice(&bytes)) ||
               key_store_read(buffer_slice(&bytes), path, password != NULL ? password : "", store,
                              &r->scratch, r->failure));
    buffer_fini(&bytes);
    return ok;
}

static bool open_store(struct client_file_reader *r, const char *name, const char *password_name,
                       struct key_store *store)
{
    return read_store(r, value_of(r, name), value_of(r, password_name), store) || blame(r, name);
}

/* Takes a value from the key `name`, unless the login has one already or has no use for it. */
static bool take_for_login(struct client_file_reader *r, const char *name, struct property property)
{
    if (is_set(r, property.name) || !login_config_uses(r->login_kind, property.name)) {
        return true;
    }
    give(r, login_config_usual_name(property.name), property.value);
    return check_literal(r, name, property.value);
}

static const char *trust_option(struct client_file_reader *r, const struct jaas_login *login,
                                const char *ending)
{
    const char *strimzi = arena_format(&r->scratch, "oauth.ssl.truststore.%s", ending);
    const char *value = jaas_option(login, strimzi + strlen("oauth."));
    return value != NULL ? value : jaas_option(login, strimzi);
}

/* The authorities of the token endpoint, which Java keeps apart from the brokers'. */
static bool take_endpoint_trust(struct client_file_reader *r, const struct jaas_login *login)
{
    const char *name = "sasl.jaas.config";
    const char *location = trust_option(r, login, "location");
    const char *password = trust_option(r, login, "password");
    const char *text = trust_option(r, login, "certificates");
    if (is_set(r, "https.ca.location") || is_set(r, "https.ca.pem")) {
        return true;
    }
    if (!check_literal(r, name, location) || !check_literal(r, name, password)) {
        return false;
    }
    struct key_store store = {.certificates = text != NULL && location == NULL
                                                  ? key_store_mend_pem(text, &r->scratch)
                                                  : NULL};
    if (location != NULL && !read_store(r, location, password, &store)) {
        return blame(r, name);
    }
    return take_for_login(r, name,
                          store.certificates != NULL
                              ? (struct property){"https.ca.pem", store.certificates}
                              : (struct property){"https.ca.location", location});
}

static bool take_jaas(struct client_file_reader *r, const struct jaas_login *login)
{
    const char *name = "sasl.jaas.config";
    struct property *properties = NULL;
    size_t count = 0;
    bool ok = jaas_translate(login, &r->scratch, &properties, &count, r->failure) || blame(r, name);
    while (ok && count-- > 0) { /* the last of a repeated option wins */
        ok = take_for_login(r, name, properties[count]);
    }
    return ok && (r->login_kind != LOGIN_KIND_OIDC || take_endpoint_trust(r, login));
}

static bool names_class(const struct client_file_reader *r, const char *name, const char *class)
{
    const char *value = value_of(r, name);
    const char *dot = value != NULL ? strrchr(value, '.') : NULL;
    return dot != NULL && strcmp(dot + 1, class) == 0;
}

/* Any other class gets its token in a way that only its own code knows. */
static bool check_token_classes(const struct client_file_reader *r)
{
    const char *handler = "sasl.login.callback.handler.class";
    const char *retriever = "sasl.oauthbearer.jwt.retriever.class";
    const char *cause =
        "only Java can run this class; holdfast gets a token by client "
        "credentials, or from a file that sasl.oauthbearer.token.endpoint.url names";
    if (value_of(r, handler) != NULL &&
        !names_class(r, handler, "OAuthBearerLoginCallbackHandler") &&
        !names_class(r, handler, "JaasClientOauthLoginCallbackHandler")) {
        return refuse(r, handler, cause);
    }
    return value_of(r, retriever) == NULL || names_class(r, retriever, "DefaultJwtRetriever") ||
           names_class(r, retriever, "ClientCredentialsJwtRetriever") ||
           names_class(r, retriever, "FileJwtRetriever") || refuse(r, retriever, cause);
}

static bool take_mechanism(struct client_file_reader *r, const struct jaas_login *login)
{
    if (!check_literals(r, "sasl.mechanism")) {
        return false;
    }
    if (names_class(r, "sasl.login.callback.handler.class", "IAMOAuthBearerLoginCallbackHandler")) {
        give(r, "sasl.mechanism", MECHANISM_AWS_MSK_IAM);
    }
    pass_on(r, "sasl.mechanism");
    give(r, "sasl.mechanism", value_of(r, "sasl.mechanisms"));
    if (login->module == JAAS_KERBEROS || value_of(r, "sasl.kerberos.keytab") != NULL) {
        give(r, "sasl.mechanism", "GSSAPI"); /* every client's default */
    }
    const struct upstream_settings *upstream = &r->settings->upstream;
    r->login_kind = login_config_of(upstream->credentials, upstream->credential_count).kind;
    return true;
}

static bool take_login(struct client_file_reader *r)
{
    const char *line = value_of(r, "sasl.jaas.config");
    struct jaas_login login = {0};
    if (line != NULL && !(is_set(r, "sasl.username") && is_set(r, "sasl.password")) &&
        !jaas_parse(line, &login, &r->scratch, r->failure)) {
        return check_literal(r, "sasl.jaas.config", line) && blame(r, "sasl.jaas.config");
    }
    bool ok = take_mechanism(r, &login);
    if (ok && r->login_kind == LOGIN_KIND_OIDC &&
        !is_set(r, "sasl.oauthbearer.token.endpoint.url")) {
        ok = check_token_classes(r);
    }
    /* As in Java, a password is the line's, and an OAuth client the keys'. */
    bool has_password = r->login_kind == LOGIN_KIND_PASSWORD;
    ok = ok && (!has_password || take_jaas(r, &login));
    const char *name = NULL;
    for (size_t i = 0; ok && (name = login_config_property(i)) != NULL; i++) {
        ok = take_for_login(r, name, (struct property){name, value_of(r, name)});
    }
    return ok && (has_password || take_jaas(r, &login)) &&
           (!has_password || is_set(r, "sasl.username") || is_set(r, "sasl.password") ||
            refuse(r, "security.protocol",
                   "PLAIN and SCRAM need a user in "
                   "sasl.jaas.config or sasl.username"));
}

/* A value that holds PEM text, under Java's name or librdkafka's; or NULL. */
static const char *pem_of(struct client_file_reader *r, const char *java_name,
                          const char *other_name)
{
    const char *text = value_of(r, value_of(r, java_name) != NULL ? java_name : other_name);
    return text != NULL ? key_store_mend_pem(text, &r->scratch) : NULL;
}

static bool take_trust(struct client_file_reader *r)
{
    struct upstream_tls_settings *tls = &r->settings->upstream.tls;
    const char *location = value_of(r, "ssl.truststore.location");
    struct key_store store = {0};
    if (!check_literals(r, "ssl.truststore.") || !check_literals(r, "ssl.ca.")) {
        return false;
    }
    if (location == NULL) {
        location = value_of(r, "ssl.ca.location");
        store.certificates = pem_of(r, "ssl.truststore.certificates", "ssl.ca.pem");
    } else if (!open_store(r, "ssl.truststore.location", "ssl.truststore.password", &store)) {
        return false;
    }
    if (store.certificates != NULL) {
        tls->ca_pem = keep(r, store.certificates);
        give(r, "ssl.ca.pem", is_set(r, "ssl.ca.location") ? NULL : store.certificates);
    } else if (location != NULL) {
        tls->ca = keep(r, location);
    }
    return true;
}

static bool take_certificate(struct client_file_reader *r)
{
    const char *location = value_of(r, "ssl.keystore.location");
    struct key_store store = {0};
    if (!check_literals(r, "ssl.key") || !check_literals(r, "ssl.certificate.")) {
        return false;
    }
    pass_on(r, "ssl.key.password");
    if (location == NULL) {
        pass_on(r, "ssl.certificate.location");
        pass_on(r, "ssl.key.location");
        store.certificates = pem_of(r, "ssl.keystore.certificate.chain", "ssl.certificate.pem");
        store.key = pem_of(r, "ssl.keystore.key", "ssl.key.pem");
    } else if (!open_store(r, "ssl.keystore.location", "ssl.keystore.password", &store)) {
        return false;
    } else if (store.certificates == NULL) {
        give(r, "ssl.certificate.location", location);
        give(r, "ssl.key.location", location);
    } else if (store.key == NULL) {
        return refuse(r, "ssl.keystore.location", "the store holds no private key");
    }
    give(r, "ssl.certificate.pem", store.certificates);
    give(r, "ssl.key.pem", store.key);
    return true;
}

static bool take_tls(struct client_file_reader *r)
{
    struct upstream_tls_settings *tls = &r->settings->upstream.tls;
    if (!check_literals(r, "enable.ssl.") || !check_literals(r, "ssl.crl.") ||
        (!r->use->keeps_verify_hostname && !check_literals(r, "ssl.endpoint.")) ||
        (!r->use->keeps_min_version && !check_literals(r, "ssl.enabled."))) {
        return false;
    }
    const char *verifies = value_of(r, "enable.ssl.certificate.verification");
    if (verifies != NULL && strchr("fF0", verifies[0]) != NULL && tls->ca == NULL) {
        return refuse(r, "enable.ssl.certificate.verification",
                      "holdfast always checks the brokers' certificates; give their authority as "
                      "upstream.tls.ca");
    }
    const struct name_entry *check =
        name_map_find(&r->entries, slice_of("ssl.endpoint.identification.algorithm"));
    if (check != NULL && !r->use->keeps_verify_hostname) {
        tls->verify_hostname = check->text[0] != '\0' && strcasecmp(check->text, "none") != 0;
    }
    const char *versions = value_of(r, "ssl.enabled.protocols");
    if (versions != NULL && strcmp(versions, "TLSv1.3") == 0 && !r->use->keeps_min_version) {
        tls->min_version = TLS_VERSION_1_3;
    }
    pass_on(r, "ssl.crl.location");
    bool has_certificate = is_set(r, "ssl.certificate.location") ||
                           is_set(r, "ssl.certificate.pem") || is_set(r, "ssl.keystore.location");
    return (tls->ca != NULL || take_trust(r)) && (has_certificate || take_certificate(r));
}

/* As in a client, the protocol says which of the other keys count. */
static bool take_all(struct client_file_reader *r)
{
    const char *protocol = value_of(r, "security.protocol");
    if (protocol == NULL) {
        static const char *const needs[] = {"sasl.jaas.config", "sasl.username", "ssl.ca.location",
                                            "ssl.truststore.location", "ssl.keystore.location"};
        for (size_t i = 0; i < COUNT_OF(needs); i++) {
            if (value_of(r, needs[i]) != NULL) {
                return refuse(r, needs[i], "no client uses this without security.protocol");
            }
        }
        return true;
    }
    if (!check_literal(r, "security.protocol", protocol)) {
        return false;
    }
    bool uses_sasl = strncasecmp(protocol, "SASL_", strlen("SASL_")) == 0;
    const char *transport = protocol + (uses_sasl ? strlen("SASL_") : 0);
    bool uses_tls = strcasecmp(transport, "SSL") == 0;
    if (!uses_tls && strcasecmp(transport, "PLAINTEXT") != 0) {
        return refuse(r, "security.protocol",
                      "this must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL, without quotes");
    }
    if (!r->use->keeps_enabled) {
        r->settings->upstream.tls.enabled |= uses_tls;
    }
    pass_on(r, "security.protocol");
    return (!uses_sasl || take_login(r)) && (!uses_tls || take_tls(r));
}

bool client_file_apply(struct settings *settings, const struct client_file_use *use,
                       struct failure *failure)
{
    struct client_file_reader r = {.settings = settings, .use = use, .failure = failure};
    struct buffer text = {0};
    bool ok = use->read(settings->upstream.client_properties, FILE_BYTES_MAX, &text, failure) &&
              parse(&r, buffer_slice(&text)) && check_spelling(&r) && take_all(&r);
    buffer_fini(&text);
    name_map_clear(&r.entries);
    arena_fini(&r.scratch);
    return ok;
}
