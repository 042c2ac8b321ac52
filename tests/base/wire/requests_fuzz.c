/* A request frame without its size, as the relay reads it. */
#include "base/wire/header.h"
#include "base/wire/metadata.h"
#include "base/wire/offset_commit.h"
#include "base/wire/offset_fetch.h"
#include "base/wire/produce.h"
#include "base/wire/sasl.h"

static void check_header(const struct request_header *header)
{
    struct buffer out = {0};
    struct request_header again;
    request_head_encode(header, 0, &out);
    struct reader r = reader_of(buffer_slice(&out), false);
    CHECK(reader_bytes(&r).size == out.size - FRAME_PREFIX_BYTES);
    r = reader_of(slice_skip(buffer_slice(&out), FRAME_PREFIX_BYTES), false);
    request_header_decode_start(&r, &again);
    request_header_decode_rest(&r, &again);
    CHECK(reader_ok(&r) && r.rest.size == 0 && again.correlation_id == header->correlation_id);
    CHECK(slice_equal(again.client_id, header->client_id));
    buffer_fini(&out);
}

static void check_produce(struct reader *r, int16_t version, struct arena *arena)
{
    struct slice body = r->rest;
    struct produce_head head;
    struct produce_head forced;
    if (!produce_head_decode(r, version, &head)) {
        return;
    }
    uint8_t *copy = (uint8_t *)arena_string(arena, body);
    produce_force_acks(copy, &head);
    struct reader again = api_reader(API_PRODUCE, version, (struct slice){copy, body.size});
    CHECK(produce_head_decode(&again, version, &forced));
    CHECK(forced.acks == ACKS_ALL && forced.timeout_ms >= head.timeout_ms);
    CHECK(slice_equal(forced.transactional_id, head.transactional_id));
    CHECK(slice_equal(again.rest, r->rest));
    struct reader whole = *r;
    struct produce_partitions partitions = {0};
    CHECK(!produce_partitions_decode(&whole, version, &partitions) ||
          partitions.count <= body.size);
    free(partitions.items);
    struct produce_first_topic first;
    CHECK(!produce_first_topic_decode(r, version, &first) || first.topic_count <= body.size);
}

static void check_metadata(struct reader *r, int16_t version, struct arena *arena)
{
    struct metadata_request first;
    struct metadata_request second;
    if (!metadata_request_decode(r, version, arena, &first)) {
        return;
    }
    struct buffer out = {0};
    metadata_request_encode(&first, version, &out);
    struct reader again = api_reader(API_METADATA, version, buffer_slice(&out));
    CHECK(metadata_request_decode(&again, version, arena, &second) && again.rest.size == 0);
    CHECK(second.all_topics == first.all_topics && second.topic_count == first.topic_count);
    CHECK(second.allow_auto_topic_creation == first.allow_auto_topic_creation);
    for (size_t i = 0; i < first.topic_count; i++) {
        CHECK(slice_equal(second.topics[i].name, first.topics[i].name));
        CHECK(uuid_equal(second.topics[i].id, first.topics[i].id));
    }
    buffer_fini(&out);
}

static void check_commit(struct reader *r, const struct request_header *header, struct arena *arena)
{
    bool is_from_member = offset_commit_is_from_member(*r, header->api_key, header->version);
    struct offset_commit_request m;
    if (header->api_key == API_OFFSET_COMMIT
            ? offset_commit_request_decode(r, header->version, arena, &m)
            : txn_offset_commit_request_decode(r, header->version, arena, &m)) {
        CHECK(is_from_member == (m.generation_id_or_member_epoch >= 0));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct request_header header;
    struct reader r = reader_of((struct slice){data, size}, false);
    request_header_decode_start(&r, &header);
    const struct api *api = api_find((int)header.api_key);
    if (api == NULL || header.version < 0 || header.version > api->max_version) {
        return 0;
    }
    request_header_decode_rest(&r, &header);
    if (!reader_ok(&r)) {
        return 0;
    }
    check_header(&header);

    struct arena arena = {0};
    struct slice field;
    size_t count = 0;
    switch (header.api_key) {
    case API_PRODUCE:
        check_produce(&r, header.version, &arena);
        break;
    case API_METADATA:
        check_metadata(&r, header.version, &arena);
        break;
    case API_OFFSET_COMMIT:
    case API_TXN_OFFSET_COMMIT:
        check_commit(&r, &header, &arena);
        break;
    case API_OFFSET_FETCH:
        (void)offset_fetch_whole_groups(&r, header.version, &arena, &count);
        CHECK(count == 0 || reader_ok(&r));
        break;
    case API_SASL_HANDSHAKE:
        CHECK(sasl_handshake_request_decode(&r, &field) == (field.data != NULL));
        break;
    case API_SASL_AUTHENTICATE:
        CHECK(sasl_authenticate_request_decode(&r, &field) == (field.data != NULL));
        break;
    default:
        break;
    }
    arena_fini(&arena);
    return 0;
}
