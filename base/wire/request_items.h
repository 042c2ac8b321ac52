/*
 * request_items: the items of one request, each of which is sent on or rejected on its own.
 *
 * An item is the whole request, one of its entries, or one partition of an entry. This module
 * writes the request with some items left out, finds each item's row in a response, and writes a
 * response that has a row for the rejected items too.
 *
 * Invariants  Items that name the same thing are duplicates, and are sent or rejected together:
 *             the broker refuses duplicates, but might accept one of them alone.
 * Ownership   Everything lives in the arena, and points into the request.
 */
#pragma once

#include "base/wire/admin.h"

enum {
    REQUEST_ITEMS_MAX = 50000
};

enum item_depth {
    DEPTH_REQUEST,
    DEPTH_ENTRY,
    DEPTH_PARTITION,
};

struct item {
    struct admin_part *part;
    struct admin_part *entry; /* that has its name: `part`, or the topic above a partition */
    struct item *first;       /* of its duplicates; that item alone has the members below */

    bool selected; /* for request_items_encode */
    const struct admin_part
        *row;           /* from request_items_read_response; NULL if the response had none */
    int16_t error_code; /* other than zero once it is rejected */
    struct slice error_message;
};

struct request_items {
    enum api_key key;
    enum item_depth depth;
    struct admin_part request;
    struct admin_part response; /* the latest that was read */
    struct item *items;         /* in the request's order */
    size_t count;
    struct item **sorted;
    struct arena *arena;
};

/* Takes `request` as decoded. False if it has more than REQUEST_ITEMS_MAX items. */
MUST_USE bool request_items_init(struct request_items *list, enum api_key key,
                                 const struct admin_part *request, enum item_depth depth,
                                 struct arena *arena);

void request_items_reject(struct item *item, int16_t error_code, struct slice message);

/* Selects the items that are not rejected, and returns how many those are. */
size_t request_items_select_passing(struct request_items *list);

/* The request with only its selected items. */
void request_items_encode(struct request_items *list, int16_t version, bool validate_only,
                          struct buffer *out);

/* Copies and decodes a response, and sets each item's row. `key` differs from the request's for
 * a response of the same shape. False, with no rows, if `body` is NULL or malformed. */
MUST_USE bool request_items_read_response(struct request_items *list, enum api_key key,
                                          int16_t version, const struct slice *body);

/* Forgets the latest response and its rows. */
void request_items_forget_response(struct request_items *list);

/* The latest response, with rows for the rejected items. */
void request_items_encode_response(struct request_items *list, int16_t version, struct buffer *out);
