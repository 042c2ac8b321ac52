#include "base/wire/finalized_features.h"

#include "base/wire/errors.h"

enum {
    TAG_FINALIZED_FEATURES_EPOCH = 1
};

void finalized_features_request_encode(struct buffer *out)
{
    struct writer w = api_writer(API_API_VERSIONS, FINALIZED_FEATURES_VERSION, out);
    writer_string(&w, slice_of("holdfast"));
    writer_string(&w, slice_of(HOLDFAST_VERSION));
    writer_tags(&w);
}

bool finalized_features_epoch_decode(struct reader *r, int64_t *epoch)
{
    *epoch = -1;
    if (reader_int16(r) != ERROR_NONE) {
        return reader_ok(r);
    }
    for (size_t left = reader_array(r); left > 0 && reader_ok(r); left--) {
        (void)reader_int16(r); /* ApiKey */
        (void)reader_int32(r); /* MinVersion, MaxVersion */
        reader_tags(r);
    }
    (void)reader_int32(r); /* ThrottleTimeMs */
    for (size_t left = reader_tag_count(r); left > 0 && reader_ok(r); left--) {
        uint32_t tag = 0;
        struct reader field = reader_of(reader_tag(r, &tag), true);
        int64_t value = tag == TAG_FINALIZED_FEATURES_EPOCH ? reader_int64(&field) : *epoch;
        *epoch = reader_ok(&field) ? value : -1;
    }
    return reader_ok(r);
}
