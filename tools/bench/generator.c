/*
 * generator HOST PORT plain|tls FRAME_FILE CONNECTIONS IN_FLIGHT MILLISECONDS RELAY_PID
 *
 * Sends one request over and over, and prints as JSON what it moved and what CPU that took of the
 * relay, unless its pid is 0. Connecting is not measured. The request is a Produce v12 or v13, or a
 * Fetch v15, for one partition. An answer that is out of order or has an error ends the run, so
 * that a relay cannot look cheap by failing.
 */
#include <err.h>
#include <netdb.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <time.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/wire/errors.h"
#include "base/wire/header.h"
#include "tools/bench/link.h"

enum {
    CONNECTIONS_MAX = 1000,
    IN_FLIGHT_MAX = 64,
    CORRELATION_ID_OFFSET = FRAME_PREFIX_BYTES + 2 * sizeof(int16_t),
    PATIENCE_S = 60
};

struct connection {
    struct link *link;
    int32_t sent;
    int32_t answered;
    int64_t sent_ns[IN_FLIGHT_MAX];
};

struct run {
    struct connection *connections;
    size_t connection_count;
    struct buffer frame;
    struct request_header header;
    size_t bytes;
    struct buffer round_trips_ns; /* of int64_t */
};

static int64_t read_clock_ns(clockid_t clock)
{
    struct timespec now;
    CHECK(clock_gettime(clock, &now) == 0);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static int64_t now_ns(void)
{
    return read_clock_ns(CLOCK_MONOTONIC);
}

static int64_t cpu_ns(pid_t pid)
{
    clockid_t clock = 0;
    CHECK(clock_getcpuclockid(pid, &clock) == 0);
    return pid != 0 ? read_clock_ns(clock) : 0;
}

static void send_request(struct run *run, struct connection *to)
{
    writer_patch_int32(run->frame.data, CORRELATION_ID_OFFSET, to->sent);
    to->sent_ns[to->sent++ % IN_FLIGHT_MAX] = now_ns();
    if (!link_send(to->link, buffer_slice(&run->frame))) {
        errx(1, "could not send request %d", to->sent);
    }
    run->bytes += run->frame.size;
}

static int16_t partition_error(struct reader *r, const struct request_header *header)
{
    if (header->api_key == API_FETCH) {
        (void)reader_take(r, 10); /* ThrottleTimeMs, ErrorCode, SessionId */
    }
    bool has_topic = reader_array(r) == 1;
    if (header->version >= 13) {
        (void)reader_uuid(r);
    } else {
        (void)reader_string(r);
    }
    bool has_partition = reader_array(r) == 1;
    (void)reader_int32(r);
    int16_t error_code = reader_int16(r);
    if (!has_topic || !has_partition || !reader_ok(r)) {
        return ERROR_UNKNOWN_SERVER_ERROR;
    }
    return error_code;
}

static void receive_answer(struct run *run, struct connection *from)
{
    struct slice head;
    size_t size = 0;
    if (!link_receive(from->link, &head, &size)) {
        errx(1, "request %d got no answer", from->answered);
    }
    int64_t round_trip_ns = now_ns() - from->sent_ns[from->answered % IN_FLIGHT_MAX];
    buffer_append(&run->round_trips_ns, (struct slice){(uint8_t *)&round_trip_ns, sizeof(int64_t)});
    run->bytes += size;

    struct reader r = reader_of(head, false);
    if (response_header_decode(&r, run->header.api_key, run->header.version) != from->answered++) {
        errx(1, "an answer came out of order");
    }
    int16_t error_code = partition_error(&r, &run->header);
    if (error_code != ERROR_NONE) {
        errx(1, "a request failed with error %d (%s)", error_code, error_name(error_code));
    }
}

/* The connections take turns, so each keeps its requests in flight while the others are served. */
static void keep_busy(struct run *run, int64_t in_flight, int64_t end_ns)
{
    struct connection *end = run->connections + run->connection_count;
    for (struct connection *each = run->connections; each < end; each++) {
        while (each->sent - each->answered < in_flight) {
            send_request(run, each);
        }
    }
    while (run->connections->answered < run->connections->sent) {
        bool goes_on = now_ns() < end_ns;
        for (struct connection *each = run->connections; each < end; each++) {
            receive_answer(run, each);
            if (goes_on) {
                send_request(run, each);
            }
        }
    }
}

static int compare_int64(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static void print_result(struct run *run, int64_t elapsed_ns, int64_t relay_ns)
{
    int64_t *times_ns = (void *)run->round_trips_ns.data;
    size_t count = run->round_trips_ns.size / sizeof *times_ns;
    CHECK(times_ns != NULL);
    qsort(times_ns, count, sizeof *times_ns, compare_int64);
    int64_t p50_ns = times_ns[count / 2];
    int64_t p99_ns = times_ns[count * 99 / 100];
    printf("{\"requests\": %zu, \"bytes\": %zu, \"seconds\": %f, \"p50_us\": %f, \"p99_us\": %f, "
           "\"cpu_seconds\": %.9f}\n",
           count, run->bytes, (double)elapsed_ns / 1e9, (double)p50_ns / 1e3, (double)p99_ns / 1e3,
           (double)relay_ns / 1e9);
}

static struct link *dial(const char *host, const char *port, bool tls)
{
    struct addrinfo *found = NULL;
    int error = getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (error != 0) {
        errx(1, "cannot resolve %s: %s", host, gai_strerror(error));
    }
    struct timeval patience = {.tv_sec = PATIENCE_S};
    int fd = socket(found->ai_family, SOCK_STREAM, 0);
    if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) != 0 ||
        connect(fd, found->ai_addr, found->ai_addrlen) != 0) {
        err(1, "cannot connect to %s, port %s", host, port);
    }
    freeaddrinfo(found);
    return link_new(fd, tls ? SSL_CTX_new(TLS_client_method()) : NULL);
}

static int64_t number_of(const char *word, int64_t min, int64_t max)
{
    int64_t number = 0;
    if (!slice_to_int64(slice_of(word), &number) || number < min || number > max) {
        errx(2, "%s is not a number from %lld to %lld", word, (long long)min, (long long)max);
    }
    return number;
}

int main(int count, char **arguments)
{
    if (count != 9) {
        errx(2, "usage: generator HOST PORT plain|tls FRAME_FILE CONNECTIONS IN_FLIGHT "
                "MILLISECONDS RELAY_PID");
    }
    struct run run = {.connection_count = (size_t)number_of(arguments[5], 1, CONNECTIONS_MAX)};
    int64_t in_flight = number_of(arguments[6], 1, IN_FLIGHT_MAX);
    int64_t duration_ms = number_of(arguments[7], 0, INT32_MAX);
    pid_t relay = (pid_t)number_of(arguments[8], 0, INT32_MAX);
    struct failure failure;
    if (!file_read(arguments[4], INT32_MAX, &run.frame, &failure)) {
        errx(1, "%s", failure.cause);
    }
    struct reader r = reader_of(slice_skip(buffer_slice(&run.frame), FRAME_PREFIX_BYTES), false);
    request_header_decode_start(&r, &run.header);
    signal(SIGPIPE, SIG_IGN);
    run.connections = mem_array(run.connection_count, sizeof *run.connections);
    for (size_t i = 0; i < run.connection_count; i++) {
        run.connections[i].link =
            dial(arguments[1], arguments[2], strcmp(arguments[3], "tls") == 0);
    }
    keep_busy(&run, 1, 0); /* so that the relay has connected too */
    run.bytes = run.round_trips_ns.size = 0;

    int64_t start_ns = now_ns();
    int64_t relay_start_ns = cpu_ns(relay);
    keep_busy(&run, in_flight, start_ns + duration_ms * 1000000);
    print_result(&run, now_ns() - start_ns, cpu_ns(relay) - relay_start_ns);
    for (size_t i = 0; i < run.connection_count; i++) {
        link_free(run.connections[i].link);
    }
    free(run.connections);
    buffer_fini(&run.frame);
    buffer_fini(&run.round_trips_ns);
    return 0;
}
