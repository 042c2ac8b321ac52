/* gate_check_internal: the parts of a verdict that a cluster's check and a standby's share. */
#pragma once

#include "policy/effective_rule.h"
#include "policy/gate_check.h"

struct check {
    struct gate_verdict verdict;
    struct arena *arena;
};

/* `format` makes the problem's text. */
PRINTF_LIKE(5)
void check_add(struct check *c, enum grade grade, const char *code, const char *next,
               const char *format, ...);

/* Of the partitions whose offsets are known. */
int64_t check_known_records(const struct topic_facts *t);

void check_shape(struct check *c, const struct policy_settings *policy,
                 const struct topic_facts *recorded, const struct topic_facts *live);
void check_retention(struct check *c, const struct effective_rule *effective,
                     const struct topic_facts *live);
void check_health(struct check *c, const struct effective_rule *effective,
                  const struct topic_facts *live);
