/*
 * aws_credentials: finds AWS credentials where AWS's SDK for Java does, and in its order: the
 * environment, web identity, the shared files, the container's endpoint, and the instance's.
 *
 * Invariants  The first source that is set up decides. If it fails, no later one is asked, since
 *             that would be another principal.
 * Limits      A shared file has at most 4 MiB, and a chain of source_profile at most 8 profiles.
 * Threads     Any but a relay loop.
 */
#pragma once

#include "base/net/call_ctx.h"
#include "shadow/login/credential.h"
#include "shadow/login/login_config.h"

/* Fills in `credential`. A failure quotes no secret. */
MUST_USE bool aws_credentials_find(const struct login_config *config, struct credential *credential,
                                   struct call_ctx *ctx);
