/* topology: an older name, for callers that have not moved to client.h. */
#pragma once

#include "shadow/client/client.h"
