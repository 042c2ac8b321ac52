#include "shadow/ledger/ledger.h"

#include <utlist.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/random.h"
#include "shadow/audit/audit_format.h"
#include "shadow/audit/override_log.h"
#include "shadow/ledger/ledger_internal.h"

enum {
    OVERRIDE_LOG_FLUSH_MS = 1000,
};

const struct failure ledger_not_running = {
    "holdfast is starting, being upgraded or stopping: try again soon"};

static int run_commands(void *ledger)
{
    struct ledger *l = ledger;
    ledger_waits_end(&l->commands.first, NULL);
    ledger_flush_override_log(l);
    return OVERRIDE_LOG_FLUSH_MS;
}

static void run_last_commands(void *ledger)
{
    run_commands(ledger);
}

static void report_drift(void *context, struct resource resource, struct findings findings)
{
    struct ledger *l = context;
    for (size_t i = 0; i < findings.count; i++) {
        json_t *line = audit_format_finding(audit_line("drift"), resource, &findings.items[i]);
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
    persist_init(l);
    l->lock_waits.executor = l->reserving.executor = l->closing.executor = lock_thread_new(l);
    l->scanner = scanner_new(l);
    l->commands.executor = executor_new((struct executor_config){
        .name = "ledger-command", .context = l, .tick = run_commands, .finish = run_last_commands});
    l->store_sync = store_sync_new(l);
    l->deleted_topics = deleted_topics_new(l);
    l->audit_topic = audit_topic_new(l);
    const struct settings *settings = settings_acquire(env->settings);
    l->is_shared = store_is_shared(settings);
    l->override_log_path = mem_format("%s/overrides.log", settings->state_dir);
    settings_release(settings);
    l->locks = (struct guard_locks){.env = env, .is_shared = l->is_shared};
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

void ledger_start(struct ledger *l)
{
    override_log_replay(l->override_log_path, replay, l);
    /* The caller's loop must not wait for Redis, which the sync thread opens. */
    if (!l->is_shared) {
        persist_connect(l);
    }
    status_publish_metrics(l);
    l->is_running = true;
    executor_start(l->sync_executor);
    executor_start(l->lock_waits.executor);
    executor_start(l->deleted_waits.executor);
    executor_start(l->commands.executor);
    executor_start(l->scan_waits.executor);
    executor_start(l->audit_topic_executor);
}

void ledger_stop(struct ledger *l)
{
    pthread_mutex_lock(&l->memory); /* see ledger_await */
    l->is_running = false;
    pthread_mutex_unlock(&l->memory);
    executor_stop(l->lock_waits.executor); /* first: the scanner may be waiting for these two */
    executor_stop(l->deleted_waits.executor);
    executor_stop(l->scan_waits.executor);
    executor_stop(l->commands.executor);
    executor_stop(l->audit_topic_executor);
    executor_stop(l->sync_executor);
}

void ledger_free(struct ledger *l)
{
    executor_free(l->lock_waits.executor);
    executor_free(l->deleted_waits.executor);
    executor_free(l->scan_waits.executor);
    executor_free(l->commands.executor);
    executor_free(l->sync_executor);
    executor_free(l->audit_topic_executor);
    audit_topic_free(l->audit_topic);
    deleted_topics_free(l->deleted_topics);
    free(l->store_sync);
    free(l->scanner);
    lookups_fini(&l->lookups);
    guard_locks_fini(&l->locks);
    persist_fini(&l->persist);
    free(l->override_log_path);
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

static void on_queued(struct task *task)
{
    struct ledger_wait *wait = CONTAINER_OF(task, struct ledger_wait, task);
    DL_APPEND(wait->queue->first, wait);
}

void ledger_await(struct ledger *l, struct wait_queue *queue, struct ledger_wait *wait,
                  void (*done)(struct ledger_wait *wait))
{
    wait->done = done;
    wait->ledger = l;
    wait->queue = queue;
    wait->queued_at_ms = clock_monotonic_ms();
    pthread_mutex_lock(&l->memory); /* so that no wait is posted behind the stop */
    bool is_running = l->is_running;
    if (is_running) {
        executor_submit(queue->executor, &wait->task, on_queued);
    }
    pthread_mutex_unlock(&l->memory);
    if (!is_running) {
        ledger_wait_end(wait, &ledger_not_running);
    }
}

void ledger_unblock(struct ledger_wait *wait)
{
    completion_signal(&wait->completion);
}

bool ledger_block(struct ledger *l, struct wait_queue *queue, struct ledger_wait *wait)
{
    completion_init(&wait->completion);
    ledger_await(l, queue, wait, wait->done != NULL ? wait->done : ledger_unblock);
    completion_wait(&wait->completion);
    return wait->ok;
}

void ledger_wait_end(struct ledger_wait *wait, const struct failure *failure)
{
    wait->ok = failure == NULL;
    wait->failure = failure != NULL ? *failure : (struct failure){""};
    wait->done(wait);
}

void ledger_waits_end(struct ledger_wait **list, const struct failure *failure)
{
    while (*list != NULL) {
        struct ledger_wait *wait = *list;
        DL_DELETE(*list, wait);
        ledger_wait_end(wait, failure);
    }
}

bool ledger_is_watching(const struct ledger *l)
{
    return !l->is_shared ||
           (clock_monotonic_ms() < l->watches_until_ms && l->store_trouble.cause[0] == '\0');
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
    audit_take_journaled(l->audit, &lines);
    bool ok = lines.size == 0 ||
              override_log_append(l->override_log_path, buffer_slice(&lines), &failure);
    pthread_mutex_unlock(&l->override_log_lock);
    if (!ok) {
        log_error(l->env->log, "could not write the local record of overrides",
                  log_text("cause", failure.cause), log_slice("lines", buffer_slice(&lines)));
    }
    buffer_fini(&lines);
    return ok;
}

struct moment ledger_enter(struct ledger *l)
{
    const struct settings *settings = settings_acquire(l->env->settings);
    pthread_mutex_lock(&l->memory);
    return (struct moment){&settings->policy, clock_monotonic_ms(), clock_unix_ms()};
}

void ledger_leave(struct ledger *l, const struct moment *m)
{
    pthread_mutex_unlock(&l->memory);
    settings_release(CONTAINER_OF(m->policy, struct settings, policy));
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
    *cluster = facts_copy_cluster(&l->catalog.cluster, arena);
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
    scanner_hurry(l);
}
