/*
 * failover: what a connection does once holdfast has moved to another cluster.
 *
 * A topic has another id there. Java and librdkafka take that for a new log and forget its leader
 * epochs, which is what they must do. franz-go stops using the topic for good, so it is shown the
 * old id. That is done next to the client: the filters see only the brokers' ids.
 */
#include <fnmatch.h>

#include "proxy/relay/connection.h"

enum {
    STAND_IN_MS = 3000
};

bool failover_drop_broker(struct connection *c)
{
    if (!c->client_has_sent ||
        c->failover_serial ==
            atomic_load_explicit(&c->thread->shared->failover_serial, memory_order_acquire)) {
        return false;
    }
    if (!c->broker.ended) {
        connection_lose_broker(c, CLOSE_BROKER_CLOSED,
                               "holdfast has failed over to another cluster");
    }
    return true;
}

/* A stand-in is good for Metadata. After that, its client may take it for a broker of this cluster
 * that has the same id or port. */
void failover_tick(struct connection *c)
{
    if (!failover_drop_broker(c) && c->has_stand_in && c->broker_has_sent &&
        (c->stand_in_ms += TICK_MS) >= STAND_IN_MS) {
        c->has_stand_in = false;
        connection_drain(c);
        connection_wake(c);
    }
}

void failover_see_software(struct connection *c)
{
    const struct settings *s = c->thread->setup.settings;
    for (size_t i = 0; s->failover.to_client.count > 0 && i < s->gate.keep_topic_ids.count; i++) {
        c->keeps_topic_ids |= fnmatch(s->gate.keep_topic_ids.globs[i], c->peer.software, 0) == 0;
    }
}

void failover_replace_ids(const struct connection *c, enum api_key key, int16_t version,
                          enum message_direction direction, uint8_t *body, size_t size)
{
    const struct failover_settings *failover = &c->thread->setup.settings->failover;
    if (c->keeps_topic_ids) {
        topic_aliases_replace(direction == MESSAGE_REQUEST ? failover->to_broker
                                                           : failover->to_client,
                              key, version, direction, body, size);
    }
}
