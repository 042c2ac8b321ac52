/*
 * aws_endpoints: the services that hand out temporary AWS credentials: STS, a container's endpoint
 * (ECS, EKS Pod Identity), and an instance's metadata service (IMDSv2).
 *
 * Each is found, and can be moved, by the variables that AWS's SDKs read. Each call replaces the
 * keys and the expiry in `credential`. A failure quotes no secret.
 *
 * Threads  Any but a relay loop.
 */
#pragma once

#include "base/net/http_client.h"
#include "shadow/login/credential.h"

struct aws_role {
    const char *arn;
    const char *session_name; /* may be NULL, like all below */
    const char *external_id;
    const char *web_token_file; /* without it, the keys in `credential` sign the request */
    const char *sts_region;
};

MUST_USE bool aws_assume_role(const struct aws_role *role, struct credential *credential,
                              struct call_ctx *ctx);

/* Whether the environment names a container's endpoint. */
bool aws_has_container_endpoint(void);
MUST_USE bool aws_ask_container(struct credential *credential, struct call_ctx *ctx);
MUST_USE bool aws_ask_instance(struct credential *credential, struct call_ctx *ctx);

/* NULL when it is unset or empty. */
const char *aws_variable(const char *name);

/* These do no I/O. The URLs are in the arena; a container's is NULL if it may not be asked. */
const char *aws_sts_url(const char *region, struct arena *arena);
const char *aws_container_url(struct arena *arena, struct failure *failure);
const char *aws_instance_url(struct arena *arena);
MUST_USE bool aws_take_sts_response(struct http_result *result, struct credential *credential,
                                    struct failure *failure);
MUST_USE bool aws_take_json_response(struct slice body, struct credential *credential,
                                     struct failure *failure);
