/*
 * dead_letter_topic: the settings of a new dead-letter topic, for a client whose request creates
 * one.
 *
 * Ownership  The caller owns a request, leaves it alone until `done`, and then frees its arena.
 * Threads    Any thread may call in. `done` runs on the thread that owns the request's mailbox.
 */
#pragma once

#include "base/arena.h"
#include "base/mailbox.h"
#include "base/settings.h"
#include "shadow/queue/dead_letter.h" /* exports DLQ_SUFFIX */

struct runner;

enum {
    DLQ_TOPIC_SETTINGS_MAX = 5
};

/* The settings that keep dead letters until they are redriven. The list ends with a NULL name. */
extern const struct property dlq_topic_retention[];

/* The topic has one partition. */
struct dlq_topic_plan {
    int32_t replicas;                                     /* -1 for the cluster's default */
    struct property settings[DLQ_TOPIC_SETTINGS_MAX + 1]; /* ends with a NULL name */
};

struct dlq_topic_request {
    const char *name;
    const char *source; /* the topic to copy replicas and limits from, or NULL */
    bool creates;       /* holdfast also creates it, as itself */
    struct mailbox *mailbox;
    void (*done)(struct dlq_topic_request *request);

    bool has_plan; /* false when the cluster did not answer in time */
    struct dlq_topic_plan plan;
    struct arena arena;

    /* Private to the runner. */
    struct task task;
    struct runner *runner;
    uint64_t asked_ms;
};

void runner_plan_dlq_topic(struct runner *runner, struct dlq_topic_request *request);
