/*
 * io_thread: one relay thread, with its loop and its connections.
 *
 * I/O threads share only what is in `struct shared`, and a request that is streamed takes no lock.
 *
 * Threads  Functions that say so are for the main loop; the rest for the I/O thread's own.
 */
#pragma once

#include "base/context.h"
#include "base/list.h"
#include "base/net/conn_side.h"
#include "base/net/loop.h"
#include "base/net/ticker.h"
#include "base/wire/api_versions.h"
#include "base/wire/records/batch_merger.h"
#include "proxy/relay/gate_hook.h"
#include "proxy/relay/metrics.h"
#include "proxy/relay/request_ctx.h"
#include "shadow/client/producer_conn.h"

enum {
    TICK_MS = 250 /* deadlines are counted in ticks, so a stall of ours expires nothing */
};

/* What a reload replaces. */
struct setup {
    const struct settings *settings;
    SSL_CTX *listener_tls; /* NULL for plaintext */
    SSL_CTX *upstream_tls;
    struct issuer *issuer; /* NULL without upstream.tls.issuer */
};

struct shared {
    const struct context *env;
    struct broker_map *broker_map;
    struct resolver *resolver;
    struct cluster_monitor *cluster_monitor;
    struct budget budget;
    struct accumulator *accumulator;
    struct producer_conn_set own_logins; /* connections with holdfast's own credentials */
    struct relay_metrics metrics;
    struct request_filter filters[FILTERS_MAX];
    size_t filter_count;
    struct gate_hook gate_hook;
    _Atomic uint64_t gate_changes;   /* stays 0 without a gate hook */
    _Atomic uint64_t gate_closings;  /* those of them that end all connections */
    _Atomic int64_t failover_serial; /* of the newest settings, which a thread may not have yet */
    bool listens_on_loopback;
    int descriptor_limit;                 /* connections leave the ones from here up to the rest */
    _Atomic uint32_t bootstrap_to_try;    /* moves on when a bootstrap address fails */
    _Atomic bool cluster_is_doubted;      /* it may not be upstream.expect_cluster_id */
    _Atomic bool brokers_enable_share;    /* as probe_share_support last found */
    _Atomic bool broker_ignores_subjects; /* the last that was offered one asked for none */
};

enum stopping {
    STOPPING_NO,
    STOPPING_DRAIN, /* connections drain when they can */
    STOPPING_NOW,
};

struct io_thread {
    struct shared *shared;
    struct setup setup;
    struct loop loop;
    enum stopping stopping;
    struct versions last_versions; /* for a client that never asks for them */

    struct list_link connections;
    struct list_link woken;
    struct list_link end_of_round; /* those that are woken behind it wait for the next poll */
    struct list_link waiting[CLAIM_COUNT]; /* flows that wait for memory, oldest first */
    struct list_link large_logins; /* connections that hold much, and are not yet admitted */
    size_t large_login_bytes;
    struct ticker tick;
    struct event *wake;
    struct event *memory_poll;

    struct produce_partitions partitions; /* scratch, like the next two */
    struct batch_merger merger;
    struct thread_buffers buffers;
};

/* These take and drop a reference to each part. */
struct setup setup_retain(const struct setup *setup);
void setup_release(struct setup *setup);

/* Main loop. The caller starts and stops the loop, and frees it with no connection left. */
struct io_thread *io_thread_new(struct shared *shared, const struct setup *setup);
void io_thread_free(struct io_thread *w);
void io_thread_adopt(struct io_thread *w, int fd, const struct peer *peer);
void io_thread_reload(struct io_thread *w, const struct setup *setup);
void io_thread_stop(struct io_thread *w, enum stopping how);

/* Runs that connection after the loop's next poll. */
void io_thread_wake(struct io_thread *w, struct list_link *woken);

bool io_thread_has_waiting(const struct io_thread *w, enum claim claim);
void io_thread_await_memory(struct io_thread *w, enum claim claim, struct list_link *waiting);

/* Whether memory that a stalled peer holds is wanted by others. */
bool io_thread_is_pressed(const struct io_thread *w);
