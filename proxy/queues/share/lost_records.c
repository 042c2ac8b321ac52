#include "proxy/queues/share/lost_records.h"

#include "base/mem.h"

enum {
    LOST_MAX = 16384
};

static int by_place(const void *left, const void *right)
{
    const struct lost_record *a = left;
    const struct lost_record *b = right;
    if (a->partition != b->partition) {
        return a->partition < b->partition ? -1 : 1;
    }
    return (a->offset > b->offset) - (a->offset < b->offset);
}

void lost_records_take(struct lost_records *lost, const struct acquired_index *index)
{
    if (index->count == 0) {
        return;
    }
    lost_records_clear(lost);
    size_t most = index->count < LOST_MAX ? index->count : LOST_MAX;
    lost->items = mem_array(most, sizeof *lost->items);
    for (const struct chunk *chunk = index->chunks; chunk != NULL; chunk = chunk->hh.next) {
        for (size_t i = 0; i < CHUNK_OFFSETS && lost->count < most; i++) {
            if (chunk_has(chunk, i)) {
                struct queue_entry *entry = chunk->records[i].entry;
                struct lost_record *item = &lost->items[lost->count++];
                *item = (struct lost_record){(int32_t)chunk->key.partition,
                                             (int64_t)(chunk->key.number * CHUNK_OFFSETS + i),
                                             queue_record_id(entry)};
                item->id.offset += item->offset - queue_delivery_of(entry).record->offset;
            }
        }
    }
    qsort(lost->items, lost->count, sizeof *lost->items, by_place);
}

void lost_records_clear(struct lost_records *lost)
{
    free(lost->items);
    *lost = (struct lost_records){0};
}

const struct lost_record *lost_records_find(const struct lost_records *lost, int32_t partition,
                                            int64_t offset)
{
    const struct lost_record key = {.partition = partition, .offset = offset};
    return lost->count > 0 ? bsearch(&key, lost->items, lost->count, sizeof key, by_place) : NULL;
}
