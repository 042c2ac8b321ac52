#include "proxy/fleet/queue_json.h"

#include <inttypes.h>

#include "base/shell.h"

static json_t *count(uint64_t number)
{
    return json_integer(number < INT64_MAX ? (json_int_t)number : INT64_MAX);
}

static json_t *text(const char *value)
{
    return json_text(slice_of(value));
}

static const char *state_of(const struct queue_summary *summary)
{
    return !summary->is_up            ? "down"
           : summary->is_retired      ? "retired"
           : summary->stats.is_paused ? "paused"
           : summary->is_abandoned    ? "abandoned"
                                      : "up";
}

char *queue_note(const struct queue_summary *summary)
{
    if (summary->skipped_at_start == 0) {
        return NULL;
    }
    struct buffer note = {0};
    buffer_format(&note,
                  "it began after %" PRIu64 " older records, and skipped them. To deliver all that "
                  "the topic has, finished records too: holdfast queue replay --offset 0 %s",
                  summary->skipped_at_start,
                  summary->group[0] == '-' || summary->topic[0] == '-' ? "-- " : "");
    shell_quote(&note, summary->group);
    buffer_append_byte(&note, ' ');
    shell_quote(&note, summary->topic);
    char *copy = mem_string(buffer_string(&note));
    buffer_fini(&note);
    return copy;
}

static json_t *summary_json(const struct queue_summary *summary, const char *owner)
{
    const struct queue_stats *stats = &summary->stats;
    json_t *json = json_pack("{s:o,s:o,s:s?,s:s,s:{},s:[]}", "group", text(summary->group), "topic",
                             text(summary->topic), "owner", owner, "state", state_of(summary),
                             "totals", "warnings");
    char *note = queue_note(summary);
    if (note != NULL) {
        json_object_set_new(json, "note", text(note));
        free(note);
    }
    const struct {
        const char *name;
        uint64_t value;
    } gauges[] = {
        {"workers", summary->workers},
        {"ready", summary_ready(summary)},
        {"in_flight", summary->is_up ? stats->held : 0},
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
    for (size_t i = 0; i < COUNT_OF(gauges); i++) {
        json_object_set_new(json, gauges[i].name, count(gauges[i].value));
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

static json_t *shown_json(const struct queue_command *q, const char *owner)
{
    json_t *partitions = json_array();
    for (size_t i = 0; i < q->partition_count; i++) {
        const struct shown_partition *p = &q->partitions[i];
        json_array_append_new(partitions, json_pack("{s:o,s:I,s:I,s:I}", "partition", count(i),
                                                    "floor", (json_int_t)p->position.start_offset,
                                                    "cursor", (json_int_t)p->position.fetch_offset,
                                                    "end", (json_int_t)p->end));
    }
    json_t *holders = json_array();
    for (size_t i = 0; i < q->worker_count; i++) {
        const struct shown_worker *worker = &q->workers[i];
        json_t *oldest = json_array();
        for (size_t r = 0; r < worker->held && r < QUEUE_COMMAND_SHOWN_RECORDS; r++) {
            json_array_append_new(oldest, record_json(&worker->records[r]));
        }
        json_array_append_new(holders, json_pack("{s:o,s:o,s:o}", "name", text(worker->name),
                                                 "holds", count(worker->held), "oldest", oldest));
    }
    json_t *json = summary_json(&q->summary, owner);
    json_object_set_new(json, "partitions", partitions);
    json_object_set_new(json, "holders", holders);
    return json;
}

static json_t *dead_letters_json(const struct queue_command *q)
{
    json_t *dead_letters = json_array();
    for (size_t i = 0; i < q->letter_count; i++) {
        const struct shown_letter *dead_letter = &q->letters[i];
        json_array_append_new(
            dead_letters,
            json_pack("{s:I,s:I,s:o,s:o,s:o,s:o}", "offset", (json_int_t)dead_letter->offset,
                      "written_unix_ms", (json_int_t)dead_letter->written_ms, "origin",
                      record_json(&dead_letter->origin), "cause", json_text(dead_letter->cause),
                      "key", json_text(dead_letter->key), "value", json_text(dead_letter->value)));
    }
    return json_pack("{s:o,s:o*}", "dead_letters", dead_letters, "next",
                     q->next_offset != QUEUE_NO_OFFSET ? json_integer(q->next_offset) : NULL);
}

json_t *queue_command_json(const struct queue_command *q, const char *owner)
{
    if (q->kind == QUEUE_COMMAND_SHOW) {
        return shown_json(q, owner);
    }
    if (q->kind == QUEUE_COMMAND_LIST_LETTERS) {
        return dead_letters_json(q);
    }
    return json_pack("{s:o,s:o,s:o}", "group", text(q->group), "topic", text(q->topic), "count",
                     count(q->count));
}
