"""Which member of struct admin_part must hold each field of Kafka's admin messages."""

from collections.abc import Iterator, Mapping
from typing import Any

from integration.codec.oracle import Node

# Any other field has a member of its own name.
FIELDS: Mapping[str, str] = {
    "name": "topic topic_name group_id resource_name feature transactional_id cluster_id",
    "id": "topic_id voter_directory_id",
    "index": "partition_index partition_id",
    "items": "topics topic_data partition_data responses partition_responses groups partitions "
    "results resources topic_names groups_names topic_partitions partition_indexes markers "
    "replica_election_results partition_result feature_updates",
    "configs": "configuration_keys",
    "committed_metadata": "metadata",
    "num_partitions": "count",
}
MEMBERS = {field: member for member, names in FIELDS.items() for field in names.split()}

# These only have to be written back as they came.
CARRIED = {
    "Produce": "record_errors current_leader node_endpoints",
    "OffsetCommit": "generation_id_or_member_epoch member_id group_instance_id retention_time_ms",
    "OffsetFetch": "member_id member_epoch",
    "TxnOffsetCommit": "transactional_id producer_id producer_epoch generation_id_or_member_epoch "
    "member_id group_instance_id",
    "DescribeGroups": "group_state protocol_type protocol_data members",
    "DescribeConfigs": "configs",
    "ListPartitionReassignments": "removing_replicas",
}


def differences(api: str, node: Node, part: Mapping[str, Any]) -> Iterator[str]:
    carried = CARRIED.get(api, "").split()
    if api == "CreateTopics" and "error_code" in node:
        carried = ["configs", "topic_config_error_code"]
    for field in node.present.keys() - carried:
        expected, got = node[field], part[MEMBERS.get(field, field)]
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
