#include "proxy/queues/share/acquired_index.h"

static struct chunk *find_chunk(struct acquired_index *index, int32_t partition, int64_t offset)
{
    const struct chunk_key key = {partition, (uint64_t)offset / CHUNK_OFFSETS};
    if (!index->has_recent || index->recent_key.partition != key.partition ||
        index->recent_key.number != key.number) {
        index->has_recent = true;
        index->recent_key = key;
        HASH_FIND(hh, index->chunks, &key, sizeof key, index->recent);
    }
    return index->recent;
}

static struct acquired_record *record_in(struct chunk *chunk, int64_t offset)
{
    return &chunk->records[(uint64_t)offset % CHUNK_OFFSETS];
}

static void drop_chunk(struct acquired_index *index, struct chunk *chunk)
{
    HASH_REMOVE(index->chunks, chunk);
    free(chunk);
}

void acquired_index_clear(struct acquired_index *index)
{
    while (index->chunks != NULL) {
        drop_chunk(index, index->chunks);
    }
    *index = (struct acquired_index){0};
}

struct acquired_record *acquired_index_find(struct acquired_index *index, int32_t partition,
                                            int64_t offset)
{
    struct chunk *chunk = find_chunk(index, partition, offset);
    return chunk != NULL && record_in(chunk, offset)->entry != NULL ? record_in(chunk, offset)
                                                                    : NULL;
}

void acquired_index_add(struct acquired_index *index, int32_t partition, int64_t offset,
                        struct acquired_record acquired_record)
{
    struct chunk *chunk = find_chunk(index, partition, offset);
    if (chunk == NULL) {
        chunk = index->recent = mem_alloc(sizeof *chunk);
        chunk->key = index->recent_key;
        HASH_ADD(hh, index->chunks, key, sizeof chunk->key, chunk);
    }
    CHECK(acquired_record.entry != NULL && record_in(chunk, offset)->entry == NULL);
    *record_in(chunk, offset) = acquired_record;
    chunk->count++;
    index->count++;
}

void acquired_index_remove(struct acquired_index *index, int32_t partition, int64_t offset)
{
    struct chunk *chunk = find_chunk(index, partition, offset);
    CHECK(chunk != NULL && record_in(chunk, offset)->entry != NULL);
    *record_in(chunk, offset) = (struct acquired_record){0};
    index->count--;
    if (--chunk->count == 0) {
        drop_chunk(index, chunk);
        index->recent = NULL;
    }
}
