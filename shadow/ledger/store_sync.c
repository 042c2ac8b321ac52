/*
 * store_sync: the thread that follows what other instances commit, saves what nobody is waiting to
 * see saved, and requests the scanner's lease.
 *
 * The lease's note is how the others learn that the scanner is at work: the Unix time since which
 * it has looked at every topic, a space, and its trouble if it has one.
 */
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "shadow/ledger/ledger_internal.h"

#define SCANNER_LEASE slice_of("ledger/watcher")

enum {
    TICK_MS = 500,
    COUNTS_MS = 10 * 1000, /* a flood costs one commit in this time */
    YIELD_MS = 2000,       /* the longest that a save gives way to a guard lock's holder */
    LEASE_RENEW_MS = 2000,
    LEASE_MS = 10 * 1000,
    BLIND_MS = 10 * 1000, /* a scanner that cannot see the cluster this long lets another try */
};

struct store_sync {
    struct ledger *ledger;

    uint64_t counts_at_ms;
    uint64_t saved_at_ms;
    uint64_t lease_due_ms;
    uint64_t saw_cluster_at_ms; /* the last lease request at which it was no blind scanner */
    bool has_lease;
};

/* `until_ms` is 0 if the lease is not this instance's. */
static void take_lease(struct store_sync *s, const struct store_lease *lease, uint64_t until_ms)
{
    struct ledger *l = s->ledger;
    struct slice note = slice_of(lease->note);
    int64_t fresh_ms = 0;
    pthread_mutex_lock(&l->memory);
    bool begins = until_ms != 0 && l->watches_until_ms <= clock_monotonic_ms();
    l->watches_until_ms = until_ms;
    memcpy(l->scanner_id, lease->holder, sizeof l->scanner_id);
    if (until_ms == 0 && slice_to_int64(slice_split(&note, ' '), &fresh_ms)) {
        l->pass_began_at_ms = fresh_ms > l->pass_began_at_ms ? fresh_ms : l->pass_began_at_ms;
        failure_set(&l->cluster_trouble, "%s", note.size > 0 ? (const char *)note.data : "");
    }
    pthread_mutex_unlock(&l->memory);
    if (until_ms != 0 && !s->has_lease) {
        log_info(l->env->log, "this instance now watches the cluster");
    } else if (until_ms == 0 && s->has_lease) {
        log_info(l->env->log, "this instance no longer watches the cluster");
    }
    s->has_lease = until_ms != 0;
    if (begins) {
        scanner_hurry(l);
    }
}

static bool give_up_lease(struct store_sync *s, struct failure *failure)
{
    struct ledger *l = s->ledger;
    take_lease(s, &(struct store_lease){0}, 0);
    return store_lease_release(l->persist.store, l->env->instance_id, SCANNER_LEASE, failure) ==
           STORE_OK;
}

/* After persist_begin. */
static bool request_lease(struct store_sync *s, struct failure *failure)
{
    struct ledger *l = s->ledger;
    uint64_t now_ms = clock_monotonic_ms();
    char note[STORE_NOTE_SIZE];
    pthread_mutex_lock(&l->memory);
    bool is_blind = s->has_lease && l->is_blind;
    (void)snprintf(note, sizeof note, "%" PRId64 " %.480s", l->pass_began_at_ms,
                   l->cluster_trouble.cause);
    pthread_mutex_unlock(&l->memory);

    s->saw_cluster_at_ms = is_blind ? s->saw_cluster_at_ms : now_ms;
    if (now_ms >= s->saw_cluster_at_ms + BLIND_MS) {
        s->lease_due_ms = now_ms + 2 * LEASE_RENEW_MS;
        return give_up_lease(s, failure);
    }
    s->lease_due_ms = now_ms + LEASE_RENEW_MS;
    struct store_lease_request request = {SCANNER_LEASE, note, .ttl_ms = LEASE_MS};
    if (store_lease_take(l->persist.store, l->env->instance_id, &request, 1, failure) != STORE_OK) {
        return false;
    }
    take_lease(s, &request.lease, request.result != STORE_REFUSED ? now_ms + LEASE_MS : 0);
    return true;
}

/* Runs at least once, which matters: other threads wait for the first try to open the store. */
static int tick(void *context)
{
    struct store_sync *s = context;
    struct ledger *l = s->ledger;
    struct failure failure;
    uint64_t now_ms = clock_monotonic_ms();
    bool with_counts = now_ms >= s->counts_at_ms;
    if (with_counts) {
        produce_counters_drain(l->counters, l->audit, clock_unix_ms());
    }
    persist_connect(l);
    bool ok = persist_begin(l, &failure);
    guard_locks_tick(&l->locks);
    if (ok && (!guard_locks_want_quiet(&l->locks) || now_ms >= s->saved_at_ms + YIELD_MS)) {
        ok = persist_save(l, with_counts, &failure);
        s->saved_at_ms = now_ms;
    }
    if (with_counts && (!ok || s->saved_at_ms == now_ms)) {
        s->counts_at_ms = now_ms + COUNTS_MS;
    }
    if (ok && l->is_shared && now_ms >= s->lease_due_ms && !request_lease(s, &failure)) {
        persist_fail(l, &failure);
    }
    audit_expire(l->audit, clock_unix_ms());
    persist_end(l);
    return TICK_MS;
}

static void finish(void *context)
{
    struct store_sync *s = context;
    struct ledger *l = s->ledger;

    struct failure failure;
    produce_counters_drain(l->counters, l->audit, clock_unix_ms());
    if (!l->is_shared) { /* Redis might keep a stop waiting */
        persist_connect(l);
    }
    if (persist_begin(l, &failure) && persist_save(l, true, &failure) && s->has_lease) {
        (void)!give_up_lease(s, &failure);
    }
    persist_close(&l->persist);
    persist_end(l);
}

struct store_sync *store_sync_new(struct ledger *l)
{
    struct store_sync *s = mem_alloc(sizeof *s);
    s->ledger = l;
    l->sync_executor = executor_new((struct executor_config){
        .name = "ledger-sync", .context = s, .tick = tick, .finish = finish});
    return s;
}
