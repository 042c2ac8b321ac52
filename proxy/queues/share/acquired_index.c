#include "proxy/queues/share/acquired_index.h"

static struct chunk *find_chunk(struct acquired_index *h, int32_t partition, int64_t offset)
{
    const struct chunk_key key = {partition, (uint64_t)offset / CHUNK_OFFSETS};
    if (!h->has_recent || h->recent_key.partition != key.partition ||
        h->recent_key.number != key.number) {
        h->has_recent = true;
        h->recent_key = key;
        HASH_FIND(hh, h->cards, &key, sizeof key, h->recent);
    }
    return h->recent;
}

static struct holding *place_in(struct chunk *card, int64_t offset)
{
    return &card->places[(uint64_t)offset % CHUNK_OFFSETS];
}

static void drop_chunk(struct acquired_index *h, struct chunk *card)
{
    HASH_REMOVE(h->cards, card);
    free(card);
}

void acquired_index_clear(struct acquired_index *h)
{
    while (h->cards != NULL) {
        drop_chunk(h, h->cards);
    }
    *h = (struct acquired_index){0};
}

struct holding *acquired_index_find(struct acquired_index *h, int32_t partition, int64_t offset)
{
    struct chunk *card = find_chunk(h, partition, offset);
    return card != NULL && place_in(card, offset)->entry != NULL ? place_in(card, offset) : NULL;
}

void acquired_index_add(struct acquired_index *h, int32_t partition, int64_t offset,
                        struct holding holding)
{
    struct chunk *card = find_chunk(h, partition, offset);
    if (card == NULL) {
        card = h->recent = mem_alloc(sizeof *card);
        card->key = h->recent_key;
        HASH_ADD(hh, h->cards, key, sizeof card->key, card);
    }
    CHECK(holding.entry != NULL && place_in(card, offset)->entry == NULL);
    *place_in(card, offset) = holding;
    card->count++;
    h->count++;
}

void acquired_index_remove(struct acquired_index *h, int32_t partition, int64_t offset)
{
    struct chunk *card = find_chunk(h, partition, offset);
    CHECK(card != NULL && place_in(card, offset)->entry != NULL);
    *place_in(card, offset) = (struct holding){0};
    h->count--;
    if (--card->count == 0) {
        drop_chunk(h, card);
        h->recent = NULL;
    }
}
