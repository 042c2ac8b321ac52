#include "shadow/client/topic_facts.h"

#include "base/name_map.h"

enum {
    OFFSETS_PER_REQUEST = 2000,
};

static struct topic_snapshot topic_snapshot_of(const struct topic_view *view, struct arena *arena)
{
    struct topic_snapshot s = {.presence = view->presence, .facts = {.name = view->name}};
    if (view->presence == TOPIC_UNKNOWN) {
        s.cause = "the broker would not describe it: holdfast's own user (upstream.credentials) "
                  "needs Describe and DescribeConfigs on it";
    } else if (view->presence == TOPIC_PRESENT && view->partition_count == 0) {
        s.presence = TOPIC_UNKNOWN;
        s.cause = "it has no partitions yet";
    }
    if (s.presence != TOPIC_PRESENT) {
        return s;
    }
    s.is_internal = view->is_internal;
    s.facts.id = view->id;
    s.facts.partition_count = (int32_t)view->partition_count;
    s.facts.partitions = arena_array(arena, view->partition_count, sizeof *s.facts.partitions);
    s.leaders = arena_array(arena, view->partition_count, sizeof *s.leaders);
    for (size_t i = 0; i < view->partition_count; i++) {
        s.leaders[i] = view->partitions[i].leader;
        int32_t replicas = (int32_t)view->partitions[i].replica_count;
        s.facts.partitions[i] = (struct partition_facts){
            .replicas = replicas,
            .in_sync = (int32_t)view->partitions[i].in_sync_count,
            .has_leader = view->partitions[i].leader >= 0,
            .start_offset = -1,
            .end_offset = -1,
        };
        s.facts.replicas = i == 0 || replicas < s.facts.replicas ? replicas : s.facts.replicas;
    }
    return s;
}

bool topic_facts_read_partitions(const struct client *client, const char *const *names,
                                 size_t count, struct arena *arena,
                                 struct cluster_snapshot *snapshot, struct failure *failure)
{
    struct cluster_view view = {0};
    if (!client_describe_topics(client, names, count, arena, &view, failure)) {
        return false;
    }
    *snapshot = (struct cluster_snapshot){
        .cluster_id = view.cluster_id != NULL ? view.cluster_id : "",
        .node_ids = view.node_ids,
        .node_addresses = view.node_addresses,
        .node_count = view.node_count,
        .topics = arena_array(arena, view.topic_count, sizeof *snapshot->topics),
        .topic_count = view.topic_count,
    };
    for (size_t i = 0; i < view.topic_count; i++) {
        snapshot->topics[i] = topic_snapshot_of(&view.topics[i], arena);
    }
    return true;
}

/* A replica that is being added is not in sync, so most snapshots need not ask. */
static bool may_be_reassigning(const struct cluster_snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->topic_count; i++) {
        const struct topic_facts *topic = &snapshot->topics[i].facts;
        for (int32_t p = 0; p < topic->partition_count; p++) {
            if (topic->partitions[p].in_sync < topic->partitions[p].replicas) {
                return true;
            }
        }
    }
    return false;
}

void topic_facts_read_reassignments(const struct client *client, struct cluster_snapshot *snapshot)
{
    struct arena arena = {0};
    struct failure ignored;
    struct reassignment *reassignments = NULL;
    size_t count = 0;
    struct name_map fewest = {0}; /* old replicas, by topic */
    bool is_listed = may_be_reassigning(snapshot) &&
                     client_list_reassignments(client, &arena, &reassignments, &count, &ignored);
    for (size_t i = 0; is_listed && i < count; i++) {
        const struct reassignment *r = &reassignments[i];
        const struct name_entry *seen = name_map_find(&fewest, r->topic);
        if (seen == NULL || r->old_replicas < seen->number) {
            name_map_put(&fewest, arena_string(&arena, r->topic), "", r->old_replicas);
        }
    }
    for (size_t i = 0; i < snapshot->topic_count; i++) {
        struct topic_facts *topic = &snapshot->topics[i].facts;
        const struct name_entry *old = name_map_find(&fewest, slice_of(topic->name));
        if (old != NULL && old->number > 0 && old->number < topic->replicas) {
            topic->replicas = (int32_t)old->number;
        }
    }
    name_map_clear(&fewest);
    arena_fini(&arena);
}

struct offsets_request {
    const struct address *leader;
    struct log_offsets logs[OFFSETS_PER_REQUEST];
    struct partition_facts *partitions[OFFSETS_PER_REQUEST];
    size_t count;
    bool is_complete; /* so far, of all leaders */
};

/* Returns whether the leader responded. */
static bool send_request(const struct client *client, struct offsets_request *r)
{
    struct failure ignored;
    bool ok = r->count == 0 || client_log_offsets(client, r->leader, r->logs, r->count, &ignored);
    for (size_t i = 0; i < r->count; i++) {
        if (ok && r->logs[i].start_offset >= 0 &&
            r->logs[i].end_offset >= r->logs[i].start_offset) {
            r->partitions[i]->start_offset = r->logs[i].start_offset;
            r->partitions[i]->end_offset = r->logs[i].end_offset;
        } else {
            r->is_complete = false;
        }
    }
    r->count = 0;
    return ok;
}

static void query_leader(const struct client *client, struct cluster_snapshot *snapshot,
                         int32_t node_id, struct offsets_request *r)
{
    for (size_t i = 0; i < snapshot->topic_count; i++) {
        struct topic_snapshot *s = &snapshot->topics[i];
        for (int32_t p = 0; s->presence == TOPIC_PRESENT && p < s->facts.partition_count; p++) {
            if (s->leaders[p] != node_id || s->facts.partitions[p].end_offset >= 0) {
                continue;
            }
            r->logs[r->count] = (struct log_offsets){s->facts.name, p, -1, -1};
            r->partitions[r->count++] = &s->facts.partitions[p];
            if (r->count == OFFSETS_PER_REQUEST && !send_request(client, r)) {
                return;
            }
        }
    }
    send_request(client, r);
}

bool topic_facts_read_offsets(const struct client *client, struct cluster_snapshot *snapshot)
{
    struct offsets_request *r = mem_alloc(sizeof *r);
    r->is_complete = true;
    for (size_t i = 0; i < snapshot->node_count; i++) {
        r->leader = &snapshot->node_addresses[i];
        query_leader(client, snapshot, snapshot->node_ids[i], r);
    }
    bool is_complete = r->is_complete;
    free(r);
    return is_complete;
}
