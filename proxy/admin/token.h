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

/* Makes one first if there is none, and leaves the file readable by its owner only. */
MUST_USE bool token_ensure(struct token *token, const char *state_dir, struct failure *failure);

/* Reads the token in the file `path`, and makes it the state folder's, where commands look. */
MUST_USE bool token_adopt(struct token *token, const char *path, const char *state_dir,
                          struct failure *failure);

/* The time taken says nothing of how much of `offered` is right. */
bool token_matches(const struct token *token, const char *offered);
