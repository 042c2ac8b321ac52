#include "proxy/fleet/queue_json.h"

static json_t *count(uint64_t number)
{
    return json_integer(number < INT64_MAX ? (json_int_t)number : INT64_MAX);
}

static json_t *text(const char *value)
{
    return json_text(slice_of(value));
}

static json_t *summary_json(const struct queue_summary *summary, const char *owner)
{
    const struct queue_stats *stats = &summary->stats;
    const char *state = !summary->is_loaded ? "down" : stats->is_paused ? "paused" : "up";
    json_t *json =
        json_pack("{s:o,s:o,s:s?,s:s,s:{},s:[]}", "group", text(summary->group), "topic",
                  text(summary->topic), "owner", owner, "state", state, "totals", "warnings");
    const struct {
        const char *name;
        uint64_t value;
    } figures[] = {
        {"workers", summary->workers},
        {"ready", summary_ready(summary)},
        {"in_flight", summary->is_loaded ? stats->held : 0},
        {"retrying", stats->waiting},
        {"delayed", stats->delayed},
        {"blocked", stats->blocked},
        {"behind_transaction", summary->behind_transaction},
        {"dead_letters", summary->dead_letters},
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

struct queue_listing {
    json_t *rows;
    const char *owner;
};

static void add_row(void *context, const struct queue_summary *summary)
{
    const struct queue_listing *listing = context;
    json_array_append_new(listing->rows, summary_json(summary, listing->owner));
}

json_t *queues_json(struct runner *runner, const char *owner)
{
    struct queue_listing listing = {json_array(), owner};
    runner_summarise(runner, add_row, &listing);
    return listing.rows;
}

static json_t *record_json(const struct shown_record *record)
{
    return json_pack("{s:i,s:I,s:I}", "partition", record->partition, "offset",
                     (json_int_t)record->offset, "deliveries", (json_int_t)record->deliveries);
}

static json_t *shown_json(const struct runner_order *order, const char *owner)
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
        for (size_t r = 0; r < worker->held && r < QUEUE_COMMAND_SHOWN_RECORDS; r++) {
            json_array_append_new(oldest, record_json(&worker->records[r]));
        }
        json_array_append_new(holders, json_pack("{s:o,s:o,s:o}", "name", text(worker->name),
                                                 "holds", count(worker->held), "oldest", oldest));
    }
    json_t *json = summary_json(&order->summary, owner);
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
                               record_json(&letter->origin), "cause", json_text(letter->cause),
                               "key", json_text(letter->key), "value", json_text(letter->value)));
    }
    return json_pack("{s:o,s:o*}", "dead_letters", letters, "next",
                     order->next_offset != QUEUE_NO_OFFSET ? json_integer(order->next_offset)
                                                           : NULL);
}

json_t *order_json(const struct runner_order *order, const char *owner)
{
    if (order->report != NULL) {
        return json_loads(order->report, 0, NULL);
    }
    if (order->kind == QUEUE_COMMAND_SHOW) {
        return shown_json(order, owner);
    }
    if (order->kind == QUEUE_COMMAND_LIST_LETTERS) {
        return letters_json(order);
    }
    return json_pack("{s:o,s:o,s:o}", "group", text(order->group), "topic", text(order->topic),
                     "count", count(order->count));
}
