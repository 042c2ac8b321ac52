/*
 * scanner: the thread that keeps the catalog fresh.
 *
 * Each tick starts with a quick scan: one Metadata request, which shows every topic's shape and
 * health. Reading a topic's configuration and offsets, a look, costs far more. So a tick looks at
 * the topics that the quick scan or passing traffic made suspect, and at one batch of the others. A
 * pass is the run of ticks that looks at all of them; a scan is a pass without pauses.
 *
 * Of the instances that share a store, only the one with the lease does that. The others read what
 * it saves, look at the topics that they have changed themselves, and scan when an operator asks.
 */

#include "base/clock.h"
#include "shadow/client/topic_identity.h"
#include "shadow/ledger/ledger_internal.h"

enum {
    TICK_MS = 5 * 1000,
    FLOOR_TICK_MS = 2 * 1000, /* when a rule refuses writes by the size of the ISR */
    RETRY_MS = 2 * 1000,
    HURRY_MS = 250,            /* gives what was noticed the time to happen */
    PARTITIONS_PER_MS = 4,     /* quick scans of a large cluster are spaced out to this rate */
    PASS_MS = 10 * 1000 - 100, /* the least from one pass to the next: every second tick */
    CLUSTER_MS_PER_BROKER = 1000,
    BATCH = 200,
};

static const struct metric_family quick_scans_family = {
    "holdfast_ledger_metadata_requests_total",
    METRIC_COUNTER,
    "Times that this instance's watcher asked the cluster for all its topics.",
    {0}};
static const struct metric_family lookups_family = {
    "holdfast_ledger_topic_lookups_total",
    METRIC_COUNTER,
    "Topics whose configuration and offsets this instance's watcher asked for.",
    {0}};

struct scanner {
    struct ledger *ledger;
    atomic_bool is_hurried;

    uint64_t next_tick_ms;
    uint64_t earliest_tick_ms;
    uint64_t pass_began_ms;
    int64_t pass_began_unix_ms;
    bool pass_is_over;
    bool has_scanned;
    bool has_logged_trouble;
    bool may_have_due; /* entries whose look is due */
    uint64_t cluster_due_ms;
    struct failure brokers_trouble; /* why their configuration could not be read; or empty */
};

/* What the scanner saw, on its way to the catalog through the lock thread. */
struct scan_result {
    struct ledger_wait wait;
    struct cluster_look look;
};

struct plan {
    const char **names;
    size_t count;
    bool has_suspects;
    bool ends_pass;
};

/* With the persist lock. Whoever changes a topic has it looked at afterwards. */
static void leave_out_changing(const struct ledger *l, struct cluster_snapshot *snapshot)
{
    size_t kept = 0;
    for (size_t i = 0; i < snapshot->topic_count; i++) {
        if (!guard_locks_are_forwarding(&l->locks, snapshot->topics[i].facts.name)) {
            snapshot->topics[kept++] = snapshot->topics[i];
        }
    }
    snapshot->topic_count = kept;
}

static void apply_result(struct ledger_wait *wait)
{
    struct cluster_look *look = &CONTAINER_OF(wait, struct scan_result, wait)->look;
    struct ledger *l = wait->ledger;
    if (wait->ok) {
        (void)!persist_begin(l, &(struct failure){""});
        leave_out_changing(l, &look->snapshot);
        struct moment m = ledger_enter(l);
        m.now_ms = look->began_ms;
        catalog_observe(&l->catalog, &look->snapshot, look->has_cluster ? &look->cluster : NULL,
                        &m);
        catalog_trim(&l->catalog, CATALOG_GONE_MAX);
        ledger_leave(l, &m);
        persist_end(l);
        persist_catch_up(l);
    }
    ledger_unblock(wait);
}

static bool has_same_offsets(const struct topic_facts *recorded, const struct topic_facts *live)
{
    bool is_same =
        recorded->partitions != NULL && recorded->partition_count == live->partition_count;
    for (int32_t i = 0; is_same && i < live->partition_count; i++) {
        is_same = recorded->partitions[i].start_offset == live->partitions[i].start_offset &&
                  recorded->partitions[i].end_offset == live->partitions[i].end_offset;
    }
    return is_same;
}

/* A marked log that has not moved costs no request. */
static void compare_markers(struct ledger *l, struct cluster_snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->topic_count && l->is_running; i++) {
        struct topic_snapshot *s = &snapshot->topics[i];
        if (!topic_identity_needs_marker(s)) {
            continue;
        }
        pthread_mutex_lock(&l->memory);
        const struct catalog_entry *e = catalog_find(&l->catalog, slice_of(s->facts.name));
        struct topic_baseline r =
            e != NULL && !e->record.facts.gone ? e->record : (struct topic_baseline){0};
        bool is_idle = r.marker.timestamp_ms != 0 && e->seen_marker.timestamp_ms != 0 &&
                       has_same_offsets(&r.facts, &s->facts);
        pthread_mutex_unlock(&l->memory);
        if (!is_idle) {
            topic_identity_compare(l->client, snapshot, s, r.marker, r.offsets_at_ms);
        }
    }
}

static bool look_up_topics(struct scanner *s, const char *const *names, size_t count,
                           bool with_cluster, struct failure *failure)
{
    struct ledger *l = s->ledger;
    struct arena arena = {0};
    /* Between a change's forwarding and its response, its effect would be taken for drift. */
    struct scan_result r = {.wait = {.done = apply_result, .only_looks = true}};
    metric_add(metrics_series(l->env->metrics, &lookups_family, NULL), (int64_t)count);
    bool ok = ledger_look(l, names, count, with_cluster, &r.look, &arena, failure);
    if (r.look.has_cluster || r.look.brokers_trouble.cause[0] != '\0') {
        s->cluster_due_ms = r.look.began_ms + CLUSTER_MS_PER_BROKER * r.look.snapshot.node_count;
        s->brokers_trouble = r.look.has_cluster ? (struct failure){""} : r.look.brokers_trouble;
    }
    if (ok) {
        topic_facts_read_reassignments(l->client, &r.look.snapshot);
        /* Those that are missing keep their last record. */
        topic_facts_read_offsets(l->client, &r.look.snapshot);
        compare_markers(l, &r.look.snapshot);
        ok = ledger_block(l, &l->lock_waits, &r.wait) ||
             failure_set(failure, "%s", r.wait.failure.cause);
    }
    arena_fini(&arena);
    return ok;
}

static bool refuses_by_health(const struct policy_settings *policy)
{
    for (size_t i = 0; i < policy->rule_count; i++) {
        if (policy->rules[i].refuse_writes_below_floor) {
            return true;
        }
    }
    return false;
}

static uint64_t tick_ms(const struct policy_settings *policy, size_t partitions)
{
    if (refuses_by_health(policy)) {
        return FLOOR_TICK_MS;
    }
    return partitions / PARTITIONS_PER_MS > TICK_MS ? partitions / PARTITIONS_PER_MS : TICK_MS;
}

static bool quick_scan(struct scanner *s, uint64_t began_ms, struct failure *failure)
{
    struct ledger *l = s->ledger;
    struct arena arena = {0};
    struct cluster_snapshot all;
    bool ok = topic_facts_read_partitions(l->client, NULL, 0, &arena, &all, failure);
    metric_add(metrics_series(l->env->metrics, &quick_scans_family, NULL), 1);
    if (ok) {
        const struct settings *settings = settings_acquire(l->env->settings);
        struct moment m = {&settings->policy, began_ms, clock_unix_ms()};
        size_t partitions = 0;
        for (size_t i = 0; i < all.topic_count; i++) {
            if (topic_name_is_valid(slice_of(all.topics[i].facts.name))) {
                pthread_mutex_lock(&l->memory);
                catalog_quick_scan(&l->catalog, &all.topics[i], &m);
                pthread_mutex_unlock(&l->memory);
            }
            partitions += (size_t)all.topics[i].facts.partition_count;
        }
        s->next_tick_ms = began_ms + tick_ms(m.policy, partitions);
        s->earliest_tick_ms = began_ms + partitions / PARTITIONS_PER_MS;
        settings_release(settings);
    }
    arena_fini(&arena);
    return ok;
}

static struct plan make_plan(struct scanner *s, uint64_t quick_scan_at_ms, size_t routine_max,
                             struct arena *arena)
{
    struct ledger *l = s->ledger;
    struct plan plan = {.ends_pass = !s->pass_is_over};
    pthread_mutex_lock(&l->memory);
    plan.names = arena_array(arena, HASH_CNT(by_name, l->catalog.entries) + 1, sizeof *plan.names);
    for (const struct catalog_entry *e = l->catalog.entries; e != NULL; e = catalog_entry_next(e)) {
        if (catalog_wants_look(e, quick_scan_at_ms, 0)) {
            plan.has_suspects = true;
        } else if (s->pass_is_over || !catalog_wants_look(e, quick_scan_at_ms, s->pass_began_ms)) {
            continue;
        } else if (routine_max == 0) {
            plan.ends_pass = false;
            continue;
        } else {
            routine_max--;
        }
        plan.names[plan.count++] = arena_string(arena, slice_of(e->name));
    }
    pthread_mutex_unlock(&l->memory);
    return plan;
}

static void end_pass(struct scanner *s)
{
    struct ledger *l = s->ledger;
    pthread_mutex_lock(&l->memory);
    l->pass_began_at_ms = s->pass_began_unix_ms;
    l->catalog.head_is_unsaved = l->catalog.head_is_unsaved || !l->catalog.was_scanned;
    l->catalog.was_scanned = true;
    struct catalog_counts counts = catalog_count(&l->catalog);
    pthread_mutex_unlock(&l->memory);
    if (!s->has_scanned) {
        persist_catch_up(l);
        log_info(l->env->log, "scanned the cluster", log_number("topics", (int64_t)counts.live),
                 log_number("drifted", (int64_t)counts.drifted),
                 log_number("ms", (int64_t)(clock_monotonic_ms() - s->pass_began_ms)));
    }
    s->pass_is_over = s->has_scanned = true;
}

/* A cluster whose metadata log is shorter than this has lost topics, and not had them deleted. */
static void note_metadata_offset(struct ledger *l)
{
    int64_t offset = -1;
    if (client_metadata_offset(l->client, &offset, &(struct failure){""})) {
        pthread_mutex_lock(&l->memory);
        if (!l->gate.is_cluster_in_doubt || offset > l->catalog.metadata_offset) {
            l->catalog.metadata_offset = offset > 0 ? offset : 0;
        }
        pthread_mutex_unlock(&l->memory);
    }
}

/* After a quick scan that began at `began_ms`. */
static bool look_as_due(struct scanner *s, uint64_t began_ms, struct failure *failure)
{
    bool is_awaited = s->ledger->scan_waits.first != NULL;
    if (is_awaited ||
        (s->pass_is_over && (!s->has_scanned || began_ms >= s->pass_began_ms + PASS_MS))) {
        s->pass_began_ms = began_ms;
        s->pass_began_unix_ms = clock_unix_ms() - (int64_t)(clock_monotonic_ms() - began_ms);
        s->pass_is_over = false;
    }
    struct arena arena = {0};
    bool is_scan = is_awaited || !s->has_scanned;
    struct plan plan = make_plan(s, began_ms, is_scan ? SIZE_MAX : BATCH, &arena);

    /* A new topic's inherited values come from the brokers', which must then be fresh. */
    bool with_cluster = is_scan || plan.has_suspects || began_ms >= s->cluster_due_ms;
    if (is_scan || plan.has_suspects) {
        note_metadata_offset(s->ledger);
    }
    bool ok = true;
    for (size_t done = 0; ok && (done < plan.count || (done == 0 && plan.ends_pass));
         done += BATCH) {
        size_t count = plan.count - done < BATCH ? plan.count - done : BATCH;
        ok = look_up_topics(s, plan.names + done, count, with_cluster && done == 0, failure);
    }
    arena_fini(&arena);
    if (ok && plan.ends_pass) {
        end_pass(s);
    }
    return ok;
}

static void end_waits(void *context)
{
    ledger_waits_end(&((struct scanner *)context)->ledger->scan_waits.first, NULL);
}

static void log_trouble(struct scanner *s, const struct failure *trouble)
{
    if (trouble != NULL && !s->has_logged_trouble) {
        log_warn(s->ledger->env->log, "cannot keep the ledger fresh",
                 log_text("cause", trouble->cause));
    } else if (trouble == NULL && s->has_logged_trouble) {
        log_info(s->ledger->env->log, "the ledger is kept fresh again");
    }
    s->has_logged_trouble = trouble != NULL;
}

static void scan(struct scanner *s)
{
    struct ledger *l = s->ledger;
    struct failure failure;
    /* So that once the first scan has ended, the guard can judge any creation. */
    if (!s->has_scanned && !l->knows_deleted_topics) {
        ledger_block(l, &l->deleted_waits, &(struct ledger_wait){0});
    }
    uint64_t began_ms = clock_monotonic_ms();
    bool is_reachable = quick_scan(s, began_ms, &failure);
    const struct failure *trouble = &failure;
    if (is_reachable && look_as_due(s, began_ms, &failure)) {
        trouble = s->brokers_trouble.cause[0] != '\0' ? &s->brokers_trouble : NULL;
    } else {
        s->next_tick_ms = clock_monotonic_ms() + RETRY_MS;
    }
    l->is_blind = !is_reachable;
    ledger_set_trouble(l, &l->cluster_trouble, trouble);
    if (is_reachable && l->is_running) { /* else the cluster monitor has said why */
        log_trouble(s, trouble);
    }
}

static void look_at_due(struct scanner *s)
{
    struct ledger *l = s->ledger;
    struct arena arena = {0};
    struct failure failure;
    const char *names[BATCH];
    size_t count = 0;
    pthread_mutex_lock(&l->memory);
    for (const struct catalog_entry *e = l->catalog.entries; e != NULL && count < BATCH;
         e = catalog_entry_next(e)) {
        if (e->look_due_ms != 0) {
            names[count++] = arena_string(&arena, slice_of(e->name));
        }
    }
    pthread_mutex_unlock(&l->memory);
    s->may_have_due = count > 0;
    if (count > 0) {
        look_up_topics(s, names, count, true, &failure); /* if it fails, they stay due */
    }
    arena_fini(&arena);
}

/* Cut off from the store, an instance would take the others' approved changes for drift. It then
 * keeps up only the ISR sizes, and only if writes are refused by them. */
static void follow(struct scanner *s, bool has_store)
{
    struct failure failure;
    const struct settings *settings = settings_acquire(s->ledger->env->settings);
    bool needs_health = refuses_by_health(&settings->policy);
    settings_release(settings);
    s->next_tick_ms = clock_monotonic_ms() + TICK_MS;
    if (has_store && s->may_have_due) {
        look_at_due(s);
    } else if (!has_store && needs_health) {
        quick_scan(s, clock_monotonic_ms(), &failure);
    }
}

static int tick(void *context)
{
    struct scanner *s = context;
    if (s->next_tick_ms == 0) {
        persist_follow(s->ledger); /* waits for the records */
    }
    uint64_t now_ms = clock_monotonic_ms();
    if (atomic_exchange(&s->is_hurried, false)) {
        uint64_t soon_ms =
            now_ms + HURRY_MS > s->earliest_tick_ms ? now_ms + HURRY_MS : s->earliest_tick_ms;
        s->next_tick_ms = soon_ms < s->next_tick_ms ? soon_ms : s->next_tick_ms;
        s->may_have_due = true;
    }
    if (s->ledger->scan_waits.first == NULL && now_ms < s->next_tick_ms) {
        return (int)(s->next_tick_ms - now_ms);
    }
    struct ledger *l = s->ledger;
    pthread_mutex_lock(&l->memory);
    bool has_store = l->store_trouble.cause[0] == '\0';
    bool is_watching = ledger_is_watching(l);
    pthread_mutex_unlock(&l->memory);
    if (!l->is_loaded) { /* what the cluster shows would take the place of the records */
        s->next_tick_ms = clock_monotonic_ms() + RETRY_MS;
    } else if (is_watching || l->scan_waits.first != NULL) {
        scan(s);
    } else {
        follow(s, has_store);
    }
    status_publish_metrics(l);
    end_waits(s);
    return 0;
}

void scanner_hurry(struct ledger *l)
{
    l->scanner->is_hurried = true;
    executor_wake(l->scan_waits.executor);
}

struct scanner *scanner_new(struct ledger *l)
{
    struct scanner *s = mem_alloc(sizeof *s);
    s->ledger = l;
    l->scan_waits.executor = executor_new((struct executor_config){
        .name = "ledger-scanner", .context = s, .tick = tick, .finish = end_waits});
    s->pass_is_over = true;
    metrics_series(l->env->metrics, &quick_scans_family, NULL);
    metrics_series(l->env->metrics, &lookups_family, NULL);
    return s;
}
