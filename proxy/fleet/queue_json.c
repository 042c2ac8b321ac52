#include "proxy/fleet/queue_json.h"

#include <inttypes.h>
#include <openssl/evp.h>

#include "base/shell.h"
#include "base/utf8.h"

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
                  "the topic has, finished records too: holdfast queue replay --offset 0 ",
                  summary->skipped_at_start);
    shell_append_operands(&note, summary->group, summary->topic);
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
        {"failed_in_a_row", summary->failed_in_a_row},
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

/* Whole bytes that are not text go into NAME_base64. */
static void set_bytes(json_t *object, const char *name, struct slice bytes, bool is_whole)
{
    if (!is_whole || utf8_is_text(bytes)) {
        json_object_set_new(object, name, json_text(bytes));
        return;
    }
    char *encoded = mem_alloc(bytes.size / 3 * 4 + 5);
    char *encoded_name = mem_format("%s_base64", name);
    EVP_EncodeBlock((uint8_t *)encoded, bytes.data, (int)bytes.size);
    json_object_set_new(object, encoded_name, json_string(encoded));
    free(encoded_name);
    free(encoded);
}

static json_t *job_json(const struct shown_job *job, bool is_whole)
{
    json_t *json = json_pack(
        "{s:s,s:o*,s:o*,s:o*,s:o*,s:o*,s:o*,s:o*,s:o*}", "state", job_state_name(job->state),
        "origin", job->origin.offset >= 0 ? record_json(&job->origin) : NULL, "offset",
        job->letter_offset >= 0 ? json_integer(job->letter_offset) : NULL, "written_unix_ms",
        job->timestamp_ms != 0 ? json_integer(job->timestamp_ms) : NULL, "due_unix_ms",
        job->due_unix_ms != 0 ? json_integer(job->due_unix_ms) : NULL, "worker",
        job->worker != NULL ? text(job->worker) : NULL, "why",
        job->why != NULL ? text(job->why) : NULL, "cause",
        job->cause.data != NULL ? json_text(job->cause) : NULL, "error",
        job->error.data != NULL ? json_text(job->error) : NULL);
    if (job->timestamp_ms == 0 && job->value.data == NULL) {
        return json; /* its record was not at hand */
    }
    set_bytes(json, "key", job->key, is_whole);
    set_bytes(json, "value", job->value, is_whole);
    json_object_set_new(json, "value_bytes", count(job->value_bytes));
    json_object_set_new(json, "is_cut", json_boolean(job->value.size < job->value_bytes));
    if (is_whole) {
        json_t *headers = json_array();
        for (size_t i = 0; i < job->header_count; i++) {
            json_t *header = json_pack("{s:o}", "name", json_text(job->headers[i].name));
            set_bytes(header, "value", job->headers[i].value, true);
            json_array_append_new(headers, header);
        }
        json_object_set_new(json, "headers", headers);
    }
    return json;
}

static json_t *jobs_json(const struct queue_command *q)
{
    json_t *jobs = json_array();
    for (size_t i = 0; i < q->job_count; i++) {
        json_array_append_new(jobs, job_json(&q->jobs[i], q->wants_whole));
    }
    return jobs;
}

json_t *queue_command_json(const struct queue_command *q, const char *owner)
{
    if (q->kind == QUEUE_COMMAND_SHOW) {
        return shown_json(q, owner);
    }
    json_t *json =
        q->kind == QUEUE_COMMAND_LIST_LETTERS
            ? json_pack("{s:o,s:o*}", "dead_letters", jobs_json(q), "next",
                        q->next_offset != QUEUE_NO_OFFSET ? json_integer(q->next_offset) : NULL)
        : q->kind == QUEUE_COMMAND_FIND
            ? json_pack("{s:o}", "records", jobs_json(q))
            : json_pack("{s:o,s:o,s:o}", "group", text(q->group), "topic", text(q->topic), "count",
                        count(q->count));
    if (q->warning != NULL) {
        json_object_set_new(json, "warnings", json_pack("[o]", text(q->warning)));
    }
    return json;
}
