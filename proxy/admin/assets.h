/* assets: the files of page/, and openapi.yaml, as cmake/embed.cmake builds them into the binary.
 */
#pragma once

#include "base/slice.h"

struct asset {
    const char *path;
    const char *content_type;
    struct slice bytes;
};

/* Ends with one that has no path. */
extern const struct asset assets[];
