#include "proxy/cli/serve_services.h"

#include "proxy/admin/ledger_routes.h"

#include "proxy/guard/guard.h"
#include "shadow/ledger/ledger.h"

struct services {
    const struct topology *topology;
    struct ledger *ledger;
    struct guard *guard;
};

struct services *services_new(const struct environment *env, const struct topology *topology,
                              struct relay *relay, struct admin *admin)
{
    struct services *s = mem_alloc(sizeof *s);
    s->topology = topology;
    s->ledger = ledger_new(env, topology);
    s->guard = guard_new(env, s->ledger);

    relay_add_stage(relay, guard_stage(s->guard));
    ledger_routes_add(admin, s->ledger);
    return s;
}

bool services_start(struct services *s, struct failure *failure)
{
    if (!ledger_start(s->ledger, failure)) {
        return false;
    }
    return true;
}

void services_stop(struct services *s)
{
    ledger_stop(s->ledger);
}

void services_free(struct services *s)
{
    guard_free(s->guard);
    ledger_free(s->ledger);
    free(s);
}
