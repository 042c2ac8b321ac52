/* Transitional: include these headers instead. */
#pragma once

#include "base/wire/describe_topic_partitions.h"
