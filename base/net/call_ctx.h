/*
 * call_ctx: the deadline and the cancellation of some blocking network calls, and how they failed.
 *
 * Threads  Any but a relay loop.
 */
#pragma once

#include <stdint.h>

#include "base/failure.h"

enum error_kind {
    ERROR_KIND_OTHER,
    ERROR_KIND_TIMED_OUT,
    ERROR_KIND_CANCELLED,
    ERROR_KIND_CLOSED,     /* by the peer, which gave no reason */
    ERROR_KIND_LOCKED_OUT, /* holdfast's own credentials are missing or were refused */
};

enum {
    CALL_CTX_TICK_MS = 100
};

struct call_ctx {
    uint64_t deadline_ms; /* on the clock of call_ctx_now_ms() */
    int stop_fd;          /* the calls are cancelled once this is readable; or -1 */

    /* Optional. Called after each CALL_CTX_TICK_MS of waiting, and cancels the call by returning
     * false with `failure` set. With it, only whole ticks count towards the deadline, so that a
     * pause of this process is not held against the peer. */
    bool (*on_tick)(struct call_ctx *ctx);
    uint64_t waited_ms; /* the ticks so far, which start at 0 */

    enum error_kind error_kind;
    struct failure failure;
};

/* A context without ticks, whose deadline is `timeout_ms` from now. */
struct call_ctx call_ctx_within(uint64_t timeout_ms, int stop_fd);

/* `waited_ms` for a context with ticks, and else the monotonic clock. */
uint64_t call_ctx_now_ms(const struct call_ctx *ctx);

/* Sets the error, and returns false. The arguments may include the earlier cause. */
PRINTF_LIKE(3)
bool call_ctx_fail(struct call_ctx *ctx, enum error_kind kind, const char *format, ...);

/* Fails if `stop_fd` is readable. Does not wait. */
MUST_USE bool call_ctx_check_stop(struct call_ctx *ctx);

/* Waits for poll's `events`. `awaited` completes the sentence "timed out waiting for ...". */
MUST_USE bool call_ctx_wait(struct call_ctx *ctx, int fd, short events, const char *awaited);

/* Waits that long, and is false if the deadline or a stop comes first. It sets no error. */
MUST_USE bool call_ctx_pause(const struct call_ctx *ctx, uint64_t pause_ms);
