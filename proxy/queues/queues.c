#include "proxy/queues/queues.h"

#include "proxy/queues/common/queue_request.h"
#include "proxy/queues/lanes/lanes.h"
#include "proxy/queues/share/share.h"

struct queue_frontends {
    struct frontend_ctx doorway;
    struct lanes *lanes; /* NULL when that door is off */
    struct share *share;
};

static void evict(void *context, const char *group)
{
    struct queue_frontends *doors = context;
    if (doors->lanes != NULL) {
        lanes_evict(doors->lanes, slice_of(group));
    }
    share_evict(doors->share, slice_of(group));
}

struct queue_frontends *queue_frontends_new(const struct context *env, struct fleet *fleet)
{
    struct queue_frontends *doors = mem_alloc(sizeof *doors);
    doors->doorway.env = env;
    doors->doorway.runner = fleet_runner(fleet);
    if (fleet_is_shared(fleet)) {
        doors->doorway.fleet = fleet;
        fleet_add_stage(fleet, queue_frontends_stage(doors));
        fleet_add_stage(fleet, queue_frontends_share_stage(doors));
        fleet_on_loss(fleet, evict, doors);
    }
    doors->lanes = lanes_new(&doors->doorway);
    doors->share = share_new(&doors->doorway);
    return doors;
}

void queue_frontends_start(struct queue_frontends *doors)
{
    doors->doorway.is_open = true;
}

void queue_frontends_free(struct queue_frontends *doors)
{
    if (doors != NULL) {
        lanes_free(doors->lanes);
        share_free(doors->share);
        free(doors);
    }
}

static void on_request(void *context, struct request_ctx *e)
{
    struct queue_frontends *doors = context;
    if (doors->lanes == NULL || !lanes_take(doors->lanes, e)) {
        request_ctx_pass(e);
    }
}

static bool amend_produce(void *context, int16_t version, struct slice body, struct buffer *out)
{
    struct queue_frontends *doors = context;
    return doors->lanes != NULL && lanes_amend_produce(doors->lanes, version, body, out);
}

static void on_close(void *context, void *connection_state, bool by_client)
{
    struct queue_frontends *doors = context;
    conn_state_close(connection_state, by_client, runner_mailbox(doors->doorway.runner));
}

struct request_filter queue_frontends_stage(struct queue_frontends *doors)
{
    return (struct request_filter){
        .context = doors,
        .handles = API_DOORS,
        .on_request = on_request,
        .amend_produce = amend_produce,
        .on_close = on_close,
    };
}

static void on_share_request(void *context, struct request_ctx *e)
{
    share_take(((struct queue_frontends *)context)->share, e);
}

struct request_filter queue_frontends_share_stage(struct queue_frontends *doors)
{
    return (struct request_filter){
        .context = doors,
        .handles = API_SHARED,
        .on_request = on_share_request,
        .on_close = on_close,
    };
}
