"""Which member of struct admin_part must hold each field of Kafka's admin messages."""

from collections.abc import Iterator, Mapping
from typing import Any

from integration.codec.oracle import Node

FIELDS: Mapping[str, str] = {
    "name": "topic topic_name group_id resource_name feature transactional_id cluster_id",
    "id": "topic_id voter_directory_id",
    "type": "resource_type config_operation election_type upgrade_type acks",
    "index": "partition_index partition_id broker_id voter_id controller_id producer_id",
    "items": "topics topic_data partition_data responses partition_responses groups partitions "
    "results resources topic_names groups_names topic_partitions partition_indexes markers "
    "replica_election_results partition_result feature_updates",
    "configs": "configuration_keys",
    "assignments": "",
    "value": "records committed_metadata metadata",
    "count": "num_partitions max_version_level producer_epoch",
    "replication_factor": "",
    "brokers": "broker_ids replicas",
    "adding": "adding_replicas",
    "offset": "base_offset low_watermark start_offset committed_offset",
    "flag": "include_authorized_operations transaction_result allow_replication_factor_change "
    "allow_downgrade require_stable",
    "validate_only": "",
    "timeout_ms": "",
    "throttle_time_ms": "",
    "error_code": "",
    "error_message": "",
    "operations": "authorized_operations",
}
MEMBERS = {field: member for member, names in FIELDS.items() for field in (member, *names.split())}

# These only have to be written back as they came.
CARRIED = {
    "Produce": "log_append_time_ms log_start_offset record_errors current_leader node_endpoints",
    "OffsetCommit": "generation_id_or_member_epoch member_id group_instance_id retention_time_ms "
    "committed_leader_epoch commit_timestamp",
    "OffsetFetch": "member_id member_epoch committed_leader_epoch",
    "TxnOffsetCommit": "transactional_id producer_id producer_epoch generation_id_or_member_epoch "
    "member_id group_instance_id committed_leader_epoch",
    "DescribeGroups": "group_state protocol_type protocol_data members",
    "DescribeConfigs": "include_synonyms include_documentation configs",
    "WriteTxnMarkers": "coordinator_epoch transaction_version",
    "ListPartitionReassignments": "removing_replicas",
}


def differences(api: str, node: Node, part: Mapping[str, Any]) -> Iterator[str]:
    carried = CARRIED.get(api, "").split()
    if api == "CreateTopics" and "error_code" in node:
        carried = ["configs", "topic_config_error_code"]
    for field in node.present.keys() - carried:
        expected, got = node[field], part[MEMBERS[field]]
        if isinstance(got, dict):
            got = got["parts"]
            if expected and got and len(expected) == len(got):
                for item, inner in zip(expected, got, strict=True):
                    if isinstance(item, Node):
                        yield from differences(api, item, inner)
                    elif item != inner["name" if isinstance(item, bytes) else "index"]:
                        yield f"{field} lacks {item!r}"
                continue
        if got != expected:
            yield f"{field} is {got!r}, not {expected!r}"
