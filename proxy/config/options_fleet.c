/* The rows of `peer` and the `fleet:` section. */
#include "base/net/tls.h"
#include "proxy/config/option.h"

#define FLEET(member) OPTION_FIELD(struct fleet_settings, member)

enum {
    LEASE_MIN_MS = 1000,
    LEASE_MAX_MS = 10 * 60 * 1000,
    SECRET_BYTES_MIN = 16,
};

static const struct option rows[] = {
    {"peer", OPTION_CUSTOM, FLEET(peer), .parse = option_parse_address, .form = "HOST:PORT",
     .needs_restart = true,
     .help = "Where the other instances of a shared store pass the calls of this one's queues. "
             "Without it, a free port on 127.0.0.1."},
    {"fleet.advertise", OPTION_CUSTOM, FLEET(advertise), .parse = option_parse_advertised,
     .form = "HOST[:PORT]", .needs_restart = true,
     .help = "What they dial in place of peer. Needed when that is a wildcard."},
    {"fleet.own_queues", OPTION_BOOL, FLEET(owns_queues), .fallback = "true", .needs_restart = true,
     .help = "Whether this instance may own queues. If not, it opens no peer port."},
    {"fleet.lease", OPTION_DURATION, FLEET(lease_ms), .fallback = "5s", .min = LEASE_MIN_MS,
     .max = LEASE_MAX_MS, .needs_restart = true,
     .help = "How long an owner may be silent before the others take its queues."},
    {"fleet.secret", OPTION_TEXT, FLEET(secret), .is_secret = true,
     .help = "At least 16 bytes that all instances share, by which they know each other."},
    {"fleet.other_secret", OPTION_TEXT, FLEET(other_secret), .is_secret = true,
     .help = "A second one that the peer port accepts, while the secret is being changed."},
    {"fleet.tls.certificate", OPTION_TEXT, FLEET(tls_certificate), .form = "FILE",
     .help = "In place of a secret: the PEM chain that this instance shows to the others."},
    {"fleet.tls.key", OPTION_TEXT, FLEET(tls_key), .form = "FILE",
     .help = "Its private key, unless that is in the same file."},
    {"fleet.tls.ca", OPTION_TEXT, FLEET(tls_ca), .form = "FILE",
     .help = "The authorities that sign the instances' certificates."},
};

static void check_secret(struct option_scope *scope, const char *name, const char *secret)
{
    if (secret != NULL && strlen(secret) < SECRET_BYTES_MIN) {
        option_error(scope, name,
                     "this needs at least %d bytes, such as `openssl rand -hex 32` gives",
                     SECRET_BYTES_MIN);
    }
}

static void check_trust(const struct fleet_settings *s, struct option_scope *scope)
{
    struct failure failure;
    check_secret(scope, "fleet.secret", s->secret);
    check_secret(scope, "fleet.other_secret", s->other_secret);
    option_require(scope, "fleet.other_secret", s->secret != NULL, "fleet.secret");
    if (s->tls_certificate == NULL) {
        option_require(scope, s->tls_ca != NULL ? "fleet.tls.ca" : "fleet.tls.key", false,
                       "fleet.tls.certificate");
    } else if (s->secret != NULL) {
        option_error(scope, "fleet.tls.certificate", "set either this or fleet.secret");
    } else if (s->tls_ca == NULL) {
        option_error(scope, "fleet.tls.certificate",
                     "this needs fleet.tls.ca to check the other instances against");
    } else if (option_reads_files(scope)) {
        const struct listener_tls_settings files = {.certificate = s->tls_certificate,
                                                    .key = s->tls_key,
                                                    .client_ca = s->tls_ca,
                                                    .client_auth = CLIENT_AUTH_REQUIRED,
                                                    .min_version = TLS_VERSION_1_3};
        SSL_CTX *context = tls_listener_context(&files, &failure);
        if (context == NULL) {
            option_error(scope, "fleet.tls.certificate", "%s", failure.cause);
        }
        SSL_CTX_free(context);
    }
}

static void check_fleet(void *target, struct option_scope *scope)
{
    const struct fleet_settings *s = target;
    check_trust(s, scope);
    if (!option_given(scope, "peer")) {
        option_require(scope, "fleet.advertise", false, "peer, the address to listen on");
        return;
    }
    if (!address_is_loopback(&s->peer) && s->secret == NULL && s->tls_certificate == NULL) {
        option_error(scope, "peer",
                     "beyond loopback this needs fleet.secret or fleet.tls.certificate");
    }
    if (address_is_wildcard(&s->peer) && !option_given(scope, "fleet.advertise")) {
        option_error(scope, "peer",
                     "a wildcard address needs --fleet-advertise HOST, the name that the other "
                     "instances dial");
    }
}

const struct option_table fleet_options = {rows, COUNT_OF(rows), check_fleet};
