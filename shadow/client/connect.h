/*
 * connect: blocking name look-up and TCP, each of which ends at a deadline or when it is called
 * off.
 *
 * Threads  Any but a relay loop.
 */
#pragma once

#include "base/address.h"

enum error_kind {
    ERROR_KIND_OTHER,
    ERROR_KIND_TIMED_OUT,
    ERROR_KIND_CALLED_OFF,
    ERROR_KIND_CLOSED,     /* by the broker, which gave no reason */
    ERROR_KIND_LOCKED_OUT, /* holdfast's own credentials are missing or were refused */
};

/* The terms of some work against a broker, and how it went wrong. */
struct call_ctx {
    uint64_t deadline_ms; /* monotonic */
    int stop_fd;          /* the work is called off once this is readable; or -1 */
    enum error_kind fault;
    struct failure failure;
};

/* Sets the fault, and returns false. */
PRINTF_LIKE(3)
bool call_ctx_fail(struct call_ctx *attempt, enum error_kind fault, const char *format, ...);

/* Waits for poll's `events`. `awaited` completes the sentence "timed out waiting for ...". */
MUST_USE bool call_ctx_wait(struct call_ctx *attempt, int fd, short events, const char *awaited);

/* A non-blocking socket to the first of the host's IP addresses that accepts, or -1. */
MUST_USE int dial(const struct address *address, struct call_ctx *attempt);
