#include "proxy/admin/queue_routes.h"

#include <event2/http.h>

#include "base/json.h"
#include "proxy/fleet/forward_command.h"
#include "proxy/fleet/queue_json.h"

enum {
    LISTED_DEFAULT = 100
};

/* The typed command that a queue executes, on behalf of the request's. */
struct pending_queue_command {
    struct queue_command queue;
    struct command *command;
    struct fleet *fleet;
};

static void on_queue_done(struct command *done)
{
    struct pending_queue_command *p =
        CONTAINER_OF(done, struct pending_queue_command, queue.command);
    if (done->status == COMMAND_OK && done->response == NULL) {
        done->response = queue_command_json(&p->queue, fleet_instance(p->fleet));
    }
    if (done->status != COMMAND_OK && p->queue.count > 0 && p->queue.limit > 0) {
        failure_wrap(&done->failure, "up to %llu letters may have been taken",
                     (unsigned long long)p->queue.count);
    }
    p->command->status = done->status;
    p->command->failure = done->failure;
    p->command->response = done->response;
    p->command->done(p->command);
    arena_fini(&p->queue.arena);
    free(p);
}

static int64_t number_or(const json_t *body, const char *name, int64_t fallback)
{
    const json_t *member = json_object_get(body, name);
    return member != NULL ? json_integer_value(member) : fallback;
}

/* Names in a query are read as bytes, since a group's name need not be UTF-8. */
static const char *text_in(struct admin_request *request, const char *member)
{
    const char *name = evhttp_find_header(&request->query, member);
    return name != NULL ? name
                        : json_string_value(json_object_get(request->command.request, member));
}

static bool check_cause(const char *name, struct failure *failure)
{
    struct buffer known = {0};
    bool is_known = name == NULL;
    for (enum queue_cause cause = QUEUE_CAUSE_NONE + 1; cause < QUEUE_CAUSE_COUNT; cause++) {
        is_known |= slice_is(slice_of(name), queue_cause_name(cause));
        buffer_format(&known, "%s%s", known.size > 0 ? ", " : "", queue_cause_name(cause));
    }
    if (!is_known) {
        failure_set(failure, "\"%.80s\" is not a cause; they are %s", name, buffer_string(&known));
    }
    buffer_fini(&known);
    return is_known;
}

static bool read_state(const char *name, enum job_state *state, struct failure *failure)
{
    *state = JOB_STATE_COUNT;
    if (name == NULL || job_state_parse(name, state)) {
        return true;
    }
    struct buffer known = {0};
    for (enum job_state each = 0; each < JOB_STATE_COUNT; each++) {
        buffer_format(&known, "%s%s", each > 0 ? ", " : "", job_state_name(each));
    }
    failure_set(failure, "\"%.80s\" is not a state; they are %s", name, buffer_string(&known));
    buffer_fini(&known);
    return false;
}

static bool check_selection(const struct queue_command *q, const json_t *body,
                            struct failure *failure)
{
    const struct job_selection *wanted = &q->selection;
    switch (q->kind) {
    case QUEUE_COMMAND_REPLAY:
        return (q->time_ms >= 0) != (q->offset >= 0) ||
               failure_set(failure, "give either \"time_ms\" or \"offset\"");
    case QUEUE_COMMAND_FIND:
        return wanted->key != NULL || wanted->id != NULL || q->offset >= 0 ||
               wanted->state != JOB_STATE_COUNT ||
               failure_set(failure, "say what to find: a key, an id, an offset or a state");
    case QUEUE_COMMAND_DISCARD:
        return queue_command_selects(q) != field_flag(body, "all") ||
               failure_set(failure, "say which letters to discard: --all, or those of an "
                                    "offset, a key, an id, a cause or a limit");
    default:
        return true;
    }
}

/* The request has only the members that openapi.yaml gives to the route of this kind. */
static bool read_arguments(struct admin_request *request, struct queue_command *q)
{
    struct command *c = &request->command;
    bool lists = q->kind == QUEUE_COMMAND_LIST_LETTERS || q->kind == QUEUE_COMMAND_FIND;
    int64_t partition = number_or(c->request, "partition", QUEUE_COMMAND_ALL_PARTITIONS);
    int64_t limit = number_or(c->request, "limit", lists ? LISTED_DEFAULT : 0);
    if (partition > INT32_MAX) {
        return failure_set(&c->failure, "\"partition\" is out of range");
    }
    if (lists && limit > QUEUE_COMMAND_LETTERS_MAX) {
        return failure_set(&c->failure, "\"limit\" must be from 1 to %d",
                           QUEUE_COMMAND_LETTERS_MAX);
    }
    q->group = text_in(request, "group");
    q->topic = text_in(request, "topic");
    q->time_ms = number_or(c->request, "time_ms", -1);
    q->offset = number_or(c->request, "offset", -1);
    q->partition = (int32_t)partition;
    q->limit = (size_t)limit;
    q->wants_whole = field_flag(c->request, "whole");
    q->selection = (struct job_selection){text_in(request, "key"), text_in(request, "id"),
                                          .cause = text_in(request, "cause")};
    return read_state(text_in(request, "state"), &q->selection.state, &c->failure) &&
           check_cause(q->selection.cause, &c->failure) &&
           check_selection(q, c->request, &c->failure) &&
           (q->group != NULL || failure_set(&c->failure, "\"group\" is missing"));
}

void queue_routes_submit(struct fleet *fleet, struct admin_request *request)
{
    struct command *command = &request->command;
    struct queue_command q = {.command = {.peer = command->peer, .done = on_queue_done},
                              .kind = (enum queue_command_kind)request->route->kind};
    if (!read_arguments(request, &q)) {
        command_finish(command, command_fail(command, COMMAND_INVALID));
        return;
    }
    struct pending_queue_command *pending = mem_alloc(sizeof *pending);
    *pending = (struct pending_queue_command){q, command, fleet};
    fleet_submit_command(fleet, &pending->queue);
}
