#include "base/wire/describe_cluster.h"

void describe_cluster_probe_encode(struct buffer *out)
{
    struct writer w = api_writer(API_DESCRIBE_CLUSTER, 0, out);
    writer_bool(&w, true); /* IncludeClusterAuthorizedOperations */
    writer_tags(&w);
}

bool describe_cluster_probe_decode(struct reader *r, int16_t *error_code, int32_t *operations)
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
