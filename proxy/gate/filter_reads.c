/* The requests that read topics. When only some of those are held, the rest go on. */
#include "base/wire/errors.h"
#include "base/wire/fetch.h"
#include "base/wire/list_offsets.h"
#include "base/wire/offset_for_leader_epoch.h"
#include "base/wire/share_fetch.h"
#include "proxy/gate/held_request.h"

struct split {
    struct topic_list all;
    struct topic_list held;
    struct topic_list kept;
};

bool held_request_holds_topic(const struct held_request *req, struct topic_ref topic)
{
    return req->is_held || (req->holds_topics && gate_holds_topic(req->gate, topic.name, topic.id));
}

static void on_rights(void *context, const struct metadata_response *response)
{
    struct held_request *req = context;
    req->rights = topic_index_of(response, req->rights.by_id, req->arena);
    req->next(req);
}

void held_request_ask_rights(struct held_request *req, const struct topic_ref *topics, size_t count,
                             held_request_fn *next)
{
    req->next = next;
    req->rights.by_id = count > 0 && topics[0].name.data == NULL;
    probe_topics(req->ctx, topics, count, on_rights, req);
}

/* A refusal grants nothing, so where the broker cannot tell, the client is told to try again. The
 * rights on a queue's topic are not under its own name. */
bool held_request_is_denied(const struct held_request *req, struct topic_ref topic,
                            enum acl_operation operation)
{
    const char *suffix = request_ctx_settings(req->ctx)->queues.lane_suffix;
    const struct metadata_topic *seen = topic_index_find(&req->rights, topic);
    if (seen == NULL || (req->is_held && operation == ACL_READ && suffix != NULL &&
                         slice_ends_with(topic.name, slice_of(suffix)))) {
        return false;
    }
    bool is_told =
        seen->error_code != ERROR_NONE || seen->topic_authorized_operations != OPERATIONS_OMITTED;
    return is_told && topic_error_for(seen, operation) == ERROR_TOPIC_AUTHORIZATION_FAILED;
}

static struct split *split(struct held_request *req, const struct topic_list *list)
{
    struct split *s = req->message = arena_array(req->arena, 1, sizeof *s);
    s->all = *list;
    s->held.topics = arena_array(req->arena, list->topic_count, sizeof *list->topics);
    s->kept.topics = arena_array(req->arena, list->topic_count, sizeof *list->topics);
    for (size_t i = 0; i < list->topic_count; i++) {
        struct topic_list *to =
            held_request_holds_topic(req, list->topics[i].ref) ? &s->held : &s->kept;
        to->topics[to->topic_count++] = list->topics[i];
    }
    return s;
}

static void ask_about_held(struct held_request *req, held_request_fn *next)
{
    const struct topic_list *held = &((struct split *)req->message)->held;
    struct topic_ref *topics = arena_array(req->arena, held->topic_count, sizeof *topics);
    for (size_t i = 0; i < held->topic_count; i++) {
        topics[i] = held->topics[i].ref;
    }
    held_request_ask_rights(req, topics, held->topic_count, next);
}

static void on_rest_response(void *context, const struct slice *theirs)
{
    struct held_request *req = context;
    struct buffer merged = {0};
    if (theirs != NULL && req->key == API_SHARE_FETCH) {
        request_ctx_respond(req->ctx, *theirs);
    } else if (theirs != NULL &&
               fetch_responses_merge(req->key, req->version, *theirs, req->response, &merged)) {
        request_ctx_respond(req->ctx, buffer_slice(&merged));
    } else {
        request_ctx_abort(req->ctx, "the broker did not respond for the topics that are not held");
    }
    buffer_fini(&merged);
}

/* `refusal` is the response for the held topics alone. */
static void send_the_rest(struct held_request *req, struct buffer *refusal)
{
    const struct split *s = req->message;
    if (s->kept.topic_count == 0) {
        held_request_refuse(req, refusal);
        return;
    }
    struct buffer rest = {0};
    held_request_count(req);
    req->response = request_ctx_keep(req->ctx, refusal);
    fetch_request_keep_topics(req->key, req->version, request_ctx_request(req->ctx)->body, &s->all,
                              &s->kept, &rest);
    request_ctx_forward(req->ctx, request_ctx_keep(req->ctx, &rest), on_rest_response, req);
}

static void refuse_held(struct held_request *req)
{
    struct topic_list *held = &((struct split *)req->message)->held;
    /* The broker asks only for Describe to tell offsets. */
    enum acl_operation operation = req->key == API_FETCH ? ACL_READ : ACL_DESCRIBE;
    for (size_t i = 0; i < held->topic_count; i++) {
        topic_list_fail(&(struct topic_list){.topics = &held->topics[i], .topic_count = 1},
                        held_request_is_denied(req, held->topics[i].ref, operation)
                            ? ERROR_TOPIC_AUTHORIZATION_FAILED
                            : ERROR_NOT_LEADER_OR_FOLLOWER);
    }
    struct buffer body = {0};
    if (req->key == API_FETCH) {
        fetch_response_encode(&(struct fetch_response){.list = *held}, req->version, &body);
    } else if (req->key == API_LIST_OFFSETS) {
        list_offsets_response_encode(held, req->version, &body);
    } else {
        offset_for_leader_epoch_refusal_encode(held, req->version, &body);
    }
    send_the_rest(req, &body);
}

static void apply_fencing(struct held_request *req)
{
    req->is_held |=
        req->holds_groups && !held_request_ask_fencing(req, gate_fencing_fetch, SLICE_NULL);
}

/* The response that makes a client begin a new session. */
static void encode_no_session(const struct held_request *req, struct buffer *out)
{
    if (req->key == API_FETCH) {
        fetch_response_encode(
            &(struct fetch_response){.error_code = ERROR_FETCH_SESSION_ID_NOT_FOUND}, req->version,
            out);
    } else {
        share_fetch_response_encode(
            &(struct share_response){.error_code = ERROR_SHARE_SESSION_NOT_FOUND}, req->version,
            out);
    }
}

/* A session's later requests need not name its topics. So a session goes on only if it began on
 * this connection since the gate last changed, with a request that had no held topic. */
static void filter_session(struct held_request *req, const struct topic_list *list, int32_t epoch,
                           held_request_fn *with_held)
{
    bool is_clear = split(req, list)->held.topic_count == 0 && !req->is_held;
    void **has_begun_session = request_ctx_connection_state(req->ctx);
    if (epoch > 0 && (!is_clear || *has_begun_session == NULL)) {
        struct buffer body = {0};
        encode_no_session(req, &body);
        held_request_refuse(req, &body);
    } else if (is_clear) {
        *has_begun_session = req->filter;
        request_ctx_pass(req->ctx);
    } else {
        ask_about_held(req, with_held);
    }
}

void gate_filter_fetch(struct held_request *req)
{
    struct fetch_request m;
    if (held_request_is_sound(req,
                              fetch_request_decode(&req->reader, req->version, req->arena, &m))) {
        apply_fencing(req);
        filter_session(req, &m.list, m.session_epoch, refuse_held);
    }
}

/* A consumer that learns of a shorter log moves its position. */
void gate_filter_epochs(struct held_request *req)
{
    struct topic_list list;
    if (!held_request_is_sound(req, offset_for_leader_epoch_request_decode(
                                        &req->reader, req->version, req->arena, &list))) {
        return;
    }
    apply_fencing(req);
    if (split(req, &list)->held.topic_count == 0) {
        request_ctx_pass(req->ctx);
    } else {
        ask_about_held(req, refuse_held);
    }
}

/* So do those that look up the log's ends when a Fetch has failed. Tools fetch nothing, and pass.
 */
void gate_filter_list_offsets(struct held_request *req)
{
    struct topic_list list;
    if (!req->is_waiting) {
        request_ctx_pass(req->ctx);
    } else if (held_request_is_sound(req, list_offsets_request_decode(&req->reader, req->version,
                                                                      req->arena, &list))) {
        req->is_held = true;
        split(req, &list);
        ask_about_held(req, refuse_held);
    }
}

/* The client takes the held topics to be in its session, and will never add them again. So the
 * session must end when they are released. Those that it may not read are the broker's to refuse.
 */
static void leave_out_held(struct held_request *req)
{
    struct split *s = req->message;
    for (size_t i = 0; i < s->held.topic_count; i++) {
        if (held_request_is_denied(req, s->held.topics[i].ref, ACL_READ)) {
            s->kept.topics[s->kept.topic_count++] = s->held.topics[i];
        }
    }
    struct buffer body = {0};
    gate_hook_bind(req->ctx);
    *request_ctx_connection_state(req->ctx) = s->kept.topic_count > 0 ? req->filter : NULL;
    encode_no_session(req, &body);
    send_the_rest(req, &body);
}

/* Its sessions are like those of Fetch, but there is no reading outside one. */
void gate_filter_share_fetch(struct held_request *req)
{
    struct share_fetch_head m;
    if (!held_request_is_sound(
            req, share_fetch_head_decode(&req->reader, req->version, req->arena, &m)) ||
        held_request_stops_share(req, m.group_id)) {
        return;
    }
    if (!req->holds_topics || m.share_session_epoch == SHARE_EPOCH_CLOSE) {
        request_ctx_pass(req->ctx);
    } else {
        filter_session(req, &m.list, m.share_session_epoch, leave_out_held);
    }
}
