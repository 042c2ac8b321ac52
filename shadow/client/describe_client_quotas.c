#include "base/wire/describe_client_quotas.h"
#include "base/wire/errors.h"
#include "shadow/client/client.h"

static void encode(const struct kafka_request *request, struct buffer *body)
{
    describe_client_quotas_all_encode(request->version, body);
}

static bool decode(struct kafka_request *request, struct call_ctx *ctx)
{
    (void)ctx;
    return describe_client_quotas_response_decode(&request->response, request->version,
                                                  request->arena, request->context);
}

bool client_describe_quotas(const struct client *client, struct arena *arena,
                            struct describe_client_quotas_response *quotas, struct failure *failure)
{
    struct kafka_request request = {
        .key = API_DESCRIBE_CLIENT_QUOTAS,
        .max_version = 1,
        .arena = arena,
        .encode = encode,
        .decode = decode,
        .context = quotas,
    };
    if (!client_request(client, TO_ANY_BROKER, &request, NULL, failure)) {
        return false;
    }
    return quotas->error_code == ERROR_NONE ||
           failure_set(failure,
                       "the broker responds with error %d; this needs DescribeConfigs on "
                       "the cluster",
                       quotas->error_code);
}
