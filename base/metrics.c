#include "base/metrics.h"

#include <inttypes.h>
#include <pthread.h>

#include "base/hash.h"
#include "base/utf8.h"

enum {
    US_PER_SECOND = 1000 * 1000,
    DIGEST_BYTES = sizeof "...0123456789abcdef" - 1,
};

static const struct {
    uint64_t us;
    const char *seconds;
} bounds[] = {
    {100, "0.0001"},  {250, "0.00025"}, {500, "0.0005"},      {1000, "0.001"},  {2500, "0.0025"},
    {5000, "0.005"},  {10000, "0.01"},  {25000, "0.025"},     {50000, "0.05"},  {100000, "0.1"},
    {250000, "0.25"}, {500000, "0.5"},  {1000000, "1"},       {2500000, "2.5"}, {5000000, "5"},
    {10000000, "10"}, {30000000, "30"}, {UINT64_MAX, "+Inf"},
};

static const struct metric_family limit_family = {
    "holdfast_limit_hits_total",
    METRIC_COUNTER,
    "Times that a cap refused, cut or delayed something.",
    {"limit"}};

struct histogram {
    _Atomic uint64_t sum_us;
    _Atomic uint64_t counts[COUNT_OF(bounds)]; /* each of its own bucket, not of those below */
};

struct series {
    struct metric metric;
    struct histogram *histogram; /* NULL unless the family is one */
    struct family *family;
    char *labels; /* as rendered, such as topic="orders" */
    uint64_t holders;
    UT_hash_handle hh;
};

struct family {
    struct metric_family description;
    struct series *series;
    UT_hash_handle hh;
};

struct metrics {
    pthread_mutex_t lock;
    struct family *families;
};

struct metrics *metrics_new(void)
{
    struct metrics *m = mem_alloc(sizeof *m);
    pthread_mutex_init(&m->lock, NULL);
    return m;
}

static void series_free(struct series *series)
{
    HASH_REMOVE(series->family->series, series);
    free(series->histogram);
    free(series->labels);
    free(series);
}

void metrics_free(struct metrics *m)
{
    struct family *family, *next_family;
    HASH_ITER (hh, m->families, family, next_family) {
        struct series *series, *next;
        HASH_ITER (hh, family->series, series, next) {
            series_free(series);
        }
        HASH_REMOVE(m->families, family);
        free(family);
    }
    pthread_mutex_destroy(&m->lock);
    free(m);
}

/* One value that is not UTF-8 would make Prometheus drop the whole page, so such bytes are spelt
 * out, and control characters with them. The digest keeps long names apart, under a fixed key so
 * that every instance gives a name the same label. */
static void append_label_value(struct buffer *out, struct slice value)
{
    static const uint8_t digest_key[16] = {0};
    bool is_long = value.size > METRIC_LABEL_BYTES_MAX;
    size_t end = is_long ? METRIC_LABEL_BYTES_MAX - DIGEST_BYTES : value.size;
    for (size_t at = 0; at < end;) {
        uint32_t character = 0;
        size_t size = utf8_decode((struct slice){value.data + at, end - at}, &character);
        if (size == 0 || utf8_is_control(character)) {
            buffer_format(out, "\\\\x%02x", value.data[at++]);
            continue;
        }
        if (character == '"' || character == '\\') {
            buffer_append_byte(out, '\\');
        }
        buffer_append(out, (struct slice){value.data + at, size});
        at += size;
    }
    if (is_long) {
        buffer_format(out, "...%016" PRIx64, hash_keyed(digest_key, value.data, value.size));
    }
}

static struct family *find_family(struct metrics *m, const struct metric_family *description)
{
    struct family *family = NULL;
    HASH_FIND_STR(m->families, description->name, family);
    if (family == NULL) {
        family = mem_alloc(sizeof *family);
        family->description = *description;
        HASH_ADD_KEYPTR(hh, m->families, description->name, strlen(description->name), family);
    }
    CHECK(family->description.type == description->type);
    return family;
}

static struct series *find_series(struct family *family, const char *const *values, bool may_add)
{
    const char *const *names = family->description.labels;
    struct buffer labels = {0};
    for (size_t i = 0; i < METRIC_LABELS_MAX && names[i] != NULL; i++) {
        CHECK(values != NULL);
        buffer_format(&labels, "%s%s=\"", i == 0 ? "" : ",", names[i]);
        append_label_value(&labels, slice_of(values[i]));
        buffer_append_byte(&labels, '"');
    }

    const char *key = buffer_string(&labels);
    struct series *series = NULL;
    HASH_FIND_STR(family->series, key, series);
    if (series == NULL && may_add) {
        series = mem_alloc(sizeof *series);
        series->family = family;
        series->labels = mem_string(key);
        if (family->description.type == METRIC_HISTOGRAM) {
            series->histogram = mem_alloc(sizeof *series->histogram);
        }
        HASH_ADD_KEYPTR(hh, family->series, series->labels, labels.size, series);
    }
    buffer_fini(&labels);
    return series;
}

static struct series *hold_series(struct metrics *m, const struct metric_family *description,
                                  const char *const *values, size_t series_max)
{
    static const char *const other[METRIC_LABELS_MAX] = {"_other", "_other", "_other"};
    static const char *const own_limit = "metrics.series";

    pthread_mutex_lock(&m->lock);
    struct family *family = find_family(m, description);
    struct series *series = find_series(family, values, HASH_COUNT(family->series) < series_max);
    if (series == NULL) {
        series = find_series(family, other, true);
        metric_add(&find_series(find_family(m, &limit_family), &own_limit, true)->metric, 1);
    }
    series->holders++;
    pthread_mutex_unlock(&m->lock);
    return series;
}

struct metric *metrics_series(struct metrics *m, const struct metric_family *description,
                              const char *const *values)
{
    return metrics_series_within(m, description, values, METRIC_SERIES_MAX);
}

struct metric *metrics_series_within(struct metrics *m, const struct metric_family *description,
                                     const char *const *values, size_t series_max)
{
    CHECK(description->type != METRIC_HISTOGRAM);
    return &hold_series(m, description, values, series_max)->metric;
}

void metrics_release(struct metrics *m, struct metric *metric)
{
    struct series *series = CONTAINER_OF(metric, struct series, metric);
    pthread_mutex_lock(&m->lock);
    if (--series->holders == 0) {
        series_free(series);
    }
    pthread_mutex_unlock(&m->lock);
}

struct metric *metrics_limit(struct metrics *m, const char *limit)
{
    return metrics_series(m, &limit_family, &limit);
}

struct histogram *metrics_histogram(struct metrics *m, const struct metric_family *description,
                                    const char *const *values)
{
    CHECK(description->type == METRIC_HISTOGRAM);
    return hold_series(m, description, values, METRIC_SERIES_MAX)->histogram;
}

void histogram_observe(struct histogram *histogram, uint64_t duration_us)
{
    size_t bucket = 0;
    while (duration_us > bounds[bucket].us) {
        bucket++;
    }
    atomic_fetch_add_explicit(&histogram->counts[bucket], 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&histogram->sum_us, duration_us, memory_order_relaxed);
}

int64_t metrics_sum(struct metrics *m, const char *name, const char *label)
{
    int64_t sum = 0;
    pthread_mutex_lock(&m->lock);
    struct family *family = NULL;
    HASH_FIND_STR(m->families, name, family);
    for (struct series *s = family != NULL ? family->series : NULL; s != NULL; s = s->hh.next) {
        sum += strstr(s->labels, label) != NULL ? atomic_load(&s->metric.value) : 0;
    }
    pthread_mutex_unlock(&m->lock);
    return sum;
}

static void begin_sample(struct buffer *out, const struct series *series, const char *suffix)
{
    bool has_labels = series->labels[0] != '\0';
    buffer_format(out, "%s%s%s%s%s ", series->family->description.name, suffix,
                  has_labels ? "{" : "", series->labels, has_labels ? "}" : "");
}

static void append_seconds(struct buffer *out, uint64_t us)
{
    buffer_format(out, "%" PRIu64 ".%06" PRIu64 "\n", us / US_PER_SECOND, us % US_PER_SECOND);
}

/* The count is the buckets' sum as read, so the two agree while other threads observe. */
static void render_histogram(struct buffer *out, const struct series *series)
{
    uint64_t count = 0;
    for (size_t i = 0; i < COUNT_OF(bounds); i++) {
        count += atomic_load(&series->histogram->counts[i]);
        buffer_format(out, "%s_bucket{%s%sle=\"%s\"} %" PRIu64 "\n",
                      series->family->description.name, series->labels,
                      series->labels[0] != '\0' ? "," : "", bounds[i].seconds, count);
    }
    begin_sample(out, series, "_sum");
    append_seconds(out, atomic_load(&series->histogram->sum_us));
    begin_sample(out, series, "_count");
    buffer_format(out, "%" PRIu64 "\n", count);
}

static void render_series(struct buffer *out, const struct series *series)
{
    if (series->histogram != NULL) {
        render_histogram(out, series);
        return;
    }
    int64_t value = atomic_load(&series->metric.value);
    begin_sample(out, series, "");
    if (series->family->description.type == METRIC_TIME_COUNTER) {
        append_seconds(out, (uint64_t)value);
    } else {
        buffer_format(out, "%" PRId64 "\n", value);
    }
}

void metrics_render(struct metrics *m, struct buffer *out)
{
    static const char *const type_names[] = {
        [METRIC_COUNTER] = "counter",
        [METRIC_GAUGE] = "gauge",
        [METRIC_TIME_COUNTER] = "counter",
        [METRIC_HISTOGRAM] = "histogram",
    };
    pthread_mutex_lock(&m->lock);
    for (struct family *family = m->families; family != NULL; family = family->hh.next) {
        const struct metric_family *d = &family->description;
        buffer_format(out, "# HELP %s %s\n# TYPE %s %s\n", d->name, d->help, d->name,
                      type_names[d->type]);
        for (struct series *series = family->series; series != NULL; series = series->hh.next) {
            render_series(out, series);
        }
    }
    pthread_mutex_unlock(&m->lock);
}
