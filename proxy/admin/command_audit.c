#include "proxy/admin/command_audit.h"

#include "base/json.h"
#include "shadow/audit/audit.h"
#include "shadow/ledger/command.h"

#define API_PREFIX "/api/v1/"

static const char *command_name(const struct admin_route *route)
{
    return route->path + strlen(API_PREFIX);
}

/* Its arguments as JSON, but for those that have members of their own in the line, or are bulky. */
static void append_arguments(struct buffer *out, const json_t *request)
{
    static const char *const left_out[] = {"operator", "reason", "group", "topic", "ledger"};
    json_t *arguments = json_copy((json_t *)request);
    for (size_t i = 0; i < COUNT_OF(left_out); i++) {
        json_object_del(arguments, left_out[i]);
    }
    if (json_object_size(arguments) > 0) {
        char *text = field_encode(arguments);
        buffer_format(out, " %s", text);
        free(text);
    }
    json_decref(arguments);
}

static json_t *line_of(const struct admin_request *request, const char *verdict)
{
    const struct command *c = &request->command;
    json_t *line = ledger_command_line(c, verdict);
    const char *group = field_text(c->request, "group");
    const char *topic = field_text(c->response, "topic");
    topic = topic[0] != '\0' ? topic : field_text(c->request, "topic");
    field_set_word(line, "kind", group[0] != '\0' ? "group" : NULL);
    field_set_text(line, "resource", group, AUDIT_TEXT_MAX);
    struct buffer text = {0};
    buffer_format(&text, "%s%s%s", command_name(request->route), topic[0] != '\0' ? " on " : "",
                  topic);
    append_arguments(&text, c->request);
    field_set_text(line, "text", buffer_string(&text), AUDIT_TEXT_MAX);
    buffer_fini(&text);
    return line;
}

void command_audit_outcome(struct ledger *ledger, struct admin_request *request,
                           void (*then)(struct command *command))
{
    struct command *c = &request->command;
    const struct admin_route *route = request->route;
    if (route->method == ADMIN_GET || c->status == COMMAND_INVALID ||
        (c->status == COMMAND_OK && route->verdict == NULL)) {
        then(c);
        return;
    }
    json_t *line = line_of(request, c->status == COMMAND_OK ? route->verdict : "command-failed");
    bool only_reads = slice_ends_with(slice_of(route->verdict), slice_of("-read"));
    if (c->status != COMMAND_OK) {
        field_set_text(line, "detail", c->failure.cause, AUDIT_TEXT_MAX);
    } else if (!only_reads && field_number(c->response, "count") > 0) {
        json_object_set_new(line, "detail",
                            json_sprintf("count %" JSON_INTEGER_FORMAT,
                                         (json_int_t)field_number(c->response, "count")));
    }
    /* A page or a script repeats these, so they are counted, and kept apart from the changes. */
    if (c->status != COMMAND_OK || only_reads) {
        ledger_audit_observation(ledger, line);
        then(c);
    } else {
        ledger_command_audit(ledger, line, c, then);
    }
}

void command_audit_denial(struct ledger *ledger, const struct admin_request *request)
{
    json_t *line = line_of(request, "command-denied");
    json_object_set_new(line, "detail",
                        json_sprintf("the token's role is %s", role_name(request->caller.role)));
    ledger_audit_observation(ledger, line);
}
