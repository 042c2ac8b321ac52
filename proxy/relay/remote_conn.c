#include "proxy/relay/remote_conn.h"

#include <stdio.h>

#include "proxy/relay/connection.h"

struct stand_ins {
    struct shared shared;
    struct worker *worker;
    atomic_size_t count;
};

struct stand_in {
    struct connection connection;
    struct stand_ins *all;
    stand_in_fn *host; /* NULL once it is closed */
    void *context;
    bool awaits_reply;
    bool is_crowded;
    bool has_room;
    bool is_disowned;
};

struct origin exchange_origin(const struct exchange *e)
{
    const struct peer *peer = exchange_peer(e);
    struct origin origin = {
        .node_id = peer->node_id,
        .address = slice_of(peer->address),
        .principal = slice_of(peer->principal),
        .versions.share_groups = exchange_share_support(e),
        .has_room = exchange_has_room(e),
    };
    for (enum api_key key = 0; key < API_KEY_COUNT; key++) {
        origin.versions.above_newest[key] = (uint8_t)(exchange_broker_version(e, key) + 1);
    }
    return origin;
}

struct loop *exchange_loop(const struct exchange *e)
{
    return &exchange_connection(e)->worker->loop;
}

struct stand_ins *stand_ins_new(const struct context *env)
{
    struct stand_ins *all = mem_alloc(sizeof *all);
    all->shared.env = env;
    budget_init(&all->shared.budget, env->metrics); /* which counts together with the relay's */
    struct setup setup = {.settings = settings_acquire(env->settings)};
    all->worker = worker_new(&all->shared, &setup);
    setup_release(&setup);
    return all;
}

void stand_ins_free(struct stand_ins *all)
{
    CHECK(all->count == 0);
    worker_free(all->worker);
    free(all);
}

void stand_ins_add_stage(struct stand_ins *all, struct stage stage)
{
    CHECK(all->shared.stage_count < STAGES_MAX);
    all->shared.stages[all->shared.stage_count++] = stage;
}

struct loop *stand_ins_loop(struct stand_ins *all)
{
    return &all->worker->loop;
}

size_t stand_ins_count(const struct stand_ins *all)
{
    return all->count;
}

struct stand_in *stand_in_new(struct stand_ins *all, stand_in_fn *host, void *context)
{
    struct stand_in *s = mem_alloc(sizeof *s);
    s->connection.worker = all->worker;
    s->connection.stand_in = s;
    s->all = all;
    s->host = host;
    s->context = context;
    all->count++;
    return s;
}

static void take_on(struct stand_in *s, const struct origin *origin)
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

bool stand_in_request(struct stand_in *s, const struct origin *origin,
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
    exchange_open_body(c, header, body);
    return true;
}

bool stand_in_reply(struct stand_in *s, const struct slice *body)
{
    if (!s->awaits_reply) {
        return false;
    }
    s->awaits_reply = false;
    exchange_deliver(&s->connection, body);
    return true;
}

void stand_in_crowd(struct stand_in *s)
{
    s->is_crowded = true;
    connection_wake(&s->connection);
}

void stand_in_close(struct stand_in *s, bool by_client)
{
    s->host = NULL;
    s->connection.client_left_first = by_client;
    stand_in_crowd(s);
}

bool exchange_is_stood_in(const struct exchange *e)
{
    return exchange_connection(e)->stand_in != NULL;
}

void exchange_disown(struct exchange *e)
{
    exchange_connection(e)->stand_in->is_disowned = true;
}

void stand_in_tell(struct stand_in *s, enum stand_in_step step, const struct request_header *header,
                   struct slice body)
{
    s->awaits_reply = step == STAND_IN_PROBE || step == STAND_IN_FORWARD;
    if (s->host != NULL) {
        s->host(s->context, step == STAND_IN_ABORT && s->is_disowned ? STAND_IN_DISOWN : step,
                header, body);
    } else {
        connection_wake(&s->connection);
    }
}

bool stand_in_is_crowded(const struct stand_in *s)
{
    return s->is_crowded;
}

bool stand_in_has_room(const struct stand_in *s)
{
    return s->has_room;
}

void stand_in_run(struct stand_in *s)
{
    struct connection *c = &s->connection;
    exchange_step(c);
    while (s->host == NULL && stand_in_reply(s, NULL)) {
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
