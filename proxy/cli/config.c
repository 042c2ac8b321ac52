#include "proxy/cli/config.h"

#include <unistd.h>

#include "base/file.h"
#include "proxy/cli/fill.h"
#include "proxy/cli/value.h"

enum {
    FILE_BYTES_MAX = 4 * 1024 * 1024
};

const char *config_path(const struct call *call)
{
    const char *path = call_flag(call, "config");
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
        mistakes_add(sources->mistakes, (struct place){0}, "%s", failure.cause);
    }
    buffer_fini(&text);
    return root;
}

static const struct settings *unless_mistaken(const struct settings *settings,
                                              const struct mistakes *mistakes)
{
    if (mistakes->count > 0) {
        settings_release(settings);
        return NULL;
    }
    return settings;
}

static const struct settings *load(const struct option_table *table, const struct call *call,
                                   struct mistakes *mistakes, json_t *given)
{
    struct arena scratch = {0};
    struct sources sources = {
        .path = config_path(call),
        .flags = call->flags,
        .flag_count = call->flag_count,
        .environment = environ,
        .skips_files = call_flag(call, "skip-files") != NULL,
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

const struct settings *config_load(const struct call *call, struct mistakes *mistakes)
{
    return load(&settings_options, call, mistakes, NULL);
}

const struct settings *config_explain(const struct call *call, struct mistakes *mistakes,
                                      json_t *given)
{
    return load(&settings_options, call, mistakes, given);
}

const struct settings *config_locate(const struct call *call, struct mistakes *mistakes)
{
    return load(&location_options, call, mistakes, NULL);
}

const struct settings *config_reload(const struct call *call, const struct settings *running,
                                     struct mistakes *mistakes)
{
    const struct settings *next = config_load(call, mistakes);
    struct arena scratch = {0};
    struct layout layout = layout_of(&settings_options, &scratch);
    for (size_t i = 0; next != NULL && i < layout.count; i++) {
        const struct slot *slot = &layout.slots[i];
        if (slot->row->needs_restart && !value_equal(slot->row, (const char *)running + slot->base,
                                                     (const char *)next + slot->base)) {
            mistakes_add(mistakes, (struct place){.source = config_path(call)},
                         "%s cannot change without a restart", slot->name);
        }
    }
    arena_fini(&scratch);
    return unless_mistaken(next, mistakes);
}

const struct settings *config_load_or_print(const struct call *call)
{
    struct mistakes mistakes = {0};
    const struct settings *settings = config_load(call, &mistakes);
    mistakes_print(&mistakes);
    mistakes_fini(&mistakes);
    return settings;
}
