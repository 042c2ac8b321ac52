/* gate_stage: whom each stage of the recovery gate lets in. */
#pragma once

#include "base/settings.h"
#include "base/slice.h"

/* In the order in which they open. */
enum gate_stage {
    GATE_HELD,
    GATE_CONSUMERS,
    GATE_PRODUCERS,
    GATE_OPEN,
    GATE_STAGE_COUNT,
};

enum gate_traffic {
    TRAFFIC_READ,
    TRAFFIC_WRITE, /* of records, and of topics by auto-creation */
};

/* "held", "consumers", "producers" or "all". */
const char *gate_stage_name(enum gate_stage stage);
MUST_USE bool gate_stage_find(const char *name, enum gate_stage *stage);

/* `principal` is NULL when the client has none. */
bool gate_is_connector(const struct gate_settings *settings, struct slice client_id,
                       const char *principal);

bool gate_stage_lets(enum gate_stage stage, enum gate_traffic traffic, bool is_connector);

/* Whether a group may have members, and read or commit its offsets. */
bool gate_stage_lets_group(enum gate_stage stage, bool is_decided);
