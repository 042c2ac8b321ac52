/* Transitional: include these headers instead. */
#pragma once

#include "base/wire/list_offsets.h"
