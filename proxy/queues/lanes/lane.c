#include "proxy/queues/lanes/lane.h"

#include "base/mem.h"

enum {
    CAPACITY_MIN = 8,
    CAPACITY_KEPT = 64,                   /* a lane with more gives back what a burst has left it */
    FAILED_MAX = ACK_METADATA_LISTED_MAX, /* enough to know any one commit when it is repeated */

    /* A resumed pause fetches again once, and Spring's error handler nine times. A worker that has
     * an earlier delivery unsettled is more likely to be pausing while it runs that one. */
    REFETCHES_OF_OLDEST = 3,
    REFETCHES_OF_LATER = 8,
};

void lane_init(struct lane *lane, int64_t base, lane_split_fn *split)
{
    *lane = (struct lane){split, .base = base, .end = base};
}

void lane_fini(struct lane *lane)
{
    free(lane->items);
    free(lane->failed);
    *lane = (struct lane){0};
}

void lane_copy(struct lane *copy, const struct lane *lane)
{
    *copy = (struct lane){.base = lane->base, .end = lane->end, .held = lane->held};
    copy->capacity = lane->used - lane->first;
    copy->items = mem_array(copy->capacity, sizeof *copy->items);
    for (size_t i = lane->first; i < lane->used; i++) {
        if (lane->items[i].held.entry != NULL) {
            copy->items[copy->used++] = lane->items[i];
        }
    }
    if (lane->failed != NULL) {
        copy->failed = mem_array(FAILED_MAX, sizeof *copy->failed);
        memcpy(copy->failed, lane->failed, FAILED_MAX * sizeof *copy->failed);
        copy->failed_count = lane->failed_count;
    }
}

static void make_room(struct lane *lane)
{
    size_t kept = 0;
    for (size_t i = lane->first; i < lane->used; i++) {
        if (lane->items[i].held.entry != NULL) {
            lane->items[kept++] = lane->items[i];
        }
    }
    lane->first = 0;
    lane->used = kept;
    lane->capacity = CAPACITY_MIN + 2 * kept;
    lane->items = mem_resize(lane->items, lane->capacity, sizeof *lane->items);
}

const struct delivery *lane_append(struct lane *lane, struct queue_delivery held, uint32_t count,
                                   struct queue_record_id id, uint64_t now_ms)
{
    if (lane->used == lane->capacity) {
        make_room(lane);
    }
    lane->items[lane->used] = (struct delivery){lane->end, count, now_ms, held, id};
    lane->held += count;
    lane->end += count;
    return &lane->items[lane->used++];
}

/* The index of the first item, acknowledged or not, that ends after `offset`. */
static size_t position(const struct lane *lane, int64_t offset)
{
    size_t low = lane->first;
    size_t high = lane->used;
    /* A fetch mostly asks for the end, and a commit for the start. */
    if (offset >= lane->end || low == high || offset <= lane->items[low].offset) {
        return offset >= lane->end ? high : low;
    }
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (lane->items[middle].offset + lane->items[middle].count <= offset) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

const struct delivery *lane_seek(const struct lane *lane, int64_t offset)
{
    for (size_t i = position(lane, offset); i < lane->used; i++) {
        if (lane->items[i].held.entry != NULL) {
            return &lane->items[i];
        }
    }
    return NULL;
}

int64_t lane_ack_point(const struct lane *lane)
{
    return lane->held > 0 ? lane->items[lane->first].offset : lane->end;
}

static struct delivery *find_held(const struct lane *lane, int64_t offset)
{
    size_t i = position(lane, offset);
    bool is_held =
        i < lane->used && lane->items[i].offset <= offset && lane->items[i].held.entry != NULL;
    return is_held ? &lane->items[i] : NULL;
}

/* Afterwards no run that is held has records on both sides of the offset. */
static void split_at(struct lane *lane, int64_t offset)
{
    struct delivery *run = find_held(lane, offset);
    if (run == NULL || run->offset == offset) {
        return;
    }
    if (lane->used == lane->capacity) {
        make_room(lane);
        run = find_held(lane, offset);
    }
    memmove(run + 1, run, (size_t)(&lane->items[lane->used++] - run) * sizeof *run);
    struct delivery *rest = run + 1;
    run->count = (uint32_t)(offset - run->offset);
    rest->offset = offset;
    rest->count -= run->count;
    rest->id.offset += run->count;
    if (lane->split != NULL) {
        run->held = lane->split(lane, &rest->held, run->count);
    }
}

static bool is_failure(enum queue_ack_type ack_type)
{
    return ack_type == QUEUE_RELEASE || ack_type == QUEUE_REJECT;
}

static bool has_failed(const struct lane *lane, int64_t offset)
{
    for (size_t i = 0; i < lane->failed_count && i < FAILED_MAX; i++) {
        if (lane->failed[i] == offset) {
            return true;
        }
    }
    return false;
}

static enum commit_verdict classify(const struct lane *lane, struct listed_verb v)
{
    if (v.offset < lane->base) {
        return COMMIT_STALE;
    }
    if (v.offset >= lane->end) {
        return COMMIT_UNSERVED;
    }
    /* Auto-commit was left on, most likely. The worker must not think that it will see it again. */
    if (is_failure(v.ack_type) && find_held(lane, v.offset) == NULL &&
        !has_failed(lane, v.offset)) {
        return COMMIT_TOO_LATE;
    }
    return COMMIT_APPLIED;
}

static void apply(struct lane *lane, struct listed_verb v, lane_ack_fn *acknowledge, void *context)
{
    struct delivery *delivery = find_held(lane, v.offset);
    if (delivery == NULL) {
        return;
    }
    acknowledge(context, delivery, v.ack_type);
    if (v.ack_type == QUEUE_RENEW) {
        return;
    }
    if (is_failure(v.ack_type)) {
        if (lane->failed == NULL) {
            lane->failed = mem_array(FAILED_MAX, sizeof *lane->failed);
        }
        lane->failed[lane->failed_count++ % FAILED_MAX] = v.offset;
    }
    delivery->held = (struct queue_delivery){0};
    lane->held -= delivery->count;
    while (lane->first < lane->used && lane->items[lane->first].held.entry == NULL) {
        lane->first++;
    }
}

static void trim(struct lane *lane)
{
    if (lane->capacity > CAPACITY_KEPT && lane->held < lane->capacity / 8) {
        make_room(lane);
    }
}

enum commit_verdict lane_commit(struct lane *lane, const struct lane_commit *commit,
                                lane_ack_fn *acknowledge, void *context)
{
    const struct ack_metadata *acks = commit->acks;
    int64_t offset = commit->offset;
    if (acks->form == ACK_METADATA_MALFORMED) {
        return COMMIT_MALFORMED;
    }
    const struct listed_verb *listed = acks->listed;
    size_t count = acks->count;
    int64_t accept_below = lane->base;
    struct listed_verb last = {0};
    if (acks->form != ACK_METADATA_LISTED) {
        if (offset < lane->base || offset > lane->end) {
            return offset < lane->base ? COMMIT_STALE : COMMIT_UNSERVED;
        }
        accept_below = offset;
    }
    if (acks->form == ACK_METADATA_LAST) {
        last = (struct listed_verb){--accept_below, acks->last};
        listed = &last;
        count = 1;
        if (commit->plain == PLAIN_COMMIT_REFUSED && acks->last != QUEUE_ACCEPT) {
            accept_below = lane->base;
        }
    } else if (acks->form == ACK_METADATA_NONE && lane_ack_point(lane) < offset) {
        if (commit->plain == PLAIN_COMMIT_REFUSED) {
            return COMMIT_NEEDS_VERB;
        }
        if (commit->plain == PLAIN_COMMIT_TENTATIVE) {
            last = (struct listed_verb){--accept_below, QUEUE_ACCEPT_TENTATIVE};
            listed = &last;
            count = 1;
        }
    }
    for (size_t i = 0; i < count; i++) {
        enum commit_verdict verdict = classify(lane, listed[i]);
        if (verdict != COMMIT_APPLIED) {
            return verdict;
        }
    }
    split_at(lane, accept_below);
    while (lane_ack_point(lane) < accept_below) {
        apply(lane, (struct listed_verb){lane_ack_point(lane), QUEUE_ACCEPT}, acknowledge, context);
    }
    for (size_t i = 0; i < count; i++) {
        split_at(lane, listed[i].offset);
        split_at(lane, listed[i].offset + 1);
        apply(lane, listed[i], acknowledge, context);
    }
    trim(lane);
    return COMMIT_APPLIED;
}

void lane_give_back(struct lane *lane, int64_t offset, lane_ack_fn *acknowledge, void *context)
{
    split_at(lane, offset);
    for (const struct delivery *next; (next = lane_seek(lane, offset)) != NULL;) {
        offset = next->offset;
        apply(lane, (struct listed_verb){offset, QUEUE_RETURN}, acknowledge, context);
    }
    trim(lane);
}

int64_t lane_note_fetch(struct lane *lane, int64_t offset)
{
    lane->position = offset;
    const struct delivery *delivery = lane_seek(lane, offset);
    offset = delivery != NULL && delivery->offset > offset ? delivery->offset : offset;
    if (delivery == NULL || offset >= lane->served_end) {
        lane->refetched = offset == lane->refetched ? 0 : lane->refetched;
        return 0;
    }
    lane->refetches = offset == lane->refetched ? lane->refetches + 1 : 1;
    lane->refetched = offset;
    bool is_oldest = offset == lane_ack_point(lane);
    return lane->refetches >= (is_oldest ? REFETCHES_OF_OLDEST : REFETCHES_OF_LATER) ? offset : 0;
}

void lane_forget_fetches(struct lane *lane)
{
    lane->served_end = lane->position < lane->served_end ? lane->position : lane->served_end;
}
