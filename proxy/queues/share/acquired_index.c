#include "proxy/queues/share/acquired_index.h"

static struct card *find_card(struct holdings *h, int32_t partition, int64_t offset)
{
    const struct card_key key = {partition, (uint64_t)offset / CARD_OFFSETS};
    if (!h->has_recent || h->recent_key.partition != key.partition ||
        h->recent_key.number != key.number) {
        h->has_recent = true;
        h->recent_key = key;
        HASH_FIND(hh, h->cards, &key, sizeof key, h->recent);
    }
    return h->recent;
}

static struct holding *place_in(struct card *card, int64_t offset)
{
    return &card->places[(uint64_t)offset % CARD_OFFSETS];
}

static void drop_card(struct holdings *h, struct card *card)
{
    HASH_REMOVE(h->cards, card);
    free(card);
}

void holdings_clear(struct holdings *h)
{
    while (h->cards != NULL) {
        drop_card(h, h->cards);
    }
    *h = (struct holdings){0};
}

struct holding *holdings_find(struct holdings *h, int32_t partition, int64_t offset)
{
    struct card *card = find_card(h, partition, offset);
    return card != NULL && place_in(card, offset)->entry != NULL ? place_in(card, offset) : NULL;
}

void holdings_add(struct holdings *h, int32_t partition, int64_t offset, struct holding holding)
{
    struct card *card = find_card(h, partition, offset);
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

void holdings_remove(struct holdings *h, int32_t partition, int64_t offset)
{
    struct card *card = find_card(h, partition, offset);
    CHECK(card != NULL && place_in(card, offset)->entry != NULL);
    *place_in(card, offset) = (struct holding){0};
    h->count--;
    if (--card->count == 0) {
        drop_card(h, card);
        h->recent = NULL;
    }
}
