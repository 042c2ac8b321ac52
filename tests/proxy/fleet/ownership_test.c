#include "proxy/fleet/ownership.h"

#include <stdio.h>

#include "base/random.h"
#include "tests/support/unit.h"

static struct uuid id(uint8_t number)
{
    return (struct uuid){{number}};
}

static void an_instance_comes_back_from_its_lease_whatever_follows_it(void **state)
{
    (void)state;
    struct instance instance = {
        .address = {"::1", 17090},
        .peer_token = id(9),
        .oldest_version = 1,
        .newest_version = 3,
        .is_leaving = true,
        .stats = {4, 5, 6, 7},
    };
    struct store_lease lease = {.holder = "host-1"};
    char note[STORE_NOTE_SIZE];
    instance_format(&instance, note);
    snprintf(lease.note, sizeof lease.note, "%.400s and more", note);
    const char *name = INSTANCE_PREFIX "AQAAAAAAAAAAAAAAAAAAAA";

    struct instance read;
    assert_true(instance_parse(slice_of(name), &lease, &read));
    assert_true(uuid_equal(read.id, id(1)) && uuid_equal(read.peer_token, id(9)));
    assert_string_equal(read.name, "host-1");
    assert_true(address_equal(&read.address, &instance.address) && read.is_leaving);
    assert_true(read.oldest_version == 1 && read.newest_version == 3);
    assert_memory_equal(&read.stats, &instance.stats, sizeof read.stats);

    lease.note[strlen(note) - strlen(" 0 0")] = '\0'; /* as an earlier release wrote it */
    assert_true(instance_parse(slice_of(name), &lease, &read));
    lease.note[strlen(lease.note) - 2] = '\0';
    assert_false(instance_parse(slice_of(name), &lease, &read));
}

static void rows_come_back_as_owners_and_lane_blocks_and_count_only_with_a_lease(void **state)
{
    (void)state;
    struct store_txn a = {0};
    ownership_set_owner(&a, slice_of("a"), id(1));
    ownership_set_owner(&a, slice_of("b/\xff"), id(2));
    ownership_set_lanes(
        &a, &(struct lane_block){id(7), id(1), slice_of("t.queue"), slice_of("\x01\x80")});
    ownership_set_lanes(&a,
                        &(struct lane_block){id(7), id(2), slice_of("t.queue"), slice_of("\x02")});
    ownership_set_lanes(&a,
                        &(struct lane_block){id(8), id(1), slice_of("u.queue"), slice_of("\x04")});
    struct ownership ownership = {0};
    for (size_t i = 0; i < a.count; i++) {
        ownership_add_row(&ownership, a.changes[i].key, a.changes[i].value);
    }
    ownership_add_row(&ownership, slice_of("z of a later release"), slice_of("anything"));
    store_txn_fini(&a);

    struct instances instances = {&(struct instance){.id = id(1)}, 1};
    ownership_count(&ownership, &instances);
    assert_int_equal(instances.items[0].group_count, 1);
    assert_true(uuid_equal(ownership_find_group(&ownership, slice_of("b/\xff"))->owner, id(2)));
    assert_null(ownership_find_group(&ownership, slice_of("b")));
    size_t count = 0;
    assert_slice_is(ownership_lane_blocks(&ownership, id(7), &count)->name, "t.queue");
    assert_int_equal(count, 2);
    for (int32_t lane = -1; lane < 20; lane++) {
        assert_int_equal(ownership_lane_owner(&ownership, &instances, id(7), lane) != NULL,
                         lane == 0 || lane == 15);
    }
    ownership_fini(&ownership);
}

static void an_instance_that_is_new_or_leaving_is_handed_nothing(void **state)
{
    (void)state;
    struct instance items[] = {
        {.id = id(1), .group_count = 6},
        {.id = id(2), .seen_ms = 100},
        {.id = id(3), .is_leaving = true},
    };
    struct instances instances = {items, COUNT_OF(items)};
    assert_int_equal(instances_surplus(&instances, 99, id(1)), 0);
    assert_int_equal(instances_surplus(&instances, 100, id(1)), 3);
    assert_ptr_equal(instances_least_loaded(&instances, 100, id(1), id(1)), &items[1]);
}

/* No instance both gives and takes, so no group moves twice. */
static void any_fleet_evens_out_with_the_fewest_moves(void **state)
{
    (void)state;
    struct prng prng = {1};
    for (size_t trial = 0; trial < 2000; trial++) {
        struct instance items[8] = {0};
        struct instances instances = {items, 1 + prng_below(&prng, COUNT_OF(items))};
        bool has_given[COUNT_OF(items)] = {false};
        bool has_taken[COUNT_OF(items)] = {false};
        for (size_t i = 0; i < instances.count; i++) {
            items[i].id = id((uint8_t)(i + 1));
            items[i].group_count = prng_below(&prng, 30);
        }
        for (size_t i = 0, quiet = 0; quiet < instances.count; i = (i + 1) % instances.count) {
            size_t surplus = instances_surplus(&instances, 0, items[i].id);
            quiet = surplus == 0 ? quiet + 1 : 0;
            for (; surplus > 0; surplus--) {
                struct instance *target =
                    instances_least_loaded(&instances, 0, items[i].id, items[i].id);
                assert_false(has_taken[i] || has_given[target - items]);
                has_given[i] = has_taken[target - items] = true;
                items[i].group_count--;
                target->group_count++;
            }
        }
        size_t fewest = instances_least_loaded(&instances, 0, id(0), id(0))->group_count;
        for (size_t i = 0; i < instances.count; i++) {
            assert_in_range(items[i].group_count, fewest, fewest + 1);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_instance_comes_back_from_its_lease_whatever_follows_it),
        cmocka_unit_test(rows_come_back_as_owners_and_lane_blocks_and_count_only_with_a_lease),
        cmocka_unit_test(an_instance_that_is_new_or_leaving_is_handed_nothing),
        cmocka_unit_test(any_fleet_evens_out_with_the_fewest_moves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
