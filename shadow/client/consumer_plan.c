/*
 * Plans a broker's next short poll and long poll. A plan looks only at the partitions where
 * something has changed, so those that idle in the session cost nothing.
 */
#include "shadow/client/consumer_internal.h"

enum {
    SHORT_WAIT_MS = 10, /* a stream that starts may wait so long behind others */
    LONG_WAIT_MS = 500,
    SHORT_PARTITIONS_MAX = 1000,
    RESPONSE_BYTES = 4 << 20,
    PARTITION_BYTES = 2 << 20,
    PARTITION_BYTES_MIN = 64 << 10,
    LONG_RESPONSE_BYTES = 1 << 20, /* the short poll reads on from there */
    /* What cannot be decompressed at once would be read again, so less is asked for: about so many
     * times the above, once it is decompressed. */
    GROWTH_ALLOWED = 3,
    GROWTH_ASSUMED = 24,
    KEY_BYTES_MAX = sizeof(int32_t) + 256,
};

/* Entries. */

/* A name that is cut is no topic's, since those are shorter. */
static size_t write_key(const struct fetch_poll *poll, const struct fetch_conn_read *read,
                        uint8_t key[KEY_BYTES_MAX])
{
    struct slice topic = poll->fetcher->uses_topic_ids
                             ? (struct slice){read->topic_id.bytes, sizeof read->topic_id.bytes}
                             : read->topic;
    size_t room = KEY_BYTES_MAX - sizeof read->partition;
    size_t size = topic.size < room ? topic.size : room;
    memcpy(key, &read->partition, sizeof read->partition);
    if (size > 0) {
        memcpy(&key[sizeof read->partition], topic.data, size);
    }
    return sizeof read->partition + size;
}

struct poll_entry *fetch_poll_find_entry(const struct fetch_poll *poll,
                                         const struct fetch_conn_read *read)
{
    uint8_t key[KEY_BYTES_MAX];
    size_t size = write_key(poll, read, key);
    struct poll_entry *entry = NULL;
    HASH_FIND(hh, poll->entries, key, size, entry);
    return entry;
}

/* It takes up an entry that was dropped, since a broker forgets a partition that a request both
 * names and forgets. */
static struct poll_entry *add_entry(struct fetch_poll *poll, struct consumer_partition *partition)
{
    struct fetch_conn_read read = {slice_of(partition->topic->name), partition->topic_id,
                                   .partition = partition->index};
    struct poll_entry *entry = fetch_poll_find_entry(poll, &read);
    if (entry == NULL) {
        uint8_t key[KEY_BYTES_MAX];
        size_t size = write_key(poll, &read, key);
        entry = mem_alloc(sizeof *entry + size);
        memcpy(entry->key, key, size);
        entry->read = read;
        entry->read.topic = poll->fetcher->uses_topic_ids
                                ? slice_of("")
                                : slice_skip((struct slice){entry->key, size}, sizeof(int32_t));
        HASH_ADD_KEYPTR(hh, poll->entries, entry->key, size, entry);
    }
    list_link_remove(&entry->dropped);
    entry->partition = partition;
    entry->read.leader_epoch = partition->leader_epoch;
    partition->entries[poll->kind] = entry;
    return entry;
}

static void drop_entry(struct consumer_partition *partition, enum poll_kind kind)
{
    struct poll_entry *entry = partition->entries[kind];
    if (entry != NULL) {
        entry->partition = NULL;
        partition->entries[kind] = NULL;
        list_append(&partition->fetcher->polls[kind].dropped, &entry->dropped);
    }
}

static void free_entry(struct fetch_poll *poll, struct poll_entry *entry)
{
    if (entry->partition != NULL) {
        entry->partition->entries[poll->kind] = NULL;
    }
    list_link_remove(&entry->dropped);
    HASH_REMOVE(poll->entries, entry);
    free(entry);
}

void fetch_poll_clear_entries(struct fetch_poll *poll)
{
    while (poll->entries != NULL) {
        free_entry(poll, poll->entries);
    }
}

/* What streams ask for. */

void fetch_poll_review(struct consumer_partition *partition, enum poll_kind kind)
{
    struct fetch_poll *poll = &partition->fetcher->polls[kind];
    if (!list_link_is_listed(&partition->wanted[kind])) {
        list_append(&poll->wanted, &partition->wanted[kind]);
        pthread_cond_signal(&poll->has_work);
    }
}

void fetch_poll_leave(struct consumer_partition *partition)
{
    for (enum poll_kind kind = 0; kind < POLL_KINDS; kind++) {
        list_link_remove(&partition->wanted[kind]);
        drop_entry(partition, kind);
    }
}

/* Whether the long poll that is under way brings the stream's next records, or the next one is
 * about to. */
static bool is_left_to_long_poll(const struct consumer_stream *stream)
{
    const struct poll_entry *entry = stream->partition->entries[POLL_LONG];
    bool is_behind = consumer_stream_is_behind(stream);
    if (!stream->partition->fetcher->polls[POLL_LONG].is_fetching) {
        return !is_behind;
    }
    return entry != NULL && stream->is_confirmed &&
           (is_behind ? entry->read.offset == stream->offset
                      : entry->read.offset <= stream->offset);
}

void fetch_poll_ask(struct consumer_stream *stream)
{
    if (!is_left_to_long_poll(stream)) {
        fetch_poll_review(stream->partition, POLL_SHORT);
    }
    if (!consumer_stream_is_behind(stream)) {
        fetch_poll_review(stream->partition, POLL_LONG);
    }
}

/* Plans. */

/* While memory is short, the more consumers sit on what they were given, the less each gets. */
static size_t partition_share(const struct consumer_pool *pool)
{
    size_t share = consumer_cache_portion(pool, SIZE_MAX) / (pool->paused_count + 1);
    share = share > PARTITION_BYTES_MIN ? share : PARTITION_BYTES_MIN;
    bool is_cut = consumer_cache_is_short(pool) && share < PARTITION_BYTES;
    return consumer_cache_portion(pool, is_cut ? share : PARTITION_BYTES);
}

static int32_t stored_bytes(size_t bytes, size_t growth)
{
    growth = growth > 0 ? growth : GROWTH_ASSUMED;
    return (int32_t)(growth > GROWTH_ALLOWED ? 1 + bytes * GROWTH_ALLOWED / growth : bytes);
}

static struct consumer_partition *take_wanted(struct fetch_poll *poll)
{
    if (list_is_empty(&poll->wanted)) {
        return NULL;
    }
    struct list_link *first = poll->wanted.next;
    list_link_remove(first);
    return CONTAINER_OF(first - poll->kind, struct consumer_partition, wanted);
}

static bool still_asks(struct consumer_stream *stream)
{
    bool wants_more = consumer_stream_wants_more(stream);
    stream->has_asked &= wants_more;
    return wants_more;
}

struct read_list {
    struct fetch_conn_read *reads;
    size_t count;
};

static void add_read(struct read_list *list, struct fetch_conn_read read, struct arena *arena)
{
    list->reads = arena_grow(arena, list->reads, list->count, sizeof read);
    list->reads[list->count++] = read;
}

/* A request has one offset for each partition, so the streams that are behind take turns. */
static struct consumer_stream *choose_stream(struct consumer_partition *partition)
{
    struct consumer_stream *lowest = NULL;
    CONSUMER_EACH_STREAM (stream, partition) {
        if (!still_asks(stream) || is_left_to_long_poll(stream)) {
            continue;
        }
        if (consumer_stream_is_behind(stream)) {
            list_link_remove(&stream->sibling);
            list_append(&partition->streams, &stream->sibling);
            return stream;
        }
        lowest = lowest == NULL || stream->offset < lowest->offset ? stream : lowest;
    }
    return lowest;
}

/* Each consumer's first partition comes before any second one, so that a few are not starved by a
 * consumer of many. */
static void plan_short_poll(struct fetch_poll *poll, struct arena *arena,
                            struct fetch_conn_request *request)
{
    struct consumer_pool *pool = poll->fetcher->pool;
    struct read_list first = {0};
    struct read_list later = {0};
    size_t response_bytes = consumer_cache_portion(pool, RESPONSE_BYTES);
    size_t partition_bytes = partition_share(pool);
    request->wait_ms = SHORT_WAIT_MS;
    request->max_bytes = (int32_t)response_bytes;
    struct consumer_partition *partition = NULL;
    while (first.count + later.count < SHORT_PARTITIONS_MAX &&
           (partition = take_wanted(poll)) != NULL) {
        struct consumer_stream *stream = choose_stream(partition);
        if (stream == NULL) {
            continue;
        }
        struct poll_entry *entry = add_entry(poll, partition);
        /* What it needs is cached, so it asks at the end, where there is least to be sent. */
        entry->is_probe = !stream->is_confirmed && poll->fetcher->uses_topic_ids &&
                          stream->offset < partition->stable_end &&
                          consumer_cache_find(partition, stream->offset) != NULL;
        entry->read.offset = entry->is_probe ? partition->stable_end : stream->offset;
        entry->read.max_bytes =
            entry->is_probe ? 1 : stored_bytes(partition_bytes, partition->growth);
        request->wait_ms = stream->is_confirmed ? request->wait_ms : 0;

        bool is_first = false;
        if (consumer_stream_is_behind(stream) && !entry->is_probe) {
            int32_t bytes = stored_bytes(response_bytes, partition->growth);
            request->max_bytes = bytes < request->max_bytes ? bytes : request->max_bytes;
            is_first = stream->consumer->plan_sequence != poll->sequence;
            stream->consumer->plan_sequence = poll->sequence;
        }
        add_read(is_first ? &first : &later, entry->read, arena);
    }
    for (size_t i = 0; i < later.count; i++) {
        add_read(&first, later.reads[i], arena);
    }
    request->reads = first.reads;
    request->count = first.count;
}

/* The lowest offset at which a stream waits for records, or -1. */
static int64_t awaited_offset(struct consumer_partition *partition)
{
    int64_t lowest = -1;
    CONSUMER_EACH_STREAM (stream, partition) {
        if (!still_asks(stream)) {
            continue;
        }
        if (consumer_stream_is_behind(stream)) {
            fetch_poll_review(partition, POLL_SHORT); /* it may have counted on the session */
        } else if (lowest < 0 || stream->offset < lowest) {
            lowest = stream->offset;
        }
    }
    return lowest;
}

static void plan_long_poll(struct fetch_poll *poll, struct arena *arena,
                           struct fetch_conn_request *request)
{
    size_t bytes = consumer_cache_portion(poll->fetcher->pool, LONG_RESPONSE_BYTES);
    struct read_list changed = {0};
    for (struct consumer_partition *partition; (partition = take_wanted(poll)) != NULL;) {
        int64_t offset = awaited_offset(partition);
        struct poll_entry *entry = partition->entries[POLL_LONG];
        if (offset < 0) {
            drop_entry(partition, POLL_LONG);
        } else if (entry == NULL || entry->read.offset != offset) {
            entry = entry != NULL ? entry : add_entry(poll, partition);
            entry->read.offset = offset;
            entry->read.max_bytes = LONG_RESPONSE_BYTES;
            add_read(&changed, entry->read, arena);
        }
    }
    struct read_list forgotten = {0};
    for (struct list_link *link = poll->dropped.next; link != &poll->dropped;) {
        struct poll_entry *entry = CONTAINER_OF(link, struct poll_entry, dropped);
        link = link->next;
        struct fetch_conn_read read = entry->read;
        read.topic = arena_slice(arena, read.topic);
        add_read(&forgotten, read, arena);
        free_entry(poll, entry);
    }
    poll->has_session &= poll->entries != NULL;
    if (!poll->has_session) {
        changed = forgotten = (struct read_list){0};
        for (struct poll_entry *entry = poll->entries; entry != NULL; entry = entry->hh.next) {
            add_read(&changed, entry->read, arena);
        }
    }
    request->reads = changed.reads;
    request->count = changed.count;
    request->forgotten = forgotten.reads;
    request->forgotten_count = forgotten.count;
    request->wait_ms = LONG_WAIT_MS;
    request->max_bytes = (int32_t)bytes;
    request->session = poll->has_session ? FETCH_CONN_SAME_SESSION : FETCH_CONN_NEW_SESSION;
}

bool fetch_poll_plan(struct fetch_poll *poll, struct arena *arena,
                     struct fetch_conn_request *request)
{
    poll->sequence = ++poll->fetcher->pool->sequence;
    struct fetch_conn_request planned = {.uses_topic_ids = poll->fetcher->uses_topic_ids};
    *request = planned;
    if (poll->kind == POLL_SHORT) {
        plan_short_poll(poll, arena, &planned);
    } else {
        plan_long_poll(poll, arena, &planned);
    }
    if (poll->entries != NULL) {
        *request = planned;
    }
    return poll->entries != NULL;
}
