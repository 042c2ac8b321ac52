/* Transitional: include these headers instead. */
#pragma once

#include "base/wire/produce.h"
