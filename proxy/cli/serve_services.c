#include "proxy/cli/serve_services.h"

struct services {
    const struct topology *topology;
};

struct services *services_new(const struct environment *env, const struct topology *topology,
                              struct relay *relay, struct admin *admin)
{
    struct services *s = mem_alloc(sizeof *s);
    s->topology = topology;
    (void)env, (void)relay, (void)admin;
    return s;
}

bool services_start(struct services *s, struct failure *failure)
{
    (void)s, (void)failure;
    return true;
}

void services_stop(struct services *s)
{
    (void)s;
}

void services_free(struct services *s)
{
    free(s);
}
