#include "proxy/cli/serve_services.h"

#include "proxy/admin/ledger_routes.h"
#include "proxy/admin/queue_routes.h"
#include "proxy/doors/doors.h"
#include "proxy/guard/guard.h"
#include "shadow/ledger/ledger.h"
#include "shadow/runner/runner.h"

struct services {
    const struct topology *topology;
    struct ledger *ledger;
    struct guard *guard;
    struct runner *runner;
    struct doors *doors;
};

struct services *services_new(const struct environment *env, const struct topology *topology,
                              struct relay *relay, struct admin *admin)
{
    struct services *s = mem_alloc(sizeof *s);
    s->topology = topology;
    s->ledger = ledger_new(env, topology);
    s->runner = runner_new(env);
    s->guard = guard_new(env, s->ledger, s->runner);
    s->doors = doors_new(env, s->runner);

    relay_add_stage(relay, doors_stage(s->doors));
    relay_add_stage(relay, guard_stage(s->guard));
    relay_add_stage(relay, doors_share_stage(s->doors));
    ledger_routes_add(admin, s->ledger);
    queue_routes_add(admin, s->runner);
    return s;
}

bool services_start(struct services *s, struct failure *failure)
{
    if (!ledger_start(s->ledger, failure) || !runner_start(s->runner, s->topology, failure)) {
        return false;
    }
    doors_start(s->doors);
    return true;
}

void services_stop(struct services *s)
{
    runner_stop(s->runner);
    ledger_stop(s->ledger);
}

void services_free(struct services *s)
{
    doors_free(s->doors);
    runner_free(s->runner);
    guard_free(s->guard);
    ledger_free(s->ledger);
    free(s);
}
