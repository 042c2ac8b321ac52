#include "proxy/relay/write_failures.h"

#include "base/wire/errors.h"
#include "proxy/relay/connection.h"

static char *name_topic(void *shared, struct uuid id)
{
    const struct shared *s = shared;
    struct arena arena = {0};
    const char *name = NULL;
    for (size_t i = 0; i < s->filter_count && name == NULL; i++) {
        const struct request_filter *filter = &s->filters[i];
        name = filter->name_topic != NULL ? filter->name_topic(filter->context, id, &arena) : NULL;
    }
    char *copy = name != NULL ? mem_string(name) : NULL;
    arena_fini(&arena);
    return copy;
}

static void report(void *shared, const struct write_failure *failure)
{
    struct shared *s = shared;
    const char *error = failure->error_code == ERROR_DISCONNECTED ? "DISCONNECTED"
                                                                  : error_name(failure->error_code);
    char id[UUID_TEXT_SIZE];
    bool has_only_id = failure->topic.name.data == NULL && !uuid_is_zero(failure->topic.id);
    struct log_field fields[] = {
        log_text("error", error),
        log_number("code", failure->error_code),
        log_slice("cause", failure->cause),
        has_only_id ? log_text("topic_id", uuid_format(failure->topic.id, id))
                    : log_slice("topic", failure->topic.name),
        failure->partition >= 0 ? log_number("partition", failure->partition)
                                : log_text("partition", NULL),
        log_text("client", failure->producer->host),
        log_slice("client_id", failure->producer->client_id),
        log_text("principal", failure->producer->principal),
        failure->given_up_records > 0 ? log_number("records", (int64_t)failure->given_up_records)
                                      : log_text("records", NULL),
        {0},
    };
    if (failure->given_up_records == 0) {
        log_write(s->env->log, LEVEL_WARN, "keeping acks=0 writes to try them again", fields);
    } else {
        relay_metrics_acks0_failures(&s->metrics, error, failure->given_up_records);
        log_write(s->env->log, LEVEL_WARN, "a write failed, and its acks=0 producer cannot be told",
                  fields);
        if (slice_ends_with(failure->cause, slice_of(GATE_HELD_MESSAGE))) {
            s->gate_hook.on_lost(s->gate_hook.context, failure->given_up_records);
        }
    }
}

struct accumulator_hooks write_failures_hooks(struct shared *shared)
{
    return (struct accumulator_hooks){shared, report, name_topic};
}

void write_failures_report_refusal(struct connection *c, const struct produce_partition *partition,
                                   int16_t error_code, struct slice cause)
{
    const struct producer_identity client = {.host = c->peer.address,
                                             .principal = c->peer.principal};
    struct topic_ref topic = partition->topic;
    char *name = topic.name.data == NULL ? name_topic(c->thread->shared, topic.id) : NULL;
    topic.name = name != NULL ? slice_of(name) : topic.name;
    report(c->thread->shared, &(struct write_failure){&client, topic, partition->index, error_code,
                                                      cause, partition->record_count});
    free(name);
    if (produce_error_is_stale_metadata(error_code)) {
        connection_drain(c);
    }
}

static void report_outcome(void *connection, const struct produce_outcome *outcome)
{
    if (outcome->error_code != ERROR_NONE) {
        const struct produce_partition partition = {
            {outcome->topic, outcome->topic_id}, outcome->partition, .record_count = 1};
        write_failures_report_refusal(connection, &partition, outcome->error_code,
                                      outcome->error_message);
    }
}

void write_failures_report_response(struct connection *c, int16_t version, struct slice body)
{
    struct reader r = api_reader(API_PRODUCE, version, body);
    if (!produce_response_scan(&r, version, report_outcome, c)) {
        connection_drain(c);
    }
}

void write_failures_report_lost(struct connection *c, size_t requests)
{
    if (requests > 0) {
        const struct produce_partition unknown = {.index = -1, .record_count = (uint32_t)requests};
        write_failures_report_refusal(
            c, &unknown, ERROR_DISCONNECTED,
            slice_of("the connection ended before the broker confirmed them"));
    }
}
