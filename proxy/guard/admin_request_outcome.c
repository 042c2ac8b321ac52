/* What became of the changes that the guard forwarded. */
#include "base/wire/errors.h"
#include "proxy/guard/admin_request.h"

/* After any other error, such as a timeout or a change of controller, the change may have landed.
 */
static bool is_definite(int64_t error_code)
{
    switch (error_code) {
    case ERROR_OFFSET_OUT_OF_RANGE:
    case ERROR_UNKNOWN_TOPIC_OR_PARTITION:
    case ERROR_OFFSET_METADATA_TOO_LARGE:
    case ERROR_COORDINATOR_LOAD_IN_PROGRESS:
    case ERROR_INVALID_TOPIC_EXCEPTION:
    case ERROR_ILLEGAL_GENERATION:
    case ERROR_INVALID_GROUP_ID:
    case ERROR_UNKNOWN_MEMBER_ID:
    case ERROR_TOPIC_AUTHORIZATION_FAILED:
    case ERROR_GROUP_AUTHORIZATION_FAILED:
    case ERROR_CLUSTER_AUTHORIZATION_FAILED:
    case ERROR_UNSUPPORTED_VERSION:
    case ERROR_TOPIC_ALREADY_EXISTS:
    case ERROR_INVALID_PARTITIONS:
    case ERROR_INVALID_REPLICATION_FACTOR:
    case ERROR_INVALID_REPLICA_ASSIGNMENT:
    case ERROR_INVALID_CONFIG:
    case ERROR_INVALID_REQUEST:
    case ERROR_POLICY_VIOLATION:
    case ERROR_NON_EMPTY_GROUP:
    case ERROR_GROUP_ID_NOT_FOUND:
    case ERROR_TOPIC_DELETION_DISABLED:
    case ERROR_ELIGIBLE_LEADERS_NOT_AVAILABLE:
    case ERROR_ELECTION_NOT_NEEDED:
    case ERROR_GROUP_SUBSCRIBED_TO_TOPIC:
    case ERROR_THROTTLING_QUOTA_EXCEEDED:
    case ERROR_UNKNOWN_TOPIC_ID:
    case ERROR_STALE_MEMBER_EPOCH:
        return true;
    default:
        return false;
    }
}

/* How many of an item's parts, such as the partitions of a reset, ended in each way. */
struct endings {
    size_t done;
    size_t failed;
    size_t denied; /* of those that failed: for want of a right, or of a loaded coordinator */
    size_t unknown;
};

/* An error on any level holds for all below it. The recursion follows the response's layout. */
static void count_endings(const struct admin_part *row, struct endings *n) /* NOLINT(*-recursion) */
{
    if (row->error_code != ERROR_NONE) {
        n->failed += is_definite(row->error_code);
        n->unknown += !is_definite(row->error_code);
        n->denied += row->error_code == ERROR_GROUP_AUTHORIZATION_FAILED ||
                     row->error_code == ERROR_TOPIC_AUTHORIZATION_FAILED ||
                     row->error_code == ERROR_COORDINATOR_LOAD_IN_PROGRESS;
        return;
    }
    n->done += row->items.count == 0;
    for (size_t i = 0; i < row->items.count; i++) {
        count_endings(&row->items.parts[i], n);
    }
}

static struct endings endings_of(const struct guarded_request *r, size_t i)
{
    const struct admin_part *row = r->list.items[i].first->row;
    struct endings n = {0};
    if (row != NULL || r->list.response.error_code != ERROR_NONE) {
        count_endings(row != NULL ? row : &r->list.response, &n);
    } else {
        n.unknown = 1;
    }
    return n;
}

enum change_result guarded_request_result(const struct guarded_request *r, size_t i)
{
    if (r->list.items[i].first->error_code != ERROR_NONE || r->list.request.validate_only != 0) {
        return RESULT_NOT_SENT;
    }
    struct endings n = endings_of(r, i);
    if (n.unknown > 0) {
        return RESULT_UNKNOWN;
    }
    if (n.failed == 0) {
        return RESULT_DONE;
    }
    return n.done > 0 ? RESULT_PARTIAL : RESULT_FAILED;
}

/* Whoever looks for a reset that an operator says was made should find that it failed. A client
 * without the right cannot write to the audit log in this way, and one that must ask again has not
 * failed yet. */
bool guarded_request_failure_is_audited(const struct guarded_request *r, size_t i)
{
    const struct change *c = &r->states[i].change;
    struct endings n = endings_of(r, i);
    return c->resource.kind == RESOURCE_GROUP && n.denied < n.failed;
}
