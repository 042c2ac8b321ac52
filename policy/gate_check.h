/*
 * gate_check: whether a cluster is fit to let applications back in, as one verdict for the cluster
 * and for each topic, group and queue.
 *
 * Invariants  What could not be looked up is a problem, never a pass.
 * Ownership   Results live in the arena, and borrow their names.
 */
#pragma once

#include "base/arena.h"
#include "base/policy_settings.h"
#include "policy/facts.h"

enum subject_kind {
    SUBJECT_CLUSTER,
    SUBJECT_TOPIC,
    SUBJECT_GROUP,
    SUBJECT_QUEUE,
};

/* In rising order of concern. */
enum grade {
    GRADE_PASS,
    GRADE_UNCHECKED,
    GRADE_UNREADY, /* may heal by itself, as brokers come back */
    GRADE_WRONG,
    GRADE_LOST,
};

struct problem {
    const char *code; /* one word, which stays the same while the figures in `text` move */
    const char *text;
    const char *next; /* what to do about it */
};

struct gate_verdict {
    enum subject_kind kind;
    const char *name;
    enum grade grade;
    int64_t lost_records; /* at least; offsets are counted */
    struct problem *problems;
    size_t problem_count;

    /* Of a standby. */
    const char *note; /* what is so, and is no problem; or NULL */
    int64_t repeated_records;
    int64_t newest_ms; /* the time of the copy's last record, if it could not be compared; or 0 */
};

struct group_position {
    const char *topic;
    int32_t partition;
    int64_t offset; /* of the next record to read */

    /* Of a queue. */
    int64_t start_offset; /* of the first record that it has not finished */
    int64_t finished;     /* offsets between the two that it has */
};

struct group_facts {
    const char *name;
    bool is_queue;
    bool is_share;       /* a share group that the brokers serve */
    const char *trouble; /* why its positions are not known; or NULL */
    struct group_position *positions;
    size_t position_count;

    /* Of a queue that has positions: the log that they are in. */
    const char *cluster_id;
    struct uuid topic_id;
};

const char *subject_kind_name(enum subject_kind kind);
const char *grade_name(enum grade grade);

struct gate_verdict gate_unchecked(enum subject_kind kind, const char *name, const char *cause,
                                   struct arena *arena);

/* `recorded_id` is empty when there is none. */
struct gate_verdict gate_check_cluster(const char *recorded_id, const char *live_id,
                                       struct arena *arena);

/* Where topics have no ids, what the log's own records say of whether it is the recorded one. */
enum log_evidence {
    EVIDENCE_ENOUGH, /* it is; or there are ids to go by */
    EVIDENCE_OTHER_LOG,
    EVIDENCE_NONE,
};

/* `recorded` is NULL for a topic that the ledger lacks, or `live` for one that is missing. */
struct gate_verdict gate_check_topic(const struct policy_settings *policy,
                                     const struct topic_facts *recorded,
                                     const struct topic_facts *live, enum log_evidence evidence,
                                     struct arena *arena);

struct gate_verdict gate_check_group(const struct group_facts *group, const struct view *live,
                                     struct arena *arena);

/* Worst first. */
void gate_sort_verdicts(struct gate_verdict *verdicts, size_t count);

/* The guarded settings, as setting_bit, that a new topic must be given to be no weaker than its
 * record: its own, and those that it inherited and this cluster would give it less of. */
uint64_t gate_settings_to_restore(const struct topic_facts *recorded,
                                  const struct cluster_facts *cluster);
