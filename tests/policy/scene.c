#include "tests/policy/scene.h"

#include "policy/refusal.h"

static struct view empty_view(struct arena *arena)
{
    struct view v = {
        .cluster = {.broker_count = SCENE_BROKERS, .default_partitions = 1, .default_replicas = 1}};
    v.topics = arena_array(arena, SCENE_TOPICS_MAX, sizeof *v.topics);
    v.cluster.brokers = arena_array(arena, SCENE_BROKERS, sizeof *v.cluster.brokers);
    for (int32_t i = 0; i < SCENE_BROKERS; i++) {
        v.cluster.brokers[i].node_id = i + 1;
    }
    return v;
}

int scene_setup(void **state)
{
    static const uint8_t key[REFUSAL_KEY_SIZE] = {1};
    struct scene *s = *state = mem_alloc(sizeof *s);
    s->live = empty_view(&s->arena);
    s->recorded = empty_view(&s->arena);
    s->eval_input = (struct eval_input){.policy = &s->policy,
                                        .now_ms = 100 * DAY,
                                        .live = &s->live,
                                        .recorded = &s->recorded,
                                        .no_facts = "the store is down",
                                        .id_key = key,
                                        .arena = &s->arena};
    return 0;
}

int scene_teardown(void **state)
{
    struct scene *s = *state;
    arena_fini(&s->arena);
    free(s);
    return 0;
}

struct change scene_change(enum change_kind kind, const char *topic)
{
    return (struct change){kind, {RESOURCE_TOPIC, topic}, .partition = NO_PARTITION};
}

struct change scene_edit(struct scene *s, const char *resource, const char *edits)
{
    struct change c = scene_change(CHANGE_EDIT_CONFIG, resource);
    if (resource[0] <= '9') {
        c.resource.kind = resource[0] == '\0' ? RESOURCE_CLUSTER : RESOURCE_BROKER;
    }
    struct config_edit *list = arena_array(&s->arena, strlen(edits), sizeof *list);
    for (struct slice rest = slice_of(edits); rest.size > 0; c.edit_count++) {
        struct config_edit *edit = &list[c.edit_count];
        edit->value = slice_split(&rest, ';');
        edit->key = slice_split(&edit->value, '=');
        edit->operation = edit->value.data == NULL ? EDIT_DELETE : EDIT_SET;
        bool appends = slice_ends_with(edit->key, slice_of("+"));
        if (appends || slice_ends_with(edit->key, slice_of("-"))) {
            edit->operation = appends ? EDIT_APPEND : EDIT_SUBTRACT;
            edit->key.size--;
        }
    }
    c.edits = list;
    return c;
}

void scene_topic(struct scene *s, const char *name, const char *config)
{
    struct change c = scene_edit(s, name, config);
    c.kind = CHANGE_CREATE_TOPIC;
    c.partition_count = c.replicas = 3;
    struct view *views[] = {&s->live, &s->recorded};
    for (size_t i = 0; i < COUNT_OF(views); i++) {
        assert_true(views[i]->topic_count < SCENE_TOPICS_MAX);
        struct topic_facts *t = &views[i]->topics[views[i]->topic_count++];
        *t = (struct topic_facts){.name = name, .id.bytes = {(uint8_t)views[i]->topic_count}};
        change_apply_to_topic(&c, &views[i]->cluster, &views[i]->cluster, t);
        t->partitions = arena_array(&s->arena, 3, sizeof *t->partitions);
        for (size_t k = 0; k < 3; k++) {
            t->partitions[k] = (struct partition_facts){3, 3, true, 5, 15};
        }
    }
}

void scene_apply_to(struct view *view, struct change c)
{
    struct broker_facts brokers[SCENE_BROKERS];
    struct cluster_facts before = view->cluster;
    before.brokers = memcpy(brokers, before.brokers, sizeof brokers);
    change_apply_to_cluster(&c, &view->cluster);
    for (size_t i = 0; i < view->topic_count; i++) {
        if (c.resource.kind != RESOURCE_TOPIC ||
            strcmp(c.resource.name, view->topics[i].name) == 0) {
            change_apply_to_topic(&c, &before, &view->cluster, &view->topics[i]);
        }
    }
}

void scene_apply(struct scene *s, struct change c)
{
    scene_apply_to(&s->live, c);
    scene_apply_to(&s->recorded, c);
}

enum decision scene_decide(struct scene *s, struct change c)
{
    return evaluate_change(&s->eval_input, &c).decision;
}

const char *scene_refusal(struct scene *s, struct change c)
{
    struct verdict v = evaluate_change(&s->eval_input, &c);
    assert_int_equal(v.decision, DECISION_REFUSED);
    return refusal_message(&v, &c, 0, NULL, &s->arena);
}
