#include "base/context.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/random.h"

void context_draw_instance_id(struct context *env)
{
    char host[HOST_NAME_MAX + 1] = "";
    (void)gethostname(host, sizeof host - 1);
    for (char *c = host; *c != '\0'; c++) {
        *c = isalnum((unsigned char)*c) || *c == '.' ? *c : '-';
    }
    char random[13];
    random_hex(random, sizeof random);
    int room = (int)(sizeof env->instance_id - sizeof random - 1);
    (void)snprintf(env->instance_id, sizeof env->instance_id, "%.*s-%s", room, host, random);
}
