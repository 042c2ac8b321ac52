#include "shadow/gate/failover_record.h"

#include "base/json.h"

struct failover_record *failover_record_new(const char *cluster_id, const char *left_cluster_id)
{
    struct failover_record *record = mem_alloc(sizeof *record);
    record->references = 1;
    field_repair(&record->cluster_id, cluster_id, SIZE_MAX);
    field_repair(&record->left_cluster_id, left_cluster_id, SIZE_MAX);
    return record;
}

struct failover_record *failover_record_retain(struct failover_record *record)
{
    if (record != NULL) {
        record->references++;
    }
    return record;
}

void failover_record_release(struct failover_record *record)
{
    if (record != NULL && --record->references == 0) {
        name_map_clear(&record->bootstrap);
        free(record->aliases.items);
        free(record->cluster_id);
        free(record->left_cluster_id);
        free(record);
    }
}
