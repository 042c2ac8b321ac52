/* The requests that write: records and transaction markers. */
#include "base/wire/errors.h"
#include "base/wire/produce.h"
#include "base/wire/transactions.h"
#include "proxy/gate/held_request.h"
#include "proxy/guard/partial_write.h"

static struct topic_ref topic_of(const struct admin_part *entry)
{
    return (struct topic_ref){entry->name, entry->id};
}

static void refuse_write(struct held_request *req)
{
    struct request_items *d = req->message;
    for (size_t i = 0; i < d->count; i++) {
        struct item *item = d->items[i].first;
        if (item->error_code != ERROR_NONE &&
            held_request_is_denied(req, topic_of(item->entry), ACL_WRITE)) {
            item->error_code = ERROR_TOPIC_AUTHORIZATION_FAILED;
            item->error_message = SLICE_NULL;
        }
    }
    held_request_count(req);
    partial_write(req->ctx, d, false);
}

/* Producers send several batches without waiting. If the gate opened between two, a broker that has
 * lost the producer's state would take the second, and then the first as a duplicate or not at all.
 * A new connection makes the producer send both again, in order. */
void gate_filter_produce(struct held_request *req)
{
    struct admin_part request;
    if (!held_request_is_sound(req, admin_request_decode(&req->reader, API_PRODUCE, req->version,
                                                         req->arena, &request))) {
        return;
    }
    struct request_items *d = req->message = arena_array(req->arena, 1, sizeof *d);
    if (!request_items_init(d, API_PRODUCE, &request, DEPTH_PARTITION, req->arena)) {
        request_ctx_abort(req->ctx, "a Produce request has too many partitions");
        return;
    }
    struct topic_ref *held = arena_array(req->arena, request.items.count, sizeof *held);
    size_t held_count = 0;
    for (size_t i = 0; i < d->count; i++) {
        struct item *item = &d->items[i];
        if (!held_request_holds_topic(req, topic_of(item->entry))) {
            continue;
        }
        request_items_reject(item, ERROR_NOT_ENOUGH_REPLICAS, slice_of(GATE_HELD_MESSAGE));
        if (i == 0 || item->entry != d->items[i - 1].entry) {
            held[held_count++] = topic_of(item->entry);
        }
        if (records_have_sequence(item->part->records)) {
            gate_hook_bind(req->ctx);
        }
    }
    if (gate_hook_has_lapsed(req->ctx)) {
        request_ctx_abort(req->ctx, "a write would overtake one that the recovery gate held");
    } else if (request_items_select_passing(d) == d->count) {
        request_ctx_pass(req->ctx);
    } else {
        held_request_ask_rights(req, held, held_count, refuse_write);
    }
}

/* Each of these ends a transaction, or leads to that. Its markers would go into a log that may have
 * lost the records, and would commit its offsets. The answer is the same for every id. */
void gate_filter_transaction(struct held_request *req)
{
    struct transaction_request m;
    if (!held_request_is_sound(req, transaction_request_decode(&req->reader, req->key, req->version,
                                                               req->arena, &m))) {
        return;
    }
    if (!req->is_held || (req->key == API_INIT_PRODUCER_ID && m.transactional_id.data == NULL)) {
        request_ctx_pass(req->ctx);
        return;
    }
    struct buffer body = {0};
    transaction_refusal_encode(&m, req->key, req->version, ERROR_COORDINATOR_LOAD_IN_PROGRESS,
                               &body);
    held_request_refuse(req, &body);
}
