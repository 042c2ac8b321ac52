#include "base/command.h"

#include "base/format.h"
#include "base/slice.h"

json_t *command_fail(struct command *c, enum command_status status)
{
    c->status = status;
    return NULL;
}

json_t *command_refuse(struct command *c, enum command_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    c->failure = failure_of(format, arguments);
    va_end(arguments);
    return command_fail(c, status);
}

void command_finish(struct command *c, json_t *response)
{
    c->response = response;
    if (response != NULL) {
        c->status = COMMAND_OK;
    } else if (c->status == COMMAND_OK) {
        c->status = COMMAND_INVALID;
    }
    c->done(c);
}

bool command_flag(const struct command *c, const char *key)
{
    const json_t *member = json_object_get(c->request, key);
    return json_is_true(member) || slice_is(slice_of(json_string_value(member)), "true");
}

bool command_number(struct command *c, const char *key, int64_t max, int64_t *number)
{
    struct slice text = slice_of(json_string_value(json_object_get(c->request, key)));
    if (text.size > 0 && (!slice_to_int64(text, number) || *number < 0 || *number > max)) {
        return failure_set(&c->failure, "%s must be a number from 0 to %lld", key, (long long)max);
    }
    return true;
}

static void wake_waiter(struct command *c)
{
    completion_signal(c->context);
}

void command_prepare_wait(struct command *c, struct completion *finished)
{
    completion_init(finished);
    c->done = wake_waiter;
    c->context = finished;
}

void command_wait(struct command *c)
{
    completion_wait(c->context);
}
