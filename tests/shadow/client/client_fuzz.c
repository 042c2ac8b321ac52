/* What holdfast's own client alone reads from a broker. The first byte picks the message. */
#include "base/wire/metadata.h"
#include "base/wire/offset_for_leader_epoch.h"
#include "shadow/client/cluster_view.h"
#include "shadow/login/scram.h"

static void read_scram(struct slice message, bool is_challenge)
{
    struct buffer out = {0};
    struct failure failure;
    struct scram scram;
    scram_init(&scram, "SCRAM-SHA-256", "user", "abc", &out);
    if (!is_challenge) {
        (void)!scram_verify(&scram, message, &failure);
    } else if (scram_prove(&scram, message, "pencil", &out, &failure)) {
        CHECK(slice_starts_with(message, slice_of("r=abc")));
        CHECK(!scram_verify(&scram, message, &failure));
    }
    scram_fini(&scram);
    buffer_fini(&out);
}

static void read_metadata(struct slice message, bool all_topics)
{
    struct topic_ref asked[] = {{.name = slice_of("a")}, {.name = slice_of("")}};
    struct metadata_request request = {all_topics, asked, .topic_count = COUNT_OF(asked)};
    struct reader r = api_reader(API_METADATA, METADATA_BY_ID_VERSION, message);
    struct arena arena = {0};
    struct metadata_response response;
    struct cluster_view view;
    struct failure failure;
    if (metadata_response_decode(&r, METADATA_BY_ID_VERSION, &arena, &response) &&
        cluster_view_init(&view, &request, &response, &arena, &failure)) {
        CHECK(view.topic_count == (all_topics ? response.topic_count : COUNT_OF(asked)));
    }
    arena_fini(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0) {
        return 0;
    }
    struct slice message = {data + 1, size - 1};
    bool is_even = data[0] % 2 == 0;
    if (data[0] % 6 < 2) {
        read_scram(message, is_even);
    } else if (data[0] % 6 < 4) {
        read_metadata(message, is_even);
    } else {
        struct reader r = reader_of(message, is_even);
        struct arena arena = {0};
        struct topic_list list;
        CHECK(!offset_for_leader_epoch_response_decode(&r, is_even ? 4 : 2, &arena, &list) ||
              list.topic_count < size);
        arena_fini(&arena);
    }
    return 0;
}
