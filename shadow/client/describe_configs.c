#include "shadow/client/client.h"

struct describe_configs_call {
    enum config_owner owner;
    const struct config_view *requested;
    size_t requested_count;
    struct config_view *results;
    size_t result_count;
};

static void encode(const struct kafka_request *request, struct buffer *body)
{
    const struct describe_configs_call *call = request->context;
    describe_configs_request_encode(call->owner, call->requested, call->requested_count,
                                    request->version, body);
}

static bool decode(struct kafka_request *request, struct call_ctx *ctx)
{
    (void)ctx;
    struct describe_configs_call *call = request->context;
    return describe_configs_response_decode(&request->response, request->version, request->arena,
                                            &call->results, &call->result_count);
}

static int compare_views(const void *a, const void *b)
{
    return slice_compare(((const struct config_view *)a)->name,
                         ((const struct config_view *)b)->name);
}

bool client_describe_configs(const struct client *client, const struct address *address,
                             enum config_owner owner, struct config_view *views, size_t count,
                             struct arena *arena, struct failure *failure)
{
    struct describe_configs_call call = {owner, views, .requested_count = count};
    struct kafka_request request = {
        .key = API_DESCRIBE_CONFIGS,
        .min_version = DESCRIBE_CONFIGS_OLDEST_VERSION,
        .max_version = KAFKA_NEWEST_VERSION,
        .arena = arena,
        .encode = encode,
        .decode = decode,
        .context = &call,
    };
    struct client_target target = address != NULL ? TO_BROKER(address) : TO_ANY_BROKER;
    if (!client_request(client, target, &request, NULL, failure)) {
        return false;
    }
    qsort(call.results, call.result_count, sizeof *call.results, compare_views);
    for (size_t i = 0; i < count; i++) {
        const struct config_view *found =
            bsearch(&views[i], call.results, call.result_count, sizeof *found, compare_views);
        if (found == NULL) {
            return failure_set(failure,
                               "DescribeConfigs failed: the broker's answer is not complete");
        }
        views[i] = *found;
    }
    return true;
}
