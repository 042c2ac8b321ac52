/*
 * aws_signer: the token with which Amazon MSK's IAM access control takes a login over OAUTHBEARER.
 *
 * It is a URL for the action kafka-cluster:Connect, presigned with Signature Version 4, in
 * base64url. No I/O.
 */
#pragma once

#include "base/buffer.h"
#include "shadow/login/credential.h"

void aws_sign_msk_token(const struct aws_keys *keys, struct slice region, int64_t unix_s,
                        struct buffer *out);

/* Whether it has the form of a region's name, and so is safe in a host name. */
bool aws_is_region(struct slice text);

/* The region in the host name of an MSK broker, or null. */
struct slice aws_region_of_broker(const char *host);
