#include "proxy/relay/gate_hook.h"

#include "base/wire/metadata.h"
#include "proxy/relay/connection.h"

enum {
    CLUSTER_ID_VERSION = 2
};

struct identification {
    struct request_ctx *ctx;
    int16_t version;
    uint64_t changes; /* as it was asked */
    struct check_wait wait;
};

uint64_t gate_hook_closings(const struct request_ctx *ctx)
{
    return atomic_load(&request_ctx_connection(ctx)->thread->shared->gate_closings);
}

void gate_hook_bind(struct request_ctx *ctx)
{
    struct connection *c = request_ctx_connection(ctx);
    c->gate_bound = c->gate_bound != 0 ? c->gate_bound : c->gate_identified;
}

static bool has_lapsed(const struct connection *c)
{
    return c->gate_bound != 0 && c->gate_bound != atomic_load(&c->thread->shared->gate_changes);
}

bool gate_hook_has_lapsed(const struct request_ctx *ctx)
{
    return has_lapsed(request_ctx_connection(ctx));
}

void gate_hook_drain_if_stale(struct connection *c)
{
    uint64_t closings = atomic_load(&c->thread->shared->gate_closings);
    if ((c->gate_closings != closings && c->client_has_sent) || has_lapsed(c)) {
        connection_drain(c);
    }
    c->gate_closings = closings;
}

static void on_checked(struct task *task)
{
    request_ctx_end_own(CONTAINER_OF(task, struct identification, wait.task)->ctx);
}

static void on_identified(void *context, const struct slice *body)
{
    struct identification *asked = context;
    struct request_ctx *ctx = asked->ctx;
    struct connection *c = request_ctx_connection(ctx);
    const struct gate_hook *gate_hook = &c->thread->shared->gate_hook;
    if (body != NULL) { /* else the broker has gone, and no request will reach it */
        struct reader r = api_reader(API_METADATA, asked->version, *body);
        struct metadata_response response;
        if (!metadata_response_decode(&r, asked->version, request_ctx_arena(ctx), &response)) {
            request_ctx_abort(ctx, "the broker's answer does not say which cluster it is of");
            return;
        }
        gate_hook->see_cluster_id(gate_hook->context, response.cluster_id);
        c->gate_identified = asked->changes;
        asked->wait =
            (struct check_wait){.mailbox = request_ctx_mailbox(ctx), .resume = on_checked};
        if (gate_hook->await_check(gate_hook->context, request_ctx_settings(ctx), &asked->wait)) {
            return;
        }
    }
    request_ctx_end_own(ctx);
}

bool gate_hook_identify(struct connection *c, const struct request_header *header)
{
    const struct gate_hook *gate_hook = &c->thread->shared->gate_hook;
    uint64_t changes = atomic_load(&c->thread->shared->gate_changes);
    if (c->gate_identified == changes || c->broker.ended || !gate_hook->screens(header->api_key)) {
        return false;
    }
    c->filter_states[0] = NULL;
    int16_t newest = versions_newest(&c->versions, API_METADATA);
    if ((newest >= 0 && newest < CLUSTER_ID_VERSION) ||
        !gate_hook->wants_cluster_id(gate_hook->context)) {
        c->gate_identified = changes;
        return false;
    }
    bool is_old = newest >= 0 && newest < METADATA_NO_AUTO_CREATE_VERSION;
    struct request_header own = {API_METADATA, METADATA_NO_AUTO_CREATE_VERSION,
                                 header->correlation_id, slice_of("holdfast")};
    if (is_old) {
        own.version = newest;
    }
    struct request_ctx *ctx = request_ctx_open_own(c, &own);
    struct identification *asked = arena_array(request_ctx_arena(ctx), 1, sizeof *asked);
    *asked = (struct identification){ctx, own.version, .changes = changes};
    struct buffer body = {0};
    metadata_request_encode(&(struct metadata_request){0}, own.version, &body);
    request_ctx_probe(ctx, API_METADATA, own.version, buffer_slice(&body), on_identified, asked);
    buffer_fini(&body);
    return true;
}

enum gate_decision gate_hook_screen(struct connection *c, const struct request_header *header)
{
    const struct gate_hook *gate_hook = &c->thread->shared->gate_hook;
    if (!gate_hook->screens(header->api_key)) {
        return GATE_DECISION_FREE;
    }
    enum gate_decision decide =
        gate_hook->decide(gate_hook->context, c->thread->setup.settings, &c->peer, header,
                          atomic_load(&c->thread->shared->gate_closings));
    if (c->gate_bound != 0) {
        return header->api_key == API_PRODUCE && decide != GATE_DECISION_HELD
                   ? GATE_DECISION_SCREENED
                   : decide;
    }
    if (decide == GATE_DECISION_OPEN) {
        c->gate_cleared = c->gate_identified;
    }
    return decide;
}
