"""Where holdfast's structs differ from Kafka's messages. views.py has the rules.

A key is a function of base/wire, or the start of the names of several; the longest key wins.
"""

import math
import struct
from collections.abc import Callable, Mapping
from typing import Any

from integration.codec.oracle import Node
from integration.codec.views import Absent, Shape, Source

# Where a function's name does not start with its API's.
APIS: Mapping[str, str] = {"list_offsets_stable": "ListOffsets"}


def at(*path: str | int) -> Callable[[Node], Any]:
    """The field at the end of a path, if this version has it."""

    def find(node: Any) -> Any:
        for step in path:
            if isinstance(step, str) and step not in node.present:
                return Absent
            node = node.take(step) if isinstance(step, str) else node[step]
        return node

    return find


def first_of(*sources: Callable[[Node], Any]) -> Callable[[Node], Any]:
    return lambda node: next((v for s in sources if (v := s(node)) is not Absent), Absent)


def bits_of_value(quota: Node) -> Any:
    """Java gives every NaN the same bits."""
    value = float(quota.take("value"))
    return Absent if math.isnan(value) else struct.unpack("q", struct.pack("d", value))[0]


def named(field: str) -> Callable[[Node], Any]:
    """Strings that holdfast keeps as topic_refs."""

    def find(node: Node) -> Any:
        names = node.take(field)
        return None if names is None else [{"name": name} for name in names]

    return find


def asks_for_all_topics(request: Node) -> bool:
    topics = request.take("topics")
    return topics is None or not (topics or request.present["topics"]["nullable"])


def partitions(**used: Source) -> dict[str, Source]:
    """For the topic_list of topic_list.h, of which each message uses a part."""
    unused = (
        "current_leader_epoch",
        "leader_epoch",
        "offset",
        "max_bytes",
        "metadata",
        "error_code",
        "high_watermark",
        "last_stable_offset",
        "log_start_offset",
        "aborted_transactions",
        "records",
        "served_records",
        "timestamp_ms",
    )
    return {
        "name": "topic",
        "id": at("topic_id"),
        "index": "partition partition_index",
        "topics": "responses",
        "wire": None,  # test_codec_gate.py checks it, through fetch_request_keep_topics
        **{f"partition_entry.{member}": used.get(member) for member in unused},
    }


FETCH = partitions(current_leader_epoch="", offset="fetch_offset", max_bytes="partition_max_bytes")
COMMIT = partitions(offset="committed_offset", metadata="committed_metadata")
OFFSET_FETCH: Mapping[str, Source] = {
    "group_id": first_of(at("groups", 0, "group_id"), at("group_id")),
    "topics": first_of(at("groups", 0, "topics"), at("topics")),
}


def forgotten_topics(request: Node) -> Any:
    def topic_entry(topic: Node) -> dict[str, Any]:
        ref = {"name": at("topic")(topic), "id": at("topic_id")(topic)}
        return {
            "ref": {name: value for name, value in ref.items() if value is not Absent},
            "partitions": [{"index": index} for index in topic.take("partitions")],
        }

    topics = at("forgotten_topics_data")(request)
    return Absent if topics is Absent else {"topics": [topic_entry(topic) for topic in topics]}


def about_one_group(message: Node) -> bool:
    return "groups" not in message.present or len(message["groups"]) == 1


def leaving_members(request: Node) -> Any:
    return (
        request["members"]
        if "members" in request.present
        else [{"member_id": request["member_id"]}]
    )


def left_members(response: Node) -> Any:
    return response.take("members") if "members" in response.present else [{}]


def listed_offset(partition: Node) -> Any:
    return first_of(at("old_style_offsets", 0), at("offset"))(partition)


def has_offsets(response: Node) -> bool:
    found = (partition for topic in response["topics"] for partition in topic["partitions"])
    return all(partition.get("old_style_offsets", True) for partition in found)


def about_topics_or_brokers(request: Node) -> bool:
    return [resource["resource_type"] for resource in request["resources"]] in ([2], [4])


SHARE_VERSIONS = range(1, 3)
NO_LEADER_HINT = {"current_leader": {"leader_id": -1, "leader_epoch": -1, "$unknown": {}}}
ACKNOWLEDGEMENTS: Mapping[str, Source] = {
    "acknowledge_types": lambda batch: bytes(kind & 0xFF for kind in batch["acknowledge_types"])
}

SHAPES: Mapping[str, Shape] = {
    "consumer_group_describe_response": Shape(
        {"member_count": lambda group: len(group["members"]), "rest": None}, opaque=True
    ),
    "consumer_group_heartbeat_request": Shape(
        {
            "subscription.topics": named("subscribed_topic_names"),
            "assignment.topics": "topic_partitions",
            "name": None,
            "id": "topic_id",
        }
    ),
    "consumer_group_heartbeat_response": Shape(
        {
            "assignment": lambda response: response.take("assignment") or {"topics": None},
            "topics": "topic_partitions",
            "name": None,
            "id": "topic_id",
        }
    ),
    "describe_configs_request": Shape(
        {
            "owner": at("resources", 0, "resource_type"),
            "views": "resources",
            "name": "resource_name",
            **dict.fromkeys(["error", "is_forbidden", "values"]),
        },
        constants={"include_synonyms": lambda asked: asked["resources"][0]["resource_type"] == 4},
        versions=range(1, 5),
        applies=about_topics_or_brokers,
    ),
    "describe_configs_response": Shape(
        {
            "views": "results",
            "name": "resource_name",
            "error": lambda result: Absent if result["error_code"] else None,
            "is_forbidden": lambda result: result["error_code"] in (29, 31),
            "values": "configs",
            "key": "name",
            "synonyms": at("synonyms"),
            "source": "config_source",
        },
        versions=range(1, 5),
    ),
    "describe_client_quotas_response": Shape(
        {"value": bits_of_value},
        null_is_empty=["entries"],
    ),
    "describe_log_dirs_request": Shape(
        {
            **partitions(),
            "topics": "",
            "partitions": lambda topic: [{"index": i} for i in topic.take("partitions")],
        },
        versions=[1],
        applies=lambda request: request["topics"] is not None,
    ),
    "describe_log_dirs_response": Shape(
        {**partitions(offset="partition_size"), "dirs": "results", "name": "", "topics": ""},
        versions=[1],
    ),
    "describe_topic_partitions_request": Shape({"id": None}),
    "fetch_request_decode": Shape({**FETCH, "forgotten": None}),
    "fetch_response_encode": Shape(
        {
            **partitions(error_code="", high_watermark="", served_records="records"),
            "session_id": None,
        },
        constants={"last_stable_offset": lambda p: p["high_watermark"], "log_start_offset": 0},
        null_is_empty=["served_records"],
    ),
    "api_versions_request": Shape(
        constants={"client_software_name": b"holdfast", "client_software_version": b"0"},
        versions=[3],
    ),
    "offset_for_leader_epoch_request": Shape(
        partitions(current_leader_epoch="", leader_epoch=""), constants={"replica_id": -1}
    ),
    "offset_for_leader_epoch_response": Shape(
        partitions(error_code="", leader_epoch="", offset="end_offset"), versions=range(2, 5)
    ),
    "join_group_request": Shape(
        {"rebalance_timeout_ms": first_of(at("rebalance_timeout_ms"), at("session_timeout_ms"))}
    ),
    "leave_group_request": Shape({"members": leaving_members, "error_code": None}),
    "leave_group_response": Shape(
        {"members": left_members, "group_id": None},
        applies=lambda response: not (response["error_code"] and response["members"]),
    ),
    "list_offsets_request_decode": Shape(partitions(timestamp_ms="timestamp")),
    "list_offsets_response_encode": Shape(
        partitions(error_code="", offset=listed_offset), applies=has_offsets
    ),
    "list_offsets_request_encode": Shape(
        partitions(offset="timestamp"),
        constants={"replica_id": -1, "timeout_ms": 5000},
        versions=range(1, 12),
    ),
    "list_offsets_response_decode": Shape(
        partitions(offset="", error_code="", timestamp_ms="timestamp"), versions=range(1, 12)
    ),
    "list_offsets_stable_request": Shape(
        partitions(offset="timestamp"),
        constants={"replica_id": -1, "timeout_ms": 5000, "isolation_level": 1},
        versions=range(2, 12),
    ),
    "fetch_request_encode": Shape(
        {**FETCH, "forgotten": forgotten_topics},
        constants={"min_bytes": 1, "isolation_level": 1},
        versions=range(4, 14),
    ),
    "fetch_response_decode": Shape(
        partitions(
            error_code="",
            high_watermark="",
            last_stable_offset="",
            log_start_offset="",
            aborted_transactions="",
            records="",
        ),
        versions=range(4, 14),
    ),
    "offset_commit_request_encode": Shape(COMMIT, versions=[3]),
    "offset_commit_response_decode": Shape(partitions(error_code=""), versions=[3]),
    "find_coordinator": Shape(versions=[1]),
    "offset_fetch_request_encode": Shape(
        {
            **partitions(),
            "topics": "",
            "partitions": lambda topic: [{"index": i} for i in topic.take("partition_indexes")],
        },
        versions=[3],
        applies=lambda request: request["topics"] is not None,
    ),
    "offset_fetch_response_decode": Shape(
        {**COMMIT, "partition_entry.error_code": ""}, versions=[3]
    ),
    "metadata_request": Shape(
        {"all_topics": asks_for_all_topics, "id": "topic_id"}, null_is_empty=["topics"]
    ),
    "offset_commit_request_decode": Shape(
        {**COMMIT, "transactional_id": None, "producer_id": None, "producer_epoch": None}
    ),
    "offset_commit_response_encode": Shape(partitions(error_code="")),
    "offset_fetch_request_decode": Shape(
        {
            **partitions(),
            **OFFSET_FETCH,
            "partitions": lambda topic: [{"index": i} for i in topic["partition_indexes"]],
            "error_code": None,
        },
        applies=about_one_group,
        null_is_empty=["topics"],
    ),
    "offset_fetch_response_encode": Shape(
        {
            **partitions(offset="committed_offset", metadata="", error_code=""),
            **OFFSET_FETCH,
            "error_code": first_of(at("groups", 0, "error_code"), at("error_code")),
        },
        null_is_empty=["metadata"],
        applies=about_one_group,
    ),
    "sasl_authenticate": Shape({"token": "auth_bytes"}),
    "sasl_handshake_response": Shape({"error_message": None, "token": None}),
    "share_acknowledge_request": Shape(
        {
            **ACKNOWLEDGEMENTS,
            **dict.fromkeys(["max_wait_ms", "min_bytes", "max_bytes", "max_records"]),
            **dict.fromkeys(["forgotten_topics_data", "share_acquire_mode"]),
        },
        versions=SHARE_VERSIONS,
    ),
    "share_acknowledge_response": Shape(
        {
            "acknowledge_error_code": "error_code",
            "acknowledge_error_message": "error_message",
            **dict.fromkeys(
                ["share_fetch_response_partition.error_code", "records", "acquired_records"]
            ),
        },
        constants=NO_LEADER_HINT,
        versions=SHARE_VERSIONS,
    ),
    "share_fetch_request": Shape(ACKNOWLEDGEMENTS, versions=SHARE_VERSIONS),
    "share_fetch_response": Shape(constants=NO_LEADER_HINT, versions=SHARE_VERSIONS),
    "share_group_describe": Shape(versions=[1]),
    "share_group_heartbeat_request": Shape(
        {"topics": named("subscribed_topic_names")}, versions=[1]
    ),
    "share_group_heartbeat_response": Shape(
        {
            "assignment": lambda response: (
                response.take("assignment") or {"topic_partitions": None}
            ),
            "topic_name": None,
        },
        versions=[1],
    ),
    "txn_offset_commit_request": Shape(
        {**COMMIT, "generation_id_or_member_epoch": "generation_id"}
    ),
    "txn_offset_commit_response": Shape(partitions(error_code="")),
}
