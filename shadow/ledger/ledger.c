#include "shadow/ledger/ledger.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/random.h"
#include "shadow/audit/audit_format.h"
#include "shadow/audit/override_log.h"
#include "shadow/audit/produce_counters.h"
#include "shadow/audit/resource_json.h"
#include "shadow/ledger/ledger_internal.h"

enum {
    OVERRIDE_LOG_FLUSH_MS = 1000,
};

static int flush_override_log(void *ledger)
{
    ledger_flush_override_log(ledger);
    return OVERRIDE_LOG_FLUSH_MS;
}

static void report_drift(void *context, struct resource resource, struct findings findings)
{
    struct ledger *l = context;
    for (size_t i = 0; i < findings.count; i++) {
        json_t *line = audit_line("drift");
        field_set_resource(line, resource);
        audit_format_set_finding(line, &findings.items[i]);
        audit_add(l->audit, (struct audit_note){line, .ring = RING_CHANGES}, clock_unix_ms());
        log_warn(l->env->log, "found drift: see holdfast drift list",
                 log_text("topic", resource.kind == RESOURCE_TOPIC ? resource.name : NULL),
                 log_text("change", findings.items[i].text));
    }
}

struct ledger *ledger_new(const struct context *env, const struct client *client)
{
    struct ledger *l = mem_alloc(sizeof *l);
    pthread_mutex_init(&l->memory, NULL);
    pthread_mutex_init(&l->override_log_lock, NULL);
    l->env = env;
    l->client = client;
    l->audit = audit_new(env->instance_id, env->metrics);
    l->counters = produce_counters_new(env->metrics);
    l->persist = persist_new(env->metrics);
    l->lock_queue = lock_queue_new(l);
    l->lookups = lookups_new(l);
    l->scanner = scanner_new(l);
    l->command_executor = executor_new((struct executor_config){
        .name = "ledger-command", .context = l, .tick = flush_override_log});
    l->store_sync = store_sync_new(l);
    l->deleted_topics = deleted_topics_new(l);
    const struct settings *settings = settings_acquire(env->settings);
    l->is_shared = store_is_shared(settings);
    settings_release(settings);
    l->locks = guard_locks_new(env, l->is_shared);
    l->catalog = (struct catalog){
        .shares_observations = l->is_shared, .report_drift = report_drift, .context = l};
    random_fill(l->id_key, sizeof l->id_key); /* unless the store has one */
    l->too_many_approvals = metrics_limit(env->metrics, "permits.approvals");
    l->too_many_overrides = metrics_limit(env->metrics, "permits.overrides");
    return l;
}

static void replay(void *context, json_t *line)
{
    struct ledger *l = context;
    const char *verdict = field_text(line, "verdict");
    audit_replay(l->audit, line);
    struct permit override = permit_from_json(line);
    pthread_mutex_lock(&l->memory);
    bool is_revocation = strcmp(verdict, "override-revoked") == 0;
    if ((is_revocation || strcmp(verdict, "override-granted") == 0) &&
        permit_is_usable(&override, clock_unix_ms())) {
        if (permits_find(&l->overrides, override.id) == NULL) {
            permits_append(&l->overrides, permit_copy(&override));
        }
        if (is_revocation) {
            permits_revoke(&l->overrides, override.id);
        }
        l->permits_are_unsaved = true;
    }
    pthread_mutex_unlock(&l->memory);
    permit_fini(&override);
}

static void set_running(struct ledger *l, bool is_running)
{
    pthread_mutex_lock(&l->memory);
    l->is_running = is_running;
    pthread_mutex_unlock(&l->memory);
}

void ledger_start(struct ledger *l)
{
    const struct settings *settings = settings_acquire(l->env->settings);
    struct override_log *override_log = override_log_open(settings->state_dir, replay, l);
    settings_release(settings);
    pthread_mutex_lock(&l->override_log_lock);
    l->override_log = override_log;
    pthread_mutex_unlock(&l->override_log_lock);

    if (!l->is_shared) { /* else the store sync thread does: the caller's loop must not wait for
                            Redis */
        persist_connect(l);
    }
    status_publish_metrics(l);
    set_running(l, true);
    l->was_started = true;
    store_sync_start(l->store_sync);
    lock_queue_start(l->lock_queue);
    deleted_topics_start(l->deleted_topics);
    executor_start(l->command_executor);
    scanner_start(l->scanner);
}

void ledger_stop(struct ledger *l)
{
    if (!l->was_started) {
        return;
    }
    l->was_started = false;
    set_running(l, false);
    lock_queue_stop(l->lock_queue); /* first, since the scanner may be waiting for these two */
    deleted_topics_stop(l->deleted_topics);
    scanner_stop(l->scanner);
    executor_stop(l->command_executor);
    ledger_flush_override_log(l);
    store_sync_stop(l->store_sync);
}

void ledger_free(struct ledger *l)
{
    deleted_topics_free(l->deleted_topics);
    store_sync_free(l->store_sync);
    executor_free(l->command_executor);
    scanner_free(l->scanner);
    lookups_free(l->lookups);
    lock_queue_free(l->lock_queue);
    guard_locks_free(l->locks);
    persist_free(l->persist);
    override_log_close(l->override_log);
    produce_counters_free(l->counters);
    audit_free(l->audit);
    catalog_fini(&l->catalog);
    permits_fini(&l->approvals);
    name_map_clear(&l->gate.topics);
    approval_returns_fini(&l->returns);
    permits_fini(&l->overrides);
    permits_fini(&l->stored_overrides);
    pthread_mutex_destroy(&l->override_log_lock);
    pthread_mutex_destroy(&l->memory);
    free(l);
}

bool ledger_post(struct ledger *l, struct executor *executor, struct task *task,
                 void (*run)(struct task *task))
{
    pthread_mutex_lock(&l->memory);
    bool is_running = l->is_running;
    if (is_running) {
        executor_submit(executor, task, run);
    }
    pthread_mutex_unlock(&l->memory);
    return is_running;
}

bool ledger_is_running(struct ledger *l)
{
    pthread_mutex_lock(&l->memory);
    bool is_running = l->is_running;
    pthread_mutex_unlock(&l->memory);
    return is_running;
}

bool ledger_is_watching(const struct ledger *l)
{
    return !l->is_shared ||
           (clock_monotonic_ms() < l->watches_until_ms && l->store_trouble.cause[0] == '\0');
}

bool ledger_not_running(struct failure *failure)
{
    return failure_set(failure, "holdfast is starting, being upgraded or stopping: try again soon");
}

bool ledger_set_trouble(struct ledger *l, struct failure *trouble, const struct failure *now)
{
    pthread_mutex_lock(&l->memory);
    bool was_troubled = trouble->cause[0] != '\0';
    *trouble = now != NULL ? *now : (struct failure){""};
    pthread_mutex_unlock(&l->memory);
    return was_troubled != (now != NULL);
}

bool ledger_flush_override_log(struct ledger *l)
{
    struct failure failure;
    struct buffer lines = {0};
    pthread_mutex_lock(&l->override_log_lock);
    if (l->override_log != NULL) {
        audit_take_journaled(l->audit, &lines);
    }
    bool ok =
        lines.size == 0 || override_log_append(l->override_log, buffer_slice(&lines), &failure);
    pthread_mutex_unlock(&l->override_log_lock);
    if (!ok) {
        log_error(l->env->log, "could not write the local record of overrides",
                  log_text("cause", failure.cause), log_slice("lines", buffer_slice(&lines)));
    }
    buffer_fini(&lines);
    return ok;
}

const struct settings *ledger_moment(struct ledger *l, struct moment *m)
{
    const struct settings *settings = settings_acquire(l->env->settings);
    *m = (struct moment){&settings->policy, clock_monotonic_ms(), clock_unix_ms()};
    return settings;
}

size_t ledger_overrides(struct ledger *l, struct arena *arena, struct override **overrides)
{
    pthread_mutex_lock(&l->memory);
    size_t count = permits_overrides(&l->overrides, clock_unix_ms(), arena, overrides);
    pthread_mutex_unlock(&l->memory);
    return count;
}

struct metric *ledger_produce_counter(struct ledger *l, enum produce_counter_kind kind,
                                      const struct actor *actor)
{
    return produce_counters_find(l->counters, kind, actor);
}

enum peek_result ledger_peek_topic(struct ledger *l, struct slice name, struct arena *arena,
                                   struct topic_facts *topic)
{
    pthread_mutex_lock(&l->memory);
    const struct catalog_entry *e = catalog_find(&l->catalog, name);
    enum peek_result result =
        l->knows_deleted_topics && l->catalog.was_scanned ? PEEK_NO_RECORD : PEEK_NOT_READY;
    if (l->is_loaded && e != NULL && catalog_entry_has_record(e)) {
        struct topic_facts facts = e->record.facts;
        facts.gone = facts.gone || e->state == CATALOG_ENTRY_ABSENT;
        facts.partitions =
            e->seen.partition_count == facts.partition_count ? e->seen.partitions : NULL;
        *topic = topic_baseline_lend_facts(&facts, arena);
        result = PEEK_FOUND;
    }
    pthread_mutex_unlock(&l->memory);
    return result;
}

const char *ledger_peek_name(struct ledger *l, struct uuid id, struct arena *arena)
{
    pthread_mutex_lock(&l->memory);
    const struct catalog_entry *e = catalog_find_id(&l->catalog, id);
    const char *name = e != NULL ? arena_string(arena, slice_of(e->name)) : NULL;
    pthread_mutex_unlock(&l->memory);
    return name;
}

bool ledger_peek_cluster(struct ledger *l, struct arena *arena, struct cluster_facts *cluster)
{
    pthread_mutex_lock(&l->memory);
    *cluster = catalog_lend_cluster(&l->catalog, arena);
    pthread_mutex_unlock(&l->memory);
    return cluster->broker_count > 0;
}

void ledger_notice(struct ledger *l, struct slice topic)
{
    pthread_mutex_lock(&l->memory);
    struct catalog_entry *e = catalog_find(&l->catalog, topic);
    if (e != NULL) { /* else the scanner's next quick scan finds it */
        e->look_due_ms = clock_monotonic_ms();
    }
    pthread_mutex_unlock(&l->memory);
    scanner_hurry(l->scanner);
}
