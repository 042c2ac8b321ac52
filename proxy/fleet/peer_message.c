#include "proxy/fleet/peer_message.h"

enum field {
    FIELD_GREETING = 1 << 0,
    FIELD_HEADER = 1 << 1,
    FIELD_ORIGIN = 1 << 2,
    FIELD_BY_CLIENT = 1 << 3,
    FIELD_BODY = 1 << 4,
};

static const unsigned fields[PEER_MESSAGE_KIND_COUNT] = {
    [PEER_MESSAGE_HELLO] = FIELD_GREETING,
    [PEER_MESSAGE_REQUEST] = FIELD_HEADER | FIELD_ORIGIN | FIELD_BODY,
    [PEER_MESSAGE_PROBE] = FIELD_HEADER | FIELD_BODY,
    [PEER_MESSAGE_FORWARD] = FIELD_BODY,
    [PEER_MESSAGE_REPLY] = FIELD_BODY,
    [PEER_MESSAGE_RESPONSE] = FIELD_BODY,
    [PEER_MESSAGE_ABORT] = FIELD_BODY,
    [PEER_MESSAGE_BYE] = FIELD_BY_CLIENT,
    [PEER_MESSAGE_COMMAND] = FIELD_BODY,
    [PEER_MESSAGE_RESULT] = FIELD_BODY,
};

static void write_origin(struct writer *w, const struct client_info *origin)
{
    const struct versions *versions = &origin->versions;
    writer_int32(w, origin->node_id);
    writer_string(w, origin->address);
    writer_nullable_string(w, origin->principal);
    writer_bytes(w, (struct slice){versions->above_newest, sizeof versions->above_newest});
    writer_int8(w, (int8_t)versions->share_groups);
    writer_bool(w, origin->has_room);
}

void peer_message_encode(const struct peer_message *m, struct buffer *out)
{
    struct writer w = {out, true};
    size_t start = out->size;
    unsigned present = fields[m->kind];
    writer_int32(&w, 0);
    writer_int8(&w, (int8_t)m->kind);
    if (present & FIELD_GREETING) {
        writer_int16(&w, m->version);
        writer_uuid(&w, m->peer_token);
    }
    if (present & FIELD_HEADER) {
        writer_int16(&w, (int16_t)m->header.api_key);
        writer_int16(&w, m->header.version);
        writer_nullable_string(&w, m->header.client_id);
    }
    if (present & FIELD_ORIGIN) {
        write_origin(&w, &m->origin);
    }
    if (present & FIELD_BY_CLIENT) {
        writer_bool(&w, m->by_client);
    }
    if (present & FIELD_BODY) {
        (m->kind == PEER_MESSAGE_REPLY ? writer_nullable_bytes : writer_bytes)(&w, m->body);
    }
    if (present & FIELD_ORIGIN) {
        writer_nullable_string(&w, m->origin.software);
        writer_int64(&w, (int64_t)m->origin.worker_id);
    }
    writer_patch_int32(out->data, start, (int32_t)(out->size - start - FRAME_PREFIX_BYTES));
}

/* An owner has no other use for a client's connection than these questions about its rights and
 * its groups. forward_request.c narrows the last. */
static bool is_probe(int key)
{
    return key == API_METADATA || key == API_HEARTBEAT || key == API_DESCRIBE_GROUPS ||
           key == API_CONSUMER_GROUP_DESCRIBE || key == API_STREAMS_GROUP_DESCRIBE ||
           key == API_API_VERSIONS || key == API_TXN_OFFSET_COMMIT;
}

static void read_header(struct reader *r, struct peer_message *m)
{
    int16_t key = reader_int16(r);
    m->header.version = reader_int16(r);
    m->header.client_id = reader_nullable_string(r);
    const struct api *api = api_find(key);
    bool is_unknown = api == NULL || m->header.version < 0 || m->header.version > api->max_version;
    if (is_unknown && m->kind == PEER_MESSAGE_REQUEST) {
        m->is_too_new = true;
    } else if (is_unknown) {
        reader_fail(r, "a Kafka request that this release does not know");
    } else if (m->kind == PEER_MESSAGE_PROBE
                   ? !is_probe(key)
                   : (api->handling & (API_LANE_QUEUES | API_SHARE_QUEUES)) == 0) {
        reader_fail(r, "a Kafka request that has nothing to do with queues");
    } else {
        m->header.api_key = (enum api_key)key;
    }
}

static void read_origin(struct reader *r, struct client_info *origin)
{
    origin->node_id = reader_int32(r);
    origin->address = reader_string(r);
    origin->principal = reader_nullable_string(r);
    struct slice versions = reader_bytes(r);
    int8_t share_groups = reader_int8(r);
    origin->has_room = reader_bool(r);
    if (share_groups < SHARE_SUPPORT_UNKNOWN || share_groups > SHARE_SUPPORT_ON ||
        origin->address.size >= PEER_ADDRESS_SIZE) {
        reader_fail(r, "a call's origin is out of range");
        return;
    }
    origin->versions.share_groups = (enum share_support)share_groups;
    /* The other release may know more keys, or newer versions of them. */
    for (size_t key = 0; key < versions.size && key < API_KEY_COUNT; key++) {
        const struct api *api = api_find((int)key);
        int most = api != NULL ? api->max_version + 1 : 0;
        origin->versions.above_newest[key] =
            (uint8_t)(versions.data[key] < most ? versions.data[key] : most);
    }
}

bool peer_message_decode(struct reader *r, struct peer_message *m)
{
    *m = (struct peer_message){0};
    r->flexible = true;
    int8_t kind = reader_int8(r);
    if (kind < 0 || kind >= PEER_MESSAGE_KIND_COUNT) {
        reader_fail(r, "a kind of message that this release does not know");
        return false;
    }
    m->kind = (enum peer_message_kind)kind;
    unsigned present = fields[m->kind];
    if (present & FIELD_GREETING) {
        m->version = reader_int16(r);
        m->peer_token = reader_uuid(r);
    }
    if (present & FIELD_HEADER) {
        read_header(r, m);
    }
    if (present & FIELD_ORIGIN) {
        read_origin(r, &m->origin);
    }
    if (present & FIELD_BY_CLIENT) {
        m->by_client = reader_bool(r);
    }
    if (present & FIELD_BODY) {
        m->body = m->kind == PEER_MESSAGE_REPLY ? reader_nullable_bytes(r) : reader_bytes(r);
    }
    if ((present & FIELD_ORIGIN) && r->rest.size > 0) { /* an earlier release sends neither */
        m->origin.software = reader_nullable_string(r);
        m->origin.worker_id = (uint64_t)reader_int64(r);
    }
    return reader_ok(r);
}

int16_t peer_message_common_version(int16_t oldest, int16_t newest)
{
    int version = newest < PEER_VERSION_NEWEST ? newest : PEER_VERSION_NEWEST;
    return (int16_t)(version >= oldest && version >= PEER_VERSION_OLDEST ? version : -1);
}
