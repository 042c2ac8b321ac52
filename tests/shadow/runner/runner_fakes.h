/*
 * runner_fakes: a one-broker cluster, a store, a producer and a gate for the runner's tests.
 *
 * The cluster stands behind the fake client. The others replace the real functions at link time,
 * which is why they are in a header: in a source file they would replace them in every test.
 *
 * Limits   Two topics of one partition each, and one namespace in the store.
 * Threads  Any. `fake_lock` covers all of `fake` that is not atomic.
 */
#pragma once

#include <poll.h>
#include <pthread.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/wire/records/record_batch_writer.h"
#include "shadow/client/producer.h"
#include "shadow/gate/gate.h"
#include "shadow/store/store.h"
#include "tests/support/fake_client.h"

#define TOPIC "jobs"
#define GROUP "workers"

enum {
    FAKE_ITEMS_MAX = 32
};

struct fake_topic {
    atomic_bool exists;
    uint8_t id;
    struct record *records[FAKE_ITEMS_MAX];
    _Atomic int64_t end;
};

struct fake_group {
    _Atomic int64_t offset; /* -1 for none */
    char metadata[256];
    atomic_int commits;
};

/* NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables): the fakes get no context */
static pthread_mutex_t fake_lock = PTHREAD_MUTEX_INITIALIZER;

static struct fakes {
    struct arena arena;
    struct fake_topic source, dlq;
    struct fake_group mirror, plain, heartbeat;
    _Atomic int64_t age_ms;  /* of the records that are appended */
    const char *share_reset; /* the group's share.auto.offset.reset, or NULL */
    atomic_int fetches;

    struct store_change rows[FAKE_ITEMS_MAX]; /* by key */
    size_t row_count;
    struct slice store_namespace;
    struct store_version version;
    char store_id[16];
    uint64_t last_token;
    atomic_bool store_is_down;
    atomic_bool store_is_slow; /* commits wait until it is cleared */
    atomic_int commits_waiting;

    atomic_bool producer_fails;
    atomic_int produce_failures;

    atomic_bool gate_holds;
    atomic_bool cluster_is_in_doubt;
} fake;
/* NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables) */

/* The cluster. */

static struct fake_topic *fake_topic(const char *name)
{
    return strcmp(name, TOPIC) == 0 ? &fake.source : &fake.dlq;
}

static void fake_append(struct fake_topic *topic, struct record record)
{
    pthread_mutex_lock(&fake_lock);
    record.timestamp_ms = clock_unix_ms() - fake.age_ms;
    CHECK(topic->end < FAKE_ITEMS_MAX);
    topic->records[topic->end++] = record_new(&record);
    pthread_mutex_unlock(&fake_lock);
}

/* Empties the topic, and gives it another id. */
static void fake_recreate(struct fake_topic *topic)
{
    pthread_mutex_lock(&fake_lock);
    while (topic->end > 0) {
        free(topic->records[--topic->end]);
    }
    topic->id++;
    pthread_mutex_unlock(&fake_lock);
}

static bool fake_describe_topics(void *context, const char *const *names, size_t count,
                                 struct arena *arena, struct cluster_view *view,
                                 struct failure *failure)
{
    (void)context, (void)failure;
    static const struct address broker = {"broker", 1};
    static struct partition_view partition = {
        .leader = 1, .replica_count = 1, .in_sync_count = 1, .leader_address = &broker};
    *view = (struct cluster_view){.cluster_id = "cluster", .topic_count = count};
    view->topics = arena_array(arena, count, sizeof *view->topics);
    pthread_mutex_lock(&fake_lock);
    for (size_t i = 0; i < count; i++) {
        const struct fake_topic *topic = fake_topic(names[i]);
        view->topics[i] = (struct topic_view){.name = names[i], .presence = TOPIC_ABSENT};
        if (topic->exists) {
            view->topics[i] = (struct topic_view){.name = names[i],
                                                  .id = {{topic->id}},
                                                  .partitions = &partition,
                                                  .partition_count = 1};
        }
    }
    pthread_mutex_unlock(&fake_lock);
    return true;
}

static bool fake_describe_configs(void *context, const struct address *address,
                                  enum config_owner owner, struct config_view *views, size_t count,
                                  struct arena *arena, struct failure *failure)
{
    (void)context, (void)address, (void)failure;
    for (size_t i = 0; i < count; i++) {
        views[i].value_count = 1;
        views[i].values = arena_array(arena, 1, sizeof *views[i].values);
        views[i].values->key = slice_of("cleanup.policy");
        views[i].values->value = slice_of("delete");
        if (owner == OWNER_GROUP) {
            bool is_set = fake.share_reset != NULL;
            *views[i].values = (struct config_value){
                slice_of("share.auto.offset.reset"), slice_of(is_set ? fake.share_reset : "latest"),
                .source = is_set ? SOURCE_GROUP : SOURCE_BUILT_IN};
        }
    }
    return true;
}

static bool fake_list_offsets(void *context, const struct address *leader,
                              struct offset_query *queries, size_t count, struct failure *failure)
{
    (void)context, (void)leader, (void)failure;
    pthread_mutex_lock(&fake_lock);
    for (size_t i = 0; i < count; i++) {
        const struct fake_topic *topic = fake_topic(queries[i].topic);
        int64_t time_ms = queries[i].time_ms;
        int64_t offset = time_ms == -1 || time_ms == OFFSETS_STABLE_END ? topic->end : 0;
        while (time_ms >= 0 && offset < topic->end &&
               topic->records[offset]->timestamp_ms < time_ms) {
            offset++;
        }
        queries[i].offset = time_ms >= 0 && offset == topic->end ? -1 : offset;
    }
    pthread_mutex_unlock(&fake_lock);
    return true;
}

static struct fake_group *fake_group(const char *name)
{
    if (slice_starts_with(slice_of(name), slice_of("holdfast.store."))) {
        return &fake.heartbeat;
    }
    return strcmp(name, GROUP) == 0 ? &fake.plain : &fake.mirror;
}

static bool fake_fetch_offsets(void *context, struct committed_offsets *offsets,
                               struct failure *failure)
{
    (void)context, (void)failure;
    const struct fake_group *group = fake_group(offsets->group);
    if (offsets->topic == NULL) {
        offsets->items = arena_array(offsets->arena, offsets->count = 1, sizeof *offsets->items);
    }
    pthread_mutex_lock(&fake_lock);
    offsets->items[0].offset = group->offset;
    offsets->items[0].metadata = arena_slice(offsets->arena, slice_of(group->metadata));
    pthread_mutex_unlock(&fake_lock);
    return true;
}

static bool fake_commit_offsets(void *context, struct committed_offsets *offsets,
                                struct failure *failure)
{
    (void)context, (void)failure;
    struct fake_group *group = fake_group(offsets->group);
    struct slice metadata = offsets->items[0].metadata;
    pthread_mutex_lock(&fake_lock);
    snprintf(group->metadata, sizeof group->metadata, "%.*s", (int)metadata.size,
             metadata.size > 0 ? (const char *)metadata.data : "");
    group->offset = offsets->items[0].offset;
    group->commits++;
    pthread_mutex_unlock(&fake_lock);
    return true;
}

static bool fake_admin_request(void *context, enum api_key key, const struct admin_part *body,
                               struct admin_result *result, struct failure *failure)
{
    (void)context, (void)body, (void)result, (void)failure;
    if (key == API_CREATE_TOPICS) {
        fake.dlq.exists = true;
    } else if (key == API_OFFSET_DELETE) {
        pthread_mutex_lock(&fake_lock);
        fake.mirror.offset = -1;
        fake.mirror.metadata[0] = '\0';
        pthread_mutex_unlock(&fake_lock);
    }
    return true;
}

static void fake_read(struct fetch_conn_read *read, struct arena *arena)
{
    const struct fake_topic *topic = fake_topic(arena_string(arena, read->topic));
    struct buffer bytes = {0};
    struct batch_writer batch = batch_writer_start(&bytes);
    pthread_mutex_lock(&fake_lock);
    read->outcome = read->offset > topic->end ? FETCH_CONN_OUT_OF_RANGE : FETCH_CONN_READ;
    read->cause = "the offset is out of range";
    read->stable_end = topic->end;
    for (int64_t offset = read->offset; offset < topic->end; offset++) {
        batch_writer_add(&batch, offset, topic->records[offset], NULL, 0);
    }
    pthread_mutex_unlock(&fake_lock);
    batch_writer_finish(&batch);
    read->records = arena_slice(arena, buffer_slice(&bytes));
    buffer_fini(&bytes);
}

static bool fake_fetch(void *context, const struct fetch_conn_request *request, struct arena *arena,
                       struct fetch_conn_response *response, struct failure *failure)
{
    (void)context, (void)failure;
    fake.fetches++;
    bool has_records = false;
    for (size_t i = 0; i < response->count; i++) {
        fake_read(&response->reads[i], arena);
        has_records |= response->reads[i].records.size > 0;
    }
    if (!has_records && request->wait_ms > 0) {
        (void)poll(NULL, 0, 2); /* as a broker waits for records */
    }
    return true;
}

/* The store. */

struct store {
    char id[sizeof fake.store_id];
};

/* Empties the store, and gives it that id. */
static inline void fake_replace_store(const char *id)
{
    pthread_mutex_lock(&fake_lock);
    fake.row_count = 0;
    fake.version = (struct store_version){0};
    snprintf(fake.store_id, sizeof fake.store_id, "%s", id);
    pthread_mutex_unlock(&fake_lock);
}

struct store *store_connect(const struct context *env, struct failure *failure)
{
    (void)env;
    if (fake.store_is_down) {
        failure_set(failure, "the store is down");
        return NULL;
    }
    struct store *store = mem_alloc(sizeof *store);
    pthread_mutex_lock(&fake_lock);
    memcpy(store->id, fake.store_id, sizeof store->id);
    pthread_mutex_unlock(&fake_lock);
    return store;
}

void store_close(struct store *store)
{
    free(store);
}

const char *store_id(const struct store *store)
{
    return store->id;
}

/* Takes the lock, which the caller releases. `version` is NULL for a read. */
static enum store_result fake_enter_store(const struct store *store,
                                          const struct store_version *version,
                                          struct failure *failure)
{
    pthread_mutex_lock(&fake_lock);
    if (fake.store_is_down || strcmp(store->id, fake.store_id) != 0) {
        failure_set(failure, "the store is down");
        return STORE_FAILED;
    }
    return version == NULL || store_versions_equal(*version, fake.version) ? STORE_OK
                                                                           : STORE_CONFLICT;
}

static void fake_apply_change(struct store_change change)
{
    size_t at = 0;
    while (at < fake.row_count && slice_compare(fake.rows[at].key, change.key) < 0) {
        at++;
    }
    struct store_change *row = &fake.rows[at];
    if (at < fake.row_count && slice_compare(row->key, change.key) == 0) {
        memmove(row, row + 1, (--fake.row_count - at) * sizeof *row);
    }
    if (change.value.data != NULL) {
        CHECK(fake.row_count + 1 < FAKE_ITEMS_MAX);
        memmove(row + 1, row, (fake.row_count++ - at) * sizeof *row);
        *row = (struct store_change){arena_slice(&fake.arena, change.key),
                                     arena_slice(&fake.arena, change.value)};
    }
}

enum store_result store_commit(struct store *store, struct slice name,
                               struct store_version *version, const struct store_change *changes,
                               size_t count, struct failure *failure)
{
    if (fake.store_is_slow) {
        fake.commits_waiting++;
        while (fake.store_is_slow) {
            (void)poll(NULL, 0, 1);
        }
        fake.commits_waiting--;
    }
    enum store_result result = fake_enter_store(store, version, failure);
    if (result == STORE_OK) {
        for (size_t i = 0; i < count; i++) {
            fake_apply_change(changes[i]);
        }
        fake.store_namespace = arena_slice(&fake.arena, name);
        *version = fake.version =
            (struct store_version){++fake.last_token, version->commit_number + 1};
    }
    pthread_mutex_unlock(&fake_lock);
    return result;
}

void store_commit_all(struct store *store, struct store_write *writes, size_t count)
{
    for (struct store_write *w = writes; w < writes + count; w++) {
        w->result = store_commit(store, w->ns, &w->version, w->changes, w->count, w->failure);
    }
}

enum store_result store_snapshot(struct store *store, struct slice name, struct slice first,
                                 struct store_version *version, store_visit_fn *visit,
                                 void *context, struct failure *failure)
{
    (void)name, (void)first;
    enum store_result result = fake_enter_store(store, NULL, failure);
    for (size_t i = 0; result == STORE_OK && visit != NULL && i < fake.row_count; i++) {
        visit(context, fake.rows[i].key, fake.rows[i].value);
    }
    *version = fake.version;
    pthread_mutex_unlock(&fake_lock);
    return result;
}

enum store_result store_peek(struct store *store, const struct slice *names,
                             struct store_version *versions, size_t count, struct failure *failure)
{
    CHECK(count == 1);
    return store_snapshot(store, names[0], slice_of(""), versions, NULL, NULL, failure);
}

enum store_result store_erase(struct store *store, struct slice name,
                              const struct store_version *version, struct failure *failure)
{
    (void)name;
    enum store_result result = fake_enter_store(store, version, failure);
    if (result == STORE_OK) {
        fake.row_count = 0;
        fake.version = (struct store_version){0};
    }
    pthread_mutex_unlock(&fake_lock);
    return result;
}

enum store_result store_list(struct store *store, struct slice prefix, store_visit_fn *visit,
                             void *context, struct failure *failure)
{
    (void)prefix;
    enum store_result result = fake_enter_store(store, NULL, failure);
    if (result == STORE_OK && fake.row_count > 0) {
        visit(context, fake.store_namespace, slice_of(""));
    }
    pthread_mutex_unlock(&fake_lock);
    return result;
}

/* The producer. A record reaches the log at the next poll. */

struct producer {
    producer_delivery_fn *answer;
    void (*wake)(void *context);
    void *context;
    struct record *records[FAKE_ITEMS_MAX];
    void *tickets[FAKE_ITEMS_MAX];
    size_t sent, answered;
};

struct producer *producer_open(const struct context *env, enum producer_style style,
                               producer_delivery_fn *answer, void (*wake)(void *context),
                               void *context, struct failure *failure)
{
    (void)env, (void)style, (void)failure;
    struct producer *producer = mem_alloc(sizeof *producer);
    *producer = (struct producer){.answer = answer, .wake = wake, .context = context};
    return producer;
}

bool producer_send(struct producer *producer, const char *topic, const struct record *record,
                   void *ticket, struct failure *failure)
{
    (void)failure;
    CHECK(strcmp(topic, TOPIC ".dlq") == 0 && fake.dlq.exists && producer->sent < FAKE_ITEMS_MAX);
    producer->records[producer->sent] = record_new(record);
    producer->tickets[producer->sent++] = ticket;
    producer->wake(producer->context);
    return true;
}

void producer_poll(struct producer *producer)
{
    while (!producer_is_idle(producer)) {
        size_t i = producer->answered++;
        if (fake.producer_fails) {
            fake.produce_failures++;
            producer->answer(producer->tickets[i], PRODUCER_FAILED, "no leader");
        } else {
            fake_append(&fake.dlq, *producer->records[i]);
            producer->answer(producer->tickets[i], PRODUCER_WRITTEN, NULL);
        }
        free(producer->records[i]);
    }
}

bool producer_is_idle(const struct producer *producer)
{
    return producer->answered == producer->sent;
}

void producer_cancel(struct producer *producer)
{
    (void)producer;
}

void producer_close(struct producer *producer)
{
    if (producer != NULL) {
        producer_poll(producer);
        free(producer);
    }
}

const char *producer_error_text(int16_t error_code)
{
    (void)error_code;
    return "an error";
}

/* The gate. */

struct gate_posture gate_posture(struct gate *g)
{
    (void)g;
    return (struct gate_posture){.stage = fake.gate_holds ? GATE_HELD : GATE_OPEN,
                                 .is_in_doubt = fake.cluster_is_in_doubt};
}

bool gate_holds_group(struct gate *g, struct slice group)
{
    (void)g, (void)group;
    return fake.gate_holds;
}

bool gate_holds_topic(struct gate *g, struct slice name, struct uuid id)
{
    (void)g, (void)name, (void)id;
    return false;
}

void gate_see_cluster(struct gate *g, struct slice id)
{
    (void)g, (void)id;
}

/* Life cycle. */

static void fakes_init(struct fake_client *client)
{
    fake = (struct fakes){
        .source = {.exists = true, .id = 1},
        .dlq.id = 100,
        .mirror.offset = -1,
        .plain.offset = -1,
        .store_id = "first",
    };
    *client = (struct fake_client){
        .describe_topics = fake_describe_topics,
        .describe_configs = fake_describe_configs,
        .list_offsets = fake_list_offsets,
        .fetch_offsets = fake_fetch_offsets,
        .commit_offsets = fake_commit_offsets,
        .admin_request = fake_admin_request,
        .fetch = fake_fetch,
    };
}

static void fakes_fini(void)
{
    fake_recreate(&fake.source);
    fake_recreate(&fake.dlq);
    arena_fini(&fake.arena);
}
