#include "base/wire/admin.h"
#include "shadow/client/client.h"

bool client_delete_offsets(const struct client *client, const char *group, const char *topic,
                           size_t first, size_t count, struct admin_result *result,
                           struct call_ctx *ctx)
{
    struct admin_part *partitions = mem_array(count, sizeof *partitions);
    for (size_t i = 0; i < count; i++) {
        partitions[i].index = (int64_t)(first + i);
    }
    struct admin_part entry = {.name = slice_of(topic), .items = {partitions, count}};
    struct admin_part request = {.name = slice_of(group), .items = {&entry, 1}};
    bool ok = client_admin_request(client, TO_COORDINATOR(group), API_OFFSET_DELETE, 0, 0, &request,
                                   result, ctx);
    free(partitions);
    return ok;
}
