/* Transitional: include these headers instead. */
#pragma once

#include "base/wire/describe_share_group_offsets.h"
#include "base/wire/find_coordinator.h"
#include "base/wire/list_groups.h"
#include "base/wire/offset_commit.h"
#include "base/wire/offset_fetch.h"
