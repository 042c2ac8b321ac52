#include "base/wire/addresses.h"

#include "base/wire/errors.h"
#include "base/wire/produce.h"
#include "base/wire/share_fetch.h"

enum {
    NO_NODE = -1,
    ENDPOINT_TYPE_BROKERS = 1,
    PRODUCE_NODE_ENDPOINTS_TAG = 0
};

/* A body being copied with some ranges replaced. Until the first is, nothing is copied. */
struct edit {
    struct reader *r;
    int16_t version;
    const struct address_map *map;
    struct writer w;
    struct slice uncopied;
    bool changed;
};

/* What has been read since `mark` is left out; the caller writes its replacement. */
static void cut_since(struct edit *e, struct slice mark)
{
    writer_raw(&e->w, slice_head(e->uncopied, e->uncopied.size - mark.size));
    e->uncopied = e->r->rest;
    e->changed = true;
}

static const struct schema_field endpoint[] = {
    {TYPE_INT32, MEMBER(broker_entry, node_id)},
    {TYPE_STRING, MEMBER(broker_entry, host)},
    {TYPE_INT32, MEMBER(broker_entry, port)},
    {0},
};

/* Gives the broker its address at holdfast, which is kept in `address`. */
static bool advertise(struct edit *e, struct broker_entry *broker, struct address *address)
{
    if (!reader_ok(e->r) || broker->node_id < 0 ||
        !e->map->advertise(e->map->context, broker, address)) {
        return false;
    }
    broker->host = slice_of(address->host);
    broker->port = address->port;
    return true;
}

struct list_layout {
    bool has_rack;
    bool has_fenced;
    bool of_controllers;
};

static void rewrite_list(struct edit *e, struct list_layout layout)
{
    struct reader *r = e->r;
    struct slice start = r->rest;
    size_t count = reader_array(r);
    struct buffer entries = {0};
    struct writer w = {&entries, r->flexible};
    size_t kept = 0;
    for (size_t i = 0; i < count && reader_ok(r); i++) {
        struct broker_entry broker;
        schema_read(r, e->version, endpoint, NULL, &broker, sizeof broker);
        struct slice others = r->rest;
        if (layout.has_rack) {
            broker.rack = reader_nullable_string(r);
        }
        if (layout.has_fenced) {
            (void)reader_bool(r);
        }
        reader_tags(r);

        struct address address;
        if (!layout.of_controllers && advertise(e, &broker, &address)) {
            schema_write(&w, e->version, endpoint, &broker);
            writer_raw(&w, reader_since(r, others));
            kept++;
        }
    }
    if (count > 0) {
        cut_since(e, start);
        writer_array(&e->w, kept);
        writer_raw(&e->w, buffer_slice(&entries));
    }
    buffer_fini(&entries);
}

static void rewrite_metadata(struct edit *e)
{
    if (e->version >= 3) {
        (void)reader_int32(e->r); /* ThrottleTimeMs */
    }
    rewrite_list(e, (struct list_layout){.has_rack = e->version >= 1});
}

static void skip_error(struct reader *r)
{
    (void)reader_int16(r);
    (void)reader_nullable_string(r);
}

static void rewrite_describe_cluster(struct edit *e)
{
    struct list_layout layout = {.has_rack = true, .has_fenced = e->version >= 2};
    (void)reader_int32(e->r); /* ThrottleTimeMs */
    skip_error(e->r);
    layout.of_controllers = e->version >= 1 && reader_int8(e->r) != ENDPOINT_TYPE_BROKERS;
    (void)reader_string(e->r); /* ClusterId */
    (void)reader_int32(e->r);  /* ControllerId */
    rewrite_list(e, layout);
}

struct coordinator {
    struct broker_entry broker;
    int16_t error_code;
    struct slice error_message;
};

static const struct schema_field coordinator[] = {
    {TYPE_INT16, MEMBER(coordinator, error_code), .before = 4},
    {TYPE_STRING, MEMBER(coordinator, error_message), .since = 1, .before = 4, .nullable = true},
    {TYPE_INLINE, MEMBER(coordinator, broker), .fields = endpoint},
    {TYPE_INT16, MEMBER(coordinator, error_code), .since = 4},
    {TYPE_STRING, MEMBER(coordinator, error_message), .since = 4, .nullable = true},
    {0},
};

static void rewrite_coordinator(struct edit *e)
{
    struct slice start = e->r->rest;
    struct coordinator c;
    schema_read(e->r, e->version, coordinator, NULL, &c, sizeof c);
    if (c.broker.host.size == 0) {
        return; /* the placeholder that comes with an error */
    }
    struct address address;
    if (!advertise(e, &c.broker, &address)) {
        c.broker = (struct broker_entry){.node_id = NO_NODE, .port = NO_NODE};
        if (c.error_code == ERROR_NONE) {
            c.error_code = ERROR_COORDINATOR_NOT_AVAILABLE;
            c.error_message =
                slice_of("holdfast has no port for the coordinator; its log says why");
        }
    }
    cut_since(e, start);
    schema_write(&e->w, e->version, coordinator, &c);
}

static void rewrite_find_coordinator(struct edit *e)
{
    if (e->version >= 1) {
        (void)reader_int32(e->r); /* ThrottleTimeMs */
    }
    if (e->version < 4) {
        rewrite_coordinator(e);
        return;
    }
    for (size_t left = reader_array(e->r); left > 0 && reader_ok(e->r); left--) {
        (void)reader_string(e->r); /* Key */
        rewrite_coordinator(e);
        reader_tags(e->r);
    }
}

static void rewrite_produce(struct edit *e)
{
    if (!produce_response_scan(e->r, e->version, NULL, NULL)) {
        return;
    }
    for (size_t left = reader_tag_count(e->r); left > 0 && reader_ok(e->r); left--) {
        struct slice start = e->r->rest;
        uint32_t tag = 0;
        struct reader field = reader_of(reader_tag(e->r, &tag), true);
        if (tag != PRODUCE_NODE_ENDPOINTS_TAG) {
            continue;
        }
        struct buffer list = {0};
        struct edit inner = {&field, e->version, e->map, {&list, true}, field.rest, false};
        rewrite_list(&inner, (struct list_layout){.has_rack = true});
        if (!reader_ok(&field)) {
            reader_fail(e->r, field.error);
        } else if (inner.changed) {
            cut_since(e, start);
            writer_uvarint(&e->w, tag);
            writer_uvarint(&e->w, (uint32_t)list.size);
            writer_raw(&e->w, buffer_slice(&list));
        }
        buffer_fini(&list);
    }
}

/* An array of structures that have only fields of fixed size. */
static void skip_fixed_array(struct reader *r, size_t item_size)
{
    for (size_t left = reader_array(r); left > 0 && reader_ok(r); left--) {
        (void)reader_take(r, item_size);
        reader_tags(r);
    }
}

static void skip_quorum_topics(struct reader *r)
{
    const size_t replica_state_size = sizeof(int32_t) + sizeof(struct uuid) + 3 * sizeof(int64_t);
    for (size_t topics = reader_array(r); topics > 0 && reader_ok(r); topics--) {
        (void)reader_string(r);
        for (size_t partitions = reader_array(r); partitions > 0 && reader_ok(r); partitions--) {
            (void)reader_int32(r); /* PartitionIndex */
            skip_error(r);
            (void)reader_take(r, 2 * sizeof(int32_t)); /* LeaderId, LeaderEpoch */
            (void)reader_int64(r);                     /* HighWatermark */
            skip_fixed_array(r, replica_state_size);   /* CurrentVoters */
            skip_fixed_array(r, replica_state_size);   /* Observers */
            reader_tags(r);
        }
        reader_tags(r);
    }
}

static void rewrite_describe_quorum(struct edit *e)
{
    struct reader *r = e->r;
    skip_error(r);
    skip_quorum_topics(r);
    for (size_t nodes = reader_array(r); nodes > 0 && reader_ok(r); nodes--) {
        (void)reader_int32(r); /* NodeId */
        struct slice start = r->rest;
        for (size_t listeners = reader_array(r); listeners > 0 && reader_ok(r); listeners--) {
            (void)reader_string(r); /* Name */
            (void)reader_string(r); /* Host */
            (void)reader_int16(r);  /* Port */
            reader_tags(r);
        }
        cut_since(e, start);
        writer_array(&e->w, 0);
        reader_tags(r);
    }
}

bool addresses_possible(enum api_key key, int16_t version)
{
    return (api_find((int)key)->handling & API_ADDRESSES) != 0 &&
           (key != API_PRODUCE || version >= 10) && (key != API_DESCRIBE_QUORUM || version >= 2);
}

enum rewrite_result addresses_rewrite(struct reader *r, enum api_key key, int16_t version,
                                      const struct address_map *map, struct buffer *out)
{
    struct edit e = {r, version, map, {out, r->flexible}, r->rest, false};
    switch (key) {
    case API_PRODUCE:
        rewrite_produce(&e);
        break;
    case API_METADATA:
        rewrite_metadata(&e);
        break;
    case API_FIND_COORDINATOR:
        rewrite_find_coordinator(&e);
        break;
    case API_DESCRIBE_QUORUM:
        rewrite_describe_quorum(&e);
        break;
    case API_DESCRIBE_CLUSTER:
        rewrite_describe_cluster(&e);
        break;
    default:
        CHECK(key == API_SHARE_FETCH || key == API_SHARE_ACKNOWLEDGE);
        share_response_skip_to_endpoints(r, key, version);
        rewrite_list(&e, (struct list_layout){.has_rack = true});
        break;
    }
    if (!reader_ok(r)) {
        return REWRITE_MALFORMED;
    }
    if (!e.changed) {
        return REWRITE_UNCHANGED;
    }
    writer_raw(&e.w, e.uncopied);
    return REWRITE_CHANGED;
}
