#include "proxy/cli/config.h"

#include <fnmatch.h>
#include <unistd.h>

#include "base/file.h"
#include "base/format.h"
#include "base/json.h"
#include "proxy/config/bind.h"
#include "proxy/config/suggest.h"
#include "proxy/config/value.h"

enum {
    FILE_BYTES_MAX = 4 * 1024 * 1024
};

const char *config_path(const struct invocation *call)
{
    const char *path = invocation_flag(call, "config");
    return path != NULL ? path : value_of_variable(environ, "HOLDFAST_CONFIG");
}

static const struct node *read_tree(const struct sources *sources)
{
    struct buffer text = {0};
    struct failure failure;
    const struct node *root = NULL;
    if (file_read(sources->path, FILE_BYTES_MAX, &text, &failure)) {
        root =
            document_parse(buffer_slice(&text), sources->path, sources->scratch, sources->mistakes);
    } else {
        config_errors_add(sources->mistakes, (struct config_position){0}, "%s", failure.cause);
    }
    buffer_fini(&text);
    return root;
}

static const struct settings *unless_mistaken(const struct settings *settings,
                                              const struct config_errors *mistakes)
{
    if (mistakes->count > 0) {
        settings_release(settings);
        return NULL;
    }
    return settings;
}

static const struct settings *load(const struct option_table *table, const struct invocation *call,
                                   struct config_errors *mistakes, json_t *given)
{
    struct arena scratch = {0};
    struct sources sources = {
        .path = config_path(call),
        .flags = call->flags,
        .flag_count = call->flag_count,
        .environment = environ,
        .skips_files = invocation_flag(call, "skip-files") != NULL,
        .skips_unknown_keys = table != &settings_options,
        .echo = given,
        .scratch = &scratch,
        .mistakes = mistakes,
    };
    struct settings *settings = settings_new();
    const struct node *root = sources.path != NULL ? read_tree(&sources) : NULL;
    if (sources.path == NULL || root != NULL) {
        fill(table, &sources, root, settings, &settings->arena);
    }
    arena_fini(&scratch);
    return unless_mistaken(settings, mistakes);
}

const struct settings *config_load(const struct invocation *call, struct config_errors *mistakes)
{
    return load(&settings_options, call, mistakes, NULL);
}

const struct settings *config_explain(const struct invocation *call, struct config_errors *mistakes,
                                      json_t *given)
{
    return load(&settings_options, call, mistakes, given);
}

const struct settings *config_locate(const struct invocation *call, struct config_errors *mistakes)
{
    return load(&location_options, call, mistakes, NULL);
}

const struct settings *config_reload(const struct invocation *call, const struct settings *running,
                                     struct config_errors *mistakes)
{
    const struct settings *next = config_load(call, mistakes);
    struct arena scratch = {0};
    struct layout layout = layout_of(&settings_options, &scratch);
    for (size_t i = 0; next != NULL && i < layout.count; i++) {
        const struct slot *slot = &layout.slots[i];
        if (slot->row->needs_restart && !value_equal(slot->row, (const char *)running + slot->base,
                                                     (const char *)next + slot->base)) {
            config_errors_add(mistakes, (struct config_position){.source = config_path(call)},
                              "%s cannot change without a restart", slot->name);
        }
    }
    arena_fini(&scratch);
    return unless_mistaken(next, mistakes);
}

/* Besides the commands' own two, Kubernetes and Docker set these for a service named holdfast. */
static bool is_for_others(const char *variable)
{
    for (const char *const *pattern =
             OPTION_WORDS("HOLDFAST_CONFIG", "HOLDFAST_TOKEN", "*_SERVICE_HOST", "*_SERVICE_PORT*",
                          "*_PORT", "*_PORT_[0-9]*_TCP*");
         *pattern != NULL; pattern++) {
        if (fnmatch(*pattern, variable, 0) == 0) {
            return true;
        }
    }
    return false;
}

/* If it does not, `suggestion` has the nearest variable that does. */
static bool names_setting(const struct layout *layout, struct suggestion *suggestion,
                          struct arena *arena)
{
    const char *typed = suggestion->typed;
    for (size_t i = 0; i < layout->count; i++) {
        const struct slot *slot = &layout->slots[i];
        const char *variable = layout_variable(slot->name, arena);
        const char *flag = slot_flag(slot, arena);
        if (flag != NULL) {
            if (strcmp(typed, variable) == 0 || strcmp(typed, layout_variable(flag, arena)) == 0) {
                return true;
            }
            suggest_consider(suggestion, variable);
            suggest_consider(suggestion, layout_variable(flag, arena));
        } else if (slot->row->type == OPTION_MAP &&
                   fnmatch(arena_format(arena, "%s_*", variable), typed, 0) == 0) {
            return true;
        }
    }
    return false;
}

json_t *config_warnings(const struct invocation *call)
{
    struct buffer file = {0};
    struct failure reported_by_load;
    if (config_path(call) != NULL) {
        (void)!file_read(config_path(call), FILE_BYTES_MAX, &file, &reported_by_load);
    }
    struct arena scratch = {0};
    struct layout layout = layout_of(&settings_options, &scratch);
    json_t *warnings = json_array();
    for (char *const *item = environ; *item != NULL; item++) {
        struct slice value = slice_of(*item);
        const char *name = arena_string(&scratch, slice_split(&value, '='));
        struct suggestion suggestion = {.typed = name};
        if (fnmatch("HOLDFAST_*", name, 0) == 0 && value.size > 0 && !is_for_others(name) &&
            strstr(buffer_string(&file), arena_format(&scratch, "${%s", name)) == NULL &&
            !names_setting(&layout, &suggestion, &scratch)) {
            const char *text =
                arena_format(&scratch, "the variable %s names no setting, and has no effect%s",
                             name, suggest_text(&suggestion, ""));
            json_array_append_new(warnings, field_string(text, SIZE_MAX));
        }
    }
    arena_fini(&scratch);
    buffer_fini(&file);
    return warnings;
}

const struct settings *config_load_or_print(const struct invocation *call)
{
    struct config_errors mistakes = {0};
    const struct settings *settings = config_load(call, &mistakes);
    config_errors_print(&mistakes);
    config_errors_fini(&mistakes);
    return settings;
}
