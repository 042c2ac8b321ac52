#include "proxy/admin/queue_routes.h"

#include "proxy/fleet/forward_command.h"
#include "proxy/fleet/queue_json.h"

enum {
    LETTERS_USUAL = 100
};

static void answer_list(void *request, json_t *listing)
{
    admin_answer(request, listing);
}

static void list(void *fleet, struct admin_request *request)
{
    fleet_list_queues(fleet, answer_list, request);
}

static void show_fleet(void *fleet, struct admin_request *request)
{
    if (!fleet_is_shared(fleet)) {
        admin_refuse(request, ADMIN_NOT_FOUND, "there is no fleet: the store is the embedded one");
        return;
    }
    json_t *answer = fleet_status(fleet);
    json_object_set_new(answer, "groups", fleet_groups(fleet));
    admin_answer(request, answer);
}

struct queue_totals {
    struct instance_stats figures;
    json_t *warnings;
};

static void add_to_tally(void *context, const struct queue_summary *summary)
{
    struct queue_totals *tally = context;
    tally->figures.queues++;
    tally->figures.workers += summary->workers;
    tally->figures.unfinished += summary->stats.unfinished + summary->unread;
    for (size_t i = 0; i < ALARM_COUNT; i++) {
        if (summary->alarms[i] != NULL) {
            char *line = mem_format("group %s on %s: %s", summary->group, summary->topic,
                                    summary->alarms[i]);
            json_array_append_new(tally->warnings, json_text(slice_of(line)));
            free(line);
        }
    }
}

static json_t *read_status(void *fleet)
{
    struct queue_totals tally = {.warnings = json_array()};
    if (fleet_is_shared(fleet)) {
        tally.figures = fleet_figures_elsewhere(fleet);
    }
    if (tally.figures.warnings > 0) {
        json_array_append_new(tally.warnings,
                              json_string("queues that other instances own need attention: see "
                                          "`holdfast queue list`"));
    }
    runner_summarise(fleet_runner(fleet), add_to_tally, &tally);
    const struct instance_stats *f = &tally.figures;
    return json_pack("{s:I,s:I,s:I,s:o}", "queues", (json_int_t)f->queues, "workers",
                     (json_int_t)f->workers, "unfinished", (json_int_t)f->unfinished, "warnings",
                     tally.warnings);
}

struct pending {
    struct runner_order order;
    struct admin_request *request;
    struct fleet *fleet;
};

static void answer(struct runner_order *order)
{
    static const enum admin_status statuses[] = {
        [QUEUE_COMMAND_NO_QUEUE] = ADMIN_NOT_FOUND,
        [QUEUE_COMMAND_REFUSED] = ADMIN_CONFLICT,
        [QUEUE_COMMAND_UNAVAILABLE] = ADMIN_UNAVAILABLE,
    };
    struct pending *pending = CONTAINER_OF(order, struct pending, order);
    if (order->outcome != QUEUE_COMMAND_DONE) {
        admin_refuse(pending->request, statuses[order->outcome], "%s", order->failure.cause);
    } else {
        admin_answer(pending->request, order_json(order, fleet_instance(pending->fleet)));
    }
    arena_fini(&order->arena);
    free(pending);
}

static void give(void *fleet, struct admin_request *request, struct runner_order order)
{
    if (order.group == NULL) {
        admin_refuse(request, ADMIN_BAD_REQUEST, "\"group\" is missing");
        return;
    }
    struct pending *pending = mem_alloc(sizeof *pending);
    *pending = (struct pending){order, request, fleet};
    pending->order.done = answer;
    pending->order.peer = admin_peer(request);
    fleet_give(fleet, &pending->order);
}

static void show(void *fleet, struct admin_request *request)
{
    give(fleet, request,
         (struct runner_order){.kind = QUEUE_COMMAND_SHOW,
                               .group = admin_query(request, "group"),
                               .topic = admin_query(request, "topic")});
}

static int64_t number_or(const json_t *body, const char *name, int64_t usual)
{
    const json_t *member = json_object_get(body, name);
    return member != NULL ? json_integer_value(member) : usual;
}

/* The body has only the members that openapi.yaml gives to the route of this kind. */
static void post(void *fleet, struct admin_request *request, enum queue_command_kind kind)
{
    const json_t *body = admin_body(request);
    struct runner_order order = {
        .kind = kind,
        .group = json_string_value(json_object_get(body, "group")),
        .topic = json_string_value(json_object_get(body, "topic")),
        .time_ms = number_or(body, "time_ms", -1),
        .offset = number_or(body, "offset", -1),
    };
    int64_t partition = number_or(body, "partition", QUEUE_COMMAND_ALL_PARTITIONS);
    int64_t limit = number_or(body, "limit", LETTERS_USUAL);
    if (partition > INT32_MAX) {
        admin_refuse(request, ADMIN_BAD_REQUEST, "\"partition\" is out of range");
    } else if (limit > QUEUE_COMMAND_LETTERS_MAX) {
        admin_refuse(request, ADMIN_BAD_REQUEST, "\"limit\" must be from 1 to %d",
                     QUEUE_COMMAND_LETTERS_MAX);
    } else if (kind == QUEUE_COMMAND_REPLAY && (order.time_ms >= 0) == (order.offset >= 0)) {
        admin_refuse(request, ADMIN_BAD_REQUEST, "give either \"time_ms\" or \"offset\"");
    } else {
        order.partition = (int32_t)partition;
        order.limit = (size_t)limit;
        give(fleet, request, order);
    }
}

static void list_letters(void *fleet, struct admin_request *request)
{
    post(fleet, request, QUEUE_COMMAND_LIST_LETTERS);
}

static void pause_queue(void *fleet, struct admin_request *request)
{
    post(fleet, request, QUEUE_COMMAND_PAUSE);
}

static void resume_queue(void *fleet, struct admin_request *request)
{
    post(fleet, request, QUEUE_COMMAND_RESUME);
}

static void replay(void *fleet, struct admin_request *request)
{
    post(fleet, request, QUEUE_COMMAND_REPLAY);
}

static void redrive(void *fleet, struct admin_request *request)
{
    post(fleet, request, QUEUE_COMMAND_REDRIVE);
}

static void eject(void *fleet, struct admin_request *request)
{
    post(fleet, request, QUEUE_COMMAND_EJECT);
}

static void delete_queue(void *fleet, struct admin_request *request)
{
    post(fleet, request, QUEUE_COMMAND_DELETE);
}

void queue_routes_add(struct admin *admin, struct fleet *fleet)
{
    static const struct admin_route routes[] = {
        {ADMIN_GET, "/api/v1/fleet", show_fleet},
        {ADMIN_GET, "/api/v1/queues", list},
        {ADMIN_GET, "/api/v1/queues/show", show},
        /* It changes nothing, but shows records, and so must need the token. */
        {ADMIN_POST, "/api/v1/queues/dead-letters", list_letters},
        {ADMIN_POST, "/api/v1/queues/pause", pause_queue},
        {ADMIN_POST, "/api/v1/queues/resume", resume_queue},
        {ADMIN_POST, "/api/v1/queues/replay", replay},
        {ADMIN_POST, "/api/v1/queues/redrive", redrive},
        {ADMIN_POST, "/api/v1/queues/eject", eject},
        {ADMIN_POST, "/api/v1/queues/delete", delete_queue},
    };
    admin_add_routes(admin, routes, COUNT_OF(routes), fleet);
    admin_add_status(admin, "queues", read_status, fleet);
    if (fleet_is_shared(fleet)) {
        admin_add_status(admin, "fleet", fleet_status, fleet);
    }
}
