/* Transitional: include these headers instead. */
#pragma once

#include "base/wire/describe_share_group_offsets.h"
