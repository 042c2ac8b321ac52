#include "proxy/relay/accumulator_internal.h"

enum {
    /* What each is counted as, with its hash table's share. */
    PRODUCER_BYTES = 1536,
    PARTITION_BYTES = 512,
    LINK_BYTES = 192,

    PARTITION_KEY_BYTES_MAX = sizeof(int32_t) + TOPIC_NAME_BYTES_MAX,
};

static void charge(struct accumulator *a, size_t bytes)
{
    atomic_fetch_add(&a->bytes, bytes);
    budget_charge(a->budget, bytes);
}

static void refund(struct accumulator *a, size_t bytes)
{
    budget_refund(a->budget, bytes);
    atomic_fetch_sub(&a->bytes, bytes);
}

struct accumulator *accumulator_new(struct budget *budget, struct metric *records,
                                    struct accumulator_hooks hooks)
{
    struct accumulator *a = mem_alloc(sizeof *a);
    pthread_mutex_init(&a->lock, NULL);
    a->budget = budget;
    a->records = records;
    a->hooks = hooks;
    list_init(&a->waiting);
    return a;
}

void accumulator_free(struct accumulator *a)
{
    CHECK(accumulator_is_unused(a));
    pthread_mutex_destroy(&a->lock);
    free(a);
}

bool accumulator_is_unused(const struct accumulator *a)
{
    return atomic_load(&a->bytes) == 0;
}

/* Producers and connections. */

static size_t producer_bytes(const struct kept_producer *producer)
{
    return PRODUCER_BYTES + (size_t)producer->hh.keylen;
}

/* With its NUL, so that the key can hold the text. */
static void write_text(struct writer *w, const char *text)
{
    writer_nullable_bytes(w, (struct slice){(const uint8_t *)text, text ? strlen(text) + 1 : 0});
}

static struct kept_producer *producer_new(struct accumulator *a, struct slice key,
                                          const struct producer_identity *identity)
{
    struct kept_producer *producer = mem_alloc(sizeof *producer + key.size);
    memcpy(producer->key, key.data, key.size);
    struct reader r = reader_of((struct slice){producer->key, key.size}, false);
    producer->accumulator = a;
    producer->identity = *identity;
    producer->identity.host = (const char *)reader_bytes(&r).data;
    producer->identity.principal = (const char *)reader_nullable_bytes(&r).data;
    producer->identity.client_id = reader_nullable_string(&r);
    producer->identity.subject = reader_bytes(&r);
    list_init(&producer->closing);
    HASH_ADD_KEYPTR(hh, a->producers, producer->key, key.size, producer);
    charge(a, producer_bytes(producer));
    return producer;
}

static void producer_tidy(struct kept_producer *producer)
{
    if (producer->conn_count == 0 && producer->partitions == NULL) {
        struct accumulator *a = producer->accumulator;
        HASH_REMOVE(a->producers, producer);
        refund(a, producer_bytes(producer));
        free(producer);
    }
}

struct accumulator_conn *accumulator_conn_new(struct kept_producer *producer, bool is_own)
{
    struct accumulator_conn *conn = mem_alloc(sizeof *conn);
    conn->producer = producer;
    conn->id = ++producer->accumulator->conns_opened;
    conn->conns_lost = producer->accumulator->conns_lost;
    conn->is_own = is_own;
    list_init(&conn->active);
    producer->conn_count++;
    return conn;
}

static struct kept_producer *producer_of(struct accumulator *a,
                                         const struct producer_identity *identity)
{
    struct buffer key = {0};
    struct writer w = {&key, false};
    write_text(&w, identity->host);
    write_text(&w, identity->principal);
    writer_nullable_string(&w, identity->client_id);
    writer_bytes(&w, identity->subject);
    writer_int16(&w, identity->version);
    writer_int8(&w, (int8_t)identity->login);
    writer_int64(&w, identity->acks == ACKS_NONE ? -1 : (int64_t)a->conns_opened);
    struct kept_producer *producer = NULL;
    HASH_FIND(hh, a->producers, key.data, key.size, producer);
    producer = producer != NULL ? producer : producer_new(a, buffer_slice(&key), identity);
    buffer_fini(&key);
    return producer;
}

struct accumulator_conn *accumulator_open(struct accumulator *a,
                                          const struct producer_identity *identity)
{
    pthread_mutex_lock(&a->lock);
    struct accumulator_conn *conn = accumulator_conn_new(producer_of(a, identity), false);
    conn->status.is_full = accumulator_conn_is_full(conn);
    pthread_mutex_unlock(&a->lock);
    return conn;
}

void accumulator_close(struct accumulator_conn *conn)
{
    struct accumulator *a = conn->producer->accumulator;
    CHECK(conn->is_disconnected);
    pthread_mutex_lock(&a->lock);
    while (conn->links != NULL) {
        partition_link_free(conn, conn->links);
    }
    list_link_remove(&conn->closing);
    conn->producer->conn_count--;
    producer_tidy(conn->producer);
    pthread_mutex_unlock(&a->lock);
    free(conn);
}

const struct producer_identity *accumulator_identity(const struct accumulator_conn *conn)
{
    return &conn->producer->identity;
}

/* Partitions and links. */

static struct kept_partition *partition_of(struct kept_producer *producer,
                                           const struct produce_partition *data)
{
    bool has_name = data->topic.name.data != NULL;
    struct slice topic =
        has_name ? data->topic.name : (struct slice){data->topic.id.bytes, sizeof data->topic.id};
    CHECK(topic.size <= TOPIC_NAME_BYTES_MAX);
    uint8_t key[PARTITION_KEY_BYTES_MAX];
    size_t key_size = sizeof data->index + topic.size;
    memcpy(mempcpy(key, &data->index, sizeof data->index), topic.data, topic.size);

    struct kept_partition *p = NULL;
    HASH_FIND(hh, producer->partitions, key, key_size, p);
    if (p == NULL) {
        p = mem_alloc(sizeof *p + key_size);
        p->producer = producer;
        p->topic = data->topic;
        p->index = data->index;
        p->merge_bytes_max = MERGED_BYTES_MAX;
        p->merge_count_max = SIZE_MAX;
        p->leader_id = LEADER_UNKNOWN;
        memcpy(p->key, key, key_size);
        p->topic.name.data = has_name ? &p->key[sizeof data->index] : NULL;
        HASH_ADD_KEYPTR(hh, producer->partitions, p->key, key_size, p);
        charge(producer->accumulator, PARTITION_BYTES);
    }
    return p;
}

void kept_partition_tidy(struct kept_partition *p)
{
    struct kept_producer *producer = p->producer;
    if (p->first == NULL && p->link_count == 0) {
        HASH_REMOVE(producer->partitions, p);
        refund(producer->accumulator, PARTITION_BYTES);
        free(p->name);
        free(p->cause);
        free(p);
        producer_tidy(producer);
    }
}

void partition_link_recount(const struct accumulator_conn *conn, struct partition_link *link)
{
    bool counts = !conn->is_own && !conn->is_disconnected && link->misdirected_ms == 0 &&
                  list_link_is_listed(&link->active);
    link->partition->sender_count += (size_t)counts - (size_t)link->is_counted;
    link->is_counted = counts;
}

struct partition_link *partition_link_use(struct accumulator_conn *conn, struct kept_partition *p,
                                          uint64_t now_ms)
{
    struct partition_link *link = NULL;
    HASH_FIND_PTR(conn->links, &p, link);
    if (link == NULL) {
        link = mem_alloc(sizeof *link);
        link->partition = p;
        HASH_ADD_PTR(conn->links, partition, link);
        p->link_count++;
        p->has_own_link |= conn->is_own;
        charge(conn->producer->accumulator, LINK_BYTES);
    }
    if (!list_link_is_listed(&link->active)) {
        list_append(&conn->active, &link->active);
        partition_link_recount(conn, link);
        conn->held_bytes += p->bytes;
    }
    link->used_ms = now_ms;
    return link;
}

void partition_link_free(struct accumulator_conn *conn, struct partition_link *link)
{
    struct kept_partition *p = link->partition;
    list_link_remove(&link->active);
    partition_link_recount(conn, link);
    HASH_REMOVE(conn->links, link);
    free(link);
    refund(conn->producer->accumulator, LINK_BYTES);
    p->link_count--;
    p->has_own_link &= !conn->is_own;
    kept_partition_tidy(p);
}

/* Requests and batches. */

static size_t request_bytes(size_t batch_count)
{
    return sizeof(struct kept_request) + batch_count * sizeof(struct kept_batch);
}

static void count_records(struct kept_producer *producer, const struct kept_batch *batch, int sign)
{
    if (producer->identity.acks == ACKS_NONE) {
        metric_add(producer->accumulator->records, sign * (int64_t)batch->data.record_count);
    }
}

static void kept_partition_append(struct kept_partition *p, struct kept_batch *batch)
{
    if (p->first == NULL) {
        list_append(&p->producer->accumulator->waiting, &p->waiting);
        p->first = batch;
    } else {
        p->last->next = batch;
    }
    p->last = batch;
    p->bytes += batch->data.records.size;
    p->unauthorized += !batch->is_authorized;
    p->appended++;
    count_records(p->producer, batch, 1);
}

static void append_batch(struct accumulator_conn *conn, struct kept_batch *batch, uint64_t now_ms)
{
    struct kept_producer *producer = conn->producer;
    struct kept_partition *p = partition_of(producer, &batch->data);
    struct partition_link *link = partition_link_use(conn, p, now_ms);
    batch->is_authorized =
        login_is_repeatable(producer->identity.login) || now_ms < link->authorized_until_ms;
    batch->is_unsendable =
        !batch->is_authorized && conn->is_disconnected && producer->identity.login == LOGIN_OTHER;
    kept_partition_append(p, batch);
    link->appended = p->appended;
    conn->held_bytes += batch->data.records.size;
    conn->status.is_ahead |= kept_partition_is_ahead(p);
    conn->status.has_untried |= p->error_code == ERROR_NONE && !conn->is_disconnected;
}

struct kept_request *accumulator_append(struct accumulator_conn *conn, struct iobuf frame,
                                        const struct produce_partition *partitions, size_t count,
                                        uint64_t now_ms)
{
    struct accumulator *a = conn->producer->accumulator;
    bool is_acks0 = conn->producer->identity.acks == ACKS_NONE;
    struct kept_request *request = mem_alloc(request_bytes(count));
    request->frame = frame;
    request->references = count + !is_acks0;
    request->batch_count = count;
    atomic_fetch_add(&a->bytes, frame.capacity); /* which the budget has already */
    charge(a, request_bytes(count));

    pthread_mutex_lock(&a->lock);
    for (size_t i = 0; i < count; i++) {
        request->batches[i] = (struct kept_batch){
            .data = partitions[i],
            .request = request,
            .origin = conn->id,
            .received_ms = now_ms,
        };
        append_batch(conn, &request->batches[i], now_ms);
    }
    conn->status.has_work = !conn->is_disconnected;
    conn->status.is_full = accumulator_conn_is_full(conn);
    pthread_mutex_unlock(&a->lock);
    return is_acks0 ? NULL : request;
}

struct kept_batch *kept_partition_remove(struct kept_partition *p, size_t count)
{
    struct kept_batch *list = p->first;
    struct kept_batch **end = &list;
    for (size_t i = 0; i < count; i++) {
        CHECK(*end != NULL);
        p->bytes -= (*end)->data.records.size;
        p->unauthorized -= !(*end)->is_authorized;
        count_records(p->producer, *end, -1);
        end = &(*end)->next;
    }
    p->first = *end;
    *end = NULL;
    p->removed += count;
    if (p->first == NULL) {
        list_link_remove(&p->waiting);
        p->error_code = ERROR_NONE;
        p->unknown_since_ms = 0;
        p->has_expired_batches = false;
    }
    return list;
}

void kept_partition_move_to_name(struct kept_partition *p)
{
    struct producer_identity identity = p->producer->identity;
    identity.version = PRODUCE_TOPIC_ID_VERSION - 1;
    struct kept_partition *named =
        partition_of(producer_of(p->producer->accumulator, &identity),
                     &(struct produce_partition){{.name = slice_of(p->name)}, .index = p->index});
    /* Counted twice meanwhile, so that the gauge never shows them as written. */
    int64_t records = (int64_t)kept_batches_count_records(p->first);
    metric_add(p->producer->accumulator->records, records);
    for (struct kept_batch *rest = kept_partition_remove(p, p->appended - p->removed);
         rest != NULL;) {
        struct kept_batch *batch = rest;
        rest = batch->next;
        batch->next = NULL;
        batch->data.topic = named->topic;
        batch->is_unsendable = !batch->is_authorized;
        kept_partition_append(named, batch);
    }
    metric_add(p->producer->accumulator->records, -records);
}

size_t kept_batches_count_records(const struct kept_batch *list)
{
    size_t count = 0;
    for (; list != NULL; list = list->next) {
        count += list->data.record_count;
    }
    return count;
}

static void release(struct accumulator *a, struct kept_request *request)
{
    if (atomic_fetch_sub(&request->references, 1) > 1) {
        return;
    }
    for (size_t i = 0; i < request->batch_count; i++) {
        buffer_fini(&request->batches[i].row);
    }
    atomic_fetch_sub(&a->bytes, request->frame.capacity);
    iobuf_fini(&request->frame, a->budget);
    refund(a, request_bytes(request->batch_count));
    free(request);
}

void accumulator_release(struct accumulator_conn *conn, struct kept_request *request)
{
    release(conn->producer->accumulator, request);
}

void kept_batches_free(struct accumulator *a, struct kept_batch *list)
{
    while (list != NULL) {
        struct kept_request *request = list->request;
        list = list->next;
        release(a, request);
    }
}
