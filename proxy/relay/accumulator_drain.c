/* accumulator_drain: which batches a connection may send now, and whether it may add more. */
#include "proxy/relay/accumulator_internal.h"

enum {
    REQUEST_BYTES_MAX = 4 << 20,
    MISDIRECTED_RETRY_MS = 1000,
    OWN_LINK_IDLE_MS = 2000,
    LINK_IDLE_MS = 20 * 1000,
};

static bool is_behind_a_closing_conn(const struct accumulator_conn *conn)
{
    const struct list_link *closing = &conn->producer->closing;
    return !list_is_empty(closing) && closing->next != &conn->closing;
}

static size_t memory_limit(const struct accumulator *a)
{
    return budget_ceiling(a->budget, CLAIM_RESPONSE);
}

bool accumulator_conn_is_full(const struct accumulator_conn *conn)
{
    const struct accumulator *a = conn->producer->accumulator;
    size_t memory = memory_limit(a);
    size_t all_bytes = atomic_load(&a->bytes);
    return conn->held_bytes >= memory / 32 || (conn->held_bytes > 0 && all_bytes >= memory / 4) ||
           all_bytes >= memory / 8 * 3 || is_behind_a_closing_conn(conn);
}

static bool doubts_broker(const struct accumulator_conn *conn, const struct kept_partition *p)
{
    return p->error_code == ERROR_DISCONNECTED && conn->conns_lost < p->conns_lost;
}

/* A connection of holdfast's own keeps a partition only while no client's can send it. */
static void refresh_own_link(struct accumulator_conn *conn, struct partition_link *link,
                             uint64_t now_ms)
{
    const struct kept_partition *p = link->partition;
    bool may_get_more = p->link_count > 1 && now_ms < link->used_ms + OWN_LINK_IDLE_MS;
    if (!p->is_in_flight && (p->sender_count > 0 || (p->first == NULL && !may_get_more))) {
        partition_link_free(conn, link);
        return;
    }
    conn->status.has_work = true;
    conn->status.doubts_broker |= doubts_broker(conn, p);
    conn->status.awaits_another |= p->error_code == ERROR_NONE || p->is_in_flight;
}

static void refresh_link(struct accumulator_conn *conn, struct partition_link *link)
{
    const struct kept_partition *p = link->partition;
    const struct accumulator *a = conn->producer->accumulator;
    if (p->first == NULL && atomic_load(&a->bytes) >= memory_limit(a) / 8) {
        partition_link_free(conn, link); /* idle links must not take the room of batches */
        return;
    }
    if (p->first == NULL) {
        list_link_remove(&link->active);
        partition_link_recount(conn, link);
        return;
    }
    conn->held_bytes += p->bytes;
    conn->status.has_partitions = true;
    conn->status.is_ahead |= kept_partition_is_ahead(p);
    if (link->appended > p->removed && !conn->is_disconnected) {
        conn->status.has_work = true;
        conn->status.has_untried |= p->error_code == ERROR_NONE;
        conn->status.doubts_broker |= doubts_broker(conn, p);
        conn->status.lacks_rights |= p->unauthorized > 0;
    }
    conn->status.awaits_another |= p->error_code == ERROR_NONE || p->is_in_flight;
}

static void prune_idle_links(struct accumulator_conn *conn, uint64_t now_ms)
{
    conn->pruned_ms = now_ms;
    for (struct partition_link *link = conn->links, *next = NULL; link != NULL; link = next) {
        next = link->hh.next;
        if (!list_link_is_listed(&link->active) && now_ms > link->used_ms + LINK_IDLE_MS) {
            partition_link_free(conn, link);
        }
    }
}

void accumulator_refresh(struct accumulator_conn *conn, bool is_closing, uint64_t now_ms)
{
    struct accumulator *a = conn->producer->accumulator;
    pthread_mutex_lock(&a->lock);
    if (!is_closing) {
        list_link_remove(&conn->closing);
    } else if (!list_link_is_listed(&conn->closing)) {
        list_append(&conn->producer->closing, &conn->closing);
    }
    conn->status = (struct accumulator_status){.awaits_another = is_behind_a_closing_conn(conn)};
    conn->held_bytes = 0;
    for (struct list_link *at = conn->active.next, *next = NULL; at != &conn->active; at = next) {
        next = at->next;
        if (conn->is_own) {
            refresh_own_link(conn, active_link(at), now_ms);
        } else {
            refresh_link(conn, active_link(at));
        }
    }
    if (now_ms > conn->pruned_ms + LINK_IDLE_MS / 4) {
        prune_idle_links(conn, now_ms);
    }
    conn->status.is_full = accumulator_conn_is_full(conn);
    pthread_mutex_unlock(&a->lock);
}

struct accumulator_status accumulator_status(const struct accumulator_conn *conn)
{
    return conn->status;
}

/* A misdirected connection still tries now and then. Its broker may only have been slow to learn of
 * the partition, and its error shows again that the client may write. */
static bool is_due(const struct accumulator_conn *conn, const struct partition_link *link,
                   uint64_t now_ms)
{
    const struct kept_partition *p = link->partition;
    return p->first != NULL && !p->is_in_flight && !p->has_expired_batches &&
           now_ms >= p->retry_ms && !doubts_broker(conn, p) &&
           accumulator_conn_may_send(conn, p->first) &&
           (link->misdirected_ms == 0 ||
            (p->sender_count == 0 && (!p->has_own_link || p->unauthorized > 0) &&
             now_ms >= link->misdirected_ms + MISDIRECTED_RETRY_MS));
}

/* Returns the bytes that it took: at least one batch, and more as far as they fit in `room`. */
static size_t drain_partition(const struct accumulator_conn *conn, struct partition_link *link,
                              size_t room, uint64_t now_ms, struct buffer *out)
{
    struct kept_partition *p = link->partition;
    struct drained drained = {p->first->data, link, p->first, 1, now_ms};
    size_t bytes = p->first->data.records.size;
    size_t count_max = link->misdirected_ms == 0 ? p->merge_count_max : 1;
    room = room < p->merge_bytes_max ? room : p->merge_bytes_max;
    for (const struct kept_batch *batch = p->first->next;
         batch != NULL && drained.count < count_max && bytes + batch->data.records.size <= room &&
         accumulator_conn_may_send(conn, batch);
         batch = batch->next) {
        bytes += batch->data.records.size;
        drained.count++;
    }
    p->is_in_flight = true;
    buffer_append(out, (struct slice){(const uint8_t *)&drained, sizeof drained});
    return bytes;
}

void accumulator_drain(struct accumulator_conn *conn, uint64_t now_ms, struct buffer *out)
{
    struct accumulator *a = conn->producer->accumulator;
    pthread_mutex_lock(&a->lock);
    size_t limit = now_ms < a->small_requests_until_ms ? MERGED_BYTES_MAX : REQUEST_BYTES_MAX;
    size_t bytes = 0;
    struct list_link *at = conn->active.next;
    for (; at != &conn->active; at = at->next) {
        struct partition_link *link = active_link(at);
        if (!is_due(conn, link, now_ms)) {
            continue;
        }
        if (bytes > 0 && bytes + link->partition->first->data.records.size > limit) {
            break;
        }
        bytes += drain_partition(conn, link, limit - bytes, now_ms, out);
        link->partition->in_flight_bytes = bytes;
        link->used_ms = now_ms;
    }
    if (at != &conn->active) { /* the next request starts with the partition that did not fit */
        list_link_remove(&conn->active);
        list_append(at, &conn->active);
    }
    pthread_mutex_unlock(&a->lock);
}
