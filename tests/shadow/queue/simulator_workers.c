/* The simulator's workers: what they take, what they say of it, and how they go. */
#include "tests/shadow/queue/simulator.h"

static bool is_ordered(const struct sim *sim, const struct sim_record *r)
{
    return sim->world.config.rule.order == QUEUE_ORDER_KEY && r->key >= 0;
}

static void note_accept(struct sim *sim, struct sim_record *r)
{
    r->is_accepted = true;
    r->accepted_in = sim->commits + 1;
}

/* The worker gets through the job that it has tentatively accepted. */
static void finish_tentative(struct sim *sim, struct sim_worker *worker)
{
    if (worker->tentative != NULL) {
        note_accept(sim, worker->tentative);
        worker->tentative = NULL;
    }
}

static void note_reopening(struct sim *sim, struct sim_worker *worker, bool may_have_failed)
{
    struct sim_record *r = worker->tentative;
    worker->tentative = NULL;
    r->is_confirmed = false;
    r->accepted_in = 0;
    r->failures += may_have_failed;
    sim_allow_again(sim, r);
}

static void split(struct sim_worker *worker, size_t at, uint32_t count)
{
    memmove(&worker->held[at + 1], &worker->held[at],
            (worker->count++ - at) * sizeof *worker->held);
    worker->held[at] = queue_split(worker->consumer, worker->held[at].entry, count);
    worker->held[at + 1] = queue_delivery_of(worker->held[at + 1].entry);
}

void sim_leave(struct sim *sim, struct sim_worker *worker, enum queue_leave_reason reason)
{
    struct sim_record *oldest = NULL;
    size_t count = 0;
    for (size_t i = 0; i < worker->count; i++) {
        const struct queue_delivery *run = &worker->held[i];
        for (uint32_t k = 0; !sim_is_finished(run) && k <= run->record->following; k++) {
            struct sim_record *r = sim_record_at(sim, run, k);
            r->is_held = false;
            if (count++ > 0) {
                continue;
            }
            oldest = r;
            if (reason != QUEUE_RECALLED && sim_strikes(sim, FAULT_LATE_ACCEPT, 2)) {
                sim->late_jobs[worker - sim->workers] =
                    (struct sim_late_job){r, queue_record_id(run->entry)};
            }
        }
    }
    /* A record that lay behind a tentative accept is blamed only if it was already a suspect. */
    if (reason != QUEUE_RECALLED && oldest != NULL && (count == 1 || reason == QUEUE_LEFT)) {
        oldest->failures += worker->tentative == NULL || oldest->is_suspect;
    }
    for (size_t i = 0; reason != QUEUE_RECALLED && i < worker->count; i++) {
        for (uint32_t k = 0; k <= worker->held[i].record->following; k++) {
            sim_record_at(sim, &worker->held[i], k)->is_suspect = true;
        }
    }
    /* A worker that is recalled does not come back, and its job is never finished. */
    if (worker->tentative != NULL) {
        struct sim_record *r = worker->tentative;
        note_reopening(sim, worker, r->is_suspect && reason != QUEUE_RECALLED);
        r->is_suspect = true;
    }
    if (worker->consumer != NULL) {
        queue_leave(worker->consumer, reason, sim->world.time.now_ms);
    }
    *worker = (struct sim_worker){0};
}

/* Once another worker has its key, a record is not reopened. */
static void overtake(struct sim *sim, const struct sim_worker *worker, const struct sim_record *r)
{
    for (struct sim_worker *other = sim->workers; other < sim->workers + SIM_WORKERS; other++) {
        if (other != worker && other->tentative != NULL && is_ordered(sim, r) &&
            other->tentative->key == r->key) {
            finish_tentative(sim, other);
        }
    }
}

void sim_fetch(struct sim *sim, struct sim_worker *worker)
{
    if (worker->consumer == NULL) {
        worker->consumer = queue_join(sim->world.queue, (struct queue_lease_shape){100, 3}, worker);
        queue_identify(worker->consumer, (struct queue_worker_ids){++sim->world.workers_named, 0});
        bool is_wide = sim_one_in(sim, 4) || sim->world.batch_records > 0;
        worker->window = 1 + sim_below(sim, is_wide ? SIM_WINDOW_MAX : 4);
    }
    struct queue_room room = {worker->window - queue_inflight(worker->consumer, NULL, 0), SIZE_MAX,
                              true};
    while (room.records > 0 && queue_acquire(worker->consumer, NULL, room, sim->world.time.now_ms,
                                             &worker->held[worker->count])) {
        const struct queue_delivery *delivery = &worker->held[worker->count++];
        sim_require(sim, delivery->record->following < room.records, "a run fits its room");
        room.records -= record_run_count(delivery->record);
        sim->coverage->runs_delivered += delivery->record->following > 0;
        for (uint32_t k = 0; k <= delivery->record->following; k++) {
            sim_check_delivery(sim, delivery, k);
        }
        overtake(sim, worker, sim_record_of(sim, delivery->record));
    }
}

static bool holds_key_of(struct sim *sim, const struct sim_worker *worker,
                         const struct sim_record *r)
{
    for (size_t i = 0; is_ordered(sim, r) && i < worker->count; i++) {
        if (sim_record_of(sim, worker->held[i].record)->key == r->key) {
            return true;
        }
    }
    return false;
}

/* Returns false if the worker gets past that job, and says so only by its next verdict. */
static bool work_on_tentative(struct sim *sim, struct sim_worker *worker)
{
    if (worker->tentative->is_poison) {
        sim_leave(sim, worker, QUEUE_DIED);
    } else if (!holds_key_of(sim, worker, worker->tentative) &&
               sim_strikes(sim, FAULT_WORKERS, 4)) {
        note_reopening(sim, worker, true);
        queue_reopen(worker->consumer, sim->world.time.now_ms);
    } else if (worker->count == 0 || sim_one_in(sim, 2)) {
        finish_tentative(sim, worker);
        queue_confirm(worker->consumer, sim->world.time.now_ms);
    } else {
        return false;
    }
    return true;
}

static enum queue_ack_type choose_verdict(struct sim *sim)
{
    static const enum queue_ack_type types[] = {QUEUE_ACCEPT, QUEUE_RELEASE, QUEUE_REJECT,
                                                QUEUE_RENEW, QUEUE_RETURN};
    return sim_strikes(sim, FAULT_WORKERS, 4) ? types[sim_below(sim, COUNT_OF(types))]
                                              : QUEUE_ACCEPT;
}

void sim_note_verdict(struct sim *sim, struct sim_record *r, enum queue_ack_type ack_type)
{
    r->is_held = false;
    r->failures += ack_type == QUEUE_RELEASE || ack_type == QUEUE_REJECT;
    r->is_rejected |= ack_type == QUEUE_REJECT;
    if (ack_type == QUEUE_ACCEPT) {
        note_accept(sim, r);
    }
}

static bool has_poison(struct sim *sim, const struct queue_delivery *run)
{
    bool has = false;
    for (uint32_t k = 0; k <= run->record->following; k++) {
        has |= sim_record_at(sim, run, k)->is_poison;
    }
    return has;
}

static struct queue_delivery let_go(struct sim_worker *worker, size_t at)
{
    struct queue_delivery delivery = worker->held[at];
    memmove(&worker->held[at], &worker->held[at + 1], (--worker->count - at) * sizeof delivery);
    return delivery;
}

static void work_in_transaction(struct sim *sim, struct sim_worker *worker)
{
    finish_tentative(sim, worker);
    do {
        struct queue_delivery delivery = let_go(worker, 0);
        enum queue_ack_type ack_type = choose_verdict(sim);
        sim_transaction_add(sim, worker, &delivery,
                            ack_type <= QUEUE_REJECT ? ack_type : QUEUE_ACCEPT);
    } while (worker->count > 0 && !has_poison(sim, &worker->held[0]) && !sim_one_in(sim, 3));
}

void sim_work(struct sim *sim, struct sim_worker *worker)
{
    if ((worker->tentative != NULL && work_on_tentative(sim, worker)) || worker->count == 0) {
        return;
    }
    size_t at = sim_one_in(sim, 4) ? sim_below(sim, worker->count) : 0;
    bool is_tentative = sim_strikes(sim, FAULT_AUTO_COMMIT, 2);
    uint32_t following = worker->held[at].record->following;
    if (following > 0 && sim_one_in(sim, 3)) {
        split(worker, at, 1 + (uint32_t)sim_below(sim, following));
        return;
    }
    if (following > 0 && (is_tentative || has_poison(sim, &worker->held[at]))) {
        split(worker, at, 1);
    }
    struct queue_delivery delivery = worker->held[at];
    struct sim_record *r = sim_record_of(sim, delivery.record);
    if (r->is_poison && !is_tentative) {
        sim_leave(sim, worker, QUEUE_DIED);
        return;
    }
    if (!is_tentative && at == 0 && sim_transaction_begin(sim, worker)) {
        work_in_transaction(sim, worker);
        return;
    }
    enum queue_ack_type ack_type = is_tentative ? QUEUE_ACCEPT_TENTATIVE : choose_verdict(sim);
    if (ack_type != QUEUE_RENEW && ack_type != QUEUE_RETURN) {
        finish_tentative(sim, worker);
    }
    if (ack_type != QUEUE_RENEW) {
        (void)let_go(worker, at);
        for (uint32_t k = 0; !sim_is_finished(&delivery) && k <= delivery.record->following; k++) {
            sim_note_verdict(sim, sim_record_at(sim, &delivery, k), ack_type);
        }
        if (is_tentative && !sim_is_finished(&delivery)) {
            r->was_tentative = true;
            worker->tentative = r;
        }
    }
    queue_acknowledge(worker->consumer, delivery.entry, ack_type, sim->world.time.now_ms);
}

void sim_accept_late(struct sim *sim, struct sim_late_job *job)
{
    struct sim_record *r = job->record;
    job->record = NULL;
    /* The model has one account of a record, and the queue has one for each redriven copy. */
    if (r == NULL || r->may_return ||
        !queue_accept_late(sim->world.queue, job->id, sim->world.time.now_ms)) {
        return;
    }
    note_accept(sim, r);
    r->is_held = false;
    for (struct sim_worker *other = sim->workers; other < sim->workers + SIM_WORKERS; other++) {
        if (other->tentative == r) {
            finish_tentative(sim, other);
        }
    }
}
