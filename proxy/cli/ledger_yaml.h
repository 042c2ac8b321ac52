/* ledger_yaml: the file that `holdfast ledger export` writes and `holdfast ledger import` reads. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "proxy/config/errors.h"

/* Appends the document in ASCII, one setting a line, so that a change is a small diff. */
void ledger_yaml_write(json_t *document, struct buffer *out);

/* Returns a document that record_list_read accepts, or NULL with the line of the error. */
MUST_USE json_t *ledger_yaml_read(struct slice text, const char *source,
                                  struct config_errors *errors);
