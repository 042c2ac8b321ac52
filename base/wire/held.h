/* Transitional: include these headers instead. */
#pragma once

#include "base/wire/fetch.h"
#include "base/wire/leave_group.h"
#include "base/wire/offset_for_leader_epoch.h"
#include "base/wire/produce.h"
#include "base/wire/share_fetch.h"
#include "base/wire/streams_group_heartbeat.h"
#include "base/wire/transactions.h"
