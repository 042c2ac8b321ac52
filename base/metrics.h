/*
 * metrics: counters, gauges and histograms, rendered in Prometheus's text format.
 *
 * A module describes its families as static constants and looks each series up once; updating a
 * series then takes no lock. Look a counter up at the start, even if it may never count: a series
 * that appears with its first event hides that one from increase(). Every family has a row in
 * docs/monitoring.md.
 *
 * Ownership  A series lives as long as the registry, or until each look-up has been released.
 * Limits     2,000 series a family, unless the look-up says otherwise. Further ones share a series
 *            whose labels are all "_other".
 *            A label's value is cut at 255 bytes, and then ends in a digest of the whole.
 * Threads    Any.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/buffer.h"

enum {
    METRIC_LABELS_MAX = 3,
    METRIC_LABEL_BYTES_MAX = 255,
    METRIC_SERIES_MAX = 2000,
};

enum metric_type {
    METRIC_COUNTER,
    METRIC_GAUGE,
    METRIC_TIME_COUNTER, /* counts microseconds, and is shown in seconds */
    METRIC_HISTOGRAM,    /* of durations, in buckets from 100 microseconds to 30 s */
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

/* The same for a family that may have `series_max`. */
struct metric *metrics_series_within(struct metrics *m, const struct metric_family *description,
                                     const char *const *values, size_t series_max);

/* For a series of something that is gone. It leaves the page once nobody else holds it. */
void metrics_release(struct metrics *m, struct metric *metric);

/* The series of holdfast_limit_hits_total for one cap, which counts each time that the cap
 * refuses, cuts or delays something. `limit` is its setting's key, or a like name if it is fixed.
 */
struct metric *metrics_limit(struct metrics *m, const char *limit);

/* Like metrics_series, for a METRIC_HISTOGRAM. Each costs 20 lines on the page. */
struct histogram *metrics_histogram(struct metrics *m, const struct metric_family *description,
                                    const char *const *values);

/* Two atomic additions. */
void histogram_observe(struct histogram *histogram, uint64_t duration_us);

/* Over the family's series whose rendered labels contain `label`, such as "" or topic="orders". */
int64_t metrics_sum(struct metrics *m, const char *name, const char *label);

void metrics_render(struct metrics *m, struct buffer *out);

static inline void metric_add(struct metric *metric, int64_t amount)
{
    atomic_fetch_add_explicit(&metric->value, amount, memory_order_relaxed);
}

static inline void metric_set(struct metric *metric, int64_t value)
{
    atomic_store_explicit(&metric->value, value, memory_order_relaxed);
}
