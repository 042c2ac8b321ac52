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

bool held_request_holds_topic(const struct held_request *v, struct topic_ref topic)
{
    return v->is_held || (v->holds_topics && gate_holds_topic(v->gate, topic.name, topic.id));
}

static void on_rights(void *visit, const struct metadata_response *answer)
{
    struct held_request *v = visit;
    v->rights = topic_index_of(answer, v->rights.by_id, v->arena);
    v->next(v);
}

void held_request_ask_rights(struct held_request *v, const struct topic_ref *topics, size_t count,
                             held_request_fn *next)
{
    v->next = next;
    v->rights.by_id = count > 0 && topics[0].name.data == NULL;
    probe_topics(v->exchange, topics, count, on_rights, v);
}

/* A refusal grants nothing, so where the broker cannot tell, the client is told to try again. The
 * rights on a queue's topic are not under its own name. */
bool held_request_is_denied(const struct held_request *v, struct topic_ref topic,
                            enum acl_operation operation)
{
    const char *suffix = request_ctx_settings(v->exchange)->queues.lane_suffix;
    const struct metadata_topic *seen = topic_index_find(&v->rights, topic);
    if (seen == NULL || (v->is_held && operation == ACL_READ && suffix != NULL &&
                         slice_ends_with(topic.name, slice_of(suffix)))) {
        return false;
    }
    bool is_told =
        seen->error_code != ERROR_NONE || seen->topic_authorized_operations != OPERATIONS_OMITTED;
    return is_told && topic_error_for(seen, operation) == ERROR_TOPIC_AUTHORIZATION_FAILED;
}

static struct split *split(struct held_request *v, const struct topic_list *list)
{
    struct split *s = v->message = arena_array(v->arena, 1, sizeof *s);
    s->all = *list;
    s->held.topics = arena_array(v->arena, list->topic_count, sizeof *list->topics);
    s->kept.topics = arena_array(v->arena, list->topic_count, sizeof *list->topics);
    for (size_t i = 0; i < list->topic_count; i++) {
        struct topic_list *to =
            held_request_holds_topic(v, list->topics[i].ref) ? &s->held : &s->kept;
        to->topics[to->topic_count++] = list->topics[i];
    }
    return s;
}

static void ask_about_held(struct held_request *v, held_request_fn *next)
{
    const struct topic_list *held = &((struct split *)v->message)->held;
    struct topic_ref *topics = arena_array(v->arena, held->topic_count, sizeof *topics);
    for (size_t i = 0; i < held->topic_count; i++) {
        topics[i] = held->topics[i].ref;
    }
    held_request_ask_rights(v, topics, held->topic_count, next);
}

static void on_rest_answered(void *visit, const struct slice *theirs)
{
    struct held_request *v = visit;
    struct buffer merged = {0};
    if (theirs != NULL && v->key == API_SHARE_FETCH) {
        request_ctx_respond(v->exchange, *theirs);
    } else if (theirs != NULL &&
               fetch_responses_merge(v->key, v->version, *theirs, v->answer, &merged)) {
        request_ctx_respond(v->exchange, buffer_slice(&merged));
    } else {
        request_ctx_abort(v->exchange,
                          "the broker did not answer for the topics that are not held");
    }
    buffer_fini(&merged);
}

/* `refusal` is the answer for the held topics alone. */
static void send_the_rest(struct held_request *v, struct buffer *refusal)
{
    const struct split *s = v->message;
    if (s->kept.topic_count == 0) {
        held_request_refuse(v, refusal);
        return;
    }
    struct buffer rest = {0};
    held_request_count(v, false);
    v->answer = request_ctx_keep(v->exchange, refusal);
    fetch_request_keep_topics(v->key, v->version, request_ctx_request(v->exchange)->body, &s->all,
                              &s->kept, &rest);
    request_ctx_forward(v->exchange, request_ctx_keep(v->exchange, &rest), on_rest_answered, v);
}

static void refuse_held(struct held_request *v)
{
    struct topic_list *held = &((struct split *)v->message)->held;
    /* The broker asks only for Describe to tell offsets. */
    enum acl_operation operation = v->key == API_FETCH ? ACL_READ : ACL_DESCRIBE;
    for (size_t i = 0; i < held->topic_count; i++) {
        topic_list_fail(&(struct topic_list){.topics = &held->topics[i], .topic_count = 1},
                        held_request_is_denied(v, held->topics[i].ref, operation)
                            ? ERROR_TOPIC_AUTHORIZATION_FAILED
                            : ERROR_NOT_LEADER_OR_FOLLOWER);
    }
    struct buffer body = {0};
    if (v->key == API_FETCH) {
        fetch_response_encode(&(struct fetch_response){.list = *held}, v->version, &body);
    } else if (v->key == API_LIST_OFFSETS) {
        list_offsets_response_encode(held, v->version, &body);
    } else {
        offset_for_leader_epoch_refusal_encode(held, v->version, &body);
    }
    send_the_rest(v, &body);
}

static void call_the_fencing(struct held_request *v)
{
    v->is_held |= v->holds_groups && !held_request_ask_fencing(v, gate_fencing_fetch, SLICE_NULL);
}

/* A session's later requests need not name its topics. So a session goes on only if it began on
 * this connection since the gate last changed, with a request that had no held topic. */
void gate_filter_fetch(struct held_request *v)
{
    struct fetch_request m;
    if (!held_request_is_sound(v, fetch_request_decode(&v->reader, v->version, v->arena, &m))) {
        return;
    }
    call_the_fencing(v);
    bool is_clear = split(v, &m.list)->held.topic_count == 0 && !v->is_held;
    void **has_begun_session = request_ctx_connection_state(v->exchange);
    if (m.session_epoch > 0 && (!is_clear || *has_begun_session == NULL)) {
        struct buffer body = {0};
        fetch_response_encode(
            &(struct fetch_response){.error_code = ERROR_FETCH_SESSION_ID_NOT_FOUND}, v->version,
            &body);
        held_request_refuse(v, &body);
    } else if (is_clear) {
        *has_begun_session = v->screen;
        request_ctx_pass(v->exchange);
    } else {
        ask_about_held(v, refuse_held);
    }
}

/* A consumer that hears of a shorter log moves its position. */
void gate_filter_epochs(struct held_request *v)
{
    struct topic_list list;
    if (!held_request_is_sound(
            v, offset_for_leader_epoch_topics_decode(&v->reader, v->version, v->arena, &list))) {
        return;
    }
    call_the_fencing(v);
    if (split(v, &list)->held.topic_count == 0) {
        request_ctx_pass(v->exchange);
    } else {
        ask_about_held(v, refuse_held);
    }
}

/* So do those that look up the log's ends when a Fetch has failed. Tools fetch nothing, and pass.
 */
void gate_filter_list_offsets(struct held_request *v)
{
    struct topic_list list;
    if (!v->is_waiting) {
        request_ctx_pass(v->exchange);
    } else if (held_request_is_sound(
                   v, list_offsets_request_decode(&v->reader, v->version, v->arena, &list))) {
        v->is_held = true;
        split(v, &list);
        ask_about_held(v, refuse_held);
    }
}

static void encode_no_session(const struct held_request *v, struct buffer *out)
{
    share_fetch_response_encode(
        &(struct share_response){.error_code = ERROR_SHARE_SESSION_NOT_FOUND}, v->version, out);
}

/* The client takes the held topics to be in its session, and will never add them again. So the
 * session must end when they are released. Those that it may not read are the broker's to refuse.
 */
static void leave_out_held(struct held_request *v)
{
    struct split *s = v->message;
    for (size_t i = 0; i < s->held.topic_count; i++) {
        if (held_request_is_denied(v, s->held.topics[i].ref, ACL_READ)) {
            s->kept.topics[s->kept.topic_count++] = s->held.topics[i];
        }
    }
    struct buffer body = {0};
    gate_hook_bind(v->exchange);
    *request_ctx_connection_state(v->exchange) = s->kept.topic_count > 0 ? v->screen : NULL;
    encode_no_session(v, &body);
    send_the_rest(v, &body);
}

/* Its sessions are like those of Fetch, but there is no reading outside one. */
void gate_filter_share_fetch(struct held_request *v)
{
    struct share_fetch_head m;
    if (!held_request_is_sound(v, share_fetch_head_decode(&v->reader, v->version, v->arena, &m)) ||
        held_request_stops_share(v, m.group_id)) {
        return;
    }
    bool is_clear = split(v, &m.list)->held.topic_count == 0;
    void **has_begun_session = request_ctx_connection_state(v->exchange);
    if (!v->holds_topics || m.share_session_epoch == SHARE_EPOCH_CLOSE) {
        request_ctx_pass(v->exchange);
    } else if (m.share_session_epoch > 0 && (!is_clear || *has_begun_session == NULL)) {
        struct buffer body = {0};
        encode_no_session(v, &body);
        held_request_refuse(v, &body);
    } else if (is_clear) {
        *has_begun_session = v->screen;
        request_ctx_pass(v->exchange);
    } else {
        ask_about_held(v, leave_out_held);
    }
}
