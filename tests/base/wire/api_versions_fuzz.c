/* The body of an ApiVersions response. */
#include "base/wire/api_versions.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reader r =
        api_reader(API_API_VERSIONS, API_VERSIONS_FEATURES_VERSION, (struct slice){data, size});
    int64_t epoch = 0;
    CHECK(api_versions_features_epoch_decode(&r, &epoch) == reader_ok(&r));
    return 0;
}
