#include "proxy/gate/cluster_logs.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/wire/errors.h"

enum {
    PAGE_BYTES = 256 * 1024
};

struct leader_conn {
    struct fetch_conn *conn;
    const struct address *address;
    struct failure trouble; /* empty until it has failed */
};

void cluster_logs_fini(struct cluster_logs *logs)
{
    for (size_t i = 0; logs->leaders != NULL && i < logs->snapshot->node_count; i++) {
        if (logs->leaders[i].conn != NULL) {
            fetch_conn_close(logs->leaders[i].conn);
        }
    }
    free(logs->leaders);
    buffer_fini(&logs->page);
}

static bool fail(const struct cluster_log *log, const char *cause)
{
    return failure_set(log->logs->failure, "cannot read %s-%d of cluster %s: %s",
                       log->topic->facts.name, log->partition, log->logs->snapshot->cluster_id,
                       cause);
}

/* NULL after a failure. */
static struct leader_conn *leader_of(const struct cluster_log *log)
{
    struct cluster_logs *logs = log->logs;
    const struct cluster_snapshot *snapshot = logs->snapshot;
    if (clock_monotonic_ms() > logs->deadline_ms) {
        fail(log, "the time for comparing records is up");
        return NULL;
    }
    if (logs->leaders == NULL) {
        logs->leaders = mem_array(snapshot->node_count + 1, sizeof *logs->leaders);
    }
    size_t i = 0;
    while (i < snapshot->node_count &&
           snapshot->node_ids[i] != log->topic->leaders[log->partition]) {
        i++;
    }
    struct leader_conn *leader = &logs->leaders[i];
    if (i == snapshot->node_count) {
        failure_set(&leader->trouble, "it has no leader");
    } else if (leader->address == NULL) {
        leader->address = &snapshot->node_addresses[i];
        struct failure failure;
        leader->conn =
            fetch_conn_open(logs->target->client, leader->address, logs->target->stop_fd, &failure);
        leader->trouble = leader->conn == NULL ? failure : leader->trouble;
    }
    return leader->trouble.cause[0] == '\0' || fail(log, leader->trouble.cause) ? leader : NULL;
}

static bool fetch(const struct cluster_log *log, struct partition_read *read)
{
    struct leader_conn *leader = leader_of(log);
    if (leader == NULL) {
        return false;
    }
    struct failure failure;
    read->topic = log->topic->facts.name;
    read->partition = log->partition;
    read->max_bytes = PAGE_BYTES;
    enum partition_read_result result = partition_read(leader->conn, read, &failure);
    if (result == PARTITION_DISCONNECTED) {
        leader->trouble = failure;
    }
    return result == PARTITION_READ || fail(log, failure.cause);
}

/* Headers are left out, since a mirror may add its own. */
static void add_entry(void *page, const struct record *record)
{
    const uint64_t parts[] = {
        record->key.size > 0 ? hash_bytes(record->key.data, record->key.size) : 0,
        record->value.size > 0 ? hash_bytes(record->value.data, record->value.size) : 0,
    };
    struct log_entry entry = {record->offset, record->timestamp_ms,
                              hash_bytes(parts, sizeof parts)};
    buffer_append(page, (struct slice){(const uint8_t *)&entry, sizeof entry});
}

static bool read_page(void *context, int64_t offset, struct log_page *page)
{
    const struct cluster_log *log = context;
    struct buffer *entries = &log->logs->page;
    struct partition_read read = {.offset = offset, .on_record = add_entry, .context = entries};
    entries->size = 0;
    if (!fetch(log, &read)) {
        return false;
    }
    *page = (struct log_page){(const void *)entries->data, entries->size / sizeof(struct log_entry),
                              read.next_offset,
                              read.stable_end >= 0 ? read.stable_end : log->access.end_offset};
    return true;
}

static bool find_time(void *context, int64_t timestamp_ms, int64_t *offset)
{
    const struct cluster_log *log = context;
    struct leader_conn *leader = leader_of(log);
    if (leader == NULL) {
        return false;
    }
    struct offset_query query = {log->topic->facts.name, log->partition, .time_ms = timestamp_ms};
    struct failure failure;
    if (!client_list_offsets(log->logs->target->client, leader->address, &query, 1, &failure)) {
        leader->trouble = failure;
        return fail(log, failure.cause);
    }
    *offset = query.offset;
    return query.error_code == ERROR_NONE || fail(log, error_name(query.error_code));
}

bool cluster_log_init(struct cluster_log *log, struct cluster_logs *logs,
                      const struct topic_snapshot *topic, int32_t partition)
{
    if (topic == NULL || partition >= topic->facts.partition_count ||
        topic->facts.partitions[partition].end_offset < 0) {
        return false;
    }
    const struct partition_facts *facts = &topic->facts.partitions[partition];
    *log = (struct cluster_log){{log, facts->start_offset, facts->end_offset, read_page, find_time},
                                logs,
                                topic,
                                partition};
    return true;
}

bool cluster_log_scan(const struct cluster_log *log,
                      void (*on_record)(void *context, const struct record *record), void *context)
{
    struct partition_read read = {.offset = -1,
                                  .on_record = on_record,
                                  .context = context,
                                  .next_offset = log->access.start_offset};
    while (read.next_offset > read.offset && read.next_offset < log->access.end_offset) {
        read.offset = read.next_offset;
        if (!fetch(log, &read)) {
            return false;
        }
    }
    return true;
}
