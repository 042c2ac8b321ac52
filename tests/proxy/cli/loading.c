#include "tests/proxy/cli/loading.h"

bool loading_read(struct loading *l, struct slice text)
{
    static char *const home[] = {"HOME=/home/me", NULL};
    struct arena scratch = {0};
    struct config_errors errors = {0};
    struct sources sources = {
        .input = {"f", l->flags, l->flag_count, .skips_files = true},
        .environment = l->environment != NULL ? l->environment : home,
        .scratch = &scratch,
        .errors = &errors,
    };
    loading_fini(l);
    l->settings = settings_new();
    const struct node *root = config_parse_yaml(text, sources.input.path, &scratch, &errors);
    CHECK(root != NULL || errors.count > 0);
    if (root != NULL) {
        config_bind(&settings_options, &sources, root, l->settings, &l->settings->arena);
    }
    for (size_t i = 0; i < errors.count && i < CONFIG_ERRORS_KEPT_MAX; i++) {
        buffer_format(&l->errors, "%s\n", errors.kept[i].text);
    }
    config_errors_fini(&errors);
    arena_fini(&scratch);
    return l->errors.size == 0;
}

void loading_fini(struct loading *l)
{
    settings_release(l->settings);
    l->settings = NULL;
    buffer_fini(&l->errors);
}
