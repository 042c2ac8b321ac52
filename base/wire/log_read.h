/* Transitional: include these headers instead. */
#pragma once

#include "base/wire/fetch.h"
