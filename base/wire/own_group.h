/* Transitional: include these headers instead. */
#pragma once

#include "base/wire/find_coordinator.h"
#include "base/wire/offset_commit.h"
#include "base/wire/offset_fetch.h"
