/* bounds: the smaller and the larger of two numbers. Unlike MIN and MAX, they evaluate each once.
 */
#pragma once

#include <stdint.h>

static inline uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline int64_t smaller_signed(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t larger_signed(int64_t a, int64_t b)
{
    return a > b ? a : b;
}
