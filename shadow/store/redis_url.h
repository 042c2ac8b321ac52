/* redis_url: reads redis[s]://[[USER][:PASSWORD]@]HOST[:PORT][,...][/DATABASE]. */
#pragma once

#include "base/settings.h"

/* Fills in `redis` from `url`, and the user and the password where the URL has them. A failure
 * repeats no part of the URL, since a mistyped one may have its password anywhere. */
MUST_USE bool redis_url_read(struct store_settings *store, struct arena *arena,
                             struct failure *failure);
