/*
 * Copies the stored audit log to `audit.topic`, at least once. The instance that watches the
 * cluster does it.
 *
 * A record's key is its line's `seq`. The store has how far the copy has got, under the topic's
 * name and id, so a topic that is replaced gets all that the log still has. A line whose count has
 * grown is written again, once a minute.
 */
#include "base/clock.h"
#include "base/format.h"
#include "base/json.h"
#include "shadow/client/compacted_topic.h"
#include "shadow/ledger/command_handlers.h"

#define NAMESPACE slice_of("audit-topic")
#define KEY slice_of("position")

enum {
    TICK_MS = 1000,
    RETRY_MS = 5000,
    REPEATS_MS = 60 * 1000,
    COUNTS_LAG_MS = 15 * 1000, /* instances save their counts only every 10 s */
    LINES_PER_WRITE = 2000,
};

static const struct metric_family failing_family = {
    "holdfast_audit_topic_failing", METRIC_GAUGE,
    .help = "1 while the audit log cannot be copied to audit.topic."};

struct audit_topic {
    struct ledger *ledger;
    struct metric *failing;
    struct compacted_topic topic;
    const struct settings *settings; /* that the producer was opened with */
    struct store *store;             /* or NULL */
    int64_t copied_seq;
    uint64_t look_ms; /* when to look although nothing is new */
};

struct audit_position {
    struct store_version version;
    json_t *json; /* {"topic", "seq", "repeats_ms"} */
};

static bool take_position(void *position, struct slice key, struct slice value)
{
    if (slice_equal(key, KEY)) {
        ((struct audit_position *)position)->json = field_decode(value);
    }
    return false;
}

/* Finds or creates the topic, and returns its name and id as one text. */
static const char *identify(struct audit_topic *a, struct arena *arena, struct failure *failure)
{
    struct cluster_view view;
    if (!client_describe_topics(a->ledger->client, &a->topic.name, 1, arena, &view, failure)) {
        return NULL;
    }
    char id[UUID_TEXT_SIZE];
    if (view.topics[0].presence == TOPIC_PRESENT) {
        return arena_format(arena, "%s %s", a->topic.name, uuid_format(view.topics[0].id, id));
    }
    if (view.topics[0].presence != TOPIC_ABSENT) {
        failure_set(failure, "holdfast's own user needs Write on it");
    } else if (compacted_topic_create(&a->topic, view.node_count, failure)) {
        failure->cause[0] = '\0'; /* the brokers will know it at the next tick */
    }
    return NULL;
}

/* Writes the lines after `*seq`, and moves that on. */
static bool copy_lines(struct audit_topic *a, int64_t *seq, int64_t repeated_since_ms,
                       struct failure *failure)
{
    bool ok = true;
    for (bool has_more = true; ok && has_more && a->ledger->is_running;) {
        json_t *found = audit_search_after(a->ledger, *seq, repeated_since_ms, LINES_PER_WRITE);
        const json_t *lines = json_object_get(found, "lines");
        size_t count = json_array_size(lines);
        struct arena arena = {0};
        struct key_value *records = arena_array(&arena, count, sizeof *records);
        for (size_t i = 0; i < count; i++) {
            const json_t *line = json_array_get(lines, i);
            char *text = field_encode(line);
            records[i] = (struct key_value){
                slice_of(arena_format(&arena, "%lld", (long long)field_number(line, "seq"))),
                arena_slice(&arena, slice_of(text))};
            free(text);
        }
        ok = count == 0 || compacted_topic_write(&a->topic, records, count, failure);
        *seq = ok ? field_number(found, "seq") : *seq;
        has_more = field_flag(found, "more");
        arena_fini(&arena);
        json_decref(found);
    }
    return ok;
}

static bool copy_from(struct audit_topic *a, struct audit_position *at, const char *topic,
                      struct failure *failure)
{
    bool is_same = strcmp(field_text(at->json, "topic"), topic) == 0;
    int64_t now_ms = clock_unix_ms();
    int64_t seq = is_same ? field_number(at->json, "seq") : 0;
    int64_t repeats_ms = is_same ? field_stamp(at->json, "repeats_ms") : now_ms;
    bool ok = copy_lines(a, &seq, 0, failure);
    if (ok && llabs(now_ms - repeats_ms) >= REPEATS_MS) {
        ok = copy_lines(a, &(int64_t){0}, repeats_ms - COUNTS_LAG_MS, failure);
        repeats_ms = ok ? now_ms : repeats_ms;
    }
    json_t *next = json_pack("{s:s,s:I,s:I}", "topic", topic, "seq", (json_int_t)seq, "repeats_ms",
                             (json_int_t)repeats_ms);
    struct store_txn txn = {0};
    store_txn_put(&txn, KEY, next);
    if (!json_equal(next, at->json)) {
        ok &= store_commit(a->store, NAMESPACE, &at->version, txn.changes, txn.count, failure) !=
              STORE_FAILED;
    }
    a->copied_seq = seq;
    store_txn_fini(&txn);
    json_decref(next);
    return ok;
}

static bool copy(struct audit_topic *a, struct failure *failure)
{
    struct arena arena = {0};
    struct audit_position at = {0};
    const char *topic = identify(a, &arena, failure);
    bool ok = topic != NULL &&
              (a->store != NULL || (a->store = store_connect(a->ledger->env, failure)) != NULL) &&
              store_snapshot(a->store, NAMESPACE, KEY, &at.version, take_position, &at, failure) ==
                  STORE_OK &&
              copy_from(a, &at, topic, failure);
    json_decref(at.json);
    arena_fini(&arena);
    return ok;
}

static void disconnect(void *context)
{
    struct audit_topic *a = context;
    compacted_topic_disconnect(&a->topic);
    store_close(a->store);
    a->store = NULL;
}

static void report(struct audit_topic *a, const struct failure *trouble)
{
    struct ledger *l = a->ledger;
    metric_set(a->failing, trouble != NULL);
    if (ledger_set_trouble(l, &l->audit_topic_trouble, trouble) && trouble != NULL) {
        log_warn(l->env->log, "cannot copy the audit log to its topic",
                 log_text("topic", a->topic.name), log_text("cause", trouble->cause));
    }
}

static int tick(void *context)
{
    struct audit_topic *a = context;
    struct ledger *l = a->ledger;
    const struct settings *settings = settings_acquire(l->env->settings);
    if (settings != a->settings) {
        disconnect(a);
        a->look_ms = 0;
    }
    settings_release(a->settings);
    a->settings = settings;
    a->topic.name = settings->audit_topic;
    pthread_mutex_lock(&l->memory);
    bool is_ours = a->topic.name != NULL && l->is_loaded && ledger_is_watching(l);
    pthread_mutex_unlock(&l->memory);
    if (!is_ours) {
        disconnect(a);
        report(a, NULL);
        return TICK_MS;
    }
    if (audit_saved_seq(l->audit) == a->copied_seq && clock_monotonic_ms() < a->look_ms) {
        return TICK_MS;
    }
    struct failure failure;
    if (copy(a, &failure)) {
        a->look_ms = clock_monotonic_ms() + COUNTS_LAG_MS;
        report(a, NULL);
        return TICK_MS;
    }
    disconnect(a);
    a->look_ms = 0;
    bool is_trouble = failure.cause[0] != '\0' && l->is_running;
    report(a, is_trouble ? &failure : NULL);
    return is_trouble ? RETRY_MS : TICK_MS;
}

struct audit_topic *audit_topic_new(struct ledger *l)
{
    struct audit_topic *a = mem_alloc(sizeof *a);
    l->audit_topic_executor = executor_new((struct executor_config){
        .name = "ledger-audit", .context = a, .tick = tick, .finish = disconnect});
    a->ledger = l;
    a->failing = metrics_series(l->env->metrics, &failing_family, NULL);
    a->topic = (struct compacted_topic){l->env, l->client,
                                        .stop_fd = executor_stop_fd(l->audit_topic_executor)};
    return a;
}

void audit_topic_free(struct audit_topic *a)
{
    settings_release(a->settings);
    free(a);
}
