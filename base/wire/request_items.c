#include "base/wire/request_items.h"

#include "base/wire/errors.h"

struct item_key {
    int64_t resource_type;
    struct slice name;
    struct uuid id;
    int64_t partition;
};

static struct item_key key_of(const struct admin_part *entry, const struct admin_part *part)
{
    return (struct item_key){entry->resource_type, entry->name, entry->id, part->index};
}

static int compare_keys(struct item_key a, struct item_key b)
{
    if (a.resource_type != b.resource_type) {
        return a.resource_type < b.resource_type ? -1 : 1;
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

/* The items within one entry of a request or a response: itself, or its partitions. */
static struct admin_list items_within(const struct request_items *list, struct admin_part *entry)
{
    return list->depth == DEPTH_PARTITION ? entry->items : (struct admin_list){entry, 1};
}

static struct admin_list entries(const struct request_items *list, struct admin_part *message)
{
    return list->depth == DEPTH_REQUEST ? (struct admin_list){message, 1} : message->items;
}

bool request_items_init(struct request_items *list, enum api_key key,
                        const struct admin_part *request, enum item_depth depth,
                        struct arena *arena)
{
    *list = (struct request_items){.key = key, .depth = depth, .request = *request, .arena = arena};
    struct admin_list all = entries(list, &list->request);
    size_t count = 0;
    for (size_t i = 0; i < all.count; i++) {
        count += items_within(list, &all.parts[i]).count;
    }
    if (count > REQUEST_ITEMS_MAX) {
        return false;
    }

    list->items = arena_array(arena, count, sizeof *list->items);
    list->sorted = arena_array(arena, count, sizeof(struct item *));
    for (size_t i = 0; i < all.count; i++) {
        struct admin_list parts = items_within(list, &all.parts[i]);
        for (size_t k = 0; k < parts.count; k++, list->count++) {
            list->items[list->count] =
                (struct item){.part = &parts.parts[k], .entry = &all.parts[i]};
            list->sorted[list->count] = &list->items[list->count];
        }
    }
    qsort(list->sorted, count, sizeof(struct item *), compare_items);
    for (size_t i = 0; i < count; i++) {
        struct item *item = list->sorted[i];
        struct item_key own = key_of(item->entry, item->part);
        bool duplicate = i > 0 && compare_key_to_item(&own, &list->sorted[i - 1]) == 0;
        item->first = duplicate ? list->sorted[i - 1]->first : item;
    }
    return true;
}

void request_items_reject(struct item *item, int16_t error_code, struct slice message)
{
    CHECK(error_code != ERROR_NONE);
    if (item->first->error_code == ERROR_NONE) {
        item->first->error_code = error_code;
        item->first->error_message = message;
    }
}

size_t request_items_select_passing(struct request_items *list)
{
    size_t passing = 0;
    for (size_t i = 0; i < list->count; i++) {
        list->items[i].selected = list->items[i].first->error_code == ERROR_NONE;
        passing += list->items[i].selected ? 1 : 0;
    }
    return passing;
}

void request_items_encode(struct request_items *list, int16_t version, bool validate_only,
                          struct buffer *out)
{
    for (size_t i = 0; i < list->count; i++) {
        list->items[i].entry->omitted = true;
    }
    for (size_t i = 0; i < list->count; i++) {
        struct item *item = &list->items[i];
        item->part->omitted = !item->first->selected;
        item->entry->omitted &= item->part->omitted;
    }
    struct admin_part request = list->request;
    request.validate_only = validate_only;
    admin_request_encode(&request, list->key, version, out);
}

static void give_row(struct request_items *list, struct item_key key, const struct admin_part *row)
{
    struct item **found =
        bsearch(&key, list->sorted, list->count, sizeof(struct item *), compare_key_to_item);
    if (found != NULL && (*found)->first->row == NULL) {
        (*found)->first->row = row;
    }
}

/* A row may have both a name and an id where the request gave only one of them. */
static void match_row(struct request_items *list, struct item_key key, const struct admin_part *row)
{
    give_row(list, key, row);
    if (key.name.size > 0 && !uuid_is_zero(key.id)) {
        give_row(list,
                 (struct item_key){key.resource_type, .name = key.name, .partition = key.partition},
                 row);
        give_row(list,
                 (struct item_key){key.resource_type, .id = key.id, .partition = key.partition},
                 row);
    }
}

void request_items_forget_response(struct request_items *list)
{
    list->response = (struct admin_part){.allow_replication_factor_change =
                                             list->request.allow_replication_factor_change};
    for (size_t i = 0; i < list->count; i++) {
        list->items[i].row = NULL;
    }
}

bool request_items_read_response(struct request_items *list, enum api_key key, int16_t version,
                                 const struct slice *body)
{
    request_items_forget_response(list);
    if (body == NULL) {
        return false;
    }
    struct reader r = api_reader(key, version, arena_slice(list->arena, *body));
    if (!admin_response_decode(&r, key, version, list->arena, &list->response)) {
        request_items_forget_response(list);
        return false;
    }
    if (list->depth == DEPTH_REQUEST) {
        list->items[0].row = &list->response;
        return true;
    }
    for (size_t i = 0; i < list->response.items.count; i++) {
        struct admin_part *entry = &list->response.items.parts[i];
        struct admin_list rows = items_within(list, entry);
        for (size_t k = 0; k < rows.count; k++) {
            match_row(list, key_of(entry, &rows.parts[k]), &rows.parts[k]);
        }
    }
    return true;
}

static struct admin_part final_row(const struct request_items *list, const struct item *item)
{
    if (item->first == item && item->error_code != ERROR_NONE) {
        return admin_failed_row(item->part, item->error_code, item->error_message, list->arena);
    }
    return item->row != NULL ? *item->row : (struct admin_part){.omitted = true};
}

/* Rows follow the request's order, with one for each set of duplicates. */
void request_items_encode_response(struct request_items *list, int16_t version, struct buffer *out)
{
    struct admin_part *rows = arena_array(list->arena, list->count, sizeof *rows);
    for (size_t i = 0; i < list->count; i++) {
        rows[i] = final_row(list, &list->items[i]);
    }
    struct admin_part response = list->depth == DEPTH_REQUEST ? rows[0] : list->response;
    if (list->depth == DEPTH_ENTRY) {
        response.items = (struct admin_list){rows, list->count};
    } else if (list->depth == DEPTH_PARTITION) {
        struct admin_list asked = list->request.items;
        response.items =
            (struct admin_list){arena_array(list->arena, asked.count, sizeof *rows), asked.count};
        for (size_t i = 0, first = 0; i < asked.count; first += asked.parts[i++].items.count) {
            struct admin_part *topic = &response.items.parts[i];
            *topic = (struct admin_part){.name = asked.parts[i].name,
                                         .id = asked.parts[i].id,
                                         .items = {&rows[first], asked.parts[i].items.count},
                                         .omitted = true};
            for (size_t k = 0; k < topic->items.count; k++) {
                topic->omitted &= topic->items.parts[k].omitted;
            }
        }
    }
    admin_response_encode(&response, list->key, version, out);
}
