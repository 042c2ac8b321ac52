/*
 * Spring's @RetryableTopic moves a failed job to `orders.queue-retry`, and in the end to
 * `orders.queue-dlt`, and accepts it. Its consumers of those topics start at the end of the log.
 * A worker gets a backlog at once, so at the first start it can fail a job before they have
 * joined, and nothing would ever run that job again.
 *
 * So a group that has no offset in such a topic is told 0, for as long as the topic is new. If the
 * log no longer starts there, the client's auto.offset.reset decides as usual.
 */
#include "base/clock.h"
#include "base/wire/errors.h"
#include "base/wire/offset_fetch.h"
#include "policy/format.h"
#include "proxy/guard/guard_internal.h"
#include "shadow/ledger/catalog_peek.h"

enum {
    NEW_TOPIC_MS = 24 * 60 * 60 * 1000,
    TOPIC_ID_VERSION = 10,
};

struct retry_offsets {
    const struct guard *guard;
    struct request_ctx *ctx;
    int16_t version;
    const char *marks[2]; /* of which such a topic's name has one */
};

static bool is_marked(const struct retry_offsets *q, struct slice text)
{
    for (size_t i = 0; i < COUNT_OF(q->marks) && text.size > 0; i++) {
        if (memmem(text.data, text.size, q->marks[i], strlen(q->marks[i])) != NULL) {
            return true;
        }
    }
    return false;
}

static bool is_new_retry_topic(const struct retry_offsets *q, struct topic_ref topic)
{
    struct ledger *ledger = q->guard->ledger;
    if (q->version >= TOPIC_ID_VERSION) {
        const char *name = ledger_peek_name(ledger, topic.id, request_ctx_arena(q->ctx));
        topic.name = name != NULL ? slice_of(name) : SLICE_NULL;
    }
    return is_marked(q, topic.name) &&
           !ledger_has_known_since(ledger, topic.name, clock_unix_ms() - NEW_TOPIC_MS);
}

/* A malformed request is the broker's to refuse. */
static bool asks_for_any(const struct retry_offsets *q)
{
    if (q->version < TOPIC_ID_VERSION && !is_marked(q, request_ctx_request(q->ctx)->body)) {
        return false;
    }
    struct arena scratch = {0};
    struct reader r = request_ctx_reader(q->ctx);
    struct offset_fetch request;
    bool has_any = false;
    if (offset_fetch_request_decode(&r, q->version, &scratch, &request)) {
        for (size_t i = 0; i < request.list.topic_count && !has_any; i++) {
            has_any = is_new_retry_topic(q, request.list.topics[i].ref);
        }
    }
    arena_fini(&scratch);
    return has_any;
}

static void start_at_zero(struct admin_list partitions)
{
    for (struct admin_part *p = partitions.parts; p < partitions.parts + partitions.count; p++) {
        if (p->error_code == ERROR_NONE && p->committed_offset < 0) {
            p->committed_offset = 0;
        }
    }
}

static void on_offsets(void *context, const struct slice *body)
{
    struct retry_offsets *q = context;
    struct arena *arena = request_ctx_arena(q->ctx);
    struct reader r = api_reader(API_OFFSET_FETCH, q->version, body != NULL ? *body : SLICE_NULL);
    struct admin_part response;
    if (!admin_response_decode(&r, API_OFFSET_FETCH, q->version, arena, &response)) {
        request_ctx_abort(q->ctx, "the broker's answer to OffsetFetch was lost or malformed");
        return;
    }
    struct admin_list groups = offset_fetch_groups(&response, q->version);
    for (size_t i = 0; i < groups.count; i++) {
        for (size_t k = 0; k < groups.parts[i].items.count; k++) {
            struct admin_part *topic = &groups.parts[i].items.parts[k];
            if (is_new_retry_topic(q, (struct topic_ref){.name = topic->name, .id = topic->id})) {
                start_at_zero(topic->items);
            }
        }
    }
    struct buffer amended = {0};
    admin_response_encode(&response, API_OFFSET_FETCH, q->version, &amended);
    request_ctx_respond(q->ctx, request_ctx_keep(q->ctx, &amended));
}

void retry_topics_request(const struct guard *g, struct request_ctx *ctx)
{
    const char *suffix = request_ctx_settings(ctx)->queues.lane_suffix;
    if (suffix == NULL) {
        request_ctx_pass(ctx);
        return;
    }
    struct arena *arena = request_ctx_arena(ctx);
    struct retry_offsets *q = arena_array(arena, 1, sizeof *q);
    *q = (struct retry_offsets){
        .guard = g,
        .ctx = ctx,
        .version = request_ctx_request(ctx)->header.version,
        .marks = {arena_format(arena, "%s-retry", suffix), arena_format(arena, "%s-dlt", suffix)},
    };
    if (asks_for_any(q)) {
        request_ctx_forward(ctx, request_ctx_request(ctx)->body, on_offsets, q);
    } else {
        request_ctx_pass(ctx);
    }
}
