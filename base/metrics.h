/*
 * metrics: counters and gauges, rendered in Prometheus's text format.
 *
 * A module describes its families as static constants and looks each series up once; updating a
 * series is then one atomic operation.
 *
 * Ownership  Series live as long as the registry.
 * Limits     1,000 series a family. Further ones share a series whose labels are all "_other".
 * Threads    Any.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/buffer.h"

enum {
    METRIC_LABELS_MAX = 3
};

enum metric_type {
    METRIC_COUNTER,
    METRIC_GAUGE,
};

struct metric_family {
    const char *name;
    enum metric_type type;
    const char *help;
    const char *labels[METRIC_LABELS_MAX];
};

struct metric {
    _Atomic int64_t value;
};

struct metrics *metrics_new(void);
void metrics_free(struct metrics *m);

/* Finds or makes a series. `values` has one text for each label; NULL for a family without. */
struct metric *metrics_series(struct metrics *m, const struct metric_family *description,
                              const char *const *values);

void metrics_render(struct metrics *m, struct buffer *out);

static inline void metric_add(struct metric *metric, int64_t amount)
{
    atomic_fetch_add_explicit(&metric->value, amount, memory_order_relaxed);
}

static inline void metric_set(struct metric *metric, int64_t value)
{
    atomic_store_explicit(&metric->value, value, memory_order_relaxed);
}
