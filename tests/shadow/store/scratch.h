/* scratch: a cmocka fixture whose state is settings with an empty state folder of their own. */
#pragma once

#include "base/settings.h"

int scratch_setup(void **state);
int scratch_teardown(void **state);

/* The path of a file in the state folder; it lives as long as the settings. */
const char *scratch_path(struct settings *settings, const char *name);
