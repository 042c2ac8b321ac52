/*
 * `order: key`. The unfinished records of one key form a chain, and all but the first are blocked.
 *
 * When the first record has been delivered and is finished, the chain rests until that is stored:
 * all its records are blocked. Otherwise a crash could bring that record back after the next had
 * been worked on.
 *
 * A key is known by its hash alone, which is stored, so the chains can be formed again without
 * reading the log. Two keys that collide merely wait for each other.
 */
#include <utlist.h>

#include "base/hash.h"
#include "shadow/queue/table_internal.h"

enum {
    REREAD_PER_KEY_MAX = 4096
};

struct key_chain {
    uint64_t hash;
    struct queue_entry *entries;
    UT_hash_handle hh;
    bool is_resting;
    bool is_held_back;                /* by an absent consumer: all its records are blocked */
    struct queue_consumer *pinned_by; /* then it lasts even with no entries */
    struct key_chain *next_resting;
};

uint64_t key_order_hash(const struct queue *queue, struct slice key)
{
    if (key.data == NULL || queue->config.rule.order != QUEUE_ORDER_KEY) {
        return 0;
    }
    uint64_t hash = hash_keyed(queue->identity.topic_id.bytes, key.data, key.size);
    return hash != 0 ? hash : 1;
}

uint64_t key_order_hash_of(const struct key_chain *chain)
{
    return chain != NULL ? chain->hash : 0;
}

const struct queue_entry *key_order_first(const struct queue_entry *entry)
{
    return entry->chain != NULL ? entry->chain->entries : entry;
}

static struct key_chain *chain_for(struct queue *queue, uint64_t hash)
{
    struct key_chain *chain = NULL;
    HASH_FIND(hh, queue->chains, &hash, sizeof hash, chain);
    if (chain == NULL) {
        chain = mem_alloc(sizeof *chain);
        chain->hash = hash;
        HASH_ADD(hh, queue->chains, hash, sizeof hash, chain);
    }
    return chain;
}

static void block(struct queue *queue, struct queue_entry *entry)
{
    table_unlink(queue, entry);
    entry->is_blocked = true;
    queue->blocked++;
    table_put_due(queue, entry);
}

void key_order_add(struct queue *queue, struct queue_entry *entry, uint64_t hash)
{
    CHECK(entry->state == ENTRY_NONE && entry->chain == NULL);
    if (hash == 0) {
        return;
    }
    struct key_chain *chain = chain_for(queue, hash);
    entry->chain = chain;
    entry->is_blocked = chain->entries != NULL || chain->is_resting || chain->is_held_back;
    queue->blocked += entry->is_blocked;
    DL_APPEND2(chain->entries, entry, chain_prev, chain_next);
}

/* A record that a worker holds cannot be blocked, and keeps its place. */
void key_order_add_first(struct queue *queue, struct queue_entry *entry, struct key_chain *chain)
{
    if (chain == NULL) {
        return;
    }
    struct queue_entry *first = chain->entries;
    struct queue_entry *held = first != NULL && first->state == ENTRY_HELD ? first : NULL;
    entry->chain = chain;
    entry->is_blocked = held != NULL || chain->is_resting;
    queue->blocked += entry->is_blocked;
    DL_APPEND_ELEM2(chain->entries, held, entry, chain_prev, chain_next);
    if (first != NULL && !entry->is_blocked) {
        block(queue, first);
    }
}

bool key_order_move_first(struct queue *queue, struct queue_entry *entry)
{
    struct key_chain *chain = entry->chain;
    if (chain != NULL && (chain->pinned_by != NULL || chain->entries->state == ENTRY_PENDING)) {
        return false;
    }
    if (entry->is_blocked) {
        key_order_remove(queue, entry);
        key_order_add_first(queue, entry, chain);
    }
    return true;
}

static bool needs_log(const struct queue_entry *entry)
{
    return entry->record == NULL && entry->location == QUEUE_NOT_CACHED;
}

/* A refetch for each record would let a long chain move at only a few records a second. */
static void reread_behind(struct queue *queue, struct queue_entry *first)
{
    size_t chains = HASH_COUNT(queue->chains);
    CHECK(chains > 0);
    size_t count = REFETCH_RECORDS / chains;
    count = count < REREAD_PER_KEY_MAX ? count : REREAD_PER_KEY_MAX;
    for (struct queue_entry *entry = first->chain_next; entry != NULL && count > 0;
         entry = entry->chain_next, count--) {
        if (entry->state == ENTRY_BLOCKED && needs_log(entry)) {
            table_unlink(queue, entry);
            table_link(queue, entry, ENTRY_COLD);
        }
    }
}

static void unblock(struct queue *queue, struct queue_entry *entry)
{
    enum entry_state was = entry->state;
    table_unlink(queue, entry);
    entry->is_blocked = false;
    queue->blocked--;
    if (was == ENTRY_BLOCKED && needs_log(entry)) {
        reread_behind(queue, entry);
    }
    if (was == ENTRY_WANTED) {
        table_link(queue, entry, ENTRY_WANTED);
    } else {
        table_put_due(queue, entry);
    }
}

static void free_if_unused(struct queue *queue, struct key_chain *chain)
{
    if (chain->entries == NULL && !chain->is_resting && chain->pinned_by == NULL) {
        CHECK(queue->chains != NULL);
        HASH_REMOVE(queue->chains, chain);
        free(chain);
    }
}

static void move_up(struct queue *queue, struct key_chain *chain)
{
    if (chain->entries == NULL) {
        free_if_unused(queue, chain);
    } else if (!chain->is_held_back) {
        unblock(queue, chain->entries);
    }
}

struct key_chain *key_order_pin(struct queue_entry *entry, struct queue_consumer *consumer)
{
    if (entry->chain != NULL) {
        CHECK(entry->chain->pinned_by == NULL);
        entry->chain->pinned_by = consumer;
    }
    return entry->chain;
}

struct key_chain *key_order_pin_hash(struct queue *queue, uint64_t hash,
                                     struct queue_consumer *consumer)
{
    bool is_ordered = hash != 0 && queue->config.rule.order == QUEUE_ORDER_KEY;
    struct key_chain *chain = is_ordered ? chain_for(queue, hash) : NULL;
    if (chain == NULL || chain->pinned_by != NULL) {
        return NULL;
    }
    chain->pinned_by = consumer;
    return chain;
}

void key_order_hold_back(struct queue *queue, struct key_chain *chain)
{
    if (chain != NULL) {
        chain->is_held_back = true;
        if (chain->entries != NULL && !chain->entries->is_blocked) {
            block(queue, chain->entries);
        }
    }
}

void key_order_release(struct queue *queue, struct key_chain *chain)
{
    if (chain != NULL && chain->is_held_back) {
        chain->is_held_back = false;
        if (chain->entries != NULL && !chain->is_resting) {
            unblock(queue, chain->entries);
        }
    }
}

void key_order_move_pin(struct queue *queue, struct key_chain *chain,
                        struct queue_consumer *consumer)
{
    if (chain != NULL) {
        key_order_release(queue, chain);
        chain->pinned_by = consumer;
    }
}

void key_order_unpin(struct queue *queue, struct key_chain *chain)
{
    if (chain != NULL) {
        key_order_move_pin(queue, chain, NULL);
        free_if_unused(queue, chain);
    }
}

struct queue_consumer *key_order_pinned_by(const struct queue_entry *entry)
{
    return entry->chain != NULL ? entry->chain->pinned_by : NULL;
}

void key_order_remove(struct queue *queue, struct queue_entry *entry)
{
    struct key_chain *chain = entry->chain;
    if (chain == NULL) {
        return;
    }
    CHECK(entry->state == ENTRY_NONE || entry->state == ENTRY_HELD);
    DL_DELETE2(chain->entries, entry, chain_prev, chain_next);
    entry->chain = NULL;
    if (entry->is_blocked) {
        entry->is_blocked = false;
        queue->blocked--;
    } else if (entry->history.deliveries == 0) {
        move_up(queue, chain);
    } else {
        chain->is_resting = true;
        LL_PREPEND2(queue->resting.unsaved, chain, next_resting);
        queue->resting.count++;
    }
}

bool queue_awaits_commit(const struct queue *queue)
{
    return queue->resting.unsaved != NULL;
}

void key_order_begin_commit(struct queue *queue)
{
    LL_CONCAT2(queue->resting.saving, queue->resting.unsaved, next_resting);
    queue->resting.unsaved = NULL;
}

void queue_changes_committed(struct queue *queue)
{
    /* The list is newest first, and keys keep their turn. */
    struct key_chain *oldest = NULL;
    for (struct key_chain *chain; (chain = queue->resting.saving) != NULL;) {
        queue->resting.saving = chain->next_resting;
        LL_PREPEND2(oldest, chain, next_resting);
    }
    for (struct key_chain *chain; (chain = oldest) != NULL;) {
        oldest = chain->next_resting;
        chain->is_resting = false;
        queue->resting.count--;
        move_up(queue, chain);
    }
}

void key_order_clear(struct queue *queue)
{
    struct key_chain *chain = queue->chains;
    HASH_CLEAR(hh, queue->chains);
    while (chain != NULL) {
        struct key_chain *next = chain->hh.next;
        free(chain);
        chain = next;
    }
}

size_t key_order_memory_bytes(const struct queue *queue)
{
    return HASH_COUNT(queue->chains) * KEY_CHAIN_BYTES;
}
