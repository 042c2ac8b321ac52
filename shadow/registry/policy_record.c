/*
 * Audits each change of policy, and finds the instances of a fleet whose policy is another.
 *
 * The registry has the policy that an instance last started with or reloaded, so a change is seen
 * however it was deployed. Each policy that is in force has a lease, under its digest, which one of
 * its instances holds. So comparing costs the same for any number of instances.
 */
#include "base/clock.h"
#include "base/json.h"
#include "base/sha256.h"
#include "policy/policy_text.h"
#include "shadow/audit/audit.h"
#include "shadow/ledger/recovery.h"
#include "shadow/registry/registry_internal.h"

#define ENTRY "policy"
#define LEASE_PREFIX "policy/"

enum {
    COMPARE_MS = 3000,
    LEASE_MS = 10000,
};

static const struct metric_family differs_family = {
    "holdfast_policy_differs", METRIC_GAUGE,
    .help = "1 while another instance on the same store has another policy."};

static void describe(struct registry *r, const struct settings *settings)
{
    struct buffer text = {0};
    policy_text_write(&settings->policy, &text);
    json_t *lines = json_array();
    for (struct slice rest = buffer_slice(&text); rest.size > 0;) {
        json_array_append_new(lines, json_text(slice_split(&rest, '\n')));
    }
    r->policy.is_recorded &= json_equal(lines, r->policy.lines);
    json_decref(r->policy.lines);
    r->policy.lines = lines;

    pthread_mutex_lock(&r->lock);
    sha256_hex(buffer_slice(&text), r->policy_digest, sizeof r->policy_digest);
    pthread_mutex_unlock(&r->lock);
    buffer_fini(&text);
}

/* Appends the lines that `others` lacks. */
static void append_own_lines(struct buffer *out, const json_t *lines, const json_t *others)
{
    json_t *known = json_object();
    for (size_t i = 0; i < json_array_size(others); i++) {
        json_object_set(known, json_string_value(json_array_get(others, i)), json_true());
    }
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const char *line = json_string_value(json_array_get(lines, i));
        if (line != NULL && json_object_get(known, line) == NULL) {
            buffer_format(out, "%s%s", out->size > 0 ? "; " : "", line);
        }
    }
    json_decref(known);
}

static void audit_change(struct registry *r, const json_t *before)
{
    struct buffer added = {0};
    struct buffer removed = {0};
    append_own_lines(&added, r->policy.lines, before);
    append_own_lines(&removed, before, r->policy.lines);
    json_t *line = audit_line("policy-changed");
    char *now = mem_format("now %s", added.size > 0 ? buffer_string(&added) : "nothing new");
    char *was = mem_format("no longer %s", buffer_string(&removed));
    field_set_text(line, "text", now, AUDIT_TEXT_MAX);
    field_set_text(line, "detail", removed.size > 0 ? was : NULL, AUDIT_TEXT_MAX);
    field_set_word(line, "policy", r->policy_digest);
    ledger_audit_line(r->ledger, line);
    free(now);
    free(was);
    buffer_fini(&added);
    buffer_fini(&removed);
}

/* Responds with the policy that it replaces, or with null. */
static json_t *replace_policy(json_t *entries, struct command *command)
{
    json_t *before = json_incref(json_object_get(entries, ENTRY));
    if (!json_equal(before, command->request)) {
        json_object_set(entries, ENTRY, command->request);
    }
    return before != NULL ? before : json_null();
}

static void record(struct registry *r)
{
    json_t *before =
        registry_edit(r, &(struct command){.request = r->policy.lines}, replace_policy);
    r->policy.is_recorded = before != NULL;
    if (json_is_array(before) && !json_equal(before, r->policy.lines)) {
        audit_change(r, before);
    }
    json_decref(before);
}

static bool collect_lease(void *others, struct slice name, const struct store_lease *lease)
{
    struct slice digest = slice_skip(name, strlen(LEASE_PREFIX));
    json_object_setn_new(others, (const char *)digest.data, digest.size,
                         json_text(slice_of(lease->holder)));
    return true;
}

void policy_record_withdraw(struct registry *r)
{
    if (r->store != NULL && r->policy.leased[0] != '\0') {
        char *name = mem_format(LEASE_PREFIX "%s", r->policy.leased);
        (void)!store_lease_release(r->store, r->env->instance_id, slice_of(name),
                                   &(struct failure){""});
        free(name);
    }
    r->policy.leased[0] = '\0';
}

static void compare_with_fleet(struct registry *r)
{
    struct failure failure;
    char *name = mem_format(LEASE_PREFIX "%s", r->policy_digest);
    struct store_lease_request request = {slice_of(name), .ttl_ms = LEASE_MS};
    json_t *others = json_object();
    if (store_lease_take(r->store, r->env->instance_id, &request, 1, &failure) == STORE_OK &&
        store_lease_list(r->store, slice_of(LEASE_PREFIX), collect_lease, others, &failure) ==
            STORE_OK) {
        memcpy(r->policy.leased, r->policy_digest, POLICY_DIGEST_SIZE);
        json_object_del(others, r->policy_digest);
        if (json_object_size(others) > 0 && json_object_size(r->other_policies) == 0) {
            log_warn(r->env->log, "another instance has another policy: see holdfast status");
        }
        metric_set(r->policy.differs, json_object_size(others) > 0);
        pthread_mutex_lock(&r->lock);
        json_decref(r->other_policies);
        r->other_policies = json_incref(others);
        pthread_mutex_unlock(&r->lock);
    }
    json_decref(others);
    free(name);
}

void policy_record_step(struct registry *r)
{
    const struct settings *settings = settings_acquire(r->env->settings);
    if (settings != r->policy.settings) {
        describe(r, settings);
    }
    settings_release(r->policy.settings);
    r->policy.settings = settings;
    if (r->store != NULL && !r->policy.is_recorded) {
        policy_record_withdraw(r);
        r->policy.compare_ms = 0;
        record(r);
    }
    if (r->store != NULL && store_is_shared(settings) &&
        clock_monotonic_ms() >= r->policy.compare_ms) {
        r->policy.compare_ms = clock_monotonic_ms() + COMPARE_MS;
        compare_with_fleet(r);
    }
}

void policy_record_init(struct registry *r)
{
    r->policy.differs = metrics_series(r->env->metrics, &differs_family, NULL);
    r->policy.settings = settings_acquire(r->env->settings);
    describe(r, r->policy.settings);
}

json_t *registry_policy_status(struct registry *r)
{
    json_t *warnings = json_array();
    const char *digest = NULL;
    json_t *instance = NULL;
    pthread_mutex_lock(&r->lock);
    json_object_foreach(r->other_policies, digest, instance)
    {
        field_append_format(warnings,
                            "the instance %s has another policy, %s, so a verdict depends on the "
                            "instance that a client reaches. To see what changed: holdfast audit "
                            "--verdict policy-changed",
                            json_string_value(instance), digest);
    }
    json_t *status = json_pack("{s:s,s:o}", "digest", r->policy_digest, "warnings", warnings);
    pthread_mutex_unlock(&r->lock);
    return status;
}
