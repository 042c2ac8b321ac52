#include "proxy/queues/share/session.h"

#include <utlist.h>

#include "proxy/queues/share/delayed_share_fetch.h"
#include "proxy/queues/share/liveness.h"

enum {
    SESSIONS_MAX = 1 << 16,
    PARTITIONS_IN_ALL_MAX = 1 << 22,
    /* How far a fetch looks past other brokers' retries, and their records with priorities. */
    SKIPS_MAX = 4096,
};

static int by_index(const void *left, const void *right)
{
    int32_t a = *(const int32_t *)left;
    int32_t b = *(const int32_t *)right;
    return (a > b) - (a < b);
}

static int32_t *find_partition(const struct session_topic *session_topic, int32_t index)
{
    return bsearch(&index, session_topic->partitions, session_topic->partition_count, sizeof index,
                   by_index);
}

static struct session_topic *find_session_topic(const struct share_session *session,
                                                struct uuid topic_id)
{
    struct session_topic *session_topic = session->topics;
    while (session_topic != NULL && !uuid_equal(session_topic->topic_id, topic_id)) {
        session_topic = session_topic->next;
    }
    return session_topic;
}

struct acquired *session_find_acquired(const struct share_session *session, struct uuid topic_id)
{
    const struct share_session *each;
    DL_FOREACH (session->member->sessions, each) {
        const struct session_topic *session_topic = find_session_topic(each, topic_id);
        if (session_topic != NULL && session_topic->acquired != NULL) {
            return session_topic->acquired;
        }
    }
    return NULL;
}

void session_topic_attach(struct session_topic *session_topic, const char *topic)
{
    const struct share_session *session = session_topic->session;
    session_topic->acquired = session_find_acquired(session, session_topic->topic_id);
    if (session_topic->acquired != NULL) {
        session_topic->acquired->references++;
    } else {
        session_topic->acquired = acquired_new(&share_groups_of(session->member)->handles,
                                               &session->member->common, topic);
    }
}

static void abandon(struct session_topic *session_topic, bool all, enum queue_leave_reason reason)
{
    struct acquired *acquired = session_topic->acquired;
    for (struct chunk *chunk = acquired->index.chunks; chunk != NULL; chunk = chunk->hh.next) {
        bool is_lost = all || find_partition(session_topic, (int32_t)chunk->key.partition) == NULL;
        for (size_t i = 0; is_lost && i < CHUNK_OFFSETS; i++) {
            if (chunk_has(chunk, i) && chunk->records[i].session_topic == session_topic) {
                acquired_abandon(acquired, &chunk->records[i], reason);
            }
        }
    }
    acquired_return_abandoned(acquired);
}

void session_topic_detach(struct session_topic *session_topic, enum queue_leave_reason reason)
{
    if (session_topic->acquired != NULL) {
        abandon(session_topic, true, reason);
        acquired_release(session_topic->acquired);
        session_topic->acquired = NULL;
    }
}

/* A redriven record has its original's offset, and an acknowledgement could not tell them apart. */
static bool wants(void *context, const struct record *record)
{
    const struct session_topic *session_topic = context;
    int32_t partition = acquired_partition_of(session_topic->acquired, record);
    const struct offset_range range = {partition, record->offset, record_run_count(record)};
    return find_partition(session_topic, partition) != NULL &&
           acquired_index_count(&session_topic->acquired->index, range) == 0;
}

struct queue_filter session_topic_filter(struct session_topic *session_topic)
{
    return (struct queue_filter){.wants = wants,
                                 .context = session_topic,
                                 .skips_left = SKIPS_MAX,
                                 .partitions = session_topic->partitions,
                                 .partition_count = session_topic->partition_count};
}

static void set_partition_count(struct session_topic *session_topic, size_t count)
{
    session_topic->session->partition_count += count - session_topic->partition_count;
    share_groups_of(session_topic->session->member)->partition_count +=
        count - session_topic->partition_count;
    session_topic->partition_count = count;
}

static void session_topic_free(struct session_topic *session_topic, enum queue_leave_reason reason)
{
    session_topic_detach(session_topic, reason);
    set_partition_count(session_topic, 0);
    share_groups_of(session_topic->session->member)->topic_count--;
    DL_DELETE(session_topic->session->topics, session_topic);
    free(session_topic->partitions);
    free(session_topic);
}

static void add_partitions(struct share_session *session, const struct share_topic *topic)
{
    struct session_topic *session_topic = find_session_topic(session, topic->topic_id);
    if (session_topic == NULL) {
        session_topic = mem_alloc(sizeof *session_topic);
        session_topic->session = session;
        session_topic->topic_id = topic->topic_id;
        session_topic->partitions = mem_alloc(sizeof *session_topic->partitions);
        DL_APPEND(session->topics, session_topic);
        share_groups_of(session->member)->topic_count++;
    }
    size_t count = session_topic->partition_count;
    for (size_t i = 0; i < topic->partition_count; i++) {
        int32_t index = topic->partitions[i].partition_index;
        if (find_partition(session_topic, index) != NULL) {
            continue;
        }
        if (count == session_topic->partition_count) {
            session_topic->partitions = mem_resize(
                session_topic->partitions, count + topic->partition_count - i, sizeof index);
        }
        session_topic->partitions[count++] = index;
    }
    if (count > session_topic->partition_count) {
        qsort(session_topic->partitions, count, sizeof(int32_t), by_index);
        size_t kept = 1;
        for (size_t i = 1; i < count; i++) {
            if (session_topic->partitions[i] != session_topic->partitions[kept - 1]) {
                session_topic->partitions[kept++] = session_topic->partitions[i];
            }
        }
        session_topic->partitions = mem_resize(session_topic->partitions, kept, sizeof(int32_t));
        set_partition_count(session_topic, kept);
    }
}

static void forget_partitions(struct session_topic *session_topic, struct int32_list forgotten)
{
    bool *is_forgotten = mem_array(session_topic->partition_count + 1, sizeof *is_forgotten);
    for (size_t i = 0; i < int32_list_count(forgotten); i++) {
        const int32_t *found = find_partition(session_topic, int32_list_at(forgotten, i));
        if (found != NULL) {
            is_forgotten[found - session_topic->partitions] = true;
        }
    }
    size_t kept = 0;
    for (size_t i = 0; i < session_topic->partition_count; i++) {
        if (!is_forgotten[i]) {
            session_topic->partitions[kept++] = session_topic->partitions[i];
        }
    }
    free(is_forgotten);
    set_partition_count(session_topic, kept);
    if (kept == 0) {
        session_topic_free(session_topic, QUEUE_RECALLED);
        return;
    }
    session_topic->partitions = mem_resize(session_topic->partitions, kept, sizeof(int32_t));
    if (session_topic->acquired != NULL) {
        abandon(session_topic, false, QUEUE_RECALLED);
    }
}

bool session_update(struct share_session *session, const struct share_request *request)
{
    for (size_t i = 0; i < request->topic_count; i++) {
        add_partitions(session, &request->topics[i]);
    }
    for (size_t i = 0; i < request->forgotten_count; i++) {
        const struct forgotten_topic *topic = &request->forgotten_topics_data[i];
        struct session_topic *session_topic = find_session_topic(session, topic->topic_id);
        if (session_topic != NULL) {
            forget_partitions(session_topic, topic->partitions);
        }
    }
    const struct share_groups *groups = share_groups_of(session->member);
    return session->partition_count <= SESSION_PARTITIONS_MAX &&
           groups->partition_count <= PARTITIONS_IN_ALL_MAX &&
           groups->topic_count <= SHARE_TOPICS_IN_ALL_MAX;
}

void session_close(struct share_session *session, enum queue_leave_reason reason)
{
    delayed_share_fetch_cancel(session->fetch);
    struct session_topic *session_topic, *next;
    DL_FOREACH_SAFE (session->topics, session_topic, next) {
        session_topic_free(session_topic, reason);
    }
    close_watch_move(&session->watch, NULL);
    runner_timer_free(session->orphan_timer);
    share_groups_of(session->member)->session_count--;
    DL_DELETE(session->member->sessions, session);
    share_member_free_if_unused(session->member);
    free(session);
}

static struct share_session *session_open(struct share_groups *groups, struct queue_request *req,
                                          const struct share_request *request)
{
    struct share_member *member =
        groups->session_count < SESSIONS_MAX
            ? share_member_get(groups, req, request->group_id, request->member_id)
            : NULL;
    if (member == NULL) {
        metric_add(groups->refusals, 1);
        req->error_code = ERROR_SHARE_SESSION_LIMIT_REACHED;
        return NULL;
    }
    struct share_session *session = mem_alloc(sizeof *session);
    session->member = member;
    session->node_id = req->peer->node_id;
    session->next_epoch = 1;
    liveness_note_request(session, req->conn);
    DL_APPEND(member->sessions, session);
    groups->session_count++;
    return session;
}

struct share_session *session_enter(struct share_groups *groups, struct queue_request *req,
                                    const struct share_request *request)
{
    const struct share_member *member =
        share_member_find(groups, request->group_id, request->member_id);
    struct share_session *session = NULL;
    if (member != NULL) {
        DL_SEARCH_SCALAR(member->sessions, session, node_id, req->peer->node_id);
    }
    int32_t epoch = request->share_session_epoch;
    if (epoch == SHARE_EPOCH_OPEN && req->header->api_key == API_SHARE_FETCH) {
        if (session != NULL) {
            session_close(session, QUEUE_RECALLED);
        }
        return session_open(groups, req, request);
    }
    if (session == NULL && epoch != SHARE_EPOCH_OPEN) {
        req->error_code = ERROR_SHARE_SESSION_NOT_FOUND;
        return NULL;
    }
    if (session == NULL || (epoch != session->next_epoch && epoch != SHARE_EPOCH_CLOSE)) {
        req->error_code = ERROR_INVALID_SHARE_SESSION_EPOCH;
        return NULL;
    }
    session->next_epoch = session->next_epoch < INT32_MAX ? session->next_epoch + 1 : 1;
    liveness_note_request(session, req->conn);
    delayed_share_fetch_cancel(session->fetch);
    return session;
}
