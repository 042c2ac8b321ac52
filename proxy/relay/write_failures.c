#include "proxy/relay/write_failures.h"

#include "base/wire/errors.h"
#include "proxy/relay/connection.h"

static struct log_field topic_field(const struct shared *shared, struct topic_ref topic,
                                    struct arena *arena)
{
    for (size_t i = 0; i < shared->filter_count && topic.name.data == NULL; i++) {
        const struct request_filter *filter = &shared->filters[i];
        if (filter->name_topic != NULL) {
            topic.name = slice_of(filter->name_topic(filter->context, topic.id, arena));
        }
    }
    if (topic.name.data != NULL || uuid_is_zero(topic.id)) {
        return log_slice("topic", topic.name);
    }
    return log_text("topic_id", uuid_format(topic.id, arena_array(arena, UUID_TEXT_SIZE, 1)));
}

void write_failures_report(void *shared, const struct write_failure *failure)
{
    struct shared *s = shared;
    const char *error = failure->error_code == ERROR_DISCONNECTED ? "DISCONNECTED"
                                                                  : error_name(failure->error_code);
    struct arena arena = {0};
    struct log_field fields[] = {
        log_text("error", error),
        log_number("code", failure->error_code),
        log_slice("cause", failure->cause),
        topic_field(s, failure->topic, &arena),
        failure->partition >= 0 ? log_number("partition", failure->partition)
                                : log_text("partition", NULL),
        log_text("client", failure->producer->host),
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
    arena_fini(&arena);
}

void write_failures_report_refusal(struct connection *c, const struct produce_partition *partition,
                                   int16_t error_code, struct slice cause)
{
    const struct producer_identity client = {.host = c->peer.address,
                                             .principal = c->peer.principal};
    write_failures_report(c->thread->shared,
                          &(struct write_failure){&client, partition->topic, partition->index,
                                                  error_code, cause, partition->record_count});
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
