/*
 * router: finds the instance that a call belongs to, and keeps the call going until one takes it.
 *
 * A call waits out a failover instead of failing, so its client hears from the new owner as soon as
 * there is one. It is sent again after a lost connection, as its client would send it again.
 *
 * Limits   A group's call waits for fleet.lease and 2 s more, an impatient one or a lane's for 1 s,
 *          and none while the store is failing. An owner has 30 s to answer.
 * Threads  One loop.
 */
#pragma once

#include "proxy/fleet/fleet.h"
#include "proxy/fleet/peer_conn.h"

/* What one client connection has open to other instances. */
struct couriers *couriers_new(void);
/* Tells those instances that the client has gone. No pursuit may be using it. Takes NULL. */
void couriers_free(struct couriers *couriers, bool by_client);

enum quarry_kind {
    QUARRY_GROUP,
    QUARRY_LANE,
    QUARRY_INSTANCE, /* is tried once */
};

struct quarry {
    enum quarry_kind kind;
    struct slice group;
    struct uuid id; /* of the lane's topic, or of the instance */
    int32_t lane;
    bool founds;       /* a group without an owner is given one */
    bool is_doubtful;  /* even a known owner counts only once the chart has been read again */
    bool is_impatient; /* its client would hang up on a long wait */
    bool stays;        /* the call is not to be sent anywhere */
};

enum pursuit_end {
    PURSUIT_HERE,
    PURSUIT_NOWHERE,
    PURSUIT_ELSEWHERE, /* only for a call that stays */
    PURSUIT_FAILED,
};

/* Its owner fills in the first part, and zeroes the rest. */
struct pursuit {
    struct fleet *fleet;
    struct loop *loop;
    struct couriers *couriers;
    struct quarry quarry;

    /* Sends the call with pursuit_send. */
    void (*open)(struct pursuit *p);
    /* The owner's messages. It returns false, having done nothing, for one that is out of turn. */
    bool (*hear)(struct pursuit *p, const struct message *m);
    /* No other instance takes the call. The pursuit is over, and may be freed. */
    void (*end)(struct pursuit *p, enum pursuit_end end);

    bool is_busy; /* set by its owner, to put off `open` and `end` */
    struct failure failure;

    struct courier *courier; /* that has the call now */
    struct event *timer;
    uint64_t round; /* the last that had begun when the chart was doubted */
    uint64_t deadline_ms;
    uint64_t sent_ms;
    uint64_t pause_ms;
    bool has_failed;
};

/* May call `end` before it returns. */
void pursuit_begin(struct pursuit *p);

/* Does nothing if the connection has been lost since `open`. */
void pursuit_send(struct pursuit *p, const struct message *m);

/* For `hear`, when a message has ended the call. The pursuit may then be freed. */
void pursuit_finish(struct pursuit *p);
