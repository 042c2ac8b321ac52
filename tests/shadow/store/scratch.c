#include "tests/shadow/store/scratch.h"

#include <ftw.h>
#include <stdio.h>

int scratch_setup(void **state)
{
    struct settings *settings = settings_new();
    settings->state_dir = mkdtemp(arena_string(&settings->arena, slice_of("/tmp/holdfast-XXXXXX")));
    *state = settings;
    return settings->state_dir != NULL ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

int scratch_teardown(void **state)
{
    struct settings *settings = *state;
    int result = nftw(settings->state_dir, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    settings_release(settings);
    return result;
}

const char *scratch_path(struct settings *settings, const char *name)
{
    char *path = mem_format("%s/%s", settings->state_dir, name);
    const char *kept = arena_string(&settings->arena, slice_of(path));
    free(path);
    return kept;
}
