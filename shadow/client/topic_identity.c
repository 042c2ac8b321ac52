#include "shadow/client/topic_identity.h"

/* Brokers do not let their own topics be deleted. */
bool topic_identity_needs_marker(const struct topic_snapshot *s)
{
    return s->presence == TOPIC_PRESENT && uuid_is_zero(s->facts.id) && !s->is_internal;
}

/* The first record from that time on. Its offset is -1 if there is none. */
static bool find(const struct client *client, const struct cluster_snapshot *snapshot,
                 const struct topic_snapshot *s, int32_t partition, int64_t time_ms,
                 struct log_marker *found)
{
    struct offset_query query = {s->facts.name, partition, .time_ms = time_ms};
    const struct address *leader = NULL;
    for (size_t i = 0; i < snapshot->node_count; i++) {
        if (snapshot->node_ids[i] == s->leaders[partition]) {
            leader = &snapshot->node_addresses[i];
        }
    }
    bool ok = leader != NULL &&
              client_list_offsets(client, leader, &query, 1, &(struct failure){""}) &&
              query.error_code == 0;
    *found = (struct log_marker){query.timestamp_ms, query.offset, partition};
    return ok;
}

static enum log_identity identify(const struct client *client,
                                  const struct cluster_snapshot *snapshot,
                                  const struct topic_snapshot *s, struct log_marker recorded)
{
    if (recorded.timestamp_ms == 0) {
        return LOG_UNMARKED;
    }
    if (recorded.partition >= s->facts.partition_count) {
        return LOG_OTHER;
    }
    const struct partition_facts *p = &s->facts.partitions[recorded.partition];
    struct log_marker found;
    if (p->start_offset > recorded.offset) {
        return LOG_UNMARKED;
    }
    if (p->end_offset <= recorded.offset ||
        !find(client, snapshot, s, recorded.partition, recorded.timestamp_ms, &found)) {
        return LOG_UNKNOWN;
    }
    if (found.offset == recorded.offset) {
        return found.timestamp_ms == recorded.timestamp_ms ? LOG_SAME : LOG_OTHER;
    }
    if (found.offset >= 0 && found.offset < recorded.offset) {
        return LOG_OTHER;
    }
    /* Its record is missing. Retention may have moved the start since that was looked up. */
    struct log_marker start;
    if (!find(client, snapshot, s, recorded.partition, 0, &start)) {
        return LOG_UNKNOWN;
    }
    return config_compacts(&s->facts.config) || start.offset < 0 || start.offset > recorded.offset
               ? LOG_UNMARKED
               : LOG_OTHER;
}

/* Its record is likely to stay longest. -1 if all are empty. */
static int32_t longest_partition(const struct topic_facts *topic)
{
    int32_t longest = -1;
    int64_t most = 0;
    for (int32_t i = 0; i < topic->partition_count; i++) {
        int64_t records = topic->partitions[i].end_offset - topic->partitions[i].start_offset;
        longest = records > most ? i : longest;
        most = records > most ? records : most;
    }
    return longest;
}

static bool mark(const struct client *client, const struct cluster_snapshot *snapshot,
                 struct topic_snapshot *s, int64_t time_ms)
{
    int32_t partition = longest_partition(&s->facts);
    struct log_marker found;
    bool is_found = partition >= 0 && find(client, snapshot, s, partition, time_ms, &found) &&
                    found.offset >= 0 && found.timestamp_ms > 0;
    s->marker = is_found ? found : s->marker;
    return is_found;
}

void topic_identity_compare(const struct client *client, const struct cluster_snapshot *snapshot,
                            struct topic_snapshot *s, struct log_marker recorded, int64_t since_ms)
{
    s->identity = identify(client, snapshot, s, recorded);
    s->marker = s->identity == LOG_SAME ? recorded : (struct log_marker){0};
    if (!(since_ms > 0 && mark(client, snapshot, s, since_ms)) && s->identity != LOG_SAME) {
        mark(client, snapshot, s, 0);
    }
}
