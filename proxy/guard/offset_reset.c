/*
 * Finds the commits that reset a group's offsets, and gives them to admin_request.c.
 *
 * An operator's reset is a commit from no member. So are the commits of Flink, Spark and
 * MirrorMaker, but no consumer subscribes to their groups, and the broker says which groups those
 * are. A member's commit is passed on once its generation has been read.
 */
#include <inttypes.h>

#include "base/hash.h"
#include "base/wire/errors.h"
#include "base/wire/offset_commit.h"
#include "base/wire/offset_fetch.h"
#include "policy/effective_rule.h"
#include "policy/format.h"
#include "proxy/guard/api_table.h"
#include "proxy/guard/guard_internal.h"
#include "proxy/relay/authz_probe.h"
#include "proxy/relay/topic_index.h"

enum {
    PARTITIONS_SHOWN_MAX = 8,
    ADVANCES_SHOWN_MAX = 10, /* from one connection to one group */
    ADVANCE_COUNT_MASK = 0xff,
};

/* It lives in its request's arena. */
struct reset {
    const struct guard *guard;
    struct request_ctx *ctx;
    struct arena *arena;
    const struct request_header *header;
    struct offset_commit_request request;
    struct effective_rule effective;
    bool is_refusable; /* by the group's rule */
    bool has_queue;

    struct partition_lookup before;
    bool is_before_known;
};

/* What the commit would do, in the forms that a change has. */
struct effect {
    struct buffer old_value, new_value, partitions;
    uint64_t skipped, repeated;
    size_t moved_count;
};

static void on_group(void *context, struct group_state state);
static void ask_for_names(struct reset *s);
static void on_names(void *context, const struct metadata_response *response);
static void ask_for_offsets(struct reset *s);
static void on_offsets(void *context, const struct slice *body);
static void start_guarded_request(struct reset *s);

static void fail(struct reset *s, int16_t error_code)
{
    struct buffer body = {0};
    topic_list_fail(&s->request.list, error_code);
    if (s->header->api_key == API_TXN_OFFSET_COMMIT) {
        txn_offset_commit_response_encode(&s->request.list, s->header->version, &body);
    } else {
        offset_commit_response_encode(&s->request.list, s->header->version, &body);
    }
    request_ctx_respond(s->ctx, request_ctx_keep(s->ctx, &body));
}

static void add_saturating(uint64_t *sum, int64_t amount)
{
    *sum = *sum + (uint64_t)amount < *sum ? UINT64_MAX : *sum + (uint64_t)amount;
}

static void add_topic(const struct reset *s, const struct topic_entry *topic, struct effect *effect)
{
    const char *missing = s->is_before_known ? "none" : "unknown";
    const char *gap = effect->new_value.size > 0 ? " " : "";
    buffer_format(&effect->old_value, "%s%.*s", gap, SLICE_ARGS(topic->ref.name));
    buffer_format(&effect->new_value, "%s%.*s", gap, SLICE_ARGS(topic->ref.name));
    for (size_t i = 0; i < topic->partition_count; i++) {
        const struct partition_entry *p = &topic->partitions[i];
        const struct partition_entry *old =
            partition_lookup_find(s->before, topic->ref.name, p->index);
        int64_t from = old != NULL ? old->offset : -1;
        char number[24];
        (void)snprintf(number, sizeof number, "%" PRId64, from);
        const char *from_text = from >= 0 ? number : missing;
        char separator = i == 0 ? ':' : ',';
        buffer_format(&effect->old_value, "%c%d=%s", separator, p->index, from_text);
        buffer_format(&effect->new_value, "%c%d=%" PRId64, separator, p->index, p->offset);
        if (from >= 0 && p->offset >= 0) {
            add_saturating(p->offset > from ? &effect->skipped : &effect->repeated,
                           p->offset > from ? p->offset - from : from - p->offset);
        }
        if ((from != p->offset || !s->is_before_known) &&
            effect->moved_count++ < PARTITIONS_SHOWN_MAX) {
            buffer_format(&effect->partitions, "%s%.*s-%d from %s to %" PRId64,
                          effect->moved_count > 1 ? ", " : "", SLICE_ARGS(topic->ref.name),
                          p->index, from_text, p->offset);
        }
    }
}

static const char *describe_effect(const struct reset *s, struct effect *effect)
{
    const char *partitions = guarded_api_keep(s->arena, &effect->partitions);
    if (effect->moved_count == 0) {
        return "its queue would go back to its first unfinished records";
    }
    size_t shown =
        effect->moved_count < PARTITIONS_SHOWN_MAX ? effect->moved_count : PARTITIONS_SHOWN_MAX;
    const char *more = effect->moved_count > shown
                           ? arena_format(s->arena, ", and %zu more", effect->moved_count - shown)
                           : "";
    if (effect->skipped == 0 && effect->repeated == 0) {
        return arena_format(s->arena, "its offsets would be reset: %s%s", partitions, more);
    }
    return arena_format(s->arena,
                        "its offsets would be reset, which skips %" PRIu64
                        " record%s and repeats %" PRIu64 ": %s%s",
                        effect->skipped, effect->skipped == 1 ? "" : "s", effect->repeated,
                        partitions, more);
}

/* A job that has taken over a group from consumers that subscribed commits for as long as it runs.
 * Its lines would push all others out of the audit log, unless they are alike and become a count.
 * Two connections that share a slot only get more lines. */
static bool keeps_advancing(const struct reset *s)
{
    struct slice group = s->request.group_id;
    uint64_t id = request_ctx_peer(s->ctx)->connection_id;
    uint64_t key = hash_bytes(group.data, group.size) ^ hash_bytes(&id, sizeof id);
    _Atomic uint64_t *slot = &s->guard->advances[key % GUARD_ADVANCE_SLOTS];
    uint64_t tag = key & ~(uint64_t)ADVANCE_COUNT_MASK;
    uint64_t seen = *slot;
    uint64_t count = (seen & ~(uint64_t)ADVANCE_COUNT_MASK) == tag ? seen & ADVANCE_COUNT_MASK : 0;
    *slot = tag | (count < ADVANCES_SHOWN_MAX ? count + 1 : count);
    return count == ADVANCES_SHOWN_MAX;
}

/* While a group has members the broker refuses a commit from no member, unless it is part of a
 * transaction. That is how older exactly-once applications commit, and before version 3 they have
 * no other way. So it is judged only for a rule that refuses, lest the last member leave first. */
static bool is_reset(const struct reset *s, struct group_state state)
{
    bool could_name_member = s->header->api_key == API_OFFSET_COMMIT ||
                             s->header->version >= TXN_OFFSET_COMMIT_MEMBER_VERSION;
    if (state.has_members) {
        return s->is_refusable && could_name_member;
    }
    return state.subscribes || s->has_queue;
}

void offset_reset_request(const struct guard *g, struct request_ctx *ctx)
{
    const struct request_header *header = &request_ctx_request(ctx)->header;
    if (offset_commit_is_from_member(request_ctx_reader(ctx), header->api_key, header->version)) {
        request_ctx_pass(ctx);
        return;
    }
    struct reset *s = arena_array(request_ctx_arena(ctx), 1, sizeof *s);
    *s = (struct reset){g, ctx, request_ctx_arena(ctx), .header = header};
    struct reader r = request_ctx_reader(ctx);
    bool is_plain = header->api_key == API_OFFSET_COMMIT;
    if (!(is_plain ? offset_commit_request_decode : txn_offset_commit_request_decode)(
            &r, header->version, s->arena, &s->request)) {
        request_ctx_abort_malformed(ctx, &r);
        return;
    }
    s->effective = effective_rule_find(&request_ctx_settings(ctx)->policy, RESOURCE_GROUP,
                                       s->request.group_id, request_ctx_peer(ctx)->principal);
    enum decision decision = effective_rule_decide(&s->effective, ACTION_RESET_OFFSETS, false);
    if (decision == DECISION_ALLOWED || s->request.list.topic_count == 0) {
        request_ctx_pass(ctx);
    } else if (guard_charge(ctx, r.allocated_bytes)) {
        s->is_refusable = decision == DECISION_REFUSED;
        s->has_queue = is_plain && g->queues.has_group(g->queues.context, s->request.group_id);
        probe_group_state(ctx, s->request.group_id, on_group, s);
    }
}

static void on_group(void *context, struct group_state state)
{
    struct reset *s = context;
    bool must_know = s->is_refusable && !s->effective.observe;
    if (error_is_between_coordinators(state.error_code) ||
        (state.error_code != ERROR_NONE && must_know)) {
        fail(s, state.error_code);
    } else if (state.error_code != ERROR_NONE || !is_reset(s, state)) {
        request_ctx_pass(s->ctx);
    } else if (s->request.list.topics[0].ref.name.data == NULL) {
        ask_for_names(s);
    } else {
        ask_for_offsets(s);
    }
}

static void ask_for_names(struct reset *s)
{
    const struct topic_list *list = &s->request.list;
    struct topic_ref *refs = arena_array(s->arena, list->topic_count, sizeof *refs);
    for (size_t i = 0; i < list->topic_count; i++) {
        refs[i] = list->topics[i].ref;
    }
    probe_topics(s->ctx, refs, list->topic_count, on_names, s);
}

/* A topic that the client may not see goes by its id, and the broker will refuse its offsets. */
static void on_names(void *context, const struct metadata_response *response)
{
    struct reset *s = context;
    struct topic_index index = topic_index_of(response, true, s->arena);
    for (size_t i = 0; i < s->request.list.topic_count; i++) {
        struct topic_ref *ref = &s->request.list.topics[i].ref;
        const struct metadata_topic *topic = topic_index_find(&index, *ref);
        char id[UUID_TEXT_SIZE];
        ref->name = topic != NULL && topic->name.size > 0
                        ? topic->name
                        : arena_slice(s->arena, slice_of(uuid_format(ref->id, id)));
    }
    ask_for_offsets(s);
}

/* The share filter puts a queue's position in place of the broker's offsets. */
static void ask_for_offsets(struct reset *s)
{
    struct buffer body = {0};
    offset_fetch_all_encode(s->request.group_id, &body);
    (s->has_queue ? request_ctx_ask
                  : request_ctx_probe)(s->ctx, API_OFFSET_FETCH, OFFSET_FETCH_SENT_VERSION,
                                       request_ctx_keep(s->ctx, &body), on_offsets, s);
}

static void on_offsets(void *context, const struct slice *body)
{
    struct reset *s = context;
    struct reader r = api_reader(API_OFFSET_FETCH, OFFSET_FETCH_SENT_VERSION,
                                 arena_slice(s->arena, body != NULL ? *body : SLICE_NULL));
    struct topic_list list = {0};
    int16_t error_code = ERROR_NONE;
    if (!offset_fetch_all_decode(&r, s->arena, &list, &error_code)) {
        fail(s, ERROR_COORDINATOR_NOT_AVAILABLE);
    } else if (error_is_between_coordinators(error_code)) {
        fail(s, error_code);
    } else {
        s->is_before_known = error_code == ERROR_NONE;
        s->before = partition_lookup_of(&list, s->arena);
        start_guarded_request(s);
    }
}

static void start_guarded_request(struct reset *s)
{
    struct effect effect = {0};
    for (size_t i = 0; i < s->request.list.topic_count; i++) {
        add_topic(s, &s->request.list.topics[i], &effect);
    }
    struct change change = {
        .kind = CHANGE_PLAIN,
        .resource = {RESOURCE_GROUP, guarded_api_name(s->arena, s->request.group_id)},
        .partition = NO_PARTITION,
        .action = ACTION_RESET_OFFSETS,
        .key = "offsets",
        .value = guarded_api_keep(s->arena, &effect.new_value),
        .old_value = guarded_api_keep(s->arena, &effect.old_value),
        .effect = describe_effect(s, &effect),
    };
    if (effect.moved_count == 0 && !s->has_queue) {
        request_ctx_pass(s->ctx);
        return;
    }
    if (!s->is_refusable && effect.repeated == 0 && keeps_advancing(s)) {
        change.value = "further on";
        change.old_value = NULL;
        change.effect = "a client that is no member keeps moving its offsets forward";
    }
    guarded_request_start_commit(s->guard, s->ctx, &change);
}
