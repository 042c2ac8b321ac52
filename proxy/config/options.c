/* The rows of the configuration that have no file of their own, and the table of all rows. */
#include "base/format.h"
#include "base/net/tls.h"
#include "base/topic_name.h"
#include "base/units.h"
#include "proxy/config/option.h"

#define SETTING(member) OPTION_FIELD(struct settings, member)
#define TLS(member) OPTION_FIELD(struct listener_tls_settings, member)
#define LIMIT(member) OPTION_FIELD(struct limit_settings, member)

enum {
    THREADS_MAX = 256,
    FRAME_BYTES_MIN = 1024,
    FRAME_BYTES_MAX = 1024 * 1024 * 1024,
    CONNECTIONS_MAX = 10 * 1000 * 1000,
    DELIVERY_TIMEOUT_MAX_MS = 7 * 24 * 60 * 60 * 1000,
    REQUESTS_IN_FLIGHT_MAX = 1000 * 1000,
    TIMEOUT_MAX_MS = 24 * 60 * 60 * 1000,
};

bool option_parse_address(const char *text, void *field, struct arena *arena,
                          struct failure *failure)
{
    (void)arena;
    return address_parse(field, text, false, failure);
}

bool option_parse_advertised(const char *text, void *field, struct arena *arena,
                             struct failure *failure)
{
    (void)arena;
    return address_parse(field, text, true, failure) &&
           (!address_is_wildcard(field) ||
            failure_set(failure, "clients cannot dial \"%s\"; give this machine's name", text));
}

static bool parse_port(struct property entry, void *item, struct failure *failure)
{
    int64_t node_id = 0;
    int64_t port = 0;
    if (!slice_to_int64(slice_of(entry.name), &node_id) || node_id < 0 || node_id > INT32_MAX) {
        return failure_set(failure, "the key is not a broker's node id");
    }
    if (!slice_to_int64(slice_of(entry.value), &port) || port < 1 || port > UINT16_MAX) {
        return failure_set(failure, "\"%s\" is not a port from 1 to 65535", entry.value);
    }
    struct port_setting *setting = item; /* member by member, so that its padding stays zero */
    setting->node_id = (int32_t)node_id;
    setting->port = (uint16_t)port;
    return true;
}

static const struct option location_rows[] = {
    {"listen", OPTION_CUSTOM, SETTING(listen), .parse = option_parse_address, .form = "HOST:PORT",
     .fallback = "127.0.0.1:17092", .needs_restart = true,
     .help = "Where clients bootstrap. Each broker gets this port + 1 + its node id mod 1000."},
    {"admin", OPTION_CUSTOM, SETTING(admin), .parse = option_parse_address, .form = "HOST:PORT",
     .needs_restart = true,
     .help = "The HTTP port for health, metrics and commands. Without it, 127.0.0.1 and the port "
             "below listen's."},
    {"state_dir", OPTION_TEXT, SETTING(state_dir), .form = "DIR", .needs_restart = true,
     .help = "Holds the ledger, the queues and admin.token. Without it, holdfast under "
             "$XDG_STATE_HOME or ~/.local/state."},
    {"admin_tls.certificate", OPTION_TEXT, SETTING(admin_tls.certificate), .form = "FILE",
     .needs_restart = true,
     .help = "The PEM chain that the admin port shows. Setting it makes the port HTTPS only. A "
             "reload reads it again."},
    {"admin_tls.key", OPTION_TEXT, SETTING(admin_tls.key), .form = "FILE",
     .help = "Its private key, unless that is in the same file."},
    {"admin_tls.ca", OPTION_TEXT, SETTING(admin_tls.ca), .form = "FILE",
     .help = "The authorities by which commands check that certificate, or `probe` for the "
             "system's. Without it, they take only admin_tls.certificate itself."},
};

static void check_location(void *target, struct option_scope *scope)
{
    struct settings *s = target;
    if (s->admin.port == 0 && !address_init(&s->admin, slice_of("127.0.0.1"), s->listen.port - 1)) {
        option_error(scope, "listen", "there is no port below this one for admin; set admin");
    }
    if (s->state_dir != NULL) {
        return;
    }
    const char *xdg = option_variable(scope, "XDG_STATE_HOME");
    const char *home = option_variable(scope, "HOME");
    if (xdg != NULL && xdg[0] == '/') {
        s->state_dir = arena_format(option_arena(scope), "%s/holdfast", xdg);
    } else if (home != NULL) {
        s->state_dir = arena_format(option_arena(scope), "%s/.local/state/holdfast", home);
    }
}

const struct option_table location_options = {location_rows, COUNT_OF(location_rows),
                                              check_location};

static const struct option address_rows[] = {
    {"", OPTION_GROUP, .table = &location_options},
    {"advertise", OPTION_CUSTOM, SETTING(advertise), .parse = option_parse_advertised,
     .form = "HOST[:PORT]", .needs_restart = true,
     .help = "What clients are told to dial in place of listen. Needed when that is a wildcard."},
    {"ports", OPTION_MAP, OPTION_ARRAY(struct settings, ports, port_count),
     .parse_entry = parse_port, .form = "NODE: PORT", .needs_restart = true,
     .help = "A port of your choice for each broker named here."},
};

static int compare_by_node(const void *a, const void *b)
{
    return ((const struct port_setting *)a)->node_id - ((const struct port_setting *)b)->node_id;
}

static void check_ports(struct settings *s, struct option_scope *scope)
{
    const struct port_setting **owners = mem_array(UINT16_MAX + 1, sizeof *owners);
    qsort(s->ports, s->port_count, sizeof *s->ports, compare_by_node);
    for (size_t i = 0; i < s->port_count; i++) {
        const struct port_setting *p = &s->ports[i];
        if (i > 0 && p->node_id == p[-1].node_id) {
            option_error(scope, "ports", "node %d is repeated", p->node_id);
        } else if (p->port == s->listen.port || p->port == s->admin.port) {
            option_error(scope, "ports", "node %d has port %u, which is the %s port", p->node_id,
                         p->port, p->port == s->listen.port ? "listen" : "admin");
        } else if (owners[p->port] != NULL) {
            option_error(scope, "ports", "nodes %d and %d both have port %u",
                         owners[p->port]->node_id, p->node_id, p->port);
        }
        owners[p->port] = p;
    }
    free(owners);
}

static void check_addresses(void *target, struct option_scope *scope)
{
    struct settings *s = target;
    if (s->state_dir == NULL) {
        option_error(scope, "state_dir", "this is required when HOME is not set");
    }
    if (s->admin.port == s->listen.port) {
        option_error(scope, "admin", "port %u is the listen port", s->admin.port);
    }
    if (!option_given(scope, "advertise")) {
        s->advertise = s->listen;
        if (address_is_wildcard(&s->listen)) {
            option_error(scope, "listen",
                         "a wildcard address needs --advertise HOST, the name that clients dial");
        }
    } else if (s->advertise.port == 0) {
        s->advertise.port = s->listen.port;
    }
    if (s->port_count > 0) {
        check_ports(s, scope);
    }
}

static const struct option_table address_table = {address_rows, COUNT_OF(address_rows),
                                                  check_addresses};

static bool parse_sni(const char *text, void *field, struct arena *arena, struct failure *failure)
{
    const char *mark = strstr(text, "{id}");
    if (mark == NULL) {
        return failure_set(failure, "\"%s\" needs {id} for the node id, as in b{id}.kafka.example",
                           text);
    }
    const char *longest =
        arena_format(arena, "%.*s%d%s", (int)(mark - text), text, INT32_MAX, mark + strlen("{id}"));
    struct address address;
    *(const char **)field = text;
    return (strchr(text, ':') == NULL && address_init(&address, slice_of(longest), 1)) ||
           failure_set(failure, "\"%s\" is not a host name with one {id} in it", text);
}

static const struct option tls_rows[] = {
    {"certificate", OPTION_TEXT, TLS(certificate), .form = "FILE",
     .help = "The PEM chain that clients are shown. Setting it turns TLS on."},
    {"key", OPTION_TEXT, TLS(key), .form = "FILE",
     .help = "Its private key, unless that is in the same file."},
    {"client_ca", OPTION_TEXT, TLS(client_ca), .form = "FILE",
     .help = "Asks clients for a certificate that one of these authorities signed."},
    {"client_auth", OPTION_CHOICE, TLS(client_auth),
     .choices = OPTION_WORDS("required", "optional"), .fallback = "required",
     .help = "Whether a client may then connect without a certificate."},
    {"min_version", OPTION_CHOICE, TLS(min_version), .choices = OPTION_WORDS("1.2", "1.3"),
     .fallback = "1.2", .help = "The oldest TLS that clients may use."},
    {"sni", OPTION_TEXT, TLS(sni), .parse = parse_sni, .form = "NAME", .needs_restart = true,
     .help = "Puts all brokers on the listen port, under names such as b{id}.kafka.example."},
};

static void check_tls(void *target, struct option_scope *scope)
{
    const struct listener_tls_settings *tls = target;
    struct failure failure;
    if (tls->certificate == NULL) {
        for (const char *const *name = OPTION_WORDS("key", "client_ca", "sni"); *name != NULL;
             name++) {
            option_require(scope, *name, false, "tls.certificate, without which TLS is off");
        }
    } else if (option_reads_files(scope)) {
        SSL_CTX *context = tls_listener_context(tls, &failure);
        if (context == NULL) {
            option_error(scope, "certificate", "%s", failure.cause);
        }
        SSL_CTX_free(context);
    }
    option_require(scope, "client_auth",
                   tls->client_auth != CLIENT_AUTH_REQUIRED || tls->client_ca != NULL,
                   "tls.client_ca to check clients against");
}

static const struct option_table tls_table = {tls_rows, COUNT_OF(tls_rows), check_tls};

static const struct option limit_rows[] = {
    {"frame", OPTION_SIZE, LIMIT(frame_bytes), .fallback = "100MiB", .min = FRAME_BYTES_MIN,
     .max = FRAME_BYTES_MAX, .help = "The largest request. A larger one closes its connection."},
    {"memory", OPTION_SIZE, LIMIT(memory_bytes), .fallback = "512MiB",
     .help = "The buffers of all connections together. At least twice limits.frame."},
    {"connections", OPTION_NUMBER, LIMIT(connections), .fallback = "50000", .min = 1,
     .max = CONNECTIONS_MAX, .help = "Client connections at once."},
    {"requests_in_flight", OPTION_NUMBER, LIMIT(requests_in_flight), .fallback = "1024", .min = 1,
     .max = REQUESTS_IN_FLIGHT_MAX,
     .help = "Unanswered requests on one connection, at which holdfast stops reading from it."},
    {"frame_timeout", OPTION_DURATION, LIMIT(frame_timeout_ms), .fallback = "60s", .min = 1,
     .max = TIMEOUT_MAX_MS, .help = "The time to finish a frame that has begun."},
    {"handshake_timeout", OPTION_DURATION, LIMIT(handshake_timeout_ms), .fallback = "10s", .min = 1,
     .max = TIMEOUT_MAX_MS, .help = "The time for a client's PROXY header and TLS handshake."},
    {"connect_timeout", OPTION_DURATION, LIMIT(connect_timeout_ms), .fallback = "10s", .min = 1,
     .max = TIMEOUT_MAX_MS, .help = "The time to reach a broker."},
    {"drain_timeout", OPTION_DURATION, LIMIT(drain_timeout_ms), .fallback = "30s",
     .max = TIMEOUT_MAX_MS,
     .help = "How long requests in flight may take after SIGTERM or an upgrade."},
    {"delivery_timeout", OPTION_DURATION, LIMIT(delivery_timeout_ms), .fallback = "15m", .min = 1,
     .max = DELIVERY_TIMEOUT_MAX_MS,
     .help = "How long a write with acks=0 is kept and tried again, before it is given up."},
};

static void check_limits(void *target, struct option_scope *scope)
{
    const struct limit_settings *limits = target;
    char memory[UNITS_TEXT_SIZE];
    char frame[UNITS_TEXT_SIZE];
    if (limits->memory_bytes < 2 * limits->frame_bytes) {
        option_error(scope, option_given(scope, "memory") ? "memory" : "frame",
                     "limits.memory (%s) must be at least twice limits.frame (%s)",
                     units_format_size(limits->memory_bytes, memory),
                     units_format_size(limits->frame_bytes, frame));
    }
}

static const struct option_table limit_table = {limit_rows, COUNT_OF(limit_rows), check_limits};

static bool parse_topic(const char *text, void *field, struct arena *arena, struct failure *failure)
{
    (void)arena;
    *(const char **)field = text;
    return topic_name_is_valid(slice_of(text)) ||
           failure_set(failure,
                       "must be a topic's name: up to 249 letters, digits, '.', '_' and '-'");
}

static const struct option rows[] = {
    {"", OPTION_GROUP, .table = &address_table},
    {"audit.topic", OPTION_TEXT, SETTING(audit_topic), .parse = parse_topic, .form = "TOPIC",
     .help = "A topic to which the audit log is copied, at least once."},
    {"admin_token_file", OPTION_TEXT, SETTING(admin_token_file), .form = "FILE",
     .needs_restart = true,
     .help = "Holds the admin token, for instances that share one. It is copied to admin.token. "
             "Without it, each makes its own."},
    {"threads", OPTION_NUMBER, SETTING(threads), .fallback = "1", .min = 1, .max = THREADS_MAX,
     .needs_restart = true, .help = "Event loops that relay."},
    {"proxy_protocol", OPTION_BOOL, SETTING(proxy_protocol), .fallback = "false",
     .help = "Every connection starts with a load balancer's PROXY header, v1 or v2."},
    {"log.level", OPTION_CHOICE, SETTING(log_level), .fallback = "info",
     .choices = OPTION_WORDS("debug", "info", "warn", "error"),
     .help = "The least severe lines that are written to standard error."},
    {"log.format", OPTION_CHOICE, SETTING(log_format), .fallback = "text",
     .choices = OPTION_WORDS("text", "json"),
     .help = "Each line is logfmt, or one JSON object with the same fields."},
    {"", OPTION_GROUP, .table = &upstream_options},
    {"tls", OPTION_GROUP, SETTING(tls), .table = &tls_table},
    {"store", OPTION_GROUP, SETTING(store), .table = &store_options},
    {"", OPTION_GROUP, SETTING(fleet), .table = &fleet_options},
    {"limits", OPTION_GROUP, SETTING(limits), .table = &limit_table},
    {"", OPTION_GROUP, SETTING(policy), .table = &policy_options},
    {"", OPTION_GROUP, SETTING(queues), .table = &queue_options},
    {"gate", OPTION_GROUP, SETTING(gate), .table = &gate_options},
    {"consumers", OPTION_GROUP, SETTING(consumers), .table = &consumer_options},
};

static void check_admin_tls(void *target, struct option_scope *scope)
{
    const struct admin_tls_settings *tls = &((struct settings *)target)->admin_tls;
    struct failure failure;
    option_require(scope, "admin_tls.key", tls->certificate != NULL,
                   "admin_tls.certificate, without which TLS is off");
    if (tls->certificate != NULL && option_reads_files(scope)) {
        SSL_CTX *context = tls_admin_context(tls, &failure);
        if (context == NULL) {
            option_error(scope, "admin_tls.certificate", "%s", failure.cause);
        }
        SSL_CTX_free(context);
    }
}

const struct option_table settings_options = {rows, COUNT_OF(rows), check_admin_tls};
