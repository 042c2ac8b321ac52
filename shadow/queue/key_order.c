/*
 * `order: key`. The unfinished records of one key form a line, and all but the first are blocked.
 *
 * When the first has been with a worker and leaves, the line rests until that is stored: all are
 * blocked. Or a crash could bring that record back after the next had been worked on.
 *
 * A key is known by its hash alone, which is stored, so the lines can be formed again without
 * reading the log. Two keys that collide merely wait for each other.
 */
#include <utlist.h>

#include "base/hash.h"
#include "shadow/queue/table_internal.h"

enum {
    REREAD_PER_KEY_MAX = 4096
};

struct key_line {
    uint64_t hash;
    struct queue_entry *entries;
    UT_hash_handle hh;
    bool is_resting;
    struct key_line *next_resting;
};

uint64_t keys_hash(const struct queue *queue, struct slice key)
{
    if (key.data == NULL || queue->config.rule.order != QUEUE_ORDER_KEY) {
        return 0;
    }
    uint64_t hash = hash_keyed(queue->identity.topic_id.bytes, key.data, key.size);
    return hash != 0 ? hash : 1;
}

uint64_t keys_hash_of(const struct queue_entry *entry)
{
    return entry->line != NULL ? entry->line->hash : 0;
}

void keys_enter(struct queue *queue, struct queue_entry *entry, uint64_t hash)
{
    CHECK(entry->place == PLACE_NONE && entry->line == NULL);
    if (hash == 0) {
        return;
    }
    struct key_line *line = NULL;
    HASH_FIND(hh, queue->lines, &hash, sizeof hash, line);
    if (line == NULL) {
        line = mem_alloc(sizeof *line);
        line->hash = hash;
        HASH_ADD(hh, queue->lines, hash, sizeof hash, line);
    }
    entry->line = line;
    entry->is_blocked = line->entries != NULL || line->is_resting;
    queue->blocked += entry->is_blocked;
    DL_APPEND2(line->entries, entry, line_prev, line_next);
}

/* A sweep for each record would let a long line move at a few records a second. */
static void reread_behind(struct queue *queue, struct queue_entry *first)
{
    size_t lines = HASH_COUNT(queue->lines);
    CHECK(lines > 0);
    size_t count = REFETCH_RECORDS / lines;
    count = count < REREAD_PER_KEY_MAX ? count : REREAD_PER_KEY_MAX;
    for (struct queue_entry *entry = first->line_next; entry != NULL && count > 0;
         entry = entry->line_next, count--) {
        if (entry->place == PLACE_BLOCKED && entry->record == NULL) {
            table_lift(queue, entry);
            table_put(queue, entry, PLACE_COLD);
        }
    }
}

static void unblock(struct queue *queue, struct queue_entry *entry)
{
    enum place was = entry->place;
    table_lift(queue, entry);
    entry->is_blocked = false;
    queue->blocked--;
    if (was == PLACE_BLOCKED && entry->record == NULL) {
        reread_behind(queue, entry);
    }
    if (was == PLACE_WANTED) {
        table_put(queue, entry, PLACE_WANTED);
    } else {
        table_put_due(queue, entry);
    }
}

static void move_up(struct queue *queue, struct key_line *line)
{
    if (line->entries != NULL) {
        unblock(queue, line->entries);
    } else {
        CHECK(queue->lines != NULL);
        HASH_REMOVE(queue->lines, line);
        free(line);
    }
}

void keys_leave(struct queue *queue, struct queue_entry *entry)
{
    struct key_line *line = entry->line;
    if (line == NULL) {
        return;
    }
    CHECK(entry->place == PLACE_NONE);
    DL_DELETE2(line->entries, entry, line_prev, line_next);
    entry->line = NULL;
    if (entry->is_blocked) {
        entry->is_blocked = false;
        queue->blocked--;
    } else if (entry->history.deliveries == 0) {
        move_up(queue, line);
    } else {
        line->is_resting = true;
        LL_PREPEND2(queue->resting.unsaved, line, next_resting);
        queue->resting.count++;
    }
}

bool queue_awaits_commit(const struct queue *queue)
{
    return queue->resting.unsaved != NULL;
}

void keys_begin_commit(struct queue *queue)
{
    LL_CONCAT2(queue->resting.saving, queue->resting.unsaved, next_resting);
    queue->resting.unsaved = NULL;
}

void queue_changes_landed(struct queue *queue)
{
    /* The list is newest first, and keys keep their turn. */
    struct key_line *oldest = NULL;
    for (struct key_line *line; (line = queue->resting.saving) != NULL;) {
        queue->resting.saving = line->next_resting;
        LL_PREPEND2(oldest, line, next_resting);
    }
    for (struct key_line *line; (line = oldest) != NULL;) {
        oldest = line->next_resting;
        line->is_resting = false;
        queue->resting.count--;
        move_up(queue, line);
    }
}

void keys_clear(struct queue *queue)
{
    struct key_line *line = queue->lines;
    HASH_CLEAR(hh, queue->lines);
    while (line != NULL) {
        struct key_line *next = line->hh.next;
        free(line);
        line = next;
    }
}

size_t keys_memory_bytes(const struct queue *queue)
{
    return HASH_COUNT(queue->lines) * KEY_LINE_BYTES;
}
