/* holdfast doctor: tries what holdfast's own client does, and says what fails. */
#include <unistd.h>

#include "base/format.h"
#include "base/json.h"
#include "base/random.h"
#include "base/shell.h"
#include "base/wire/errors.h"
#include "proxy/cli/admin_client.h"
#include "proxy/cli/commands.h"
#include "proxy/cli/doctor_features.h"
#include "proxy/cli/doctor_issuer.h"
#include "proxy/cli/terminal.h"
#include "shadow/client/acls.h"
#include "shadow/client/producer.h"
#include "shadow/client/sasl_client.h"
#include "shadow/client/security_config.h"
#include "shadow/client/topic_facts.h"
#include "shadow/store/store.h"

enum {
    NAMES_SHOWN_MAX = 5
};

enum check_outcome {
    OUTCOME_OK,
    OUTCOME_WARNING,
    OUTCOME_FAILED,
};

/* One ACL that holdfast's own user needs. */
struct acl_hint {
    const char *purpose;
    uint32_t rights;
    enum acl_resource kind;
    const char *name; /* "*" for all; NULL for the cluster */
    bool is_prefix;
};

struct doctor {
    struct invocation *call;
    struct arena *arena;
    const struct settings *settings;
    struct context env;
    struct client *client;
    const char *principal;
    struct address broker; /* one that answered */
    json_t *checks;
    struct cluster_traits traits;
    json_t *features;
    json_t *commands;
    json_t *recovery_commands;
    bool is_for_recovery; /* the rights in hand are not needed until then */
    bool has_failed;
};

static bool check_flags(const struct invocation *call);
static bool check_bootstrap(struct doctor *d, struct metadata_response *first);
static void check_brokers(struct doctor *d, const struct metadata_response *cluster);
static bool check_address(struct doctor *d, const char *subject, const struct address *address,
                          enum check_outcome if_unreachable, const struct metadata_response *first,
                          struct metadata_response *response);
static void check_issuer(struct doctor *d);
static void check_relay_login(struct doctor *d);
static void check_guard(struct doctor *d);
static void check_reading(struct doctor *d);
static bool lacks_topic_ids(struct doctor *d, const struct cluster_snapshot *snapshot);
static bool predates_topic_ids(struct doctor *d);
static bool may_list_reassignments(const struct client *client, struct arena *arena);
static void check_producer(struct doctor *d);
static void check_queues(struct doctor *d);
static void check_recovery(struct doctor *d);
static void check_features(struct doctor *d, const struct metadata_response *cluster);
static void check_store(struct doctor *d);
static void check_acl(struct doctor *d, struct acl_hint hint);
static bool ask_rights(struct doctor *d, struct acl_hint hint, uint32_t *allowed,
                       struct call_ctx *ctx);
static void note_rights(struct doctor *d, struct acl_hint hint, uint32_t allowed);
static void note(struct doctor *d, enum check_outcome outcome, const char *subject,
                 const char *detail);
static struct call_ctx new_call_ctx(const struct doctor *d);
static void print_report(json_t *report);
static const char *principal_of(const struct doctor *d);

enum exit_code doctor_run(struct invocation *call)
{
    const struct settings *settings = check_flags(call) ? invocation_load_config(call) : NULL;
    if (settings == NULL) {
        return EXIT_USAGE;
    }
    struct doctor d = {
        .call = call,
        .arena = &call->arena,
        .settings = settings,
        .env = {.log = log_new(STDERR_FILENO),
                .metrics = metrics_new(),
                .settings = settings_source_new(settings)},
        .checks = json_array(),
        .features = json_array(),
        .commands = json_array(),
        .recovery_commands = json_array(),
    };
    log_set_level(d.env.log, settings->log_level);
    d.env.logins = logins_new(&d.env);
    d.principal = principal_of(&d);
    d.client = client_new(d.env.settings, d.env.logins, -1);

    struct metadata_response cluster = {0};
    if (check_bootstrap(&d, &cluster)) {
        check_brokers(&d, &cluster);
        check_issuer(&d);
        check_relay_login(&d);
        check_guard(&d);
        if (invocation_flag(call, "no-queues") == NULL) {
            check_producer(&d);
            check_queues(&d);
        }
        check_recovery(&d);
        check_features(&d, &cluster);
    }
    check_store(&d);
    json_t *report =
        json_pack("{s:b, s:o, s:o, s:o, s:o, s:o}", "ok", !d.has_failed, "principal",
                  json_text(slice_of(d.principal)), "checks", d.checks, "features", d.features,
                  "commands", d.commands, "recovery_commands", d.recovery_commands);

    client_free(d.client);
    logins_free(d.env.logins);
    settings_source_free(d.env.settings);
    metrics_free(d.env.metrics);
    log_free(d.env.log);
    return admin_client_judge(call, report, print_report, !d.has_failed);
}

static bool check_flags(const struct invocation *call)
{
    const char *topic = NULL;
    for (size_t i = 0; (topic = invocation_flag_at(call, "queue-topic", i)) != NULL; i++) {
        if (!topic_name_is_valid(slice_of(topic))) {
            invocation_error(call, "--queue-topic: \"%s\" is not a topic's name", topic);
            return false;
        }
        if (invocation_flag(call, "no-queues") != NULL) {
            invocation_error(call, "give --queue-topic or --no-queues, not both");
            return false;
        }
    }
    return true;
}

static bool check_bootstrap(struct doctor *d, struct metadata_response *first)
{
    const struct upstream_settings *upstream = &d->settings->upstream;
    bool is_in = false;
    for (size_t i = 0; i < upstream->bootstrap_count; i++) {
        struct metadata_response response;
        if (check_address(d, "bootstrap", &upstream->bootstrap[i], OUTCOME_WARNING,
                          is_in ? first : NULL, &response) &&
            !is_in) {
            is_in = true;
            *first = response;
            d->broker = upstream->bootstrap[i];
        }
    }
    struct failure failure = {"no bootstrap address let holdfast in, so the rest is not checked"};
    if (!is_in || !client_check_cluster(first, upstream->expect_cluster_id, &failure)) {
        note(d, OUTCOME_FAILED, "cluster", failure.cause);
        return false;
    }
    note(d, OUTCOME_OK, "cluster",
         arena_format(d->arena, "%.*s, as %s", SLICE_ARGS(first->cluster_id), d->principal));
    return true;
}

static void check_brokers(struct doctor *d, const struct metadata_response *cluster)
{
    for (size_t i = 0; i < cluster->broker_count; i++) {
        const struct broker_entry *broker = &cluster->brokers[i];
        const char *subject = arena_format(d->arena, "broker %d", broker->node_id);
        struct address address;
        struct metadata_response response;
        if (address_init(&address, broker->host, broker->port)) {
            check_address(d, subject, &address, OUTCOME_FAILED, cluster, &response);
        } else {
            note(d, OUTCOME_FAILED, subject, "what it advertises is not a host and a port");
        }
    }
}

/* Reaches one address and logs in. `first` is what another address answered, or NULL. */
static bool check_address(struct doctor *d, const char *subject, const struct address *address,
                          enum check_outcome if_unreachable, const struct metadata_response *first,
                          struct metadata_response *response)
{
    char text[ADDRESS_TEXT_SIZE];
    struct call_ctx ctx = new_call_ctx(d);
    if (!client_request_metadata(d->client, TO_BROKER(address), &(struct metadata_request){0},
                                 d->arena, response, &ctx)) {
        note(d, ctx.error_kind == ERROR_KIND_LOCKED_OUT ? OUTCOME_FAILED : if_unreachable, subject,
             ctx.failure.cause);
        return false;
    }
    address_format(address, text);
    if (first != NULL && !slice_equal(first->cluster_id, response->cluster_id)) {
        note(d, OUTCOME_FAILED, subject,
             arena_format(d->arena, "%s belongs to another cluster, %.*s", text,
                          SLICE_ARGS(response->cluster_id)));
        return false;
    }
    note(d, OUTCOME_OK, subject, text);
    return true;
}

static void check_issuer(struct doctor *d)
{
    const struct upstream_tls_settings *tls = &d->settings->upstream.tls;
    if (tls->issuer.certificate != NULL) {
        struct call_ctx ctx = new_call_ctx(d);
        bool ok = doctor_try_issuer(tls, &d->broker, &ctx);
        note(d, ok ? OUTCOME_OK : OUTCOME_FAILED, "issuer",
             ok ? "the broker accepts the certificates that it signs" : ctx.failure.cause);
    }
}

static void check_relay_login(struct doctor *d)
{
    struct provider *provider = logins_acquire(d->env.logins, LOGIN_ROLE_RELAY);
    if (provider == NULL) {
        return;
    }
    struct call_ctx ctx = new_call_ctx(d);
    struct broker_conn *conn = broker_conn_open(d->settings, &d->broker, &ctx);
    bool ok = conn != NULL && broker_conn_log_in(conn, provider, &d->broker, &ctx);
    note(d, ok ? OUTCOME_OK : OUTCOME_FAILED, "relay login",
         ok ? provider_config(provider)->mechanism : ctx.failure.cause);
    broker_conn_close(conn);
    provider_release(provider);
}

static void check_guard(struct doctor *d)
{
    check_reading(d);
    check_acl(d, (struct acl_hint){"guard", RIGHT(ACL_DESCRIBE) | RIGHT(ACL_DESCRIBE_CONFIGS),
                                   ACL_ON_TOPIC, .name = "*"});
}

/* Reads what the ledger reads, with the same requests. */
static void check_reading(struct doctor *d)
{
    struct cluster_snapshot snapshot;
    struct cluster_facts cluster;
    struct failure failure;
    if (!topic_facts_read_partitions(d->client, NULL, 0, d->arena, &snapshot, &failure) ||
        !topic_facts_read_configs(d->client, &snapshot, d->arena, &failure)) {
        note(d, OUTCOME_FAILED, "topics", failure.cause);
        return;
    }
    struct buffer names = {0};
    size_t unread = 0;
    for (size_t i = 0; i < snapshot.topic_count; i++) {
        if (snapshot.topics[i].presence == TOPIC_UNKNOWN &&
            snapshot.topics[i].facts.partition_count > 0 && unread++ < NAMES_SHOWN_MAX) {
            buffer_format(&names, "%s%s", unread > 1 ? ", " : ": ", snapshot.topics[i].facts.name);
        }
    }
    note(d, unread > 0 ? OUTCOME_WARNING : OUTCOME_OK, "topics",
         unread > 0
             ? arena_format(d->arena, "sees %zu, and cannot read the configuration of %zu%s%s",
                            snapshot.topic_count, unread, buffer_string(&names),
                            unread > NAMES_SHOWN_MAX ? ", ..." : "")
             : arena_format(d->arena, "sees %zu", snapshot.topic_count));
    buffer_fini(&names);
    d->traits.lacks_topic_ids = lacks_topic_ids(d, &snapshot);

    /* Brokers tell a user's rights on the cluster only to one who has a right that we do not need.
     */
    struct acl_hint hint = {"guard", RIGHT(ACL_DESCRIBE) | RIGHT(ACL_DESCRIBE_CONFIGS),
                            .kind = ACL_ON_CLUSTER};
    uint32_t allowed = may_list_reassignments(d->client, d->arena) ? RIGHT(ACL_DESCRIBE) : 0;
    if (topic_facts_read_brokers(d->client, &snapshot, d->arena, &cluster, &failure)) {
        allowed |= RIGHT(ACL_DESCRIBE_CONFIGS);
    } else {
        note(d, OUTCOME_FAILED, "brokers", failure.cause);
    }
    note_rights(d, hint, allowed);
}

static bool lacks_topic_ids(struct doctor *d, const struct cluster_snapshot *snapshot)
{
    bool has_topic = false;
    bool lacks_id = false;
    for (size_t i = 0; i < snapshot->topic_count; i++) {
        const struct topic_facts *topic = &snapshot->topics[i].facts;
        has_topic |= topic->partition_count > 0;
        lacks_id |= topic->partition_count > 0 && uuid_is_zero(topic->id);
    }
    return has_topic ? lacks_id : predates_topic_ids(d);
}

/* For a cluster that has no topic to show it. Only a broker with ZooKeeper goes by this setting,
 * and only there can it be so low. */
static bool predates_topic_ids(struct doctor *d)
{
    struct cluster_view cluster;
    struct failure failure;
    if (!client_describe_topics(d->client, NULL, 0, d->arena, &cluster, &failure) ||
        cluster.node_count == 0) {
        return false;
    }
    struct config_view broker = {slice_of(arena_format(d->arena, "%d", cluster.node_ids[0])),
                                 .error = NULL};
    bool is_read = client_describe_configs(d->client, &cluster.node_addresses[0], OWNER_BROKER,
                                           &broker, 1, d->arena, &failure);
    for (size_t i = 0; is_read && i < broker.value_count; i++) {
        if (slice_is(broker.values[i].key, "inter.broker.protocol.version")) {
            const char *version = arena_string(d->arena, broker.values[i].value);
            return version[0] != '\0' && strverscmp(version, "2.8") < 0;
        }
    }
    return false;
}

/* Any other failure, such as a cluster too old to list them, is not for want of a right. */
static bool may_list_reassignments(const struct client *client, struct arena *arena)
{
    struct reassignment *reassignments = NULL;
    size_t count = 0;
    struct failure failure;
    return client_list_reassignments(client, arena, &reassignments, &count, &failure) ||
           strstr(failure.cause, error_name(ERROR_CLUSTER_AUTHORIZATION_FAILED)) == NULL;
}

/* Dead letters are written with librdkafka. */
static void check_producer(struct doctor *d)
{
    struct failure failure;
    if (producer_check_connection(&d->env, (int)d->settings->limits.connect_timeout_ms, &failure)) {
        note(d, OUTCOME_OK, "queues",
             arena_format(d->arena, "librdkafka %s connects", producer_library_version()));
    } else {
        note(d, OUTCOME_FAILED, "queues", failure.cause);
    }
}

static void check_queues(struct doctor *d)
{
    const uint32_t dead_letters = RIGHT(ACL_READ) | RIGHT(ACL_WRITE) | RIGHT(ACL_CREATE);
    const char *topic = NULL;
    for (size_t i = 0; (topic = invocation_flag_at(d->call, "queue-topic", i)) != NULL; i++) {
        check_acl(d, (struct acl_hint){"queues", RIGHT(ACL_READ), ACL_ON_TOPIC, .name = topic});
        check_acl(d, (struct acl_hint){"queues", dead_letters, ACL_ON_TOPIC,
                                       .name = arena_format(d->arena, "%s.dlq", topic)});
    }
    if (invocation_flag(d->call, "queue-topic") == NULL) { /* an ACL cannot name a suffix */
        check_acl(d, (struct acl_hint){"queues", dead_letters, ACL_ON_TOPIC, .name = "*"});
    }
    const struct queue_settings *queues = &d->settings->queues;
    for (size_t i = 0; i <= queues->rule_count; i++) {
        const char *usual = queues->defaults.dead_letter_topic;
        const char *name = i < queues->rule_count ? queues->rules[i].dead_letter_topic : usual;
        if (name != NULL &&
            (i == queues->rule_count || usual == NULL || strcmp(name, usual) != 0)) {
            check_acl(d, (struct acl_hint){"queues", dead_letters, ACL_ON_TOPIC, .name = name});
        }
    }
    check_acl(d, (struct acl_hint){"queues", RIGHT(ACL_READ), ACL_ON_GROUP, "holdfast.", true});
    check_acl(d, (struct acl_hint){"queues", RIGHT(ACL_DESCRIBE), ACL_ON_GROUP, .name = "*"});
}

/* They are wide, so an operator may prefer to grant them on the day. */
static void check_recovery(struct doctor *d)
{
    d->is_for_recovery = true;
    check_acl(d, (struct acl_hint){"deleted topics",
                                   RIGHT(ACL_READ) | RIGHT(ACL_WRITE) | RIGHT(ACL_CREATE),
                                   ACL_ON_TOPIC, .name = DELETED_TOPICS_TOPIC});
    check_acl(d, (struct acl_hint){"restore", RIGHT(ACL_CREATE), ACL_ON_TOPIC, .name = "*"});
    check_acl(d, (struct acl_hint){"gate decide", RIGHT(ACL_READ), ACL_ON_TOPIC, .name = "*"});
    check_acl(d, (struct acl_hint){"gate decide", RIGHT(ACL_READ), ACL_ON_GROUP, .name = "*"});
}

static void check_features(struct doctor *d, const struct metadata_response *cluster)
{
    uint32_t allowed = 0;
    struct call_ctx ctx = new_call_ctx(d);
    d->traits.hides_groups =
        ask_rights(d, (struct acl_hint){.kind = ACL_ON_GROUP, .name = "*"}, &allowed, &ctx) &&
        (allowed & RIGHT(ACL_DESCRIBE)) == 0;
    json_decref(d->features);
    d->features = doctor_features(d->client, d->settings, cluster, d->traits);

    enum share_mode mode = d->settings->queues.share;
    bool wants_share = mode != SHARE_RELAY && invocation_flag(d->call, "no-queues") == NULL;
    for (size_t i = 0; wants_share && i < json_array_size(d->features); i++) {
        const json_t *feature = json_array_get(d->features, i);
        if (strcmp(field_text(feature, "name"), FEATURE_SHARE_CONSUMERS) == 0 &&
            !field_flag(feature, "available")) {
            note(d, mode == SHARE_SERVE ? OUTCOME_FAILED : OUTCOME_WARNING, "share groups",
                 field_text(feature, "cause"));
        }
    }
}

static void check_store(struct doctor *d)
{
    struct store_warnings warnings;
    struct failure failure;
    if (!store_examine(d->settings, &warnings, &failure)) {
        note(d, OUTCOME_FAILED, "store", failure.cause);
        return;
    }
    note(d, OUTCOME_OK, "store", store_is_shared(d->settings) ? "Redis" : "embedded");
    for (size_t i = 0; i < warnings.count; i++) {
        note(d, OUTCOME_WARNING, "store", warnings.items[i].cause);
    }
}

static bool ask_rights(struct doctor *d, struct acl_hint hint, uint32_t *allowed,
                       struct call_ctx *ctx)
{
    char unused[17];
    random_hex(unused, sizeof unused);
    const char *name = hint.name;
    if (hint.is_prefix || strcmp(name, "*") == 0) {
        name = arena_format(d->arena, "%s%s", hint.is_prefix ? name : "", unused);
    }
    return client_allowed_operations(d->client, hint.kind, name, allowed, ctx);
}

static void check_acl(struct doctor *d, struct acl_hint hint)
{
    uint32_t allowed = 0;
    struct call_ctx ctx = new_call_ctx(d);
    if (ask_rights(d, hint, &allowed, &ctx)) {
        note_rights(d, hint, allowed);
    } else {
        note(d, OUTCOME_FAILED, hint.purpose, ctx.failure.cause);
    }
}

static const char *const operation_names[] = {
    [ACL_READ] = "Read",
    [ACL_WRITE] = "Write",
    [ACL_CREATE] = "Create",
    [ACL_DESCRIBE] = "Describe",
    [ACL_DESCRIBE_CONFIGS] = "DescribeConfigs",
};

static const char *const kind_names[] = {
    [ACL_ON_TOPIC] = "topic",
    [ACL_ON_GROUP] = "group",
    [ACL_ON_CLUSTER] = "cluster",
};

/* Such as "Read and Write on topic orders". */
static void describe_acl(const struct acl_hint *hint, struct buffer *out)
{
    for (uint32_t left = hint->rights; left != 0; left &= left - 1) {
        bool is_last = (left & (left - 1)) == 0;
        const char *separator = left == hint->rights ? "" : is_last ? " and " : ", ";
        buffer_format(out, "%s%s", separator, operation_names[__builtin_ctz(left)]);
    }
    const char *kind = kind_names[hint->kind];
    if (hint->name == NULL) {
        buffer_format(out, " on the %s", kind);
    } else if (strcmp(hint->name, "*") == 0) {
        buffer_format(out, " on every %s", kind);
    } else {
        buffer_format(out, " on %s %s%s", kind, hint->name, hint->is_prefix ? "*" : "");
    }
}

static void write_acl_command(const struct doctor *d, const struct acl_hint *hint,
                              struct buffer *out)
{
    char text[ADDRESS_TEXT_SIZE];
    buffer_format(out, "kafka-acls.sh --bootstrap-server ");
    shell_quote(out, address_format(&d->broker, text));
    buffer_format(out, " --command-config admin.properties --add --allow-principal ");
    shell_quote(out, d->principal);
    for (uint32_t left = hint->rights; left != 0; left &= left - 1) {
        buffer_format(out, " --operation %s", operation_names[__builtin_ctz(left)]);
    }
    buffer_format(out, " --%s", kind_names[hint->kind]);
    if (hint->name != NULL) {
        buffer_append_byte(out, ' ');
        shell_quote(out, hint->name);
    }
    if (hint->is_prefix) {
        buffer_format(out, " --resource-pattern-type prefixed");
    }
}

/* Notes whether the rights are held, and adds the command for what is not. */
static void note_rights(struct doctor *d, struct acl_hint hint, uint32_t allowed)
{
    struct buffer text = {0};
    uint32_t missing = hint.rights & ~allowed;
    hint.rights = missing != 0 ? missing : hint.rights;
    buffer_format(&text, missing != 0 ? "lacks " : "has ");
    describe_acl(&hint, &text);
    enum check_outcome if_missing = d->is_for_recovery ? OUTCOME_WARNING : OUTCOME_FAILED;
    note(d, missing != 0 ? if_missing : OUTCOME_OK, hint.purpose, buffer_string(&text));
    buffer_fini(&text);
    if (missing != 0) {
        write_acl_command(d, &hint, &text);
        json_array_append_new(d->is_for_recovery ? d->recovery_commands : d->commands,
                              json_text(buffer_slice(&text)));
        buffer_fini(&text);
    }
}

static void note(struct doctor *d, enum check_outcome outcome, const char *subject,
                 const char *detail)
{
    static const char *const names[] = {"ok", "warning", "failed"};
    d->has_failed |= outcome == OUTCOME_FAILED;
    json_array_append_new(d->checks, json_pack("{s:s, s:o, s:o}", "outcome", names[outcome],
                                               "subject", json_text(slice_of(subject)), "detail",
                                               json_text(slice_of(detail))));
}

static struct call_ctx new_call_ctx(const struct doctor *d)
{
    return call_ctx_within(d->settings->limits.connect_timeout_ms, -1);
}

static bool print_commands(const json_t *commands, const char *heading)
{
    for (size_t i = 0; i < json_array_size(commands); i++) {
        if (i == 0) {
            terminal_blank_line();
            terminal_line("%s, with an administrator's login in admin.properties:", heading);
            terminal_blank_line();
        }
        terminal_line("%s", json_string_value(json_array_get(commands, i)));
    }
    return json_array_size(commands) > 0;
}

static void print_report(json_t *report)
{
    struct grid *grid = grid_new("\t\t");
    size_t index = 0;
    json_t *item = NULL;
    json_array_foreach(json_object_get(report, "checks"), index, item)
    {
        const char *outcome = field_text(item, "outcome");
        grid_cell(grid, "%s", strcmp(outcome, "failed") == 0 ? "FAILED" : outcome);
        grid_tone(grid, strcmp(outcome, "ok") == 0       ? TONE_GOOD
                        : strcmp(outcome, "failed") == 0 ? TONE_BAD
                                                         : TONE_WARNING);
        grid_cell(grid, "%s", field_text(item, "subject"));
        grid_cell(grid, "%s", field_text(item, "detail"));
    }
    grid_print(grid);
    doctor_features_print(json_object_get(report, "features"));

    bool lacks = print_commands(json_object_get(report, "commands"), "To grant what is missing");
    lacks |= print_commands(json_object_get(report, "recovery_commands"),
                            "To grant what only a recovery needs");
    if (!lacks) {
        return;
    }
    terminal_blank_line();
    terminal_line(
        "--queue-topic TOPIC and --no-queues ask for less. If the brokers know holdfast by");
    terminal_line("another name than %s, give it as --principal.", field_text(report, "principal"));
}

static const char *principal_of(const struct doctor *d)
{
    const char *given = invocation_flag(d->call, "principal");
    if (given != NULL) {
        bool has_type = slice_starts_with(slice_of(given), slice_of("User:"));
        return has_type ? given : arena_format(d->arena, "User:%s", given);
    }
    struct provider *provider = logins_acquire(d->env.logins, LOGIN_ROLE_OWN);
    struct call_ctx ctx = new_call_ctx(d);
    char *own = provider != NULL ? sasl_client_await_principal(provider, &ctx)
                                 : security_config_principal(d->settings);
    const char *principal = arena_format(d->arena, "User:%s", own != NULL ? own : "UNKNOWN");
    free(own);
    provider_release(provider);
    return principal;
}
