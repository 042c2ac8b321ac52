/* accumulator_retry: whether batches that failed are split, tried again, or given up. */
#include "proxy/relay/accumulator_internal.h"
#include "proxy/relay/topic_index.h"

enum {
    BACKOFF_MS_MIN = 100,
    BACKOFF_MS_MAX = 1000,
    OWN_DENIED_BACKOFF_MS = 5000,
    AUTHORIZED_FOR_MS = 20 * 1000,    /* as long as authz_probe remembers a right */
    UNKNOWN_TOPIC_FOR_MS = 30 * 1000, /* as librdkafka waits for a new topic to become known */
    UNKNOWN_ID_FOR_MS = 5000,
    SMALL_REQUESTS_FOR_MS = 600 * 1000,
};

static void report(struct kept_partition *p, int16_t error_code, struct slice cause,
                   size_t given_up_records)
{
    const struct accumulator_hooks *hooks = &p->producer->accumulator->hooks;
    if (p->producer->identity.acks != ACKS_NONE) {
        return;
    }
    if (p->topic.name.data == NULL && p->name == NULL) {
        p->name = hooks->name_topic(hooks->context, p->topic.id);
    }
    struct topic_ref topic =
        p->name != NULL ? (struct topic_ref){.name = slice_of(p->name)} : p->topic;
    hooks->on_failure(hooks->context,
                      &(struct write_failure){&p->producer->identity, topic, p->index, error_code,
                                              cause, given_up_records});
}

static void note_error(struct kept_partition *p, int16_t error_code, struct slice cause,
                       uint64_t now_ms)
{
    if (p->first == NULL) {
        return;
    }
    if (p->error_code != error_code) {
        report(p, error_code, cause, 0);
    }
    p->error_code = error_code;
    free(p->cause);
    p->cause = cause.data != NULL ? slice_to_string(cause) : NULL;
    if (!produce_error_is_unknown_topic(error_code)) {
        p->unknown_since_ms = 0;
    } else if (p->unknown_since_ms == 0) {
        p->unknown_since_ms = now_ms;
    }
}

/* The first retry is at once. */
static uint64_t back_off(struct kept_partition *p, uint64_t now_ms)
{
    uint64_t wait_ms = p->backoff_ms;
    p->backoff_ms = wait_ms == 0 ? BACKOFF_MS_MIN : 2 * wait_ms;
    p->backoff_ms = p->backoff_ms < BACKOFF_MS_MAX ? p->backoff_ms : BACKOFF_MS_MAX;
    return now_ms + wait_ms;
}

/* The broker has shown that the connection's client may write to the partition. */
static void authorize(const struct accumulator_conn *conn, struct partition_link *link,
                      uint64_t shown_ms)
{
    struct kept_partition *p = link->partition;
    link->authorized_until_ms = shown_ms + AUTHORIZED_FOR_MS;
    for (struct kept_batch *batch = p->first; batch != NULL && p->unauthorized > 0;
         batch = batch->next) {
        if (!batch->is_authorized && accumulator_conn_may_send(conn, batch)) {
            batch->is_authorized = true;
            p->unauthorized--;
        }
    }
}

/* A broker checks the right before it can meet any of these. A filter makes only the last itself.
 */
static bool shows_right(struct write_result result)
{
    int16_t code = result.error_code;
    return code == ERROR_NONE || code == ERROR_NOT_LEADER_OR_FOLLOWER ||
           code == ERROR_REQUEST_TIMED_OUT || code == ERROR_NOT_ENOUGH_REPLICAS_AFTER_APPEND ||
           (code == ERROR_NOT_ENOUGH_REPLICAS && result.is_from_broker);
}

/* This connection does not reach the partition's leader. It may free the link. */
static void misdirect(struct accumulator_conn *conn, struct partition_link *link, uint64_t now_ms)
{
    struct kept_partition *p = link->partition;
    if (conn->is_own) {
        p->leader_id = LEADER_UNKNOWN;
        p->own_retry_ms = p->error_code == ERROR_TOPIC_AUTHORIZATION_FAILED
                              ? now_ms + OWN_DENIED_BACKOFF_MS
                              : back_off(p, now_ms);
        partition_link_free(conn, link);
    } else {
        link->misdirected_ms = now_ms;
        partition_link_recount(conn, link);
    }
}

static const char own_denial[] =
    "holdfast's own principal may not write to the topic, so the records wait for their client";

/* With a login that can be repeated, holdfast's connection has the client's rights, not its own. */
static bool is_own_denial(const struct accumulator_conn *conn, int16_t error_code)
{
    return error_code == ERROR_TOPIC_AUTHORIZATION_FAILED && conn->is_own &&
           !login_is_repeatable(conn->producer->identity.login);
}

/* Returns whether the batches stay for another try. */
static bool retry(struct accumulator_conn *conn, struct partition_link *link,
                  struct write_result result, uint64_t now_ms)
{
    struct kept_partition *p = link->partition;
    int16_t code = result.error_code;
    bool is_denial = is_own_denial(conn, code);
    bool needs_leader =
        produce_error_is_stale_metadata(code) || code == ERROR_DISCONNECTED || is_denial;
    if (!needs_leader && !produce_error_is_lagging_replicas(code)) {
        return false;
    }
    note_error(p, code, is_denial ? slice_of(own_denial) : result.error_message, now_ms);
    if (code == ERROR_DISCONNECTED) {
        p->conns_lost = ++conn->producer->accumulator->conns_lost;
        return true; /* accumulator_disconnect follows */
    }
    if (needs_leader) {
        misdirect(conn, link, now_ms);
    } else {
        p->merge_count_max = 1; /* each try after a timeout may leave a copy in the log */
        p->retry_ms = back_off(p, now_ms);
    }
    return true;
}

/* Nothing was written, and the fault may be that of one batch, or of their size together. */
static bool split(struct kept_partition *p, const struct drained *drained, int16_t error_code)
{
    if (drained->count == 1 || error_code == ERROR_TOPIC_AUTHORIZATION_FAILED ||
        error_code == ERROR_DISCONNECTED || produce_error_is_stale_metadata(error_code) ||
        produce_error_is_lagging_replicas(error_code)) {
        return false;
    }
    p->merge_count_max = drained->count / 2;
    if (error_code == ERROR_MESSAGE_TOO_LARGE || error_code == ERROR_RECORD_LIST_TOO_LARGE) {
        size_t bytes = 0;
        size_t largest = 0;
        const struct kept_batch *batch = p->first;
        for (size_t i = 0; i < drained->count; i++, batch = batch->next) {
            bytes += batch->data.records.size;
            largest = batch->data.records.size > largest ? batch->data.records.size : largest;
        }
        /* One batch that is most of it may be too large alone, which says little of the limit. */
        p->merge_bytes_max = largest > bytes / 2 ? bytes - 1 : bytes / 2;
    }
    return true;
}

static struct kept_batch *settle(struct accumulator_conn *conn, struct partition_link *link,
                                 size_t count, struct write_result result)
{
    struct kept_partition *p = link->partition;
    struct kept_batch *list = kept_partition_remove(p, count);
    if (result.error_code != ERROR_NONE) {
        report(p, result.error_code, result.error_message, kept_batches_count_records(list));
    } else if (p->merge_count_max <= SIZE_MAX / 2) {
        p->merge_count_max *= 2;
    }
    p->error_code = ERROR_NONE;
    p->backoff_ms = p->unknown_since_ms = link->misdirected_ms = 0;
    partition_link_recount(conn, link);
    return list;
}

struct kept_batch *accumulator_complete(struct accumulator_conn *conn, struct drained *drained,
                                        struct write_result result, uint64_t now_ms)
{
    struct accumulator *a = conn->producer->accumulator;
    struct partition_link *link = drained->link;
    struct kept_partition *p = link->partition;
    struct kept_batch *settled = NULL;
    drained->link = NULL;
    pthread_mutex_lock(&a->lock);
    p->is_in_flight = false;
    if (result.error_code == ERROR_DISCONNECTED && p->in_flight_bytes > MERGED_BYTES_MAX) {
        /* That is all that a broker says of a request over its socket.request.max.bytes. */
        a->small_requests_until_ms = now_ms + SMALL_REQUESTS_FOR_MS;
    }
    if (shows_right(result) && !conn->is_own) {
        authorize(conn, link, drained->sent_ms);
    }
    bool stays = conn->producer->identity.acks == ACKS_NONE && retry(conn, link, result, now_ms);
    if (!stays && (result.error_code == ERROR_NONE || !split(p, drained, result.error_code))) {
        settled = settle(conn, link, drained->count, result);
    }
    pthread_mutex_unlock(&a->lock);
    return settled;
}

static void mark_unsendable(const struct accumulator_conn *conn, struct kept_partition *p)
{
    for (struct kept_batch *batch = p->first; batch != NULL && p->unauthorized > 0;
         batch = batch->next) {
        batch->is_unsendable |= !batch->is_authorized && batch->origin == conn->id;
    }
}

void accumulator_disconnect(struct accumulator_conn *conn, const char *cause, uint64_t now_ms)
{
    struct accumulator *a = conn->producer->accumulator;
    const struct producer_identity *identity = &conn->producer->identity;
    pthread_mutex_lock(&a->lock);
    conn->is_disconnected = true;
    conn->status = (struct accumulator_status){.is_full = conn->status.is_full};
    for (struct list_link *at = conn->active.next, *next = NULL; at != &conn->active; at = next) {
        next = at->next;
        struct kept_partition *p = active_link(at)->partition;
        if (identity->acks != ACKS_NONE) {
            kept_batches_free(a, kept_partition_remove(p, p->appended - p->removed));
        } else if (identity->login == LOGIN_OTHER) {
            mark_unsendable(conn, p);
        }
        partition_link_recount(conn, active_link(at));
        if (p->sender_count == 0 && (cause != NULL || p->error_code == ERROR_NONE)) {
            note_error(p, ERROR_DISCONNECTED, slice_of(cause), now_ms);
        }
        misdirect(conn, active_link(at), now_ms);
    }
    pthread_mutex_unlock(&a->lock);
}

void accumulator_hold(struct accumulator_conn *conn, const char *cause)
{
    struct accumulator *a = conn->producer->accumulator;
    pthread_mutex_lock(&a->lock);
    for (struct list_link *at = conn->active.next; at != &conn->active; at = at->next) {
        note_error(active_link(at)->partition, ERROR_NOT_ENOUGH_REPLICAS, slice_of(cause), 0);
    }
    pthread_mutex_unlock(&a->lock);
}

/* Gives up the first batches. The caller tidies the partition. */
static void give_up(struct kept_partition *p, size_t count, const char *why)
{
    int16_t error_code = p->error_code != ERROR_NONE ? p->error_code : (int16_t)ERROR_DISCONNECTED;
    bool has_cause = p->error_code != ERROR_NONE && p->cause != NULL;
    char *cause = mem_format("%s%s%s", why, has_cause ? ": " : "", has_cause ? p->cause : "");
    struct kept_batch *list = kept_partition_remove(p, count);
    report(p, error_code, slice_of(cause), kept_batches_count_records(list));
    kept_batches_free(p->producer->accumulator, list);
    free(cause);
}

/* Leaders and rights, from Metadata. */

struct topic_ref *accumulator_topics(struct accumulator_conn *conn, struct arena *arena,
                                     size_t *count)
{
    struct topic_ref *topics = arena_array(arena, HASH_COUNT(conn->links), sizeof *topics);
    *count = 0;
    for (struct list_link *at = conn->active.next; at != &conn->active; at = at->next) {
        topics[(*count)++] = active_link(at)->partition->topic;
    }
    return topics;
}

static void learn_leader(struct accumulator_conn *conn, struct partition_link *link,
                         const struct metadata_topic *topic, uint64_t now_ms)
{
    struct kept_partition *p = link->partition;
    const struct metadata_partition *found = topic_find_partition(topic, p->index);
    if (found != NULL && found->leader_id >= 0) {
        p->leader_id = found->leader_id;
        p->unknown_since_ms = 0;
        partition_link_free(conn, link);
        return;
    }
    int16_t code = topic->error_code;
    if (code == ERROR_NONE) {
        code = found != NULL ? ERROR_LEADER_NOT_AVAILABLE : ERROR_UNKNOWN_TOPIC_OR_PARTITION;
    }
    note_error(p, code, slice_of(is_own_denial(conn, code) ? own_denial : NULL), now_ms);
    if (code == ERROR_TOPIC_AUTHORIZATION_FAILED && !is_own_denial(conn, code) &&
        p->first != NULL && !p->is_in_flight) {
        give_up(p, p->appended - p->removed, "the client may not write to the topic");
    }
    misdirect(conn, link, now_ms);
}

void accumulator_learn(struct accumulator_conn *conn, const struct metadata_response *response,
                       struct arena *arena, uint64_t now_ms)
{
    struct accumulator *a = conn->producer->accumulator;
    bool by_id = conn->producer->identity.version >= PRODUCE_TOPIC_ID_VERSION;
    struct topic_index index = topic_index_of(response, by_id, arena);
    pthread_mutex_lock(&a->lock);
    conn->conns_lost = a->conns_lost;
    for (struct list_link *at = conn->active.next, *next = NULL; at != &conn->active; at = next) {
        next = at->next;
        struct partition_link *link = active_link(at);
        const struct metadata_topic *topic = topic_index_find(&index, link->partition->topic);
        if (conn->is_own && topic == NULL) {
            misdirect(conn, link, now_ms);
        } else if (conn->is_own) {
            learn_leader(conn, link, topic, now_ms);
        } else if (topic != NULL && topic_error_for(topic, ACL_WRITE) == ERROR_NONE) {
            authorize(conn, link, now_ms);
        }
    }
    pthread_mutex_unlock(&a->lock);
}

/* The sweep. */

static struct kept_partition *waiting_partition(struct list_link *waiting)
{
    return CONTAINER_OF(waiting, struct kept_partition, waiting);
}

static bool has_expired(const struct kept_batch *batch, uint64_t now_ms, uint64_t timeout_ms)
{
    return batch->is_unsendable || batch->received_ms + timeout_ms <= now_ms;
}

static void give_up_expired(struct kept_partition *p, uint64_t now_ms, uint64_t timeout_ms)
{
    if (p->unknown_since_ms != 0 && now_ms > p->unknown_since_ms + UNKNOWN_TOPIC_FOR_MS) {
        give_up(p, p->appended - p->removed, "the partition has been unknown for 30 s");
        return;
    }
    size_t count = 0;
    for (const struct kept_batch *b = p->first; b != NULL && has_expired(b, now_ms, timeout_ms);
         b = b->next) {
        count++;
    }
    if (count > 0) {
        give_up(p, count,
                p->first->is_unsendable
                    ? "the connection ended before its broker had shown that the client may write"
                    : "limits.delivery_timeout is over");
    }
}

/* A topic that is created again, as on a restored cluster, has another id. Producers then go by its
 * name. A broker that is merely slow to learn of a new topic gets a moment first. */
static bool has_lost_its_id(const struct kept_partition *p, uint64_t now_ms)
{
    return p->name != NULL && p->unknown_since_ms != 0 &&
           now_ms > p->unknown_since_ms + UNKNOWN_ID_FOR_MS;
}

static bool wants_own_conn(const struct kept_partition *p, uint64_t now_ms)
{
    return p->first != NULL && p->first->is_authorized && p->sender_count == 0 &&
           !p->has_own_link && now_ms >= p->own_retry_ms;
}

static size_t assign_own_conn(struct kept_partition *p, struct own_conn *wanted, size_t count,
                              uint64_t now_ms)
{
    size_t i = 0;
    while (i < count &&
           (wanted[i].conn->producer != p->producer || wanted[i].leader_id != p->leader_id)) {
        i++;
    }
    if (i == OWN_CONNS_PER_SWEEP) {
        return count;
    }
    if (i == count) {
        wanted[count++] = (struct own_conn){accumulator_conn_new(p->producer, true), p->leader_id};
    }
    (void)partition_link_use(wanted[i].conn, p, now_ms);
    return count;
}

size_t accumulator_sweep(struct accumulator *a, uint64_t now_ms, uint64_t delivery_timeout_ms,
                         struct own_conn wanted[OWN_CONNS_PER_SWEEP])
{
    size_t count = 0;
    pthread_mutex_lock(&a->lock);
    for (struct list_link *at = a->waiting.next, *next = NULL; at != &a->waiting; at = next) {
        next = at->next;
        struct kept_partition *p = waiting_partition(at);
        if (p->producer->identity.acks != ACKS_NONE) {
            continue;
        }
        p->has_expired_batches =
            p->is_in_flight && has_expired(p->first, now_ms, delivery_timeout_ms);
        if (p->is_in_flight) {
            continue;
        }
        give_up_expired(p, now_ms, delivery_timeout_ms);
        if (has_lost_its_id(p, now_ms)) {
            kept_partition_move_to_name(p);
        }
        if (wants_own_conn(p, now_ms)) {
            count = assign_own_conn(p, wanted, count, now_ms);
        }
        kept_partition_tidy(p);
    }
    pthread_mutex_unlock(&a->lock);
    return count;
}

void accumulator_give_up(struct accumulator *a, const char *cause)
{
    pthread_mutex_lock(&a->lock);
    for (struct list_link *at = a->waiting.next, *next = NULL; at != &a->waiting; at = next) {
        next = at->next;
        struct kept_partition *p = waiting_partition(at);
        if (!p->is_in_flight && p->producer->identity.acks == ACKS_NONE) {
            give_up(p, p->appended - p->removed, cause);
            kept_partition_tidy(p);
        }
    }
    pthread_mutex_unlock(&a->lock);
}

size_t accumulator_failing_partitions(struct accumulator *a)
{
    size_t count = 0;
    pthread_mutex_lock(&a->lock);
    for (struct list_link *at = a->waiting.next; at != &a->waiting; at = at->next) {
        count += waiting_partition(at)->error_code != ERROR_NONE;
    }
    pthread_mutex_unlock(&a->lock);
    return count;
}
