#include "proxy/relay/remote_conn.h"

#include <stdio.h>

#include "proxy/relay/connection.h"

struct stand_ins {
    struct shared shared;
    struct io_thread *worker;
    atomic_size_t count;
};

struct remote_conn {
    struct connection connection;
    struct stand_ins *all;
    remote_conn_fn *host; /* NULL once it is closed */
    void *context;
    bool awaits_reply;
    bool is_crowded;
    bool has_room;
    bool is_disowned;
};

struct client_info request_ctx_origin(const struct request_ctx *e)
{
    const struct peer *peer = request_ctx_peer(e);
    struct client_info origin = {
        .node_id = peer->node_id,
        .address = slice_of(peer->address),
        .principal = slice_of(peer->principal),
        .versions.share_groups = request_ctx_share_support(e),
        .has_room = request_ctx_has_room(e),
    };
    for (enum api_key key = 0; key < API_KEY_COUNT; key++) {
        origin.versions.above_newest[key] = (uint8_t)(request_ctx_broker_version(e, key) + 1);
    }
    return origin;
}

struct loop *request_ctx_loop(const struct request_ctx *e)
{
    return &request_ctx_connection(e)->worker->loop;
}

struct stand_ins *stand_ins_new(const struct context *env)
{
    struct stand_ins *all = mem_alloc(sizeof *all);
    all->shared.env = env;
    budget_init(&all->shared.budget, env->metrics); /* which counts together with the relay's */
    struct setup setup = {.settings = settings_acquire(env->settings)};
    all->worker = io_thread_new(&all->shared, &setup);
    setup_release(&setup);
    return all;
}

void stand_ins_free(struct stand_ins *all)
{
    CHECK(all->count == 0);
    io_thread_free(all->worker);
    free(all);
}

void stand_ins_add_stage(struct stand_ins *all, struct request_filter stage)
{
    CHECK(all->shared.request_filter_count < STAGES_MAX);
    all->shared.stages[all->shared.request_filter_count++] = stage;
}

struct loop *stand_ins_loop(struct stand_ins *all)
{
    return &all->worker->loop;
}

size_t stand_ins_count(const struct stand_ins *all)
{
    return all->count;
}

struct remote_conn *remote_conn_new(struct stand_ins *all, remote_conn_fn *host, void *context)
{
    struct remote_conn *s = mem_alloc(sizeof *s);
    s->connection.worker = all->worker;
    s->connection.stand_in = s;
    s->all = all;
    s->host = host;
    s->context = context;
    all->count++;
    return s;
}

static void take_on(struct remote_conn *s, const struct client_info *origin)
{
    struct connection *c = &s->connection;
    if (!slice_equal(origin->principal, slice_of(c->peer.principal))) {
        probe_forget(c);
        free(c->peer.principal);
        c->peer.principal =
            origin->principal.data != NULL ? slice_to_string(origin->principal) : NULL;
    }
    c->peer.node_id = origin->node_id;
    snprintf(c->peer.address, sizeof c->peer.address, "%.*s", SLICE_ARGS(origin->address));
    c->versions = origin->versions;
    s->has_room = origin->has_room;
    s->is_crowded = s->is_disowned = false;
}

bool remote_conn_request(struct remote_conn *s, const struct client_info *origin,
                         const struct request_header *header, struct slice body)
{
    struct connection *c = &s->connection;
    if (c->exchange != NULL) {
        return false;
    }
    struct setup *setup = &c->worker->setup;
    settings_release(setup->settings);
    setup->settings = settings_acquire(s->all->shared.env->settings);
    take_on(s, origin);
    request_ctx_open_body(c, header, body);
    return true;
}

bool remote_conn_reply(struct remote_conn *s, const struct slice *body)
{
    if (!s->awaits_reply) {
        return false;
    }
    s->awaits_reply = false;
    request_ctx_deliver(&s->connection, body);
    return true;
}

void remote_conn_crowd(struct remote_conn *s)
{
    s->is_crowded = true;
    connection_wake(&s->connection);
}

void remote_conn_close(struct remote_conn *s, bool by_client)
{
    s->host = NULL;
    s->connection.client_left_first = by_client;
    remote_conn_crowd(s);
}

bool request_ctx_is_stood_in(const struct request_ctx *e)
{
    return request_ctx_connection(e)->stand_in != NULL;
}

void request_ctx_disown(struct request_ctx *e)
{
    request_ctx_connection(e)->stand_in->is_disowned = true;
}

void remote_conn_tell(struct remote_conn *s, enum remote_conn_step step,
                      const struct request_header *header, struct slice body)
{
    s->awaits_reply = step == REMOTE_CONN_PROBE || step == REMOTE_CONN_FORWARD;
    if (s->host != NULL) {
        s->host(s->context, step == REMOTE_CONN_ABORT && s->is_disowned ? REMOTE_CONN_DISOWN : step,
                header, body);
    } else {
        connection_wake(&s->connection);
    }
}

bool remote_conn_is_crowded(const struct remote_conn *s)
{
    return s->is_crowded;
}

bool remote_conn_has_room(const struct remote_conn *s)
{
    return s->has_room;
}

void remote_conn_run(struct remote_conn *s)
{
    struct connection *c = &s->connection;
    request_ctx_step(c);
    while (s->host == NULL && remote_conn_reply(s, NULL)) {
    }
    if (s->host == NULL && c->exchange == NULL) {
        struct stand_ins *all = s->all;
        connection_leave_stages(c);
        list_link_remove(&c->woken);
        probe_forget(c);
        free(c->peer.principal);
        free(s);
        all->count--;
    }
}
