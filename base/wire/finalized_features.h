/* Transitional: include these headers instead. */
#pragma once

#include "base/wire/api_versions.h"
