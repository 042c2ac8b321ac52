#include "base/wire/streams_group_heartbeat.h"

bool streams_group_heartbeat_head_decode(struct reader *r, struct streams_group_heartbeat_head *m)
{
    m->group_id = reader_string(r);
    m->member_id = reader_string(r);
    m->member_epoch = reader_int32(r);
    return reader_ok(r);
}

void streams_group_heartbeat_refusal_encode(int16_t error_code, struct slice message,
                                            int16_t version, struct buffer *out)
{
    struct writer w = api_writer(API_STREAMS_GROUP_HEARTBEAT, version, out);
    writer_int32(&w, 0); /* ThrottleTimeMs */
    writer_int16(&w, error_code);
    writer_nullable_string(&w, message);
    writer_string(&w, SLICE_NULL); /* MemberId */
    writer_int32(&w, 0);           /* MemberEpoch */
    writer_int32(&w, 0);           /* HeartbeatIntervalMs */
    if (version == 0) {
        writer_int32(&w, 0); /* AcceptableRecoveryLagLegacy */
    }
    writer_int32(&w, 0); /* TaskOffsetIntervalMs */
    if (version >= 1) {
        writer_int64(&w, -1); /* AcceptableRecoveryLag */
    }
    writer_array(&w, 0);       /* Status */
    writer_null_arrays(&w, 3); /* ActiveTasks, StandbyTasks, WarmupTasks */
    if (version >= 1) {
        writer_bool(&w, false); /* TopologyDescriptionRequired */
    }
    writer_int32(&w, 0);   /* EndpointInformationEpoch */
    writer_null_array(&w); /* PartitionsByUserEndpoint */
    writer_tags(&w);
}
