#include "base/wire/describe_log_dirs.h"
#include "shadow/client/client.h"

struct log_sizes_call {
    struct log_bytes *logs;
    size_t count;
};

static void encode(const struct kafka_request *request, struct buffer *body)
{
    const struct log_sizes_call *call = request->context;
    struct topic_list list = {.topics =
                                  arena_array(request->arena, call->count, sizeof *list.topics)};
    struct partition_entry *entries = arena_array(request->arena, call->count, sizeof *entries);
    for (size_t i = 0; i < call->count; i++) {
        if (i == 0 || strcmp(call->logs[i].topic, call->logs[i - 1].topic) != 0) {
            list.topics[list.topic_count++] = (struct topic_entry){
                .ref.name = slice_of(call->logs[i].topic), .partitions = &entries[i]};
        }
        entries[i].index = call->logs[i].partition;
        list.topics[list.topic_count - 1].partition_count++;
    }
    describe_log_dirs_request_encode(&list, body);
}

/* A log that moves between two folders is in both, and the copy is the smaller. */
static bool decode(struct kafka_request *request, struct call_ctx *ctx)
{
    (void)ctx;
    const struct log_sizes_call *call = request->context;
    struct describe_log_dirs_response response;
    if (!describe_log_dirs_response_decode(&request->response, request->arena, &response)) {
        return false;
    }
    for (size_t i = 0; i < response.dir_count; i++) {
        struct partition_lookup found = partition_lookup_of(&response.dirs[i].list, request->arena);
        for (struct log_bytes *log = call->logs; log < call->logs + call->count; log++) {
            const struct partition_entry *entry =
                partition_lookup_find(found, slice_of(log->topic), log->partition);
            if (entry != NULL && entry->offset > log->bytes) {
                log->bytes = entry->offset;
            }
        }
    }
    return true;
}

void client_log_sizes(const struct client *client, const struct address *leader,
                      struct log_bytes *logs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        logs[i].bytes = -1;
    }
    struct arena arena = {0};
    struct kafka_request request = {
        .key = API_DESCRIBE_LOG_DIRS,
        .min_version = DESCRIBE_LOG_DIRS_SENT_VERSION,
        .max_version = DESCRIBE_LOG_DIRS_SENT_VERSION,
        .arena = &arena,
        .encode = encode,
        .decode = decode,
        .context = &(struct log_sizes_call){logs, count},
    };
    (void)!client_request(client, TO_BROKER(leader), &request, NULL, NULL);
    arena_fini(&arena);
}
