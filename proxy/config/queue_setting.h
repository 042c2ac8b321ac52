/*
 * queue_setting: one of a queue's settings by its name, as `holdfast queue set` takes them.
 *
 * They are those of `queue_defaults`. A setting's index is its bit in struct queue_rule_sources.
 */
#pragma once

#include "base/settings.h"

/* NULL past the last. */
const char *queue_setting_name(size_t index);

MUST_USE bool queue_setting_parse(struct queue_rule *rule, const char *name, const char *text,
                                  struct arena *arena, struct failure *failure);

/* As it could be given. Empty if it is not set. */
const char *queue_setting_format(const struct queue_rule *rule, size_t index, struct arena *arena);

/* Whether the settings fit together. If not, `name` gets the one that the failure is about. */
MUST_USE bool queue_rule_check(const struct queue_rule *rule, const char **name,
                               struct failure *failure);
