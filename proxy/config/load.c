#include "proxy/config/load.h"

#include <fnmatch.h>
#include <unistd.h>

#include "base/file.h"
#include "base/format.h"
#include "base/json.h"
#include "proxy/config/sources.h"
#include "proxy/config/suggest.h"
#include "proxy/config/value.h"
#include "shadow/client/security_config.h"

enum {
    FILE_BYTES_MAX = 4 * 1024 * 1024
};

static const struct node *read_tree(const struct sources *sources)
{
    struct buffer text = {0};
    struct failure failure;
    const struct node *root = NULL;
    if (file_read(sources->input.path, FILE_BYTES_MAX, &text, &failure)) {
        root = config_parse_yaml(buffer_slice(&text), sources->input.path, sources->scratch,
                                 sources->errors);
    } else {
        config_errors_add(sources->errors, (struct config_position){0}, "%s", failure.cause);
    }
    buffer_fini(&text);
    return root;
}

static const struct settings *unless_errors(const struct settings *settings,
                                            const struct config_errors *errors)
{
    if (errors->count > 0) {
        settings_release(settings);
        return NULL;
    }
    return settings;
}

const struct settings *config_load(struct config_input input, struct config_errors *errors)
{
    struct arena scratch = {0};
    struct sources sources = {
        .input = input,
        .environment = environ,
        .scratch = &scratch,
        .errors = errors,
    };
    struct settings *settings = settings_new();
    const struct node *root = sources.input.path != NULL ? read_tree(&sources) : NULL;
    if (sources.input.path == NULL || root != NULL) {
        config_bind(input.only_locates ? &location_options : &settings_options, &sources, root,
                    settings, &settings->arena);
    }
    arena_fini(&scratch);
    return unless_errors(settings, errors);
}

const struct settings *config_reload(struct config_input input, const struct settings *running,
                                     struct config_errors *errors)
{
    const struct settings *next = config_load(input, errors);
    struct arena scratch = {0};
    struct flat_options flat_options = flat_options_of(&settings_options, &scratch);
    for (size_t i = 0; next != NULL && i < flat_options.count; i++) {
        const struct slot *slot = &flat_options.slots[i];
        if (slot->row->needs_restart && !value_equal(slot->row, (const char *)running + slot->base,
                                                     (const char *)next + slot->base)) {
            config_errors_add(errors, (struct config_position){.source = input.path},
                              "%s cannot change without a restart", slot->name);
        }
    }
    arena_fini(&scratch);
    return unless_errors(next, errors);
}

/* `patterns` ends with NULL. */
static bool matches_any(const char *name, const char *const *patterns)
{
    while (*patterns != NULL && fnmatch(*patterns, name, 0) != 0) {
        patterns++;
    }
    return *patterns != NULL;
}

/* Besides the commands' own two, Kubernetes and Docker set these for a service named holdfast. */
static bool is_for_others(const char *variable)
{
    return matches_any(variable, OPTION_WORDS("HOLDFAST_CONFIG", "HOLDFAST_TOKEN", "*_SERVICE_HOST",
                                              "*_SERVICE_PORT*", "*_PORT", "*_PORT_[0-9]*_TCP*"));
}

/* If it does not, `suggestion` has the nearest variable that does. */
static bool names_setting(const struct flat_options *flat_options, struct suggestion *suggestion,
                          struct arena *arena)
{
    const char *typed = suggestion->typed;
    for (size_t i = 0; i < flat_options->count; i++) {
        const struct slot *slot = &flat_options->slots[i];
        const char *variable = flat_options_variable(slot->name, arena);
        const char *flag = slot->flag;
        if (flag != NULL) {
            if (strcmp(typed, variable) == 0 ||
                strcmp(typed, flat_options_variable(flag, arena)) == 0) {
                return true;
            }
            suggest_consider(suggestion, variable);
            suggest_consider(suggestion, flat_options_variable(flag, arena));
        } else if (slot->row->type == OPTION_MAP &&
                   fnmatch(arena_format(arena, "%s_*", variable), typed, 0) == 0) {
            return true;
        }
    }
    return false;
}

static void warn_of_variables(const char *path, json_t *warnings)
{
    struct buffer file = {0};
    struct failure reported_by_load;
    if (path != NULL) {
        (void)!file_read(path, FILE_BYTES_MAX, &file, &reported_by_load);
    }
    struct arena scratch = {0};
    struct flat_options flat_options = flat_options_of(&settings_options, &scratch);
    for (char *const *item = environ; *item != NULL; item++) {
        struct slice value = slice_of(*item);
        const char *name = arena_string(&scratch, slice_split(&value, '='));
        struct suggestion suggestion = {.typed = name};
        if (fnmatch("HOLDFAST_*", name, 0) == 0 && value.size > 0 && !is_for_others(name) &&
            strstr(buffer_string(&file), arena_format(&scratch, "${%s", name)) == NULL &&
            !names_setting(&flat_options, &suggestion, &scratch)) {
            field_append_format(warnings, "the variable %s names no setting, and has no effect%s",
                                name, suggest_text(&suggestion, ""));
        }
    }
    arena_fini(&scratch);
    buffer_fini(&file);
}

/* Besides those of the login: the credentials that shadow/client/security_config.c reads for
 * holdfast's own connections, and then those that librdkafka applies to one that it is handed. */
static const char *const effective_credentials[] = {
    "security.protocol",
    "ssl.ca.location",
    "ssl.ca.pem",
    "ssl.crl.location",
    "ssl.certificate.location",
    "ssl.certificate.pem",
    "ssl.key.*",
    "ssl.keystore.*",
    "ssl.endpoint.identification.algorithm",
    "enable.ssl.certificate.verification",

    "client.id",
    "client.software.*",
    "socket.timeout.ms",
    "socket.max.fails",
    "socket.connection.setup.timeout.ms",
    NULL,
};

static void warn_of_credentials(const char *setting, const struct property *credentials,
                                size_t count, struct login_config login, json_t *warnings)
{
    for (size_t i = 0; i < count; i++) {
        const char *name = credentials[i].name;
        if (!matches_any(name, effective_credentials) && !login_config_uses(login.kind, name)) {
            field_append_format(warnings, "%s in %s has no effect: %s", name, setting,
                                login_config_knows(name)
                                    ? "it belongs to another kind of login"
                                    : "holdfast connects to the brokers itself, and does not "
                                      "apply it");
        }
    }
}

json_t *config_warnings(const struct config_input *input, const struct settings *settings)
{
    json_t *warnings = json_array();
    if (input != NULL) {
        warn_of_variables(input->path, warnings);
    }
    if (settings != NULL) {
        const struct upstream_settings *upstream = &settings->upstream;
        warn_of_credentials("upstream.credentials", upstream->credentials,
                            upstream->credential_count, security_config_of(settings).login,
                            warnings);
        warn_of_credentials("upstream.relay_credentials", upstream->relay_credentials,
                            upstream->relay_credential_count, security_config_relay_login(settings),
                            warnings);
    }
    return warnings;
}
