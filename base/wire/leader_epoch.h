/* Transitional: include these headers instead. */
#pragma once

#include "base/wire/offset_for_leader_epoch.h"
