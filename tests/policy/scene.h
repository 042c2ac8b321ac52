/* scene: a small cluster, and changes to it, written as text. */
#pragma once

#include "policy/evaluate.h"
#include "tests/support/unit.h"

#define DAY 86400000LL
#define GLOBS(...)                                                       \
    {                                                                    \
        (const char *[]){__VA_ARGS__},                                   \
            sizeof((const char *[]){__VA_ARGS__}) / sizeof(const char *) \
    }

enum {
    SCENE_TOPICS_MAX = 4,
    SCENE_BROKERS = 2,
};

struct scene {
    struct arena arena;
    struct policy_settings policy;
    struct view live;
    struct view recorded;
    struct eval_input eval_input;
};

/* cmocka's fixtures: brokers 1 and 2 with Kafka's defaults, and no topics. */
int scene_setup(void **state);
int scene_teardown(void **state);
#define SCENE_TEST(function) cmocka_unit_test_setup_teardown(function, scene_setup, scene_teardown)

/* Edits are separated by ';': "key=value" sets, "key" deletes, "key+=v" and "key-=v" edit a list.
 * The resource is a topic's name, a broker's id, or "" for the cluster. */
struct change scene_edit(struct scene *s, const char *resource, const char *edits);
struct change scene_change(enum change_kind kind, const char *topic);

/* Three partitions of three replicas with 10 records each, in both views. Add them in name order.
 */
void scene_topic(struct scene *s, const char *name, const char *config);

/* Makes a change in one view, or in both. */
void scene_apply_to(struct view *view, struct change c);
void scene_apply(struct scene *s, struct change c);

enum decision scene_decide(struct scene *s, struct change c);

/* The message of a change that must be refused. */
const char *scene_refusal(struct scene *s, struct change c);
