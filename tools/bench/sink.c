/*
 * sink PORT [CERTIFICATE_BUNDLE]
 *
 * Stands in for a cluster of one broker and one topic, at a fraction of its cost. It accepts any
 * Produce and keeps nothing, and answers a Fetch with as many zeros as that asks for.
 */
#include <err.h>
#include <pthread.h>
#include <signal.h>

#include "base/wire/errors.h"
#include "base/wire/header.h"
#include "base/wire/metadata.h"
#include "tools/bench/link.h"

enum {
    NODE_ID = 1,
    STACK_BYTES = 256 * 1024
};

static const struct uuid topic_id = {{1}};

/* Key, oldest version, newest version. */
static const int16_t offered[][3] = {
    {API_PRODUCE, 12, 13}, {API_FETCH, 15, 15}, {API_METADATA, 0, 13}, {API_API_VERSIONS, 0, 5}};

static void write_api_versions(struct writer *w, int16_t version)
{
    writer_int16(w, ERROR_NONE);
    writer_array(w, COUNT_OF(offered));
    for (size_t i = 0; i < COUNT_OF(offered); i++) {
        for (size_t column = 0; column < COUNT_OF(offered[i]); column++) {
            writer_int16(w, offered[i][column]);
        }
        writer_tags(w);
    }
    if (version >= 1) {
        writer_int32(w, 0); /* ThrottleTimeMs */
    }
    writer_tags(w);
}

static void write_metadata(struct buffer *out, int16_t version, const struct link *link)
{
    struct sockaddr_in own = {0};
    CHECK(getsockname(link->fd, (struct sockaddr *)&own, &(socklen_t){sizeof own}) == 0);
    struct arena arena = {0};
    struct int32_list nodes = int32_list_of(&arena, (int32_t[]){NODE_ID}, 1);
    struct metadata_partition partition = {
        .leader_id = NODE_ID, .replica_nodes = nodes, .isr_nodes = nodes};
    struct metadata_topic topic = {.name = slice_of("bench"),
                                   .topic_id = topic_id,
                                   .partitions = &partition,
                                   .partition_count = 1,
                                   .topic_authorized_operations = INT32_MAX};
    struct broker_entry broker = {NODE_ID, slice_of("127.0.0.1"), ntohs(own.sin_port), SLICE_NULL};
    struct metadata_response response = {.brokers = &broker,
                                         .broker_count = 1,
                                         .cluster_id = slice_of("sink"),
                                         .controller_id = NODE_ID,
                                         .topics = &topic,
                                         .topic_count = 1};
    metadata_response_encode(&response, version, out);
    arena_fini(&arena);
}

static void write_zeros(struct writer *w, size_t size)
{
    memset(buffer_reserve(w->out, size), 0, size);
    w->out->size += size;
}

static void open_partition(struct writer *w, bool has_topic_id)
{
    writer_array(w, 1);
    if (has_topic_id) {
        writer_uuid(w, topic_id);
    } else {
        writer_string(w, slice_of("bench"));
    }
    writer_array(w, 1);
    writer_int32(w, 0);
    writer_int16(w, ERROR_NONE);
    write_zeros(w, 3 * sizeof(int64_t)); /* offsets, and the time of a Produce */
}

static void write_produce(struct writer *w, int16_t version)
{
    open_partition(w, version >= 13);
    writer_array(w, 0);                    /* RecordErrors */
    writer_nullable_string(w, SLICE_NULL); /* ErrorMessage */
    writer_tags(w);
    writer_tags(w);
    writer_int32(w, 0); /* ThrottleTimeMs */
    writer_tags(w);
}

static void write_fetch(struct writer *w, struct reader *request)
{
    (void)reader_take(request, 2 * sizeof(int32_t)); /* MaxWaitMs, MinBytes */
    size_t max_bytes = (uint32_t)reader_int32(request);
    write_zeros(w, 10); /* ThrottleTimeMs, ErrorCode, SessionId */
    open_partition(w, true);
    writer_null_array(w); /* AbortedTransactions */
    writer_int32(w, -1);  /* PreferredReadReplica */
    writer_array(w, max_bytes);
    write_zeros(w, max_bytes);
    writer_tags(w);
    writer_tags(w);
    writer_tags(w);
}

/* Leaves `frame` empty for a request that is not offered. */
static void make_answer(const struct link *link, const struct request_header *header,
                        struct reader *request, struct buffer *frame)
{
    struct buffer body = {0};
    struct writer w = {&body, request->flexible};
    switch (header->api_key) {
    case API_API_VERSIONS:
        write_api_versions(&w, header->version);
        break;
    case API_METADATA:
        write_metadata(&body, header->version, link);
        break;
    case API_PRODUCE:
        write_produce(&w, header->version);
        break;
    case API_FETCH:
        write_fetch(&w, request);
        break;
    default:
        break;
    }
    frame->size = 0;
    if (body.size > 0) {
        response_head_encode(header, body.size, frame);
        buffer_append(frame, buffer_slice(&body));
    }
    buffer_fini(&body);
}

static void *serve(void *link)
{
    struct buffer answer = {0};
    struct request_header last = {.version = -1};
    struct slice head;
    size_t size = 0;
    while (link_receive(link, &head, &size)) {
        struct request_header header;
        struct reader r = reader_of(head, false);
        request_header_decode_start(&r, &header);
        request_header_decode_rest(&r, &header);
        /* A generator repeats one request, so the last answer serves again. */
        if (header.api_key != last.api_key || header.version != last.version) {
            make_answer(link, &header, &r, &answer);
            last = header;
        }
        if (answer.size == 0) {
            break;
        }
        writer_patch_int32(answer.data, FRAME_PREFIX_BYTES, header.correlation_id);
        if (!link_send(link, buffer_slice(&answer))) {
            break;
        }
    }
    buffer_fini(&answer);
    link_free(link);
    return NULL;
}

static struct sockaddr_in loopback(const char *port)
{
    int64_t number = 0;
    CHECK(slice_to_int64(slice_of(port), &number));
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)number),
                                .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

int main(int count, char **arguments)
{
    if (count != 2 && count != 3) {
        errx(2, "usage: sink PORT [CERTIFICATE_BUNDLE]");
    }
    SSL_CTX *context = count == 3 ? SSL_CTX_new(TLS_server_method()) : NULL;
    if (count == 3 && (SSL_CTX_use_certificate_chain_file(context, arguments[2]) != 1 ||
                       SSL_CTX_use_PrivateKey_file(context, arguments[2], SSL_FILETYPE_PEM) != 1)) {
        errx(1, "%s lacks a certificate or its key", arguments[2]);
    }
    struct sockaddr_in address = loopback(arguments[1]);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(listener, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(listener, SOMAXCONN) != 0) {
        err(1, "cannot listen on port %s", arguments[1]);
    }
    signal(SIGPIPE, SIG_IGN);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    for (int fd = 0; (fd = accept(listener, NULL, NULL)) >= 0;) {
        pthread_t thread;
        CHECK(pthread_create(&thread, &attributes, serve, link_new(fd, context)) == 0);
    }
    err(1, "cannot accept");
}
