#include "proxy/guard/request_items.h"

#include "base/wire/errors.h"

struct item_key {
    int64_t type;
    struct slice name;
    struct uuid id;
    int64_t partition;
};

static struct item_key key_of(const struct admin_part *entry, const struct admin_part *part)
{
    return (struct item_key){entry->type, entry->name, entry->id, part->index};
}

static int compare_keys(struct item_key a, struct item_key b)
{
    if (a.type != b.type) {
        return a.type < b.type ? -1 : 1;
    }
    if (a.partition != b.partition) {
        return a.partition < b.partition ? -1 : 1;
    }
    int order = slice_compare(a.name, b.name);
    return order != 0 ? order : memcmp(a.id.bytes, b.id.bytes, sizeof a.id.bytes);
}

static int compare_items(const void *left, const void *right)
{
    const struct item *a = *(const struct item *const *)left;
    const struct item *b = *(const struct item *const *)right;
    int order = compare_keys(key_of(a->entry, a->part), key_of(b->entry, b->part));
    return order != 0 ? order : (a > b) - (a < b);
}

static int compare_key_to_item(const void *key, const void *member)
{
    const struct item *item = *(const struct item *const *)member;
    return compare_keys(*(const struct item_key *)key, key_of(item->entry, item->part));
}

/* The items within one entry of a request or an answer: itself, or its partitions. */
static struct admin_list within(const struct request_items *d, struct admin_part *entry)
{
    return d->depth == DEPTH_PARTITION ? entry->items : (struct admin_list){entry, 1};
}

static struct admin_list entries(const struct request_items *d, struct admin_part *message)
{
    return d->depth == DEPTH_REQUEST ? (struct admin_list){message, 1} : message->items;
}

bool request_items_init(struct request_items *d, enum api_key key, const struct admin_part *request,
                        enum item_depth depth, struct arena *arena)
{
    *d = (struct request_items){.key = key, .depth = depth, .request = *request, .arena = arena};
    struct admin_list all = entries(d, &d->request);
    size_t count = 0;
    for (size_t i = 0; i < all.count; i++) {
        count += within(d, &all.parts[i]).count;
    }
    if (count > REQUEST_ITEMS_ITEMS_MAX) {
        return false;
    }

    d->items = arena_array(arena, count, sizeof *d->items);
    d->sorted = arena_array(arena, count, sizeof(struct item *));
    for (size_t i = 0; i < all.count; i++) {
        struct admin_list parts = within(d, &all.parts[i]);
        for (size_t k = 0; k < parts.count; k++, d->count++) {
            d->items[d->count] = (struct item){.part = &parts.parts[k], .entry = &all.parts[i]};
            d->sorted[d->count] = &d->items[d->count];
        }
    }
    qsort(d->sorted, count, sizeof(struct item *), compare_items);
    for (size_t i = 0; i < count; i++) {
        struct item *item = d->sorted[i];
        struct item_key own = key_of(item->entry, item->part);
        bool twin = i > 0 && compare_key_to_item(&own, &d->sorted[i - 1]) == 0;
        item->lead = twin ? d->sorted[i - 1]->lead : item;
    }
    return true;
}

void request_items_withhold(struct item *item, int16_t error_code, struct slice message)
{
    CHECK(error_code != ERROR_NONE);
    if (item->lead->error_code == ERROR_NONE) {
        item->lead->error_code = error_code;
        item->lead->error_message = message;
    }
}

size_t request_items_select_passing(struct request_items *d)
{
    size_t passing = 0;
    for (size_t i = 0; i < d->count; i++) {
        d->items[i].selected = d->items[i].lead->error_code == ERROR_NONE;
        passing += d->items[i].selected ? 1 : 0;
    }
    return passing;
}

void request_items_encode(struct request_items *d, int16_t version, bool validate_only,
                          struct buffer *out)
{
    for (size_t i = 0; i < d->count; i++) {
        d->items[i].entry->omitted = true;
    }
    for (size_t i = 0; i < d->count; i++) {
        struct item *item = &d->items[i];
        item->part->omitted = !item->lead->selected;
        item->entry->omitted &= item->part->omitted;
    }
    struct admin_part request = d->request;
    request.validate_only = validate_only;
    admin_request_encode(&request, d->key, version, out);
}

static void give_row(struct request_items *d, struct item_key key, const struct admin_part *row)
{
    struct item **found =
        bsearch(&key, d->sorted, d->count, sizeof(struct item *), compare_key_to_item);
    if (found != NULL && (*found)->lead->row == NULL) {
        (*found)->lead->row = row;
    }
}

/* A row may have both a name and an id where the request gave only one of them. */
static void match_row(struct request_items *d, struct item_key key, const struct admin_part *row)
{
    give_row(d, key, row);
    if (key.name.size > 0 && !uuid_is_zero(key.id)) {
        give_row(d, (struct item_key){key.type, .name = key.name, .partition = key.partition}, row);
        give_row(d, (struct item_key){key.type, .id = key.id, .partition = key.partition}, row);
    }
}

void request_items_forget_answer(struct request_items *d)
{
    d->answer = (struct admin_part){.flag = d->request.flag};
    for (size_t i = 0; i < d->count; i++) {
        d->items[i].row = NULL;
    }
}

bool request_items_read_answer(struct request_items *d, enum api_key key, int16_t version,
                               const struct slice *body)
{
    request_items_forget_answer(d);
    if (body == NULL) {
        return false;
    }
    struct reader r = api_reader(key, version, arena_slice(d->arena, *body));
    if (!admin_response_decode(&r, key, version, d->arena, &d->answer)) {
        request_items_forget_answer(d);
        return false;
    }
    if (d->depth == DEPTH_REQUEST) {
        d->items[0].row = &d->answer;
        return true;
    }
    for (size_t i = 0; i < d->answer.items.count; i++) {
        struct admin_part *entry = &d->answer.items.parts[i];
        struct admin_list rows = within(d, entry);
        for (size_t k = 0; k < rows.count; k++) {
            match_row(d, key_of(entry, &rows.parts[k]), &rows.parts[k]);
        }
    }
    return true;
}

static struct admin_part final_row(const struct request_items *d, const struct item *item)
{
    if (item->lead == item && item->error_code != ERROR_NONE) {
        return admin_failed_row(item->part, item->error_code, item->error_message, d->arena);
    }
    return item->row != NULL ? *item->row : (struct admin_part){.omitted = true};
}

/* Rows follow the request's order, with one for each set of twins. */
void request_items_encode_answer(struct request_items *d, int16_t version, struct buffer *out)
{
    struct admin_part *rows = arena_array(d->arena, d->count, sizeof *rows);
    for (size_t i = 0; i < d->count; i++) {
        rows[i] = final_row(d, &d->items[i]);
    }
    struct admin_part answer = d->depth == DEPTH_REQUEST ? rows[0] : d->answer;
    if (d->depth == DEPTH_ENTRY) {
        answer.items = (struct admin_list){rows, d->count};
    } else if (d->depth == DEPTH_PARTITION) {
        struct admin_list asked = d->request.items;
        answer.items =
            (struct admin_list){arena_array(d->arena, asked.count, sizeof *rows), asked.count};
        for (size_t i = 0, first = 0; i < asked.count; first += asked.parts[i++].items.count) {
            struct admin_part *topic = &answer.items.parts[i];
            *topic = (struct admin_part){.name = asked.parts[i].name,
                                         .id = asked.parts[i].id,
                                         .items = {&rows[first], asked.parts[i].items.count},
                                         .omitted = true};
            for (size_t k = 0; k < topic->items.count; k++) {
                topic->omitted &= topic->items.parts[k].omitted;
            }
        }
    }
    admin_response_encode(&answer, d->key, version, out);
}
