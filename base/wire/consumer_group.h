/* Transitional: include these headers instead. */
#pragma once

#include "base/wire/consumer_group_heartbeat.h"
#include "base/wire/consumer_protocol.h"
