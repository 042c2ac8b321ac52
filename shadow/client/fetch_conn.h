/* fetch_conn: the scout's side of base/wire/records/fetch_types.h. */
#pragma once

#include "base/wire/records/fetch_types.h"

extern const struct fetch_conn_ops cluster_monitor_fetch_conn_ops;
