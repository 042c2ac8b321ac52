#include "proxy/relay/accumulator.h"

#include "base/random.h"
#include "base/wire/errors.h"
#include "tests/support/unit.h"

enum {
    MEMORY_BYTES = 1 << 20,
    TIMEOUT_MS = 900 * 1000,
    PARTITIONS = 3,
    BROKERS = 3,
    CLIENT_CONNS_MAX = 6,
    CONNS_MAX = 8, /* the rest is for holdfast's own */
};

/* A batch's bytes are its number within its partition, and its flags. */
struct payload {
    uint32_t number;
    bool is_invalid;
    bool is_forbidden; /* its client may not write */
};

struct fixture {
    struct metrics *metrics;
    struct budget budget;
    struct metric records;
    struct accumulator *a;
    uint64_t now_ms;
    uint32_t appended[PARTITIONS];
    size_t given_up;
    int16_t last_error;
};

static void on_failure(void *context, const struct write_failure *failure)
{
    struct fixture *f = context;
    f->given_up += failure->given_up_records;
    f->last_error = failure->error_code;
}

static void start(struct fixture *f)
{
    *f = (struct fixture){.metrics = metrics_new(), .now_ms = 1000};
    budget_init(&f->budget, f->metrics);
    budget_set_limit(&f->budget, MEMORY_BYTES);
    f->a =
        accumulator_new(&f->budget, &f->records, (struct accumulator_hooks){f, on_failure, NULL});
}

static void finish(struct fixture *f)
{
    accumulator_give_up(f->a, "the test is over");
    assert_int_equal(f->records.value, 0);
    assert_int_equal(f->budget.used_bytes->value, 0);
    accumulator_free(f->a);
    metrics_free(f->metrics);
}

static struct accumulator_conn *connect_showing(struct fixture *f, const char *host,
                                                enum login login, const char *subject)
{
    return accumulator_open(f->a, &(struct producer_identity){host, "alice", slice_of("app"), login,
                                                              9, ACKS_NONE, slice_of(subject)});
}

static struct accumulator_conn *connect_as(struct fixture *f, const char *host, enum login login)
{
    return connect_showing(f, host, login, "");
}

static void hang_up(struct fixture *f, struct accumulator_conn *conn)
{
    accumulator_disconnect(conn, "gone", f->now_ms);
    accumulator_close(conn);
}

static void append(struct fixture *f, struct accumulator_conn *conn, int32_t partition,
                   struct payload payload, size_t size)
{
    struct iobuf frame = {0};
    payload.number = f->appended[partition]++;
    iobuf_resize(&frame, &f->budget, size);
    iobuf_append(&frame, &f->budget, (struct slice){(const uint8_t *)&payload, sizeof payload});
    const struct produce_partition data = {
        {.name = slice_of("t")}, partition, 1, {frame.data, size}};
    assert_null(accumulator_append(conn, frame, &data, 1, f->now_ms));
}

static void append_small(struct fixture *f, struct accumulator_conn *conn)
{
    append(f, conn, 0, (struct payload){0}, sizeof(struct payload));
}

static void complete(struct fixture *f, struct accumulator_conn *conn, struct drained *drained,
                     int16_t error_code)
{
    struct write_result result = {error_code, .is_from_broker = true};
    for (struct kept_batch *b = accumulator_complete(conn, drained, result, f->now_ms);
         b != NULL;) {
        struct kept_request *request = b->request;
        b = b->next;
        accumulator_release(conn, request);
    }
}

/* Sends what is due of one partition, and returns how many batches that was. */
static size_t send_with(struct fixture *f, struct accumulator_conn *conn, int16_t error_code)
{
    struct buffer out = {0};
    accumulator_refresh(conn, false, f->now_ms);
    accumulator_drain(conn, f->now_ms, &out);
    struct drained *drained = (void *)out.data;
    size_t count = out.size > 0 ? drained->count : 0;
    if (count > 0) {
        complete(f, conn, drained, error_code);
    }
    buffer_fini(&out);
    accumulator_refresh(conn, false, f->now_ms);
    return count;
}

static size_t sweep(struct fixture *f)
{
    struct own_conn wanted[OWN_CONNS_PER_SWEEP];
    size_t count = accumulator_sweep(f->a, f->now_ms, TIMEOUT_MS, wanted);
    for (size_t i = 0; i < count; i++) {
        hang_up(f, wanted[i].conn);
    }
    return count;
}

static void a_batch_is_given_up_only_when_its_time_is_over(void **state)
{
    (void)state;
    struct fixture f;
    start(&f);
    struct accumulator_conn *conn = connect_as(&f, "a", LOGIN_NONE);
    append_small(&f, conn);
    f.now_ms += 1000;
    append_small(&f, conn);
    assert_int_equal(send_with(&f, conn, ERROR_NOT_ENOUGH_REPLICAS), 2);
    assert_false(accumulator_status(conn).has_untried);
    f.now_ms += TIMEOUT_MS - 1001;
    assert_int_equal(sweep(&f), 0);
    assert_int_equal(f.given_up, 0);
    f.now_ms++;
    assert_int_equal(sweep(&f), 0);
    assert_int_equal(f.given_up, 1);
    assert_int_equal(f.last_error, ERROR_NOT_ENOUGH_REPLICAS);
    assert_int_equal(send_with(&f, conn, ERROR_NONE), 1);
    hang_up(&f, conn);
    finish(&f);
}

static void subjects_that_read_alike_share_no_batches(void **state)
{
    (void)state;
    struct fixture f;
    start(&f);
    struct accumulator_conn *gone = connect_showing(&f, "a", LOGIN_NONE, "one");
    append_small(&f, gone);
    hang_up(&f, gone);
    struct accumulator_conn *other = connect_showing(&f, "a", LOGIN_NONE, "two");
    append_small(&f, other);
    assert_int_equal(send_with(&f, other, ERROR_NONE), 1);
    assert_int_equal(send_with(&f, other, ERROR_NONE), 0);
    hang_up(&f, other);

    struct own_conn wanted[OWN_CONNS_PER_SWEEP];
    assert_int_equal(accumulator_sweep(f.a, f.now_ms, TIMEOUT_MS, wanted), 1);
    assert_slice_is(accumulator_identity(wanted[0].conn)->subject, "one");
    hang_up(&f, wanted[0].conn);
    finish(&f);
}

static void an_unknown_topic_is_given_up_after_half_a_minute(void **state)
{
    (void)state;
    struct fixture f;
    start(&f);
    struct accumulator_conn *conn = connect_as(&f, "a", LOGIN_NONE);
    append_small(&f, conn);
    for (int second = 0; second <= 31; second++, f.now_ms += 1000) {
        assert_int_equal(send_with(&f, conn, ERROR_UNKNOWN_TOPIC_OR_PARTITION), 1);
        if (second == 30) {
            struct own_conn own[OWN_CONNS_PER_SWEEP];
            assert_int_equal(accumulator_sweep(f.a, f.now_ms, TIMEOUT_MS, own), 1);
            assert_int_equal(f.given_up, 0);
            assert_int_equal(send_with(&f, own[0].conn, ERROR_UNKNOWN_TOPIC_OR_PARTITION), 1);
            hang_up(&f, own[0].conn);
        }
    }
    assert_int_equal(sweep(&f), 0);
    assert_int_equal(f.given_up, 1);
    hang_up(&f, conn);
    finish(&f);
}

static void a_right_that_was_shown_long_ago_is_not_used(void **state)
{
    (void)state;
    struct fixture f;
    start(&f);
    struct accumulator_conn *conn = connect_as(&f, "a", LOGIN_OTHER);
    append_small(&f, conn);
    assert_int_equal(send_with(&f, conn, ERROR_NONE), 1);
    f.now_ms += 19999;
    append_small(&f, conn);
    f.now_ms++;
    append_small(&f, conn);
    hang_up(&f, conn);

    struct own_conn own[OWN_CONNS_PER_SWEEP];
    assert_int_equal(accumulator_sweep(f.a, f.now_ms, TIMEOUT_MS, own), 1);
    assert_int_equal(send_with(&f, own[0].conn, ERROR_NONE), 1);
    assert_int_equal(send_with(&f, own[0].conn, ERROR_NONE), 0);
    hang_up(&f, own[0].conn);
    assert_int_equal(sweep(&f), 0);
    assert_int_equal(f.given_up, 1);
    finish(&f);
}

static size_t fill(struct fixture *f, struct accumulator_conn *conn)
{
    size_t count = 0;
    for (accumulator_refresh(conn, false, f->now_ms); !accumulator_status(conn).is_full; count++) {
        append(f, conn, 0, (struct payload){0}, 8192);
    }
    return count;
}

static void stalled_producers_leave_room_for_others_up_to_a_bound(void **state)
{
    (void)state;
    struct fixture f;
    start(&f);
    size_t producers = 0;
    size_t last_count = 0;
    for (size_t count = 1; count > 0; producers++) {
        const char host[] = {(char)('A' + producers), 0};
        struct accumulator_conn *conn = connect_as(&f, host, LOGIN_NONE);
        last_count = count;
        count = fill(&f, conn);
        assert_true(producers > 0 || count == MEMORY_BYTES / 32 / 8192);
        hang_up(&f, conn);
    }
    assert_int_equal(last_count, 1);
    assert_in_range(f.budget.used_bytes->value, MEMORY_BYTES / 3, MEMORY_BYTES / 8 * 3 + 16384);
    finish(&f);
}

static void a_new_connection_waits_for_what_the_old_one_has_not_read(void **state)
{
    (void)state;
    struct fixture f;
    start(&f);
    struct accumulator_conn *old = connect_as(&f, "a", LOGIN_NONE);
    accumulator_refresh(old, true, f.now_ms);
    struct accumulator_conn *next = connect_as(&f, "a", LOGIN_NONE);
    struct accumulator_conn *other = connect_as(&f, "b", LOGIN_NONE);
    assert_true(accumulator_status(next).is_full);
    assert_false(accumulator_status(old).is_full || accumulator_status(other).is_full);
    hang_up(&f, old);
    accumulator_refresh(next, false, f.now_ms);
    assert_false(accumulator_status(next).is_full);
    hang_up(&f, next);
    hang_up(&f, other);
    finish(&f);
}

static void
after_a_lost_request_other_connections_first_see_that_their_broker_responds(void **state)
{
    (void)state;
    struct fixture f;
    start(&f);
    struct accumulator_conn *lost = connect_as(&f, "a", LOGIN_NONE);
    struct accumulator_conn *other = connect_as(&f, "a", LOGIN_NONE);
    append_small(&f, lost);
    append_small(&f, other);
    assert_int_equal(send_with(&f, lost, ERROR_DISCONNECTED), 2);
    hang_up(&f, lost);
    assert_int_equal(send_with(&f, other, ERROR_NONE), 0);
    assert_true(accumulator_status(other).doubts_broker);
    struct arena arena = {0};
    accumulator_learn(other, &(struct metadata_response){0}, &arena, f.now_ms);
    arena_fini(&arena);
    assert_int_equal(send_with(&f, other, ERROR_NONE), 2);
    hang_up(&f, other);
    finish(&f);
}

/* A cluster whose leaders move and whose connections break, with one producer. */

struct model_conn {
    struct accumulator_conn *conn;
    int32_t broker;
    bool is_own;
    bool is_forbidden;
    struct buffer in_flight;
};

struct model {
    struct fixture f;
    struct prng prng;
    enum login login;
    bool is_calm;
    int32_t leaders[PARTITIONS];
    int64_t last_written[PARTITIONS];
    size_t written; /* first copies */
    size_t doomed;  /* batches that are invalid or forbidden */
    struct model_conn conns[CONNS_MAX];
};

static int16_t broker_sees(struct model *m, const struct model_conn *c, const struct drained *d)
{
    int32_t partition = d->data.index;
    if (c->is_forbidden) {
        return ERROR_TOPIC_AUTHORIZATION_FAILED;
    }
    if (c->broker != m->leaders[partition]) {
        return ERROR_NOT_LEADER_OR_FOLLOWER;
    }
    uint64_t luck = m->is_calm ? 9 : prng_below(&m->prng, 10);
    if (luck == 0) {
        return ERROR_NOT_ENOUGH_REPLICAS;
    }
    const struct kept_batch *b = d->first;
    for (size_t i = 0; i < d->count; i++, b = b->next) {
        const struct payload *payload = (const void *)b->data.records.data;
        assert_false(payload->is_forbidden);
        if (payload->is_invalid) {
            return ERROR_INVALID_RECORD;
        }
    }
    b = d->first;
    for (size_t i = 0; i < d->count; i++, b = b->next) {
        const struct payload *payload = (const void *)b->data.records.data;
        m->written += payload->number > m->last_written[partition];
        if (payload->number > m->last_written[partition]) {
            m->last_written[partition] = payload->number;
        }
    }
    return luck == 1 ? ERROR_REQUEST_TIMED_OUT : ERROR_NONE;
}

static void respond(struct model *m, struct model_conn *c, bool is_lost)
{
    struct drained *drained = (void *)c->in_flight.data;
    for (size_t i = 0; i < c->in_flight.size / sizeof *drained; i++) {
        int16_t code = is_lost ? (int16_t)ERROR_DISCONNECTED : broker_sees(m, c, &drained[i]);
        complete(&m->f, c->conn, &drained[i], code);
    }
    buffer_fini(&c->in_flight);
}

static void close_conn(struct model *m, struct model_conn *c)
{
    respond(m, c, true);
    hang_up(&m->f, c->conn);
    *c = (struct model_conn){0};
}

static void describe(struct model *m, struct accumulator_conn *conn)
{
    struct metadata_partition partitions[PARTITIONS];
    for (int32_t i = 0; i < PARTITIONS; i++) {
        partitions[i] = (struct metadata_partition){.partition_index = i, m->leaders[i]};
    }
    struct metadata_topic topic = {
        .name = slice_of("t"), .partitions = partitions, .partition_count = PARTITIONS};
    struct arena arena = {0};
    accumulator_learn(conn, &(struct metadata_response){.topics = &topic, .topic_count = 1}, &arena,
                      m->f.now_ms);
    arena_fini(&arena);
}

static void open_own_conns(struct model *m)
{
    struct own_conn wanted[OWN_CONNS_PER_SWEEP];
    size_t count = accumulator_sweep(m->f.a, m->f.now_ms += 250, TIMEOUT_MS, wanted);
    for (size_t i = 0; i < count; i++) {
        struct model_conn *c = &m->conns[prng_below(&m->prng, CONNS_MAX)];
        if (wanted[i].leader_id == LEADER_UNKNOWN) {
            describe(m, wanted[i].conn);
        } else if (c->conn == NULL) {
            *c = (struct model_conn){wanted[i].conn, wanted[i].leader_id, .is_own = true};
            continue;
        }
        hang_up(&m->f, wanted[i].conn);
    }
}

static void run_conn(struct model *m, struct model_conn *c)
{
    if (c->in_flight.size > 0) {
        respond(m, c, false);
    }
    accumulator_refresh(c->conn, false, m->f.now_ms);
    if (accumulator_status(c->conn).doubts_broker) {
        describe(m, c->conn);
    } else if (accumulator_status(c->conn).has_work) {
        accumulator_drain(c->conn, m->f.now_ms, &c->in_flight);
    } else if (c->is_own || m->is_calm) {
        close_conn(m, c);
    }
}

static void play_step(struct model *m, bool has_intruder)
{
    struct model_conn *c = &m->conns[prng_below(&m->prng, CONNS_MAX)];
    uint64_t step = prng_below(&m->prng, 40);
    if (step == 0) {
        open_own_conns(m);
    } else if (m->is_calm) {
        if (c->conn != NULL) {
            run_conn(m, c);
        }
    } else if (step == 1) {
        m->leaders[prng_below(&m->prng, PARTITIONS)] = (int32_t)prng_below(&m->prng, BROKERS);
    } else if (c->conn == NULL && step < 8 && c < &m->conns[CLIENT_CONNS_MAX]) {
        *c = (struct model_conn){connect_as(&m->f, "a", m->login), (int32_t)(step % BROKERS),
                                 .is_forbidden = has_intruder && step == 2};
    } else if (c->conn != NULL && step == 2) {
        close_conn(m, c);
    } else if (c->conn != NULL && step < 20 && !c->is_own) {
        struct payload payload = {.is_invalid = step == 3, .is_forbidden = c->is_forbidden};
        m->doomed += payload.is_invalid || payload.is_forbidden;
        append(&m->f, c->conn, (int32_t)(step % PARTITIONS), payload, sizeof payload);
    } else if (c->conn != NULL) {
        run_conn(m, c);
    }
}

/* Returns how many batches were given up that could have been written. */
static size_t play(uint64_t seed, enum login login, bool has_intruder)
{
    struct model m = {.prng = {seed}, .login = login, .last_written = {-1, -1, -1}};
    start(&m.f);
    for (int i = 0; i < 1500; i++) {
        play_step(&m, has_intruder);
    }
    m.is_calm = true;
    while (!accumulator_is_unused(m.f.a)) {
        play_step(&m, has_intruder);
    }
    size_t appended = m.f.appended[0] + m.f.appended[1] + m.f.appended[2];
    /* A batch that overtook another would have kept that one from counting as written. */
    assert_true(m.written + m.f.given_up >= appended);
    assert_true(m.written + m.doomed <= appended && m.written > 0);
    finish(&m.f);
    return appended - m.doomed - m.written;
}

static void every_valid_batch_is_written_in_order_through_any_faults(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 200; seed++) {
        assert_int_equal(play(seed, LOGIN_NONE, false), 0);
    }
}

static void a_batch_never_gains_the_rights_of_another_connection(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 200; seed++) {
        (void)play(seed, LOGIN_OTHER, true);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_batch_is_given_up_only_when_its_time_is_over),
        cmocka_unit_test(subjects_that_read_alike_share_no_batches),
        cmocka_unit_test(an_unknown_topic_is_given_up_after_half_a_minute),
        cmocka_unit_test(a_right_that_was_shown_long_ago_is_not_used),
        cmocka_unit_test(stalled_producers_leave_room_for_others_up_to_a_bound),
        cmocka_unit_test(a_new_connection_waits_for_what_the_old_one_has_not_read),
        cmocka_unit_test(
            after_a_lost_request_other_connections_first_see_that_their_broker_responds),
        cmocka_unit_test(every_valid_batch_is_written_in_order_through_any_faults),
        cmocka_unit_test(a_batch_never_gains_the_rights_of_another_connection),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
