#include "proxy/relay/remote_conn.h"

#include <stdio.h>

#include "proxy/relay/connection.h"

struct remote_conns {
    struct shared shared;
    struct io_thread *thread;
    atomic_size_t count;
};

struct remote_conn {
    struct connection connection;
    struct remote_conns *all;
    remote_conn_fn *host; /* NULL once it is closed */
    void *context;
    bool awaits_reply;
    bool is_pipelined;
    bool has_room;
    bool is_disowned;
};

struct client_info request_ctx_client_info(const struct request_ctx *ctx)
{
    const struct peer *peer = request_ctx_peer(ctx);
    struct client_info client_info = {
        .node_id = peer->node_id,
        .address = slice_of(peer->address),
        .principal = slice_of(peer->principal),
        .software = slice_of(peer->software),
        .worker_id = peer->worker_id,
        .versions.share_groups = request_ctx_share_support(ctx),
        .has_room = request_ctx_has_room(ctx),
    };
    for (enum api_key key = 0; key < API_KEY_COUNT; key++) {
        client_info.versions.above_newest[key] =
            (uint8_t)(request_ctx_broker_version(ctx, key) + 1);
    }
    return client_info;
}

struct loop *request_ctx_loop(const struct request_ctx *ctx)
{
    return &request_ctx_connection(ctx)->thread->loop;
}

struct remote_conns *remote_conns_new(const struct context *env)
{
    struct remote_conns *all = mem_alloc(sizeof *all);
    all->shared.env = env;
    budget_init(&all->shared.budget, env->metrics); /* which counts together with the relay's */
    struct setup setup = {.settings = settings_acquire(env->settings)};
    all->thread = io_thread_new(&all->shared, &setup);
    setup_release(&setup);
    return all;
}

void remote_conns_free(struct remote_conns *all)
{
    CHECK(all->count == 0);
    io_thread_free(all->thread);
    free(all);
}

void remote_conns_add_filter(struct remote_conns *all, struct request_filter filter)
{
    CHECK(all->shared.filter_count < FILTERS_MAX);
    all->shared.filters[all->shared.filter_count++] = filter;
}

struct loop *remote_conns_loop(struct remote_conns *all)
{
    return &all->thread->loop;
}

size_t remote_conns_count(const struct remote_conns *all)
{
    return all->count;
}

struct remote_conn *remote_conn_new(struct remote_conns *all, remote_conn_fn *host, void *context)
{
    struct remote_conn *s = mem_alloc(sizeof *s);
    s->connection.thread = all->thread;
    s->connection.remote = s;
    s->all = all;
    s->host = host;
    s->context = context;
    all->count++;
    return s;
}

static void take_on(struct remote_conn *s, const struct client_info *client_info)
{
    struct connection *c = &s->connection;
    if (!slice_equal(client_info->principal, slice_of(c->peer.principal))) {
        probe_forget(c);
        free(c->peer.principal);
        c->peer.principal =
            client_info->principal.data != NULL ? slice_to_string(client_info->principal) : NULL;
    }
    c->peer.node_id = client_info->node_id;
    snprintf(c->peer.address, sizeof c->peer.address, "%.*s", SLICE_ARGS(client_info->address));
    snprintf(c->peer.software, sizeof c->peer.software, "%.*s", SLICE_ARGS(client_info->software));
    c->peer.worker_id = client_info->worker_id;
    c->versions = client_info->versions;
    s->has_room = client_info->has_room;
    s->is_pipelined = s->is_disowned = false;
}

bool remote_conn_request(struct remote_conn *s, const struct client_info *client_info,
                         const struct request_header *header, struct slice body)
{
    struct connection *c = &s->connection;
    if (c->ctx != NULL) {
        return false;
    }
    struct setup *setup = &c->thread->setup;
    settings_release(setup->settings);
    setup->settings = settings_acquire(s->all->shared.env->settings);
    take_on(s, client_info);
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

void remote_conn_on_pipelined(struct remote_conn *s)
{
    s->is_pipelined = true;
    connection_wake(&s->connection);
}

void remote_conn_close(struct remote_conn *s, bool by_client)
{
    s->host = NULL;
    s->connection.client_left_first = by_client;
    remote_conn_on_pipelined(s);
}

bool request_ctx_is_remote(const struct request_ctx *ctx)
{
    return request_ctx_connection(ctx)->remote != NULL;
}

void request_ctx_disown(struct request_ctx *ctx)
{
    request_ctx_connection(ctx)->remote->is_disowned = true;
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

bool remote_conn_is_pipelined(const struct remote_conn *s)
{
    return s->is_pipelined;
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
    if (s->host == NULL && c->ctx == NULL) {
        struct remote_conns *all = s->all;
        connection_leave_filters(c);
        list_link_remove(&c->woken);
        probe_forget(c);
        free(c->peer.principal);
        free(s);
        all->count--;
    }
}
