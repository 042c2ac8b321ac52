#include "shadow/client/partition_read.h"

#include "base/wire/records/record_batch.h"

enum {
    GROWTH_MAX = 64 /* by decompression, after which the rest waits for the next read */
};

static const char *take_records(struct partition_read *read, struct fetch_conn_read *fetched,
                                struct arena *arena)
{
    struct decompressor decompressor = {0};
    struct header_room headers = {0};
    struct decoded_batches decoded = record_batch_read_batches(
        fetched, (size_t)read->max_bytes * GROWTH_MAX, &decompressor, arena);
    for (struct log_batch *batch = decoded.batches; batch != NULL; batch = batch->next) {
        struct record record;
        while (batch->rest.size > 0 && record_batch_read_record(batch, &headers, &record)) {
            if (record.offset >= read->offset) {
                read->on_record(read->context, &record);
            }
        }
    }
    free(headers.items);
    decompressor_fini(&decompressor);
    read->next_offset = decoded.next_offset;
    read->stable_end = fetched->stable_end;
    return decoded.error;
}

enum partition_read_result partition_read(struct fetch_conn *conn, struct partition_read *read,
                                          struct failure *failure)
{
    struct arena arena = {0};
    const struct fetch_conn_read asked = {.topic = slice_of(read->topic),
                                          .partition = read->partition,
                                          .leader_epoch = -1,
                                          .offset = read->offset,
                                          .max_bytes = read->max_bytes};
    struct fetch_conn_request request = {&asked, 1, .max_bytes = read->max_bytes};
    struct fetch_conn_response response;
    enum partition_read_result result = PARTITION_DISCONNECTED;
    read->next_offset = read->offset;
    if (fetch_conn_fetch(conn, &request, &arena, &response, failure)) {
        struct fetch_conn_read fetched = response.count > 0 ? response.reads[0] : asked;
        fetched.offset = asked.offset;
        const char *error = response.count == 0                          ? "its leader throttles"
                            : fetched.outcome == FETCH_CONN_REFUSED      ? fetched.cause
                            : fetched.outcome == FETCH_CONN_OUT_OF_RANGE ? "its log has changed"
                            : fetched.outcome == FETCH_CONN_MOVED
                                ? "its leader has moved"
                                : take_records(read, &fetched, &arena);
        result = error == NULL                           ? PARTITION_READ
                 : fetched.outcome == FETCH_CONN_REFUSED ? PARTITION_REFUSED
                                                         : PARTITION_FAILED;
        if (error != NULL) {
            failure_set(failure, "%s", error);
        }
    }
    arena_fini(&arena);
    return result;
}
