/* The rules for entering a group, which both group protocols share. */
#include "base/clock.h"
#include "proxy/fleet/lane_reservations.h"
#include "proxy/queues/lanes/lanes_internal.h"

enum {
    ID_BYTES_MAX = 255,
    STOCK_POLL_MS = 5,
    STOCK_PATIENCE_MS = 3000,
};

static bool refuse(struct lane_call *c, struct join *entrance, enum kafka_error error,
                   const char *cause, struct slice topic)
{
    c->call.error_code = (int16_t)error;
    entrance->cause = cause;
    lanes_report(c, cause, entrance->group_id, topic);
    return false;
}

static bool is_usable(struct slice id)
{
    return id.size <= ID_BYTES_MAX && !slice_contains(id, '\0');
}

bool join_check(struct lane_call *c, struct join *entrance)
{
    static const char mixed[] = "a consumer cannot subscribe to both queue topics and other topics";
    if (!is_usable(entrance->member_id) || !is_usable(entrance->instance_id)) {
        return refuse(c, entrance, ERROR_INVALID_REQUEST,
                      "a member or instance id is longer than 255 bytes, or holds a NUL",
                      SLICE_NULL);
    }
    if (entrance->has_pattern) {
        return refuse(c, entrance, ERROR_INVALID_TOPIC_EXCEPTION, mixed, SLICE_NULL);
    }
    if (c->name_count > QUEUE_TOPICS_MAX) {
        return refuse(c, entrance, ERROR_INVALID_TOPIC_EXCEPTION,
                      "a worker subscribes to more than 256 topics", SLICE_NULL);
    }
    for (size_t i = 0; i < c->name_count; i++) {
        const struct name *name = &c->names[i];
        if (name->kind == NAME_ORDINARY) {
            return refuse(c, entrance, ERROR_INVALID_TOPIC_EXCEPTION, mixed, name->text);
        }
        if (name->error_code == ERROR_TOPIC_AUTHORIZATION_FAILED) {
            return refuse(c, entrance, ERROR_TOPIC_AUTHORIZATION_FAILED,
                          "a worker needs READ on the topic behind its queue topic", name->topic);
        }
        if (name->error_code == ERROR_UNSUPPORTED_VERSION) {
            return refuse(c, entrance, ERROR_UNSUPPORTED_VERSION,
                          "queues need brokers that report a client's rights, as Kafka does from "
                          "2.3 on",
                          name->topic);
        }
    }
    return true;
}

static bool are_lanes_coming(const struct lane_call *c, uint64_t now_ms)
{
    bool are_coming = false;
    for (size_t i = 0; i < c->name_count && c->name_count <= QUEUE_TOPICS_MAX; i++) {
        const struct name *name = &c->names[i];
        are_coming |=
            name->kind == NAME_QUEUE && name->error_code == ERROR_NONE &&
            lane_reservations_ask(fleet_lane_reservations(c->call.doorway->fleet), name->id,
                                  name->text, c->stock_since_ms, now_ms) == LANES_COMING;
    }
    return are_coming;
}

static void serve_again(void *context)
{
    struct lane_call *c = context;
    runner_timer_free(c->stock_timer);
    c->call.serve(&c->call);
}

bool join_awaits_lanes(struct lane_call *c)
{
    const struct frontend_ctx *doorway = c->call.doorway;
    uint64_t now_ms = clock_monotonic_ms();
    c->stock_since_ms = c->stock_since_ms != 0 ? c->stock_since_ms : now_ms;
    if (doorway->fleet == NULL || !are_lanes_coming(c, now_ms)) {
        return false;
    }
    if (now_ms - c->stock_since_ms > STOCK_PATIENCE_MS) {
        c->call.error_code = ERROR_COORDINATOR_LOAD_IN_PROGRESS;
        queue_request_return(&c->call);
    } else {
        fleet_hurry(doorway->fleet);
        c->stock_timer = runner_timer_new(doorway->runner, serve_again, c);
        runner_timer_set(c->stock_timer, STOCK_POLL_MS);
    }
    return true;
}

static struct slice topic_without_lane(const struct member *member)
{
    const struct lane_subscription *seat = member->seats;
    while (seat != NULL && (!seat->is_open || seat->grant != NULL)) {
        seat = seat->next;
    }
    return seat != NULL ? slice_of(seat->name) : SLICE_NULL;
}

bool join_lane_subscription(struct lane_call *c, struct join *entrance, struct member *member,
                            const struct assignment *owned)
{
    if (!member_subscribe(member, c)) {
        refuse(c, entrance, ERROR_GROUP_MAX_SIZE_REACHED,
               "workers have more than 65,536 subscriptions in all", SLICE_NULL);
    } else if (!member_reconcile(member, owned)) {
        refuse(c, entrance, ERROR_GROUP_MAX_SIZE_REACHED,
               "every lane of the topic is taken: raise lanes.count", topic_without_lane(member));
    } else {
        member_heard(member, c->call.caller);
        return true;
    }
    member_free(member, QUEUE_RECALLED);
    return false;
}

bool join_review(struct lane_call *c, struct member *member)
{
    if (c->ordinary_count == 0 && c->name_count > 0 && c->name_count <= QUEUE_TOPICS_MAX &&
        member_subscribe(member, c)) {
        return true;
    }
    member_free(member, QUEUE_RECALLED);
    c->call.error_code = ERROR_UNKNOWN_MEMBER_ID;
    return false;
}
