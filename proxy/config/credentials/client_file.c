#include "proxy/config/credentials/client_file.h"

#include <strings.h>

#include "proxy/config/credentials/jaas.h"
#include "proxy/config/credentials/key_store.h"
#include "proxy/config/credentials/properties.h"
#include "proxy/config/suggest.h"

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
    {"sasl.jaas.config", JAVA},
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
    return settings_credential(r->settings, credential) != NULL;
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

static bool take_jaas(struct client_file_reader *r)
{
    const char *name = "sasl.jaas.config";
    const char *line = value_of(r, name);
    bool has_user = is_set(r, "sasl.username");
    bool has_password = is_set(r, "sasl.password");
    struct jaas_login login;
    if (line == NULL || (has_user && has_password)) {
        return true;
    }
    if (!jaas_parse(line, &login, &r->scratch, r->failure)) {
        return check_literal(r, name, line) && blame(r, name);
    }
    give(r, "sasl.username", login.username);
    give(r, "sasl.password", login.password);
    return (has_user || check_literal(r, name, login.username)) &&
           (has_password || check_literal(r, name, login.password));
}

static bool take_login(struct client_file_reader *r)
{
    if (!is_set(r, "sasl.mechanism") && !is_set(r, "sasl.mechanisms")) {
        if (!check_literals(r, "sasl.mechanism")) {
            return false;
        }
        pass_on(r, "sasl.mechanism");
        give(r, "sasl.mechanism", value_of(r, "sasl.mechanisms"));
    }
    if (!take_jaas(r) || !check_literals(r, "sasl.username") ||
        !check_literals(r, "sasl.password")) {
        return false;
    }
    pass_on(r, "sasl.username");
    pass_on(r, "sasl.password");
    return is_set(r, "sasl.username") || is_set(r, "sasl.password") ||
           refuse(r, "security.protocol",
                  "holdfast itself logs in with PLAIN or SCRAM, and needs a user in "
                  "sasl.jaas.config or sasl.username");
}

/* Leaves `store` empty when the file is PEM, which can be used where it is. */
static bool open_store(struct client_file_reader *r, const char *name, const char *password_name,
                       struct key_store *store)
{
    const char *path = value_of(r, name);
    const char *password = value_of(r, password_name);
    struct buffer bytes = {0};
    bool ok = r->use->read(path, FILE_BYTES_MAX, &bytes, r->failure) &&
              (key_store_is_pem(buffer_slice(&bytes)) ||
               key_store_read(buffer_slice(&bytes), path, password != NULL ? password : "", store,
                              &r->scratch, r->failure));
    buffer_fini(&bytes);
    return ok || blame(r, name);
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
