#include "proxy/admin/queue_routes.h"

#include "shadow/runner/orders.h"

enum {
    LETTERS_USUAL = 100,
    LETTERS_MAX = 10000,
};

static json_t *count(uint64_t number)
{
    return json_integer(number < INT64_MAX ? (json_int_t)number : INT64_MAX);
}

static json_t *text(const char *value)
{
    return admin_text(slice_of(value));
}

static json_t *summary_json(const struct queue_summary *summary)
{
    const struct queue_stats *stats = &summary->stats;
    const char *state = !summary->is_loaded ? "down" : stats->is_paused ? "paused" : "up";
    json_t *json = json_pack("{s:o,s:o,s:s,s:{},s:[]}", "group", text(summary->group), "topic",
                             text(summary->topic), "state", state, "totals", "warnings");
    const struct {
        const char *name;
        uint64_t value;
    } figures[] = {
        {"workers", summary->workers},
        {"ready", stats->ready + summary->unread},
        {"in_flight", summary->is_loaded ? stats->held : 0},
        {"retrying", stats->waiting},
        {"delayed", stats->delayed},
        {"blocked", stats->blocked},
        {"dead_letters", summary_dead_letters(summary)},
        {"dead_letters_unwritten", stats->dying},
        {"at_risk", summary->at_risk},
        {"oldest_age_ms", summary->oldest_age_ms},
        {"memory_bytes", stats->memory_bytes},
    };
    for (size_t i = 0; i < COUNT_OF(figures); i++) {
        json_object_set_new(json, figures[i].name, count(figures[i].value));
    }
    for (enum queue_total i = 0; i < QUEUE_TOTAL_COUNT; i++) {
        json_object_set_new(json_object_get(json, "totals"), queue_total_name(i),
                            count(stats->totals[i]));
    }
    for (size_t i = 0; i < ALARM_COUNT; i++) {
        if (summary->alarms[i] != NULL) {
            json_array_append_new(json_object_get(json, "warnings"), text(summary->alarms[i]));
        }
    }
    return json;
}

static void add_to_list(void *list, const struct queue_summary *summary)
{
    json_array_append_new(list, summary_json(summary));
}

static void list(void *runner, struct admin_request *request)
{
    json_t *queues = json_array();
    runner_summarise(runner, add_to_list, queues);
    admin_answer(request, json_pack("{s:o}", "queues", queues));
}

struct tally {
    uint64_t queues;
    uint64_t workers;
    uint64_t unfinished;
    json_t *warnings;
};

static void add_to_tally(void *context, const struct queue_summary *summary)
{
    struct tally *tally = context;
    tally->queues++;
    tally->workers += summary->workers;
    tally->unfinished += summary->stats.unfinished + summary->unread;
    for (size_t i = 0; i < ALARM_COUNT; i++) {
        if (summary->alarms[i] != NULL) {
            char *line = mem_format("group %s on %s: %s", summary->group, summary->topic,
                                    summary->alarms[i]);
            json_array_append_new(tally->warnings, text(line));
            free(line);
        }
    }
}

static json_t *read_status(void *runner)
{
    struct tally tally = {.warnings = json_array()};
    runner_summarise(runner, add_to_tally, &tally);
    return json_pack("{s:o,s:o,s:o,s:o}", "queues", count(tally.queues), "workers",
                     count(tally.workers), "unfinished", count(tally.unfinished), "warnings",
                     tally.warnings);
}

static json_t *record_json(const struct shown_record *record)
{
    return json_pack("{s:i,s:I,s:I}", "partition", record->partition, "offset",
                     (json_int_t)record->offset, "deliveries", (json_int_t)record->deliveries);
}

static json_t *shown_json(const struct runner_order *order)
{
    json_t *partitions = json_array();
    for (size_t i = 0; i < order->partition_count; i++) {
        const struct shown_partition *p = &order->partitions[i];
        json_array_append_new(partitions,
                              json_pack("{s:o,s:I,s:I,s:I}", "partition", count(i), "floor",
                                        (json_int_t)p->position.floor, "cursor",
                                        (json_int_t)p->position.cursor, "end", (json_int_t)p->end));
    }
    json_t *holders = json_array();
    for (size_t i = 0; i < order->worker_count; i++) {
        const struct shown_worker *worker = &order->workers[i];
        json_t *oldest = json_array();
        for (size_t r = 0; r < worker->held && r < ORDER_SHOWN_RECORDS; r++) {
            json_array_append_new(oldest, record_json(&worker->records[r]));
        }
        json_array_append_new(holders, json_pack("{s:o,s:o,s:o}", "name", text(worker->name),
                                                 "holds", count(worker->held), "oldest", oldest));
    }
    json_t *json = summary_json(&order->summary);
    json_object_set_new(json, "partitions", partitions);
    json_object_set_new(json, "holders", holders);
    return json;
}

static json_t *letters_json(const struct runner_order *order)
{
    json_t *letters = json_array();
    for (size_t i = 0; i < order->letter_count; i++) {
        const struct shown_letter *letter = &order->letters[i];
        json_array_append_new(
            letters, json_pack("{s:I,s:I,s:o,s:o,s:o,s:o}", "offset", (json_int_t)letter->offset,
                               "written_unix_ms", (json_int_t)letter->written_ms, "origin",
                               record_json(&letter->origin), "cause", admin_text(letter->cause),
                               "key", admin_text(letter->key), "value", admin_text(letter->value)));
    }
    return json_pack("{s:o,s:o*}", "dead_letters", letters, "next",
                     order->next_offset != QUEUE_NO_OFFSET ? json_integer(order->next_offset)
                                                           : NULL);
}

struct pending {
    struct runner_order order;
    struct admin_request *request;
};

static void answer(struct runner_order *order)
{
    static const enum admin_status statuses[] = {
        [ORDER_NO_QUEUE] = ADMIN_NOT_FOUND,
        [ORDER_REFUSED] = ADMIN_CONFLICT,
        [ORDER_UNAVAILABLE] = ADMIN_UNAVAILABLE,
    };
    struct pending *pending = CONTAINER_OF(order, struct pending, order);
    if (order->outcome != ORDER_DONE) {
        admin_refuse(pending->request, statuses[order->outcome], "%s", order->failure.cause);
    } else if (order->kind == ORDER_SHOW) {
        admin_answer(pending->request, shown_json(order));
    } else if (order->kind == ORDER_LIST_LETTERS) {
        admin_answer(pending->request, letters_json(order));
    } else {
        admin_answer(pending->request,
                     json_pack("{s:o,s:o,s:o}", "group", text(order->group), "topic",
                               text(order->topic), "count", count(order->count)));
    }
    arena_fini(&order->arena);
    free(pending);
}

static void give(void *runner, struct admin_request *request, struct runner_order order)
{
    if (order.group == NULL) {
        admin_refuse(request, ADMIN_BAD_REQUEST, "\"group\" is missing");
        return;
    }
    struct pending *pending = mem_alloc(sizeof *pending);
    *pending = (struct pending){order, request};
    pending->order.done = answer;
    pending->order.peer = admin_peer(request);
    runner_give(runner, &pending->order);
}

static void show(void *runner, struct admin_request *request)
{
    give(runner, request,
         (struct runner_order){ORDER_SHOW, .group = admin_query(request, "group"),
                               .topic = admin_query(request, "topic")});
}

/* A member that is misspelt is refused: a replay without its partition would cover them all. */
static void post(void *runner, struct admin_request *request, enum order_kind kind)
{
    struct runner_order order = {.kind = kind};
    json_int_t partition = ORDER_ALL_PARTITIONS;
    json_int_t time_ms = -1;
    json_int_t offset = -1;
    json_int_t limit = LETTERS_USUAL;
    json_error_t error;
    if (json_unpack_ex(admin_body(request), &error, JSON_STRICT, "{s?s,s?s,s?I,s?I,s?I,s?I}",
                       "group", &order.group, "topic", &order.topic, "partition", &partition,
                       "time_ms", &time_ms, "offset", &offset, "limit", &limit) != 0) {
        admin_refuse(request, ADMIN_BAD_REQUEST, "%s", error.text);
    } else if (partition < ORDER_ALL_PARTITIONS || partition > INT32_MAX) {
        admin_refuse(request, ADMIN_BAD_REQUEST, "\"partition\" is out of range");
    } else if (limit < 1 || limit > LETTERS_MAX) {
        admin_refuse(request, ADMIN_BAD_REQUEST, "\"limit\" must be from 1 to %d", LETTERS_MAX);
    } else if (kind == ORDER_REPLAY && (time_ms >= 0) == (offset >= 0)) {
        admin_refuse(request, ADMIN_BAD_REQUEST, "give either \"time_ms\" or \"offset\"");
    } else {
        order.partition = (int32_t)partition;
        order.time_ms = time_ms;
        order.offset = offset;
        order.limit = (size_t)limit;
        give(runner, request, order);
    }
}

static void list_letters(void *runner, struct admin_request *request)
{
    post(runner, request, ORDER_LIST_LETTERS);
}

static void pause_queue(void *runner, struct admin_request *request)
{
    post(runner, request, ORDER_PAUSE);
}

static void resume_queue(void *runner, struct admin_request *request)
{
    post(runner, request, ORDER_RESUME);
}

static void replay(void *runner, struct admin_request *request)
{
    post(runner, request, ORDER_REPLAY);
}

static void redrive(void *runner, struct admin_request *request)
{
    post(runner, request, ORDER_REDRIVE);
}

static void eject(void *runner, struct admin_request *request)
{
    post(runner, request, ORDER_EJECT);
}

static void delete_queue(void *runner, struct admin_request *request)
{
    post(runner, request, ORDER_DELETE);
}

void queue_routes_add(struct admin *admin, struct runner *runner)
{
    static const struct admin_route routes[] = {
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
    admin_add_routes(admin, routes, COUNT_OF(routes), runner);
    admin_add_status(admin, "queues", read_status, runner);
}
