/* How copies of the gate's state are joined. */
#include "base/json.h"
#include "shadow/gate/gate_state.h"

#include "base/mem.h"
#include "base/random.h"
#include "tests/support/unit.h"

enum {
    COPIES = 4, /* the last is the store's */
    STORE = COPIES - 1,
    SEEDS = 200,
    STEPS = 60,
};

static void edit(struct gate_state **state)
{
    struct gate_state *copy = gate_state_copy(*state);
    gate_state_release(*state);
    *state = copy;
}

static void hold(struct gate_state **state, const char *cause, int64_t unix_ms)
{
    edit(state);
    gate_state_hold(*state, cause != NULL ? cause : "an operator", unix_ms);
    gate_state_note_hold(*state, cause, unix_ms);
}

static void open_to(struct gate_state **state, enum gate_stage stage, int64_t unix_ms)
{
    edit(state);
    gate_state_open(*state, stage);
    gate_state_advance(*state, unix_ms);
}

static void join(struct gate_state **own, struct gate_state *other)
{
    struct gate_state *joined = gate_state_join(*own, other);
    gate_state_release(*own);
    *own = joined;
}

/* What a copy has heard of: the holds, and those of them that an opening knew of, as bits. */
struct copy {
    struct gate_state *state;
    uint64_t holds;
    uint64_t ended;
};

static void copy_over(struct copy *to, const struct copy *from)
{
    gate_state_retain(from->state);
    gate_state_release(to->state);
    *to = *from;
}

static void exchange(struct copy *own, struct copy *store)
{
    join(&own->state, store->state);
    own->holds |= store->holds;
    own->ended |= store->ended;
    if (!gate_state_is_level(own->state, store->state)) {
        copy_over(store, own);
    }
}

static void take_step(struct prng *p, struct copy *copies, struct copy *backup, int step)
{
    struct copy *c = &copies[prng_below(p, STORE)];
    int64_t unix_ms = (int64_t)prng_below(p, 1000); /* clocks say nothing */
    uint64_t choice = prng_below(p, 12);
    if (choice == 0) {
        hold(&c->state, NULL, unix_ms);
        c->holds |= 1ULL << step;
    } else if (choice <= 2 && gate_state_holds(c->state)) {
        open_to(&c->state, GATE_OPEN, unix_ms);
        c->ended = c->holds;
    } else if (choice == 3) {
        copy_over(backup, &copies[STORE]);
    } else if (choice == 4) {
        copy_over(&copies[STORE], backup);
    } else {
        exchange(c, &copies[STORE]);
    }
    assert_true(gate_state_holds(c->state) || c->holds == c->ended);
}

static void no_copy_opens_past_a_hold_that_no_opening_knew_of_and_all_come_to_agree(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct prng p = {seed};
        struct copy backup = {.state = gate_state_new()};
        struct copy copies[COPIES] = {0};
        for (size_t i = 0; i < COPIES; i++) {
            copy_over(&copies[i], &backup);
        }
        for (int step = 0; step < STEPS; step++) {
            take_step(&p, copies, &backup, step);
        }
        for (size_t i = 0; i < 3 * STORE; i++) {
            exchange(&copies[i % STORE], &copies[STORE]);
        }
        open_to(&copies[0].state, GATE_OPEN, 0);
        for (size_t i = 0; i < STORE; i++) {
            exchange(&copies[i], &copies[STORE]);
            assert_false(gate_state_holds(copies[i].state));
            gate_state_release(copies[i].state);
        }
        gate_state_release(copies[STORE].state);
        gate_state_release(backup.state);
    }
}

static void decisions_made_through_two_instances_at_once_both_count(void **state)
{
    (void)state;
    struct gate_state *a = gate_state_new();
    hold(&a, NULL, 1);
    open_to(&a, GATE_CONSUMERS, 2);
    struct gate_state *b = gate_state_copy(a);
    name_map_put(&a->groups, "first", "resume", 0);
    name_map_put(&b->groups, "second", "skip", 0);
    gate_state_advance(a, 3);
    gate_state_advance(b, 3);
    join(&a, b);
    assert_int_equal(name_map_count(&a->groups), 2);
    assert_int_equal(a->stage, GATE_CONSUMERS);
    gate_state_release(a);
    gate_state_release(b);
}

static void a_straggler_does_not_hold_the_fleet_for_the_cluster_that_it_adopted(void **state)
{
    (void)state;
    for (int is_adopted = 0; is_adopted <= 1; is_adopted++) {
        struct gate_state *fleet = gate_state_new();
        field_repair(&fleet->cluster_id, "old", SIZE_MAX);
        struct gate_state *straggler = gate_state_retain(fleet);
        hold(&fleet, NULL, 1);
        field_repair(&fleet->cluster_id, "new", SIZE_MAX);
        open_to(&fleet, GATE_OPEN, 2);

        struct failure other = gate_other_cluster_cause("old", is_adopted ? "new" : "a third");
        hold(&straggler, other.cause, 3);
        join(&straggler, fleet);
        assert_int_equal(gate_state_holds(straggler), !is_adopted);
        gate_state_release(straggler);
        gate_state_release(fleet);
    }
}

static void a_saved_state_is_written_back_as_it_was(void **state)
{
    (void)state;
    static const char saved[] =
        "{\"format\":1,\"serial\":9,\"stage\":\"consumers\","
        "\"topics\":{\"t\":{\"id\":\"i\",\"cause\":\"c\"}},\"groups\":{\"g\":\"skip\"},"
        "\"accepted\":{\"p\":true},\"holds\":[3,5],\"cluster_id\":\"one\",\"since_ms\":7,"
        "\"cause\":\"why\",\"steps\":2}";
    struct failure failure;
    struct gate_state *decoded = gate_state_decode(slice_of(saved), &failure);
    assert_non_null(decoded);
    char *text = gate_state_encode(decoded);
    assert_string_equal(text, saved);
    free(text);
    gate_state_release(decoded);
    assert_null(gate_state_decode(slice_of("{\"format\":3}"), &failure));
    assert_string_equal(failure.cause, "it was written by a newer holdfast");
}

static void fail_over(struct gate_state **state, const char *from, const char *to, int64_t serial)
{
    struct address configured = {"east", 1};
    struct settings settings = {.upstream = {.bootstrap = &configured, .bootstrap_count = 1}};
    struct failover_record *record = failover_record_new(to, from);
    record->serial = record->count = serial;
    name_map_put(&record->bootstrap, to, "", 0);
    hold(state, NULL, serial);
    gate_state_fail_over(*state, record, &settings);
    gate_state_advance(*state, serial);
}

static bool overrides(const struct gate_state *state, struct address configured)
{
    return gate_state_overrides(
        state, &(struct upstream_settings){.bootstrap = &configured, .bootstrap_count = 1});
}

static void a_failover_outlasts_a_later_hold_that_did_not_know_of_it(void **state)
{
    (void)state;
    struct gate_state *moved = gate_state_new();
    struct gate_state *straggler = gate_state_new();
    fail_over(&moved, "east:1", "west:1", 10);
    hold(&straggler, NULL, 20);
    join(&straggler, moved);
    char *text = gate_state_encode(straggler);
    struct gate_state *saved = gate_state_decode(slice_of(text), &(struct failure){""});
    assert_non_null(saved);
    assert_string_equal(saved->cluster_id, "west:1");
    assert_true(overrides(saved, (struct address){"east", 1}));
    assert_false(overrides(saved, (struct address){"west", 1}));
    assert_false(overrides(saved, (struct address){"north", 1}));

    fail_over(&moved, "west:1", "east:1", 30);
    join(&saved, moved);
    assert_false(overrides(saved, (struct address){"east", 1}));
    assert_true(overrides(saved, (struct address){"west", 1}));
    free(text);
    gate_state_release(saved);
    gate_state_release(straggler);
    gate_state_release(moved);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_saved_state_is_written_back_as_it_was),
        cmocka_unit_test(no_copy_opens_past_a_hold_that_no_opening_knew_of_and_all_come_to_agree),
        cmocka_unit_test(decisions_made_through_two_instances_at_once_both_count),
        cmocka_unit_test(a_straggler_does_not_hold_the_fleet_for_the_cluster_that_it_adopted),
        cmocka_unit_test(a_failover_outlasts_a_later_hold_that_did_not_know_of_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
