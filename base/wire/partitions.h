/* Transitional: include these headers instead. */
#pragma once

#include "base/wire/topic_list.h"
