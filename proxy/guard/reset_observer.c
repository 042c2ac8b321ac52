#include "proxy/guard/reset_observer.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/format.h"
#include "base/hash.h"
#include "base/wire/errors.h"
#include "base/wire/fetch.h"
#include "base/wire/list_offsets.h"
#include "base/wire/offset_commit.h"
#include "base/wire/offset_fetch.h"
#include "proxy/guard/api_table.h"
#include "proxy/guard/guard_internal.h"
#include "proxy/guard/reset_tracker.h"
#include "shadow/audit/audit_format.h"

enum {
    REQUEST_BYTES_MAX = 64 * 1024, /* of some 2,000 partitions; a larger one is not followed */
    START_PROBE_VERSION = 2,       /* of ListOffsets, which every Kafka from 0.11 on takes */
};

static const struct metric_family skipped_family = {
    "holdfast_consumer_skipped_total",
    METRIC_COUNTER,
    "Records that a consumer group skipped when its offset was out of range.",
    {"group", "topic"}};
static const struct metric_family resets_family = {
    "holdfast_consumer_resets_total",
    METRIC_COUNTER,
    "Times that a consumer group's offset in a partition was out of range, and was reset.",
    {NULL}};

struct reset_observer {
    const struct context *env;
    struct ledger *ledger;
    struct reset_tracker *tracker;
    struct metric *resets;
};

/* A partition that a request in hand may show to have been reset. */
struct suspect {
    struct client_partition at;
    struct offset_jump jump;
    int64_t committed; /* before the request */
    bool is_erased;    /* the request commits a negative offset */
};

/* It lives in its request's arena. */
struct observed_request {
    const struct reset_observer *observer;
    struct request_ctx *ctx;
    struct arena *arena;
    const struct request_header *header;
    uint64_t client;
    struct topic_list list;
    struct slice group;
    struct suspect *suspects;
    size_t suspect_count;
};

static uint64_t client_of(const struct request_ctx *ctx)
{
    const struct peer *peer = request_ctx_peer(ctx);
    const char *port = strrchr(peer->address, ':');
    struct slice id = request_ctx_request(ctx)->header.client_id;
    struct slice principal = slice_of(peer->principal);
    return hash_bytes(peer->address, port != NULL ? (size_t)(port - peer->address) : 0) +
           3 * (id.size > 0 ? hash_bytes(id.data, id.size) : 0) +
           5 * (principal.size > 0 ? hash_bytes(principal.data, principal.size) : 0);
}

/* Null for an id that the ledger does not know. */
static struct slice name_of(const struct observed_request *s, struct topic_ref ref)
{
    return ref.name.data != NULL
               ? ref.name
               : slice_of(ledger_peek_name(s->observer->ledger, ref.id, s->arena));
}

static void add_suspect(struct observed_request *s, struct suspect suspect)
{
    s->suspects = arena_grow(s->arena, s->suspects, s->suspect_count, sizeof suspect);
    s->suspects[s->suspect_count++] = suspect;
}

/* The suspects' partitions, each asking for the log's start. */
static struct topic_list list_suspects(const struct observed_request *s)
{
    struct topic_list list = {.topics =
                                  arena_array(s->arena, s->suspect_count, sizeof *list.topics)};
    struct partition_entry *entries = arena_array(s->arena, s->suspect_count, sizeof *entries);
    for (size_t i = 0; i < s->suspect_count; i++) {
        const struct client_partition *at = &s->suspects[i].at;
        if (i == 0 || !slice_equal(at->topic, s->suspects[i - 1].at.topic)) {
            list.topics[list.topic_count++] =
                (struct topic_entry){.ref.name = at->topic, .partitions = &entries[i]};
        }
        entries[i] =
            (struct partition_entry){at->partition, .offset = LIST_OFFSETS_EARLIEST_TIMESTAMP};
        list.topics[list.topic_count - 1].partition_count++;
    }
    return list;
}

static const struct partition_entry *find_offset(struct partition_lookup found,
                                                 const struct suspect *suspect)
{
    const struct partition_entry *entry =
        partition_lookup_find(found, suspect->at.topic, suspect->at.partition);
    return entry != NULL && entry->error_code == ERROR_NONE ? entry : NULL;
}

static void respond(struct observed_request *s, const struct slice *body)
{
    if (body != NULL) {
        request_ctx_respond(s->ctx, *body);
    } else {
        request_ctx_abort(s->ctx, "the broker's response was lost");
    }
}

/* Step 1. */

static struct partition_lookup read_listed_offsets(const struct observed_request *s,
                                                   int16_t version, const struct slice *body)
{
    struct reader r = api_reader(API_LIST_OFFSETS, version, body != NULL ? *body : SLICE_NULL);
    struct topic_list list;
    return partition_lookup_of(list_offsets_response_decode(&r, version, s->arena, &list)
                                   ? &list
                                   : &(struct topic_list){0},
                               s->arena);
}

static void on_looked_up(void *context, const struct slice *body)
{
    struct observed_request *s = context;
    struct partition_lookup found = read_listed_offsets(s, s->header->version, body);
    uint64_t now_ms = clock_monotonic_ms();
    for (size_t i = 0; i < s->list.topic_count; i++) {
        const struct topic_entry *topic = &s->list.topics[i];
        for (size_t k = 0; k < topic->partition_count; k++) {
            const struct partition_entry *asked = &topic->partitions[k];
            struct suspect suspect = {.at = {s->client, topic->ref.name, asked->index}};
            const struct partition_entry *entry = find_offset(found, &suspect);
            if (entry != NULL && entry->offset > 0) {
                reset_tracker_see_lookup(s->observer->tracker, suspect.at, entry->offset,
                                         asked->timestamp_ms == LIST_OFFSETS_EARLIEST_TIMESTAMP,
                                         now_ms);
            }
        }
    }
    respond(s, body);
}

static void see_list_offsets(struct observed_request *s)
{
    struct reader r = request_ctx_reader(s->ctx);
    if (s->header->version >= LIST_OFFSETS_OLDEST_SENT_VERSION &&
        list_offsets_request_decode(&r, s->header->version, s->arena, &s->list) &&
        request_ctx_charge(s->ctx, r.allocated_bytes)) {
        request_ctx_forward(s->ctx, request_ctx_request(s->ctx)->body, on_looked_up, s);
    } else {
        request_ctx_pass(s->ctx);
    }
}

/* Step 2. */

static void on_log_starts(void *context, const struct slice *body)
{
    struct observed_request *s = context;
    struct partition_lookup found = read_listed_offsets(s, START_PROBE_VERSION, body);
    for (struct suspect *p = s->suspects; p < s->suspects + s->suspect_count; p++) {
        const struct partition_entry *start = find_offset(found, p);
        if (start != NULL && start->offset > 0) {
            p->jump.log_start = start->offset < p->jump.offset ? start->offset : p->jump.offset;
            reset_tracker_add_jump(s->observer->tracker, p->at, p->jump);
        }
    }
    request_ctx_pass(s->ctx);
}

static void see_fetch(struct observed_request *s, uint64_t now_ms)
{
    struct reader r = request_ctx_reader(s->ctx);
    struct fetch_request fetch;
    bool ok = fetch_request_decode(&r, s->header->version, s->arena, &fetch);
    for (size_t i = 0; ok && i < fetch.list.topic_count; i++) {
        const struct topic_entry *topic = &fetch.list.topics[i];
        struct slice name = name_of(s, topic->ref);
        for (size_t k = 0; name.data != NULL && k < topic->partition_count; k++) {
            int64_t offset = topic->partitions[k].offset;
            struct suspect suspect = {{s->client, name, topic->partitions[k].index},
                                      .jump = {offset, offset}};
            enum fetch_origin origin =
                reset_tracker_see_fetch(s->observer->tracker, suspect.at, offset, now_ms);
            if (origin == FETCH_FROM_START) {
                reset_tracker_add_jump(s->observer->tracker, suspect.at, suspect.jump);
            } else if (origin == FETCH_FROM_LOOKUP) {
                add_suspect(s, suspect);
            }
        }
    }
    if (s->suspect_count == 0 || !request_ctx_charge(s->ctx, r.allocated_bytes)) {
        request_ctx_pass(s->ctx);
        return;
    }
    struct buffer body = {0};
    struct topic_list list = list_suspects(s);
    list_offsets_request_encode(&list, START_PROBE_VERSION, &body);
    request_ctx_probe(s->ctx, API_LIST_OFFSETS, START_PROBE_VERSION,
                      request_ctx_keep(s->ctx, &body), on_log_starts, s);
}

/* Step 3. The group's offsets are read before the commit is sent. */

static void report(const struct observed_request *s, const struct suspect *p)
{
    const struct context *env = s->observer->env;
    const char *group = guarded_api_name(s->arena, s->group);
    const char *topic = arena_string(s->arena, p->at.topic);
    int64_t skipped = p->jump.offset - p->committed;
    int64_t deleted = p->jump.log_start - p->committed;
    metric_add(s->observer->resets, 1);
    metric_add(metrics_series(env->metrics, &skipped_family, (const char *[]){group, topic}),
               skipped);
    const char *text = arena_format(s->arena,
                                    "its offset in %s-%d was out of range, and went from %" PRId64
                                    " to %" PRId64 ", which skips %" PRId64 " record%s: %" PRId64
                                    " deleted, and %" PRId64 " still in the log",
                                    topic, p->at.partition, p->committed, p->jump.offset, skipped,
                                    skipped == 1 ? "" : "s", deleted, skipped - deleted);
    struct actor actor = guard_actor(request_ctx_peer(s->ctx), s->header->client_id, s->arena);
    log_warn(env->log, "a consumer group skipped records", log_text("group", group),
             log_text("topic", topic), log_text("cause", text),
             log_text("client_id", actor.client_id));
    json_t *line = audit_line("group-skipped");
    audit_format_set_actor(line, &actor);
    field_set_resource(line, (struct resource){RESOURCE_GROUP, group});
    field_set_number(line, "partition", p->at.partition);
    field_set_text(line, "key", topic, AUDIT_NAME_MAX);
    field_set_word(line, "old", arena_format(s->arena, "%" PRId64, p->committed));
    field_set_word(line, "new", arena_format(s->arena, "%" PRId64, p->jump.offset));
    field_set_text(line, "text", text, AUDIT_TEXT_MAX);
    ledger_audit_observation(s->observer->ledger, line);
}

static struct partition_lookup read_committed(const struct observed_request *s,
                                              const struct slice *body)
{
    struct reader r =
        api_reader(API_OFFSET_FETCH, OFFSET_FETCH_SENT_VERSION, body != NULL ? *body : SLICE_NULL);
    struct topic_list list;
    int16_t error_code = ERROR_NONE;
    bool ok =
        offset_fetch_response_decode(&r, s->arena, &list, &error_code) && error_code == ERROR_NONE;
    return partition_lookup_of(ok ? &list : &(struct topic_list){0}, s->arena);
}

static struct partition_lookup read_outcome(const struct observed_request *s,
                                            const struct slice *body)
{
    enum api_key key = s->header->api_key;
    struct reader r = api_reader(key, s->header->version, body != NULL ? *body : SLICE_NULL);
    struct topic_list list;
    if (!offset_commit_outcome_decode(&r, key, s->header->version, s->arena, &list)) {
        list = (struct topic_list){0};
    }
    for (struct topic_entry *topic = list.topics; topic < list.topics + list.topic_count; topic++) {
        topic->ref.name = name_of(s, topic->ref);
    }
    return partition_lookup_of(&list, s->arena);
}

static void on_committed(void *context, const struct slice *body)
{
    struct observed_request *s = context;
    struct partition_lookup taken = read_outcome(s, body);
    for (const struct suspect *p = s->suspects; p < s->suspects + s->suspect_count; p++) {
        if (find_offset(taken, p) != NULL) {
            report(s, p);
        } else {
            reset_tracker_forget_commit(s->observer->tracker, p->at, s->group);
        }
    }
    respond(s, body);
}

static void on_offsets_before(void *context, const struct slice *body)
{
    struct observed_request *s = context;
    struct partition_lookup found = read_committed(s, body);
    size_t count = 0;
    for (struct suspect *p = s->suspects; p < s->suspects + s->suspect_count; p++) {
        const struct partition_entry *before = find_offset(found, p);
        struct reset_tracker *tracker = s->observer->tracker;
        if (before == NULL) {
            reset_tracker_forget_commit(tracker, p->at, s->group);
        } else if (p->is_erased && before->offset >= 0) {
            reset_tracker_keep_erased(tracker, p->at, s->group, before->offset);
        } else if (!p->is_erased) {
            int64_t erased = reset_tracker_take_erased(tracker, p->at, s->group);
            p->committed = before->offset >= 0 ? before->offset : erased;
            if (p->committed >= 0 && p->committed < p->jump.log_start) {
                s->suspects[count++] = *p;
            }
        }
    }
    s->suspect_count = count;
    if (count > 0) {
        request_ctx_forward(s->ctx, request_ctx_request(s->ctx)->body, on_committed, s);
    } else {
        request_ctx_pass(s->ctx);
    }
}

static void see_commit(struct observed_request *s)
{
    struct reader r = request_ctx_reader(s->ctx);
    struct offset_commit_request commit;
    bool ok = (s->header->api_key == API_OFFSET_COMMIT
                   ? offset_commit_request_decode(&r, s->header->version, s->arena, &commit)
                   : txn_offset_commit_request_decode(&r, s->header->version, s->arena, &commit)) &&
              group_monitor_watches(request_ctx_settings(s->ctx), commit.group_id);
    bool has_jumps = reset_tracker_has_jumps(s->observer->tracker, s->client);
    for (size_t i = 0; ok && i < commit.list.topic_count; i++) {
        const struct topic_entry *topic = &commit.list.topics[i];
        struct slice name = SLICE_NULL;
        for (size_t k = 0; k < topic->partition_count; k++) {
            const struct partition_entry *p = &topic->partitions[k];
            if (p->offset >= 0 && !has_jumps) {
                continue;
            }
            name = name.data != NULL ? name : name_of(s, topic->ref);
            struct suspect suspect = {{s->client, name, p->index}, .is_erased = p->offset < 0};
            if (name.data != NULL &&
                (suspect.is_erased ||
                 reset_tracker_see_commit(s->observer->tracker, suspect.at, commit.group_id,
                                          p->offset, &suspect.jump))) {
                add_suspect(s, suspect);
            }
        }
    }
    if (s->suspect_count == 0 || !request_ctx_charge(s->ctx, r.allocated_bytes)) {
        request_ctx_pass(s->ctx);
        return;
    }
    s->group = commit.group_id;
    struct buffer body = {0};
    struct topic_list list = list_suspects(s);
    offset_fetch_request_encode(s->group, &list, &body);
    request_ctx_probe(s->ctx, API_OFFSET_FETCH, OFFSET_FETCH_SENT_VERSION,
                      request_ctx_keep(s->ctx, &body), on_offsets_before, s);
}

static void on_request(void *context, struct request_ctx *ctx)
{
    const struct reset_observer *o = context;
    const struct request *request = request_ctx_request(ctx);
    enum api_key key = request->header.api_key;
    bool is_commit = key == API_OFFSET_COMMIT || key == API_TXN_OFFSET_COMMIT;
    if ((key != API_LIST_OFFSETS && key != API_FETCH && !is_commit) ||
        request->body.size > REQUEST_BYTES_MAX ||
        request_ctx_settings(ctx)->consumers.check_interval_ms == 0) {
        request_ctx_pass(ctx);
        return;
    }
    uint64_t client = client_of(ctx);
    uint64_t now_ms = clock_monotonic_ms();
    if (key == API_FETCH && !reset_tracker_has_lookups(o->tracker, client, now_ms)) {
        request_ctx_pass(ctx);
        return;
    }
    struct observed_request *s = arena_array(request_ctx_arena(ctx), 1, sizeof *s);
    *s = (struct observed_request){o, ctx, request_ctx_arena(ctx), &request->header,
                                   .client = client};
    if (key == API_LIST_OFFSETS) {
        see_list_offsets(s);
    } else if (key == API_FETCH) {
        see_fetch(s, now_ms);
    } else {
        see_commit(s);
    }
}

struct reset_observer *reset_observer_new(const struct context *env, struct ledger *ledger)
{
    struct reset_observer *o = mem_alloc(sizeof *o);
    *o = (struct reset_observer){env, ledger, reset_tracker_new(),
                                 metrics_series(env->metrics, &resets_family, NULL)};
    return o;
}

void reset_observer_free(struct reset_observer *o)
{
    reset_tracker_free(o->tracker);
    free(o);
}

struct request_filter reset_observer_filter(struct reset_observer *o)
{
    return (struct request_filter){
        .context = o, .handles = API_LANE_QUEUES, .on_request = on_request};
}
