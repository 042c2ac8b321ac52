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

/* The part of a range that lies in one chunk. */
struct chunk_piece {
    struct chunk *chunk; /* or NULL */
    size_t place;
    size_t count;
    uint64_t bits;
};

static struct chunk_piece take_piece(struct acquired_index *index, struct offset_range *range)
{
    size_t place = (uint64_t)range->first % CHUNK_OFFSETS;
    size_t count = range->count < CHUNK_OFFSETS - place ? range->count : CHUNK_OFFSETS - place;
    CHECK(count > 0);
    struct chunk_piece piece = {find_chunk(index, range->partition, range->first), place, count,
                                UINT64_MAX >> (CHUNK_OFFSETS - count) << place};
    range->first = (int64_t)((uint64_t)range->first + count);
    range->count -= count;
    return piece;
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
    size_t place = (uint64_t)offset % CHUNK_OFFSETS;
    return chunk != NULL && chunk_has(chunk, place) ? &chunk->records[place] : NULL;
}

size_t acquired_index_count(struct acquired_index *index, struct offset_range range)
{
    size_t count = 0;
    while (range.count > 0) {
        struct chunk_piece piece = take_piece(index, &range);
        count +=
            piece.chunk != NULL ? (size_t)__builtin_popcountll(piece.chunk->used & piece.bits) : 0;
    }
    return count;
}

void acquired_index_add(struct acquired_index *index, struct offset_range range,
                        struct acquired_record acquired_record)
{
    index->count += range.count;
    while (range.count > 0) {
        struct chunk_piece piece = take_piece(index, &range);
        struct chunk *chunk = piece.chunk;
        if (chunk == NULL) {
            chunk = index->recent = mem_resize(NULL, 1, sizeof *chunk);
            chunk->key = index->recent_key;
            chunk->used = 0;
            HASH_ADD(hh, index->chunks, key, sizeof chunk->key, chunk);
        }
        CHECK((chunk->used & piece.bits) == 0);
        chunk->used |= piece.bits;
        for (size_t i = 0; i < piece.count; i++) {
            chunk->records[piece.place + i] = acquired_record;
        }
    }
}

void acquired_index_remove(struct acquired_index *index, struct offset_range range)
{
    index->count -= range.count;
    while (range.count > 0) {
        struct chunk_piece piece = take_piece(index, &range);
        CHECK(piece.chunk != NULL && (piece.chunk->used & piece.bits) == piece.bits);
        piece.chunk->used &= ~piece.bits;
        if (piece.chunk->used == 0) {
            drop_chunk(index, piece.chunk);
            index->recent = NULL;
        }
    }
}
