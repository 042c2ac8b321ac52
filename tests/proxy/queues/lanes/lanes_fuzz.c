/* All that the front ends parse. The first byte picks the parser, and the second its version. */
#include "base/wire/consumer_group_describe.h"
#include "base/wire/consumer_group_heartbeat.h"
#include "base/wire/consumer_protocol.h"
#include "base/wire/describe_groups.h"
#include "base/wire/describe_share_group_offsets.h"
#include "base/wire/describe_topic_partitions.h"
#include "base/wire/errors.h"
#include "base/wire/fetch.h"
#include "base/wire/heartbeat.h"
#include "base/wire/join_group.h"
#include "base/wire/leave_group.h"
#include "base/wire/list_groups.h"
#include "base/wire/list_offsets.h"
#include "base/wire/offset_commit.h"
#include "base/wire/offset_fetch.h"
#include "base/wire/produce.h"
#include "base/wire/share_group_describe.h"
#include "base/wire/share_group_heartbeat.h"
#include "proxy/queues/lanes/lane.h"
#include "proxy/queues/share/acks.h"
#include "proxy/queues/share/share_response.h"

struct trial {
    struct reader r;
    int16_t version;
    struct arena arena;
    struct buffer out;
};

static void fetch(struct trial *t)
{
    struct fetch_request m;
    if (fetch_request_decode(&t->r, t->version, &t->arena, &m)) {
        fetch_response_encode(&(struct fetch_response){.list = m.list}, t->version, &t->out);
    }
}

static void list_offsets(struct trial *t)
{
    struct topic_list m;
    if (list_offsets_request_decode(&t->r, t->version, &t->arena, &m)) {
        list_offsets_response_encode(&m, t->version, &t->out);
    }
}

static void offset_commit(struct trial *t)
{
    struct offset_commit_request m;
    if (offset_commit_request_decode(&t->r, t->version, &t->arena, &m)) {
        offset_commit_response_encode(&m.list, t->version, &t->out);
    }
}

static void txn_offset_commit(struct trial *t)
{
    struct offset_commit_request m;
    if (txn_offset_commit_request_decode(&t->r, t->version, &t->arena, &m)) {
        txn_offset_commit_response_encode(&m.list, t->version, &t->out);
    }
}

static void offset_fetch(struct trial *t)
{
    struct offset_fetch m;
    if (offset_fetch_request_decode(&t->r, t->version, &t->arena, &m)) {
        offset_fetch_response_encode(&m, t->version, &t->out);
    }
}

static void join(struct trial *t)
{
    struct join_group_request m;
    struct subscription subscription;
    if (join_group_request_decode(&t->r, t->version, &t->arena, &m) && m.protocol_count > 0) {
        struct reader r = reader_of(m.protocols[0].metadata, false);
        if (subscription_decode(&r, &t->arena, &subscription)) {
            subscription_encode(&subscription, &t->out);
            assignment_encode(&subscription.owned, &t->out);
        }
    }
}

static void heartbeat(struct trial *t)
{
    struct heartbeat_request m;
    CHECK(!heartbeat_request_decode(&t->r, t->version, &m) || m.member_id.data != NULL);
}

static void leave(struct trial *t)
{
    struct leave_group m;
    if (leave_group_request_decode(&t->r, t->version, &t->arena, &m)) {
        leave_group_response_encode(&m, t->version, &t->out);
    }
}

static void consumer_heartbeat(struct trial *t)
{
    struct consumer_group_heartbeat_request m;
    if (consumer_group_heartbeat_request_decode(&t->r, t->version, &t->arena, &m)) {
        struct consumer_group_heartbeat_response response = {.assignment = m.subscription.owned};
        consumer_group_heartbeat_response_encode(&response, t->version, &t->out);
    }
}

static void describe_groups(struct trial *t)
{
    struct describe_groups_response m;
    struct describe_groups_response again;
    if (describe_groups_response_decode(&t->r, t->version, &t->arena, &m)) {
        describe_groups_response_encode(&m, t->version, &t->out);
        struct reader r = api_reader(API_DESCRIBE_GROUPS, t->version, buffer_slice(&t->out));
        CHECK(describe_groups_response_decode(&r, t->version, &t->arena, &again));
        CHECK(again.group_count == m.group_count && r.rest.size == 0);
    }
}

static void list_groups(struct trial *t)
{
    struct list_groups_request request;
    struct list_groups_response m;
    if (list_groups_request_decode(&t->r, t->version, &t->arena, &request) &&
        list_groups_response_decode(&t->r, t->version, &t->arena, &m)) {
        list_groups_response_encode(&m, t->version, &t->out);
    }
}

static void describe_consumers(struct trial *t)
{
    struct consumer_group_describe_response m;
    struct consumer_group_describe_response again;
    if (consumer_group_describe_response_decode(&t->r, t->version, &t->arena, &m)) {
        consumer_group_describe_response_encode(&m, t->version, &t->out);
        struct reader r = reader_of(buffer_slice(&t->out), true);
        CHECK(consumer_group_describe_response_decode(&r, t->version, &t->arena, &again));
        CHECK(again.group_count == m.group_count && r.rest.size == 0);
    }
}

static bool clear_error(void *context, struct metadata_topic *topic)
{
    ++*(size_t *)context;
    topic->error_code = ERROR_NONE;
    return true;
}

static void describe_partitions(struct trial *t)
{
    struct reader r = t->r;
    struct topic_ref *topics = NULL;
    size_t count = 0;
    CHECK(!describe_topic_partitions_request_decode(&r, &t->arena, &topics, &count) ||
          topics != NULL);
    if (describe_topic_partitions_response_amend(&t->r, clear_error, &count, &t->out)) {
        struct buffer again = {0};
        r = reader_of(buffer_slice(&t->out), true);
        count = 0;
        CHECK(describe_topic_partitions_response_amend(&r, clear_error, &count, &again) &&
              count == 0);
        buffer_fini(&again);
    }
}

static bool explain(void *context, struct produce_outcome *outcome)
{
    (void)context;
    outcome->error_message = slice_of("because");
    return outcome->error_code == ERROR_UNKNOWN_TOPIC_OR_PARTITION;
}

static void produce(struct trial *t)
{
    if (produce_response_amend(&t->r, t->version, explain, NULL, &t->out)) {
        struct reader r = api_reader(API_PRODUCE, t->version, buffer_slice(&t->out));
        CHECK(produce_response_scan(&r, t->version, NULL, NULL) && slice_equal(r.rest, t->r.rest));
    }
}

static void count_settled(void *context, const struct delivery *delivery,
                          enum queue_ack_type ack_type)
{
    CHECK(delivery->held.entry != NULL);
    *(size_t *)context += ack_type != QUEUE_RENEW ? delivery->count : 0;
}

/* Each line is a commit, whose first byte is its offset, and is followed by a record and a run. */
static void commits(struct trial *t)
{
    struct lane lane;
    size_t sorted = 0;
    lane_init(&lane, 1, NULL);
    for (struct slice rest = t->r.rest; rest.data != NULL;) {
        struct reader line = reader_of(slice_split(&rest, '\n'), false);
        int64_t offset = (uint8_t)reader_int8(&line);
        size_t before = sorted;
        struct ack_metadata acks;
        ack_metadata_parse(line.rest, &acks);
        const struct lane_commit commit = {offset, &acks, (enum plain_commit)(t->version % 3)};
        if (lane_commit(&lane, &commit, count_settled, &sorted) == COMMIT_APPLIED) {
            before = sorted;
            (void)lane_commit(&lane, &commit, count_settled, &sorted);
        }
        CHECK(sorted == before && (int64_t)(sorted + lane.held) == lane.end - lane.base);
        for (int i = 0; i < 2; i++) {
            (void)lane_append(&lane, (struct queue_delivery){.entry = (struct queue_entry *)t},
                              1 + 3 * (uint32_t)i, (struct queue_record_id){0}, 0);
        }
    }
    lane_fini(&lane);
}

static void respond_to_acks(struct trial *t, const struct share_request *m, enum api_key key)
{
    struct share_builder builder = {0};
    size_t budget = 1000;
    for (const struct share_topic *topic = m->topics; topic < m->topics + m->topic_count; topic++) {
        for (size_t i = 0; i < topic->partition_count; i++) {
            const struct share_partition *p = &topic->partitions[i];
            share_builder_add(&builder, topic->topic_id, p->partition_index)
                ->outcome.acknowledge_error_message =
                slice_of(acks_find_mistake(p, m->is_renew_ack, &budget));
            CHECK(budget <= 1000);
        }
    }
    share_builder_write(&builder, (struct share_response){0}, key, t->version, &t->out);
}

static void share_fetch(struct trial *t)
{
    struct share_request m;
    if (share_fetch_request_decode(&t->r, t->version, &t->arena, &m)) {
        respond_to_acks(t, &m, API_SHARE_FETCH);
    }
}

static void share_acknowledge(struct trial *t)
{
    struct share_request m;
    if (share_acknowledge_request_decode(&t->r, t->version, &t->arena, &m)) {
        respond_to_acks(t, &m, API_SHARE_ACKNOWLEDGE);
    }
}

static void share_heartbeat(struct trial *t)
{
    struct share_heartbeat_request m;
    CHECK(!share_group_heartbeat_request_decode(&t->r, &t->arena, &m) || m.member_id.data != NULL);
}

static void share_describe(struct trial *t)
{
    struct share_describe_request m;
    share_group_describe_response_encode(NULL, 0, t->version, &t->out);
    struct slice empty = arena_slice(&t->arena, buffer_slice(&t->out));
    if (share_describe_responses_merge(empty, t->r.rest, &t->out) &&
        share_group_describe_request_decode(&t->r, &t->arena, &m)) {
        share_group_describe_request_encode(&m, t->version, &t->out);
    }
}

static void share_offsets(struct trial *t)
{
    struct share_offsets_request m;
    struct share_offsets_request again;
    if (describe_share_group_offsets_request_decode(&t->r, &t->arena, &m)) {
        describe_share_group_offsets_request_encode(&m, t->version, &t->out);
        struct reader r = reader_of(buffer_slice(&t->out), true);
        CHECK(describe_share_group_offsets_request_decode(&r, &t->arena, &again));
        CHECK(again.group_count == m.group_count && r.rest.size == 0);
    }
}

static const struct {
    enum api_key key;
    void (*run)(struct trial *t);
} parsers[] = {
    {API_FETCH, fetch},
    {API_LIST_OFFSETS, list_offsets},
    {API_OFFSET_COMMIT, offset_commit},
    {API_TXN_OFFSET_COMMIT, txn_offset_commit},
    {API_OFFSET_FETCH, offset_fetch},
    {API_JOIN_GROUP, join},
    {API_HEARTBEAT, heartbeat},
    {API_LEAVE_GROUP, leave},
    {API_CONSUMER_GROUP_HEARTBEAT, consumer_heartbeat},
    {API_DESCRIBE_GROUPS, describe_groups},
    {API_LIST_GROUPS, list_groups},
    {API_CONSUMER_GROUP_DESCRIBE, describe_consumers},
    {API_DESCRIBE_TOPIC_PARTITIONS, describe_partitions},
    {API_PRODUCE, produce},
    {API_OFFSET_COMMIT, commits},
    {API_SHARE_FETCH, share_fetch},
    {API_SHARE_ACKNOWLEDGE, share_acknowledge},
    {API_SHARE_GROUP_HEARTBEAT, share_heartbeat},
    {API_SHARE_GROUP_DESCRIBE, share_describe},
    {API_DESCRIBE_SHARE_GROUP_OFFSETS, share_offsets},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2) {
        return 0;
    }
    size_t choice = data[0] % COUNT_OF(parsers);
    enum api_key key = parsers[choice].key;
    struct trial t = {.version = (int16_t)(data[1] % (api_find((int)key)->max_version + 1))};
    t.r = api_reader(key, t.version, slice_skip((struct slice){data, size}, 2));
    parsers[choice].run(&t);
    buffer_fini(&t.out);
    arena_fini(&t.arena);
    return 0;
}
