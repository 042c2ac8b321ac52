/* A byte for the API key and one for the version, then a body for all that a failover reads. */
#include "base/wire/mirror_checkpoint.h"
#include "base/wire/topic_aliases.h"
#include "base/wire/transactions.h"

/* The table swaps two ids, so a second pass undoes the first. */
static void swap_ids(enum api_key key, int16_t version, struct slice body)
{
    struct topic_alias aliases[] = {{{{0}}, {{1}}}, {{{1}}, {{0}}}};
    struct buffer copy = {0};
    buffer_append(&copy, body);
    for (int pass = 0; pass < 4; pass++) {
        topic_aliases_replace((struct topic_alias_table){aliases, COUNT_OF(aliases)}, key, version,
                              pass < 2 ? MESSAGE_REQUEST : MESSAGE_RESPONSE, copy.data, copy.size);
    }
    CHECK(slice_equal(buffer_slice(&copy), body));
    topic_aliases_limit_versions(version % 2 == 1, copy.data, copy.size);
    buffer_fini(&copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct api *api = size > 2 ? api_find(data[0]) : NULL;
    if (api == NULL) {
        return 0;
    }
    struct slice body = {data + 2, size - 2};
    if (api->max_version >= 0) {
        swap_ids((enum api_key)data[0], (int16_t)(data[1] % (api->max_version + 1)), body);
    }

    struct mirror_checkpoint m;
    size_t key_size = data[1] % body.size;
    CHECK(!mirror_checkpoint_decode(slice_head(body, key_size), slice_skip(body, key_size), &m) ||
          (m.group.size + m.topic.size < key_size && m.downstream_offset >= 0));

    struct reader r = reader_of(body, false);
    struct buffer marked = {0};
    CHECK(!init_producer_id_response_mark(&r, 1, &marked) || marked.size == body.size);
    buffer_fini(&marked);
    return 0;
}
