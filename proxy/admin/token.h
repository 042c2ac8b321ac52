/* token: the secret in the state folder that changes through the admin port need. */
#pragma once

#include "base/failure.h"

enum {
    TOKEN_SIZE = 257
};

struct token {
    char text[TOKEN_SIZE];
};

MUST_USE bool token_read(struct token *token, const char *state_dir, struct failure *failure);

/* Puts a token in the state folder, where commands look, and reads it. It is the one in the file
 * `given`, or without that the one that is there, or a new one. Only its owner may read it. */
MUST_USE bool token_establish(struct token *token, const char *state_dir, const char *given,
                              struct failure *failure);

/* The time taken says nothing of how much of `offered` is right. */
bool token_matches(const struct token *token, const char *offered);
