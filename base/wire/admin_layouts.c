#include "base/wire/admin_layouts.h"

#define FIELDS(...) ((const struct admin_field[]){__VA_ARGS__, {.type = FIELD_END}})
#define AS(kind, place) .type = FIELD_##kind, .member = offsetof(struct admin_part, place)

/* clang-format off */
#define NAME {AS(STRING, name)}
#define INDEX {AS(INT32, index)}
#define TIMEOUT {AS(INT32, timeout_ms)}
#define VALIDATE_ONLY(version) {AS(BOOL, validate_only), .since = (version)}
#define THROTTLE(version) {AS(INT32, throttle_time_ms), .since = (version)}
#define ERROR {AS(INT16, error_code)}
#define MESSAGE(version) {AS(STRING, error_message), .since = (version), .nullable = true}
#define VALUE {AS(STRING, value), .nullable = true}
#define ITEMS(...) {AS(STRUCTS, items), .fields = FIELDS(__VA_ARGS__)}
#define CONFIGS(...) {AS(STRUCTS, configs), .fields = FIELDS(__VA_ARGS__)}
#define INDEXES {AS(VALUES, items), .fields = FIELDS(INDEX)}
#define NAME_OR_ID(version) \
    {AS(STRING, name), .before = (version)}, {AS(UUID, id), .since = (version)}
#define MEMBER(version, instance_version) /* its generation, its id and its instance's id */ \
    {AS(INT32, index), .since = (version)}, {AS(STRING, name), .since = (version)}, \
    {AS(STRING, name), .since = (instance_version), .nullable = true}
#define COMMITTED(epoch_version) INDEX, {AS(INT64, committed_offset)}, \
    {AS(INT32, committed_leader_epoch), .since = (epoch_version)}
#define METADATA {AS(STRING, committed_metadata), .nullable = true}
#define ONLY_AN_ERROR FIELDS(THROTTLE(0), ERROR, MESSAGE(0))
#define RESOURCE {AS(INT8, resource_type)}, NAME
#define SKIP(kind) AS(kind, offset) /* a number within UNREAD, whose fields are kept nowhere */

static const struct admin_layout layouts[API_KEY_COUNT] = {
    [API_PRODUCE] = {
        FIELDS({AS(STRING, name), .since = 3, .nullable = true}, /* TransactionalId */
               {AS(INT16, acks)}, TIMEOUT,
               ITEMS(NAME_OR_ID(13),
                     ITEMS(INDEX, {AS(BYTES, records), .nullable = true}))),
        FIELDS(ITEMS(NAME_OR_ID(13),
                     ITEMS(INDEX, ERROR, {AS(INT64, base_offset)},
                           {AS(INT64, log_append_time_ms), .since = 2},
                           {AS(INT64, log_start_offset), .since = 5},
                           {AS(UNREAD, unread), .since = 8, /* RecordErrors */
                            .fields = FIELDS(ITEMS(INDEX, MESSAGE(0)))},
                           MESSAGE(8))),
               THROTTLE(1)),
    },
    [API_OFFSET_COMMIT] = {
        FIELDS(NAME,
               {AS(UNREAD, unread), /* with RetentionTimeMs */
                .fields = FIELDS(MEMBER(1, 7), {SKIP(INT64), .since = 2, .before = 5})},
               ITEMS(NAME_OR_ID(10),
                     ITEMS(COMMITTED(6),
                           {AS(INT64, commit_timestamp), .since = 1, .before = 2}, METADATA))),
        FIELDS(THROTTLE(3), ITEMS(NAME_OR_ID(10), ITEMS(INDEX, ERROR))),
    },
    [API_OFFSET_FETCH] = { /* its items are topics, and from version 8 groups that have topics */
        FIELDS({AS(STRING, name), .before = 8},
               {AS(STRUCTS, items), .before = 8, .nullable = true, .fields = FIELDS(NAME, INDEXES)},
               {AS(STRUCTS, items), .since = 8,
                .fields = FIELDS(NAME,
                                 {AS(UNREAD, unread), .since = 9, /* MemberId, MemberEpoch */
                                  .fields = FIELDS(VALUE, INDEX)},
                                 {AS(STRUCTS, items), .nullable = true,
                                  .fields = FIELDS(NAME_OR_ID(10), INDEXES)})},
               {AS(BOOL, require_stable), .since = 7}),
        FIELDS(THROTTLE(3),
               {AS(STRUCTS, items), .before = 8,
                .fields = FIELDS(NAME, ITEMS(COMMITTED(5), METADATA, ERROR))},
               {AS(INT16, error_code), .since = 2, .before = 8},
               {AS(STRUCTS, items), .since = 8,
                .fields = FIELDS(NAME, ITEMS(NAME_OR_ID(10), ITEMS(COMMITTED(5), METADATA, ERROR)),
                                 ERROR)}),
    },
    [API_DESCRIBE_GROUPS] = {
        FIELDS({AS(VALUES, items), .fields = FIELDS(NAME)},
               {AS(BOOL, include_authorized_operations), .since = 3}),
        FIELDS(THROTTLE(1),
               ITEMS(ERROR, MESSAGE(6), NAME,
                     {AS(UNREAD, unread), /* the state, the protocol and the members */
                      .fields = FIELDS(NAME, NAME, NAME,
                                       ITEMS(NAME, {AS(STRING, name), .since = 4, .nullable = true},
                                             NAME, NAME, {AS(BYTES, value)}, {AS(BYTES, value)}))},
                     {AS(INT32, authorized_operations), .since = 3})),
    },
    [API_CREATE_TOPICS] = {
        FIELDS(ITEMS(NAME, {AS(INT32, num_partitions)}, {AS(INT16, replication_factor)},
                     {AS(STRUCTS, assignments),
                      .fields = FIELDS(INDEX, {AS(INT32S, broker_ids)})},
                     CONFIGS(NAME, VALUE)),
               TIMEOUT, VALIDATE_ONLY(1)),
        FIELDS(THROTTLE(2),
               ITEMS(NAME, {AS(UUID, id), .since = 7}, ERROR, MESSAGE(1),
                     {AS(INT32, num_partitions), .since = 5},
                     {AS(INT16, replication_factor), .since = 5},
                     {AS(UNREAD, unread), .since = 5,
                      .fields = FIELDS({AS(STRUCTS, configs), .nullable = true,
                                        .fields = FIELDS(NAME, VALUE, {SKIP(BOOL)},
                                                         {SKIP(INT8)}, {SKIP(BOOL)})})})),
    },
    [API_DELETE_TOPICS] = {
        FIELDS({AS(STRUCTS, items), .since = 6,
                .fields = FIELDS({AS(STRING, name), .nullable = true}, {AS(UUID, id)})},
               {AS(VALUES, items), .before = 6, .fields = FIELDS(NAME)},
               TIMEOUT),
        FIELDS(THROTTLE(1),
               ITEMS({AS(STRING, name), .before = 6},
                     {AS(STRING, name), .since = 6, .nullable = true}, {AS(UUID, id), .since = 6},
                     ERROR, MESSAGE(5))),
    },
    [API_DELETE_RECORDS] = {
        FIELDS(ITEMS(NAME, ITEMS(INDEX, {AS(INT64, offset)})), TIMEOUT),
        FIELDS(THROTTLE(0), ITEMS(NAME, ITEMS(INDEX, {AS(INT64, low_watermark)}, ERROR))),
    },
    [API_WRITE_TXN_MARKERS] = {
        FIELDS(ITEMS({AS(INT64, producer_id)},
                     {AS(INT16, producer_epoch)}, {AS(BOOL, transaction_result)},
                     ITEMS(NAME, INDEXES),
                     {AS(INT32, coordinator_epoch)}, {AS(INT8, transaction_version), .since = 2})),
        FIELDS(ITEMS({AS(INT64, producer_id)}, ITEMS(NAME, ITEMS(INDEX, ERROR)))),
    },
    [API_TXN_OFFSET_COMMIT] = {
        FIELDS({AS(STRING, transactional_id)}, NAME,
               {AS(UNREAD, unread), /* with ProducerId and ProducerEpoch */
                .fields = FIELDS({SKIP(INT64)}, {SKIP(INT16)}, MEMBER(3, 3))},
               ITEMS(NAME_OR_ID(6), ITEMS(COMMITTED(2), METADATA))),
        FIELDS(THROTTLE(0), ITEMS(NAME_OR_ID(6), ITEMS(INDEX, ERROR))),
    },
    [API_DESCRIBE_CONFIGS] = {
        FIELDS(ITEMS(RESOURCE,
                     {AS(VALUES, configs), .nullable = true, .fields = FIELDS(NAME)}),
               {AS(BOOL, include_synonyms), .since = 1},
               {AS(BOOL, include_documentation), .since = 3}),
        FIELDS(THROTTLE(0),
               ITEMS(ERROR, MESSAGE(0), RESOURCE,
                     {AS(UNREAD, unread),
                      .fields = FIELDS(CONFIGS(
                          NAME, VALUE, {SKIP(BOOL)}, {SKIP(INT8)}, {SKIP(BOOL)},
                          {AS(STRUCTS, items), .since = 1,
                           .fields = FIELDS(NAME, VALUE, {SKIP(INT8)})},
                          {SKIP(INT8), .since = 3}, MESSAGE(3)))})),
    },
    [API_ALTER_CONFIGS] = {
        FIELDS(ITEMS(RESOURCE, CONFIGS(NAME, VALUE)), VALIDATE_ONLY(0)),
        FIELDS(THROTTLE(0), ITEMS(ERROR, MESSAGE(0), RESOURCE)),
    },
    [API_CREATE_PARTITIONS] = {
        FIELDS(ITEMS(NAME, {AS(INT32, num_partitions)}, /* Count */
                     {AS(STRUCTS, assignments), .nullable = true,
                      .fields = FIELDS({AS(INT32S, broker_ids)})}),
               TIMEOUT, VALIDATE_ONLY(0)),
        FIELDS(THROTTLE(0), ITEMS(NAME, ERROR, MESSAGE(0))),
    },
    [API_DELETE_GROUPS] = {
        FIELDS({AS(VALUES, items), .fields = FIELDS(NAME)}),
        FIELDS(THROTTLE(0), ITEMS(NAME, ERROR, MESSAGE(3))),
    },
    [API_ELECT_LEADERS] = {
        FIELDS({AS(INT8, election_type), .since = 1},
               {AS(STRUCTS, items), .nullable = true, .fields = FIELDS(NAME, INDEXES)},
               TIMEOUT),
        FIELDS(THROTTLE(0), {AS(INT16, error_code), .since = 1},
               ITEMS(NAME, ITEMS(INDEX, ERROR, MESSAGE(0)))),
    },
    [API_INCREMENTAL_ALTER_CONFIGS] = {
        FIELDS(ITEMS(RESOURCE, CONFIGS(NAME, {AS(INT8, config_operation)}, VALUE)),
               VALIDATE_ONLY(0)),
        FIELDS(THROTTLE(0), ITEMS(ERROR, MESSAGE(0), RESOURCE)),
    },
    [API_ALTER_PARTITION_REASSIGNMENTS] = {
        FIELDS(TIMEOUT, {AS(BOOL, allow_replication_factor_change), .since = 1},
               ITEMS(NAME, ITEMS(INDEX, {AS(INT32S, replicas), .nullable = true}))),
        FIELDS(THROTTLE(0), {AS(BOOL, allow_replication_factor_change), .since = 1},
               ERROR, MESSAGE(0), ITEMS(NAME, ITEMS(INDEX, ERROR, MESSAGE(0)))),
    },
    [API_LIST_PARTITION_REASSIGNMENTS] = {
        FIELDS(TIMEOUT, {AS(STRUCTS, items), .nullable = true, .fields = FIELDS(NAME, INDEXES)}),
        FIELDS(THROTTLE(0), ERROR, MESSAGE(0),
               ITEMS(NAME, ITEMS(INDEX, {AS(INT32S, replicas)}, {AS(INT32S, adding_replicas)},
                                 {AS(UNREAD, unread), /* RemovingReplicas */
                                  .fields = FIELDS({AS(INT32S, replicas)})}))),
    },
    [API_OFFSET_DELETE] = {
        FIELDS(NAME, ITEMS(NAME, ITEMS(INDEX))),
        FIELDS(ERROR, THROTTLE(0), ITEMS(NAME, ITEMS(INDEX, ERROR))),
    },
    [API_UPDATE_FEATURES] = {
        FIELDS(TIMEOUT,
               ITEMS(NAME, {AS(INT16, max_version_level)}, {AS(BOOL, allow_downgrade), .before = 1},
                     {AS(INT8, upgrade_type), .since = 1}),
               VALIDATE_ONLY(1)),
        FIELDS(THROTTLE(0), ERROR, MESSAGE(0),
               {AS(STRUCTS, items), .before = 2, .fields = FIELDS(NAME, ERROR, MESSAGE(0))}),
    },
    [API_UNREGISTER_BROKER] = {FIELDS({AS(INT32, broker_id)}), ONLY_AN_ERROR},
    [API_REMOVE_RAFT_VOTER] = {
        FIELDS({AS(STRING, name), .nullable = true}, {AS(INT32, voter_id)}, {AS(UUID, id)}),
        ONLY_AN_ERROR,
    },
    [API_ALTER_SHARE_GROUP_OFFSETS] = {
        FIELDS(NAME, ITEMS(NAME, ITEMS(INDEX, {AS(INT64, start_offset)}))),
        FIELDS(THROTTLE(0), ERROR, MESSAGE(0),
               ITEMS(NAME, {AS(UUID, id)}, ITEMS(INDEX, ERROR, MESSAGE(0)))),
    },
    [API_DELETE_SHARE_GROUP_OFFSETS] = {
        FIELDS(NAME, ITEMS(NAME)),
        FIELDS(THROTTLE(0), ERROR, MESSAGE(0), ITEMS(NAME, {AS(UUID, id)}, ERROR, MESSAGE(0))),
    },
    [API_UNREGISTER_CONTROLLER] = {FIELDS({AS(INT32, controller_id)}), ONLY_AN_ERROR},
};
/* clang-format on */

const struct admin_layout *admin_layout(enum api_key key)
{
    CHECK(key < API_KEY_COUNT);
    return &layouts[key];
}
