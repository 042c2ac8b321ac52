/* environment: the three things that every service is given. They outlive all services. */
#pragma once

#include "base/log.h"
#include "base/metrics.h"
#include "base/settings.h"

struct environment {
    struct log *log;
    struct metrics *metrics;
    struct settings_source *settings;
};
