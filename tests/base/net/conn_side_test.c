#include "base/net/conn_side.h"

#include <sys/socket.h>
#include <unistd.h>

#include "base/shared_arena.h"
#include "base/wire/writer.h"
#include "tests/support/unit.h"

enum {
    LONG_BYTES = 200000,
    MIB = 1 << 20,
};

/* A side whose socket takes little at a time, and a message with references for it. */
struct rig {
    struct metrics *metrics;
    struct budget budget;
    struct thread_buffers *buffers;
    struct conn_side side;
    int ends[2];
    struct shared_arena *memory;
    const uint8_t *noise;
    struct buffer own;
    struct buffer_refs *refs;
    struct buffer expected;
};

static void set_up(struct rig *r, size_t arena_bytes)
{
    *r = (struct rig){metrics_new(), .buffers = mem_alloc(sizeof *r->buffers),
                      .refs = mem_alloc(sizeof *r->refs)};
    budget_init(&r->budget, r->metrics);
    r->buffers->budget = &r->budget;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, r->ends), 0);
    assert_int_equal(setsockopt(r->ends[0], SOL_SOCKET, SO_SNDBUF, &(int){4096}, sizeof(int)), 0);
    static struct metric written;
    r->side = (struct conn_side){{.fd = r->ends[0]}, r->buffers, &written, .connected = true};

    struct arena arena = {0};
    uint8_t *noise = arena_room(&arena, arena_bytes);
    for (size_t i = 0; i < 2 * LONG_BYTES; i++) {
        noise[i] = (uint8_t)(i % 251);
    }
    r->noise = noise;
    r->memory = shared_arena_new(&arena);
}

static void tear_down(struct rig *r)
{
    assert_true(conn_side_is_flushed(&r->side));
    assert_int_equal(r->budget.used_bytes->value, 0);
    assert_int_equal(r->memory->references, 1);
    shared_arena_release(r->memory);
    close(r->ends[0]);
    close(r->ends[1]);
    buffer_fini(&r->expected);
    free(r->buffers);
    metrics_free(r->metrics);
}

/* Two references in a row, and between and before them bytes that are too few for one. */
static void append_parts(const void *context, struct buffer *out)
{
    const struct rig *r = context;
    static const size_t ends[] = {10, LONG_BYTES / 2, LONG_BYTES / 2 + 7, LONG_BYTES,
                                  2 * LONG_BYTES};
    for (size_t i = 0, start = 0; i < COUNT_OF(ends); start = ends[i++]) {
        buffer_refs_append(r->refs, out, (struct slice){&r->noise[start], ends[i] - start},
                           r->memory);
    }
}

/* The guess at the first field's length is wrong, so its references move. */
static void give_message(struct rig *r)
{
    for (size_t guess = 0; guess <= 2 * LONG_BYTES; guess += 2 * LONG_BYTES) {
        writer_bytes_from(&(struct writer){&r->own, true},
                          (struct byte_source){append_parts, r, guess, r->refs});
        writer_bytes(&(struct writer){&r->expected, true},
                     (struct slice){r->noise, 2 * LONG_BYTES});
    }
    struct iobuf own = iobuf_take_buffer(&r->own, &r->budget);
    budget_charge(&r->budget, r->refs->held_bytes);
    conn_side_give_with_refs(&r->side, &own, &r->refs);
}

static void flush(struct rig *r)
{
    r->side.transport.writable = true;
    conn_side_flush(&r->side, false);
}

static void expect_all(struct rig *r)
{
    struct buffer received = {0};
    while (!conn_side_is_flushed(&r->side)) {
        flush(r);
        for (ssize_t got; (got = read(r->ends[1], buffer_reserve(&received, MIB), MIB)) > 0;) {
            received.size += (size_t)got;
        }
    }
    assert_slices_equal(buffer_slice(&received), buffer_slice(&r->expected));
    buffer_fini(&received);
}

static void references_are_sent_in_their_places_and_before_later_bytes(void **state)
{
    (void)state;
    for (int has_more = 0; has_more < 2; has_more++) {
        struct rig r;
        set_up(&r, 2 * LONG_BYTES);
        give_message(&r);
        flush(&r);
        assert_int_equal(r.side.refs->count, 6);
        assert_in_range(r.budget.used_bytes->value, 2 * LONG_BYTES, 2 * LONG_BYTES + 1000);
        if (has_more) {
            conn_side_lend(&r.side, slice_of("later"));
            buffer_append(&r.expected, slice_of("later"));
        }
        expect_all(&r);
        tear_down(&r);
    }
}

static void a_slow_peer_holds_no_arena_that_is_far_larger_than_its_bytes(void **state)
{
    (void)state;
    struct rig r;
    set_up(&r, 8 * MIB);
    give_message(&r);
    assert_true(r.budget.used_bytes->value > 8 * MIB);
    flush(&r);
    assert_in_range(r.budget.used_bytes->value, 3 * LONG_BYTES, MIB);
    assert_int_equal(r.memory->references, 1);
    expect_all(&r);
    tear_down(&r);
}

static void an_arena_past_the_limit_is_never_held(void **state)
{
    (void)state;
    struct rig r;
    set_up(&r, 33 * MIB);
    buffer_refs_append(r.refs, &r.own, (struct slice){r.noise, LONG_BYTES}, r.memory);
    assert_int_equal(r.own.size, LONG_BYTES);
    buffer_fini(&r.own);
    free(r.refs);
    tear_down(&r);
}

static void a_peer_that_is_gone_lets_go_of_the_references(void **state)
{
    (void)state;
    struct rig r;
    set_up(&r, 2 * LONG_BYTES);
    give_message(&r);
    flush(&r);
    assert_int_equal(shutdown(r.ends[0], SHUT_WR), 0);
    flush(&r);
    assert_true(r.side.write_closed);
    tear_down(&r);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(references_are_sent_in_their_places_and_before_later_bytes),
        cmocka_unit_test(a_slow_peer_holds_no_arena_that_is_far_larger_than_its_bytes),
        cmocka_unit_test(an_arena_past_the_limit_is_never_held),
        cmocka_unit_test(a_peer_that_is_gone_lets_go_of_the_references),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
