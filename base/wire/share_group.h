/* Transitional: include these headers instead. */
#pragma once

#include "base/wire/share_group_describe.h"
#include "base/wire/share_group_heartbeat.h"
