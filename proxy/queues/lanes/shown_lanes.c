#include "proxy/queues/lanes/shown_lanes.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "base/mem.h"
#include "shadow/store/store.h"

enum {
    FIRST_COUNT = 64,
    GROWTH = 4, /* in few steps, because each makes librdkafka's classic workers rejoin */
    TOPICS_MAX = 10000,
    FILE_BYTES_MAX = TOPICS_MAX * 300,
};

struct shown_lanes {
    struct log *log;
    char *path;
    size_t lane_count;
    bool is_in_fleet;
    bool had_store; /* so workers of an earlier process may come back */
    bool is_unsaved;
    atomic_bool shows_all;
    pthread_mutex_t lock;
    json_t *counts; /* by topic, of those that have grown */
};

struct shown_lanes *shown_lanes_new(const struct context *env)
{
    const struct settings *settings = settings_acquire(env->settings);
    struct shown_lanes *shown = mem_alloc(sizeof *shown);
    shown->log = env->log;
    shown->path = mem_format("%s/lanes.json", settings->state_dir);
    shown->lane_count = settings->queues.lane_count;
    shown->is_in_fleet = store_is_shared(settings);
    shown->had_store = store_has_file(settings);
    pthread_mutex_init(&shown->lock, NULL);
    shown->counts = json_object();
    settings_release(settings);
    return shown;
}

void shown_lanes_free(struct shown_lanes *shown)
{
    json_decref(shown->counts);
    pthread_mutex_destroy(&shown->lock);
    free(shown->path);
    free(shown);
}

static void show_all(struct shown_lanes *shown, const char *cause)
{
    if (!atomic_exchange(&shown->shows_all, true)) {
        log_info(shown->log, "queue topics show librdkafka all of their lanes until a restart",
                 log_text("cause", cause));
    }
}

void shown_lanes_start(struct shown_lanes *shown)
{
    if (shown->is_in_fleet) {
        shown->shows_all = true;
        (void)unlink(shown->path); /* it will not cover the lanes that the fleet gives out */
        return;
    }
    struct buffer text = {0};
    struct failure failure;
    json_t *saved = NULL;
    if (file_read(shown->path, FILE_BYTES_MAX, &text, &failure)) {
        saved = field_decode(buffer_slice(&text));
        failure_set(&failure, "%s is damaged", shown->path);
    }
    buffer_fini(&text);
    if (saved != NULL) {
        json_decref(shown->counts);
        shown->counts = saved;
        return;
    }
    if (shown->had_store) {
        show_all(shown, failure.cause);
    }
    shown->is_unsaved = true;
    shown_lanes_save(shown);
}

size_t shown_lanes_limit(struct shown_lanes *shown, struct slice topic)
{
    pthread_mutex_lock(&shown->lock);
    json_int_t saved =
        json_integer_value(json_object_getn(shown->counts, (const char *)topic.data, topic.size));
    pthread_mutex_unlock(&shown->lock);
    size_t count = saved > FIRST_COUNT ? (size_t)saved : FIRST_COUNT;
    return count < shown->lane_count ? count : shown->lane_count;
}

size_t shown_lanes_count(struct shown_lanes *shown, struct slice topic)
{
    return shown->shows_all ? shown->lane_count : shown_lanes_limit(shown, topic);
}

size_t shown_lanes_grow(struct shown_lanes *shown, struct slice topic)
{
    size_t count = GROWTH * shown_lanes_limit(shown, topic);
    count = count < shown->lane_count ? count : shown->lane_count;
    pthread_mutex_lock(&shown->lock);
    if (json_object_size(shown->counts) <= TOPICS_MAX) { /* one too many marks it as full */
        json_object_setn_new_nocheck(shown->counts, (const char *)topic.data, topic.size,
                                     json_integer((json_int_t)count));
    } else {
        count = shown->lane_count;
    }
    shown->is_unsaved = true;
    pthread_mutex_unlock(&shown->lock);
    return count;
}

void shown_lanes_save(struct shown_lanes *shown)
{
    if (!shown->is_unsaved) {
        return;
    }
    shown->is_unsaved = false;
    pthread_mutex_lock(&shown->lock);
    bool is_full = json_object_size(shown->counts) > TOPICS_MAX;
    char *text = field_encode(shown->counts);
    pthread_mutex_unlock(&shown->lock);
    struct failure failure;
    if (is_full) {
        failure_set(&failure, "more than %d topics have had many workers", TOPICS_MAX);
    }
    if (is_full || !file_replace(shown->path, slice_of(text), &failure)) {
        show_all(shown, failure.cause);
        (void)unlink(shown->path); /* so that the next process shows all too */
    }
    free(text);
}
