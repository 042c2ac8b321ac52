#include "proxy/admin/request.h"

#include <event2/buffer.h>
#include <event2/keyvalq_struct.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/queue.h>

#include "base/mailbox.h"
#include "proxy/admin/api_description.h"
#include "proxy/admin/connections.h"

enum {
    REFUSAL_BYTES_MAX = 4096
};

struct admin_request {
    struct task task;
    struct mailbox *mailbox;
    struct admin_connections *connections;
    struct evhttp_request *http; /* only the mailbox's thread touches it */
    char *peer;
    struct evkeyvalq query;
    struct command command;

    enum admin_status status;
    const char *content_type;
    struct buffer response;
};

static void on_command_done(struct command *command)
{
    static const enum admin_status statuses[] = {
        [COMMAND_INVALID] = ADMIN_BAD_REQUEST,
        [COMMAND_NOT_FOUND] = ADMIN_NOT_FOUND,
        [COMMAND_CONFLICT] = ADMIN_CONFLICT,
        [COMMAND_UNAVAILABLE] = ADMIN_UNAVAILABLE,
    };
    struct admin_request *request = CONTAINER_OF(command, struct admin_request, command);
    if (command->status == COMMAND_OK) {
        admin_respond(request, command->response);
    } else {
        admin_refuse(request, statuses[command->status], "%s", command->failure.cause);
    }
}

struct admin_request *request_new(struct evhttp_request *http,
                                  struct admin_connections *connections, struct mailbox *mailbox)
{
    char *host = NULL;
    uint16_t port = 0;
    evhttp_connection_get_peer(evhttp_request_get_connection(http), &host, &port);
    const char *mapped = "::ffff:"; /* how a socket on [::] shows an IPv4 peer */
    bool is_mapped = slice_starts_with(slice_of(host), slice_of(mapped));

    struct admin_request *request = mem_alloc(sizeof *request);
    *request = (struct admin_request){.mailbox = mailbox, .connections = connections, .http = http};
    request->peer = mem_string(host + (is_mapped ? strlen(mapped) : 0));
    request->command = (struct command){.peer = request->peer, .done = on_command_done};
    TAILQ_INIT(&request->query);
    admin_connections_hold(connections, http);
    return request;
}

static bool parse_query(struct admin_request *request, struct failure *failure)
{
    const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request->http));
    /* A NUL would silently cut a name short. */
    return query == NULL ||
           (strstr(query, "%00") == NULL && evhttp_parse_query_str(query, &request->query) == 0) ||
           failure_set(failure, "the query is not NAME=VALUE&NAME=VALUE");
}

static bool parse_body(struct admin_request *request, struct failure *failure)
{
    struct evbuffer *input = evhttp_request_get_input_buffer(request->http);
    size_t size = evbuffer_get_length(input);
    if (size == 0) {
        request->command.request = json_object();
        return true;
    }
    json_error_t error;
    request->command.request =
        json_loadb((const char *)evbuffer_pullup(input, -1), size, JSON_REJECT_DUPLICATES, &error);
    evbuffer_drain(input, size);
    return json_is_object(request->command.request) ||
           failure_set(failure, "the body is not a JSON object: %s",
                       request->command.request == NULL ? error.text : "it is an array");
}

bool request_parse(struct admin_request *request, const struct api_description *description,
                   const char *path)
{
    struct failure failure;
    bool is_post = evhttp_request_get_command(request->http) == EVHTTP_REQ_POST;
    bool ok = parse_query(request, &failure) && parse_body(request, &failure);
    struct api_call call = {is_post ? "post" : "get", path, &request->query,
                            request->command.request};
    if (!ok || !api_description_check(description, &call, &failure)) {
        admin_refuse(request, ADMIN_BAD_REQUEST, "%s", failure.cause);
        return false;
    }
    const struct evkeyval *parameter;
    TAILQ_FOREACH(parameter, &request->query, next)
    {
        json_object_set_new(request->command.request, parameter->key,
                            json_text(slice_of(parameter->value)));
    }
    return true;
}

const char *admin_query(const struct admin_request *request, const char *name)
{
    return evhttp_find_header(&request->query, name);
}

struct command *admin_command(struct admin_request *request)
{
    return &request->command;
}

const char *admin_peer(const struct admin_request *request)
{
    return request->peer;
}

static void send_response(struct task *task)
{
    struct admin_request *request = CONTAINER_OF(task, struct admin_request, task);
    admin_connections_respond(request->connections, request->http, (int)request->status,
                              request->content_type, buffer_slice(&request->response));
    evhttp_clear_headers(&request->query);
    json_decref(request->command.request);
    buffer_fini(&request->response);
    free(request->peer);
    free(request);
}

void request_respond_text(struct admin_request *request, enum admin_status status,
                          const char *content_type, struct slice text)
{
    request->status = status;
    request->content_type = content_type;
    buffer_append(&request->response, text);
    mailbox_post(request->mailbox, &request->task, send_response);
}

static int append_json(const char *text, size_t size, void *out)
{
    buffer_append(out, (struct slice){(const uint8_t *)text, size});
    return 0;
}

static void respond_json(struct admin_request *request, enum admin_status status, json_t *body)
{
    /* json_pack gives NULL for text that is not UTF-8, which must not take the process down. */
    if (json_dump_callback(body, append_json, &request->response, JSON_COMPACT) != 0) {
        status = ADMIN_INTERNAL_ERROR;
        buffer_fini(&request->response);
        buffer_format(&request->response, "{\"error\":\"the answer cannot be written as JSON\"}");
    }
    json_decref(body);
    request_respond_text(request, status, "application/json", slice_of("\n"));
}

void admin_respond(struct admin_request *request, json_t *body)
{
    respond_json(request, ADMIN_OK, body);
}

void admin_refuse(struct admin_request *request, enum admin_status status, const char *format, ...)
{
    char cause[REFUSAL_BYTES_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    respond_json(request, status, json_pack("{s:o}", "error", json_text(slice_of(cause))));
}
