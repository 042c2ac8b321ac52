/*
 * flow: moves frames from one side of a connection to the other.
 *
 * Rules look at the start of each frame and say what becomes of it. Most frames are streamed, and
 * cost no memory whatever their size. One that must be seen whole has its full size reserved
 * before more of it is read, so that half-read frames can never starve each other.
 *
 * Invariants  Nothing is read while the other side has unwritten bytes, which is the
 *             back-pressure. Input holds a frame that is being collected, a head shorter than
 *             HEAD_BYTES_MAX, or the rest of one read while the rules are paused.
 * Limits      A few reads for each wake-up, so that no connection starves its loop.
 */
#pragma once

#include "base/list.h"
#include "base/net/conn_side.h"

struct connection;

enum {
    HEAD_BYTES_MAX = BUDGET_ALLOWANCE_BYTES
};

enum frame_action {
    FRAME_WAIT,   /* for more of its head, or while the rules are paused */
    FRAME_HOLD,   /* and ask again when it is whole */
    FRAME_STREAM, /* to the other side, with any change that the rules made in place */
    FRAME_DROP,   /* it has been dealt with, or is not wanted */
};

struct frame_plan {
    enum frame_action action;
    size_t size; /* with its prefix */
};

struct flow_rules {
    bool (*is_paused)(const struct connection *c);

    /* Whether to read although the other side is not flushed. */
    bool (*is_urgent)(const struct connection *c);

    /* `bytes` starts with a frame, and may hold less than that or more. */
    struct frame_plan (*plan)(struct connection *c, uint8_t *bytes, size_t size);

    enum claim (*claim_for)(size_t frame_size);

    /* The side has ended, or a frame is larger than the budget could ever admit. */
    void (*on_end)(struct connection *c, enum io_result how, const char *cause);
    void (*on_too_large)(struct connection *c, size_t frame_size, size_t ceiling);
};

struct flow {
    struct connection *connection;
    const struct flow_rules *rules;
    struct conn_side *from;
    struct conn_side *to;
    size_t body_left;         /* of the frame that is being streamed or dropped */
    size_t wanted;            /* the size of the frame that is being collected, or 0 */
    struct iobuf *whole;      /* a collected frame, while the rules see it */
    struct list_link waiting; /* for memory */
    uint32_t waited_ms;       /* for the rest of this frame, or for its memory */
    bool drops_body;
    bool was_long; /* the last frame: the next is then likely worth a pipe too */
};

void flow_run(struct flow *f);

/* Reads a little, unless input holds some already, and returns whether the peer has sent more
 * or gone. */
bool flow_peek(struct flow *f);

/* For the rules: a frame that they have been shown whole, as memory of their own. */
struct iobuf flow_keep(struct flow *f, struct slice frame);

/* Whether it would read, if the peer sent anything. */
bool flow_can_read(const struct flow *f);

/* Whether a frame has begun, and only the peer keeps it from ending. */
bool flow_awaits_peer(const struct flow *f);

/* Tries again to reserve the frame that it waits with. */
bool flow_admit(struct flow *f);

/* Forgets a frame that is being collected, and all other input. */
void flow_abandon(struct flow *f);
