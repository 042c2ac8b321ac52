#include "proxy/queues/common/client_library.h"

#include "base/mem.h"

static const struct client_library sequential = {
    .commits_after_jobs = true,
    .heartbeats_during_jobs = true,
    .has_all_codecs = true,
};

static const struct client_library kafka_python = {
    .commits_after_jobs = true,
    .heartbeats_during_jobs = true,
};

static const struct client_library librdkafka = {
    .heartbeats_during_jobs = true,
    .drops_revoked_records = true,
    .outlives_join_error = true,
    .has_all_codecs = true,
    .is_shown_few_lanes = true,
    .asks_brokers_in_turn = true,
};

static const struct {
    const char *prefix;
    const struct client_library *library;
} by_software[] = {
    {"apache-kafka-java", &sequential},
    {"kafka-python", &kafka_python},
    {"kgo", &sequential}, /* franz-go */
    {"sarama", &sequential},
    {"librdkafka", &librdkafka},
    {"confluent-kafka-", &librdkafka},
};

struct client_library client_library_of(struct slice software, struct slice assignor)
{
    for (size_t i = 0; i < COUNT_OF(by_software); i++) {
        if (slice_starts_with(software, slice_of(by_software[i].prefix))) {
            return *by_software[i].library;
        }
    }
    /* kafkajs sends no name, but no other library calls its assignor so. */
    bool is_kafkajs = software.size == 0 && slice_is(assignor, "RoundRobinAssigner");
    return (struct client_library){.commits_after_jobs = is_kafkajs,
                                   .stops_on_fetch_error = is_kafkajs};
}
