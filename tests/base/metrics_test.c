#include "base/metrics.h"

#include <pthread.h>
#include <stdio.h>

#include "tests/support/unit.h"

static const struct metric_family open_family = {"open", METRIC_GAUGE, "Open now.", {NULL}};
static const struct metric_family sent_family = {"sent", METRIC_COUNTER, "Sent.", {"to", "by"}};

static struct metric *sent(struct metrics *m, const char *to)
{
    return metrics_series(m, &sent_family, (const char *[]){to, "us"});
}

static void assert_page_has(struct metrics *m, const char *part)
{
    struct buffer page = {0};
    metrics_render(m, &page);
    assert_contains(buffer_string(&page), part);
    buffer_fini(&page);
}

static void series_are_grouped_by_family(void **state)
{
    (void)state;
    struct metrics *m = metrics_new();
    metric_add(sent(m, "a"), 2);
    metric_set(metrics_series(m, &open_family, NULL), -3);
    metric_add(sent(m, "b"), INT64_MAX);
    metric_add(sent(m, "a"), 3);
    assert_page_has(m, "# HELP sent Sent.\n# TYPE sent counter\n"
                       "sent{to=\"a\",by=\"us\"} 5\n"
                       "sent{to=\"b\",by=\"us\"} 9223372036854775807\n"
                       "# HELP open Open now.\n# TYPE open gauge\nopen -3\n");
    metrics_free(m);
}

static void a_users_text_cannot_forge_a_sample(void **state)
{
    (void)state;
    struct metrics *m = metrics_new();
    sent(m, "\"} 1\nx\\\xff");
    assert_page_has(m, "\nsent{to=\"\\\"} 1\\\\x0ax\\\\\\\\xff\",by=\"us\"} 0\n");
    metrics_free(m);
}

static void series_past_the_limit_share_one(void **state)
{
    (void)state;
    struct metrics *m = metrics_new();
    for (int i = 0; i < METRIC_SERIES_MAX + 500; i++) {
        char name[16];
        (void)snprintf(name, sizeof name, "%d", i);
        metric_add(sent(m, name), 1);
    }
    metric_add(sent(m, "1999"), 1);
    assert_page_has(m, "sent{to=\"1999\",by=\"us\"} 2\nsent{to=\"_other\",by=\"_other\"} 500\n");
    assert_page_has(m, "holdfast_limit_hits_total{limit=\"metrics.series\"} 500\n");
    metrics_free(m);
}

static void a_name_keeps_its_letters_and_long_ones_stay_apart(void **state)
{
    (void)state;
    struct metrics *m = metrics_new();
    sent(m, "gr\xc3\xb6\xc3\x9f");
    assert_page_has(m, "{to=\"gr\xc3\xb6\xc3\x9f\",");

    char name[30000] = "";
    memset(name, 'x', METRIC_LABEL_BYTES_MAX);
    sent(m, name);
    assert_page_has(m, name);
    memset(name, 'x', sizeof name - 1);
    struct metric *first = sent(m, name);
    assert_ptr_equal(sent(m, name), first);
    name[sizeof name - 2] = 'y';
    assert_ptr_not_equal(sent(m, name), first);

    struct buffer page = {0};
    metrics_render(m, &page);
    assert_in_range(page.size, 3 * METRIC_LABEL_BYTES_MAX, 4 * METRIC_LABEL_BYTES_MAX);
    buffer_fini(&page);
    metrics_free(m);
}

static void a_series_goes_with_its_last_holder(void **state)
{
    (void)state;
    struct metrics *m = metrics_new();
    struct metric *twice = sent(m, "a");
    metric_add(sent(m, "a"), 7);
    sent(m, "b");
    metrics_release(m, twice);
    assert_page_has(m, "counter\nsent{to=\"a\",by=\"us\"} 7\n");
    metrics_release(m, twice);
    assert_page_has(m, "counter\nsent{to=\"b\"");
    metrics_free(m);
}

static void durations_are_shown_in_seconds_and_buckets_add_up(void **state)
{
    (void)state;
    static const struct metric_family took = {"took", METRIC_HISTOGRAM, "Took.", {"api"}};
    static const struct metric_family idle = {"idle", METRIC_HISTOGRAM, "Idle.", {NULL}};
    static const struct metric_family busy = {"busy", METRIC_TIME_COUNTER, "Busy.", {NULL}};
    struct metrics *m = metrics_new();
    struct histogram *h = metrics_histogram(m, &took, (const char *[]){"a"});
    histogram_observe(h, 100);
    histogram_observe(h, 101);
    histogram_observe(h, 31000000);
    assert_page_has(m, "# TYPE took histogram\ntook_bucket{api=\"a\",le=\"0.0001\"} 1\n"
                       "took_bucket{api=\"a\",le=\"0.00025\"} 2\n");
    assert_page_has(m, "le=\"30\"} 2\ntook_bucket{api=\"a\",le=\"+Inf\"} 3\n"
                       "took_sum{api=\"a\"} 31.000201\ntook_count{api=\"a\"} 3\n");
    metrics_histogram(m, &idle, NULL);
    assert_page_has(m, "idle_bucket{le=\"+Inf\"} 0\nidle_sum 0.000000\nidle_count 0\n");
    metric_add(metrics_series(m, &busy, NULL), 2000050);
    assert_page_has(m, "# TYPE busy counter\nbusy 2.000050\n");
    metrics_free(m);
}

static void *count_to_1000(void *m)
{
    for (int i = 0; i < 1000; i++) {
        metric_add(sent(m, "a"), 1);
    }
    return NULL;
}

static void threads_lose_no_count(void **state)
{
    (void)state;
    struct metrics *m = metrics_new();
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, count_to_1000, m), 0);
    }
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        pthread_join(threads[i], NULL);
    }
    assert_page_has(m, "} 4000\n");
    metrics_free(m);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(series_are_grouped_by_family),
        cmocka_unit_test(a_users_text_cannot_forge_a_sample),
        cmocka_unit_test(series_past_the_limit_share_one),
        cmocka_unit_test(a_name_keeps_its_letters_and_long_ones_stay_apart),
        cmocka_unit_test(a_series_goes_with_its_last_holder),
        cmocka_unit_test(durations_are_shown_in_seconds_and_buckets_add_up),
        cmocka_unit_test(threads_lose_no_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
