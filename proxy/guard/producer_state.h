/*
 * producer_state: what the guard remembers of one connection that writes, so that most requests
 * cost a comparison and two counts.
 *
 * Ownership  The connection's state. It holds the settings that its plans were made from.
 * Limits     It remembers 1,024 topics, and starts afresh when it has more.
 */
#pragma once

#include "base/hash.h"
#include "base/wire/metadata.h"
#include "policy/effective_rule.h"
#include "proxy/guard/guard_internal.h"

/* What becomes of a write with acks 0 or 1. */
enum treatment {
    TREAT_KEEP,
    TREAT_FORCE,
    TREAT_REJECT,
    TREAT_WOULD_FORCE,
    TREAT_WOULD_REJECT,
    TREAT_BY_TOPIC,
};

/* An idempotent producer's batch that was refused, and that later ones must not overtake. */
struct refused_batch {
    int64_t producer_id;
    int16_t producer_epoch;
    int32_t base_sequence;
    uint64_t until_ms;
};

struct known_topic {
    const char *name;
    struct uuid id;
    struct effective_rule effective;
    uint64_t healthy_until_ms;     /* until then, no partition is taken to be below its floor */
    struct refused_batch *refused; /* by partition */
    size_t refused_count;
    UT_hash_handle by_name;
    UT_hash_handle by_id;
};

struct producer_state {
    const struct settings *settings;
    enum treatment treatment;
    bool has_floors;     /* some topic's writes may be refused below a floor */
    bool has_rejections; /* or for their acks, if only in observe mode */
    struct actor actor;  /* its texts are in `names` */
    struct metric *counters[PRODUCE_COUNTER_KINDS];
    struct known_topic *by_name;
    struct known_topic *by_id;
    char names[];
};

/* Finds or makes the connection's state, and brings it up to date with the settings. */
struct producer_state *producer_state_of(const struct produce_query *query);
void producer_state_free(struct producer_state *p);

enum treatment producer_state_treatment(const struct effective_rule *effective);

/* Counts one request, in the metrics and for the audit log. */
void producer_state_count(struct producer_state *p, const struct guard *g,
                          enum produce_counter_kind kind);

/* NULL for an id that was not learnt. Entries stay valid until producer_state_trim. */
struct known_topic *producer_state_find(struct producer_state *p, struct topic_ref ref);
struct known_topic *producer_state_learn(struct producer_state *p, struct slice name,
                                         struct uuid id);
void producer_state_trim(struct producer_state *p);

/* Remembers that these records were refused retriably. */
void producer_state_note_refusal(struct known_topic *t, int32_t partition, struct slice records,
                                 uint64_t now_ms);

/* Whether these records were sent after refused ones that have not yet come again. A broker that
 * has no state for the producer would accept them, out of order. */
bool producer_state_overtakes(struct known_topic *t, int32_t partition, struct slice records,
                              uint64_t now_ms);
