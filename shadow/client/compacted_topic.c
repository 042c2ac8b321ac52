#include "shadow/client/compacted_topic.h"

#include <poll.h>

#include "base/clock.h"
#include "shadow/client/partition_read.h"
#include "shadow/client/producer.h"
#include "shadow/client/queue_admin.h"

enum {
    FETCH_BYTES = 1 << 20,
    REPLICAS = 3,
    WRITE_MS = 5000,
    WRITE_POLL_MS = 2,
};

struct pending_writes {
    size_t count;
    struct failure failure; /* empty while none has failed */
};

static void start_over(struct compacted_topic *t, struct uuid id)
{
    t->id = id;
    t->next_offset = 0;
    t->on_record(t->context, NULL);
}

static void take_record(void *topic, const struct record *record)
{
    const struct compacted_topic *t = topic;
    t->on_record(t->context, &(struct key_value){record->key, record->value});
}

static enum compacted_read fetch_until(struct compacted_topic *t, struct fetch_conn *conn,
                                       int64_t end_offset, struct failure *failure)
{
    while (t->next_offset < end_offset) {
        struct partition_read read = {t->name,     0,           t->next_offset,
                                      FETCH_BYTES, take_record, .context = t};
        enum partition_read_result result = partition_read(conn, &read, failure);
        t->next_offset = read.next_offset;
        if (result != PARTITION_READ) {
            return result == PARTITION_REFUSED ? COMPACTED_REFUSED : COMPACTED_FAILED;
        }
        if (read.next_offset <= read.offset) {
            failure_set(failure, "the leader sent no records");
            return COMPACTED_FAILED;
        }
    }
    return COMPACTED_READ;
}

enum compacted_read compacted_topic_read(struct compacted_topic *t,
                                         const struct cluster_view *cluster,
                                         struct failure *failure)
{
    const struct topic_view *topic = NULL;
    t->was_refused = false;
    for (size_t i = 0; i < cluster->topic_count; i++) {
        topic = strcmp(cluster->topics[i].name, t->name) == 0 ? &cluster->topics[i] : topic;
    }
    if (topic == NULL || topic->presence != TOPIC_PRESENT) {
        start_over(t, (struct uuid){0});
        return COMPACTED_ABSENT;
    }
    const struct address *leader =
        topic->partition_count > 0 ? topic->partitions[0].leader_address : NULL;
    struct log_offsets log = {t->name, 0, -1, -1};
    failure_set(failure, "it has no leader that is ready");
    if (leader == NULL || !client_log_offsets(t->client, leader, &log, 1, failure) ||
        log.end_offset < 0) {
        return COMPACTED_FAILED;
    }
    if (!uuid_equal(topic->id, t->id) || log.end_offset < t->next_offset) {
        start_over(t, topic->id);
    }
    t->next_offset = t->next_offset > log.start_offset ? t->next_offset : log.start_offset;
    if (t->next_offset == log.end_offset) {
        return COMPACTED_READ;
    }
    struct fetch_conn *conn = fetch_conn_open(t->client, leader, t->stop_fd, failure);
    if (conn == NULL) {
        return COMPACTED_FAILED;
    }
    enum compacted_read result = fetch_until(t, conn, log.end_offset, failure);
    fetch_conn_close(conn);
    t->was_refused = result == COMPACTED_REFUSED;
    return result;
}

bool compacted_topic_create(struct compacted_topic *t, size_t broker_count, struct failure *failure)
{
    static const struct property settings[] = {
        {"cleanup.policy", "compact"}, {"segment.ms", "86400000"}, {NULL, NULL}};
    struct queue_admin *admin = queue_admin_new(t->client, "");
    bool ok = queue_admin_create_topic(admin, t->name,
                                       broker_count < REPLICAS ? (int32_t)broker_count : REPLICAS,
                                       settings, failure);
    t->was_refused = !ok && (queue_admin_was_denied(admin) || queue_admin_was_refused(admin));
    queue_admin_free(admin);
    return ok;
}

static void on_written(void *ticket, enum producer_result result, const char *error)
{
    struct pending_writes *pending = ticket;
    pending->count--;
    if (result != PRODUCER_WRITTEN && pending->failure.cause[0] == '\0') {
        failure_set(&pending->failure, "%s", error);
    }
}

bool compacted_topic_write(struct compacted_topic *t, const struct key_value *records, size_t count,
                           struct failure *failure)
{
    if (t->producer == NULL) {
        t->producer = producer_open(t->env, PRODUCER_BATCHED, on_written, NULL, NULL, failure);
    }
    struct pending_writes pending = {0};
    bool ok = t->producer != NULL;
    for (size_t i = 0; ok && i < count; i++) {
        struct record record = {.key = records[i].key, .value = records[i].value};
        ok = producer_send(t->producer, t->name, &record, &pending, failure);
        pending.count += ok;
    }
    struct pollfd stop = {.fd = t->stop_fd, .events = POLLIN};
    for (uint64_t until_ms = clock_monotonic_ms() + WRITE_MS; ok && pending.count > 0;) {
        ok = (poll(&stop, 1, WRITE_POLL_MS) <= 0 && clock_monotonic_ms() < until_ms) ||
             failure_set(failure, "the brokers did not confirm the write in time");
        producer_poll(t->producer);
    }
    /* librdkafka retries every other error for longer than this waits. */
    t->was_refused = pending.failure.cause[0] != '\0';
    ok = ok &&
         (pending.failure.cause[0] == '\0' || failure_set(failure, "%s", pending.failure.cause));
    if (!ok) {
        compacted_topic_disconnect(t);
    }
    return ok;
}

void compacted_topic_disconnect(struct compacted_topic *t)
{
    producer_close(t->producer);
    t->producer = NULL;
}
