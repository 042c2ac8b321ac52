/* The rows of the `upstream:` section. */
#include <ctype.h>
#include <strings.h>

#include "base/file.h"
#include "base/net/issuer.h"
#include "base/net/tls.h"
#include "proxy/config/credentials/client_file.h"
#include "proxy/config/option.h"
#include "proxy/config/suggest.h"
#include "shadow/client/producer.h"
#include "shadow/client/security_config.h"
#include "shadow/login/kerberos.h"

#define UPSTREAM(member) OPTION_FIELD(struct settings, upstream.member)

enum {
    BOOTSTRAP_MAX = 1000,
    CA_FILE_BYTES_MAX = 4 * 1024 * 1024,
};

static bool parse_bootstrap(const char *text, void *field, struct arena *arena,
                            struct failure *failure)
{
    (void)arena;
    for (const char *const *scheme = OPTION_WORDS("PLAINTEXT://", "SASL_PLAINTEXT://");
         *scheme != NULL; scheme++) {
        text += strncasecmp(text, *scheme, strlen(*scheme)) == 0 ? strlen(*scheme) : 0;
    }
    if (strcasestr(text, "SSL://") != NULL) {
        return failure_set(failure, "leave the scheme out of \"%s\", and set upstream.tls.enabled",
                           text);
    }
    if (strpbrk(text, " ;\n") != NULL) {
        return failure_set(failure, "\"%s\" is not one address; put commas between several", text);
    }
    return address_parse(field, text, false, failure);
}

/* The rest of librdkafka's properties steer delivery, which is holdfast's to get right. */
static bool is_about_connecting(const char *name)
{
    for (const char *const *start = OPTION_WORDS("security.", "sasl.", "ssl.", "enable.ssl.",
                                                 "socket.", "client.", "broker.address.");
         *start != NULL; start++) {
        if (slice_starts_with(slice_of(name), slice_of(*start))) {
            return true;
        }
    }
    return false;
}

static void suggest_login_property(struct suggestion *suggestion)
{
    for (size_t i = 0; login_config_property(i) != NULL; i++) {
        suggest_consider(suggestion, login_config_property(i));
    }
}

static bool parse_credential(struct property entry, void *item, struct failure *failure)
{
    static const char *const usual[] = {
        "security.protocol", "ssl.ca.location",  "ssl.certificate.location",
        "ssl.key.location",  "ssl.key.password",
    };
    *(struct property *)item = entry;
    if (entry.value[0] == '\0') {
        return failure_set(failure, "the value is empty");
    }
    if (login_config_knows(entry.name)) {
        return true;
    }
    if (strcmp(entry.name, "sasl.jaas.config") == 0) {
        return failure_set(failure, "this is Java's; set sasl.username and sasl.password, or name "
                                    "Java's file as upstream.client_properties");
    }
    if (!is_about_connecting(entry.name)) {
        failure_set(failure, "this is not one of librdkafka's security, sasl or ssl properties");
    } else if (producer_check_property(&entry, failure)) {
        return true;
    }
    struct suggestion suggestion = {.typed = entry.name};
    suggest_login_property(&suggestion);
    for (size_t i = 0; i < COUNT_OF(usual); i++) {
        suggest_consider(&suggestion, usual[i]);
    }
    bool is_known = suggestion.best != NULL && strcmp(suggestion.best, entry.name) == 0;
    return failure_set(failure, "%s%s", failure->cause,
                       is_known ? "" : suggest_text(&suggestion, ""));
}

static bool parse_relay_credential(struct property entry, void *item, struct failure *failure)
{
    if (login_config_knows(entry.name)) {
        return parse_credential(entry, item, failure);
    }
    struct suggestion suggestion = {.typed = entry.name};
    suggest_login_property(&suggestion);
    return slice_starts_with(slice_of(entry.name), slice_of("sasl."))
               ? failure_set(failure, "holdfast's logins have no such property%s",
                             suggest_text(&suggestion, ""))
               : failure_set(failure, "only a SASL login belongs here; upstream.tls secures "
                                      "relayed connections");
}

static const struct option rows[] = {
    {"upstream.bootstrap", OPTION_VALUES,
     OPTION_ARRAY(struct settings, upstream.bootstrap, upstream.bootstrap_count),
     .parse = parse_bootstrap, .form = "HOST:PORT,...", .flag = "upstream", .required = true,
     .splits_items = true, .help = "Some of the cluster's brokers. Any but one may be down."},
    {"upstream.expect_cluster_id", OPTION_TEXT, UPSTREAM(expect_cluster_id), .form = "ID",
     .help = "With another id, holdfast stays unready, so that it cannot take an empty cluster for "
             "the real one."},
    {"upstream.credentials", OPTION_MAP,
     OPTION_ARRAY(struct settings, upstream.credentials, upstream.credential_count),
     .parse_entry = parse_credential, .form = "PROPERTY: VALUE", .is_secret = true,
     .help = "holdfast's own login, under librdkafka's property names. Never used for a client."},
    {"upstream.relay_credentials", OPTION_MAP,
     OPTION_ARRAY(struct settings, upstream.relay_credentials, upstream.relay_credential_count),
     .parse_entry = parse_relay_credential, .form = "PROPERTY: VALUE", .is_secret = true,
     .help = "A SASL login that holdfast makes for each client that makes none itself."},
    {"upstream.client_properties", OPTION_TEXT, UPSTREAM(client_properties), .form = "FILE",
     .flag = "client-properties",
     .help = "A Kafka client's properties, for what credentials and upstream.tls leave unset."},
    {"upstream.tls.enabled", OPTION_BOOL, UPSTREAM(tls.enabled),
     .help = "TLS to the brokers. Without it, on if ca, certificate or issuer is set."},
    {"upstream.tls.ca", OPTION_TEXT, UPSTREAM(tls.ca), .form = "FILE",
     .help = "The authorities that sign the brokers' certificates. Without it, the system's."},
    {"upstream.tls.certificate", OPTION_TEXT, UPSTREAM(tls.certificate), .form = "FILE",
     .help = "Shown to brokers on relayed connections, so all clients share its principal."},
    {"upstream.tls.key", OPTION_TEXT, UPSTREAM(tls.key), .form = "FILE",
     .help = "Its private key, unless that is in the same file."},
    {"upstream.tls.issuer.certificate", OPTION_TEXT, UPSTREAM(tls.issuer.certificate),
     .form = "FILE",
     .help = "A CA that the brokers trust. With it, they are shown each client's own subject."},
    {"upstream.tls.issuer.key", OPTION_TEXT, UPSTREAM(tls.issuer.key), .form = "FILE",
     .help = "Its private key, unless that is in the same file."},
    {"upstream.tls.issuer.reserved", OPTION_VALUES,
     OPTION_ARRAY(struct settings, upstream.tls.issuer.reserved,
                  upstream.tls.issuer.reserved_count),
     .parse = option_parse_principal, .keeps_commas = true, .form = "NAME,...",
     .help = "Subjects and common names that no client may have, such as the super users'."},
    {"upstream.tls.verify_hostname", OPTION_BOOL, UPSTREAM(tls.verify_hostname), .fallback = "true",
     .help = "A broker's certificate must hold the name that was dialled."},
    {"upstream.tls.min_version", OPTION_CHOICE, UPSTREAM(tls.min_version),
     .choices = OPTION_WORDS("1.2", "1.3"), .fallback = "1.2",
     .help = "The oldest TLS that brokers may use."},
};

static void check_bootstrap(const struct settings *s, struct option_scope *scope)
{
    if (s->upstream.bootstrap_count > BOOTSTRAP_MAX) {
        option_error(scope, "upstream.bootstrap", "there are more than the limit of %d addresses",
                     BOOTSTRAP_MAX);
    }
    for (size_t i = 0; i < s->upstream.bootstrap_count; i++) {
        char text[ADDRESS_TEXT_SIZE];
        if (address_equal(&s->upstream.bootstrap[i], &s->listen)) {
            option_error(scope, "upstream.bootstrap", "%s is holdfast's own listen address",
                         address_format(&s->listen, text));
        }
    }
}

static bool check_files(const struct upstream_tls_settings *tls, const char *source,
                        struct option_scope *scope)
{
    struct failure failure;
    SSL_CTX *context = tls_upstream_context(tls, &failure);
    if (context == NULL) {
        option_error(scope,
                     option_given(scope, "upstream.tls.ca") ? "upstream.tls.ca"
                     : tls->certificate != NULL             ? "upstream.tls.certificate"
                                                            : source,
                     "%s", failure.cause);
    }
    SSL_CTX_free(context);
    return context != NULL;
}

static void check_issuer(const struct upstream_tls_settings *tls, struct option_scope *scope)
{
    static const char name[] = "upstream.tls.issuer.certificate";
    if (tls->issuer.certificate == NULL) {
        option_require(scope, "upstream.tls.issuer.key", false, name);
        option_require(scope, "upstream.tls.issuer.reserved", false, name);
        return;
    }
    option_require(scope, name, option_given(scope, "tls.client_ca"),
                   "tls.client_ca, which says whose subjects it signs for");
    option_require(scope, name, tls->enabled, "TLS to the brokers, which is turned off");
    if (tls->certificate != NULL) {
        option_error(scope, name, "set either this or upstream.tls.certificate");
    }
    if (option_reads_files(scope)) {
        struct failure failure;
        struct issuer *issuer = issuer_new(&tls->issuer, &(struct metric){0}, &failure);
        if (issuer == NULL) {
            option_error(scope, name, "%s", failure.cause);
        }
        issuer_release(issuer);
    }
}

/* Brokers know a mechanism only in capitals. */
static void capitalise_mechanism(struct settings *s, struct property *credentials, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct property *credential = &credentials[i];
        if (slice_starts_with(slice_of(credential->name), slice_of("sasl.mechanism"))) {
            char *value = arena_string(&s->arena, slice_of(credential->value));
            for (char *c = value; *c != '\0'; c++) {
                *c = (char)toupper((unsigned char)*c);
            }
            credential->value = value;
        }
    }
}

/* A token's file is not among them, since another program may be about to write it. */
static bool check_login_files(const struct login_config *login, struct failure *failure)
{
    struct buffer authorities = {0};
    bool ok = login->https_ca_location == NULL ||
              file_read(login->https_ca_location, CA_FILE_BYTES_MAX, &authorities, failure);
    buffer_fini(&authorities);
    return ok && (login->kind != LOGIN_KIND_KERBEROS || kerberos_check_keytab(login, failure));
}

static void check_relay_credentials(struct settings *s, struct option_scope *scope)
{
    const char *name = "upstream.relay_credentials";
    if (s->upstream.relay_credential_count == 0) {
        return;
    }
    capitalise_mechanism(s, s->upstream.relay_credentials, s->upstream.relay_credential_count);
    struct login_config relay = security_config_relay_login(s);
    struct login_config own = security_config_of(s).login;
    struct failure failure;
    if (!login_config_check(&relay, &failure) ||
        (option_reads_files(scope) && !check_login_files(&relay, &failure))) {
        option_error(scope, name, "%s", failure.cause);
    } else if (login_config_is_same_identity(&relay, &own)) {
        option_error(scope, name,
                     "this is holdfast's own identity, whose rights no client may have; %s",
                     relay.kind == LOGIN_KIND_AWS ? "give one of the two a sasl.aws.role.arn"
                                                  : "give the clients another");
    }
    if (s->upstream.tls.issuer.certificate != NULL) {
        option_error(scope, name,
                     "set either this or upstream.tls.issuer, since a broker goes by the login");
    }
    if (s->listen.port != 0 && !address_is_loopback(&s->listen) && s->tls.client_ca == NULL) {
        option_error(
            scope, name,
            "listen is beyond loopback, so anyone could use this login; set tls.client_ca");
    }
}

static void check_upstream(void *target, struct option_scope *scope)
{
    struct settings *s = target;
    struct upstream_tls_settings *tls = &s->upstream.tls;
    check_bootstrap(s, scope);
    if (!option_given(scope, "upstream.tls.enabled")) {
        tls->enabled =
            tls->ca != NULL || tls->certificate != NULL || tls->issuer.certificate != NULL;
    }
    option_require(scope, "upstream.tls.key", tls->certificate != NULL, "upstream.tls.certificate");

    bool has_file = s->upstream.client_properties != NULL;
    if (has_file && !option_reads_files(scope)) {
        check_issuer(tls, scope);
        check_relay_credentials(s, scope);
        return; /* only a part of the login is known */
    }
    const char *source = has_file ? "upstream.client_properties" : "upstream.credentials";
    struct client_file_use use = {
        .keeps_enabled = option_given(scope, "upstream.tls.enabled"),
        .keeps_verify_hostname = option_given(scope, "upstream.tls.verify_hostname"),
        .keeps_min_version = option_given(scope, "upstream.tls.min_version"),
        .read = file_read,
    };
    struct failure failure;
    bool ok = !has_file || client_file_apply(s, &use, &failure);
    check_issuer(tls, scope);
    capitalise_mechanism(s, s->upstream.credentials, s->upstream.credential_count);
    check_relay_credentials(s, scope);
    struct login_config login = security_config_of(s).login;
    ok = ok && security_config_check(s, &failure) &&
         (!option_reads_files(scope) || check_login_files(&login, &failure));
    if (ok && tls->enabled && option_reads_files(scope) && check_files(tls, source, scope)) {
        SSL_CTX *own = security_config_tls_context(s, &failure);
        ok = own != NULL;
        SSL_CTX_free(own);
    }
    if (!ok) {
        option_error(scope, source, "%s", failure.cause);
    }
}

const struct option_table upstream_options = {rows, COUNT_OF(rows), check_upstream};
