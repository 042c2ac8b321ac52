/* The `policy:` section of the configuration. */
#pragma once

#include <stdbool.h>

struct policy_settings {
    bool observe;
};
