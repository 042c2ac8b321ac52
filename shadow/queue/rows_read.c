/* Reads a queue's stored rows. They may be damaged, so nothing in them is trusted. */
#include <inttypes.h>
#include <utlist.h>

#include "base/mem.h"
#include "base/wire/varint.h"
#include "shadow/queue/rows_internal.h"

/* Its first error sticks, and it then yields zeros. */
struct input {
    struct slice rest;
    const char *error;
};

static void require(struct input *in, bool condition, const char *error)
{
    if (!condition && in->error == NULL) {
        in->error = error;
    }
}

static void get_bytes(struct input *in, void *bytes, size_t size)
{
    require(in, size <= in->rest.size, "it is cut short");
    if (in->error == NULL && size > 0) {
        memcpy(bytes, in->rest.data, size);
        in->rest = slice_skip(in->rest, size);
    }
}

static uint64_t get_fixed(struct input *in, size_t size)
{
    uint64_t number = 0;
    while (size-- > 0) {
        uint8_t byte = 0;
        get_bytes(in, &byte, 1);
        number = number << 8 | byte;
    }
    return number;
}

static uint64_t get(struct input *in, uint64_t most)
{
    uint64_t number = 0;
    size_t size = uvarint_decode(in->rest, VARLONG_BYTES_MAX, &number);
    require(in, size > 0 || in->rest.size >= VARLONG_BYTES_MAX, "it is cut short");
    require(in, size > 0 && (size < VARLONG_BYTES_MAX || in->rest.data[size - 1] <= 1),
            "a number is too long");
    in->rest = slice_skip(in->rest, size);
    require(in, number <= most, "a number is out of range");
    return in->error == NULL ? number : 0;
}

struct load {
    struct queue *queue;
    struct queue_moment moment;
    int32_t partition_count; /* as the head has it */
    uint64_t partition_rows;
};

static void decode_head(struct load *load, struct input *in)
{
    struct queue *queue = load->queue;
    struct queue_identity *identity = &queue->identity;
    get_bytes(in, identity->cluster_id, get(in, sizeof identity->cluster_id - 1));
    get_bytes(in, identity->topic_id.bytes, sizeof identity->topic_id.bytes);
    load->partition_count = (int32_t)get(in, QUEUE_PARTITIONS_MAX);
    queue->replay_epoch = get(in, INT64_MAX);
    queue->is_paused = get(in, 1) == 1;
    get_bytes(in, queue->redrive.topic_id.bytes, sizeof queue->redrive.topic_id.bytes);
    queue->redrive.end = (int64_t)get(in, INT64_MAX);
    uint64_t total_count = get(in, QUEUE_TOTAL_COUNT);
    for (size_t i = 0; i < total_count; i++) {
        queue->totals[i] = get(in, UINT64_MAX);
    }
    if (in->rest.size > 0) {
        queue->outage = (struct outage){
            .is_on = true, .lasted_ms = get(in, INT64_MAX), .failed_ms = load->moment.now_ms};
    }
}

static void decode_ids(struct load *load, uint64_t number, struct input *in)
{
    struct dedup *dedup = &load->queue->dedup;
    require(in, number <= INT64_MAX, "its number is out of range");
    dedup_add_chunk(dedup, number, (int64_t)get(in, INT64_MAX));
    while (in->error == NULL && in->rest.size > 0 && dedup->chunks->prev->count < DEDUP_CHUNK_IDS) {
        uint64_t hash[2];
        hash[0] = get(in, UINT64_MAX);
        hash[1] = get(in, UINT64_MAX);
        dedup_add_id(dedup, hash, (int64_t)get(in, INT64_MAX));
    }
}

static void decode_dlq_topics(struct queue *queue, struct input *in)
{
    struct dlq_topics *topics = &queue->dlq_topics;
    topics->dead_lettered = get(in, queue->totals[QUEUE_TOTAL_DEAD_LETTERED]);
    topics->redriven = get(in, queue->totals[QUEUE_TOTAL_REDRIVEN]);
    topics->current = get(in, DLQ_TOPICS_MAX);
    while (in->error == NULL && in->rest.size > 0 && topics->count < DLQ_TOPICS_MAX) {
        struct dlq_topic *t = &topics->items[topics->count++];
        get_bytes(in, t->name, get(in, sizeof t->name - 1));
        get_bytes(in, t->redrive.topic_id.bytes, sizeof t->redrive.topic_id);
        t->letters = get(in, INT64_MAX);
        t->fetch_offset = (int64_t)get(in, INT64_MAX);
        t->redrive.end = (int64_t)get(in, INT64_MAX);
    }
    require(in, topics->current < topics->count, "the current dead-letter topic is missing");
}

/* In a key, partitions are counted from QUEUE_REDRIVE. */
static struct partition *partition_at(const struct load *load, uint64_t slot)
{
    return table_partition(load->queue, (int32_t)slot + QUEUE_REDRIVE);
}

static struct old_backlog *decode_old_backlog(struct input *in)
{
    struct old_backlog *old = mem_alloc(sizeof *old);
    old->end = (int64_t)get(in, INT64_MAX);
    old->fetch_offset = (int64_t)get(in, (uint64_t)old->end);
    old->start_offset = (int64_t)get(in, (uint64_t)old->fetch_offset);
    old->unfinished = get(in, (uint64_t)(old->fetch_offset - old->start_offset));
    old->first_ms = (int64_t)get(in, INT64_MAX);
    old->last_ms = (int64_t)get(in, INT64_MAX);
    old->last_fingerprint = get(in, UINT64_MAX);
    old->last_content = get(in, UINT64_MAX);
    old->has_markers = get(in, 1) == 1;
    old->new_end = (int64_t)(get(in, (uint64_t)INT64_MAX + 1) - 1);
    old->read = get(in, UINT64_MAX);
    old->found = get(in, UINT64_MAX);
    old->has_found_last_record = get(in, 1) == 1;
    return old;
}

static void decode_partition(struct load *load, uint64_t version, uint64_t slot, struct input *in)
{
    require(in, slot == load->partition_rows && slot <= (uint64_t)load->partition_count,
            "its partition is out of sequence");
    uint64_t fetch_offset = get(in, INT64_MAX);
    int32_t leader_epoch = (int32_t)((int64_t)get(in, (uint64_t)INT32_MAX + 1) - 1);
    int64_t last_offset = (int64_t)get(in, fetch_offset) - 1;
    uint64_t fingerprint = get(in, UINT64_MAX);
    if (in->error != NULL) {
        return;
    }
    if (load->partition_rows++ > 0) {
        queue_add_partition(load->queue, 0, leader_epoch);
    }
    struct partition *partition = partition_at(load, slot);
    partition->fetch_offset = (int64_t)fetch_offset;
    partition->last_offset = last_offset;
    partition->last_fingerprint = fingerprint;
    if (version == FORMAT_OLDEST_VERSION) {
        return;
    }
    partition->last_content.timestamp_ms = (int64_t)get(in, INT64_MAX);
    partition->last_content.fingerprint = get(in, UINT64_MAX);
    partition->log_end = (int64_t)get(in, INT64_MAX);
    partition->log_end_ms = (int64_t)get(in, INT64_MAX);
    partition->has_markers = get(in, 1) == 1;
    partition->counted_to = (int64_t)get(in, INT64_MAX);
    partition->counted_markers = get(in, INT64_MAX);
    if (get(in, 1) == 1) {
        partition->old_backlog = decode_old_backlog(in);
    }
}

static void put_restored(struct load *load, struct queue_entry *entry, uint64_t due_unix_ms)
{
    struct queue *queue = load->queue;
    if (entry->is_blocked || due_unix_ms <= (uint64_t)queue->unix_ms ||
        entry->history.cause != QUEUE_CAUSE_NONE) {
        table_put_due(queue, entry);
    } else if (entry->history.deliveries == 0) {
        table_put_delayed(queue, entry, (int64_t)due_unix_ms);
    } else {
        /* The wall clock may have been set back. */
        uint64_t delay_ms = due_unix_ms - (uint64_t)queue->unix_ms;
        uint64_t most_ms = queue->config.rule.backoff_max_ms;
        table_put_waiting(queue, entry, load->moment.now_ms,
                          delay_ms < most_ms ? delay_ms : most_ms);
    }
}

/* Also a delay that has ended, or millions of those would each take an entry. */
static bool can_be_packed(const struct range *range, bool is_ordered)
{
    const struct history *history = &range->history;
    return (range->is_backlog || range->due_unix_ms > 0) && history->deliveries == 0 &&
           history->failures == 0 && history->isolation_limit == 0 &&
           history->cause == QUEUE_CAUSE_NONE && (!is_ordered || range->key_hash == 0);
}

static void restore_packed(struct queue *queue, struct page *page, const struct range *range,
                           int64_t timestamp_ms)
{
    struct packed_record record = {
        .timestamp_ms = timestamp_ms,
        .due_unix_ms = range->is_backlog ? 0 : (int64_t)range->due_unix_ms,
        .kind = range->is_backlog ? PACKED_BACKLOG : PACKED_DELAYED,
        .priority = range->priority,
    };
    for (record.offset = range->first; record.offset < range->first + range->count;
         record.offset++) {
        packed_add(queue, page, record);
    }
}

static void restore(struct load *load, struct partition *partition, const struct range *range,
                    int64_t timestamp_ms)
{
    struct queue *queue = load->queue;
    bool is_ordered =
        queue->config.rule.order == QUEUE_ORDER_KEY && range->history.cause == QUEUE_CAUSE_NONE;
    struct page *page = table_page_for(queue, partition, range->first);
    page->is_stored = true;
    table_note_priority(queue, range->priority);
    if (can_be_packed(range, is_ordered)) {
        restore_packed(queue, page, range, timestamp_ms);
        return;
    }
    for (int64_t i = 0; i < range->count; i++) {
        struct queue_entry *entry =
            table_add_to_page(queue, page, range->first + i, range->history);
        entry->priority = range->priority;
        entry->timestamp_ms = timestamp_ms;
        key_order_add(queue, entry, is_ordered ? range->key_hash : 0);
        put_restored(load, entry, range->due_unix_ms);
    }
}

/* What follows the gap. */
static void decode_long_range(struct range *range, struct input *in)
{
    range->count = (int64_t)get(in, PAGE_OFFSETS);
    range->history.deliveries = (uint32_t)get(in, UINT32_MAX);
    range->history.failures = (uint32_t)get(in, UINT32_MAX);
    range->history.isolation_limit = (uint32_t)get(in, UINT32_MAX);
    uint64_t flags = get(in, 2 * RANGE_BACKLOG_FLAG - 1);
    range->history.cause = (enum queue_cause)(flags % RANGE_PRIORITY_UNIT);
    range->priority = (uint8_t)(flags % RANGE_BACKLOG_FLAG / RANGE_PRIORITY_UNIT);
    range->is_backlog = flags >= RANGE_BACKLOG_FLAG;
    require(in, range->history.cause < QUEUE_CAUSE_COUNT && range->priority < PRIORITY_LEVELS,
            "a number is out of range");
    range->due_unix_ms = get(in, UINT64_MAX);
    range->key_hash = get(in, UINT64_MAX);
}

/* `range` comes in as the one before, and gets all but its first offset. Returns its gap. */
static uint64_t decode_range(struct range *range, struct input *in)
{
    uint64_t number = get(in, UINT64_MAX);
    if (number < SHORT_RANGE_BASE) {
        decode_long_range(range, in);
        return number;
    }
    require(in, range->count > 0, "a short range comes first");
    number -= SHORT_RANGE_BASE;
    range->count = 1;
    range->due_unix_ms += (uint64_t)zigzag_decode(number / SHORT_RANGE_GAPS);
    uint64_t gap = number % SHORT_RANGE_GAPS;
    return gap < SHORT_RANGE_GAPS - 1 ? gap : get(in, PAGE_OFFSETS);
}

static void decode_page(struct load *load, uint64_t slot, uint64_t first, struct input *in)
{
    require(in, slot < load->partition_rows, "its partition is missing");
    require(in, first % PAGE_OFFSETS == 0 && first <= INT64_MAX, "it does not start a page");
    int64_t timestamp_ms = (int64_t)get(in, INT64_MAX);
    require(in, in->rest.size > 0, "it is empty");
    struct range range = {0};
    for (uint64_t used = 0; in->error == NULL && in->rest.size > 0;) {
        struct partition *partition = partition_at(load, slot);
        uint64_t start = used + decode_range(&range, in);
        used = start + (uint64_t)range.count;
        range.first = (int64_t)(first + start);
        require(in, used > start, "a range is empty");
        require(in, used <= PAGE_OFFSETS, "a range is past its page");
        require(in, first + used <= (uint64_t)partition->fetch_offset,
                "a range is past the cursor");
        require(in, !range.is_backlog || partition->index != QUEUE_REDRIVE,
                "a redrive has a backlog");
        if (in->error == NULL) {
            struct range bounded = range;
            if (bounded.due_unix_ms > CONTROL_HEADERS_TIME_MAX) {
                bounded.due_unix_ms = CONTROL_HEADERS_TIME_MAX;
            }
            restore(load, partition, &bounded, timestamp_ms);
        }
    }
}

static void decode_tentative(struct load *load, uint64_t worker_id, struct input *in)
{
    uint64_t slot = get(in, QUEUE_PARTITIONS_MAX);
    struct tentative_accept accept = {.id.partition = (int32_t)slot + QUEUE_REDRIVE};
    accept.id.offset = (int64_t)get(in, INT64_MAX);
    accept.timestamp_ms = (int64_t)get(in, INT64_MAX);
    accept.history.deliveries = (uint32_t)get(in, UINT32_MAX);
    accept.history.failures = (uint32_t)get(in, UINT32_MAX);
    accept.history.isolation_limit = (uint32_t)get(in, UINT32_MAX);
    uint64_t key_hash = get(in, UINT64_MAX);
    require(in, worker_id != 0, "it is of no worker");
    require(in, slot < load->partition_rows, "its partition is missing");
    require(in, in->error != NULL || accept.id.offset < partition_at(load, slot)->fetch_offset,
            "its record is past the cursor");
    if (in->error == NULL) {
        tentative_restore(load->queue, worker_id, accept, key_hash, load->moment.now_ms);
    }
}

static void restore_pending(struct queue *queue, struct queue_transaction *transaction,
                            struct input *in)
{
    struct queue_record_id id = {(int32_t)get(in, QUEUE_PARTITIONS_MAX) + QUEUE_REDRIVE, 0, 0};
    id.offset = (int64_t)get(in, INT64_MAX - PAGE_OFFSETS);
    int64_t end = id.offset + (int64_t)get(in, PAGE_OFFSETS);
    enum queue_ack_type ack_type = (enum queue_ack_type)get(in, QUEUE_REJECT);
    struct queue_entry *entry = table_find(queue, id);
    for (; in->error == NULL && id.offset < end; id.offset++, entry = entry->page_next) {
        bool fits = entry != NULL && entry->offset == id.offset && entry->state != ENTRY_PENDING &&
                    entry->history.cause == QUEUE_CAUSE_NONE;
        if (fits) {
            table_unlink(queue, entry);
        }
        if (!fits || !key_order_move_first(queue, entry)) {
            require(in, false, "it has a record that no worker can have held");
            return;
        }
        transaction_add(queue, transaction, entry, ack_type);
    }
}

static void decode_transaction(struct queue *queue, uint64_t id, struct input *in)
{
    struct queue_transaction *transaction =
        transaction_for(queue, (struct queue_marker){id, get(in, UINT64_MAX)});
    while (in->error == NULL && in->rest.size > 0) {
        restore_pending(queue, transaction, in);
    }
    transaction->is_excused = transaction->row_is_stored = true;
    transaction->row_is_changed = false;
}

static void decode_left_letters(struct queue *queue, uint64_t topic, uint64_t first,
                                struct input *in)
{
    require(in, first % LEFT_CHUNK_OFFSETS == 0 && first < INT64_MAX / 2, "its key is malformed");
    struct left_chunk *chunk =
        in->error == NULL ? left_letters_chunk_for(&queue->left, (uint32_t)topic, (int64_t)first)
                          : NULL;
    require(in, chunk != NULL, "there are too many of its kind");
    for (size_t i = 0; chunk != NULL && i < COUNT_OF(chunk->bits); i++) {
        chunk->bits[i] = get(in, UINT64_MAX);
    }
}

static void decode_error(struct load *load, uint64_t slot, uint64_t offset, struct input *in)
{
    require(in, slot < load->partition_rows && offset < INT64_MAX, "its partition is missing");
    require(in, in->rest.size <= QUEUE_ERROR_BYTES_MAX, "it is too long");
    if (in->error == NULL) {
        job_errors_add(load->queue, partition_at(load, slot)->index, (int64_t)offset, in->rest)
            ->is_stored = true;
        in->rest.size = 0;
    }
}

static bool decode_row(struct load *load, const struct queue_rows *rows, size_t i,
                       struct failure *failure)
{
    struct input key = {.rest = rows->items[i].key};
    struct input in = {.rest = rows->items[i].value};
    uint64_t version = get(&in, UINT64_MAX);
    if (version > FORMAT_VERSION) {
        return failure_set(failure,
                           "the queue's state has format %" PRIu64
                           ", and this holdfast reads only up to %d: upgrade holdfast",
                           version, FORMAT_VERSION);
    }
    uint64_t kind = get_fixed(&key, 1);
    bool has_offset = kind == KEY_PAGE || kind == KEY_ERROR || kind == KEY_LEFT_LETTERS;
    uint64_t partition = kind == KEY_PARTITION || has_offset ? get_fixed(&key, PARTITION_BYTES) : 0;
    bool is_numbered =
        has_offset || kind == KEY_IDS || kind == KEY_TENTATIVE || kind == KEY_TRANSACTION;
    uint64_t first = is_numbered ? get_fixed(&key, OFFSET_BYTES) : 0;
    require(&in, version >= FORMAT_OLDEST_VERSION, "it has no version");
    require(&in, key.error == NULL && key.rest.size == 0, "its key is malformed");
    require(&in, (kind == KEY_HEAD) == (i == 0), "the head does not come first");
    require(&in, i == 0 || slice_compare(rows->items[i - 1].key, rows->items[i].key) < 0,
            "it is out of order");

    if (in.error != NULL) {
        /* The decoders count on a key that is whole, and that no earlier row had. */
    } else if (kind == KEY_HEAD) {
        decode_head(load, &in);
    } else if (kind == KEY_IDS) {
        decode_ids(load, first, &in);
    } else if (kind == KEY_DLQ_TOPICS) {
        decode_dlq_topics(load->queue, &in);
    } else if (kind == KEY_TENTATIVE) {
        decode_tentative(load, first, &in);
    } else if (kind == KEY_TRANSACTION) {
        decode_transaction(load->queue, first, &in);
    } else if (kind == KEY_LEFT_LETTERS) {
        decode_left_letters(load->queue, partition, first, &in);
    } else if (kind == KEY_ERROR) {
        decode_error(load, partition, first, &in);
    } else if (kind == KEY_PARTITION) {
        decode_partition(load, version, partition, &in);
    } else {
        require(&in, kind == KEY_PAGE, "its key is of no known kind");
        decode_page(load, partition, first, &in);
    }
    require(&in, in.rest.size == 0, "it has bytes left over");
    return in.error == NULL ||
           failure_set(failure, "row %zu of the queue's state is corrupt: %s", i + 1, in.error);
}

struct queue *queue_load(const struct queue_rows *rows, const struct queue_config *config,
                         uint64_t seed, struct queue_moment moment, struct failure *failure)
{
    struct load load = {queue_new(&(struct queue_identity){.cluster_id = ""}, config, seed),
                        .moment = moment};
    queue_set_wall_clock(load.queue, moment.unix_ms);
    bool ok = true;
    for (size_t i = 0; ok && i < rows->count; i++) {
        ok = decode_row(&load, rows, i, failure);
    }
    if (ok && load.partition_rows != (uint64_t)load.partition_count + 1) {
        ok = failure_set(failure, "the queue's state is corrupt: rows are missing");
    }
    if (!ok) {
        queue_free(load.queue);
        return NULL;
    }
    packed_advance(load.queue);
    rows_mark_stored(load.queue);
    return load.queue;
}
