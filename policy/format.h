/* format: values and findings as an operator would say them. Results live in the arena. */
#pragma once

#include "base/format.h"
#include "policy/config.h"
#include "policy/verdict.h"

/* "7 d", "90 min", "1500 ms". */
const char *format_duration(struct arena *arena, int64_t ms);

/* As Kafka takes it: "604800000". */
const char *format_value(struct arena *arena, enum setting s, int64_t value);

/* With its meaning, where that helps: "604800000 (7 d)", "-1 (unlimited)". */
const char *format_setting(struct arena *arena, enum setting s, int64_t value);

const char *format_number(struct arena *arena, int64_t number);

/* "topic orders", "the cluster". */
const char *format_resource(struct arena *arena, struct resource resource);
