#include "proxy/queues/share/session.h"

#include <utlist.h>

enum {
    SESSIONS_MAX = 1 << 16,
    PARTITIONS_IN_ALL_MAX = 1 << 22,
    /* How far a fetch looks past records of other brokers' partitions. */
    SKIPS_MAX = 4096,
};

static struct share_groups *share_groups_of(const struct share_session *session)
{
    return session->sharer->team->teams;
}

static int by_index(const void *left, const void *right)
{
    int32_t a = *(const int32_t *)left;
    int32_t b = *(const int32_t *)right;
    return (a > b) - (a < b);
}

static int32_t *find_partition(const struct session_topic *interest, int32_t index)
{
    return bsearch(&index, interest->partitions, interest->partition_count, sizeof index, by_index);
}

static struct session_topic *find_session_topic(const struct share_session *session,
                                                struct uuid topic_id)
{
    struct session_topic *interest = session->interests;
    while (interest != NULL && !uuid_equal(interest->topic_id, topic_id)) {
        interest = interest->next;
    }
    return interest;
}

struct acquired *session_find_hand(const struct share_session *session, struct uuid topic_id)
{
    const struct share_session *each;
    DL_FOREACH (session->sharer->sessions, each) {
        const struct session_topic *interest = find_session_topic(each, topic_id);
        if (interest != NULL && interest->hand != NULL) {
            return interest->hand;
        }
    }
    return NULL;
}

void session_topic_attach(struct session_topic *interest, const char *topic)
{
    const struct share_session *session = interest->session;
    interest->hand = session_find_hand(session, interest->topic_id);
    if (interest->hand != NULL) {
        interest->hand->references++;
    } else {
        struct share_member *sharer = session->sharer;
        interest->hand = acquired_new(
            share_queue_acquire(&share_groups_of(session)->supplies, sharer->team->id, topic),
            sharer->label, &sharer->workload);
    }
}

static void abandon(struct session_topic *interest, bool all, enum queue_leave_reason parting)
{
    struct acquired *hand = interest->hand;
    for (struct chunk *card = hand->holdings.cards; card != NULL; card = card->hh.next) {
        bool is_lost = all || find_partition(interest, (int32_t)card->key.partition) == NULL;
        for (size_t i = 0; is_lost && i < CHUNK_OFFSETS; i++) {
            if (card->places[i].taker == interest) {
                acquired_abandon(hand, &card->places[i], parting);
            }
        }
    }
    acquired_tidy(hand);
}

void session_topic_detach(struct session_topic *interest, enum queue_leave_reason parting)
{
    if (interest->hand != NULL) {
        abandon(interest, true, parting);
        acquired_release(interest->hand);
        interest->hand = NULL;
    }
}

/* A redriven record has its original's offset, and an acknowledgement could not tell them apart. */
static bool wants(void *context, const struct record *record)
{
    const struct session_topic *interest = context;
    int32_t partition = acquired_partition_of(interest->hand, record);
    return find_partition(interest, partition) != NULL &&
           acquired_index_find(&interest->hand->holdings, partition, record->offset) == NULL;
}

struct queue_filter session_topic_sieve(struct session_topic *interest)
{
    return (struct queue_filter){.wants = wants, .context = interest, .skips_left = SKIPS_MAX};
}

static void set_partition_count(struct session_topic *interest, size_t count)
{
    interest->session->partition_count += count - interest->partition_count;
    share_groups_of(interest->session)->partition_count += count - interest->partition_count;
    interest->partition_count = count;
}

static void session_topic_free(struct session_topic *interest, enum queue_leave_reason parting)
{
    session_topic_detach(interest, parting);
    set_partition_count(interest, 0);
    share_groups_of(interest->session)->topic_count--;
    DL_DELETE(interest->session->interests, interest);
    free(interest->partitions);
    free(interest);
}

static void add_partitions(struct share_session *session, const struct share_topic *topic)
{
    struct session_topic *interest = find_session_topic(session, topic->topic_id);
    if (interest == NULL) {
        interest = mem_alloc(sizeof *interest);
        interest->session = session;
        interest->topic_id = topic->topic_id;
        interest->partitions = mem_alloc(sizeof *interest->partitions);
        DL_APPEND(session->interests, interest);
        share_groups_of(session)->topic_count++;
    }
    size_t count = interest->partition_count;
    for (size_t i = 0; i < topic->partition_count; i++) {
        int32_t index = topic->partitions[i].partition_index;
        if (find_partition(interest, index) != NULL) {
            continue;
        }
        if (count == interest->partition_count) {
            interest->partitions =
                mem_resize(interest->partitions, count + topic->partition_count - i, sizeof index);
        }
        interest->partitions[count++] = index;
    }
    if (count > interest->partition_count) {
        qsort(interest->partitions, count, sizeof(int32_t), by_index);
        size_t kept = 1;
        for (size_t i = 1; i < count; i++) {
            if (interest->partitions[i] != interest->partitions[kept - 1]) {
                interest->partitions[kept++] = interest->partitions[i];
            }
        }
        interest->partitions = mem_resize(interest->partitions, kept, sizeof(int32_t));
        set_partition_count(interest, kept);
    }
}

static void forget_partitions(struct session_topic *interest, struct int32_list forgotten)
{
    bool *is_forgotten = mem_array(interest->partition_count + 1, sizeof *is_forgotten);
    for (size_t i = 0; i < int32_list_count(forgotten); i++) {
        const int32_t *found = find_partition(interest, int32_list_at(forgotten, i));
        if (found != NULL) {
            is_forgotten[found - interest->partitions] = true;
        }
    }
    size_t kept = 0;
    for (size_t i = 0; i < interest->partition_count; i++) {
        if (!is_forgotten[i]) {
            interest->partitions[kept++] = interest->partitions[i];
        }
    }
    free(is_forgotten);
    set_partition_count(interest, kept);
    if (kept == 0) {
        session_topic_free(interest, QUEUE_RECALLED);
        return;
    }
    interest->partitions = mem_resize(interest->partitions, kept, sizeof(int32_t));
    if (interest->hand != NULL) {
        abandon(interest, false, QUEUE_RECALLED);
    }
}

bool session_update(struct share_session *session, const struct share_request *request)
{
    for (size_t i = 0; i < request->topic_count; i++) {
        add_partitions(session, &request->topics[i]);
    }
    for (size_t i = 0; i < request->forgotten_count; i++) {
        const struct forgotten_topic *topic = &request->forgotten_topics_data[i];
        struct session_topic *interest = find_session_topic(session, topic->topic_id);
        if (interest != NULL) {
            forget_partitions(interest, topic->partitions);
        }
    }
    const struct share_groups *teams = share_groups_of(session);
    return session->partition_count <= SESSION_PARTITIONS_MAX &&
           teams->partition_count <= PARTITIONS_IN_ALL_MAX &&
           teams->topic_count <= SHARE_TOPICS_IN_ALL_MAX;
}

void session_see_off(struct share_session *session)
{
    struct session_topic *interest;
    DL_FOREACH (session->interests, interest) {
        delayed_fetch_move(&interest->spot, NULL);
    }
    session->guest = NULL;
}

static void dismiss_guest(struct share_session *session)
{
    struct session_fetch *guest = session->guest;
    if (guest != NULL) {
        session_see_off(session);
        guest->dismiss(guest);
    }
}

void session_close(struct share_session *session, enum queue_leave_reason parting)
{
    dismiss_guest(session);
    struct session_topic *interest, *next;
    DL_FOREACH_SAFE (session->interests, interest, next) {
        session_topic_free(interest, parting);
    }
    close_watch_move(&session->tie, NULL);
    share_groups_of(session)->session_count--;
    DL_DELETE(session->sharer->sessions, session);
    share_member_let_go(session->sharer);
    free(session);
}

static void on_cut(void *context, bool by_client)
{
    session_close(context, by_client ? QUEUE_DIED : QUEUE_RECALLED);
}

static struct share_session *session_open(struct share_groups *teams, struct queue_request *call,
                                          const struct share_request *request)
{
    struct share_member *sharer =
        teams->session_count < SESSIONS_MAX
            ? share_member_get(teams, call, request->group_id, request->member_id)
            : NULL;
    if (sharer == NULL) {
        metric_add(teams->refusals, 1);
        call->error_code = ERROR_SHARE_SESSION_LIMIT_REACHED;
        return NULL;
    }
    struct share_session *session = mem_alloc(sizeof *session);
    session->sharer = sharer;
    session->node_id = call->peer->node_id;
    session->next_epoch = 1;
    session->tie = (struct close_watch){.cut = on_cut, .context = session};
    close_watch_move(&session->tie, call->caller);
    DL_APPEND(sharer->sessions, session);
    teams->session_count++;
    return session;
}

struct share_session *session_enter(struct share_groups *teams, struct queue_request *call,
                                    const struct share_request *request)
{
    const struct share_member *sharer =
        share_groups_find_share_member(teams, request->group_id, request->member_id);
    struct share_session *session = NULL;
    if (sharer != NULL) {
        DL_SEARCH_SCALAR(sharer->sessions, session, node_id, call->peer->node_id);
    }
    int32_t epoch = request->share_session_epoch;
    if (epoch == SHARE_EPOCH_OPEN && call->header->api_key == API_SHARE_FETCH) {
        if (session != NULL) {
            session_close(session, QUEUE_RECALLED);
        }
        return session_open(teams, call, request);
    }
    if (session == NULL && epoch != SHARE_EPOCH_OPEN) {
        call->error_code = ERROR_SHARE_SESSION_NOT_FOUND;
        return NULL;
    }
    if (session == NULL || (epoch != session->next_epoch && epoch != SHARE_EPOCH_CLOSE)) {
        call->error_code = ERROR_INVALID_SHARE_SESSION_EPOCH;
        return NULL;
    }
    session->next_epoch = session->next_epoch < INT32_MAX ? session->next_epoch + 1 : 1;
    dismiss_guest(session);
    return session;
}
