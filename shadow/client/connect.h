/*
 * connect: blocking name look-up and TCP, each of which ends at a deadline or when it is called
 * off.
 *
 * Threads  Any but a relay loop.
 */
#pragma once

#include "base/address.h"

enum fault {
    FAULT_OTHER,
    FAULT_TIMED_OUT,
    FAULT_CALLED_OFF,
    FAULT_CLOSED,     /* by the broker, which gave no reason */
    FAULT_LOCKED_OUT, /* holdfast's own credentials are missing or were refused */
};

/* The terms of some work against a broker, and how it went wrong. */
struct attempt {
    uint64_t deadline_ms; /* monotonic */
    int stop_fd;          /* the work is called off once this is readable; or -1 */
    enum fault fault;
    struct failure failure;
};

/* Sets the fault, and returns false. */
PRINTF_LIKE(3)
bool attempt_fail(struct attempt *attempt, enum fault fault, const char *format, ...);

/* Waits for poll's `events`. `awaited` completes the sentence "timed out waiting for ...". */
MUST_USE bool attempt_wait(struct attempt *attempt, int fd, short events, const char *awaited);

/* A non-blocking socket to the first of the host's IP addresses that accepts, or -1. */
MUST_USE int dial(const struct address *address, struct attempt *attempt);
