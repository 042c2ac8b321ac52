/*
 * All that the queues parse. The input is applied as changes to a sound queue's stored rows; what
 * then loads must run, and must load again from what it stores. It is also tried as a record's
 * headers and as a mirror's mark.
 */
#include "shadow/queue/control_headers.h"
#include "shadow/queue/dead_letter.h"
#include "shadow/queue/transaction.h"
#include "shadow/runner/mirror_metadata.h"
#include "tests/shadow/queue/world.h"

#define MARKER ((struct queue_marker){1, 1})

enum {
    EDITS_MAX = 8,
    HEADERS_MAX = 12,
};

static uint8_t next_byte(struct slice *rest)
{
    uint8_t byte = rest->size > 0 ? rest->data[0] : 0;
    *rest = slice_skip(*rest, rest->size > 0);
    return byte;
}

static struct slice next_piece(struct slice *rest)
{
    size_t size = next_byte(rest);
    struct slice piece = slice_head(*rest, size < rest->size ? size : rest->size);
    *rest = slice_skip(*rest, piece.size);
    return piece;
}

static void edit(struct queue_rows *store, struct slice *rest)
{
    uint8_t choice = next_byte(rest);
    struct store_change *row = &store->items[next_byte(rest) % store->count];
    struct slice *target = choice % 2 == 0 ? &row->value : &row->key;
    if (choice / 2 % 3 == 0) {
        *target = arena_slice(&store->arena, next_piece(rest));
    } else if (choice / 2 % 3 == 1 && target->size > 0) {
        size_t at = next_byte(rest) % target->size;
        ((uint8_t *)target->data)[at] = next_byte(rest);
    } else {
        struct slice key = next_piece(rest);
        queue_rows_add(store, key, next_piece(rest));
    }
}

static void run(struct world *w)
{
    struct queue_consumer *consumer = queue_join(w->queue, (struct queue_lease_shape){0, 1}, w);
    for (int round = 0; round < 3; round++) {
        queue_advance(w->queue, w->time.now_ms);
        for (int32_t i = QUEUE_REDRIVE; i < 1 && i < queue_partition_count(w->queue); i++) {
            for (int steps = 0; steps < 8; steps++) {
                (void)(round == 0 ? world_answer_doubt(w, i) : world_read_one(w, i));
            }
        }
        while (world_cache_step(&w->cache, w->queue)) {
        }
        struct queue_delivery delivery;
        while (queue_acquire(consumer, NULL, ONE_RECORD, w->time.now_ms, &delivery)) {
            queue_acknowledge(consumer, delivery.entry, QUEUE_RELEASE, w->time.now_ms);
        }
        queue_end_transaction(w->queue, MARKER, w->store.count % 2 == 0, w->time.now_ms);
        world_tick(w, 60000);
        if (queue_partition_count(w->queue) > 0) {
            world_survey(w, 0);
        }
    }
    world_commit(w);
    world_fail_over(w);
    world_restart(w, NULL);
}

static void try_state(struct slice rest)
{
    struct queue_config config = world_config();
    config.rule.order = QUEUE_ORDER_KEY;
    struct world w;
    world_init(&w, 1, config);
    w.cache.room_bytes = 1000;
    world_append(&w, 0, "k", "a", "holdfast-id=1");
    world_append(&w, 0, "k", "b", NULL);
    world_append(&w, 0, NULL, "c", "holdfast-deliver-at=1800000009000");
    world_append(&w, 0, NULL, "d", "holdfast-deliver-at=1800000070000");
    world_settle(&w);
    struct queue_consumer *consumer = queue_join(w.queue, (struct queue_lease_shape){0, 1}, &w);
    struct queue_delivery first;
    CHECK(queue_acquire(consumer, NULL, ONE_RECORD, w.time.now_ms, &first));
    queue_acknowledge_in_transaction(consumer, first.entry, QUEUE_ACCEPT, MARKER, w.time.now_ms);
    world_commit(&w);
    for (int i = 0; i < EDITS_MAX && rest.size > 0; i++) {
        edit(&w.store, &rest);
    }
    struct failure failure;
    struct queue *queue = queue_load(&w.store, &config, 1, w.time, &failure);
    if (queue != NULL) {
        queue_free(queue);
        world_restart(&w, NULL);
        run(&w);
    }
    world_fini(&w);
}

static void try_headers(struct slice rest)
{
    static const char *const names[] = {"holdfast-deliver-at", "holdfast-expires-at",
                                        "holdfast-priority", "holdfast-id"};
    struct record_header headers[HEADERS_MAX];
    struct record record = {.key = rest, .headers = headers, .timestamp_ms = INT64_MAX};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        headers[record.header_count++] =
            (struct record_header){slice_of(names[i]), next_piece(&rest)};
    }
    struct queue_rule rule = {.topic = "t", .delay_ms = 1, .match_key = "a*b*a"};
    struct control_headers controls = control_headers_of(&record, &rule, 0);
    CHECK(controls.deliver_at_ms >= 0 && controls.deliver_at_ms <= CONTROL_HEADERS_TIME_MAX);
    CHECK(controls.priority < PRIORITY_LEVELS);
    (void)control_headers_matches(&record, &rule);

    struct arena arena = {0};
    struct dead_letter letter = {record, slice_of("g"), slice_of("t"), slice_of("rejected"),
                                 1,      record.key};
    struct record encoded = dead_letter_encode(&letter, &arena);
    size_t at = next_byte(&rest) % encoded.header_count;
    ((struct record_header *)encoded.headers)[at].value = rest;
    CHECK(!dead_letter_decode(&encoded, "g", "t", &letter) ||
          (letter.original.partition >= 0 && letter.original.offset >= 0));
    arena_fini(&arena);
}

static void try_mark(struct slice text)
{
    struct mirror_metadata mark, again;
    struct arena arena = {0};
    CHECK(!mirror_metadata_parse(text, &mark) ||
          (mirror_metadata_parse(mirror_metadata_format(&mark, &arena), &again) &&
           mirror_metadata_is_same(&mark, &again)));
    arena_fini(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = {data, size};
    try_state(input);
    try_headers(input);
    try_mark(input);
    return 0;
}
