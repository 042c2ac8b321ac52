/* The simulator's transactions. Kafka ends one, and the queue learns of that later, or again. */
#include "shadow/queue/transaction.h"
#include "tests/shadow/queue/simulator.h"

bool sim_transaction_begin(struct sim *sim, const struct sim_worker *worker)
{
    struct sim_transaction *t = &sim->transactions[worker - sim->workers];
    if (!sim->has_transactions || t->marker.id != 0) {
        return false;
    }
    *t = (struct sim_transaction){{++sim->world.workers_named, 1}, .stored_in = sim->commits + 1};
    return true;
}

void sim_transaction_add(struct sim *sim, const struct sim_worker *worker,
                         const struct queue_delivery *delivery, enum queue_ack_type ack_type)
{
    struct sim_transaction *t = &sim->transactions[worker - sim->workers];
    for (uint32_t k = 0; !sim_is_finished(delivery) && k <= delivery->record->following; k++) {
        struct sim_record *r = sim_record_at(sim, delivery, k);
        r->is_held = false;
        r->open_transactions |= 1U << (worker - sim->workers);
        t->acks[t->count].record = r;
        t->acks[t->count++].ack_type = ack_type;
    }
    queue_acknowledge_in_transaction(worker->consumer, delivery->entry, ack_type, t->marker,
                                     sim->world.time.now_ms);
}

/* A commit is final at once, although the queue has yet to learn of it. */
static void end(struct sim *sim, size_t index, bool commits)
{
    struct sim_transaction *t = &sim->transactions[index];
    t->has_ended = true;
    t->has_committed = commits;
    sim->coverage->transactions[commits]++;
    for (size_t i = 0; i < t->count; i++) {
        struct sim_record *r = t->acks[i].record;
        bool was_forgiven = (r->open_transactions & 1U << index) == 0;
        r->open_transactions &= ~(1U << index);
        r->is_suspect |= !commits;
        if (commits && t->acks[i].ack_type == QUEUE_ACCEPT) {
            r->is_accepted = true;
            r->is_confirmed |= !was_forgiven;
        } else if (commits) {
            r->failures++;
            r->is_rejected |= t->acks[i].ack_type == QUEUE_REJECT;
        } else {
            r->failures++; /* the queue may have had no other of them left */
        }
    }
}

void sim_transaction_step(struct sim *sim, size_t index)
{
    struct sim_transaction *t = &sim->transactions[index];
    if (t->marker.id == 0 || t->told_in != 0) {
        return;
    }
    if (t->has_ended) {
        queue_end_transaction(sim->world.queue, t->marker, t->has_committed,
                              sim->world.time.now_ms);
        t->told_in = sim->commits + 1;
    } else if (sim_strikes(sim, FAULT_WORKERS, 6)) {
        end(sim, index, false);
    } else if (t->is_confirmed) {
        end(sim, index, true);
    }
}

void sim_transactions_confirm(struct sim *sim)
{
    for (struct sim_transaction *t = sim->transactions; t < sim->transactions + SIM_WORKERS; t++) {
        t->is_confirmed |= t->stored_in <= sim->commits;
        if (t->told_in != 0 && t->told_in <= sim->commits) {
            *t = (struct sim_transaction){0};
        }
    }
}

struct strays {
    struct sim *sim;
    struct queue_marker markers[SIM_WORKERS];
    size_t count;
};

static void note_restored(void *context, struct queue_marker marker)
{
    struct strays *strays = context;
    for (size_t i = 0; i < SIM_WORKERS; i++) {
        const struct sim_transaction *t = &strays->sim->transactions[i];
        if (t->marker.id == marker.id) {
            strays->sim->coverage->transactions_restored += t->has_committed;
            return;
        }
    }
    sim_require(strays->sim, (strays->sim->suffered & FAULT_ROLLBACK) != 0,
                "a transaction whose end was stored stays ended");
    strays->markers[strays->count++] = marker;
}

/* Kafka has only a marker's latest value, so one from a store that was rolled back looks aborted.
 */
void sim_transactions_restore(struct sim *sim)
{
    for (size_t i = 0; i < SIM_WORKERS; i++) {
        struct sim_transaction *t = &sim->transactions[i];
        t->told_in = 0;
        if (t->marker.id != 0 && !t->has_ended && !t->is_confirmed) {
            end(sim, i, false);
        }
    }
    struct strays strays = {.sim = sim};
    queue_visit_transactions(sim->world.queue, note_restored, &strays);
    for (size_t i = 0; i < strays.count; i++) {
        queue_end_transaction(sim->world.queue, strays.markers[i], false, sim->world.time.now_ms);
    }
}
