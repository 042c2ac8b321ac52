#include "base/wire/api_versions.h"

#include "base/wire/errors.h"

enum {
    TAG_FINALIZED_FEATURES_EPOCH = 1,
    TAG_FINALIZED_FEATURES = 2,
};

static void write_row(struct writer *w, int16_t key, int16_t oldest, int16_t newest)
{
    writer_int16(w, key);
    writer_int16(w, oldest);
    writer_int16(w, newest);
    writer_tags(w);
}

static void skip_rows(struct reader *r)
{
    for (size_t left = reader_array(r); left > 0 && reader_ok(r); left--) {
        (void)reader_int16(r); /* ApiKey */
        (void)reader_int32(r); /* MinVersion, MaxVersion */
        reader_tags(r);
    }
}

/* `r` stands after the rows of a flexible response. A field that is missing reads as empty. */
static struct reader read_tagged_field(struct reader *r, uint32_t wanted)
{
    struct slice found = SLICE_NULL;
    (void)reader_int32(r); /* ThrottleTimeMs */
    for (size_t left = reader_tag_count(r); left > 0 && reader_ok(r); left--) {
        uint32_t tag = 0;
        struct slice field = reader_tag(r, &tag);
        found = tag == wanted ? field : found;
    }
    return reader_of(found, true);
}

static bool has_feature(struct reader r, const char *feature)
{
    struct reader features = read_tagged_field(&r, TAG_FINALIZED_FEATURES);
    for (size_t left = reader_array(&features); left > 0 && reader_ok(&features); left--) {
        struct slice name = reader_string(&features);
        int16_t level = reader_int16(&features);
        (void)reader_int16(&features); /* MinVersionLevel */
        reader_tags(&features);
        if (slice_is(name, feature) && level > 0) {
            return true;
        }
    }
    return false;
}

bool api_versions_has_feature(struct slice body, const char *feature)
{
    struct reader r = reader_of(body, true);
    if (reader_int16(&r) != ERROR_NONE) {
        return false;
    }
    skip_rows(&r);
    return has_feature(r, feature);
}

/* A broker lists the keys even while share groups are off. */
static void find_share_support(struct reader r, struct versions *found)
{
    if (versions_newest(found, API_SHARE_GROUP_HEARTBEAT) <
        share_oldest_version(API_SHARE_GROUP_HEARTBEAT)) {
        found->share_groups = SHARE_SUPPORT_OFF;
    } else if (r.flexible && has_feature(r, "share.version")) {
        found->share_groups = SHARE_SUPPORT_ON;
    } else {
        found->share_groups = SHARE_SUPPORT_UNKNOWN;
        found->lacks_share_version = r.flexible;
    }
}

bool api_versions_cut(struct reader *r, struct versions *common, struct buffer *out)
{
    int16_t error_code = reader_int16(r);
    if (error_code == ERROR_UNSUPPORTED_VERSION) {
        r->flexible = false; /* this response has version 0's layout, whatever was asked */
    }

    struct versions found = {0};
    struct buffer rows = {0};
    struct writer row = {&rows, r->flexible};
    size_t kept = 0;
    for (size_t left = reader_array(r); left > 0 && reader_ok(r); left--) {
        int16_t key = reader_int16(r);
        int16_t oldest = reader_int16(r);
        int16_t newest = reader_int16(r);
        reader_tags(r);

        const struct api *api = api_find(key);
        if (api != NULL && newest > api->max_version) {
            newest = api->max_version;
        }
        if (api != NULL && oldest >= 0 && oldest <= newest) {
            write_row(&row, key, oldest, newest);
            found.above_newest[key] = (uint8_t)(newest + 1);
            kept++;
        }
    }

    struct writer w = {out, r->flexible};
    writer_int16(&w, error_code);
    writer_array(&w, kept);
    writer_raw(&w, buffer_slice(&rows));
    writer_raw(&w, r->rest);
    buffer_fini(&rows);
    if (reader_ok(r) && error_code == ERROR_NONE) {
        find_share_support(*r, &found);
        *common = found;
    }
    return reader_ok(r);
}

int16_t share_oldest_version(enum api_key key)
{
    switch (key) {
    case API_SHARE_GROUP_HEARTBEAT:
    case API_SHARE_GROUP_DESCRIBE:
    case API_SHARE_FETCH:
    case API_SHARE_ACKNOWLEDGE:
        return 1; /* version 0 was Kafka 4.0's early access */
    case API_DESCRIBE_SHARE_GROUP_OFFSETS:
    case API_ALTER_SHARE_GROUP_OFFSETS:
    case API_DELETE_SHARE_GROUP_OFFSETS:
        return 0;
    default:
        return -1;
    }
}

void api_versions_offer_share(struct reader *r, struct buffer *out)
{
    struct buffer rows = {0};
    struct writer row = {&rows, r->flexible};
    size_t count = 0;
    int16_t error_code = reader_int16(r);
    for (size_t left = reader_array(r); left > 0 && reader_ok(r); left--) {
        int16_t key = reader_int16(r);
        int16_t oldest = reader_int16(r);
        int16_t newest = reader_int16(r);
        reader_tags(r);
        if (share_oldest_version((enum api_key)key) < 0) {
            write_row(&row, key, oldest, newest);
            count++;
        }
    }
    for (enum api_key key = 0; key < API_KEY_COUNT; key++) {
        if (share_oldest_version(key) >= 0) {
            write_row(&row, (int16_t)key, share_oldest_version(key),
                      api_find((int)key)->max_version);
            count++;
        }
    }
    struct writer w = {out, r->flexible};
    writer_int16(&w, error_code);
    writer_array(&w, count);
    writer_raw(&w, buffer_slice(&rows));
    writer_raw(&w, r->rest);
    buffer_fini(&rows);
}

struct slice api_versions_request_software(struct reader r, int16_t version)
{
    r.flexible = true;
    struct slice name = version >= API_VERSIONS_FEATURES_VERSION ? reader_string(&r) : SLICE_NULL;
    return reader_ok(&r) && name.size > 0 ? name : slice_of("");
}

void api_versions_request_encode(struct buffer *out)
{
    struct writer w = api_writer(API_API_VERSIONS, API_VERSIONS_FEATURES_VERSION, out);
    writer_string(&w, slice_of("holdfast"));
    writer_string(&w, slice_of(HOLDFAST_VERSION));
    writer_tags(&w);
}

bool api_versions_features_epoch_decode(struct reader *r, int64_t *epoch)
{
    *epoch = -1;
    if (reader_int16(r) != ERROR_NONE) {
        return reader_ok(r);
    }
    skip_rows(r);
    struct reader field = read_tagged_field(r, TAG_FINALIZED_FEATURES_EPOCH);
    int64_t value = reader_int64(&field);
    *epoch = reader_ok(&field) ? value : -1;
    return reader_ok(r);
}
