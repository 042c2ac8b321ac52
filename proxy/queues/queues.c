#include "proxy/queues/queues.h"

#include "proxy/queues/common/queue_request.h"
#include "proxy/queues/lanes/lanes.h"
#include "proxy/queues/share/share.h"

struct queue_frontends {
    struct frontend_ctx frontend;
    struct lanes *lanes; /* NULL when that front end is off */
    struct share *share;
};

static void evict(void *context, const char *group)
{
    struct queue_frontends *frontends = context;
    if (frontends->lanes != NULL) {
        lanes_evict(frontends->lanes, slice_of(group));
    }
    share_evict(frontends->share, slice_of(group));
}

struct queue_frontends *queue_frontends_new(const struct context *env, struct fleet *fleet)
{
    struct queue_frontends *frontends = mem_alloc(sizeof *frontends);
    frontends->frontend.env = env;
    frontends->frontend.compressor.prefers_speed = true;
    frontends->frontend.runner = fleet_runner(fleet);
    if (fleet_is_shared(fleet)) {
        frontends->frontend.fleet = fleet;
        fleet_add_filter(fleet, queue_frontends_lanes_filter(frontends));
        fleet_add_filter(fleet, queue_frontends_share_filter(frontends));
        fleet_on_loss(fleet, evict, frontends);
    }
    frontends->lanes = lanes_new(&frontends->frontend);
    frontends->share = share_new(&frontends->frontend);
    return frontends;
}

void queue_frontends_start(struct queue_frontends *frontends)
{
    if (frontends->lanes != NULL) {
        lanes_start(frontends->lanes);
    }
    frontends->frontend.is_open = true;
}

void queue_frontends_free(struct queue_frontends *frontends)
{
    if (frontends != NULL) {
        lanes_free(frontends->lanes);
        share_free(frontends->share);
        compressor_fini(&frontends->frontend.compressor);
        free(frontends);
    }
}

static void on_request(void *context, struct request_ctx *ctx)
{
    struct queue_frontends *frontends = context;
    if (frontends->lanes == NULL || !lanes_take(frontends->lanes, ctx)) {
        request_ctx_pass(ctx);
    }
}

static bool amend_produce(void *context, int16_t version, struct slice body, struct buffer *out)
{
    struct queue_frontends *frontends = context;
    return frontends->lanes != NULL && lanes_amend_produce(frontends->lanes, version, body, out);
}

static void on_close(void *context, void *connection_state, bool by_client)
{
    struct queue_frontends *frontends = context;
    conn_state_close(connection_state, by_client, runner_mailbox(frontends->frontend.runner));
}

struct request_filter queue_frontends_lanes_filter(struct queue_frontends *frontends)
{
    return (struct request_filter){
        .context = frontends,
        .handles = API_LANE_QUEUES,
        .on_request = on_request,
        .amend_produce = amend_produce,
        .on_close = on_close,
    };
}

static void on_share_request(void *context, struct request_ctx *ctx)
{
    share_take(((struct queue_frontends *)context)->share, ctx);
}

static void on_guarded_request(void *context, struct request_ctx *ctx)
{
    if (request_ctx_request(ctx)->header.api_key == API_INCREMENTAL_ALTER_CONFIGS) {
        share_alter_configs(((struct queue_frontends *)context)->share, ctx);
    } else {
        request_ctx_pass(ctx);
    }
}

struct request_filter queue_frontends_settings_filter(struct queue_frontends *frontends)
{
    return (struct request_filter){
        .context = frontends, .handles = API_GUARDED, .on_request = on_guarded_request};
}

struct request_filter queue_frontends_share_filter(struct queue_frontends *frontends)
{
    return (struct request_filter){
        .context = frontends,
        .handles = API_SHARE_QUEUES,
        .on_request = on_share_request,
        .on_close = on_close,
    };
}
