/* topic_name: Kafka's rule for the names of topics. */
#pragma once

#include "base/slice.h"

bool topic_name_is_valid(struct slice name);
