/* json_fields: the old name of base/json.h. */
#pragma once

#include "base/json.h"
#include "shadow/audit/resource_json.h"
