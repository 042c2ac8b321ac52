#include "shadow/client/transaction_markers.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/format.h"
#include "base/random.h"
#include "base/utf8.h"
#include "base/wire/errors.h"
#include "base/wire/offset_commit.h"
#include "base/wire/offset_fetch.h"
#include "shadow/client/client_internal.h"

enum {
    HASH_BASE = 31,
    SUFFIX_SIZE = 7, /* so many digits in that base reach every hash code */
    NUMBER_TEXT_SIZE = 24,
    PROOF_ID = 0, /* of the group that shows a coordinator to be in office */
};

/* Java's String.hashCode(), which goes by UTF-16. */
static uint32_t hash_code(const char *text)
{
    uint32_t hash = 0;
    for (struct slice rest = slice_of(text); rest.size > 0;) {
        uint32_t character = 0;
        size_t size = utf8_decode(rest, &character);
        CHECK(size > 0);
        if (character > UINT16_MAX) {
            hash = hash * HASH_BASE + 0xd800 + ((character - 0x10000) >> 10);
            character = 0xdc00 + (character & 0x3ff);
        }
        hash = hash * HASH_BASE + character;
        rest = slice_skip(rest, size);
    }
    return hash;
}

bool marker_group_name(const char *group, uint64_t id, char name[MARKER_GROUP_SIZE])
{
    int size = snprintf(name, MARKER_GROUP_SIZE, "holdfast.txn.%016" PRIx64 ".aaaaaaa", id);
    uint32_t missing = hash_code(group) - hash_code(name);
    bool is_plain = true;
    for (int i = size - 1; i >= size - SUFFIX_SIZE; i--, missing /= HASH_BASE) {
        name[i] = (char)('a' + missing % HASH_BASE);
        is_plain &= name[i] <= 'z';
    }
    return is_plain;
}

/* The first from `id` on whose group has a plain name, as about a third do. */
static uint64_t plain_id_from(const char *group, uint64_t id)
{
    char name[MARKER_GROUP_SIZE];
    while (!marker_group_name(group, id, name)) {
        id++;
    }
    return id;
}

uint64_t marker_new_id(const char *group)
{
    return plain_id_from(group, random_u64());
}

static struct topic_list first_partition(const struct marker_place *place, struct slice metadata,
                                         struct arena *arena)
{
    struct topic_entry *topic = arena_array(arena, 1, sizeof *topic);
    *topic = (struct topic_entry){.ref.name = slice_of(place->topic), .partition_count = 1};
    topic->partitions = arena_array(arena, 1, sizeof *topic->partitions);
    *topic->partitions = (struct partition_entry){.offset = -1, .metadata = metadata};
    return (struct topic_list){.topics = topic, .topic_count = 1};
}

static bool send_request(const struct client *client, struct marker_place *place,
                         struct kafka_request *request, struct failure *failure)
{
    char group[MARKER_GROUP_SIZE]; /* holdfast may have no right on the workers' own */
    (void)marker_group_name(place->group, PROOF_ID, group);
    struct client_target target = {CLIENT_TO_COORDINATOR, .group = group,
                                   .remembered = &place->coordinator};
    struct call_ctx ctx = call_ctx_within(CLIENT_OFFSETS_TIMEOUT_MS, client->stop_fd);
    return client_request(client, target, request, &ctx, failure);
}

/* Writing. */

struct marker_commit {
    struct offset_commit_request message;
    unsigned sends;
};

static void encode_commit(const struct kafka_request *request, struct buffer *body)
{
    struct marker_commit *commit = request->context;
    commit->sends++;
    if (request->key == API_TXN_OFFSET_COMMIT) {
        txn_offset_commit_request_encode(&commit->message, request->version, body);
    } else {
        offset_commit_request_encode(commit->message.group_id, &commit->message.list, body);
    }
}

static bool decode_commit(struct kafka_request *request, struct call_ctx *ctx)
{
    struct topic_list list;
    if (!offset_commit_outcome_decode(&request->response, request->key, request->version,
                                      request->arena, &list)) {
        return false;
    }
    request->error_code = topic_list_first_error(&list, ERROR_NONE);
    return (list.topic_count == 1 && list.topics->partition_count == 1) ||
           call_ctx_fail(ctx, ERROR_KIND_OTHER, "the broker's response is not complete");
}

/* Whether a coordinator that gives this error has written nothing. */
static bool is_refusal(int16_t error_code)
{
    switch (error_code) {
    case ERROR_CONCURRENT_TRANSACTIONS:
    case ERROR_INVALID_PRODUCER_EPOCH:
    case ERROR_PRODUCER_FENCED:
    case ERROR_INVALID_PRODUCER_ID_MAPPING:
    case ERROR_INVALID_TXN_STATE:
    case ERROR_TRANSACTION_ABORTABLE:
    case ERROR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
    case ERROR_GROUP_AUTHORIZATION_FAILED:
    case ERROR_TOPIC_AUTHORIZATION_FAILED:
        return true;
    default:
        return false;
    }
}

bool marker_write(const struct client *client, struct marker_place *place,
                  struct marker_write *write, struct failure *failure)
{
    struct arena arena = {0};
    char group[MARKER_GROUP_SIZE];
    (void)marker_group_name(place->group, write->id, group);
    struct slice sequence = slice_of(arena_format(&arena, "%" PRIu64, write->sequence));
    struct marker_commit commit = {
        .message = {slice_of(group), .generation_id_or_member_epoch = -1, .member_id = slice_of(""),
                    .list = first_partition(place, sequence, &arena),
                    .transactional_id = write->producer.transactional_id,
                    .producer_id = write->producer.id, .producer_epoch = write->producer.epoch}};
    int16_t version = write->producer.version < TXN_OFFSET_COMMIT_JOINING_VERSION
                          ? write->producer.version
                          : TXN_OFFSET_COMMIT_JOINING_VERSION;
    struct kafka_request request = {
        API_TXN_OFFSET_COMMIT,   version,           version, &arena, .encode = encode_commit,
        .decode = decode_commit, .context = &commit};
    bool ok = send_request(client, place, &request, failure);
    write->error_code = request.error_code;
    bool is_answered = ok && (request.error_code == ERROR_NONE || is_refusal(request.error_code));
    write->may_land_later = commit.sends > (is_answered ? 1 : 0);
    arena_fini(&arena);
    return ok;
}

/* Reading. */

struct marker_fetch {
    const struct marker_place *place;
    struct marker_query *queries;
    size_t count;
};

static size_t groups_in(const struct kafka_request *request)
{
    const struct marker_fetch *fetch = request->context;
    return request->version >= OFFSET_FETCH_BATCH_VERSION ? fetch->count : 1;
}

static void encode_fetch(const struct kafka_request *request, struct buffer *body)
{
    const struct marker_fetch *fetch = request->context;
    struct offset_fetch *groups = arena_array(request->arena, groups_in(request), sizeof *groups);
    struct topic_list list = first_partition(fetch->place, SLICE_NULL, request->arena);
    for (size_t i = 0; i < groups_in(request); i++) {
        char *name = arena_array(request->arena, MARKER_GROUP_SIZE, 1);
        (void)marker_group_name(fetch->place->group, fetch->queries[i].id, name);
        groups[i] = (struct offset_fetch){slice_of(name), .list = list};
    }
    offset_fetch_stable_encode(&(struct offset_fetch_batch){groups, groups_in(request)},
                               request->version, body);
}

static bool decode_fetch(struct kafka_request *request, struct call_ctx *ctx)
{
    const struct marker_fetch *fetch = request->context;
    struct offset_fetch_batch found;
    if (!offset_fetch_batch_decode(&request->response, request->version, request->arena, &found)) {
        return false;
    }
    for (size_t i = 0; i < groups_in(request) && request->error_code == ERROR_NONE; i++) {
        struct marker_query *query = &fetch->queries[i];
        char name[MARKER_GROUP_SIZE];
        (void)marker_group_name(fetch->place->group, query->id, name);
        const struct offset_fetch *group = offset_fetch_batch_find(&found, slice_of(name), i);
        int16_t error_code =
            group != NULL ? topic_list_first_error(&group->list, group->error_code) : ERROR_NONE;
        if (error_code != ERROR_NONE && error_code != ERROR_UNSTABLE_OFFSET_COMMIT) {
            request->error_code = error_code;
        } else if (group == NULL || group->list.topic_count != 1 ||
                   group->list.topics->partition_count != 1) {
            return call_ctx_fail(ctx, ERROR_KIND_OTHER, "the broker's response is not complete");
        } else {
            char sequence[NUMBER_TEXT_SIZE];
            snprintf(sequence, sizeof sequence, "%" PRIu64, query->sequence);
            bool is_there = slice_is(group->list.topics->partitions->metadata, sequence);
            query->state = error_code != ERROR_NONE ? MARKER_OPEN
                           : is_there               ? MARKER_COMMITTED
                                                    : MARKER_ABORTED;
        }
    }
    return true;
}

static bool check_error(const struct kafka_request *request, struct failure *failure)
{
    return request->error_code == ERROR_NONE ||
           failure_set(failure, "%s failed: %s", api_find((int)request->key)->name,
                       error_name(request->error_code));
}

/* `fixed` is the only broker to ask, or NULL. */
static bool fetch_all(const struct client *client, struct marker_place *place,
                      const struct address *fixed, struct marker_fetch fetch,
                      struct failure *failure)
{
    bool ok = true;
    while (ok && fetch.count > 0) {
        struct arena arena = {0};
        struct kafka_request request = {
            API_OFFSET_FETCH,       OFFSET_FETCH_STABLE_VERSION, OFFSET_FETCH_BATCH_VERSION, &arena,
            .encode = encode_fetch, .decode = decode_fetch,      .context = &fetch};
        struct call_ctx ctx = call_ctx_within(CLIENT_OFFSETS_TIMEOUT_MS, client->stop_fd);
        ok = (fixed != NULL ? client_request(client, TO_BROKER(fixed), &request, &ctx, failure)
                            : send_request(client, place, &request, failure)) &&
             check_error(&request, failure);
        size_t count = groups_in(&request);
        fetch.queries += count;
        fetch.count -= count;
        arena_fini(&arena);
    }
    return ok;
}

/* Only a coordinator in office can have a commit replicated. */
static bool prove_coordinator(const struct client *client, struct marker_place *place,
                              struct failure *failure)
{
    struct arena arena = {0};
    char group[MARKER_GROUP_SIZE];
    (void)marker_group_name(place->group, plain_id_from(place->group, PROOF_ID), group);
    struct marker_commit commit = {
        .message = {slice_of(group), .list = first_partition(place, slice_of(""), &arena)}};
    struct kafka_request request = {
        API_OFFSET_COMMIT,       OFFSET_COMMIT_SENT_VERSION, OFFSET_COMMIT_SENT_VERSION, &arena,
        .encode = encode_commit, .decode = decode_commit,    .context = &commit};
    bool ok = send_request(client, place, &request, failure) && check_error(&request, failure);
    arena_fini(&arena);
    return ok;
}

/* Returns whether there were any. */
static bool doubt_aborts(struct marker_query *queries, size_t count)
{
    bool has_any = false;
    for (size_t i = 0; i < count; i++) {
        has_any |= queries[i].state == MARKER_ABORTED;
        queries[i].state = queries[i].state == MARKER_ABORTED ? MARKER_UNKNOWN : queries[i].state;
    }
    return has_any;
}

/* A broker that is cut off from the others may still act as the coordinator, and never have heard
 * of a marker. So an absence counts only from one that has just been shown to be in office. */
bool markers_read(const struct client *client, struct marker_place *place,
                  struct marker_query *queries, size_t count, struct failure *failure)
{
    const struct marker_fetch fetch = {place, queries, count};
    bool ok = fetch_all(client, place, NULL, fetch, failure);
    if (doubt_aborts(queries, count) && ok) {
        ok = prove_coordinator(client, place, failure) &&
             fetch_all(client, place, &place->coordinator, fetch, failure);
    }
    return ok;
}
