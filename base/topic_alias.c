#include "base/topic_alias.h"

#include <stdlib.h>
#include <string.h>

static int compare_aliases(const void *a, const void *b)
{
    return memcmp(&((const struct topic_alias *)a)->from, &((const struct topic_alias *)b)->from,
                  sizeof(struct uuid));
}

void topic_alias_sort(struct topic_alias_table table)
{
    if (table.count > 0) {
        qsort(table.items, table.count, sizeof *table.items, compare_aliases);
    }
}

struct uuid topic_alias_find(struct topic_alias_table table, struct uuid id)
{
    const struct topic_alias *found =
        table.count > 0 ? bsearch(&(struct topic_alias){.from = id}, table.items, table.count,
                                  sizeof *table.items, compare_aliases)
                        : NULL;
    return found != NULL ? found->to : id;
}
