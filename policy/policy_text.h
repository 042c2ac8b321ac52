/* policy_text: a policy as lines of text, which are the same however it was written. */
#pragma once

#include "base/buffer.h"
#include "base/policy_settings.h"

/* Appends a line for each setting of the section, and one for each rule. */
void policy_text_write(const struct policy_settings *policy, struct buffer *out);
