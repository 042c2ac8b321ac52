#include "shadow/queue/left_letters.h"

#include "base/mem.h"
#include "shadow/queue/table_internal.h"

/* FNV-1a. It is stored, and tells apart the few topics of one queue. */
uint32_t left_letters_topic_hash(const char *topic)
{
    uint32_t hash = 2166136261U;
    for (; *topic != '\0'; topic++) {
        hash = (hash ^ (uint8_t)*topic) * 16777619U;
    }
    return hash;
}

/* The index of the first chunk that is not below the one for this offset. */
static size_t search(const struct left_letters *left, uint32_t topic, int64_t offset)
{
    size_t low = 0;
    size_t high = left->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct left_chunk *chunk = left->chunks[middle];
        if (chunk->topic < topic ||
            (chunk->topic == topic && chunk->first_offset <= offset - LEFT_CHUNK_OFFSETS)) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static struct left_chunk *find(const struct left_letters *left, uint32_t topic, int64_t offset)
{
    size_t at = search(left, topic, offset);
    struct left_chunk *chunk = at < left->count ? left->chunks[at] : NULL;
    return chunk != NULL && chunk->topic == topic && chunk->first_offset <= offset ? chunk : NULL;
}

struct left_chunk *left_letters_chunk_for(struct left_letters *left, uint32_t topic, int64_t offset)
{
    struct left_chunk *chunk = find(left, topic, offset);
    if (chunk == NULL && left->count < LEFT_CHUNKS_MAX) {
        size_t at = search(left, topic, offset);
        chunk = mem_alloc(sizeof *chunk);
        chunk->topic = topic;
        chunk->first_offset = offset - offset % LEFT_CHUNK_OFFSETS;
        left->chunks = mem_resize(left->chunks, left->count + 1, sizeof(struct left_chunk *));
        memmove(left->chunks + at + 1, left->chunks + at,
                (left->count++ - at) * sizeof(struct left_chunk *));
        left->chunks[at] = chunk;
    }
    return chunk;
}

static bool has_bit(const struct left_chunk *chunk, int64_t offset)
{
    size_t bit = (size_t)(offset - chunk->first_offset);
    return (chunk->bits[bit / 64] >> (bit % 64) & 1) != 0;
}

static void flip_bit(struct queue *queue, struct left_chunk *chunk, int64_t offset)
{
    size_t bit = (size_t)(offset - chunk->first_offset);
    chunk->bits[bit / 64] ^= UINT64_C(1) << (bit % 64);
    chunk->is_changed = queue->left.is_changed = queue->head_is_changed = true;
}

/* QUEUE_NO_OFFSET if it is empty. */
int64_t left_chunk_first(const struct left_chunk *chunk)
{
    for (size_t i = 0; i < COUNT_OF(chunk->bits); i++) {
        if (chunk->bits[i] != 0) {
            return chunk->first_offset + (int64_t)i * 64 + __builtin_ctzll(chunk->bits[i]);
        }
    }
    return QUEUE_NO_OFFSET;
}

bool queue_has_left_letter(const struct queue *queue, const char *topic, int64_t offset)
{
    const struct left_chunk *chunk =
        queue->left.count > 0 ? find(&queue->left, left_letters_topic_hash(topic), offset) : NULL;
    return chunk != NULL && has_bit(chunk, offset);
}

int64_t queue_first_letter(const struct queue *queue, const struct dlq_topic *topic)
{
    const struct left_letters *left = &queue->left;
    uint32_t hash = left_letters_topic_hash(topic->name);
    for (size_t i = search(left, hash, 0); i < left->count && left->chunks[i]->topic == hash; i++) {
        int64_t first = left_chunk_first(left->chunks[i]);
        if (first != QUEUE_NO_OFFSET) {
            return first;
        }
    }
    return topic->fetch_offset;
}

static void trim_chunk(struct queue *queue, struct left_chunk *chunk, int64_t first, int64_t end)
{
    if (chunk->first_offset >= first && chunk->first_offset <= end - LEFT_CHUNK_OFFSETS) {
        return;
    }
    for (int64_t i = 0; i < LEFT_CHUNK_OFFSETS; i++) {
        int64_t offset = chunk->first_offset + i;
        if ((offset < first || offset >= end) && has_bit(chunk, offset)) {
            flip_bit(queue, chunk, offset);
        }
    }
}

void queue_trim_left_letters(struct queue *queue, const char *topic, int64_t first, int64_t end)
{
    const struct left_letters *left = &queue->left;
    uint32_t hash = left_letters_topic_hash(topic);
    for (size_t i = search(left, hash, 0); i < left->count && left->chunks[i]->topic == hash; i++) {
        trim_chunk(queue, left->chunks[i], first, end);
    }
}

void left_letters_fini(struct left_letters *left)
{
    for (size_t i = 0; i < left->count; i++) {
        free(left->chunks[i]);
    }
    free(left->chunks);
    *left = (struct left_letters){0};
}

/* It waits with the retries, whose payloads are dropped when there are many. */
static void redrive(struct queue *queue, struct partition *p, const struct record *fetched)
{
    struct record original;
    CHECK(filter_unwrap(queue, fetched, &original));
    table_count(queue, QUEUE_TOTAL_REDRIVEN, 1);
    if (table_has(p, fetched->offset)) {
        return; /* only damaged rows have a letter as both left and redriven */
    }
    struct queue_entry *entry = table_add(queue, p, fetched->offset, (struct history){0});
    table_set_payload(queue, entry, &original, false);
    key_order_add(queue, entry, key_order_hash(queue, original.key));
    table_put_new(queue, entry);
    if (entry->state == ENTRY_FRESH) {
        table_unlink(queue, entry);
        table_put_due(queue, entry);
    }
    table_touch(queue, entry);
}

bool queue_decide_letter(struct queue *queue, size_t index, const struct record *fetched,
                         enum letter_fate fate)
{
    struct partition *p = table_partition(queue, QUEUE_REDRIVE);
    CHECK(p->stream == QUEUE_NO_OFFSET && (index == 0 || fate != LETTER_REDRIVE));
    struct dlq_topics topics;
    queue_dlq_topics(queue, &topics);
    struct dlq_topic *topic = &topics.items[index];
    uint32_t hash = left_letters_topic_hash(topic->name);
    int64_t offset = fetched->offset;
    bool was_left = offset < topic->fetch_offset;
    CHECK(was_left ? queue_has_left_letter(queue, topic->name, offset)
                   : topic->redrive.end <= topic->fetch_offset);
    if (fate == LETTER_REDRIVE && !table_has_room_to_unpack(queue)) {
        return false;
    }
    if (was_left != (fate == LETTER_LEAVE)) {
        struct left_chunk *chunk = left_letters_chunk_for(&queue->left, hash, offset);
        if (chunk == NULL) {
            return false;
        }
        if (has_bit(chunk, offset) == was_left) {
            flip_bit(queue, chunk, offset);
        }
    }
    if (!was_left) {
        topic->fetch_offset = topic->redrive.end = offset + 1;
        if (index == 0) {
            ingest_note_read(queue, p, fetched);
            queue->redrive.end = offset + 1;
        }
    }
    if (fate == LETTER_DISCARD) {
        topic->letters -= topic->letters > 0;
        table_count(queue, QUEUE_TOTAL_DISCARDED, 1);
    }
    queue->head_is_changed = true;
    if (fate == LETTER_DISCARD || index > 0) {
        queue_set_dlq_topics(queue, &topics);
    } else if (fate == LETTER_REDRIVE) {
        redrive(queue, p, fetched);
    }
    return true;
}
