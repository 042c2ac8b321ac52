/* The fields of each message that admin.h reads and writes. */
#include "base/wire/admin.h"

#define LAYOUT(...) \
    ((const struct schema_field[]){__VA_ARGS__, {TYPE_END, MEMBER(admin_part, tags)}})
#define AS(kind, member) TYPE_##kind, MEMBER(admin_part, member)
/* NOLINTBEGIN(bugprone-macro-parentheses): `list` is a member's name */
#define LIST(kind, list)                                    \
    TYPE_##kind, ARRAY(admin_part, list.parts, list.count), \
        .omitted_offset = offsetof(struct admin_part, omitted)
/* NOLINTEND(bugprone-macro-parentheses) */

/* clang-format off */
#define NAME {AS(STRING, name)}
#define INDEX {AS(INT32, index)}
#define TIMEOUT {AS(INT32, timeout_ms)}
#define VALIDATE_ONLY(version) {AS(BOOL, validate_only), .since = (version)}
#define THROTTLE(version) {AS(INT32, throttle_time_ms), .since = (version)}
#define ERROR {AS(INT16, error_code)}
#define MESSAGE(version) {AS(STRING, error_message), .since = (version), .nullable = true}
#define VALUE {AS(STRING, value), .nullable = true}
#define ITEMS(...) {LIST(STRUCTS, items), .fields = LAYOUT(__VA_ARGS__)}
#define CONFIGS(...) {LIST(STRUCTS, configs), .fields = LAYOUT(__VA_ARGS__)}
#define INDEXES {LIST(VALUES, items), .fields = LAYOUT(INDEX)}
#define NAME_OR_ID(version) \
    {AS(STRING, name), .before = (version)}, {AS(UUID, id), .since = (version)}
#define GROUP_MEMBER(version, instance_version) /* its generation, its id and its instance's id */ \
    {AS(INT32, index), .since = (version)}, {AS(STRING, name), .since = (version)}, \
    {AS(STRING, name), .since = (instance_version), .nullable = true}
#define COMMITTED(epoch_version) INDEX, {AS(INT64, committed_offset)}, \
    {AS(INT32, committed_leader_epoch), .since = (epoch_version)}
#define METADATA {AS(STRING, committed_metadata), .nullable = true}
#define ONLY_AN_ERROR LAYOUT(THROTTLE(0), ERROR, MESSAGE(0))
#define CONFIG_FLAGS {TYPE_BOOL, .name = "ReadOnly"}, {TYPE_INT8, .name = "ConfigSource"}, \
    {TYPE_BOOL, .name = "IsSensitive"}
#define RESOURCE {AS(INT8, resource_type)}, NAME

static const struct admin_layout layouts[API_KEY_COUNT] = {
    [API_PRODUCE] = {
        LAYOUT({AS(STRING, name), .since = 3, .nullable = true}, /* TransactionalId */
               {AS(INT16, acks)}, TIMEOUT,
               ITEMS(NAME_OR_ID(13),
                     ITEMS(INDEX, {AS(BYTES, records), .nullable = true}))),
        LAYOUT(ITEMS(NAME_OR_ID(13),
                     ITEMS(INDEX, ERROR, {AS(INT64, base_offset)},
                           {AS(INT64, log_append_time_ms), .since = 2},
                           {AS(INT64, log_start_offset), .since = 5},
                           {AS(UNREAD, unread), .since = 8, /* RecordErrors */
                            .fields = LAYOUT(ITEMS(INDEX, MESSAGE(0)))},
                           MESSAGE(8))),
               THROTTLE(1)),
    },
    [API_OFFSET_COMMIT] = {
        LAYOUT(NAME,
               {AS(UNREAD, unread), /* with RetentionTimeMs */
                .fields = LAYOUT(GROUP_MEMBER(1, 7), {TYPE_INT64, .since = 2, .before = 5})},
               ITEMS(NAME_OR_ID(10),
                     ITEMS(COMMITTED(6),
                           {AS(INT64, commit_timestamp), .since = 1, .before = 2}, METADATA))),
        LAYOUT(THROTTLE(3), ITEMS(NAME_OR_ID(10), ITEMS(INDEX, ERROR))),
    },
    [API_OFFSET_FETCH] = { /* its items are topics, and from version 8 groups that have topics */
        LAYOUT({AS(STRING, name), .before = 8},
               {LIST(STRUCTS, items), .before = 8, .nullable = true,
                .fields = LAYOUT(NAME, INDEXES)},
               {LIST(STRUCTS, items), .since = 8,
                .fields = LAYOUT(NAME,
                                 {AS(UNREAD, unread), .since = 9, /* MemberId, MemberEpoch */
                                  .fields = LAYOUT(VALUE, INDEX)},
                                 {LIST(STRUCTS, items), .nullable = true,
                                  .fields = LAYOUT(NAME_OR_ID(10), INDEXES)})},
               {AS(BOOL, require_stable), .since = 7}),
        LAYOUT(THROTTLE(3),
               {LIST(STRUCTS, items), .before = 8,
                .fields = LAYOUT(NAME, ITEMS(COMMITTED(5), METADATA, ERROR))},
               {AS(INT16, error_code), .since = 2, .before = 8},
               {LIST(STRUCTS, items), .since = 8,
                .fields = LAYOUT(NAME, ITEMS(NAME_OR_ID(10), ITEMS(COMMITTED(5), METADATA, ERROR)),
                                 ERROR)}),
    },
    [API_DESCRIBE_GROUPS] = {
        LAYOUT({LIST(VALUES, items), .fields = LAYOUT(NAME)},
               {AS(BOOL, include_authorized_operations), .since = 3}),
        LAYOUT(THROTTLE(1),
               ITEMS(ERROR, MESSAGE(6), NAME,
                     {AS(UNREAD, unread), /* the state, the protocol and the members */
                      .fields = LAYOUT(NAME, NAME, NAME,
                                       ITEMS(NAME, {AS(STRING, name), .since = 4, .nullable = true},
                                             NAME, NAME, {AS(BYTES, value)}, {AS(BYTES, value)}))},
                     {AS(INT32, authorized_operations), .since = 3})),
    },
    [API_CREATE_TOPICS] = {
        LAYOUT(ITEMS(NAME, {AS(INT32, num_partitions)}, {AS(INT16, replication_factor)},
                     {LIST(STRUCTS, assignments),
                      .fields = LAYOUT(INDEX, {AS(INT32S, broker_ids)})},
                     CONFIGS(NAME, VALUE)),
               TIMEOUT, VALIDATE_ONLY(1)),
        LAYOUT(THROTTLE(2),
               ITEMS(NAME, {AS(UUID, id), .since = 7}, ERROR, MESSAGE(1),
                     {AS(INT32, num_partitions), .since = 5},
                     {AS(INT16, replication_factor), .since = 5},
                     {AS(UNREAD, unread), .since = 5,
                      .fields = LAYOUT({LIST(STRUCTS, configs), .nullable = true,
                                      .fields = LAYOUT(NAME, VALUE, CONFIG_FLAGS)})})),
    },
    [API_DELETE_TOPICS] = {
        LAYOUT({LIST(STRUCTS, items), .since = 6,
                .fields = LAYOUT({AS(STRING, name), .nullable = true}, {AS(UUID, id)})},
               {LIST(VALUES, items), .before = 6, .fields = LAYOUT(NAME)},
               TIMEOUT),
        LAYOUT(THROTTLE(1),
               ITEMS({AS(STRING, name), .before = 6},
                     {AS(STRING, name), .since = 6, .nullable = true}, {AS(UUID, id), .since = 6},
                     ERROR, MESSAGE(5))),
    },
    [API_DELETE_RECORDS] = {
        LAYOUT(ITEMS(NAME, ITEMS(INDEX, {AS(INT64, offset)})), TIMEOUT),
        LAYOUT(THROTTLE(0), ITEMS(NAME, ITEMS(INDEX, {AS(INT64, low_watermark)}, ERROR))),
    },
    [API_WRITE_TXN_MARKERS] = {
        LAYOUT(ITEMS({AS(INT64, producer_id)},
                     {AS(INT16, producer_epoch)}, {AS(BOOL, transaction_result)},
                     ITEMS(NAME, INDEXES),
                     {AS(INT32, coordinator_epoch)}, {AS(INT8, transaction_version), .since = 2})),
        LAYOUT(ITEMS({AS(INT64, producer_id)}, ITEMS(NAME, ITEMS(INDEX, ERROR)))),
    },
    [API_TXN_OFFSET_COMMIT] = {
        LAYOUT({AS(STRING, transactional_id)}, NAME,
               {AS(UNREAD, unread),
                .fields = LAYOUT({TYPE_INT64, .name = "ProducerId"},
                               {TYPE_INT16, .name = "ProducerEpoch"}, GROUP_MEMBER(3, 3))},
               ITEMS(NAME_OR_ID(6), ITEMS(COMMITTED(2), METADATA))),
        LAYOUT(THROTTLE(0), ITEMS(NAME_OR_ID(6), ITEMS(INDEX, ERROR))),
    },
    [API_DESCRIBE_CONFIGS] = {
        LAYOUT(ITEMS(RESOURCE,
                     {LIST(VALUES, configs), .nullable = true, .fields = LAYOUT(NAME)}),
               {AS(BOOL, include_synonyms), .since = 1},
               {AS(BOOL, include_documentation), .since = 3}),
        LAYOUT(THROTTLE(0),
               ITEMS(ERROR, MESSAGE(0), RESOURCE,
                     {AS(UNREAD, unread),
                      .fields = LAYOUT(CONFIGS(
                          NAME, VALUE, CONFIG_FLAGS,
                          {LIST(STRUCTS, items), .since = 1,
                           .fields = LAYOUT(NAME, VALUE, {TYPE_INT8, .name = "Source"})},
                          {TYPE_INT8, .name = "ConfigType", .since = 3}, MESSAGE(3)))})),
    },
    [API_ALTER_CONFIGS] = {
        LAYOUT(ITEMS(RESOURCE, CONFIGS(NAME, VALUE)), VALIDATE_ONLY(0)),
        LAYOUT(THROTTLE(0), ITEMS(ERROR, MESSAGE(0), RESOURCE)),
    },
    [API_CREATE_PARTITIONS] = {
        LAYOUT(ITEMS(NAME, {AS(INT32, num_partitions)}, /* Count */
                     {LIST(STRUCTS, assignments), .nullable = true,
                      .fields = LAYOUT({AS(INT32S, broker_ids)})}),
               TIMEOUT, VALIDATE_ONLY(0)),
        LAYOUT(THROTTLE(0), ITEMS(NAME, ERROR, MESSAGE(0))),
    },
    [API_DELETE_GROUPS] = {
        LAYOUT({LIST(VALUES, items), .fields = LAYOUT(NAME)}),
        LAYOUT(THROTTLE(0), ITEMS(NAME, ERROR, MESSAGE(3))),
    },
    [API_ELECT_LEADERS] = {
        LAYOUT({AS(INT8, election_type), .since = 1},
               {LIST(STRUCTS, items), .nullable = true, .fields = LAYOUT(NAME, INDEXES)},
               TIMEOUT),
        LAYOUT(THROTTLE(0), {AS(INT16, error_code), .since = 1},
               ITEMS(NAME, ITEMS(INDEX, ERROR, MESSAGE(0)))),
    },
    [API_INCREMENTAL_ALTER_CONFIGS] = {
        LAYOUT(ITEMS(RESOURCE, CONFIGS(NAME, {AS(INT8, config_operation)}, VALUE)),
               VALIDATE_ONLY(0)),
        LAYOUT(THROTTLE(0), ITEMS(ERROR, MESSAGE(0), RESOURCE)),
    },
    [API_ALTER_PARTITION_REASSIGNMENTS] = {
        LAYOUT(TIMEOUT, {AS(BOOL, allow_replication_factor_change), .since = 1},
               ITEMS(NAME, ITEMS(INDEX, {AS(INT32S, replicas), .nullable = true}))),
        LAYOUT(THROTTLE(0), {AS(BOOL, allow_replication_factor_change), .since = 1},
               ERROR, MESSAGE(0), ITEMS(NAME, ITEMS(INDEX, ERROR, MESSAGE(0)))),
    },
    [API_LIST_PARTITION_REASSIGNMENTS] = {
        LAYOUT(TIMEOUT, {LIST(STRUCTS, items), .nullable = true, .fields = LAYOUT(NAME, INDEXES)}),
        LAYOUT(THROTTLE(0), ERROR, MESSAGE(0),
               ITEMS(NAME, ITEMS(INDEX, {AS(INT32S, replicas)}, {AS(INT32S, adding_replicas)},
                                 {AS(UNREAD, unread), /* RemovingReplicas */
                                  .fields = LAYOUT({AS(INT32S, replicas)})}))),
    },
    [API_OFFSET_DELETE] = {
        LAYOUT(NAME, ITEMS(NAME, ITEMS(INDEX))),
        LAYOUT(ERROR, THROTTLE(0), ITEMS(NAME, ITEMS(INDEX, ERROR))),
    },
    [API_UPDATE_FEATURES] = {
        LAYOUT(TIMEOUT,
               ITEMS(NAME, {AS(INT16, max_version_level)}, {AS(BOOL, allow_downgrade), .before = 1},
                     {AS(INT8, upgrade_type), .since = 1}),
               VALIDATE_ONLY(1)),
        LAYOUT(THROTTLE(0), ERROR, MESSAGE(0),
               {LIST(STRUCTS, items), .before = 2, .fields = LAYOUT(NAME, ERROR, MESSAGE(0))}),
    },
    [API_UNREGISTER_BROKER] = {LAYOUT({AS(INT32, broker_id)}), ONLY_AN_ERROR},
    [API_REMOVE_RAFT_VOTER] = {
        LAYOUT({AS(STRING, name), .nullable = true}, {AS(INT32, voter_id)}, {AS(UUID, id)}),
        ONLY_AN_ERROR,
    },
    [API_ALTER_SHARE_GROUP_OFFSETS] = {
        LAYOUT(NAME, ITEMS(NAME, ITEMS(INDEX, {AS(INT64, start_offset)}))),
        LAYOUT(THROTTLE(0), ERROR, MESSAGE(0),
               ITEMS(NAME, {AS(UUID, id)}, ITEMS(INDEX, ERROR, MESSAGE(0)))),
    },
    [API_DELETE_SHARE_GROUP_OFFSETS] = {
        LAYOUT(NAME, ITEMS(NAME)),
        LAYOUT(THROTTLE(0), ERROR, MESSAGE(0), ITEMS(NAME, {AS(UUID, id)}, ERROR, MESSAGE(0))),
    },
    [API_UNREGISTER_CONTROLLER] = {LAYOUT({AS(INT32, controller_id)}), ONLY_AN_ERROR},
};
/* clang-format on */

const struct admin_layout *admin_layout(enum api_key key)
{
    CHECK(key < API_KEY_COUNT);
    return &layouts[key];
}
