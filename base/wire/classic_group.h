/* Transitional: include these headers instead. */
#pragma once

#include "base/wire/heartbeat.h"
#include "base/wire/join_group.h"
#include "base/wire/leave_group.h"
#include "base/wire/sync_group.h"
