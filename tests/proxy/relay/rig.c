#include "tests/proxy/relay/rig.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/wire/records/record_batch.h"
#include "base/wire/records/record_batch_writer.h"
#include "proxy/relay/broker_map.h"
#include "proxy/relay/connection.h"
#include "proxy/relay/write_failures.h"

enum {
    REQUESTS_MAX = 48,
    PRODUCE_VERSION = 3,
    QUIET_ROUNDS = 3
};

/* A request's kind travels as the last byte of its client id. */
enum kind {
    KIND_RELAYED,
    KIND_FORCED,
    KIND_ACKS0,
    KIND_HELD_ACKS0,
    KIND_PASSED,
    KIND_ANSWERED,
    KIND_FORWARDED,
    KIND_PROBED,
    KIND_PARKED,
    KIND_MERGED, /* the last three are writes that the sender accepts */
    KIND_KEPT,
    KIND_HELD_KEPT,
    KIND_COUNT,
};

struct end {
    int fd;
    struct buffer to_send;
    size_t sent;
    struct buffer received;
};

struct rig {
    struct reader script;
    struct rig_totals *totals;
    struct io_thread *thread;
    struct end client;
    struct end broker;
    struct request_ctx *pending; /* the filter is taking its time over it */

    enum kind kinds[REQUESTS_MAX];
    int32_t asked;
    int32_t next_response;
    int32_t last_seen_by_broker;
    size_t acks0_left;
    int64_t log_end;
    int64_t offsets[REQUESTS_MAX]; /* of each write of which the broker has the record */
    bool is_faulty;
    bool is_garbled; /* nothing can be said of the bytes any more */
};

static size_t choose_size(struct rig *r)
{
    static const size_t scales[] = {1, 1, 40, 700};
    size_t scale = scales[(uint8_t)reader_int8(&r->script) % COUNT_OF(scales)];
    return scale * (uint8_t)reader_int8(&r->script);
}

static void write_payload(struct buffer *out, int32_t id, size_t size)
{
    memset(buffer_reserve(out, size), id + 1, size);
    out->size += size;
}

static void check_payload(struct slice payload, int32_t id)
{
    CHECK(payload.size == 0 || (payload.data[0] == id + 1 &&
                                memcmp(payload.data, payload.data + 1, payload.size - 1) == 0));
}

static bool is_acks0(enum kind kind)
{
    return kind == KIND_ACKS0 || kind == KIND_HELD_ACKS0 || kind >= KIND_KEPT;
}

static bool is_produce(enum kind kind)
{
    return kind == KIND_FORCED || kind == KIND_MERGED || is_acks0(kind);
}

static enum kind kind_of(const struct request_header *header)
{
    return header->client_id.size == 1 ? header->client_id.data[0] % KIND_COUNT : KIND_RELAYED;
}

/* One record, whose timestamp is the request's number. */
static void write_topic(struct writer *w, int32_t id, size_t size)
{
    struct buffer value = {0};
    struct buffer records = {0};
    write_payload(&value, id, size);
    struct batch_writer batch = batch_writer_start(&records);
    batch_writer_add(&batch, 0, &(struct record){.timestamp_ms = id, .value = buffer_slice(&value)},
                     NULL, 0);
    batch_writer_finish(&batch);
    writer_array(w, 1);
    writer_string(w, slice_of("t"));
    writer_array(w, 1);
    produce_partition_encode(w, 0, buffer_slice(&records));
    buffer_fini(&value);
    buffer_fini(&records);
}

static void ask(struct rig *r)
{
    uint8_t choice = (uint8_t)reader_int8(&r->script);
    bool repeats = choice >= 0xa0 && r->asked > 0; /* so that there is something to merge */
    uint8_t kind = repeats ? (uint8_t)r->kinds[r->asked - 1] : choice % KIND_COUNT;
    if (r->asked == REQUESTS_MAX) {
        return;
    }
    struct request_header header = {
        kind == KIND_RELAYED ? API_END_TXN : API_LIST_OFFSETS, 1, r->asked, {&kind, 1}};
    struct buffer body = {0};
    struct writer w = {&body, false};
    if (is_produce(kind)) {
        header.api_key = API_PRODUCE;
        header.version = PRODUCE_VERSION;
        writer_nullable_string(&w, SLICE_NULL);
        writer_int16(&w, is_acks0(kind) ? ACKS_NONE : ACKS_LEADER);
        writer_int32(&w, 0);
    }
    if (kind >= KIND_MERGED) {
        write_topic(&w, r->asked, choose_size(r));
    } else {
        write_payload(&body, r->asked, choose_size(r));
    }
    request_head_encode(&header, body.size, &r->client.to_send);
    buffer_append(&r->client.to_send, buffer_slice(&body));
    buffer_fini(&body);
    r->acks0_left += is_acks0(kind);
    r->kinds[r->asked++] = kind;
}

static void skip_acks0(struct rig *r)
{
    while (r->next_response < r->asked && is_acks0(r->kinds[r->next_response])) {
        r->next_response++;
    }
}

static void client_sees(struct rig *r, struct reader *frame)
{
    skip_acks0(r);
    int32_t id = reader_int32(frame);
    CHECK(id == r->next_response++ && id < r->asked);
    if (!is_produce(r->kinds[id])) {
        check_payload(frame->rest, id);
    } else if (r->kinds[id] == KIND_MERGED) {
        (void)reader_take(frame, 4 + 3 + 4 + 4 + 2); /* up to BaseOffset */
        CHECK(reader_int64(frame) == r->offsets[id] && reader_ok(frame));
    }
    r->totals->responses++;
}

static void append_to_log(struct rig *r, struct reader *frame, struct buffer *response)
{
    struct produce_head head;
    struct produce_partitions partitions = {0};
    CHECK(produce_head_decode(frame, PRODUCE_VERSION, &head) && head.acks == ACKS_ALL &&
          produce_partitions_decode(frame, PRODUCE_VERSION, &partitions) && partitions.count == 1);
    struct writer w = {response, false};
    writer_array(&w, 1);
    writer_string(&w, slice_of("t"));
    writer_array(&w, 1);
    writer_int32(&w, 0);
    writer_int16(&w, 0);
    writer_int64(&w, r->log_end);
    writer_int64(&w, -1); /* LogAppendTimeMs */
    writer_int32(&w, 0);  /* ThrottleTimeMs */

    struct arena arena = {0};
    struct fetch_conn_read read = {.records = partitions.items[0].records};
    struct log_batch *batch = record_batch_read_batches(&read, SIZE_MAX, NULL, &arena).batches;
    CHECK(batch != NULL);
    r->totals->merged += batch->count > 1;
    for (struct record record; batch->rest.size > 0;) {
        CHECK(record_batch_read_record(batch, &(struct header_room){0}, &record));
        int32_t id = (int32_t)record.timestamp_ms;
        CHECK(id >= r->last_seen_by_broker && id < r->asked && r->offsets[id] == 0);
        check_payload(record.value, id);
        r->last_seen_by_broker = id;
        r->offsets[id] = r->log_end++;
        r->acks0_left -= is_acks0(r->kinds[id]);
    }
    arena_fini(&arena);
    free(partitions.items);
}

/* Its responses are as long as the requests, so that both directions see every size. */
static void broker_sees(struct rig *r, struct reader *frame)
{
    static const uint8_t no_topics[8] = {0};
    struct request_header header;
    request_header_decode_start(frame, &header);
    request_header_decode_rest(frame, &header);
    if (header.api_key == API_PRODUCE && kind_of(&header) >= KIND_MERGED) {
        struct buffer response = {0};
        append_to_log(r, frame, &response);
        response_head_encode(&header, response.size, &r->broker.to_send);
        buffer_append(&r->broker.to_send, buffer_slice(&response));
        buffer_fini(&response);
        return;
    }
    CHECK(header.correlation_id >= r->last_seen_by_broker);
    r->last_seen_by_broker = header.correlation_id;
    struct slice response = frame->rest;
    if (header.api_key == API_PRODUCE) {
        struct produce_head head;
        CHECK(produce_head_decode(frame, header.version, &head) && head.acks == ACKS_ALL);
        response = (struct slice){no_topics, sizeof no_topics};
        r->acks0_left -= is_acks0(kind_of(&header));
        r->totals->swallowed += is_acks0(kind_of(&header));
    }
    check_payload(frame->rest, header.correlation_id);
    response_head_encode(&header, response.size, &r->broker.to_send);
    buffer_append(&r->broker.to_send, response);
}

static bool receive(struct rig *r, struct end *end, size_t size)
{
    ssize_t got = read(end->fd, buffer_reserve(&end->received, size), size);
    end->received.size += got > 0 && !r->is_garbled ? (size_t)got : 0;
    struct slice rest = buffer_slice(&end->received);
    for (struct reader stream = reader_of(rest, false); !r->is_garbled; rest = stream.rest) {
        struct reader frame = reader_of(reader_bytes(&stream), false);
        if (!reader_ok(&stream)) {
            break;
        }
        (end == &r->client ? client_sees : broker_sees)(r, &frame);
    }
    memmove(end->received.data, rest.data, rest.size);
    end->received.size = rest.size;
    return got > 0;
}

static bool transmit(struct end *end, size_t size)
{
    struct slice rest = slice_skip(buffer_slice(&end->to_send), end->sent);
    ssize_t sent = write(end->fd, rest.data, size < rest.size ? size : rest.size);
    end->sent += sent > 0 ? (size_t)sent : 0;
    return sent > 0;
}

static struct request_ctx *take_pending(struct rig *r)
{
    struct request_ctx *ctx = r->pending;
    r->pending = NULL;
    return ctx;
}

static void echo(struct request_ctx *ctx)
{
    request_ctx_respond(ctx, request_ctx_request(ctx)->body);
}

static void on_forwarded(void *context, const struct slice *body)
{
    if (body != NULL) {
        request_ctx_respond(context, *body);
    } else {
        request_ctx_abort(context, "no answer came");
    }
}

static void on_probed(void *context, const struct slice *body)
{
    (void)body;
    request_ctx_pass(context);
}

static void on_turn(void *context)
{
    request_ctx_probe(context, API_HEARTBEAT, 0, SLICE_NULL, on_probed, context);
}

static void on_pipelined(void *context)
{
    echo(take_pending(context));
}

static void deal_with(struct request_ctx *ctx)
{
    const struct request *request = request_ctx_request(ctx);
    enum kind kind = kind_of(&request->header);
    if (request->header.api_key == API_PRODUCE) {
        request_ctx_pass_forced(ctx);
    } else if (kind == KIND_ANSWERED || kind == KIND_PARKED) {
        echo(ctx);
    } else if (kind == KIND_FORWARDED) {
        request_ctx_forward(ctx, request->body, on_forwarded, ctx);
    } else if (kind == KIND_PROBED) {
        request_ctx_await_turn(ctx, on_turn, ctx);
    } else {
        request_ctx_pass(ctx);
    }
}

static void on_request(void *context, struct request_ctx *ctx)
{
    struct rig *r = context;
    const struct request *request = request_ctx_request(ctx);
    bool parks = kind_of(&request->header) == KIND_PARKED && request->header.api_key != API_PRODUCE;
    if (!parks && request->body.size % 2 == 0) {
        deal_with(ctx);
        return;
    }
    CHECK(r->pending == NULL);
    r->pending = ctx;
    if (parks) {
        request_ctx_on_pipelined(ctx, on_pipelined, r);
    }
}

static enum produce_plan plan_produce(void *context, const struct produce_query *query)
{
    (void)context;
    enum kind kind = kind_of(query->header);
    return kind == KIND_HELD_ACKS0 || kind == KIND_HELD_KEPT ? PRODUCE_HOLD : PRODUCE_FORCE;
}

static bool resume(struct rig *r)
{
    struct request_ctx *ctx = take_pending(r);
    if (ctx != NULL) {
        deal_with(ctx);
    }
    return ctx != NULL;
}

static void run_relay(struct rig *r)
{
    CHECK(event_base_loop(r->thread->loop.base, EVLOOP_ONCE | EVLOOP_NONBLOCK) == 0);
}

static struct connection *connection_of(struct rig *r)
{
    struct list_link *list = &r->thread->connections;
    return list_is_empty(list) ? NULL : CONTAINER_OF(list->next, struct connection, all);
}

static void close_end(struct end *end)
{
    if (end->fd >= 0) {
        close(end->fd);
        end->fd = -1;
    }
}

static void cause_fault(struct rig *r)
{
    uint8_t fault = (uint8_t)reader_int8(&r->script);
    struct end *end = fault & 0x80 ? &r->client : &r->broker;
    r->is_faulty = true;
    if (fault % 8 == 0) {
        close_end(end);
    } else if (fault % 8 == 1) {
        (void)shutdown(end->fd, SHUT_WR);
    } else if (fault % 8 == 2) {
        io_thread_stop(r->thread,
                       r->thread->stopping == STOPPING_NO ? STOPPING_DRAIN : STOPPING_NOW);
    } else if (fault % 8 < 7 && connection_of(r) != NULL) {
        connection_tick(connection_of(r));
    } else if (fault % 8 == 7) {
        r->is_garbled = true;
        buffer_append(&end->to_send, reader_take(&r->script, (uint8_t)reader_int8(&r->script)));
    }
}

static void play_step(struct rig *r, bool has_faults)
{
    uint8_t step = (uint8_t)reader_int8(&r->script);
    struct end *end = step & 0x80 ? &r->client : &r->broker;
    if (step % 16 < 2) {
        ask(r);
    } else if (step % 16 < 6) {
        (void)transmit(end, 1 + choose_size(r));
    } else if (step % 16 < 9) {
        (void)receive(r, end, 1 + choose_size(r));
    } else if (step % 16 == 9) {
        (void)resume(r);
    } else if (step % 64 == 10 && has_faults) {
        cause_fault(r);
    } else {
        run_relay(r);
    }
}

static void run_until_quiet(struct rig *r)
{
    for (int quiet = 0; quiet < QUIET_ROUNDS;) {
        bool moved = transmit(&r->client, SCRATCH_BYTES);
        moved |= transmit(&r->broker, SCRATCH_BYTES);
        run_relay(r);
        moved |= receive(r, &r->client, SCRATCH_BYTES);
        moved |= receive(r, &r->broker, SCRATCH_BYTES);
        moved |= resume(r) || !list_is_empty(&r->thread->woken);
        quiet = moved ? 0 : quiet + 1;
    }
}

static void finish(struct rig *r)
{
    run_until_quiet(r);
    skip_acks0(r);
    CHECK(r->is_faulty || (r->next_response == r->asked && r->acks0_left == 0));
    if (!r->is_faulty) {
        sender_free(connection_of(r)); /* as its tick would, once it has been idle */
        CHECK(atomic_load(&r->thread->shared->budget.used_bytes->value) == 0);
    }
    r->totals->closed_early += r->next_response < r->asked;

    close_end(&r->client);
    close_end(&r->broker);
    do { /* a client's writes may wait for room that only giving up can make */
        accumulator_give_up(r->thread->shared->accumulator, "the script is over");
        if (connection_of(r) != NULL) {
            connection_wake(connection_of(r));
        }
        run_until_quiet(r);
    } while (atomic_load(&r->thread->shared->metrics.unconfirmed_records->value) > 0);
    CHECK(connection_of(r) == NULL);
    CHECK(atomic_load(&r->thread->shared->budget.used_bytes->value) == 0);
}

static int connect_end(struct end *end)
{
    int pair[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
    CHECK(setsockopt(pair[1], SOL_SOCKET, SO_SNDBUF, &(int){20000}, sizeof(int)) == 0);
    end->fd = pair[0];
    return pair[1];
}

static void connect_all(struct rig *r)
{
    connection_open(r->thread, connect_end(&r->client), &(struct peer){.node_id = BOOTSTRAP_NODE});
    struct connection *c = connection_of(r);
    transport_open(&c->broker.transport, r->thread->loop.base, connect_end(&r->broker),
                   connection_on_ready, c);
    c->client_has_sent = c->broker.connected = c->admission.is_admitted = true;
    connection_wake(c);
}

static struct settings *new_settings(void)
{
    struct settings *s = settings_new();
    s->tls.sni = "b{id}.example"; /* so that a garbled response binds no port */
    s->threads = 1;
    s->limits = (struct limit_settings){
        .frame_bytes = 1 << 20, .requests_in_flight = 4, .frame_timeout_ms = 2 * TICK_MS};
    return s;
}

void rig_play(struct slice script, bool has_faults, struct rig_totals *totals)
{
    (void)signal(SIGPIPE, SIG_IGN);
    const struct setup setup = {.settings = new_settings()};
    int nowhere = open("/dev/null", O_WRONLY);
    const struct context env = {.log = log_new(nowhere),
                                .metrics = metrics_new(),
                                .settings = settings_source_new(setup.settings)};
    struct loop main_loop;
    loop_init(&main_loop);
    struct rig r = {.script = reader_of(script, false), .totals = totals, .log_end = 1};
    const union endpoint unused = {0};
    struct shared shared = {
        .env = &env,
        .broker_map = broker_map_new(&env, &main_loop, NULL, &unused),
        .filters = {{.context = &r,
                     .handles = API_LANE_QUEUES,
                     .on_request = on_request,
                     .plan_produce = plan_produce}},
        .filter_count = 1,
    };
    budget_init(&shared.budget, env.metrics);
    budget_set_limit(&shared.budget, 4 << 20);
    relay_metrics_init(&shared.metrics, &env);
    shared.accumulator = accumulator_new(&shared.budget, shared.metrics.unconfirmed_records,
                                         write_failures_hooks(&shared));
    r.thread = io_thread_new(&shared, &setup);

    connect_all(&r);
    while (r.script.rest.size > 0 && reader_ok(&r.script)) {
        play_step(&r, has_faults);
    }
    finish(&r);

    struct buffer *buffers[] = {&r.client.to_send, &r.client.received, &r.broker.to_send,
                                &r.broker.received};
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        buffer_fini(buffers[i]);
    }
    io_thread_free(r.thread);
    accumulator_free(shared.accumulator);
    broker_map_free(shared.broker_map);
    loop_fini(&main_loop);
    settings_source_free(env.settings);
    metrics_free(env.metrics);
    log_free(env.log);
    close(nowhere);
}
