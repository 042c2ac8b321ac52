#include "proxy/relay/gate_hook.h"

#include "base/wire/metadata.h"
#include "proxy/relay/connection.h"

enum {
    CLUSTER_ID_VERSION = 2
};

struct identification {
    struct request_ctx *exchange;
    int16_t version;
    uint64_t changes; /* as it was asked */
    struct check_wait wait;
};

uint64_t gate_hook_closings(const struct request_ctx *e)
{
    return atomic_load(&request_ctx_connection(e)->worker->shared->gate_closings);
}

void gate_hook_bind(struct request_ctx *e)
{
    struct connection *c = request_ctx_connection(e);
    c->gate_bound = c->gate_bound != 0 ? c->gate_bound : c->gate_identified;
}

static bool has_lapsed(const struct connection *c)
{
    return c->gate_bound != 0 && c->gate_bound != atomic_load(&c->worker->shared->gate_changes);
}

bool gate_hook_has_lapsed(const struct request_ctx *e)
{
    return has_lapsed(request_ctx_connection(e));
}

void gate_hook_heed(struct connection *c)
{
    uint64_t closings = atomic_load(&c->worker->shared->gate_closings);
    if ((c->gate_closings != closings && c->has_spoken) || has_lapsed(c)) {
        connection_part(c);
    }
    c->gate_closings = closings;
}

static void on_checked(struct task *task)
{
    request_ctx_end_own(CONTAINER_OF(task, struct identification, wait.task)->exchange);
}

static void on_identified(void *context, const struct slice *body)
{
    struct identification *asked = context;
    struct request_ctx *e = asked->exchange;
    struct connection *c = request_ctx_connection(e);
    const struct gate_hook *checkpoint = &c->worker->shared->checkpoint;
    if (body != NULL) { /* else the broker has gone, and no request will reach it */
        struct reader r = api_reader(API_METADATA, asked->version, *body);
        struct metadata_response answer;
        if (!metadata_response_decode(&r, asked->version, request_ctx_arena(e), &answer)) {
            request_ctx_abort(e, "the broker's answer does not say which cluster it is of");
            return;
        }
        checkpoint->see_cluster_id(checkpoint->context, answer.cluster_id);
        c->gate_identified = asked->changes;
        asked->wait = (struct check_wait){.mailbox = request_ctx_mailbox(e), .resume = on_checked};
        if (checkpoint->await_check(checkpoint->context, request_ctx_settings(e), &asked->wait)) {
            return;
        }
    }
    request_ctx_end_own(e);
}

bool gate_hook_identify(struct connection *c, const struct request_header *header)
{
    const struct gate_hook *checkpoint = &c->worker->shared->checkpoint;
    uint64_t changes = atomic_load(&c->worker->shared->gate_changes);
    if (c->gate_identified == changes || c->broker.ended || !checkpoint->screens(header->api_key)) {
        return false;
    }
    c->request_filter_states[0] = NULL;
    int16_t newest = versions_newest(&c->versions, API_METADATA);
    if ((newest >= 0 && newest < CLUSTER_ID_VERSION) ||
        !checkpoint->wants_cluster_id(checkpoint->context)) {
        c->gate_identified = changes;
        return false;
    }
    bool is_old = newest >= 0 && newest < METADATA_NO_AUTO_CREATE_VERSION;
    struct request_header own = {API_METADATA, METADATA_NO_AUTO_CREATE_VERSION,
                                 header->correlation_id, slice_of("holdfast")};
    if (is_old) {
        own.version = newest;
    }
    struct request_ctx *e = request_ctx_open_own(c, &own);
    struct identification *asked = arena_array(request_ctx_arena(e), 1, sizeof *asked);
    *asked = (struct identification){e, own.version, .changes = changes};
    struct buffer body = {0};
    metadata_request_encode(&(struct metadata_request){0}, own.version, &body);
    request_ctx_probe(e, API_METADATA, own.version, buffer_slice(&body), on_identified, asked);
    buffer_fini(&body);
    return true;
}

enum gate_decision gate_hook_screen(struct connection *c, const struct request_header *header)
{
    const struct gate_hook *checkpoint = &c->worker->shared->checkpoint;
    if (!checkpoint->screens(header->api_key)) {
        return GATE_DECISION_FREE;
    }
    enum gate_decision passage =
        checkpoint->passage(checkpoint->context, c->worker->setup.settings, &c->peer, header,
                            atomic_load(&c->worker->shared->gate_closings));
    if (c->gate_bound != 0) {
        return header->api_key == API_PRODUCE && passage != GATE_DECISION_HELD
                   ? GATE_DECISION_SCREENED
                   : passage;
    }
    if (passage == GATE_DECISION_OPEN) {
        c->gate_cleared = c->gate_identified;
    }
    return passage;
}
