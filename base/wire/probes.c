#include "base/wire/probes.h"

enum {
    NO_GENERATION = -1
};

void cluster_probe_encode(struct buffer *out)
{
    struct writer w = api_writer(API_DESCRIBE_CLUSTER, 0, out);
    writer_bool(&w, true); /* IncludeClusterAuthorizedOperations */
    writer_tags(&w);
}

bool cluster_probe_decode(struct reader *r, int16_t *error_code, int32_t *operations)
{
    (void)reader_int32(r); /* ThrottleTimeMs */
    *error_code = reader_int16(r);
    (void)reader_nullable_string(r); /* ErrorMessage */
    (void)reader_string(r);          /* ClusterId */
    (void)reader_int32(r);           /* ControllerId */
    for (size_t brokers = reader_array(r); brokers > 0 && reader_ok(r); brokers--) {
        (void)reader_int32(r);           /* BrokerId */
        (void)reader_string(r);          /* Host */
        (void)reader_int32(r);           /* Port */
        (void)reader_nullable_string(r); /* Rack */
        reader_tags(r);
    }
    *operations = reader_int32(r);
    return reader_ok(r);
}

void group_probe_encode(struct slice group, struct slice member_id, struct buffer *out)
{
    struct writer w = api_writer(API_HEARTBEAT, 0, out);
    writer_string(&w, group);
    writer_int32(&w, NO_GENERATION);
    writer_string(&w, member_id);
}

bool group_probe_decode(struct reader *r, int16_t *error_code)
{
    *error_code = reader_int16(r);
    return reader_ok(r);
}

void state_probe_encode(struct slice group, struct buffer *out)
{
    struct writer w = api_writer(API_CONSUMER_GROUP_DESCRIBE, 0, out);
    writer_array(&w, 1);
    writer_string(&w, group);
    writer_bool(&w, false); /* IncludeAuthorizedOperations */
    writer_tags(&w);
}

bool state_probe_decode(struct reader *r, int16_t *error_code, struct slice *state)
{
    (void)reader_int32(r); /* ThrottleTimeMs */
    if (reader_array(r) == 0) {
        reader_fail(r, "no group");
    }
    *error_code = reader_int16(r);
    (void)reader_nullable_string(r); /* ErrorMessage */
    (void)reader_string(r);          /* GroupId */
    *state = reader_string(r);
    return reader_ok(r);
}

void features_probe_encode(struct buffer *out)
{
    struct writer w = api_writer(API_API_VERSIONS, FEATURES_PROBE_VERSION, out);
    writer_string(&w, slice_of("holdfast")); /* ClientSoftwareName, and its version */
    writer_string(&w, slice_of("1"));
    writer_tags(&w);
}
