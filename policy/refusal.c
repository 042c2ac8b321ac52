#include "policy/refusal.h"

#include <inttypes.h>

#include "base/shell.h"
#include "policy/format.h"

static const char *finish(struct buffer *text, struct arena *arena)
{
    const char *result = arena_string(arena, buffer_slice(text));
    buffer_fini(text);
    return result;
}

static uint32_t refused_actions(const struct verdict *v)
{
    uint32_t actions = 0;
    for (size_t i = 0; i < v->findings.count; i++) {
        if (v->findings.items[i].decision >= DECISION_OBSERVED) {
            actions |= action_bit(v->findings.items[i].action);
        }
    }
    return actions;
}

const char *refusal_command(const struct verdict *v, const struct change *c, struct arena *arena)
{
    if (v->id[0] != '\0') {
        return arena_format(arena, "holdfast approve %s --reason TEXT", v->id);
    }
    bool named = c->resource.kind == RESOURCE_TOPIC || c->resource.kind == RESOURCE_GROUP;
    struct buffer text = {0};
    buffer_format(&text, "holdfast override --match ");
    shell_quote(&text, named && !c->name_unknown ? c->resource.name : "*");
    const char *separator = " --actions ";
    uint32_t actions = refused_actions(v);
    for (enum action a = 0; a < ACTION_COUNT; a++) {
        if ((actions & action_bit(a)) != 0) {
            buffer_format(&text, "%s%s", separator, action_name(a));
            separator = ",";
        }
    }
    buffer_format(&text, " --reason TEXT");
    return finish(&text, arena);
}

const char *refusal_message(const struct verdict *v, const struct change *c, uint64_t unfinished,
                            const char *cutoffs, struct arena *arena)
{
    struct buffer text = {0};
    buffer_format(&text, "holdfast refused this change to %s", format_resource(arena, c->resource));
    const char *separator = ": ";
    for (size_t i = 0; i < v->findings.count; i++) {
        const struct finding *f = &v->findings.items[i];
        if (f->decision == DECISION_REFUSED) {
            buffer_format(&text, "%s%s [%s, under %s]", separator, f->text, action_name(f->action),
                          f->rule);
            separator = "; ";
        }
    }
    uint32_t destructive = action_bit(ACTION_SHRINK_RETENTION) | action_bit(ACTION_DELETE_TOPIC) |
                           action_bit(ACTION_DELETE_RECORDS);
    if (unfinished > 0 && (refused_actions(v) & destructive) != 0) {
        buffer_format(&text, ". Its queues have %" PRIu64 " unfinished record%s", unfinished,
                      unfinished == 1 ? "" : "s");
    }
    if (cutoffs != NULL) {
        buffer_format(&text, ". It %s", cutoffs);
    }
    buffer_format(&text, ". To let it through, run `%s` and try again.",
                  refusal_command(v, c, arena));
    return finish(&text, arena);
}

const char *refusal_name(const char *name, size_t size_max, struct arena *arena)
{
    struct buffer text = {0};
    for (size_t i = 0; name[i] != '\0' && i < size_max; i++) {
        uint8_t byte = (uint8_t)name[i];
        if (byte <= ' ' || byte > '~' || byte == '`' || byte == '\\') {
            buffer_format(&text, "\\x%02x", byte);
        } else {
            buffer_append_byte(&text, byte);
        }
    }
    buffer_format(&text, "%s", strlen(name) > size_max ? "..." : "");
    return finish(&text, arena);
}
