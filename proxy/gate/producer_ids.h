/*
 * producer_ids: keeps the ids of idempotent producers apart across a failover.
 *
 * A running producer keeps the id that the old cluster gave it, and the new cluster counts from 0
 * again. A broker takes two producers with one id for one, and drops what looks like a repeat. So
 * the ids that are given out after a failover have the number of failovers in their high bits. A
 * broker takes any id outside a transaction.
 *
 * Threads  Every relay loop.
 */
#pragma once

#include "proxy/relay/request_ctx.h"

struct request_filter producer_ids_filter(void);
