#include "shadow/client/group_listing.h"

#include "base/clock.h"
#include "base/wire/errors.h"
#include "base/wire/list_groups.h"
#include "base/wire/offset_fetch.h"
#include "shadow/client/client_internal.h"

enum {
    GROUPS_PER_REQUEST = 100
};

struct listing_call {
    struct group_listing *listing;
    const struct client *client;
    struct group_filter filter;
    uint64_t deadline_ms;
    struct slice *unread; /* the names that the broker in hand has yet to be asked about */
    size_t unread_count;
};

static size_t offset_count(const struct group_listing *listing)
{
    return listing->offsets.size / sizeof(struct listed_offset);
}

static void note_trouble(struct group_listing *listing, const struct failure *failure)
{
    if (listing->trouble.cause[0] == '\0') {
        listing->trouble = *failure;
    }
}

static void note_error(struct group_listing *listing, enum api_key key, int16_t error_code)
{
    struct failure failure;
    failure_set(&failure, "%s failed: %s", api_find((int)key)->name, error_name(error_code));
    note_trouble(listing, &failure);
}

static struct call_ctx next_call_ctx(const struct listing_call *call)
{
    struct call_ctx ctx = call_ctx_within(CLIENT_TIMEOUT_MS, call->client->stop_fd);
    ctx.deadline_ms = ctx.deadline_ms < call->deadline_ms ? ctx.deadline_ms : call->deadline_ms;
    return ctx;
}

static bool send_request(const struct listing_call *call, const struct address *broker,
                         struct kafka_request *request)
{
    struct failure failure = {"there was no time to read them all"};
    struct call_ctx ctx = next_call_ctx(call);
    bool ok = clock_monotonic_ms() < call->deadline_ms &&
              client_request(call->client, TO_BROKER(broker), request, &ctx, &failure);
    if (!ok) {
        note_trouble(call->listing, &failure);
    }
    return ok;
}

static const char *intern(struct name_map *names, struct slice name)
{
    char *text = slice_to_string(name);
    if (!name_map_has(names, text)) {
        name_map_put(names, text, "", 0);
    }
    const char *kept = name_map_find(names, slice_of(text))->name;
    free(text);
    return kept;
}

static void add_group(struct group_listing *listing, const struct offset_fetch *fetched)
{
    size_t count = offset_count(listing);
    for (size_t i = 0; i < fetched->list.topic_count; i++) {
        count += fetched->list.topics[i].partition_count;
    }
    listing->is_full |= count > GROUP_LISTING_OFFSETS_MAX ||
                        name_map_count(&listing->groups) == GROUP_LISTING_GROUPS_MAX;
    if (listing->is_full || name_map_find(&listing->groups, fetched->group_id) != NULL) {
        return; /* two brokers list a group while it moves */
    }
    const char *group = intern(&listing->groups, fetched->group_id);
    for (size_t i = 0; i < fetched->list.topic_count; i++) {
        const struct topic_entry *topic = &fetched->list.topics[i];
        const char *name = intern(&listing->topics, topic->ref.name);
        for (size_t k = 0; k < topic->partition_count; k++) {
            const struct partition_entry *p = &topic->partitions[k];
            struct listed_offset offset = {name, group, p->index, p->offset};
            if (p->error_code == ERROR_NONE && p->offset >= 0) {
                buffer_append(&listing->offsets, (struct slice){(uint8_t *)&offset, sizeof offset});
            }
        }
    }
}

static size_t batch_size(const struct kafka_request *request)
{
    const struct listing_call *call = request->context;
    size_t most = request->version >= OFFSET_FETCH_BATCH_VERSION ? GROUPS_PER_REQUEST : 1;
    return call->unread_count < most ? call->unread_count : most;
}

static void encode_offset_fetch(const struct kafka_request *request, struct buffer *body)
{
    const struct listing_call *call = request->context;
    offset_fetch_batch_encode(call->unread, batch_size(request), request->version, body);
}

static bool decode_offset_fetch(struct kafka_request *request, struct call_ctx *ctx)
{
    (void)ctx;
    struct listing_call *call = request->context;
    struct offset_fetch_batch batch;
    if (!offset_fetch_batch_decode(&request->response, request->version, request->arena, &batch)) {
        return false;
    }
    for (struct offset_fetch *g = batch.groups; g < batch.groups + batch.group_count; g++) {
        g->group_id = request->version >= OFFSET_FETCH_BATCH_VERSION ? g->group_id : *call->unread;
        if (g->error_code == ERROR_NONE || g->error_code == ERROR_GROUP_ID_NOT_FOUND) {
            add_group(call->listing, g);
        } else if (g->error_code == ERROR_GROUP_AUTHORIZATION_FAILED) {
            call->listing->forbidden_count++;
        } else {
            note_error(call->listing, API_OFFSET_FETCH, g->error_code);
        }
    }
    size_t asked = batch_size(request);
    call->unread += asked;
    call->unread_count -= asked;
    return true;
}

static void read_offsets(struct listing_call *call, const struct address *broker)
{
    for (bool ok = true; ok && call->unread_count > 0 && !call->listing->is_full;) {
        struct arena arena = {0};
        struct kafka_request request = {
            .key = API_OFFSET_FETCH,
            .min_version = OFFSET_FETCH_SENT_VERSION,
            .max_version = OFFSET_FETCH_BATCH_VERSION,
            .arena = &arena,
            .encode = encode_offset_fetch,
            .decode = decode_offset_fetch,
            .context = call,
        };
        ok = send_request(call, broker, &request);
        arena_fini(&arena);
    }
}

static bool decode_groups(struct kafka_request *request, struct call_ctx *ctx)
{
    (void)ctx;
    struct listing_call *call = request->context;
    struct list_groups_response list;
    if (!list_groups_response_decode(&request->response, request->version, request->arena, &list)) {
        return false;
    }
    if (list.error_code != ERROR_NONE) {
        note_error(call->listing, API_LIST_GROUPS, list.error_code);
    }
    call->unread = arena_array(request->arena, list.group_count, sizeof *call->unread);
    call->unread_count = 0;
    for (const struct listed_group *g = list.groups; g < list.groups + list.group_count; g++) {
        if (!slice_is(g->protocol_type, "share") && !slice_contains(g->group_id, '\0') &&
            call->filter.wants(call->filter.context, g->group_id)) {
            call->unread[call->unread_count++] = g->group_id;
        }
    }
    return true;
}

static void read_broker(struct listing_call *call, const struct broker_entry *broker)
{
    struct arena arena = {0};
    struct address address;
    struct kafka_request request = {
        .key = API_LIST_GROUPS,
        .min_version = LIST_GROUPS_SENT_VERSION,
        .max_version = LIST_GROUPS_SENT_VERSION,
        .arena = &arena,
        .decode = decode_groups,
        .context = call,
    };
    if (!address_init(&address, broker->host, broker->port)) {
        note_trouble(call->listing, &(struct failure){"a broker advertises no usable address"});
    } else if (send_request(call, &address, &request)) {
        read_offsets(call, &address);
    }
    arena_fini(&arena);
}

static int compare_offsets(const void *a, const void *b)
{
    const struct listed_offset *left = a;
    const struct listed_offset *right = b;
    int order = strcmp(left->topic, right->topic);
    order = order != 0 ? order : strcmp(left->group, right->group);
    return order != 0 ? order
                      : (left->partition > right->partition) - (left->partition < right->partition);
}

/* Each topic's number becomes the place of its first offset, counted from 1. */
static void index_topics(struct group_listing *listing)
{
    struct listed_offset *offsets = (void *)listing->offsets.data;
    if (offsets != NULL) {
        qsort(offsets, offset_count(listing), sizeof *offsets, compare_offsets);
    }
    for (size_t i = 0; offsets != NULL && i < offset_count(listing); i++) {
        if (i == 0 || offsets[i].topic != offsets[i - 1].topic) {
            name_map_put(&listing->topics, offsets[i].topic, "", (int64_t)i + 1);
        }
    }
}

void group_listing_init(struct group_listing *listing, const struct client *client,
                        struct group_filter filter, uint64_t timeout_ms)
{
    *listing = (struct group_listing){.is_full = false};
    struct listing_call call = {listing, client, filter,
                                .deadline_ms = clock_monotonic_ms() + timeout_ms};
    struct arena arena = {0};
    struct metadata_response cluster = {0};
    struct call_ctx ctx = next_call_ctx(&call);
    if (!client_request_metadata(client, TO_ANY_BROKER, &(struct metadata_request){0}, &arena,
                                 &cluster, &ctx)) {
        note_trouble(listing, &ctx.failure);
        cluster.broker_count = 0;
    }
    for (size_t i = 0; i < cluster.broker_count && !listing->is_full; i++) {
        read_broker(&call, &cluster.brokers[i]);
    }
    arena_fini(&arena);
    index_topics(listing);
}

void group_listing_fini(struct group_listing *listing)
{
    buffer_fini(&listing->offsets);
    name_map_clear(&listing->groups);
    name_map_clear(&listing->topics);
}

void group_listing_remove_reached(struct group_listing *listing, const struct group_listing *other,
                                  const char *prefix)
{
    if (offset_count(other) == 0) {
        return;
    }
    struct listed_offset *offsets = (void *)listing->offsets.data;
    size_t kept = 0;
    for (size_t i = 0; i < offset_count(listing); i++) {
        char *twin = mem_format("%s%s", prefix, offsets[i].group);
        struct listed_offset key = {offsets[i].topic, twin, offsets[i].partition, 0};
        const struct listed_offset *found =
            bsearch(&key, other->offsets.data, offset_count(other), sizeof key, compare_offsets);
        if (found == NULL || found->offset < offsets[i].offset) {
            offsets[kept++] = offsets[i];
        }
        free(twin);
    }
    listing->offsets.size = kept * sizeof *offsets;
    NAME_MAP_EACH (topic, &listing->topics) {
        name_map_put(&listing->topics, topic->name, "", 0);
    }
    index_topics(listing);
}

struct listed_offsets group_listing_find(const struct group_listing *listing, const char *topic)
{
    const struct name_entry *entry = name_map_find(&listing->topics, slice_of(topic));
    if (entry == NULL || entry->number == 0) {
        return (struct listed_offsets){NULL, 0};
    }
    size_t first = (size_t)entry->number - 1;
    struct listed_offsets found = {(const struct listed_offset *)listing->offsets.data + first, 1};
    while (first + found.count < offset_count(listing) &&
           found.items[found.count].topic == entry->name) {
        found.count++;
    }
    return found;
}

struct listed_offsets listed_offsets_take_group(struct listed_offsets *rest)
{
    struct listed_offsets taken = {rest->items, 1};
    while (taken.count < rest->count && rest->items[taken.count].group == rest->items->group) {
        taken.count++;
    }
    rest->items += taken.count;
    rest->count -= taken.count;
    return taken;
}
