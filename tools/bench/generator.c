/*
 * generator HOST PORT plain|tls FRAME_FILE IN_FLIGHT MILLISECONDS
 *
 * Sends one request over and over, and prints what it moved as JSON. The
 * request is a Produce v13 or a Fetch v15 for one partition. An answer that is out of order or has
 * an error ends the run, so that a relay cannot look cheap by failing.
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
    IN_FLIGHT_MAX = 64,
    CORRELATION_ID_OFFSET = FRAME_PREFIX_BYTES + 2 * sizeof(int16_t),
    PATIENCE_S = 60
};

struct run {
    struct link *link;
    struct buffer frame;
    struct request_header header;
    int32_t sent;
    int32_t answered;
    size_t bytes;
    int64_t sent_ns[IN_FLIGHT_MAX];
    struct buffer round_trips_ns; /* of int64_t */
};

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void send_request(struct run *run)
{
    writer_patch_int32(run->frame.data, CORRELATION_ID_OFFSET, run->sent);
    run->sent_ns[run->sent++ % IN_FLIGHT_MAX] = now_ns();
    if (!link_send(run->link, buffer_slice(&run->frame))) {
        errx(1, "could not send request %d", run->sent);
    }
    run->bytes += run->frame.size;
}

static int16_t partition_error(struct reader *r, enum api_key key)
{
    if (key == API_FETCH) {
        (void)reader_take(r, 10); /* ThrottleTimeMs, ErrorCode, SessionId */
    }
    bool has_topic = reader_array(r) == 1;
    (void)reader_uuid(r);
    bool has_partition = reader_array(r) == 1;
    (void)reader_int32(r);
    int16_t error_code = reader_int16(r);
    if (!has_topic || !has_partition || !reader_ok(r)) {
        return ERROR_UNKNOWN_SERVER_ERROR;
    }
    return error_code;
}

static void receive_answer(struct run *run)
{
    struct slice head;
    size_t size = 0;
    if (!link_receive(run->link, &head, &size)) {
        errx(1, "request %d got no answer", run->answered);
    }
    int64_t round_trip_ns = now_ns() - run->sent_ns[run->answered % IN_FLIGHT_MAX];
    buffer_append(&run->round_trips_ns, (struct slice){(uint8_t *)&round_trip_ns, sizeof(int64_t)});
    run->bytes += size;

    struct reader r = reader_of(head, false);
    if (response_header_decode(&r, run->header.api_key, run->header.version) != run->answered++) {
        errx(1, "an answer came out of order");
    }
    int16_t error_code = partition_error(&r, run->header.api_key);
    if (error_code != ERROR_NONE) {
        errx(1, "a request failed with error %d (%s)", error_code, error_name(error_code));
    }
}

static int compare_int64(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static void print_result(struct run *run, int64_t elapsed_ns)
{
    int64_t *times_ns = (void *)run->round_trips_ns.data;
    size_t count = (size_t)run->answered;
    CHECK(times_ns != NULL);
    qsort(times_ns, count, sizeof *times_ns, compare_int64);
    int64_t p50_ns = times_ns[count / 2];
    int64_t p99_ns = times_ns[count * 99 / 100];
    printf("{\"requests\": %zu, \"bytes\": %zu, \"seconds\": %f, \"p50_us\": %f, \"p99_us\": %f}\n",
           count, run->bytes, (double)elapsed_ns / 1e9, (double)p50_ns / 1e3, (double)p99_ns / 1e3);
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

int main(int count, char **arguments)
{
    int64_t in_flight = 0;
    int64_t duration_ms = 0;
    if (count != 7 || !slice_to_int64(slice_of(arguments[5]), &in_flight) || in_flight < 1 ||
        in_flight > IN_FLIGHT_MAX || !slice_to_int64(slice_of(arguments[6]), &duration_ms)) {
        errx(2, "usage: generator HOST PORT plain|tls FRAME_FILE IN_FLIGHT MILLISECONDS");
    }
    struct run run = {0};
    struct failure failure;
    if (!file_read(arguments[4], INT32_MAX, &run.frame, &failure)) {
        errx(1, "%s", failure.cause);
    }
    struct reader r = reader_of(slice_skip(buffer_slice(&run.frame), FRAME_PREFIX_BYTES), false);
    request_header_decode_start(&r, &run.header);
    signal(SIGPIPE, SIG_IGN);
    run.link = dial(arguments[1], arguments[2], strcmp(arguments[3], "tls") == 0);

    int64_t start_ns = now_ns();
    while (run.sent < in_flight) {
        send_request(&run);
    }
    while (run.answered < run.sent) {
        receive_answer(&run);
        if (now_ns() - start_ns < duration_ms * 1000000) {
            send_request(&run);
        }
    }
    print_result(&run, now_ns() - start_ns);
    link_free(run.link);
    buffer_fini(&run.frame);
    buffer_fini(&run.round_trips_ns);
    return 0;
}
