/* bind: fills a struct from its option table and the user's sources, and reports every error. */
#pragma once

#include "proxy/config/sources.h"

/* `root` is the file's tree, or NULL. `target` starts zeroed, and its strings and arrays go in
 * `arena`. It is fit for use only if no error was added. */
void config_bind(const struct option_table *table, const struct sources *sources,
                 const struct node *root, void *target, struct arena *arena);
