/*
 * catalog_peek: what others need to know of the cluster's topics, from the ledger's memory.
 *
 * Threads  Any.
 */
#pragma once

#include "shadow/ledger/ledger.h"

/* Whether this is the instance that watches the cluster. */
bool ledger_is_scanner(struct ledger *l);

/* Whether the topic that now has this name was recorded by that time. */
bool ledger_has_known_since(struct ledger *l, struct slice name, int64_t unix_ms);

/* Appends a sentence for each real topic whose name is that of another topic's queue: for the first
 * ten, and then one that counts the rest. */
void ledger_warn_of_hidden_queues(struct ledger *l, json_t *warnings);
