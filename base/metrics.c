#include "base/metrics.h"

#include <inttypes.h>
#include <pthread.h>

#include "base/arena.h"
#include "base/hash.h"

enum {
    SERIES_MAX = 1000
};

struct series {
    struct metric metric;
    const char *labels; /* as rendered, such as {topic="orders"} */
    UT_hash_handle hh;
};

struct family {
    struct metric_family description;
    struct series *series;
    UT_hash_handle hh;
};

struct metrics {
    pthread_mutex_t lock;
    struct arena arena;
    struct family *families;
};

struct metrics *metrics_new(void)
{
    struct metrics *m = mem_alloc(sizeof *m);
    pthread_mutex_init(&m->lock, NULL);
    return m;
}

void metrics_free(struct metrics *m)
{
    for (struct family *family = m->families; family != NULL; family = family->hh.next) {
        HASH_CLEAR(hh, family->series);
    }
    HASH_CLEAR(hh, m->families);
    arena_fini(&m->arena);
    pthread_mutex_destroy(&m->lock);
    free(m);
}

/* One value that is not UTF-8 would make Prometheus drop the whole page, so bytes outside
 * printable ASCII are spelt out. */
static void append_label_value(struct buffer *out, const char *value)
{
    for (const uint8_t *byte = (const uint8_t *)value; *byte != '\0'; byte++) {
        if (*byte == '"' || *byte == '\\') {
            buffer_format(out, "\\%c", *byte);
        } else if (*byte < ' ' || *byte > '~') {
            buffer_format(out, "\\\\x%02x", *byte);
        } else {
            buffer_append_byte(out, *byte);
        }
    }
}

static struct series *find_series(struct metrics *m, struct family *family,
                                  const char *const *values, bool may_add)
{
    const char *const *names = family->description.labels;
    struct buffer labels = {0};
    for (size_t i = 0; i < METRIC_LABELS_MAX && names[i] != NULL; i++) {
        CHECK(values != NULL);
        buffer_format(&labels, "%c%s=\"", i == 0 ? '{' : ',', names[i]);
        append_label_value(&labels, values[i]);
        buffer_append_byte(&labels, '"');
    }
    if (labels.size > 0) {
        buffer_append_byte(&labels, '}');
    }

    const char *key = buffer_string(&labels);
    struct series *series = NULL;
    HASH_FIND_STR(family->series, key, series);
    if (series == NULL && may_add) {
        series = arena_array(&m->arena, 1, sizeof *series);
        series->labels = arena_string(&m->arena, buffer_slice(&labels));
        HASH_ADD_KEYPTR(hh, family->series, series->labels, labels.size, series);
    }
    buffer_fini(&labels);
    return series;
}

struct metric *metrics_series(struct metrics *m, const struct metric_family *description,
                              const char *const *values)
{
    static const char *const overflow[METRIC_LABELS_MAX] = {"_other", "_other", "_other"};

    pthread_mutex_lock(&m->lock);
    struct family *family = NULL;
    HASH_FIND_STR(m->families, description->name, family);
    if (family == NULL) {
        family = arena_array(&m->arena, 1, sizeof *family);
        family->description = *description;
        HASH_ADD_KEYPTR(hh, m->families, description->name, strlen(description->name), family);
    }
    struct series *series = find_series(m, family, values, HASH_COUNT(family->series) < SERIES_MAX);
    if (series == NULL) {
        series = find_series(m, family, overflow, true);
    }
    pthread_mutex_unlock(&m->lock);
    return &series->metric;
}

void metrics_render(struct metrics *m, struct buffer *out)
{
    pthread_mutex_lock(&m->lock);
    for (struct family *family = m->families; family != NULL; family = family->hh.next) {
        const struct metric_family *d = &family->description;
        buffer_format(out, "# HELP %s %s\n# TYPE %s %s\n", d->name, d->help, d->name,
                      d->type == METRIC_COUNTER ? "counter" : "gauge");
        for (struct series *series = family->series; series != NULL; series = series->hh.next) {
            buffer_format(out, "%s%s %" PRId64 "\n", d->name, series->labels,
                          atomic_load(&series->metric.value));
        }
    }
    pthread_mutex_unlock(&m->lock);
}
