#include "proxy/cli/ledger_commands.h"

#include <pwd.h>
#include <unistd.h>

#include "base/format.h"
#include "base/json.h"
#include "base/shell.h"
#include "proxy/cli/terminal.h"

json_t *ledger_command_post(struct invocation *call, const char *path, json_t *body)
{
    if (body != NULL) {
        const struct passwd *user = getpwuid(getuid());
        const char *name = getenv("SUDO_USER");
        if (name == NULL) {
            name = user != NULL ? user->pw_name : arena_format(&call->arena, "uid %u", getuid());
        }
        field_set_word(body, "operator", name);
        field_set_word(body, "reason", invocation_flag(call, "reason"));
    }
    return admin_client_post(call, path, body);
}

void ledger_command_warn(const json_t *response)
{
    const json_t *warnings = json_object_get(response, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        const char *text = json_string_value(json_array_get(warnings, i));
        terminal_error("warning: %s", text != NULL ? text : "");
    }
}

enum exit_code ledger_command_show(struct invocation *call, json_t *response,
                                   void (*print)(json_t *response))
{
    if (invocation_flag(call, "json") == NULL) {
        ledger_command_warn(response);
    }
    return admin_client_show(call, response, print);
}

char *ledger_command_resource(const json_t *item)
{
    const char *kind = field_text(item, "kind");
    if (kind[0] == '\0' || strcmp(kind, "cluster") == 0) {
        return mem_string(kind[0] != '\0' ? "the cluster" : "");
    }
    struct buffer words = {0};
    buffer_format(&words, "%s ", kind);
    shell_quote(&words, field_text(item, "resource"));
    if (json_object_get(item, "partition") != NULL) {
        buffer_format(&words, " partition %lld", (long long)field_number(item, "partition"));
    }
    char *result = mem_string(buffer_string(&words));
    buffer_fini(&words);
    return result;
}

char *ledger_command_join(const json_t *texts, const char *separator)
{
    struct buffer joined = {0};
    for (size_t i = 0; i < json_array_size(texts); i++) {
        const char *text = json_string_value(json_array_get(texts, i));
        buffer_format(&joined, "%s%s", i > 0 ? separator : "", text != NULL ? text : "");
    }
    char *result = mem_string(buffer_string(&joined));
    buffer_fini(&joined);
    return result;
}

void ledger_command_cell(struct grid *grid, char *text)
{
    grid_cell(grid, "%s", text[0] != '\0' ? text : "-");
    free(text);
}
