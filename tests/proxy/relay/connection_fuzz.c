/* A whole connection: framing, logins, filters and closing, with garbage from either peer. */
#include "tests/proxy/relay/rig.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct rig_totals totals = {0};
    rig_play((struct slice){data, size}, true, &totals);
    return 0;
}
