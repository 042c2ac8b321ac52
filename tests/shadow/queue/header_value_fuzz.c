#include "shadow/queue/header_value.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int64_t unix_ms = 0;
    uint64_t value = 0;
    CHECK(!header_value_time((struct slice){data, size}, &unix_ms) ||
          (unix_ms >= 0 && unix_ms <= CONTROL_HEADERS_TIME_MAX));
    CHECK(!header_value_integer((struct slice){data, size}, 9, &value) || value <= 9);
    return 0;
}
