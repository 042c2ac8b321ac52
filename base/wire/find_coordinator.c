#include "base/wire/find_coordinator.h"

void find_coordinator_request_encode(struct slice key, struct buffer *out)
{
    struct writer w = api_writer(API_FIND_COORDINATOR, FIND_COORDINATOR_SENT_VERSION, out);
    writer_string(&w, key);
    writer_int8(&w, 0); /* KeyType: a group */
}

bool find_coordinator_response_decode(struct reader *r, struct find_coordinator_response *m)
{
    (void)reader_int32(r); /* ThrottleTimeMs */
    m->error_code = reader_int16(r);
    (void)reader_nullable_string(r); /* ErrorMessage */
    (void)reader_int32(r);           /* NodeId */
    m->host = reader_string(r);
    m->port = reader_int32(r);
    return reader_ok(r);
}
