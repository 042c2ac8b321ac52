#include "policy/gate_stage.h"

#include "policy/effective_rule.h"

static const char *const names[GATE_STAGE_COUNT] = {"held", "consumers", "producers", "all"};

const char *gate_stage_name(enum gate_stage stage)
{
    return names[stage];
}

bool gate_stage_find(const char *name, enum gate_stage *stage)
{
    *stage = (enum gate_stage)slice_index_in(slice_of(name), names, GATE_STAGE_COUNT);
    return *stage < GATE_STAGE_COUNT;
}

static bool matches_any(struct glob_list list, struct slice text)
{
    return text.data != NULL && glob_match_any(list.globs, list.count, text);
}

bool gate_is_connector(const struct gate_settings *settings, struct slice client_id,
                       const char *principal)
{
    return matches_any(settings->connector_client_ids, client_id) ||
           matches_any(settings->connector_principals, slice_of(principal));
}

bool gate_stage_lets(enum gate_stage stage, enum gate_traffic traffic, bool is_connector)
{
    if (is_connector) {
        return stage == GATE_OPEN;
    }
    return stage >= (traffic == TRAFFIC_WRITE ? GATE_PRODUCERS : GATE_CONSUMERS);
}

bool gate_stage_lets_group(enum gate_stage stage, bool is_decided)
{
    return stage == GATE_OPEN || (stage != GATE_HELD && is_decided);
}
