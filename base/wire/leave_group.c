#include "base/wire/leave_group.h"

#include "base/wire/errors.h"
#include "base/wire/heartbeat.h"

enum {
    LEAVING_MEMBER_EPOCH = -1,
    NULL_STRUCT = -1,
};

bool leave_group_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                struct leave_group *m)
{
    *m = (struct leave_group){.member_count = 1};
    m->group_id = reader_string(r);
    m->members = version >= 3 ? reader_items(r, arena, sizeof *m->members, &m->member_count)
                              : arena_array(arena, 1, sizeof *m->members);
    for (size_t i = 0; i < m->member_count && reader_ok(r); i++) {
        m->members[i].member_id = reader_string(r);
        if (version >= 3) {
            m->members[i].group_instance_id = reader_nullable_string(r);
        }
        if (version >= 5) {
            (void)reader_nullable_string(r); /* Reason */
        }
        reader_tags(r);
    }
    return reader_ok(r);
}

void leave_group_response_encode(const struct leave_group *m, int16_t version, struct buffer *out)
{
    if (version < 3) {
        const int16_t *error_code =
            m->error_code != ERROR_NONE ? &m->error_code : &m->members[0].error_code;
        (void)heartbeat_response_start(API_LEAVE_GROUP, version, *error_code, out);
        return;
    }
    struct writer w = heartbeat_response_start(API_LEAVE_GROUP, version, m->error_code, out);
    size_t count = m->error_code == ERROR_NONE ? m->member_count : 0;
    writer_array(&w, count);
    for (size_t i = 0; i < count; i++) {
        writer_string(&w, m->members[i].member_id);
        writer_nullable_string(&w, m->members[i].group_instance_id);
        writer_int16(&w, m->members[i].error_code);
        writer_tags(&w);
    }
    writer_tags(&w);
}

static void write_consumer_leave(struct writer *w)
{
    writer_nullable_string(w, SLICE_NULL); /* InstanceId */
    writer_nullable_string(w, SLICE_NULL); /* RackId */
    writer_int32(w, -1);                   /* RebalanceTimeoutMs */
    writer_null_array(w);                  /* SubscribedTopicNames */
    writer_nullable_string(w, SLICE_NULL); /* ServerAssignor */
    writer_null_array(w);                  /* TopicPartitions */
}

static void write_streams_leave(struct writer *w)
{
    writer_int32(w, 0);                    /* EndpointInformationEpoch */
    writer_nullable_string(w, SLICE_NULL); /* InstanceId */
    writer_nullable_string(w, SLICE_NULL); /* RackId */
    writer_int32(w, -1);                   /* RebalanceTimeoutMs */
    writer_int8(w, NULL_STRUCT);           /* Topology */
    writer_null_arrays(w, 3);              /* ActiveTasks, StandbyTasks, WarmupTasks */
    writer_nullable_string(w, SLICE_NULL); /* ProcessId */
    writer_int8(w, NULL_STRUCT);           /* UserEndpoint */
    writer_null_arrays(w, 3);              /* ClientTags, TaskOffsets, TaskEndOffsets */
    writer_bool(w, false);                 /* ShutdownApplication */
}

int16_t member_leave_version(enum api_key key)
{
    return key == API_SHARE_GROUP_HEARTBEAT ? 1 : 0;
}

void member_leave_encode(enum api_key key, struct slice group_id, struct slice member_id,
                         struct buffer *out)
{
    struct writer w = api_writer(key, member_leave_version(key), out);
    writer_string(&w, group_id);
    writer_string(&w, member_id);
    if (key == API_LEAVE_GROUP) {
        return;
    }
    writer_int32(&w, LEAVING_MEMBER_EPOCH);
    if (key == API_CONSUMER_GROUP_HEARTBEAT) {
        write_consumer_leave(&w);
    } else if (key == API_STREAMS_GROUP_HEARTBEAT) {
        write_streams_leave(&w);
    } else {
        writer_nullable_string(&w, SLICE_NULL); /* RackId */
        writer_null_array(&w);                  /* SubscribedTopicNames */
    }
    writer_tags(&w);
}

bool member_leave_response_decode(struct reader *r, enum api_key key, int16_t *error_code)
{
    if (key != API_LEAVE_GROUP) {
        (void)reader_int32(r); /* ThrottleTimeMs */
    }
    *error_code = reader_int16(r);
    return reader_ok(r);
}
