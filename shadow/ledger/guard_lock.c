#include "shadow/ledger/guard_lock.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/random.h"

enum {
    BEAT_MS = 2000,
    JUDGING_MS = 10 * 1000,
    FORWARDING_MS = 60 * 1000,
    HOLD_MS = 60 * 1000,
    OWN_TOPICS_MAX = 4096,
    JSON_SHIFT = 11, /* leaves 53 bits, which any reader of JSON can hold */
};

struct guard_lock {
    int64_t token;
    char holder[INSTANCE_ID_SIZE];
    int64_t beat; /* rises while the holder lives */
    bool is_forwarding;
    struct lock_scope scope;

    bool is_own;
    bool is_held;      /* by this instance */
    bool is_stored;    /* at this place in the list */
    bool is_forgotten; /* by the store, and to be written back */
    uint64_t until_ms; /* of another's lock, or of one that is held; else 0 */
    UT_hash_handle hh;
};

static int compare_digests(const void *a, const void *b)
{
    int64_t left = *(const int64_t *)a;
    int64_t right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

/* Under a fixed key, since instances compare them. */
static int64_t digest_of(const char *topic)
{
    static const uint8_t key[16] = {0};
    return (int64_t)(hash_keyed(key, topic, strlen(topic)) >> JSON_SHIFT);
}

struct lock_scope lock_scope_of(const char *const *topics, size_t count, struct arena *arena)
{
    if (count > LOCK_TOPICS_MAX) {
        return (struct lock_scope){.is_cluster = true};
    }
    struct lock_scope scope = {.topics = arena_array(arena, count, sizeof *scope.topics)};
    for (; scope.topic_count < count; scope.topic_count++) {
        scope.topics[scope.topic_count] = digest_of(topics[scope.topic_count]);
    }
    qsort(scope.topics, count, sizeof *scope.topics, compare_digests);
    return scope;
}

static bool overlap(const struct lock_scope *a, const struct lock_scope *b)
{
    for (size_t i = 0, k = 0; i < a->topic_count && k < b->topic_count;) {
        if (a->topics[i] == b->topics[k]) {
            return true;
        }
        *(a->topics[i] < b->topics[k] ? &i : &k) += 1;
    }
    return a->is_cluster || b->is_cluster;
}

static size_t size_of(const struct lock_scope *scope)
{
    return scope->topic_count > 0 ? scope->topic_count : 1;
}

static struct guard_lock *find(const struct guard_lock *list, int64_t token)
{
    struct guard_lock *lock = NULL;
    HASH_FIND(hh, list, &token, sizeof token, lock);
    return lock;
}

static void append(struct guard_lock **list, struct guard_lock *lock)
{
    HASH_ADD(hh, *list, token, sizeof lock->token, lock);
}

static void discard(struct guard_locks *locks, struct guard_lock *lock)
{
    locks->own_size -= lock->is_own ? size_of(&lock->scope) : 0;
    free(lock->scope.topics);
    free(lock);
}

static void drop(struct guard_locks *locks, struct guard_lock *lock)
{
    HASH_REMOVE(locks->list, lock);
    discard(locks, lock);
    locks->is_unsaved = true;
}

void guard_locks_fini(struct guard_locks *locks)
{
    while (locks->list != NULL) {
        drop(locks, locks->list);
    }
}

int64_t guard_lock_request(struct guard_locks *locks, const struct lock_scope *scope)
{
    if (locks->own_size + size_of(scope) > OWN_TOPICS_MAX) {
        return 0;
    }
    struct guard_lock *lock = mem_alloc(sizeof *lock);
    *lock = (struct guard_lock){
        .token = (int64_t)(random_u64() >> JSON_SHIFT | 1), .scope = *scope, .is_own = true};
    memcpy(lock->holder, locks->env->instance_id, sizeof lock->holder);
    lock->scope.topics = mem_array(scope->topic_count + 1, sizeof *scope->topics);
    for (size_t i = 0; i < scope->topic_count; i++) {
        lock->scope.topics[i] = scope->topics[i];
    }
    append(&locks->list, lock);
    locks->own_size += size_of(scope);
    locks->is_unsaved = true;
    return lock->token;
}

bool guard_lock_take(struct guard_locks *locks, int64_t token, struct failure *failure)
{
    struct guard_lock *lock = find(locks->list, token);
    if (lock == NULL || !lock->is_stored) {
        return failure_set(failure, "the store does not have it yet");
    }
    for (const struct guard_lock *earlier = locks->list; earlier != lock;
         earlier = earlier->hh.next) {
        if (overlap(&earlier->scope, &lock->scope)) {
            return failure_set(failure, "instance %s has it", earlier->holder);
        }
    }
    lock->is_held = true;
    lock->until_ms = clock_monotonic_ms() + HOLD_MS;
    return true;
}

bool guard_lock_check(const struct guard_locks *locks, int64_t token, struct failure *failure)
{
    const struct guard_lock *lock = find(locks->list, token);
    return (lock != NULL && lock->is_held) ||
           failure_set(failure, "the change lost the guard's lock: try again");
}

void guard_lock_set_forwarding(struct guard_locks *locks, int64_t token, bool is_forwarding)
{
    struct guard_lock *lock = find(locks->list, token);
    if (lock != NULL) {
        lock->is_forwarding = is_forwarding;
        lock->until_ms = clock_monotonic_ms() + HOLD_MS;
        locks->is_unsaved = true;
    }
}

void guard_lock_release(struct guard_locks *locks, int64_t token)
{
    struct guard_lock *lock = find(locks->list, token);
    if (lock != NULL) {
        drop(locks, lock);
    }
}

bool guard_locks_are_forwarding(const struct guard_locks *locks, const char *topic)
{
    int64_t digest = topic != NULL ? digest_of(topic) : 0;
    struct lock_scope scope = {.topics = &digest, .topic_count = topic != NULL};
    for (const struct guard_lock *lock = locks->list; lock != NULL; lock = lock->hh.next) {
        if (lock->is_forwarding && overlap(&lock->scope, &scope)) {
            return true;
        }
    }
    return false;
}

bool guard_locks_hold_cluster(const struct guard_locks *locks)
{
    /* Every other lock would be in its way, so it is the first. */
    return locks->list != NULL && locks->list->is_held && locks->list->scope.is_cluster;
}

bool guard_locks_want_quiet(const struct guard_locks *locks)
{
    return locks->list != NULL && locks->own_size == 0 && !locks->is_unsaved;
}

void guard_locks_tick(struct guard_locks *locks)
{
    uint64_t now_ms = clock_monotonic_ms();
    bool beats = locks->is_shared && now_ms >= locks->beat_at_ms + BEAT_MS;
    locks->beat_at_ms = beats ? now_ms : locks->beat_at_ms;
    for (struct guard_lock *lock = locks->list, *next; lock != NULL; lock = next) {
        next = lock->hh.next;
        if (lock->until_ms != 0 && lock->until_ms <= now_ms) {
            if (lock->is_own) {
                log_warn(locks->env->log, "a guarded change had no answer for a minute: the next "
                                          "one is judged without it");
            }
            drop(locks, lock);
        } else if (lock->is_own && beats) {
            lock->beat++;
            locks->is_unsaved = true;
        }
    }
}

static struct guard_lock *decode(const json_t *object)
{
    const json_t *topics = json_object_get(object, "topics");
    struct guard_lock *lock = mem_alloc(sizeof *lock);
    lock->token = field_number(object, "token");
    (void)snprintf(lock->holder, sizeof lock->holder, "%s", field_text(object, "holder"));
    lock->scope = (struct lock_scope){
        .is_cluster = !json_is_array(topics),
        .topics = mem_array(json_array_size(topics) + 1, sizeof *lock->scope.topics),
        .topic_count = json_array_size(topics),
    };
    for (size_t i = 0; i < lock->scope.topic_count; i++) {
        lock->scope.topics[i] = json_integer_value(json_array_get(topics, i));
    }
    return lock;
}

/* Moves one stored lock from the list in memory, or from nowhere, to the end of `next`. */
static void take_stored(struct guard_locks *locks, const json_t *object, bool in_doubt,
                        struct guard_lock **next)
{
    int64_t beat = field_number(object, "beat");
    bool is_forwarding = field_flag(object, "forwarding");
    struct guard_lock *lock = find(locks->list, field_number(object, "token"));
    if (lock != NULL) {
        HASH_REMOVE(locks->list, lock);
    } else if (!locks->is_shared ||
               strcmp(field_text(object, "holder"), locks->env->instance_id) == 0 ||
               find(*next, field_number(object, "token")) != NULL) {
        /* It has been released, or on the embedded store its process has ended. */
        locks->is_unsaved = true;
        return;
    } else {
        lock = decode(object);
    }
    lock->is_stored = true;
    lock->is_forgotten = (in_doubt || lock->is_forgotten) && lock->is_forwarding && !is_forwarding;
    bool differs = lock->beat != beat || lock->is_forwarding != is_forwarding;
    if (lock->is_own || lock->is_forgotten) {
        locks->is_unsaved |= differs;
    } else if (differs || lock->until_ms == 0) {
        lock->beat = beat;
        lock->is_forwarding = is_forwarding;
        lock->until_ms = clock_monotonic_ms() + (is_forwarding ? FORWARDING_MS : JUDGING_MS);
    }
    append(next, lock);
}

static int forwarding_first(const struct guard_lock *a, const struct guard_lock *b)
{
    return (int)b->is_forwarding - (int)a->is_forwarding;
}

void guard_locks_read(struct guard_locks *locks, const json_t *stored, bool in_doubt)
{
    const json_t *items = json_object_get(stored, "locks");
    struct guard_lock *next = NULL;
    locks->is_unsaved = false;
    for (size_t i = 0; i < json_array_size(items); i++) {
        take_stored(locks, json_array_get(items, i), in_doubt, &next);
    }
    while (locks->list != NULL) {
        struct guard_lock *lock = locks->list;
        HASH_REMOVE(locks->list, lock);
        /* A change may still be on its way to the broker, whatever the store has forgotten. */
        lock->is_forgotten = (in_doubt || lock->is_forgotten) && lock->is_forwarding;
        lock->is_stored = false;
        if (lock->is_forgotten || (lock->is_own && !lock->is_held)) {
            append(&next, lock);
            locks->is_unsaved = true;
        } else {
            discard(locks, lock);
        }
    }
    if (in_doubt) {
        HASH_SORT(next, forwarding_first);
    }
    locks->list = next;
}

void guard_locks_drop_judging(struct guard_locks *locks)
{
    for (struct guard_lock *lock = locks->list, *next; lock != NULL; lock = next) {
        next = lock->hh.next;
        if (lock->is_held && !lock->is_forwarding) {
            drop(locks, lock);
        }
    }
}

json_t *guard_locks_write(const struct guard_locks *locks)
{
    json_t *items = json_array();
    for (const struct guard_lock *lock = locks->list; lock != NULL; lock = lock->hh.next) {
        json_t *item = json_pack("{s:I,s:I,s:b}", "token", (json_int_t)lock->token, "beat",
                                 (json_int_t)lock->beat, "forwarding", lock->is_forwarding);
        field_set_word(item, "holder", lock->holder);
        if (!lock->scope.is_cluster) {
            json_t *topics = json_array();
            for (size_t i = 0; i < lock->scope.topic_count; i++) {
                json_array_append_new(topics, json_integer(lock->scope.topics[i]));
            }
            json_object_set_new(item, "topics", topics);
        }
        json_array_append_new(items, item);
    }
    return json_pack("{s:o}", "locks", items);
}

void guard_locks_note_saved(struct guard_locks *locks)
{
    for (struct guard_lock *lock = locks->list; lock != NULL; lock = lock->hh.next) {
        lock->is_stored = true;
        lock->is_forgotten = false;
    }
    locks->is_unsaved = false;
}
