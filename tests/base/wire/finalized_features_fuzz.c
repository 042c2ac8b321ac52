/* The body of an ApiVersions response. */
#include "base/wire/finalized_features.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reader r =
        api_reader(API_API_VERSIONS, FINALIZED_FEATURES_VERSION, (struct slice){data, size});
    int64_t epoch = 0;
    CHECK(finalized_features_epoch_decode(&r, &epoch) == reader_ok(&r));
    return 0;
}
