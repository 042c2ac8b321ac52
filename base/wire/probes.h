/* Transitional: include these headers instead. */
#pragma once

#include "base/wire/api_versions.h"
#include "base/wire/consumer_group_describe.h"
#include "base/wire/describe_cluster.h"
#include "base/wire/heartbeat.h"
