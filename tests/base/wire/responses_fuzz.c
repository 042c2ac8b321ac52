/* A byte for the API key and one for the version, then a broker's response without its size. */
#include "base/wire/addresses.h"
#include "base/wire/api_versions.h"
#include "base/wire/consumer_group_describe.h"
#include "base/wire/delete_acls.h"
#include "base/wire/describe_client_quotas.h"
#include "base/wire/describe_cluster.h"
#include "base/wire/describe_log_dirs.h"
#include "base/wire/header.h"
#include "base/wire/heartbeat.h"
#include "base/wire/offset_commit.h"
#include "base/wire/offset_fetch.h"
#include "base/wire/produce.h"
#include "base/wire/sasl.h"

static const char proxy_host[] = "holdfast.example";

static bool advertise(void *context, const struct broker_entry *broker, struct address *address)
{
    const bool *already_rewritten = context;
    CHECK(!*already_rewritten || (slice_is(broker->host, proxy_host) && broker->node_id % 4 != 3));
    return broker->node_id % 4 != 3 && address_init(address, slice_of(proxy_host), 17092);
}

/* What a client would get is well formed, has only our addresses, and needs no more rewriting. */
static void check_addresses(struct reader r, enum api_key key, int16_t version)
{
    bool already_rewritten = false;
    struct address_map map = {&already_rewritten, advertise};
    struct buffer first = {0};
    struct buffer second = {0};
    struct slice sent = r.rest;
    enum rewrite_result result = addresses_rewrite(&r, key, version, &map, &first);
    if (result != REWRITE_MALFORMED) {
        CHECK((result == REWRITE_CHANGED) == (first.size > 0));
        sent = result == REWRITE_CHANGED ? buffer_slice(&first) : sent;
        already_rewritten = true;
        r = api_reader(key, version, sent);
        result = addresses_rewrite(&r, key, version, &map, &second);
        CHECK(result == REWRITE_UNCHANGED ||
              (result == REWRITE_CHANGED && slice_equal(buffer_slice(&second), sent)));
    }
    buffer_fini(&first);
    buffer_fini(&second);
}

static void check_metadata(struct reader *r, int16_t version)
{
    struct arena arena = {0};
    struct buffer written[2] = {0};
    struct metadata_response m;
    if (metadata_response_decode(r, version, &arena, &m)) {
        metadata_response_encode(&m, version, &written[0]);
        *r = api_reader(API_METADATA, version, buffer_slice(&written[0]));
        CHECK(metadata_response_decode(r, version, &arena, &m) && r->rest.size == 0);
        metadata_response_encode(&m, version, &written[1]);
        CHECK(slice_equal(buffer_slice(&written[0]), buffer_slice(&written[1])));
    }
    buffer_fini(&written[0]);
    buffer_fini(&written[1]);
    arena_fini(&arena);
}

static void check_api_versions(struct reader *r, int16_t version)
{
    (void)api_versions_has_feature(r->rest, "share.version");
    struct buffer written[2] = {0};
    struct versions common = {0};
    if (api_versions_cut(r, &common, &written[0])) {
        for (enum api_key key = 0; key < API_KEY_COUNT; key++) {
            CHECK(versions_newest(&common, key) <= api_find((int)key)->max_version);
        }
        *r = api_reader(API_API_VERSIONS, version, buffer_slice(&written[0]));
        CHECK(api_versions_cut(r, &common, &written[1]));
        CHECK(slice_equal(buffer_slice(&written[0]), buffer_slice(&written[1])));
        struct reader cut = reader_of(buffer_slice(&written[0]), r->flexible);
        api_versions_offer_share(&cut, &written[1]);
        CHECK(reader_ok(&cut));
    }
    buffer_fini(&written[0]);
    buffer_fini(&written[1]);
}

static void check_outcome(void *version, const struct produce_outcome *outcome)
{
    CHECK((outcome->topic.data == NULL) == (*(int16_t *)version >= 13));
}

static void check_own_response(struct reader *r, enum api_key key, int16_t version)
{
    struct arena arena = {0};
    if (key == API_OFFSET_FETCH) {
        struct offset_fetch_batch batch;
        CHECK(offset_fetch_batch_decode(r, version, &arena, &batch) == reader_ok(r));
    } else if (key == API_DELETE_ACLS) {
        struct delete_acls_response acls;
        CHECK(delete_acls_response_decode(r, version, &arena, &acls) == reader_ok(r));
    } else if (key == API_DESCRIBE_CLIENT_QUOTAS) {
        struct describe_client_quotas_response quotas;
        CHECK(describe_client_quotas_response_decode(r, version, &arena, &quotas) == reader_ok(r));
    } else if (key != API_DESCRIBE_LOG_DIRS) {
        struct topic_list list;
        CHECK(offset_commit_outcome_decode(r, key, version, &arena, &list) == reader_ok(r));
    } else {
        struct describe_log_dirs_response dirs;
        CHECK(describe_log_dirs_response_decode(r, &arena, &dirs) == reader_ok(r));
    }
    arena_fini(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reader r = reader_of((struct slice){data, size}, false);
    enum api_key key = (enum api_key)(uint8_t)reader_int8(&r);
    int16_t version = (uint8_t)reader_int8(&r);
    const struct api *api = api_find((int)key);
    if (api == NULL || version > api->max_version) {
        return 0;
    }
    (void)response_header_decode(&r, key, version);
    if (addresses_possible(key, version)) {
        check_addresses(r, key, version);
    }

    struct sasl_response response;
    int32_t operations = 0;
    switch (key) {
    case API_PRODUCE:
        CHECK(produce_response_scan(&r, version, check_outcome, &version) == reader_ok(&r));
        break;
    case API_METADATA:
        check_metadata(&r, version);
        break;
    case API_API_VERSIONS:
        check_api_versions(&r, version);
        break;
    case API_SASL_HANDSHAKE:
        CHECK(sasl_handshake_response_decode(&r, &response) || response.error_code == 0);
        break;
    case API_SASL_AUTHENTICATE:
        CHECK(sasl_authenticate_response_decode(&r, &response) == (response.token.data != NULL));
        break;
    case API_DESCRIBE_CLUSTER:
        CHECK(describe_cluster_probe_decode(&r, &response.error_code, &operations) ||
              operations == 0);
        break;
    case API_CONSUMER_GROUP_DESCRIBE:
        CHECK(group_state_probe_decode(&r, &response.error_code, &response.token) == reader_ok(&r));
        break;
    case API_HEARTBEAT:
        CHECK(heartbeat_probe_decode(&r, &response.error_code) || response.error_code == 0);
        break;
    case API_OFFSET_COMMIT:
    case API_TXN_OFFSET_COMMIT:
    case API_OFFSET_FETCH:
    case API_DELETE_ACLS:
    case API_DESCRIBE_CLIENT_QUOTAS:
    case API_DESCRIBE_LOG_DIRS:
        check_own_response(&r, key, version);
        break;
    default:
        break;
    }
    return 0;
}
