/* The rules for entering a group, which both group protocols share. */
#include "base/clock.h"
#include "base/wire/consumer_protocol.h"
#include "proxy/fleet/lane_reservations.h"
#include "proxy/queues/lanes/lanes_internal.h"

enum {
    ID_BYTES_MAX = 255,
    RESERVE_POLL_MS = 5,
    RESERVE_TIMEOUT_MS = 3000,
};

static bool refuse(struct lanes_request *lanes_req, struct join_attempt *attempt,
                   enum kafka_error error, const char *cause, struct slice topic)
{
    lanes_req->req.error_code = (int16_t)error;
    attempt->cause = cause;
    lanes_report(lanes_req, cause, attempt->group_id, topic);
    return false;
}

static bool is_usable(struct slice id)
{
    return id.size <= ID_BYTES_MAX && !slice_contains(id, '\0');
}

bool join_check(struct lanes_request *lanes_req, struct join_attempt *attempt)
{
    static const char mixed[] = "a consumer cannot subscribe to both queue topics and other topics";
    if (!is_usable(attempt->member_id) || !is_usable(attempt->instance_id)) {
        return refuse(lanes_req, attempt, ERROR_INVALID_REQUEST,
                      "a member or instance id is longer than 255 bytes, or holds a NUL",
                      SLICE_NULL);
    }
    if (attempt->has_pattern) {
        return refuse(lanes_req, attempt, ERROR_INVALID_TOPIC_EXCEPTION, mixed, SLICE_NULL);
    }
    if (lanes_req->name_count > QUEUE_TOPICS_MAX) {
        return refuse(lanes_req, attempt, ERROR_INVALID_TOPIC_EXCEPTION,
                      "a worker subscribes to more than 256 topics", SLICE_NULL);
    }
    for (size_t i = 0; i < lanes_req->name_count; i++) {
        const struct resolved_name *name = &lanes_req->names[i];
        if (name->kind == NAME_ORDINARY) {
            return refuse(lanes_req, attempt, ERROR_INVALID_TOPIC_EXCEPTION, mixed, name->text);
        }
        if (name->error_code == ERROR_TOPIC_AUTHORIZATION_FAILED) {
            return refuse(lanes_req, attempt, ERROR_TOPIC_AUTHORIZATION_FAILED,
                          "a worker needs READ on the topic behind its queue topic", name->topic);
        }
        if (name->error_code == ERROR_UNSUPPORTED_VERSION) {
            return refuse(lanes_req, attempt, ERROR_UNSUPPORTED_VERSION,
                          "queues need brokers that report a client's rights, as Kafka does from "
                          "2.3 on",
                          name->topic);
        }
    }
    return true;
}

static bool are_lanes_coming(const struct lanes_request *lanes_req, uint64_t now_ms)
{
    bool are_coming = false;
    for (size_t i = 0; i < lanes_req->name_count && lanes_req->name_count <= QUEUE_TOPICS_MAX;
         i++) {
        const struct resolved_name *name = &lanes_req->names[i];
        are_coming |=
            name->kind == NAME_QUEUE && name->error_code == ERROR_NONE &&
            lane_reservations_ask(fleet_lane_reservations(lanes_req->req.frontend->fleet), name->id,
                                  name->text, lanes_req->reserve_since_ms, now_ms) == LANES_COMING;
    }
    return are_coming;
}

static void serve_again(void *context)
{
    struct lanes_request *lanes_req = context;
    runner_timer_free(lanes_req->reserve_timer);
    lanes_req->req.serve(&lanes_req->req);
}

bool join_awaits_lanes(struct lanes_request *lanes_req)
{
    const struct frontend_ctx *frontend = lanes_req->req.frontend;
    uint64_t now_ms = clock_monotonic_ms();
    lanes_req->reserve_since_ms =
        lanes_req->reserve_since_ms != 0 ? lanes_req->reserve_since_ms : now_ms;
    if (frontend->fleet == NULL || !are_lanes_coming(lanes_req, now_ms)) {
        return false;
    }
    if (now_ms - lanes_req->reserve_since_ms > RESERVE_TIMEOUT_MS) {
        lanes_req->req.error_code = ERROR_COORDINATOR_LOAD_IN_PROGRESS;
        queue_request_return(&lanes_req->req);
    } else {
        fleet_hurry(frontend->fleet);
        lanes_req->reserve_timer = runner_timer_new(frontend->runner, serve_again, lanes_req);
        runner_timer_set(lanes_req->reserve_timer, RESERVE_POLL_MS);
    }
    return true;
}

static struct slice topic_without_lane(const struct lane_member *member)
{
    const struct lane_subscription *sub = member->subscriptions;
    while (sub != NULL && (!sub->is_open || sub->assignment != NULL)) {
        sub = sub->next;
    }
    return sub != NULL ? slice_of(sub->name) : SLICE_NULL;
}

bool join_subscribe(struct lanes_request *lanes_req, struct join_attempt *attempt,
                    struct lane_member *member, const struct assignment *owned)
{
    if (!lane_member_subscribe(member, lanes_req)) {
        refuse(lanes_req, attempt, ERROR_GROUP_MAX_SIZE_REACHED,
               "workers have more than 65,536 subscriptions in all", SLICE_NULL);
    } else if (!lane_member_reconcile(member, owned)) {
        refuse(lanes_req, attempt, ERROR_GROUP_MAX_SIZE_REACHED,
               "every lane of the topic is taken: raise lanes.count", topic_without_lane(member));
    } else {
        lane_member_refresh(member, lanes_req->req.conn);
        return true;
    }
    lane_member_free(member, QUEUE_RECALLED);
    return false;
}

bool join_review(struct lanes_request *lanes_req, struct lane_member *member)
{
    if (lanes_req->ordinary_count == 0 && lanes_req->name_count > 0 &&
        lanes_req->name_count <= QUEUE_TOPICS_MAX && lane_member_subscribe(member, lanes_req)) {
        return true;
    }
    lane_member_free(member, QUEUE_RECALLED);
    lanes_req->req.error_code = ERROR_UNKNOWN_MEMBER_ID;
    return false;
}
