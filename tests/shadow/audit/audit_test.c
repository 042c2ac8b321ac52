#include "shadow/audit/audit.h"

#include "base/json.h"
#include "shadow/audit/produce_counters.h"
#include "tests/support/unit.h"

enum {
    SECOND = 1000,
    MINUTE = 60 * SECOND,
};

struct bench {
    struct metrics *metrics;
    struct audit *audit;
};

static int setup(void **state)
{
    struct bench *b = mem_alloc(sizeof *b);
    b->metrics = metrics_new();
    b->audit = audit_new("here", b->metrics);
    *state = b;
    return 0;
}

static int teardown(void **state)
{
    struct bench *b = *state;
    audit_free(b->audit);
    metrics_free(b->metrics);
    free(b);
    return 0;
}

static void add(struct audit *a, enum audit_ring ring, int64_t value, int64_t unix_ms)
{
    json_t *line = audit_line("refused");
    field_set_number(line, "new", value);
    audit_add(a, (struct audit_note){line, .ring = ring}, unix_ms);
}

struct totals {
    size_t lines;
    int64_t count;
};

static struct totals unsaved(struct audit *a)
{
    int64_t seq = 0;
    json_t *lines = audit_unsaved(a, &seq, &seq);
    struct totals totals = {json_array_size(lines), 0};
    for (size_t i = 0; i < totals.lines; i++) {
        totals.count += field_number(json_array_get(lines, i), "count");
    }
    json_decref(lines);
    return totals;
}

static struct audit_head save(struct audit *a, bool is_durable)
{
    struct store_txn batch = {0};
    struct audit_head head = audit_collect(a, &batch);
    audit_saved(a, is_durable);
    store_txn_fini(&batch);
    return head;
}

static void a_flood_is_one_line_an_hour_and_a_later_retry_is_a_new_one(void **state)
{
    struct bench *b = *state;
    int64_t now_ms = 0;
    for (; now_ms < 150 * MINUTE; now_ms += SECOND) {
        add(b->audit, RING_CHANGES, 1, now_ms);
    }
    assert_int_equal(unsaved(b->audit).lines, 3);
    assert_int_equal(unsaved(b->audit).count, 150 * 60);
    add(b->audit, RING_CHANGES, 1, now_ms + MINUTE);
    assert_int_equal(unsaved(b->audit).lines, 4);
}

static void a_repeat_rewrites_its_line_and_is_in_no_hurry(void **state)
{
    struct bench *b = *state;
    add(b->audit, RING_CHANGES, 1, 0);
    assert_true(audit_is_unsaved(b->audit, false));
    save(b->audit, true);
    add(b->audit, RING_CHANGES, 1, SECOND);
    assert_false(audit_is_unsaved(b->audit, false));
    audit_expire(b->audit, 9 * MINUTE);
    assert_int_equal(unsaved(b->audit).count, 2);
    assert_int_equal(save(b->audit, true).ends[RING_CHANGES], 1);
    assert_false(audit_is_unsaved(b->audit, true));
}

static void a_flood_of_different_lines_is_bounded_and_spares_the_other_rings(void **state)
{
    struct bench *b = *state;
    for (int64_t i = 0; i < AUDIT_OPEN_MAX + 500; i++) {
        add(b->audit, RING_CHANGES, i, i * MINUTE); /* for days, with the store down */
    }
    assert_int_equal(unsaved(b->audit).lines, AUDIT_OPEN_MAX + 1);
    assert_int_equal(unsaved(b->audit).count, AUDIT_OPEN_MAX + 500);
    add(b->audit, RING_PERMITS, -1, 0);
    add(b->audit, RING_PERMITS, -2, 0);
    assert_int_equal(save(b->audit, true).ends[RING_PERMITS], 2);
}

static void a_full_ring_drops_its_own_oldest_line(void **state)
{
    struct bench *b = *state;
    uint8_t key[AUDIT_KEY_SIZE];
    struct store_txn batch = {0};
    audit_load(b->audit, (struct audit_head){.ends = {7, AUDIT_RING_LINES - 1}});
    add(b->audit, RING_CHANGES, 1, 0);
    add(b->audit, RING_CHANGES, 2, 0);
    audit_collect(b->audit, &batch);
    assert_int_equal(batch.count, 3);
    assert_slices_equal(batch.changes[1].key, audit_key(RING_CHANGES, 1, key));
    assert_null(batch.changes[1].value.data);
    assert_true(slice_compare(batch.changes[2].key, batch.changes[0].key) < 0);
    store_txn_fini(&batch);
}

static void a_failed_save_keeps_its_lines_but_not_the_provisional_ones(void **state)
{
    struct bench *b = *state;
    add(b->audit, RING_PERMITS, 1, 0);
    audit_add(
        b->audit,
        (struct audit_note){audit_line("approval-spent"), RING_PERMITS, .is_provisional = true}, 0);
    assert_int_equal(save(b->audit, false).ends[RING_PERMITS], 2);
    assert_int_equal(unsaved(b->audit).lines, 1);
    assert_int_equal(save(b->audit, true).ends[RING_PERMITS], 1);
}

static void the_journal_adds_only_what_the_store_lacks(void **state)
{
    struct bench *b = *state;
    for (int64_t seq = 1; seq <= 5; seq++) {
        json_t *line = audit_line("overridden");
        field_set_number(line, "seq", seq);
        field_set_word(line, "instance", "before");
        audit_replay(b->audit, line);
        json_decref(line);
    }
    json_t *journals = json_pack("{s:i,s:i}", "before", 3, "another", 9);
    audit_load(b->audit, (struct audit_head){.seq = 9, .journals = journals});
    json_decref(journals);
    assert_int_equal(unsaved(b->audit).lines, 2);
    struct audit_head head = save(b->audit, true);
    assert_int_equal(head.seq, 11); /* after the other instance's lines, for those who follow */
    assert_int_equal(field_number(head.journals, "before"), 5);
}

static void no_count_is_lost_past_the_limit_on_clients(void **state)
{
    struct bench *b = *state;
    struct produce_counters *counters = produce_counters_new(b->metrics);
    for (int i = 0; i < 4500; i++) {
        char *name = mem_format("%d", i);
        metric_add(
            produce_counters_find(counters, PRODUCE_ACKS_FORCED, &(struct actor){name, name, ""}),
            2);
        free(name);
    }
    produce_counters_drain(counters, b->audit, 0);
    produce_counters_drain(counters, b->audit, 0);
    assert_int_equal(unsaved(b->audit).lines, 4001);
    assert_int_equal(unsaved(b->audit).count, 9000);
    produce_counters_free(counters);
}

int main(void)
{
#define CASE(test) cmocka_unit_test_setup_teardown(test, setup, teardown)
    const struct CMUnitTest tests[] = {
        CASE(a_flood_is_one_line_an_hour_and_a_later_retry_is_a_new_one),
        CASE(a_repeat_rewrites_its_line_and_is_in_no_hurry),
        CASE(a_flood_of_different_lines_is_bounded_and_spares_the_other_rings),
        CASE(a_full_ring_drops_its_own_oldest_line),
        CASE(a_failed_save_keeps_its_lines_but_not_the_provisional_ones),
        CASE(the_journal_adds_only_what_the_store_lacks),
        CASE(no_count_is_lost_past_the_limit_on_clients),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
