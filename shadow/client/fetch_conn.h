/* fetch_conn: the scout's side of shadow/cluster/taps.h. */
#pragma once

#include "shadow/cluster/taps.h"

extern const struct taps scout_taps;
